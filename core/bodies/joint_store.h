// Every joint of a world. core/solver/joint_lanes.c solves them, and core/contacts/edits.h has the changes that must
// also wake bodies or stop them colliding.
#pragma once
#include "core/bodies/body_store.h"
#include "core/bodies/joint.h"

typedef struct {
    tum_body_store *bodies;
    TUM_ARRAY(tum_joint) all;
    tum_indices vacant;
    uint32_t count; // of those that are not vacant
    tum_table by_id;
} tum_joint_store;

#define FOR_EACH_JOINT(key, joints, body) FOR_EACH_EDGE(key, (joints)->all.items, (body)->first_joint)
// The key's side tells which of the gear's two joints this one is.
#define FOR_EACH_GEAR(key, joints, joint) FOR_EACH_EDGE(key, (joints)->all.items, (joint)->first_gear)

static inline tum_joint *tum_joint_at(const tum_joint_store *joints, uint32_t index) {
    assert(index < joints->all.count);
    return &joints->all.items[index];
}

// The joint at a gear's other end.
static inline tum_joint *tum_geared_partner(const tum_joint_store *joints, uint32_t key) {
    return tum_joint_at(joints, EDGE_ITEM(joints->all.items, key)->gear.joints[1 - tum_edge_side(key)]);
}

static inline void tum_set_joint_value(tum_joint *joint, double value) {
    joint->value = (float)value;
    joint->value_rest = joint->layout & TUM_JOINT_GEARED ? (float)(value - joint->value) : 0;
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
// Copies a joint in and links it to its bodies, or a gear to its joints. Returns its index.
uint32_t tum_insert_joint(tum_joint_store *joints, const tum_joint *joint);
// Its gears must have gone.
void tum_erase_joint(tum_joint_store *joints, uint32_t index);
void tum_replace_joint_options(tum_joint_store *joints, uint32_t index, const tum_joint_options *options);
// Gives it the row that an effort acts along.
void tum_actuate_joint(tum_joint_store *joints, uint32_t index);
// Call when either body's properties change.
void tum_refresh_joint(tum_joint_store *joints, uint32_t index);

// Whether a joint between two bodies keeps them from colliding.
bool tum_joint_prevents_collision(const tum_joint_store *joints, uint32_t index_a, uint32_t index_b);
