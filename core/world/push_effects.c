// What each kind of push does to its body.
#include "core/dynamics/sleep.h"
#include "core/world/internal.h"

// Wakes a body to be pushed. A frozen one stays as it is, and gives NULL.
static tum_body *roused(tum_world *world, uint32_t index) {
    tum_wake(&world->sim, index);
    tum_body *body = &world->sim.bodies.items[index];
    return tum_is_awake(body) ? body : NULL;
}

// From the centre of mass to where the push acts, in the body's own frame.
static v3 local_arm(const tum_traits *traits, const tum_kinetics *now, const tum_push *push) {
    if (push->place == TUM_AT_CENTER) return v3_splat(0);
    if (push->place == TUM_AT_LOCAL_POINT) return dv3_relative(push->point, dv3_from(traits->center));
    return quat_unrotate(tum_frame_rotation(traits, now->rotation), dv3_relative(push->point, now->center));
}

// Its two vectors in world axes, with the moment of the first added to the second.
static void resolve(const tum_push *push, quat frame, v3 arm, v3 *linear, v3 *angular) {
    *linear = push->local_frame ? quat_rotate(frame, push->linear) : push->linear;
    *angular = push->local_frame ? quat_rotate(frame, push->angular) : push->angular;
    *angular = v3_add(*angular, v3_cross(arm, *linear));
}

static float length_of(v3 a) { return (float)dv3_length(dv3_from(a)); }

static v3 capped(v3 a, float most) {
    float length = length_of(a);
    return length > most ? v3_scale(a, f_max(most, 0) / length) : a;
}

// ---- Impulses

static uint64_t period_now(const tum_sim *sim) {
    return (uint64_t)fmin((double)sim->tick * TUM_ALLOWANCE_PERIODS / sim->settings.tick_rate, 0x1p62);
}

static bool has_lapsed(const tum_allowance *allowance, uint64_t period) {
    return period - allowance->period > TUM_ALLOWANCE_PERIODS;
}

static tum_allowance *allowance_of(tum_pushes *pushes, tum_id body, uint64_t period) {
    uint32_t index = tum_table_find(&pushes->allowances_by_body, body);
    if (index == TUM_NONE) {
        tum_table_add(&pushes->allowances_by_body, body, index = pushes->allowances.count);
        array_push(&pushes->allowances, (tum_allowance){.body = body, .period = period});
    }
    tum_allowance *allowance = &pushes->allowances.items[index];
    if (has_lapsed(allowance, period)) *allowance = (tum_allowance){.body = body, .period = period};
    while (allowance->period < period) {
        uint64_t at = ++allowance->period % (TUM_ALLOWANCE_PERIODS + 1);
        allowance->linear[at] = allowance->angular[at] = 0;
    }
    return allowance;
}

// One period more than a second is kept, so no second, wherever it starts, holds more than the allowance.
static v3 draw_on(float *used, uint64_t period, v3 wanted, float allowed) {
    for (int i = 0; i <= TUM_ALLOWANCE_PERIODS; i++) allowed -= used[i];
    v3 given = capped(wanted, allowed);
    used[period % (TUM_ALLOWANCE_PERIODS + 1)] += length_of(given);
    return given;
}

void tum_expire_allowances(tum_world *world) {
    tum_pushes *pushes = &world->pushes;
    uint64_t period = period_now(&world->sim);
    for (uint32_t i = pushes->allowances.count; i-- > 0;) {
        tum_allowance *allowance = &pushes->allowances.items[i];
        if (!has_lapsed(allowance, period)) continue;
        uint32_t last = --pushes->allowances.count;
        tum_table_remove(&pushes->allowances_by_body, allowance->body, i);
        if (last == i) continue;
        *allowance = pushes->allowances.items[last];
        tum_table_remove(&pushes->allowances_by_body, allowance->body, last);
        tum_table_add(&pushes->allowances_by_body, allowance->body, i);
    }
}

void tum_deliver_impulse(tum_world *world, uint32_t index, const tum_push *push) {
    tum_body *body = roused(world, index);
    if (!body) return;
    const tum_traits *traits = body->traits;
    tum_kinetics now = tum_kinetics_of(&world->sim, body);
    quat frame = tum_frame_rotation(traits, now.rotation);
    v3 linear, angular, arm = quat_rotate(frame, local_arm(traits, &now, push));
    resolve(push, frame, push->capped ? v3_splat(0) : arm, &linear, &angular);
    if (push->capped) {
        uint64_t period = period_now(&world->sim);
        tum_allowance *allowance = allowance_of(&world->pushes, body->id, period);
        linear = draw_on(allowance->linear, period, linear, traits->max_impulse);
        angular = draw_on(allowance->angular, period, v3_add(angular, v3_cross(arm, linear)),
                          traits->max_impulse * traits->radius);
    }
    tum_apply_impulse(&world->sim, body, linear, angular);
    tum_note_change(world, index, TUM_CHANGE_STATE);
}

