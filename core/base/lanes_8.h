// The operations of lanes.h on eight floats, for each instruction set. Include that header, and not this one.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <xmmintrin.h> // the header above takes a quarter of a second to compile, and most files include this one
#elif defined(__wasm__)
#include <wasm_simd128.h>
#else
#include <arm_neon.h>
#endif

enum { LANES = 8, ALL_LANES = 0xff };

typedef float wf __attribute__((vector_size(32), aligned(32)));
typedef wf wf_in_place __attribute__((may_alias));                   // eight floats of a struct, as one
typedef int32_t wmask __attribute__((vector_size(32), aligned(32))); // each lane all ones or all zeros
typedef float f4 __attribute__((vector_size(16)));
typedef int32_t mask4 __attribute__((vector_size(16)));

typedef double d4 __attribute__((vector_size(32), aligned(32)));

#ifdef __AVX512VL__
typedef double wd __attribute__((vector_size(64), aligned(64)));
#else
typedef struct {
    _Alignas(64) d4 low;
    d4 high;
} wd;
#endif

// Four fields of eight records.
typedef struct {
    wf x, y, z, w;
} wf4;

#ifdef __AVX2__

LANE_INLINE wf wf_splat(float s) { return (wf){s, s, s, s, s, s, s, s}; }
LANE_INLINE wmask wf_less(wf a, wf b) { return a < b; }
LANE_INLINE wmask wf_at_most(wf a, wf b) { return a <= b; }
LANE_INLINE wf wf_min(wf a, wf b) { return _mm256_min_ps(a, b); }
LANE_INLINE wf wf_max(wf a, wf b) { return _mm256_max_ps(a, b); }
LANE_INLINE wf wf_sqrt(wf a) { return _mm256_sqrt_ps(a); }
LANE_INLINE uint32_t wmask_bits(wmask m) { return (uint32_t)_mm256_movemask_ps((wf)m); }

// What AVX-512 gains at this width is twice the registers, and eight doubles in one.
#ifdef __AVX512VL__
LANE_INLINE wf wf_select(wmask when, wf then, wf otherwise) {
    enum { BITWISE_SELECT = 0xca };
    return (wf)_mm256_ternarylogic_epi32((__m256i)when, (__m256i)then, (__m256i)otherwise, BITWISE_SELECT);
}
LANE_INLINE wd wd_from(wf a) { return _mm512_cvtps_pd(a); }
LANE_INLINE wf wf_from(wd a) { return _mm512_cvtpd_ps(a); }
#else
// GCC 12 puts a needless comparison before the intrinsic's instruction, unless it can see the one that made the mask.
LANE_INLINE wf wf_select(wmask when, wf then, wf otherwise) {
    wf chosen;
    __asm__("vblendvps %3, %2, %1, %0" : "=x"(chosen) : "x"(otherwise), "xm"(then), "x"(when));
    return chosen;
}
LANE_INLINE wd wd_from(wf a) {
    return (wd){_mm256_cvtps_pd(_mm256_castps256_ps128(a)), _mm256_cvtps_pd(_mm256_extractf128_ps(a, 1))};
}
LANE_INLINE wf wf_from(wd a) { return _mm256_set_m128(_mm256_cvtpd_ps(a.high), _mm256_cvtpd_ps(a.low)); }
#endif

LANE_INLINE wf4 transpose_halves(wf a, wf b, wf c, wf d) {
    wf ab0 = _mm256_unpacklo_ps(a, b);
    wf ab1 = _mm256_unpackhi_ps(a, b);
    wf cd0 = _mm256_unpacklo_ps(c, d);
    wf cd1 = _mm256_unpackhi_ps(c, d);
    return (wf4){_mm256_shuffle_ps(ab0, cd0, 0x44), _mm256_shuffle_ps(ab0, cd0, 0xee),
                 _mm256_shuffle_ps(ab1, cd1, 0x44), _mm256_shuffle_ps(ab1, cd1, 0xee)};
}

// Reads the four floats at `offset` bytes into each of eight records.
LANE_INLINE wf4 wf_gather(void *const records[LANES], size_t offset) {
    wf rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        rows[i] =
            _mm256_loadu2_m128((float *)((char *)records[i + 4] + offset), (float *)((char *)records[i] + offset));
    }
    return transpose_halves(rows[0], rows[1], rows[2], rows[3]);
}

// The inverse of wf_gather.
LANE_INLINE void wf_scatter(void *const records[LANES], size_t offset, wf4 fields) {
    wf4 t = transpose_halves(fields.x, fields.y, fields.z, fields.w);
    wf rows[4] = {t.x, t.y, t.z, t.w};
    UNROLLED for (int i = 0; i < 4; i++) {
        _mm256_storeu2_m128((float *)((char *)records[i + 4] + offset), (float *)((char *)records[i] + offset),
                            rows[i]);
    }
}

#else // Two halves of four: left to itself, GCC would compare wide vectors a lane at a time.

typedef union {
    wf all;
    f4 half[2];
} wf_halves;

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

LANE_INLINE f4 half_of(wf a, int which) { return (wf_halves){.all = a}.half[which]; }
LANE_INLINE wf join_halves(f4 low, f4 high) { return (wf_halves){.half = {low, high}}.all; }
LANE_INLINE wf wf_splat(float s) { return join_halves((f4){s, s, s, s}, (f4){s, s, s, s}); }

