// A mechanism's servos and drives, and the efforts that joints report.
//
// A cap cuts each free piece of bounded_row.h into three: the spring pushing its hardest, following its law, and
// pulling its hardest. The row's `spring` and `damping` describe the part that it is on, which is its `saturation`.
#pragma once
#include "core/solver/mechanism_rows.h"

LANE_INLINE void follow_saturation(mechanism_joint *joint) {
    const servo_law *law = &joint->servo;
    wmask is_capped = wf_positive(wf_abs(joint->saturation));
    joint->coordinate.spring = law->drive + wf_select(is_capped, joint->saturation * law->most, law->impulse);
    joint->coordinate.damping = wf_keep(~is_capped, law->damping);
}

// For a substep. `stalling` is the impulse at which a motor would, and `whole_mass` the most that the joint can meet.
// Returns the greatest impulse that it is likely to give.
LANE_INLINE wf set_servo(mechanism_joint *joint, wf value, wf rate, wf stalling, wf whole_mass,
                         const tum_step_context *step) {
    servo_settings *settings = &joint->joint.servo;
    servo_law *law = &joint->servo;
    *law = servo_law_of(&joint->joint, value, rate, joint->own_mass, stalling, step);
    // As a motor does, a stiff one that is blocked stalls before it tears its own mechanism apart.
    wf to_gain = wf_abs(law->impulse - law->damping * rate) * wf_inverse_or_zero(joint->own_mass + law->damping);
    law->most = wf_min(law->most, stalling + TUNING.bearable_momenta * whole_mass * to_gain);
    follow_saturation(joint);

    // There is no vibration to follow once the damping that a substep could add, k h, is small beside its own.
    wf undamped = settings->stiffness * (2 * TUNING.spring_phase) / wf_max(settings->damping, wf_splat(1e-18f));
    // Nor is one worth following if it takes under two ticks, whatever mass it meets.
    wmask is_seen = wf_less(servo_frequency(settings, whole_mass), wf_splat(TUM_PI / step->dt));
    settings->rate = wf_keep(is_seen, wf_min(servo_frequency(settings, joint->own_mass), undamped));
    joint->is_stiff = ~is_seen | wf_less(whole_mass, law->damping);
    return wf_abs(law->drive) + wf_min(wf_abs(law->impulse), law->most);
}

// A stiff servo holds in an impact, as a motor does, if its cap would let it undo the blow in one substep.
LANE_INLINE wmask holds_in_impact(const tum_mechanism_group *group, uint32_t number) {
    const mechanism_joint *joint = &group->joints[number];
    if (!joint->joint.has_servo) return (wmask){0};
    const tum_topology_joint *described = &group->topology->joints.items[number];
    wf blow = group->impact_impulse * (is_linear_row(described, described->locked) ? wf_splat(1) : group->length);
    return joint->is_stiff & is_free(&joint->coordinate) & wf_at_most(blow, joint->joint.servo.most_impulse);
}

// The `rest` of a free row. One whose compliance is more than its damping calls for has all its gains cut in
// proportion, so that it still stops pulling at the same rate.
LANE_INLINE wf servo_rest(const mechanism_joint *joint, wf compliance) {
    const bounded_row *bounds = &joint->coordinate;
    wf excess = bounds->damping * wf_min(compliance, wf_splat(1e12f));
    wf cut = joint->servo.drive - bounds->piece * bounds->most + joint->servo.impulse / excess;
    return wf_select(wf_less(wf_splat(1.001f), excess), cut, free_impulse(bounds));
}

// As update_piece, which may follow in the lanes that this leaves. It moves to the neighbouring part if the answer is
// off this one before it is off the piece. With `only_caps`, a spring that is at its cap stays there.
LANE_INLINE wmask update_saturation(mechanism_joint *joint, wf impulse, wf rate, wmask may_change, bool only_caps) {
    const bounded_row *bounds = &joint->coordinate;
    const servo_law *law = &joint->servo;
    wmask has_motor = wf_positive(bounds->most);
    wf least = wf_select(has_motor & is_on_piece(bounds, ABOVE_SPEED), bounds->speed, bounds->low);
    wf greatest = wf_select(has_motor & is_on_piece(bounds, BELOW_SPEED), bounds->speed, bounds->high);
    wf within = wf_select(is_free(bounds), wf_clamp(rate, least, greatest), held_rate(bounds));
    wf wanted = law->impulse - law->damping * within;
    // A high gain would magnify the rate's rounding, so the answer's own impulse is used where it is the spring's.
    wmask is_capped = wf_positive(wf_abs(joint->saturation));
    wmask is_on_law = is_free(bounds) & ~is_capped & wf_at_most(least, rate) & wf_at_most(rate, greatest);
    wanted = wf_select(is_on_law, impulse - law->drive + bounds->piece * bounds->most, wanted);

    wf part = wf_keep(wf_less(law->most, wanted), wf_splat(1)) - wf_keep(wf_less(wanted, -law->most), wf_splat(1));
    wf next = wf_clamp(part, joint->saturation - 1, joint->saturation + 1);
    if (only_caps) may_change = ~is_capped;
    wmask changed = is_free(bounds) & may_change & wf_positive(wf_abs(next - joint->saturation));
    joint->saturation = wf_select(is_free(bounds), wf_select(changed, next, joint->saturation), part);
    follow_saturation(joint);
    return changed;
}

// The part of a substep's impulse along the coordinate that is not a limit's.
LANE_INLINE wf effort_in(const mechanism_joint *joint, wf impulse) {
    const bounded_row *bounds = &joint->coordinate;
    wf held = held_rate(bounds);
    wf spring = bounds->spring - bounds->damping * held;
    wf motor = wf_clamp(impulse - spring, -bounds->most, bounds->most);
    motor = wf_select(wf_less(held, joint->joint.motor_speed), bounds->most, motor);
    motor = wf_select(wf_less(joint->joint.motor_speed, held), -bounds->most, motor);
    return wf_select(is_free(bounds), impulse, spring + motor);
}

// Adds the last answer to the joints' efforts. Outside the substeps, only a motor or a servo that holds gives any.
LANE_INLINE void add_to_efforts(tum_mechanism_group *group, mechanism_factors purpose) {
    const tum_topology *t = group->topology;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        mechanism_joint *joint = &group->joints[number];
        if (!(t->joints.items[number].layout & TUM_JOINT_BOUNDS_COORDINATE) || !joint->joint.is_powered) continue;
        wf impulse = wf_from(group->solution[t->first_rows.items[number] + t->joints.items[number].locked]);
        wmask is_running = is_on_piece(&joint->coordinate, AT_SPEED) &
                           wf_at_most(wf_abs(joint->coordinate.speed - joint->joint.motor_speed), WF_ZERO);
        if (purpose == FOR_IMPACT) is_running |= holds_in_impact(group, number);
        joint->joint.total_effort += purpose == FOR_SUBSTEP ? effort_in(joint, impulse) : wf_keep(is_running, impulse);
    }
}
