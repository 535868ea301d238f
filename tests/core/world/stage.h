// Building small worlds in a line or two.
#pragma once
#include "core/world/world.h"
#include "tests/testing.h"

#define GRAVITY 9.81

// Default settings; with no sleep; and with neither sleep nor gravity.
tum_world *earth(void);
tum_world *restless_earth(void);
tum_world *space(void);
void set_gravity(tum_world *world, v3 gravity);
// Gravity as if the floor sloped down towards +x.
void tilt(tum_world *world, double degrees);

// Each definition holds a reference to its shape, which add() gives up.
tum_body_def box(double x, double y, double z);
tum_body_def ball(double radius);
tum_body_def capsule(double radius, double height);
tum_body_def at(tum_body_def def, double x, double y, double z);
tum_body_def moving(tum_body_def def, v3 velocity, v3 spin);
tum_body_def fixed(tum_body_def def);
// Gives the definition at `index`, and releases the others.
tum_body_def choose_body(size_t index, const tum_body_def *defs, size_t count);
#define ONE_OF(index, ...)                                                                                             \
    choose_body((size_t)(index), (tum_body_def[]){__VA_ARGS__},                                                        \
                sizeof((tum_body_def[]){__VA_ARGS__}) / sizeof(tum_body_def))
tum_id add(tum_world *world, tum_body_def def);
// A static slab whose top is at y = 0.
tum_id add_ground(tum_world *world, float friction);
tum_id add_ball_joint(tum_world *world, tum_id a, tum_id b, dv3 anchor);

void run(tum_world *world, int ticks);
// The same, with the world's structures checked after each tick.
void run_validated(tum_world *world, int ticks);
void push(tum_world *world, tum_push what);
tum_body_state state_of(const tum_world *world, tum_id id);
tum_body_def describe(const tum_world *world, tum_id id);
void update(tum_world *world, tum_id id, const tum_body_def *def);
double distance(dv3 a, dv3 b);
// Of the spin, about the centre of mass.
dv3 spin_momentum(const tum_world *world, tum_id id);
double kinetic_energy(const tum_world *world, tum_id id);

v3 random_vector(uint64_t *seed, float size);
quat random_rotation(uint64_t *seed);
