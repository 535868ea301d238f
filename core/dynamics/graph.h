// The constraint graph of one step: what links the awake bodies, and which islands that makes.
#pragma once
#include "core/dynamics/sim.h"

// In the order that they are solved within a colour. Contacts with fewer points can share the lanes of those with more.
typedef enum {
    TUM_LINK_FOUR_POINTS,
    TUM_LINK_THREE_POINTS,
    TUM_LINK_TWO_POINTS,
    TUM_LINK_ROLLING_POINT,
    TUM_LINK_ONE_POINT,
    TUM_LINK_PLAIN_BALL,
    TUM_LINK_JOINTS, // then one for each tum_joint_type
} tum_link_kind;

// A contact or a joint between two bodies, at least one of which responds to it.
typedef struct {
    void *item;
    uint32_t slot[2]; // TUM_NONE for a body that is not awake; planning turns these into nodes
    uint32_t part;
    uint8_t kind;
    bool guest[2]; // awake but kinematic; stays a slot
} tum_link;

// A contact that a fast body is foreseen to strike.
typedef struct {
    uint32_t link, body; // in its chunk; the fast body
    float time, leeway;  // as shares of the tick; blows within `leeway` of each other are one
    bool stops;          // the other body is far too heavy to give way
} tum_blow;

// What a body's links say of it.
enum { TUM_GROUNDED = 1, TUM_CARRIED = 2, TUM_ARTICULATED = 4 };

enum { TUM_PAIR_CHUNKS = 128, TUM_JOINT_CHUNKS = 64, TUM_CHUNKS = TUM_PAIR_CHUNKS + 1 + TUM_JOINT_CHUNKS };

// One job's findings. Chunks are read in order, so the result doesn't depend on who did which.
typedef struct {
    _Alignas(64) TUM_ARRAY(tum_link) links;
    tum_indices retired, waking, watched; // pairs
    tum_indices breakable;                // joints
    TUM_ARRAY(tum_blow) blows;
    tum_events events;
    uint32_t kept, costly;
    int32_t touching_change;
    bool has_joined; // it put bodies in the union-find forest, which a contact that is not solved does too
} tum_chunk;

typedef struct tum_graph {
    tum_chunk chunks[TUM_CHUNKS];
    uint32_t chunk_count, pair_chunk_count;
    tum_table first_stops; // by body: the time of its first blow that stops it, as a float's bits
    // By slot, and TUM_NONE or 0 between steps. A union-find forest whose roots are the least slots, so that
    // threads can build it in any order (Anderson and Woll, 1991).
    TUM_ARRAY(atomic_uint) parents;
    TUM_ARRAY(atomic_uchar) marks;
} tum_graph;

tum_graph *tum_graph_create(void);
void tum_graph_destroy(tum_graph *graph);
// Makes room for every awake body.
void tum_graph_fit(tum_sim *sim);
// Takes the next `count` chunks, emptied, and returns the first.
uint32_t tum_graph_take_chunks(tum_graph *graph, uint32_t count);

// Joins the bodies' islands, and fills in the link between them, less its item and kind. `marks` are added to a body
// whose partner doesn't respond. `b` is NULL for the world. Safe from many threads at once.
void tum_graph_join(const tum_sim *sim, const tum_body *a, const tum_body *b, uint8_t marks, tum_link *link);
void tum_graph_mark(const tum_sim *sim, uint32_t slot, uint8_t marks);
// Whether a body is awake and would move what it touches.
bool tum_is_stirring(const tum_sim *sim, const tum_body *body);
