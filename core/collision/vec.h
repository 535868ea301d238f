// Four floats at once, and 3-vectors held in them. Each function gives the same bits with SSE2 as without.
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
// `a` where `mask` holds, and 0 elsewhere.
static inline tum_f4 f4_keep(tum_i4 mask, tum_f4 a) { return (tum_f4)(mask & (tum_i4)a); }

static inline tum_f4 f4_clamp(tum_f4 a, float low, float high) {
    return f4_min(f4_max(a, f4_splat(low)), f4_splat(high));
}

// Copies lane 0 to lane 3, so that four lanes hold a triangle's corners 0, 1, 2 and 0 again.
static inline tum_f4 f4_close_loop(tum_f4 a) { return __builtin_shufflevector(a, a, 0, 1, 2, 0); }
// For such lanes, the corner after each.
static inline tum_f4 f4_next_corner(tum_f4 a) { return __builtin_shufflevector(a, a, 1, 2, 0, 1); }

static inline tum_f4 f4_load(const float *from) {
    tum_f4 value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline void f4_store(float *to, tum_f4 value) { memcpy(to, &value, sizeof value); }

// The largest lane, in every lane.
static inline tum_f4 f4_largest(tum_f4 a) {
    a = f4_max(a, __builtin_shufflevector(a, a, 1, 0, 3, 2));
    return f4_max(a, __builtin_shufflevector(a, a, 2, 3, 0, 1));
}

// The sums of the lanes of each.
static inline tum_f4 f4_sums(tum_f4 a, tum_f4 b, tum_f4 c, tum_f4 d) {
    tum_f4 ab = __builtin_shufflevector(a, b, 0, 4, 1, 5) + __builtin_shufflevector(a, b, 2, 6, 3, 7);
    tum_f4 cd = __builtin_shufflevector(c, d, 0, 4, 1, 5) + __builtin_shufflevector(c, d, 2, 6, 3, 7);
    return __builtin_shufflevector(ab, cd, 0, 1, 4, 5) + __builtin_shufflevector(ab, cd, 2, 3, 6, 7);
}

// The same lanes, one further on: the last comes from the start of `next`.
static inline tum_f4 f4_shift_in(tum_f4 a, tum_f4 next) {
    tum_f4 seam = __builtin_shufflevector(a, next, 3, 3, 4, 4);
    return __builtin_shufflevector(a, seam, 1, 2, 4, 6);
}

// A 3-vector that takes the arithmetic operators. Its last lane means nothing.
typedef tum_f4 vec;

// Held as columns.
typedef struct {
    vec x, y, z;
} mat;

// The last lane is filled since GCC would clear it by way of the stack, which is slow.
static inline vec vec_from(v3 a) { return (vec){a.x, a.y, a.z, a.z}; }
// The same in fewer steps, for one that has been in memory for a while.
static inline vec vec_load(const v3 *a) {
    typedef double two_doubles __attribute__((vector_size(16)));
    double xy;
    memcpy(&xy, a, sizeof xy);
    return __builtin_shufflevector((vec)(two_doubles){xy, 0}, (vec){a->z, 0, 0, 0}, 0, 1, 4, 4);
}
static inline v3 vec_to_v3(vec a) { return (v3){a[0], a[1], a[2]}; }
static inline dv3 vec_widen(vec a) { return (dv3){a[0], a[1], a[2]}; }
static inline vec vec_narrow(dv3 a) { return vec_from(v3_from(a)); }

static inline vec vec_abs(vec a) { return (vec)((tum_i4)a & INT32_MAX); }
static inline vec vec_yzx(vec a) { return __builtin_shufflevector(a, a, 1, 2, 0, 3); }
static inline bool vec_is_zero(vec a) { return (i4_bits(a != 0) & 7) == 0; }
static inline float vec_largest(vec a) { return f_max(a[0], f_max(a[1], a[2])); }
static inline float vec_smallest(vec a) { return f_min(a[0], f_min(a[1], a[2])); }

static inline float vec_dot(vec a, vec b) {
    vec p = a * b;
    return p[0] + p[1] + p[2];
}
static inline float vec_length2(vec a) { return vec_dot(a, a); }
static inline float vec_length(vec a) { return sqrtf(vec_dot(a, a)); }
static inline vec vec_cross(vec a, vec b) { return vec_yzx(a * vec_yzx(b) - vec_yzx(a) * b); }
static inline vec vec_lerp(vec a, vec b, float t) { return a + (b - a) * t; }
static inline vec vec_perpendicular(vec n) { return vec_from(v3_perpendicular(vec_to_v3(n))); }
static inline vec vec_normalize_or(vec a, vec fallback) {
    float length2 = vec_length2(a);
    return length2 > 1e-30f ? a / sqrtf(length2) : fallback;
}

static inline mat mat_transpose(mat m) {
    vec zero = {0};
    vec xy_low = __builtin_shufflevector(m.x, m.y, 0, 4, 1, 5);
    vec z_low = __builtin_shufflevector(m.z, zero, 0, 4, 1, 5);
    vec xy_high = __builtin_shufflevector(m.x, m.y, 2, 6, 3, 7);
    return (mat){__builtin_shufflevector(xy_low, z_low, 0, 1, 4, 5), __builtin_shufflevector(xy_low, z_low, 2, 3, 6, 7),
                 __builtin_shufflevector(xy_high, m.z, 0, 1, 6, 6)};
}
// Four vectors, one in each lane: `x` holds their x coordinates, and so on.
static inline mat vec_to_lanes(vec a, vec b, vec c, vec d) {
    vec ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    vec cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    vec ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    vec cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    return (mat){__builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5),
                 __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7),
                 __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5)};
}
static inline vec mat_column(const mat *m, int i) { return i == 0 ? m->x : i == 1 ? m->y : m->z; }
static inline vec mat_apply(mat m, vec a) { return m.x * a[0] + m.y * a[1] + m.z * a[2]; }
static inline vec mat_apply_transposed(mat m, vec a) { return mat_apply(mat_transpose(m), a); }
static inline mat mat_mul(mat a, mat b) { return (mat){mat_apply(a, b.x), mat_apply(a, b.y), mat_apply(a, b.z)}; }
static inline mat mat_abs(mat m) { return (mat){vec_abs(m.x), vec_abs(m.y), vec_abs(m.z)}; }

// The usual matrix of a unit quaternion, three entries at a time.
static inline mat mat_from_quat(quat rotation) {
    vec q = {rotation.x, rotation.y, rotation.z, rotation.w};
    vec twice = q + q;
    vec squares = vec_yzx(q * twice);            // 2 (yy, zz, xx)
    vec pairs = q * vec_yzx(twice);              // 2 (xy, yz, zx)
    vec with_w = vec_yzx(vec_yzx(twice)) * q[3]; // 2 (zw, xw, yw)
    vec diagonal = 1 - squares - vec_yzx(squares);
    vec sums = pairs + with_w;
    vec differences = pairs - with_w;
    vec low = __builtin_shufflevector(diagonal, sums, 0, 4, 1, 5);
    vec mixed = __builtin_shufflevector(differences, diagonal, 0, 1, 5, 6);
    vec high = __builtin_shufflevector(sums, differences, 2, 2, 5, 5);
    return (mat){__builtin_shufflevector(low, differences, 0, 1, 6, 6),
                 __builtin_shufflevector(mixed, sums, 0, 2, 5, 5), __builtin_shufflevector(high, diagonal, 0, 2, 6, 6)};
}
