// Reading and changing how one body moves.
#pragma once
#include "core/bodies/body_store.h"
#include "core/collision/narrow.h"

// From the pose and velocities that users give. Respects locks and the limits on speed and spin.
tum_rigid_state tum_rigid_state_from(const tum_body_properties *props, dv3 position, quat rotation, v3 velocity,
                                     v3 spin);
// As users see it.
tum_body_state tum_state_of(const tum_body_store *bodies, uint32_t index);

// In world axes.
static inline v3 tum_spin_of(const tum_body_properties *props, const tum_rigid_state *state) {
    return quat_rotate(state->rotation, v3_mul(props->spin_per_momentum, state->momentum));
}

// `arm` is from its centre of mass, in world axes.
static inline v3 tum_point_velocity(const tum_body_properties *props, const tum_rigid_state *state, v3 arm) {
    return v3_add(state->velocity, v3_cross(tum_spin_of(props, state), arm));
}

// The most that such a motion moves any of a body's surface. No turn moves a point by more than a diameter.
static inline float tum_motion_bound(const tum_body_properties *props, v3 travel, v3 turn) {
    return v3_length(travel) + f_min(v3_length(turn), 2) * props->turn_radius;
}

// Whether a body would move what it touches: it is awake, and either dynamic or under way.
bool tum_is_moving(const tum_body_store *bodies, const tum_body *body);

// The rotation of the body's own frame, from that of its principal frame.
static inline quat tum_frame_rotation(const tum_body_properties *props, quat rotation) {
    return props->has_offset ? quat_mul(rotation, quat_conjugate(props->principal)) : rotation;
}

// A body's shape at a pose, relative to `origin`, and moving as given.
static inline __attribute__((always_inline)) tum_collider
tum_collider_with(const tum_body_properties *props, dv3 center, quat rotation, dv3 origin, v3 travel, v3 turn) {
    v3 at = dv3_relative(center, origin);
    quat frame = tum_frame_rotation(props, rotation);
    v3 position = props->has_offset ? v3_sub(at, quat_rotate(frame, props->center)) : at;
    return (tum_collider){.shape = props->shape,
                          .pose = {.position = position, .rotation = frame},
                          .center = at,
                          .travel = travel,
                          .turn = turn,
                          .solid = props->dynamic};
}

static inline tum_collider tum_collider_at(const tum_body_properties *props, dv3 center, quat rotation, dv3 origin) {
    return tum_collider_with(props, center, rotation, origin, v3_splat(0), v3_splat(0));
}

// With its motion through the step. Only within a step, and for a body that collides.
static inline __attribute__((always_inline)) tum_collider tum_moving_collider(const tum_body *body, dv3 origin) {
    return tum_collider_with(body->props, body->center, body->rotation, origin, body->travel, body->turn);
}

// These take an awake body, and respect its locks and the limits on speed and spin. Vectors are in world axes.
void tum_set_motion(tum_body_store *bodies, tum_body *body, v3 velocity, v3 spin);
void tum_apply_impulse(tum_body_store *bodies, tum_body *body, v3 impulse, v3 angular_impulse);

// So do these, which are only for controllers: the step must have begun, and not yet have updated the bounds.
// A force or an acceleration acts through the step, and keeps the body awake.
void tum_apply_force(tum_body_store *bodies, tum_body *body, v3 force, v3 torque);
void tum_accelerate(tum_body_store *bodies, tum_body *body, v3 acceleration);
// Shifts it a little, unless that would take it out of range.
void tum_shift_body(tum_body_store *bodies, tum_body *body, v3 by);
