#include "core/solver/joint_anchors.h"

#include "core/bodies/joint_store.h"

static dv3 fixed_anchor(const tum_body_store *store, const tum_joint *joint, int side) {
    if (joint->body[side] == TUM_NONE) return joint->anchor[side];
    tum_rigid_state fixed = tum_rigid_state_of(store, tum_body_at(store, joint->body[side]));
    return dv3_offset(fixed.center, quat_rotate(fixed.rotation, joint->arm[side]));
}

static inline dv3 arm_origin(const tum_body_store *store, const tum_solver_body *body, const tum_joint *joint,
                             int side) {
    if (body == &TUM_IMMOVABLE) return fixed_anchor(store, joint, side);
    return tum_center_in(tum_motion_of(store, body->slot), body->slot % LANES);
}

void tum_find_start_offsets(const tum_body_store *const *stores, const tum_bundle_header *header, float *offsets) {
    void *const *bodies[2] = {tum_bodies_of(header, 0), tum_bodies_of(header, 1)};
    void *const *joints = tum_items_of(header);
    size_t lanes = header->lanes;
    for (uint32_t lane = 0; lane < header->count; lane++) {
        v3 offset = dv3_relative(arm_origin(stores[lane], bodies[0][lane], joints[lane], 0),
                                 arm_origin(stores[lane], bodies[1][lane], joints[lane], 1));
        offsets[lane] = offset.x;
        offsets[lanes + lane] = offset.y;
        offsets[2 * lanes + lane] = offset.z;
    }
}
