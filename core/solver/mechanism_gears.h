// A mechanism's gears. Each is one locked row, the sum of two *halves*: its joints' coordinate rows, each times a
// factor. The factors are in the ratio 1 to -ratio, and are scaled so that the row is in m on the side that bears more.
//
// Its error is found in doubles as the tick begins, from whole turns and the bodies' poses, so it never drifts. The
// substeps hold its rate, and the error is closed with the other joints' gaps as the tick ends.
//
// A joint is *idle* if it has no body that the mechanism moves. It then goes on at the speed that it has.
#pragma once
#include "core/solver/mechanism_rows.h"

// After the group's rows have been built, and its `length` and `least_compliance` found.
TUM_KERNEL(void, tum_load_gears, tum_mechanism_group *group);
// After the rows have been built for new poses.
TUM_KERNEL(void, tum_follow_gears, tum_mechanism_group *group);
// After the rows have been scaled.
TUM_KERNEL(void, tum_scale_gears, tum_mechanism_group *group);
// Has each aim to hold its rate, with or without its joints' curvatures.
TUM_KERNEL(void, tum_target_gear_rates, tum_mechanism_group *group, bool with_curvatures);
// After the last substep: has each aim to close its error, by at most `most` m. Returns the lanes where some error
// is more than rounding.
TUM_KERNEL(wmask, tum_target_gear_errors, tum_mechanism_group *group, wf most, float dt);
TUM_KERNEL(void, tum_store_gears, const tum_mechanism_group *group, float dt);

LANE_INLINE uint32_t gear_row(const tum_topology *t, uint32_t gear) {
    return t->first_rows.items[t->joints.count + gear];
}

LANE_INLINE mechanism_row *gear_half(const tum_mechanism_group *group, uint32_t gear, int half) {
    return &group->rows[half ? group->topology->row_count + gear : gear_row(group->topology, gear)];
}

LANE_INLINE const mechanism_row *coordinate_row(const tum_mechanism_group *group, uint32_t joint) {
    return rows_of(group, joint) + group->topology->joints.items[joint].locked;
}

// From the bodies' `velocity` and `spin`, and so without any idle joint's part.
LANE_INLINE wf rate_of_gear(const tum_mechanism_group *group, uint32_t gear) {
    wf rate = WF_ZERO;
    for (int half = 0; half < 2; half++) {
        uint32_t joint = group->topology->gears.items[gear].joints[half];
        if (joint == TUM_NONE) continue;
        const uint32_t *bodies = group->joints[joint].body;
        rate += group->gears[gear].factors[half] *
                rate_of(coordinate_row(group, joint), &group->bodies[bodies[0]], &group->bodies[bodies[1]]);
    }
    return rate;
}

LANE_INLINE void add_to_gear_totals(tum_mechanism_group *group) {
    for (uint32_t gear = 0; gear < group->topology->gears.count; gear++)
        group->gears[gear].total_impulse += wf_from(group->solution[gear_row(group->topology, gear)]);
}
