// SIMD on eight floats at a time. Kernels are written once, in files named *_lanes.c, which the build compiles for each
// instruction set. Every operation here rounds as IEEE 754 says, so all the sets give the same bits.
#pragma once
#include <string.h>

#include "core/base/maths.h"
#include "core/base/simd.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <xmmintrin.h> // the header above takes a quarter of a second to compile, and most files include this one
#elif defined(__wasm__)
#include <wasm_simd128.h>
#else
#include <arm_neon.h>
#endif

// A kernel's name in the instruction set being compiled.
#if defined(TUM_LANES_AVX512)
#define TUM_LANES(name) name##_avx512
#elif defined(TUM_LANES_AVX2)
#define TUM_LANES(name) name##_avx2
#else
#define TUM_LANES(name) name##_baseline
#endif

// TUM_KERNEL declares a kernel for every instruction set, and TUM_PICK chooses one by a tum_simd.
#if !defined(__x86_64__)
#define TUM_KERNEL(result, name, ...) result name##_baseline(__VA_ARGS__)
#define TUM_PICK(simd, name) ((void)(simd), name##_baseline)
#else
#define TUM_KERNEL(result, name, ...)                                                                                  \
    result name##_baseline(__VA_ARGS__);                                                                               \
    result name##_avx2(__VA_ARGS__);                                                                                   \
    result name##_avx512(__VA_ARGS__)
#ifdef TUMBLE_SANITIZED // AVX-512 reads and writes the same memory as AVX2, so it is not worth instrumenting too
#define TUM_PICK(simd, name) ((simd) >= TUM_SIMD_AVX2 ? name##_avx2 : name##_baseline)
#else
#define TUM_PICK(simd, name)                                                                                           \
    ((simd) == TUM_SIMD_AVX512 ? name##_avx512 : (simd) == TUM_SIMD_AVX2 ? name##_avx2 : name##_baseline)
#endif
#endif

// A kernel that is inlined and unrolled whole takes minutes to instrument, and is too large for a browser to download.
#if defined(TUMBLE_SANITIZED) || defined(__wasm__)
#define LANE_INLINE static inline
#define UNROLLED
#else
#define LANE_INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#endif

enum { LANES = 8, ALL_LANES = 0xff };

typedef float f8 __attribute__((vector_size(32), aligned(32)));
typedef f8 f8_in_place __attribute__((may_alias));                   // eight floats of a struct, as one
typedef int32_t mask8 __attribute__((vector_size(32), aligned(32))); // each lane all ones or all zeros
typedef float f4 __attribute__((vector_size(16)));
typedef int32_t mask4 __attribute__((vector_size(16)));

typedef double d4 __attribute__((vector_size(32), aligned(32)));

#ifdef __AVX512VL__
typedef double d8 __attribute__((vector_size(64), aligned(64)));
#else
typedef struct {
    _Alignas(64) d4 low;
    d4 high;
} d8;
#endif

// Four fields of eight records.
typedef struct {
    f8 x, y, z, w;
} f8x4;

#define F8_ZERO f8_splat(0)

#ifdef __AVX2__

LANE_INLINE f8 f8_splat(float s) { return (f8){s, s, s, s, s, s, s, s}; }
LANE_INLINE mask8 f8_less(f8 a, f8 b) { return a < b; }
LANE_INLINE mask8 f8_at_most(f8 a, f8 b) { return a <= b; }
LANE_INLINE f8 f8_min(f8 a, f8 b) { return _mm256_min_ps(a, b); }
LANE_INLINE f8 f8_max(f8 a, f8 b) { return _mm256_max_ps(a, b); }
LANE_INLINE f8 f8_sqrt(f8 a) { return _mm256_sqrt_ps(a); }
LANE_INLINE uint32_t mask8_bits(mask8 m) { return (uint32_t)_mm256_movemask_ps((f8)m); }

// With AVX-512 a bundle is still eight floats, so that the bits are the same. What it gains is twice the registers, and
// eight doubles in one.
#ifdef __AVX512VL__
LANE_INLINE f8 f8_select(mask8 when, f8 then, f8 otherwise) {
    enum { BITWISE_SELECT = 0xca };
    return (f8)_mm256_ternarylogic_epi32((__m256i)when, (__m256i)then, (__m256i)otherwise, BITWISE_SELECT);
}
LANE_INLINE d8 d8_from(f8 a) { return _mm512_cvtps_pd(a); }
LANE_INLINE f8 f8_from(d8 a) { return _mm512_cvtpd_ps(a); }
#else
// GCC 12 puts a needless comparison before the intrinsic's instruction, unless it can see the one that made the mask.
LANE_INLINE f8 f8_select(mask8 when, f8 then, f8 otherwise) {
    f8 chosen;
    __asm__("vblendvps %3, %2, %1, %0" : "=x"(chosen) : "x"(otherwise), "xm"(then), "x"(when));
    return chosen;
}
LANE_INLINE d8 d8_from(f8 a) {
    return (d8){_mm256_cvtps_pd(_mm256_castps256_ps128(a)), _mm256_cvtps_pd(_mm256_extractf128_ps(a, 1))};
}
LANE_INLINE f8 f8_from(d8 a) { return _mm256_set_m128(_mm256_cvtpd_ps(a.high), _mm256_cvtpd_ps(a.low)); }
#endif

LANE_INLINE f8x4 transpose_halves(f8 a, f8 b, f8 c, f8 d) {
    f8 ab0 = _mm256_unpacklo_ps(a, b);
    f8 ab1 = _mm256_unpackhi_ps(a, b);
    f8 cd0 = _mm256_unpacklo_ps(c, d);
    f8 cd1 = _mm256_unpackhi_ps(c, d);
    return (f8x4){_mm256_shuffle_ps(ab0, cd0, 0x44), _mm256_shuffle_ps(ab0, cd0, 0xee),
                  _mm256_shuffle_ps(ab1, cd1, 0x44), _mm256_shuffle_ps(ab1, cd1, 0xee)};
}

// Reads the four floats at `offset` bytes into each of eight records.
LANE_INLINE f8x4 f8_gather(void *const records[LANES], size_t offset) {
    f8 rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        rows[i] =
            _mm256_loadu2_m128((float *)((char *)records[i + 4] + offset), (float *)((char *)records[i] + offset));
    }
    return transpose_halves(rows[0], rows[1], rows[2], rows[3]);
}

