// A car for tests and benchmarks.
#pragma once
#include "tests/core/world/scenery.h"

// At a size of 1. Its centre of mass is the middle of its box, CAR_HEIGHT above the ground.
#define CAR_WHEELBASE 2.6
#define CAR_TRACK 1.6
#define CAR_HEIGHT 0.5
#define CAR_WHEEL_RADIUS 0.35
#define CAR_LOCK 0.5
#define CAR_MASS 1200.0

enum { FRONT_LEFT, FRONT_RIGHT, REAR_LEFT, REAR_RIGHT, CAR_WHEELS };

// The front wheels steer, all are driven, and the rear ones have the handbrake. All else is by default.
tum_vehicle_def car_wheels(double size);
// Standing at the origin, and as dense as at a size of 1. It points to `wheels`.
tum_body_def car(const tum_vehicle_def *wheels, double size);

#define FOR_EACH_WHEEL(wheel, vehicle)                                                                                 \
    for (tum_wheel_def * (wheel) = (vehicle)->wheels; (wheel) < (vehicle)->wheels + (vehicle)->wheel_count; (wheel)++)

void drive(tum_world *world, tum_id id, tum_controls controls);
tum_wheel_state wheel_of(const tum_world *world, tum_id id, uint32_t wheel);
