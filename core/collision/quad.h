// Four floats at once. Each function gives the same bits with SSE2 as without.
#pragma once
#include <string.h>

#include "core/shapes/bvh.h"

#ifdef __SSE2__
#include <emmintrin.h>

static inline tum_f4 f4_min(tum_f4 a, tum_f4 b) { return _mm_min_ps(a, b); }
static inline tum_f4 f4_max(tum_f4 a, tum_f4 b) { return _mm_max_ps(a, b); }
static inline tum_f4 f4_sqrt(tum_f4 a) { return _mm_sqrt_ps(a); }
// Bit k is set where lane k of a comparison holds.
static inline uint32_t i4_bits(tum_i4 mask) { return (uint32_t)_mm_movemask_ps((tum_f4)mask); }
#else
static inline tum_f4 f4_min(tum_f4 a, tum_f4 b) { return tum_f4_select(a < b, a, b); }
static inline tum_f4 f4_max(tum_f4 a, tum_f4 b) { return tum_f4_select(a > b, a, b); }
static inline tum_f4 f4_sqrt(tum_f4 a) { return (tum_f4){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }
static inline uint32_t i4_bits(tum_i4 mask) {
    return (uint32_t)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
}
#endif

static inline tum_f4 f4_splat(float s) { return (tum_f4){s, s, s, s}; }
static inline tum_f4 f4_keep(tum_i4 mask, tum_f4 a) { return (tum_f4)(mask & (tum_i4)a); }

static inline tum_f4 f4_clamp(tum_f4 a, float low, float high) {
    return f4_min(f4_max(a, f4_splat(low)), f4_splat(high));
}
// For a triangle's corners 0, 1, 2 and 0 again: the corner after each.
static inline tum_f4 f4_next_corner(tum_f4 a) { return __builtin_shufflevector(a, a, 1, 2, 0, 1); }

static inline tum_f4 f4_load(const float *from) {
    tum_f4 value;
    memcpy(&value, from, sizeof value);
    return value;
}

// The largest lane, in every lane.
static inline tum_f4 f4_largest(tum_f4 a) {
    a = f4_max(a, __builtin_shufflevector(a, a, 1, 0, 3, 2));
    return f4_max(a, __builtin_shufflevector(a, a, 2, 3, 0, 1));
}