// The inverse of f8_gather.
LANE_INLINE void f8_scatter(void *const records[LANES], size_t offset, f8x4 fields) {
    f8x4 t = transpose_halves(fields.x, fields.y, fields.z, fields.w);
    f8 rows[4] = {t.x, t.y, t.z, t.w};
    UNROLLED for (int i = 0; i < 4; i++) {
        _mm256_storeu2_m128((float *)((char *)records[i + 4] + offset), (float *)((char *)records[i] + offset),
                            rows[i]);
    }
}

#else // Two halves of four: left to itself, GCC would compare wide vectors a lane at a time.

typedef union {
    f8 all;
    f4 half[2];
} f8_halves;

#if defined(__x86_64__)
LANE_INLINE f4 half_min(f4 a, f4 b) { return _mm_min_ps(a, b); }
LANE_INLINE f4 half_max(f4 a, f4 b) { return _mm_max_ps(a, b); }
LANE_INLINE f4 half_sqrt(f4 a) { return _mm_sqrt_ps(a); }
LANE_INLINE uint32_t half_bits(f4 m) { return (uint32_t)_mm_movemask_ps(m); }
#elif defined(__wasm__) // The pseudo-minimum gives its first operand on a tie or NaN, where x86 gives its second.
LANE_INLINE f4 half_min(f4 a, f4 b) { return (f4)wasm_f32x4_pmin((v128_t)b, (v128_t)a); }
LANE_INLINE f4 half_max(f4 a, f4 b) { return (f4)wasm_f32x4_pmax((v128_t)b, (v128_t)a); }
LANE_INLINE f4 half_sqrt(f4 a) { return (f4)wasm_f32x4_sqrt((v128_t)a); }
LANE_INLINE uint32_t half_bits(f4 m) { return wasm_i32x4_bitmask((v128_t)m); }
#else                   // NEON's own minimum and maximum differ from x86's on NaN and signed zero.
LANE_INLINE f4 half_min(f4 a, f4 b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
LANE_INLINE f4 half_max(f4 a, f4 b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
LANE_INLINE f4 half_sqrt(f4 a) { return vsqrtq_f32(a); }
LANE_INLINE uint32_t half_bits(f4 m) { return vaddvq_u32((uint32x4_t)m & (uint32x4_t){1, 2, 4, 8}); }
#endif

LANE_INLINE f4 half_of(f8 a, int which) { return (f8_halves){.all = a}.half[which]; }
LANE_INLINE f8 join_halves(f4 low, f4 high) { return (f8_halves){.half = {low, high}}.all; }
LANE_INLINE f8 f8_splat(float s) { return join_halves((f4){s, s, s, s}, (f4){s, s, s, s}); }

LANE_INLINE mask8 f8_less(f8 a, f8 b) {
    return (mask8)join_halves((f4)(half_of(a, 0) < half_of(b, 0)), (f4)(half_of(a, 1) < half_of(b, 1)));
}
LANE_INLINE mask8 f8_at_most(f8 a, f8 b) {
    return (mask8)join_halves((f4)(half_of(a, 0) <= half_of(b, 0)), (f4)(half_of(a, 1) <= half_of(b, 1)));
}
LANE_INLINE f8 f8_min(f8 a, f8 b) {
    return join_halves(half_min(half_of(a, 0), half_of(b, 0)), half_min(half_of(a, 1), half_of(b, 1)));
}
LANE_INLINE f8 f8_max(f8 a, f8 b) {
    return join_halves(half_max(half_of(a, 0), half_of(b, 0)), half_max(half_of(a, 1), half_of(b, 1)));
}
LANE_INLINE f8 f8_sqrt(f8 a) { return join_halves(half_sqrt(half_of(a, 0)), half_sqrt(half_of(a, 1))); }
LANE_INLINE f8 f8_select(mask8 when, f8 then, f8 otherwise) {
    return (f8)((when & (mask8)then) | (~when & (mask8)otherwise));
}
LANE_INLINE uint32_t mask8_bits(mask8 m) { return half_bits(half_of((f8)m, 0)) | half_bits(half_of((f8)m, 1)) << 4; }

LANE_INLINE d8 d8_from(f8 a) {
    return (d8){__builtin_convertvector(half_of(a, 0), d4), __builtin_convertvector(half_of(a, 1), d4)};
}
LANE_INLINE f8 f8_from(d8 a) {
    return join_halves(__builtin_convertvector(a.low, f4), __builtin_convertvector(a.high, f4));
}

LANE_INLINE void transpose_four(f4 rows[4]) {
    f4 ab0 = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
    f4 ab1 = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
    f4 cd0 = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    f4 cd1 = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    rows[0] = __builtin_shufflevector(ab0, cd0, 0, 1, 4, 5);
    rows[1] = __builtin_shufflevector(ab0, cd0, 2, 3, 6, 7);
    rows[2] = __builtin_shufflevector(ab1, cd1, 0, 1, 4, 5);
    rows[3] = __builtin_shufflevector(ab1, cd1, 2, 3, 6, 7);
}

LANE_INLINE f8x4 f8_gather(void *const records[LANES], size_t offset) {
    f4 rows[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) memcpy(&rows[i], (char *)records[i] + offset, sizeof(f4));
    transpose_four(rows);
    transpose_four(rows + 4);
    return (f8x4){join_halves(rows[0], rows[4]), join_halves(rows[1], rows[5]), join_halves(rows[2], rows[6]),
                  join_halves(rows[3], rows[7])};
}

LANE_INLINE void f8_scatter(void *const records[LANES], size_t offset, f8x4 fields) {
    UNROLLED for (int side = 0; side < 2; side++) {
        f4 rows[4] = {half_of(fields.x, side), half_of(fields.y, side), half_of(fields.z, side),
                      half_of(fields.w, side)};
        transpose_four(rows);
        UNROLLED for (int i = 0; i < 4; i++) memcpy((char *)records[4 * side + i] + offset, &rows[i], sizeof(f4));
    }
}

#endif

#ifdef __AVX512VL__
LANE_INLINE d8 d8_load(const double from[LANES]) { return _mm512_loadu_pd(from); }
LANE_INLINE void d8_store(double to[LANES], d8 a) { _mm512_storeu_pd(to, a); }
LANE_INLINE d8 d8_add(d8 a, d8 b) { return a + b; }
LANE_INLINE d8 d8_sub(d8 a, d8 b) { return a - b; }
LANE_INLINE d8 d8_mul(d8 a, d8 b) { return a * b; }
LANE_INLINE d8 d8_times(d8 a, double s) { return a * s; }
LANE_INLINE d8 d8_inverse(d8 a) { return 1 / a; }
#else
LANE_INLINE d8 d8_load(const double from[LANES]) { return (d8){*(const d4 *)from, *(const d4 *)(from + 4)}; }
LANE_INLINE void d8_store(double to[LANES], d8 a) {
    *(d4 *)to = a.low;
    *(d4 *)(to + 4) = a.high;
}
LANE_INLINE d8 d8_add(d8 a, d8 b) { return (d8){a.low + b.low, a.high + b.high}; }
LANE_INLINE d8 d8_sub(d8 a, d8 b) { return (d8){a.low - b.low, a.high - b.high}; }
LANE_INLINE d8 d8_mul(d8 a, d8 b) { return (d8){a.low * b.low, a.high * b.high}; }
LANE_INLINE d8 d8_times(d8 a, double s) { return (d8){a.low * s, a.high * s}; }
LANE_INLINE d8 d8_inverse(d8 a) { return (d8){1 / a.low, 1 / a.high}; }
#endif
LANE_INLINE double d8_lane(const d8 *a, uint32_t lane) { return ((const double *)a)[lane]; }

LANE_INLINE f8 f8_abs(f8 a) { return (f8)((mask8)a & 0x7fffffff); }
// `a` where `when` holds, and 0 elsewhere.
LANE_INLINE f8 f8_keep(mask8 when, f8 a) { return (f8)(when & (mask8)a); }
LANE_INLINE f8 f8_clamp(f8 a, f8 low, f8 high) { return f8_min(f8_max(a, low), high); }
LANE_INLINE mask8 f8_positive(f8 a) { return f8_less(F8_ZERO, a); }
// 1 / a, or 0 where a is not positive, as for the effective mass of a constraint between immovable bodies.
LANE_INLINE f8 f8_inverse_or_zero(f8 a) { return f8_keep(f8_less(f8_splat(1e-36f), a), 1 / a); }
// To the nearest whole number, for magnitudes below 2^22: adding 1.5 * 2^23 leaves no bits for a fraction.
LANE_INLINE f8 f8_round(f8 a) { return (a + 0x1.8p23f) - 0x1.8p23f; }
LANE_INLINE mask8 mask8_from_bits(uint32_t bits) {
    mask8 set = (mask8){1, 2, 4, 8, 16, 32, 64, 128} & (int32_t)bits;
    return -set >> 31;
}

// Visits the set bits of `bits`, lowest first.
#define FOR_EACH_LANE(lane, bits)                                                                                      \
    for (uint32_t left_##lane = (bits), lane; left_##lane && ((lane) = (uint32_t)__builtin_ctz(left_##lane), 1);       \
         left_##lane &= left_##lane - 1)
