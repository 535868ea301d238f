// How callers describe a vehicle's wheels and engine. Fields are named and measured as in docs/vehicles.md.
#pragma once
#include <stddef.h>

#include "core/base/error.h"
#include "core/bodies/body_scalars.h"

enum { TUM_MAX_WHEELS = 32, TUM_COUNTED_TURNS = 256 };

#define TUM_MAX_WHEEL_SIZE 1e3 // m
#define TUM_MAX_POWER 1e18     // W

// X(name, least, most, meaning). The rows are in the order that they are saved in.
#define TUM_WHEEL_SCALARS(X)                                                                                           \
    X(radius, TUM_MIN_SIZE, TUM_MAX_WHEEL_SIZE, "Of the tyre.")                                                        \
    X(width, 1e-4, TUM_MAX_WHEEL_SIZE, "Of the tyre. By default 0.6 of the radius.")                                   \
    X(travel, 0, TUM_MAX_WHEEL_SIZE,                                                                                   \
      "Of the suspension, half of it above `position` and half below. By default 0.7 of the radius.")                  \
    X(hertz, 0.01, 1000, "The chassis's bounce. By default 1.5 for a radius of 0.35, and 3 for a quarter of that.")    \
    X(damping_ratio, 0, 100, "Of that bounce: 1 just stops it overshooting. By default 0.5.")                          \
    X(friction, 0, 100, "It grips with the geometric mean of this and the surface's. By default 1.")                   \
    X(rolling_resistance, 0, 10, "The share of its load that holds it back. By default 0.015.")                        \
    X(steer, -1.5, 1.5, "The greatest angle, at the axle's middle; negative for a rear axle. By default 0.")

#define TUM_WHEEL_SCALAR_INDEX(name, ...) TUM_WHEEL_##name,
enum { TUM_WHEEL_SCALARS(TUM_WHEEL_SCALAR_INDEX) TUM_WHEEL_SCALAR_COUNT };
#undef TUM_WHEEL_SCALAR_INDEX

// Start from tum_default_wheel(). Wheels are compared as bytes, so there is no padding.
typedef struct {
    v3 position;
    union {
#define TUM_WHEEL_FIELD(name, ...) float name;
        struct {
            TUM_WHEEL_SCALARS(TUM_WHEEL_FIELD)
        };
#undef TUM_WHEEL_FIELD
        float scalars[TUM_WHEEL_SCALAR_COUNT];
    };
    bool drive, handbrake;
    uint16_t unused;
} tum_wheel_def;

// Start from tum_default_vehicle().
typedef struct {
    float power; // or TUM_DERIVED
    float max_speed, stability;
    uint32_t wheel_count;
    tum_wheel_def wheels[TUM_MAX_WHEELS];
} tum_vehicle_def;

// What a wheel did in the last step.
typedef struct {
    bool grounded;
    float compression; // m: from 0, hanging, to `travel`
    float angle;       // rad: its steering, positive to the left
    float spin;        // rad/s: positive when it rolls forward
    float turns;       // that it has rolled forward, modulo TUM_COUNTED_TURNS
    float slip;        // m/s: how fast its tread moves over the ground
    float load;        // N
} tum_wheel_state;

// A road car's, scaled to the radius.
tum_wheel_def tum_default_wheel(v3 position, float radius);
// With no wheels yet.
tum_vehicle_def tum_default_vehicle(void);
bool tum_check_vehicle(const tum_vehicle_def *vehicle, tum_error *error);

// In W.
float tum_vehicle_power(const tum_vehicle_def *vehicle, double mass);

// How many of its bytes are in use.
static inline size_t tum_vehicle_bytes(const tum_vehicle_def *vehicle) {
    return offsetof(tum_vehicle_def, wheels) + vehicle->wheel_count * sizeof(tum_wheel_def);
}

// Takes NULL.
bool tum_same_vehicle(const tum_vehicle_def *a, const tum_vehicle_def *b);