// ---- Forces

void tum_pin_force(const tum_world *world, uint32_t index, tum_push *push) {
    if (push->place != TUM_AT_WORLD_POINT) return;
    const tum_body *body = &world->sim.bodies.items[index];
    tum_kinetics now = tum_kinetics_of(&world->sim, body);
    push->point = dv3_offset(dv3_from(body->traits->center), local_arm(body->traits, &now, push));
    push->place = TUM_AT_LOCAL_POINT;
}

void tum_exert_force(tum_world *world, uint32_t index, const tum_push *push) {
    tum_body *body = roused(world, index);
    if (!body) return;
    v3 force = push->linear, torque = push->angular;
    if (push->local_frame || push->place != TUM_AT_CENTER) {
        // It is held through the tick, so it is taken as it will be half way.
        tum_kinetics now = tum_kinetics_of(&world->sim, body);
        quat half_turn = tum_quat_from_turn(v3_scale(tum_spin_of(body->traits, &now), world->sim.tick_s / 2));
        quat frame = quat_mul(half_turn, tum_frame_rotation(body->traits, now.rotation));
        resolve(push, frame, quat_rotate(frame, local_arm(body->traits, &now, push)), &force, &torque);
    }
    if (!push->capped) {
        tum_apply_force(&world->sim, body, force, torque);
        return;
    }
    tum_pushes *pushes = &world->pushes;
    uint32_t at = tum_table_find(&pushes->sums_by_body, index);
    if (at == TUM_NONE) {
        tum_table_add(&pushes->sums_by_body, index, at = pushes->sums.count);
        array_push(&pushes->sums, (tum_capped_sum){.index = index});
    }
    tum_capped_sum *sum = &pushes->sums.items[at];
    sum->force = v3_add(sum->force, force), sum->torque = v3_add(sum->torque, torque);
}

void tum_exert_capped_forces(tum_world *world) {
    tum_pushes *pushes = &world->pushes;
    for (uint32_t i = 0; i < pushes->sums.count; i++) {
        const tum_capped_sum *sum = &pushes->sums.items[i];
        tum_body *body = &world->sim.bodies.items[sum->index];
        float most = body->traits->max_force;
        tum_apply_force(&world->sim, body, capped(sum->force, most), capped(sum->torque, most * body->traits->radius));
    }
    pushes->sums.count = 0;
    tum_table_clear(&pushes->sums_by_body);
}

// ---- Moves

// Aims afresh at every tick, so that rounding doesn't add up. It is the origin that goes in a straight line.
void tum_steer_to_goal(tum_world *world, uint32_t index, const tum_push *push) {
    tum_sim *sim = &world->sim;
    tum_body *body = roused(world, index);
    if (!body) return;
    tum_body_state now = tum_state_of(sim, index);
    float per_s = 1 / ((float)push->ticks * sim->tick_s);
    v3 velocity = now.velocity, spin = now.angular_velocity, center = quat_rotate(now.rotation, body->traits->center);
    if (push->has_rotation)
        spin = v3_scale(tum_quat_to_turn(quat_mul(push->rotation, quat_conjugate(now.rotation))), per_s);
    v3 swung = v3_sub(quat_rotate(tum_quat_from_turn(v3_scale(spin, sim->tick_s)), center), center);
    v3 to_go = push->has_position ? dv3_relative(push->point, now.position) : v3_splat(0);
    if (push->has_position || !v3_is_zero(center))
        velocity = v3_add_scaled(v3_scale(to_go, per_s), swung, 1 / sim->tick_s);
    tum_set_motion(sim, body, velocity, spin);
}

void tum_stop_steering(tum_world *world, uint32_t index, const tum_push *push) {
    tum_body *body = &world->sim.bodies.items[index];
    if (!tum_is_awake(body)) return;
    tum_body_state now = tum_state_of(&world->sim, index);
    bool steered = push->has_position || !v3_is_zero(body->traits->center);
    tum_set_motion(&world->sim, body, steered ? v3_splat(0) : now.velocity,
                   push->has_rotation ? v3_splat(0) : now.angular_velocity);
    tum_note_change(world, index, TUM_CHANGE_STATE);
}
