// A mechanism's servos and drives, and the efforts that joints report.
//
// A cap cuts each free piece of bounded_row.h into three: the spring pushing its hardest, following its law, and
// pulling its hardest. The row's `spring` and `damping` describe the part that it is on, which is its `saturation`.
#pragma once
#include "core/solver/mechanism_rows.h"

LANE_INLINE void follow_saturation(mechanism_joint *joint) {
    const servo_law *law = &joint->servo;
    mask8 is_capped = f8_positive(f8_abs(joint->saturation));
    joint->coordinate.spring = law->drive + f8_select(is_capped, joint->saturation * law->most, law->impulse);
    joint->coordinate.damping = f8_keep(~is_capped, law->damping);
}

// For a substep. `stalling` is the impulse at which a motor would, and `whole_mass` the most that the joint can meet.
// Returns the greatest impulse that it is likely to give.
LANE_INLINE f8 set_servo(mechanism_joint *joint, f8 value, f8 rate, f8 stalling, f8 whole_mass,
                         const tum_step_context *step) {
    servo_settings *settings = &joint->joint.servo;
    servo_law *law = &joint->servo;
    *law = servo_law_of(&joint->joint, value, rate, joint->own_mass, stalling, step);
    // As a motor does, a stiff one that is blocked stalls before it tears its own mechanism apart.
    f8 to_gain = f8_abs(law->impulse - law->damping * rate) * f8_inverse_or_zero(joint->own_mass + law->damping);
    law->most = f8_min(law->most, stalling + TUNING.bearable_momenta * whole_mass * to_gain);
    follow_saturation(joint);

    // There is no vibration to follow once the damping that a substep could add, k h, is small beside its own.
    f8 undamped = settings->stiffness * (2 * TUNING.spring_phase) / f8_max(settings->damping, f8_splat(1e-18f));
    // Nor is one worth following if it takes under two ticks, whatever mass it meets.
    mask8 is_seen = f8_less(servo_frequency(settings, whole_mass), f8_splat(TUM_PI / step->dt));
    settings->rate = f8_keep(is_seen, f8_min(servo_frequency(settings, joint->own_mass), undamped));
    joint->is_stiff = ~is_seen | f8_less(whole_mass, law->damping);
    return f8_abs(law->drive) + f8_min(f8_abs(law->impulse), law->most);
}

// A stiff servo holds in an impact, as a motor does, if its cap would let it undo the blow in one substep.
LANE_INLINE mask8 holds_in_impact(const tum_mechanism_group *group, uint32_t number) {
    const mechanism_joint *joint = &group->joints[number];
    if (!joint->joint.has_servo) return (mask8){0};
    const tum_topology_joint *described = &group->topology->joints.items[number];
    f8 blow = group->impact_impulse * (is_linear_row(described, described->locked) ? f8_splat(1) : group->length);
    return joint->is_stiff & is_free(&joint->coordinate) & f8_at_most(blow, joint->joint.servo.most_impulse);
}

// The `rest` of a free row. One whose compliance is more than its damping calls for has all its gains cut in
// proportion, so that it still stops pulling at the same rate.
LANE_INLINE f8 servo_rest(const mechanism_joint *joint, f8 compliance) {
    const bounded_row *bounds = &joint->coordinate;
    f8 excess = bounds->damping * f8_min(compliance, f8_splat(1e12f));
    f8 cut = joint->servo.drive - bounds->piece * bounds->most + joint->servo.impulse / excess;
    return f8_select(f8_less(f8_splat(1.001f), excess), cut, free_impulse(bounds));
}

// As update_piece, which may follow in the lanes that this leaves. It moves to the neighbouring part if the answer is
// off this one before it is off the piece. With `only_caps`, a spring that is at its cap stays there.
LANE_INLINE mask8 update_saturation(mechanism_joint *joint, f8 impulse, f8 rate, mask8 may_change, bool only_caps) {
    const bounded_row *bounds = &joint->coordinate;
    const servo_law *law = &joint->servo;
    mask8 has_motor = f8_positive(bounds->most);
    f8 least = f8_select(has_motor & is_on_piece(bounds, ABOVE_SPEED), bounds->speed, bounds->low);
    f8 greatest = f8_select(has_motor & is_on_piece(bounds, BELOW_SPEED), bounds->speed, bounds->high);
    f8 within = f8_select(is_free(bounds), f8_clamp(rate, least, greatest), held_rate(bounds));
    f8 wanted = law->impulse - law->damping * within;
    // A high gain would magnify the rate's rounding, so the answer's own impulse is used where it is the spring's.
    mask8 is_capped = f8_positive(f8_abs(joint->saturation));
    mask8 is_on_law = is_free(bounds) & ~is_capped & f8_at_most(least, rate) & f8_at_most(rate, greatest);
    wanted = f8_select(is_on_law, impulse - law->drive + bounds->piece * bounds->most, wanted);

    f8 part = f8_keep(f8_less(law->most, wanted), f8_splat(1)) - f8_keep(f8_less(wanted, -law->most), f8_splat(1));
    f8 next = f8_clamp(part, joint->saturation - 1, joint->saturation + 1);
    if (only_caps) may_change = ~is_capped;
    mask8 changed = is_free(bounds) & may_change & f8_positive(f8_abs(next - joint->saturation));
    joint->saturation = f8_select(is_free(bounds), f8_select(changed, next, joint->saturation), part);
    follow_saturation(joint);
    return changed;
}

// The part of a substep's impulse along the coordinate that is not a limit's.
LANE_INLINE f8 effort_in(const mechanism_joint *joint, f8 impulse) {
    const bounded_row *bounds = &joint->coordinate;
    f8 held = held_rate(bounds);
    f8 spring = bounds->spring - bounds->damping * held;
    f8 motor = f8_clamp(impulse - spring, -bounds->most, bounds->most);
    motor = f8_select(f8_less(held, joint->joint.motor_speed), bounds->most, motor);
    motor = f8_select(f8_less(joint->joint.motor_speed, held), -bounds->most, motor);
    return f8_select(is_free(bounds), impulse, spring + motor);
}

// Adds the last answer to the joints' efforts. Outside the substeps, only a motor or a servo that holds gives any.
LANE_INLINE void add_to_efforts(tum_mechanism_group *group, mechanism_factors purpose) {
    const tum_topology *t = group->topology;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        mechanism_joint *joint = &group->joints[number];
        if (!(t->joints.items[number].layout & TUM_JOINT_BOUNDS_COORDINATE) || !joint->joint.is_powered) continue;
        f8 impulse = f8_from(group->solution[t->first_rows.items[number] + t->joints.items[number].locked]);
        mask8 is_running = is_on_piece(&joint->coordinate, AT_SPEED) &
                           f8_at_most(f8_abs(joint->coordinate.speed - joint->joint.motor_speed), F8_ZERO);
        if (purpose == FOR_IMPACT) is_running |= holds_in_impact(group, number);
        joint->joint.total_effort += purpose == FOR_SUBSTEP ? effort_in(joint, impulse) : f8_keep(is_running, impulse);
    }
}
