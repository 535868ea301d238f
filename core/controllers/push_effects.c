#include "core/controllers/push_effects.h"

#include "core/bodies/motion.h"
#include "core/contacts/activation.h"
#include "core/controllers/point_spring.h"

enum { WINDOW = TUM_ALLOWANCE_PERIODS + 1 }; // one more than a second, so that no second, wherever it starts, has more

typedef struct {
    v3 linear, angular;
} wrench;

void tum_push_effects_free(tum_push_effects *effects) {
    array_free(&effects->allowances);
    array_free(&effects->sums);
    tum_table_free(&effects->allowances_by_body);
    tum_table_free(&effects->sums_by_body);
}

// Wakes a body to be pushed. A frozen one stays as it is, and gives NULL.
static tum_body *woken(const tum_push_effects *effects, uint32_t index) {
    tum_wake(effects->pairs, index);
    tum_body *body = tum_body_at(effects->pairs->bodies, index);
    return tum_is_awake(body) ? body : NULL;
}

// From the centre of mass to where the push acts, in the body's own frame.
static v3 local_arm(const tum_body_properties *props, const tum_rigid_state *now, const tum_push *push) {
    if (push->place == TUM_AT_CENTER) return v3_splat(0);
    if (push->place == TUM_AT_LOCAL_POINT) return dv3_relative(push->point, dv3_from(props->center));
    return quat_unrotate(tum_frame_rotation(props, now->rotation), dv3_relative(push->point, now->center));
}

// Its two vectors in world axes, about the centre of mass.
static wrench wrench_of(const tum_push *push, quat frame, v3 arm) {
    v3 linear = push->local_frame ? quat_rotate(frame, push->linear) : push->linear;
    v3 angular = push->local_frame ? quat_rotate(frame, push->angular) : push->angular;
    return (wrench){.linear = linear, .angular = v3_add(angular, v3_cross(arm, linear))};
}

// In doubles, since the square of a force may overflow a float.
static float length_of(v3 a) { return (float)dv3_length(dv3_from(a)); }

static v3 capped(v3 a, float most) {
    assert(most >= 0);
    float length = length_of(a);
    return length > most ? v3_scale(a, most / length) : a;
}

// ---- Impulses

static uint64_t present_period(const tum_push_effects *effects) {
    const tum_tick *tick = effects->pairs->bodies->tick;
    return (uint64_t)fmin((double)tick->number * TUM_ALLOWANCE_PERIODS / tick->settings.tick_rate, 0x1p62);
}

// Also if it is from the future, as it is once the tick rate has been raised.
static bool has_lapsed(const tum_allowance *allowance, uint64_t period) {
    return period - allowance->period > TUM_ALLOWANCE_PERIODS;
}

// Brought up to `period`.
static tum_allowance *allowance_of(tum_push_effects *effects, tum_id body, uint64_t period) {
    uint32_t index = tum_table_find(&effects->allowances_by_body, body);
    if (index == TUM_NONE) {
        index = effects->allowances.count;
        tum_table_add(&effects->allowances_by_body, body, index);
        array_push(&effects->allowances, (tum_allowance){.body = body, .period = period});
    }
    tum_allowance *allowance = &effects->allowances.items[index];
    if (has_lapsed(allowance, period)) *allowance = (tum_allowance){.body = body, .period = period};
    while (allowance->period < period) {
        allowance->period++;
        allowance->linear[allowance->period % WINDOW] = 0;
        allowance->angular[allowance->period % WINDOW] = 0;
    }
    return allowance;
}

// Gives as much of `wanted` as the window has left of `allowed`, and enters that in it.
static v3 draw_on(float used[WINDOW], uint64_t period, v3 wanted, float allowed) {
    for (int i = 0; i < WINDOW; i++) allowed -= used[i];
    v3 given = capped(wanted, f_max(allowed, 0)); // rounding, or a lowered cap, can leave it overdrawn
    used[period % WINDOW] += length_of(given);
    return given;
}

void tum_expire_allowances(tum_push_effects *effects) {
    uint64_t period = present_period(effects);
    for (uint32_t i = effects->allowances.count; i-- > 0;) {
        tum_allowance *allowance = &effects->allowances.items[i];
        if (!has_lapsed(allowance, period)) continue;
        uint32_t last = --effects->allowances.count;
        tum_table_remove(&effects->allowances_by_body, allowance->body, i);
        if (last == i) continue;
        *allowance = effects->allowances.items[last];
        tum_table_remove(&effects->allowances_by_body, allowance->body, last);
        tum_table_add(&effects->allowances_by_body, allowance->body, i);
    }
}

void tum_deliver_impulse(tum_push_effects *effects, uint32_t index, const tum_push *push) {
    tum_body_store *bodies = effects->pairs->bodies;
    tum_body *body = woken(effects, index);
    if (!body) return;
    const tum_body_properties *props = body->props;
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    quat frame = tum_frame_rotation(props, now.rotation);
    v3 arm = quat_rotate(frame, local_arm(props, &now, push));
    // A player's is capped first, so that its moment is that of what is really given.
    wrench impulse = wrench_of(push, frame, push->capped ? v3_splat(0) : arm);
    if (push->capped) {
        uint64_t period = present_period(effects);
        tum_allowance *allowance = allowance_of(effects, body->id, period);
        impulse.linear = draw_on(allowance->linear, period, impulse.linear, props->max_impulse);
        v3 angular = v3_add(impulse.angular, v3_cross(arm, impulse.linear));
        impulse.angular = draw_on(allowance->angular, period, angular, props->max_impulse * props->radius);
    }
    tum_apply_impulse(bodies, body, impulse.linear, impulse.angular);
    tum_note_change(bodies, index, TUM_CHANGE_STATE);
}

