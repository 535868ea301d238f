// Every joint of a world. core/solver/joint_lanes.c solves them, and core/contacts/edits.h has the changes that must
// also wake bodies or stop them colliding.
#pragma once
#include "core/bodies/body_store.h"
#include "core/bodies/edges.h"

enum { TUM_JOINT_FORCES = 10 };

// What decides a joint's rows in the solver, beside its type.
enum {
    TUM_JOINT_BOUNDS_COORDINATE = 1, // it has limits, a motor or a spring, or is a rod
    TUM_JOINT_BOUNDS_SWING = 2,
    TUM_JOINT_HAS_SPRING = 4,
    TUM_JOINT_MOVES_A = 8, // that body is dynamic; the next bit is b's
};

// A step touches only the first cache line of a plain ball joint.
typedef struct {
    _Alignas(64) uint32_t body[2]; // indices; the second is TUM_NONE for the world
    bool is_plain_ball;            // with no limit, motor or spring; these three follow from the options
    bool is_driven;                // its motor is running
    bool is_breakable;
    uint8_t layout;                 // TUM_JOINT_ bits
    v3 force;                       // N on the first body, averaged over the last tick
    v3 arm[2];                      // from each centre of mass to the anchor, in the principal frames
    float forces[TUM_JOINT_FORCES]; // of the solver's rows, for warm starting
    v3 torque;                      // N m, as `force`
    tum_edge edges[2];
    tum_id id; // 0 for a vacant index
    tum_joint_type type;
    float value;  // its coordinate, with whole turns counted
    float length; // m: of a distance joint, as made
    tum_joint_options options;
    float spring_top_speed; // of its coordinate, if the target is a player's; otherwise 0
    dv3 anchor[2];          // in each body's own frame, or the world's
    quat frame[2];          // likewise; x is the axis
    char *name, *owner;     // the world's
} tum_joint;

typedef struct {
    tum_body_store *bodies;
    TUM_ARRAY(tum_joint) all;
    tum_indices vacant;
    uint32_t count; // of those that are not vacant
    tum_table by_id;
} tum_joint_store;

#define FOR_EACH_JOINT(key, joints, body) FOR_EACH_EDGE(key, (joints)->all.items, (body)->first_joint)

static inline tum_joint *tum_joint_at(const tum_joint_store *joints, uint32_t index) {
    assert(index < joints->all.count);
    return &joints->all.items[index];
}

// TUM_NONE for an unknown id.
static inline uint32_t tum_joint_index(const tum_joint_store *joints, tum_id id) {
    return tum_table_find(&joints->by_id, id);
}
// The same, with a refusal.
bool tum_locate_joint(const tum_joint_store *joints, tum_id id, uint32_t *index, tum_error *error);

// Every joint's index, ranked by id. Release with array_free().
tum_ranking tum_joints_by_id(const tum_joint_store *joints);

void tum_joint_store_free(tum_joint_store *joints);
// Copies a joint in and links it to its bodies. Returns its index.
uint32_t tum_insert_joint(tum_joint_store *joints, const tum_joint *joint);
void tum_erase_joint(tum_joint_store *joints, uint32_t index);
void tum_replace_joint_options(tum_joint_store *joints, uint32_t index, const tum_joint_options *options);
// Call when either body's properties change.
void tum_refresh_joint(tum_joint_store *joints, uint32_t index);
void tum_clear_joint_load(tum_joint *joint);

// Whether a joint between two bodies keeps them from colliding.
bool tum_joint_prevents_collision(const tum_joint_store *joints, uint32_t index_a, uint32_t index_b);
