// How callers describe a fluid and a path. Fields are named and measured as in the manual.
#pragma once
#include <stddef.h>

#include "core/base/error.h"
#include "core/base/maths.h"

#define TUM_DEFAULT_FLUID ((tum_fluid){.density = 1000, .drag = 2})
#define TUM_MAX_FLUID_DENSITY 1e6 // kg/m^3
#define TUM_MAX_FLUID_DRAG 1000   // per s

typedef struct {
    float density, drag;
    v3 flow; // in the sensor's frame
} tum_fluid;

enum { TUM_MAX_KEYFRAMES = 4096 };
#define TUM_MAX_PATH_S 1e9

typedef enum { TUM_ONCE, TUM_REPEAT, TUM_BOUNCE } tum_loop_mode;

typedef struct {
    double time;
    dv3 position;
    quat rotation;
} tum_keyframe;

// A kinematic body's `path`, in one allocation. The first key is at time 0.
typedef struct {
    tum_loop_mode loop;
    uint32_t count;
    tum_keyframe keys[];
} tum_keyframes;

static inline size_t tum_keyframes_bytes(uint32_t count) {
    return sizeof(tum_keyframes) + count * sizeof(tum_keyframe);
}

bool tum_check_fluid(tum_fluid fluid, tum_error *error);
bool tum_check_keyframes(const tum_keyframes *path, tum_error *error);
