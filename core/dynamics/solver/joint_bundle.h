// Eight joints of one type in lanes.
#pragma once
#include "core/dynamics/solver/records.h"

// Indices of a joint's forces: up to six that hold it together, then those along its coordinate, then the swing
// limit's. A joint with a coordinate is held by five at most, so the sixth keeps its motor's mean.
enum { MOST_ROWS = 6, MEAN_MOTOR = 5, SPRING = MOST_ROWS, MOTOR, LIMIT, SWING };
_Static_assert(SWING + 1 == TUM_JOINT_FORCES, "one force for each");

typedef struct {
    tum_ends ends;
    bool round;             // no body is `uneven`
    w3 arm[2];              // in the records' frames
    w3 base;                // centre of a less centre of b, as the tick began
    w3 impulse, angular[2]; // what the last substep applied, and the bodies have applied again
    w3 total_impulse;
    f8 strain_scale;
    f8 inverse_mass[2], inverse_inertia[2]; // if `round`

    // A bundle of plain ball joints ends here.
    w3 total_couple;
    wquat frame[2];
    f8 impulses[TUM_JOINT_FORCES], upper; // impulses[LIMIT] is the lower limit's
    f8 value, size;
    f8 low, high, swing_limit; // far off where there is none
    f8 motor_speed, motor_impulse;
    f8 spring_rate, spring_damping_ratio, spring_target; // the rate is in rad/s
} joint_bundle;

LANE_INLINE size_t joint_bundle_lines(tum_link_kind kind) {
    return whole_lines(kind == TUM_LINK_PLAIN_BALL ? offsetof(joint_bundle, total_couple) : sizeof(joint_bundle));
}

void tum_load_joints(const tum_sim *sim, joint_bundle *j, const tum_pace *pace);
void tum_store_joints(const joint_bundle *j, const tum_pace *pace);
