// Random shapes of every kind, and slow answers about them that share no code with the narrow phase.
#pragma once
#include "core/collision/narrow.h"
#include "core/cooking/cooking.h"
#include "tests/testing.h"

// The convex kinds come first.
typedef enum { SPHERE, CAPSULE, BOX, CYLINDER, HULL, PLANE, SURFACE, HEIGHTFIELD, COMPOUND, SOLID_MESH, KINDS } kind;

extern const char *const KIND_NAMES[KINDS];

#define MARGIN 0.02f

tum_shape *make_shape(tum_shape_def def);
tum_shape *make_box(double x, double y, double z);
// About a metre across, and solid if it can be.
tum_shape *random_shape(kind of, uint64_t *seed);

v3 random_direction(uint64_t *seed);
quat random_rotation(uint64_t *seed);

// At rest, with its centre of mass where the shape has it.
tum_collider place(const tum_shape *shape, v3 position, quat rotation);
tum_collider shifted(tum_collider collider, v3 by);
// At rest where its motion takes it by `time`.
tum_collider moved(tum_collider collider, float time);

// The distance, or 0 if they overlap. `normal`, which may be NULL, gets the direction from b to a.
double reference_distance(const tum_collider *a, const tum_collider *b, v3 *normal);
double reference_point_distance(v3 point, const tum_collider *b);
// For convex shapes: the separation along a direction from b to a.
double reference_separation(const tum_collider *a, const tum_collider *b, v3 normal);
// For convex shapes: the least overlap along many directions, which the true depth can't exceed.
double reference_depth_bound(const tum_collider *a, const tum_collider *b, uint64_t *seed);

tum_contacts collide(const tum_collider *a, const tum_collider *b);
// Each point must be midway between the two surfaces.
void check_points_lie_between(const tum_collider *a, const tum_collider *b, const tum_contacts *contacts);
// The least separation that the solver's formula gives at `time`, or infinity.
float least_separation(const tum_collider *a, const tum_collider *b, const tum_contacts *contacts, float time);

// Calls `check` with `rounds` random pairs of each two kinds below `kinds`, turned at random, at the origin.
// TUMBLE_TEST_ROUNDS multiplies the rounds.
void for_all_pairs(kind kinds, uint32_t rounds, void (*check)(tum_collider a, tum_collider b, uint64_t *seed));

// A test that calls for_all_pairs, and says which pair it failed on.
#define pair_test(test) cmocka_unit_test_teardown(test, name_failed_pair)
int name_failed_pair(void **state);
