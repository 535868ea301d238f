// A body's `scale`: a cooked shape, stretched. Its hulls, convex pieces, trees and mass are mapped from the original's,
// so nothing is repaired, hulled or decomposed again.
#pragma once
#include "core/cooking/cooking.h"

#define TUM_MIN_SCALE 1e-6 // of a factor's magnitude
#define TUM_MAX_SCALE 1e6

static inline bool tum_is_scaled(v3 scale) { return scale.x != 1 || scale.y != 1 || scale.z != 1; }

// Whether the shape can take this scale. The refusal names the key `scale`.
bool tum_check_scale(const tum_shape *shape, v3 scale, tum_error *error);
// For a scale that has been checked. The caller holds one reference. Equal requests share one shape while any holds it.
// It can't be described or archived. Safe from many threads at once.
tum_shape *tum_shape_scaled(tum_shape *shape, v3 scale);
// The volume that tum_shape_scaled would give, to within rounding.
double tum_scaled_volume(const tum_shape *shape, v3 scale);
// About the memory that tum_shape_scaled takes, convex pieces included.
uint64_t tum_scaled_shape_bytes(const tum_shape *shape);
