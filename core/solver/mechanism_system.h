// A group's linear system: its matrix, the factors, and the velocities that an answer gives. See topology.h.
#pragma once
#include "core/solver/mechanism_rows.h"

#define FREE_ROW 1e30f // a compliance that leaves a row's impulse at its `rest`

// From the rows' `scaled`, and the compliances that suit that purpose. All but `lanes` keep the compliances that they
// had.
TUM_KERNEL(void, tum_factor_mechanisms, tum_mechanism_group *group, mechanism_factors purpose, wmask lanes);
// Adds to the bodies' `velocity` and `spin` what brings the rows to their targets. Leaves the impulses in `solution`.
TUM_KERNEL(void, tum_solve_mechanism_rows, tum_mechanism_group *group);

// m/s or rad/s: the fastest that a joint closes a wide gap.
LANE_INLINE wf closing_speed(const tum_mechanism_group *group, bool is_linear, const tum_step_context *step) {
    wf speed = TUNING.gap_speed * wf_sqrt(step->reference_gravity * group->length);
    return is_linear ? speed : speed / group->length;
}
