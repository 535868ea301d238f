// For tests that try one kind of scene at several sizes and speeds, and hold a figure from each to a limit.
#pragma once
#include "core/base/memory.h"
#include "core/shapes/doubles.h"
#include "tests/core/world/scenery.h"

// Whether to leave out the largest and longest trials.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { IS_SANITIZED = 1 };
#else
enum { IS_SANITIZED = 0 };
#endif

// Prints a figure that is past its limit, or any figure if TRACE is set, and goes on: how a fault varies between the
// trials says much about its cause. The test must be listed with trial_test, which then fails it.
__attribute__((format(printf, 3, 4))) void expect_at_most(double figure, double limit, const char *format, ...);
#define trial_test(test) cmocka_unit_test_teardown(test, fail_if_past_a_limit)
int fail_if_past_a_limit(void **state);

// The seeds from 0, or those that SEEDS=FIRST,COUNT names.
void for_each_seed(void (*try_seed)(uint64_t seed), uint64_t usual_count);

// The larger, or NaN if either is: fmax would hide it.
static inline double worse(double a, double b) { return a > b || isnan(a) ? a : b; }

// Returns the same world.
tum_world *at_rate(tum_world *world, double rate);
int ticks_in(const tum_world *world, double seconds);
// Steps until all is asleep, and returns the time that took, or infinity if `seconds` were not enough.
double time_to_sleep(tum_world *world, double seconds);

// A cylinder, with its axis along y.
tum_body_def disc(double radius, double height);
tum_body_def with_friction(tum_body_def def, double friction);
tum_body_def with_density(tum_body_def def, double density);
// With no friction, and a restitution of 1.
tum_body_def elastic(tum_body_def def);
// It collides with nothing.
tum_body_def intangible(tum_body_def def);
tum_joint_def joint_at(tum_joint_type type, tum_id a, tum_id b, dv3 anchor, v3 axis);

// Where a point of a body's frame is in the world.
dv3 point_of(const tum_world *world, tum_id id, dv3 local);
// Kinetic and potential, under the usual gravity, of the bodies from `first` to `last`. Each must have its centre of
// mass at its origin.
double energy_of(const tum_world *world, tum_id first, tum_id last);
