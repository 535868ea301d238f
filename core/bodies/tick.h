// What every stage may know of the tick that is being taken. The world fills it in.
#pragma once
#include "core/base/pool.h"
#include "core/base/simd.h"
#include "core/bodies/definitions.h"

typedef struct {
    tum_settings settings;
    float dt;        // s: one over the tick rate
    uint64_t number; // of finished steps
    tum_simd simd;   // which build of each kernel runs
    tum_pool *pool;  // NULL when the step is too small to be worth sharing
} tum_tick;
