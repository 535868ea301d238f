// One car on a level road, and what the tests of vehicles measure of it.
#pragma once
#include "tests/core/world/cars.h"

typedef struct {
    tum_world *world;
    tum_id car;
} trial;

static const double RATES[] = {30, 60, 240};
#define FOR_EACH(value, values)                                                                                        \
    for (const double *(value) = (values); (value) < (values) + sizeof(values) / sizeof *(values); (value)++)
#define ROLLING_RESISTANCE 0.015

// A tyre grips with the root of the ground's friction.
static inline tum_world *road(double tick_rate, double grip) {
    tum_world *world = earth();
    CONFIGURE(world, tick_rate, tick_rate);
    tum_body_def ground = fixed(at(box(20000, 2, 20000), 0, -1, 0));
    ground.friction = (float)(grip * grip);
    add(world, ground);
    return world;
}

static inline trial on_road(double tick_rate, double grip, const tum_vehicle_def *wheels, double size, double speed) {
    tum_world *world = road(tick_rate, grip);
    return (trial){world, add(world, moving(car(wheels, size), (v3){0, 0, (float)-speed}, v3_splat(0)))};
}

static inline tum_body_state now(trial t) { return state_of(t.world, t.car); }
static inline double speed_of(trial t) { return v3_length(now(t).velocity); }
static inline double uprightness(trial t) { return quat_rotate(now(t).rotation, (v3){0, 1, 0}).y; }

// The angle between where it points and where it goes.
static inline double sideslip(trial t) {
    v3 local = quat_unrotate(now(t).rotation, now(t).velocity);
    return atan2f(fabsf(local.x), -local.z);
}

static inline double load_on(trial t, uint32_t one, uint32_t other) {
    return wheel_of(t.world, t.car, one).load + wheel_of(t.world, t.car, other).load;
}

// Takes one step, and gives its acceleration.
static inline v3 accelerate(trial t) {
    v3 before = now(t).velocity;
    run(t.world, 1);
    return v3_scale(v3_sub(now(t).velocity, before), (float)tum_world_settings(t.world)->tick_rate);
}
