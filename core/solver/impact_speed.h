// The least speed at which a contact that doesn't bounce needs the impact solver.
#pragma once
#include "core/solver/effort.h"

// m/s. `mass_ratio` is of the most that is behind either body, to the lighter.
static inline float tum_hard_speed(float mass_ratio, float size, v3 gravity) {
    float share2 = f_max(TUNING.least_even_impact * TUNING.least_even_impact / f_max(mass_ratio, 1),
                         TUNING.least_uneven_impact * TUNING.least_uneven_impact);
    return sqrtf(share2 * size * tum_reference_gravity(gravity));
}

LANE_INLINE f8 hard_speeds(f8 mass_ratio, f8 size, v3 gravity) {
    f8 share2 = f8_max(TUNING.least_even_impact * TUNING.least_even_impact / f8_max(mass_ratio, f8_splat(1)),
                       f8_splat(TUNING.least_uneven_impact * TUNING.least_uneven_impact));
    return f8_sqrt(share2 * size * tum_reference_gravity(gravity));
}
