// The least speed at which a contact that doesn't bounce needs the impact solver.
#pragma once
#include "core/solver/solver_body.h"

// m/s. `mass_ratio` is of the most that is behind either body, to the lighter.
static inline float tum_hard_speed(float mass_ratio, float size, float reference_gravity) {
    float share2 = f_max(TUNING.least_even_impact * TUNING.least_even_impact / f_max(mass_ratio, 1),
                         TUNING.least_uneven_impact * TUNING.least_uneven_impact);
    return sqrtf(share2 * size * reference_gravity);
}

LANE_INLINE wf hard_speeds(wf mass_ratio, wf size, float reference_gravity) {
    wf share2 = wf_max(TUNING.least_even_impact * TUNING.least_even_impact / wf_max(mass_ratio, wf_splat(1)),
                       wf_splat(TUNING.least_uneven_impact * TUNING.least_uneven_impact));
    return wf_sqrt(share2 * size * reference_gravity);
}