LANE_INLINE wmask wf_less(wf a, wf b) {
    return (wmask)join_halves((f4)(half_of(a, 0) < half_of(b, 0)), (f4)(half_of(a, 1) < half_of(b, 1)));
}
LANE_INLINE wmask wf_at_most(wf a, wf b) {
    return (wmask)join_halves((f4)(half_of(a, 0) <= half_of(b, 0)), (f4)(half_of(a, 1) <= half_of(b, 1)));
}
LANE_INLINE wf wf_min(wf a, wf b) {
    return join_halves(half_min(half_of(a, 0), half_of(b, 0)), half_min(half_of(a, 1), half_of(b, 1)));
}
LANE_INLINE wf wf_max(wf a, wf b) {
    return join_halves(half_max(half_of(a, 0), half_of(b, 0)), half_max(half_of(a, 1), half_of(b, 1)));
}
LANE_INLINE wf wf_sqrt(wf a) { return join_halves(half_sqrt(half_of(a, 0)), half_sqrt(half_of(a, 1))); }
LANE_INLINE wf wf_select(wmask when, wf then, wf otherwise) {
    return (wf)((when & (wmask)then) | (~when & (wmask)otherwise));
}
LANE_INLINE uint32_t wmask_bits(wmask m) { return half_bits(half_of((wf)m, 0)) | half_bits(half_of((wf)m, 1)) << 4; }

LANE_INLINE wd wd_from(wf a) {
    return (wd){__builtin_convertvector(half_of(a, 0), d4), __builtin_convertvector(half_of(a, 1), d4)};
}
LANE_INLINE wf wf_from(wd a) {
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

LANE_INLINE wf4 wf_gather(void *const records[LANES], size_t offset) {
    f4 rows[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) memcpy(&rows[i], (char *)records[i] + offset, sizeof(f4));
    transpose_four(rows);
    transpose_four(rows + 4);
    return (wf4){join_halves(rows[0], rows[4]), join_halves(rows[1], rows[5]), join_halves(rows[2], rows[6]),
                 join_halves(rows[3], rows[7])};
}

LANE_INLINE void wf_scatter(void *const records[LANES], size_t offset, wf4 fields) {
    UNROLLED for (int side = 0; side < 2; side++) {
        f4 rows[4] = {half_of(fields.x, side), half_of(fields.y, side), half_of(fields.z, side),
                      half_of(fields.w, side)};
        transpose_four(rows);
        UNROLLED for (int i = 0; i < 4; i++) memcpy((char *)records[4 * side + i] + offset, &rows[i], sizeof(f4));
    }
}

#endif

#ifdef __AVX512VL__
LANE_INLINE wd wd_load(const double from[LANES]) { return _mm512_loadu_pd(from); }
LANE_INLINE void wd_store(double to[LANES], wd a) { _mm512_storeu_pd(to, a); }
LANE_INLINE wd wd_add(wd a, wd b) { return a + b; }
LANE_INLINE wd wd_sub(wd a, wd b) { return a - b; }
LANE_INLINE wd wd_mul(wd a, wd b) { return a * b; }
LANE_INLINE wd wd_times(wd a, double s) { return a * s; }
LANE_INLINE wd wd_inverse(wd a) { return 1 / a; }
#else
LANE_INLINE wd wd_load(const double from[LANES]) { return (wd){*(const d4 *)from, *(const d4 *)(from + 4)}; }
LANE_INLINE void wd_store(double to[LANES], wd a) {
    *(d4 *)to = a.low;
    *(d4 *)(to + 4) = a.high;
}
LANE_INLINE wd wd_add(wd a, wd b) { return (wd){a.low + b.low, a.high + b.high}; }
LANE_INLINE wd wd_sub(wd a, wd b) { return (wd){a.low - b.low, a.high - b.high}; }
LANE_INLINE wd wd_mul(wd a, wd b) { return (wd){a.low * b.low, a.high * b.high}; }
LANE_INLINE wd wd_times(wd a, double s) { return (wd){a.low * s, a.high * s}; }
LANE_INLINE wd wd_inverse(wd a) { return (wd){1 / a.low, 1 / a.high}; }
#endif
LANE_INLINE double wd_lane(const wd *a, uint32_t lane) { return ((const double *)a)[lane]; }

LANE_INLINE wf wf_abs(wf a) { return (wf)((wmask)a & 0x7fffffff); }
// `a` where `when` holds, and 0 elsewhere.
LANE_INLINE wf wf_keep(wmask when, wf a) { return (wf)(when & (wmask)a); }
LANE_INLINE wmask wmask_from_bits(uint32_t bits) {
    wmask set = (wmask){1, 2, 4, 8, 16, 32, 64, 128} & (int32_t)bits;
    return -set >> 31;
}

// As two gathers or scatters, of the four floats at `offset` and the four that follow.
LANE_INLINE void wf_gather_eight(void *const records[LANES], size_t offset, wf4 *first, wf4 *second) {
    *first = wf_gather(records, offset);
    *second = wf_gather(records, offset + 4 * sizeof(float));
}
LANE_INLINE void wf_scatter_eight(void *const records[LANES], size_t offset, wf4 first, wf4 second) {
    wf_scatter(records, offset, first);
    wf_scatter(records, offset + 4 * sizeof(float), second);
}
