#include "core/bodies/motion.h"

static v3 clamp_length(v3 a, double limit) { return v3_from(dv3_clamp_length(dv3_from(a), limit)); }

static v3 momentum_for(const tum_body_properties *props, quat rotation, v3 spin) {
    v3 local = quat_unrotate(rotation, clamp_length(v3_mul(spin, tum_free_spin_axes(props->lock)), TUM_MAX_SPIN));
    v3 per_momentum = props->spin_per_momentum;
    return (v3){local.x / per_momentum.x, local.y / per_momentum.y, local.z / per_momentum.z};
}

static v3 allowed_velocity(const tum_body_properties *props, v3 velocity) {
    return clamp_length(v3_mul(velocity, tum_free_axes(props->lock)), TUM_MAX_SPEED);
}

// The part of a rotation that is about Y, not yet of unit length.
static quat upright(quat rotation) {
    return fabsf(rotation.y) + fabsf(rotation.w) > 1e-6f ? (quat){0, rotation.y, 0, rotation.w} : QUAT_IDENTITY;
}

tum_rigid_state tum_rigid_state_from(const tum_body_properties *props, dv3 position, quat rotation, v3 velocity,
                                     v3 spin) {
    if (props->def.motion == TUM_CHARACTER) rotation = upright(rotation);
    // One that was read from a body is left with the bits that it had.
    if (fabsf(quat_dot(rotation, rotation) - 1) > 2e-7f) rotation = quat_normalize(rotation);
    tum_rigid_state state = {.center = position, .rotation = rotation};
    if (props->has_offset) {
        state.center = dv3_offset(position, quat_rotate(rotation, props->center));
        state.rotation = quat_mul(rotation, props->principal);
    }
    if (props->def.motion == TUM_STATIC) return state;
    state.velocity = allowed_velocity(props, velocity);
    state.momentum = momentum_for(props, state.rotation, spin);
    return state;
}

tum_body_state tum_state_of(const tum_body_store *bodies, uint32_t index) {
    const tum_body *body = tum_body_at(bodies, index);
    const tum_body_properties *props = body->props;
    tum_rigid_state stored = tum_rigid_state_of(bodies, body);
    tum_body_state state = {.id = body->id,
                            .index = index,
                            .position = stored.center,
                            .rotation = tum_frame_rotation(props, stored.rotation),
                            .velocity = stored.velocity,
                            .angular_velocity = tum_spin_of(props, &stored),
                            .asleep = !tum_is_awake(body) && props->def.motion != TUM_STATIC};
    if (props->has_offset)
        state.position = dv3_offset(stored.center, v3_neg(quat_rotate(state.rotation, props->center)));
    if (props->lock) state.angular_velocity = v3_mul(state.angular_velocity, tum_free_spin_axes(props->lock));
    return state;
}

bool tum_is_moving(const tum_body_store *bodies, const tum_body *body) {
    if (!tum_is_awake(body)) return false;
    if (body->props->dynamic) return true;
    const tum_motion_lanes *motion = tum_motion_of(bodies, body->slot);
    uint32_t lane = body->slot % LANES;
    return !v3_is_zero(w3_lane(&motion->velocity, lane)) || !v3_is_zero(w3_lane(&motion->momentum, lane));
}

void tum_shift_body(tum_body_store *bodies, tum_body *body, v3 by) {
    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    state.center = dv3_offset(state.center, v3_mul(by, tum_free_axes(body->props->lock)));
    if (dv3_is_within(state.center, TUM_MAX_COORDINATE)) tum_write_rigid_state(bodies, body, &state);
}

static void set_state(tum_body_store *bodies, tum_body *body, const tum_rigid_state *state) {
    tum_write_rigid_state(bodies, body, state);
    body->motion_changed = true;
    body->sleep_time = 0;
}

void tum_set_motion(tum_body_store *bodies, tum_body *body, v3 velocity, v3 spin) {
    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    state.velocity = allowed_velocity(body->props, velocity);
    state.momentum = momentum_for(body->props, state.rotation, spin);
    set_state(bodies, body, &state);
}

// The change in stored momentum that an angular impulse makes, in world axes. See `spin_per_momentum`.
static v3 stored_momentum(const tum_body_properties *props, quat rotation, v3 angular_impulse) {
    if (!(props->lock & TUM_LOCK_ROTATION)) return angular_impulse;
    v3 spin = m3_apply(tum_world_inverse_inertia(props, rotation), angular_impulse);
    return v3_min(v3_max(spin, v3_splat(-1e15f)), v3_splat(1e15f)); // so that its square is finite
}

void tum_apply_impulse(tum_body_store *bodies, tum_body *body, v3 impulse, v3 angular_impulse) {
    const tum_body_properties *props = body->props;
    if (!props->dynamic) return;
    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    state.velocity = allowed_velocity(props, v3_add(state.velocity, v3_mul(impulse, props->inverse_mass)));

    v3 gained = quat_unrotate(state.rotation, stored_momentum(props, state.rotation, angular_impulse));
    state.momentum = v3_add(state.momentum, gained);
    dv3 momentum = dv3_from(state.momentum);
    v3 per_momentum = props->spin_per_momentum;
    double spin =
        dv3_length((dv3){momentum.x * per_momentum.x, momentum.y * per_momentum.y, momentum.z * per_momentum.z});
    if (spin > TUM_MAX_SPIN) state.momentum = v3_from(dv3_scale(momentum, TUM_MAX_SPIN / spin));
    set_state(bodies, body, &state);
}

// Forces and torques add up to no more than would take a body from one limit to the other within the tick, so nothing
// overflows.
void tum_accelerate(tum_body_store *bodies, tum_body *body, v3 acceleration) {
    assert(tum_is_awake_dynamic(body));
    uint32_t lane = body->slot % LANES;
    tum_force_lanes *forces = tum_force_lanes_of(bodies, body->slot);
    v3 total = v3_add(w3_lane(&forces->acceleration, lane), v3_mul(acceleration, tum_free_axes(body->props->lock)));
    w3_set_lane(&forces->acceleration, lane, clamp_length(total, 2 * TUM_MAX_SPEED / bodies->tick->dt));
    tum_sets_of(bodies, body->slot)->forced |= tum_lane_bit(body->slot);
    body->sleep_time = 0;
}

void tum_apply_force(tum_body_store *bodies, tum_body *body, v3 force, v3 torque) {
    const tum_body_properties *props = body->props;
    if (!props->dynamic) return;
    tum_accelerate(bodies, body, v3_mul(force, props->inverse_mass));

    uint32_t lane = body->slot % LANES;
    tum_force_lanes *forces = tum_force_lanes_of(bodies, body->slot);
    quat rotation = wquat_lane(&tum_motion_of(bodies, body->slot)->rotation, lane);
    v3 total = v3_add(w3_lane(&forces->torque, lane), stored_momentum(props, rotation, torque));
    double most = 2 * TUM_MAX_SPIN / bodies->tick->dt / v3_smallest(props->spin_per_momentum);
    w3_set_lane(&forces->torque, lane, clamp_length(total, most));
}
