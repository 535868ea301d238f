// Making, changing and reading bodies, and moving them in and out of the shards. `index` is into `sim->bodies`.
#pragma once
#include "core/dynamics/sim.h"

// The body takes over the caller's hold on `traits`.
uint32_t tum_add_body(tum_sim *sim, tum_id id, const tum_traits *traits, const tum_kinetics *kinetics);
// The same for a saved body, which keeps its box and stays asleep if it was. `box` is NULL if it had none.
uint32_t tum_restore_body(tum_sim *sim, tum_id id, const tum_traits *traits, const tum_kinetics *kinetics, bool awake,
                          const aabb *box, bool rounded);
// Its joints must have gone. Wakes what it touched.
void tum_remove_body(tum_sim *sim, uint32_t index);
// Gives it new traits (as tum_add_body takes them) and a new state, and wakes it and what it touched.
void tum_change_body(tum_sim *sim, uint32_t index, const tum_traits *traits, const tum_kinetics *kinetics);

// Gives a sleeping body a slot, or takes an awake one's. These move one body: see sleep.h for islands.
void tum_seat_body(tum_sim *sim, uint32_t index);
void tum_unseat_body(tum_sim *sim, uint32_t index);

tum_kinetics tum_kinetics_from(const tum_traits *traits, dv3 position, quat rotation, v3 velocity, v3 spin);
tum_kinetics tum_kinetics_of(const tum_sim *sim, const tum_body *body);
tum_body_state tum_state_of(const tum_sim *sim, uint32_t index);

static inline v3 tum_spin_of(const tum_traits *traits, const tum_kinetics *kinetics) {
    return quat_rotate(kinetics->rotation, v3_mul(traits->turning, kinetics->momentum));
}

// The most that such a motion moves any of a body's surface.
static inline float tum_reach_of(const tum_traits *traits, v3 travel, v3 turn) {
    return v3_length(travel) + f_min(v3_length(turn), 2) * traits->swing;
}

// The rotation of the body's own frame, from that of its principal frame.
static inline quat tum_frame_rotation(const tum_traits *traits, quat rotation) {
    return traits->offset ? quat_mul(rotation, quat_conjugate(traits->principal)) : rotation;
}

// A body's shape at a pose, relative to `origin`, and moving as given.
static inline __attribute__((always_inline)) tum_collider
tum_collider_with(const tum_traits *traits, dv3 center, quat rotation, dv3 origin, v3 travel, v3 turn) {
    v3 at = dv3_relative(center, origin);
    quat frame = tum_frame_rotation(traits, rotation);
    return (tum_collider){.shape = traits->shape,
                          .pose = {traits->offset ? v3_sub(at, quat_rotate(frame, traits->center)) : at, frame},
                          .center = at,
                          .travel = travel,
                          .turn = turn,
                          .solid = traits->dynamic};
}

static inline tum_collider tum_collider_at(const tum_traits *traits, dv3 center, quat rotation, dv3 origin) {
    return tum_collider_with(traits, center, rotation, origin, v3_splat(0), v3_splat(0));
}

// With its motion through the step. Only within a step, and for a body that collides.
static inline __attribute__((always_inline)) tum_collider tum_moving_collider(const tum_body *body, dv3 origin) {
    return tum_collider_with(body->traits, body->center, body->rotation, origin, body->travel, body->turn);
}

// These take an awake body, and respect its locks and the limits on speed and spin. Vectors are in world axes.
void tum_set_motion(tum_sim *sim, tum_body *body, v3 velocity, v3 spin);
// Shifts it a little, unless that would take it out of range. Only between the start of a step and its survey.
void tum_nudge_body(tum_sim *sim, uint32_t index, v3 by);
void tum_apply_impulse(tum_sim *sim, tum_body *body, v3 impulse, v3 angular_impulse);
// Acts through the coming step, and keeps the body awake. Only between the start of a step and its survey.
void tum_apply_force(tum_sim *sim, tum_body *body, v3 force, v3 torque);
// Likewise, whatever its mass.
void tum_accelerate(tum_sim *sim, tum_body *body, v3 acceleration);
