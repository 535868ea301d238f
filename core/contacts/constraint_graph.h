// The constraint graph of one step: what joins the awake bodies, and which islands that makes. The narrow phase and
// then the joints add to it, and the solver's planning takes it apart.
#pragma once
#include "core/bodies/joint_store.h"
#include "core/contacts/constraint_kind.h"
#include "core/contacts/contact.h"

static inline tum_constraint_kind tum_contact_kind_of(const tum_contact *contact) {
    _Static_assert(TUM_TWO_POINT_CONTACT == TUM_MANIFOLD_POINTS - 2, "a kind for each count of points");
    uint32_t points = (uint32_t)contact->point_count;
    if (points > 1) return (tum_constraint_kind)(TUM_MANIFOLD_POINTS - points);
    return contact->rolling_arm > 0 ? TUM_ROLLING_CONTACT : TUM_ONE_POINT_CONTACT;
}

static inline tum_constraint_kind tum_joint_kind_of(const tum_joint *joint) {
    return joint->is_plain_ball ? TUM_PLAIN_BALL_JOINT : (tum_constraint_kind)(TUM_GENERAL_JOINTS + joint->type);
}

// A contact or a joint, at least one of whose bodies is awake and dynamic.
typedef struct {
    void *item; // the tum_contact or tum_joint
    // Each body's slot, or TUM_NONE for one that stands still. Planning turns a dynamic body's into its node, and
    // colouring turns a kinematic body's into its place among its batch's.
    uint32_t body[2];
    uint32_t batch;    // set by planning
    uint8_t kind;      // a tum_constraint_kind
    bool kinematic[2]; // it is moving, but the constraint can't move it
    uint8_t colour;    // set by colouring
} tum_constraint;

static inline bool tum_moves_body(const tum_constraint *constraint, int side) {
    return constraint->body[side] != TUM_NONE && !constraint->kinematic[side];
}

// What a body's constraints say of its island.
enum {
    TUM_GROUNDED = 1,     // it rests on, or hangs from, something that doesn't yield
    TUM_DRIVEN = 2,       // a kinematic body or a running motor acts on it, and keeps it awake
    TUM_ARTICULATED = 4,  // it has a joint
    TUM_SPRUNG = 8,       // it has a joint with a spring, or one that is iterated and so is a spring itself
    TUM_SUPPORTED = 16,   // a contact bore on one of its bodies in the last tick
    TUM_SWINGING = 32,    // a pendulum or a spring is moving, however slowly, which keeps it awake too
    TUM_ITERATED = 64,    // it has a joint that is iterated
    TUM_IN_CONTACT = 128, // one of its jointed bodies has a contact
};

enum {
    TUM_PAIR_CHUNKS = 128 + 1, // the last is for the pairs of bodies that wake within the step
    TUM_JOINT_CHUNKS = 64,
    TUM_GRAPH_CHUNKS = TUM_PAIR_CHUNKS + TUM_JOINT_CHUNKS + 1, // and one for wheels
};

// A contact whose `b` is a moving kinematic body.
typedef struct {
    const tum_contact *contact;
    uint32_t a, b; // slots
} tum_kinematic_contact;

// What one job added. Chunks are read in order, so the result doesn't depend on which thread did which.
typedef struct {
    _Alignas(64) TUM_ARRAY(tum_constraint) constraints;
    TUM_ARRAY(tum_kinematic_contact) kinematic;
    tum_indices forced; // slots of bodies that a joint drives with unlimited strength
    bool has_islands;   // it joined some bodies, as a contact does even if it is not solved
} tum_graph_chunk;

// Zero but for `bodies` is an empty one.
typedef struct {
    const tum_body_store *bodies;
    tum_graph_chunk chunks[TUM_GRAPH_CHUNKS];
    uint32_t chunk_count;
    // By slot, and TUM_NONE or 0 between steps. A union-find forest whose roots are the least slots, so that threads
    // can build it in any order (Anderson and Woll, 1991).
    TUM_ARRAY(atomic_uint) parents;
    TUM_ARRAY(atomic_uchar) flags;
} tum_constraint_graph;

void tum_graph_free(tum_constraint_graph *graph);
// Makes room for every awake body.
void tum_graph_reserve(tum_constraint_graph *graph);
// Takes the next `count` chunks, emptied, and returns the first.
uint32_t tum_graph_take_chunks(tum_constraint_graph *graph, uint32_t count);

// Joins two bodies' islands, and fills in the bodies of a constraint between them. If only one is awake and dynamic,
// that one gets `flags`. `b` is NULL for the world. Safe from many threads at once.
void tum_graph_join(const tum_constraint_graph *graph, const tum_body *a, const tum_body *b, uint8_t flags,
                    tum_constraint *constraint);
// Likewise safe.
void tum_graph_flag(const tum_constraint_graph *graph, uint32_t slot, uint8_t flags);
