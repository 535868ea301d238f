// Assertions that the shape tests share.
#pragma once
#include "tests/core/cooking/models.h"
#include "tests/testing.h"

// Fails the test with the refusal's message.
tum_shape *make(tum_shape_def def);
// Frees the model.
tum_shape *make_mesh(model *m);
tum_shape *make_box(double x, double y, double z);
// Releases the parts.
tum_shape *make_compound(const tum_shape_part *parts, uint32_t count);
void assert_refused(tum_shape_def def, tum_status status, const char *words);

// `tolerance` is relative: to the volume, to the radius of gyration and to the largest moment. Releases the shape.
void assert_mass(tum_shape *shape, const tum_mass *want, double tolerance);
tum_mass box_mass(dv3 size, dv3 center);
// By the parallel axis theorem. `sign` is -1 to carve `b` out.
tum_mass mass_sum(tum_mass a, tum_mass b, double sign);

// Checks all that convex.h promises.
void assert_sound_convex(const tum_convex *convex);

quat random_rotation(uint64_t *seed);
dv3 random_point(uint64_t *seed, float reach);