// ---- Forces

void tum_pin_force(const tum_push_effects *effects, uint32_t index, tum_push *push) {
    if (push->place != TUM_AT_WORLD_POINT) return;
    const tum_body *body = tum_body_at(effects->pairs->bodies, index);
    tum_rigid_state now = tum_rigid_state_of(effects->pairs->bodies, body);
    push->point = dv3_offset(dv3_from(body->props->center), local_arm(body->props, &now, push));
    push->place = TUM_AT_LOCAL_POINT;
}

static void add_to_capped_sum(tum_push_effects *effects, uint32_t body, wrench force) {
    uint32_t at = tum_table_find(&effects->sums_by_body, body);
    if (at == TUM_NONE) {
        at = effects->sums.count;
        tum_table_add(&effects->sums_by_body, body, at);
        array_push(&effects->sums, (tum_capped_sum){.body = body});
    }
    tum_capped_sum *sum = &effects->sums.items[at];
    sum->force = v3_add(sum->force, force.linear);
    sum->torque = v3_add(sum->torque, force.angular);
}

// It is worked out for the point's place at the start of the tick.
static void add_spring(const tum_body_store *bodies, const tum_body *body, const tum_push *push, wrench *total) {
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    v3 arm = quat_rotate(tum_frame_rotation(body->props, now.rotation), local_arm(body->props, &now, push));
    v3 force, torque;
    tum_point_spring_wrench(&push->spring, body->props, &now, arm, bodies->tick, &force, &torque);
    // A player's is weakened as a whole, or the torque would no longer suit the force.
    float length = length_of(force);
    float share = push->capped && length > body->props->max_force ? body->props->max_force / length : 1;
    total->linear = v3_add_scaled(total->linear, force, share);
    total->angular = v3_add_scaled(total->angular, v3_add(torque, v3_cross(arm, force)), share);
}

void tum_exert_force(tum_push_effects *effects, uint32_t index, const tum_push *push) {
    tum_body_store *bodies = effects->pairs->bodies;
    tum_body *body = woken(effects, index);
    if (!body) return;
    wrench force = {.linear = push->linear, .angular = push->angular};
    if (push->local_frame || push->place != TUM_AT_CENTER) {
        // It is constant through the tick, so it is taken as the body will be turned half way.
        tum_rigid_state now = tum_rigid_state_of(bodies, body);
        quat half_turn = tum_quat_from_rotation_vector(v3_scale(tum_spin_of(body->props, &now), bodies->tick->dt / 2));
        quat frame = quat_mul(half_turn, tum_frame_rotation(body->props, now.rotation));
        force = wrench_of(push, frame, quat_rotate(frame, local_arm(body->props, &now, push)));
    }
    if (push->spring.hertz > 0) add_spring(bodies, body, push, &force);
    if (push->capped)
        add_to_capped_sum(effects, index, force);
    else
        tum_apply_force(bodies, body, force.linear, force.angular);
}

void tum_exert_capped_forces(tum_push_effects *effects) {
    tum_body_store *bodies = effects->pairs->bodies;
    for (uint32_t i = 0; i < effects->sums.count; i++) {
        const tum_capped_sum *sum = &effects->sums.items[i];
        tum_body *body = tum_body_at(bodies, sum->body);
        float most = body->props->max_force;
        tum_apply_force(bodies, body, capped(sum->force, most), capped(sum->torque, most * body->props->radius));
    }
    effects->sums.count = 0;
    tum_table_clear(&effects->sums_by_body);
}

// ---- Moves

// It aims afresh at every tick, so that rounding doesn't add up. It is the origin that goes in a straight line, or
// stays where it is, so a centre of mass elsewhere has to swing round that.
void tum_steer_move(tum_push_effects *effects, uint32_t index, const tum_push *push) {
    tum_body_store *bodies = effects->pairs->bodies;
    tum_body *body = woken(effects, index);
    if (!body) return;
    assert(push->ticks > 0);
    float dt = bodies->tick->dt;
    float per_s = 1 / ((float)push->ticks * dt);
    tum_body_state now = tum_state_of(bodies, index);
    v3 spin = now.angular_velocity;
    if (push->has_rotation)
        spin = v3_scale(tum_quat_to_rotation_vector(quat_mul(push->rotation, quat_conjugate(now.rotation))), per_s);

    v3 center = quat_rotate(now.rotation, body->props->center);
    v3 swing = v3_sub(quat_rotate(tum_quat_from_rotation_vector(v3_scale(spin, dt)), center), center);
    v3 to_go = push->has_position ? dv3_relative(push->point, now.position) : v3_splat(0);
    v3 velocity = now.velocity;
    if (push->has_position || !v3_is_zero(center)) velocity = v3_add_scaled(v3_scale(to_go, per_s), swing, 1 / dt);
    tum_set_motion(bodies, body, velocity, spin);
}

// It stops only what it was steering.
void tum_stop_move(tum_push_effects *effects, uint32_t index, const tum_push *push) {
    tum_body_store *bodies = effects->pairs->bodies;
    tum_body *body = tum_body_at(bodies, index);
    if (!tum_is_awake(body)) return;
    tum_body_state now = tum_state_of(bodies, index);
    bool steered_velocity = push->has_position || !v3_is_zero(body->props->center);
    tum_set_motion(bodies, body, steered_velocity ? v3_splat(0) : now.velocity,
                   push->has_rotation ? v3_splat(0) : now.angular_velocity);
    tum_note_change(bodies, index, TUM_CHANGE_STATE);
}
