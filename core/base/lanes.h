// SIMD on a *wide float*, `wf`, which has LANES of them. Kernels are written once, in files named *_lanes.c, which the
// build compiles for each instruction set. Every operation here rounds as IEEE 754 says, so all the sets give the same
// bits.
//
// There are eight lanes. Kernels whose lanes don't affect each other's bits may also be compiled for sixteen.
#pragma once
#include <string.h>

#include "core/base/maths.h"
#include "core/base/simd.h"

// A kernel's name in the instruction set being compiled.
#if defined(TUM_LANES_AVX512X16)
#define TUM_LANES(name) name##_avx512x16
#elif defined(TUM_LANES_AVX512)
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
#ifdef TUMBLE_SANITIZED // in eight lanes, AVX-512 touches the same memory as AVX2, so only that is instrumented
#define TUM_PICK(simd, name) ((simd) >= TUM_SIMD_AVX2 ? name##_avx2 : name##_baseline)
#else
#define TUM_PICK(simd, name)                                                                                           \
    ((simd) == TUM_SIMD_AVX512 ? name##_avx512 : (simd) == TUM_SIMD_AVX2 ? name##_avx2 : name##_baseline)
#endif
#endif

// The same two for a kernel of either width. tum_most_lanes tells whether there may be sixteen.
#if defined(__x86_64__)
#define TUM_KERNEL_OF_ANY_WIDTH(result, name, ...)                                                                     \
    TUM_KERNEL(result, name, __VA_ARGS__);                                                                             \
    result name##_avx512x16(__VA_ARGS__)
#define TUM_PICK_FOR_WIDTH(simd, lanes, name) ((lanes) == 16 ? name##_avx512x16 : TUM_PICK(simd, name))
static inline uint32_t tum_most_lanes(tum_simd simd) { return simd == TUM_SIMD_AVX512 ? 16 : 8; }
#else
#define TUM_KERNEL_OF_ANY_WIDTH TUM_KERNEL
#define TUM_PICK_FOR_WIDTH(simd, lanes, name) ((void)(lanes), TUM_PICK(simd, name))
static inline uint32_t tum_most_lanes(tum_simd simd) { return (void)simd, 8; }
#endif

// A kernel that is inlined and unrolled whole takes minutes to instrument, and is too large for a browser to download.
#if defined(TUMBLE_SANITIZED) || defined(__wasm__)
#define LANE_INLINE static inline
#define UNROLLED
#else
#define LANE_INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#endif

#ifdef TUM_LANES_AVX512X16
#include "core/base/lanes_16.h"
#else
#include "core/base/lanes_8.h"
#endif

#define WF_ZERO wf_splat(0)
#define EVERY_LANE ((wmask) ~(wmask){0})

// Changes only those lanes. With EVERY_LANE it doesn't read what is there, which may be unset.
LANE_INLINE void wf_assign(wf *to, wmask lanes, wf value) {
    *to = wmask_bits(lanes) == ALL_LANES ? value : wf_select(lanes, value, *to);
}
LANE_INLINE wf wf_clamp(wf a, wf low, wf high) { return wf_min(wf_max(a, low), high); }
LANE_INLINE wmask wf_positive(wf a) { return wf_less(WF_ZERO, a); }
// 1 / a, or 0 where a is not positive, as for the effective mass of a constraint between immovable bodies.
LANE_INLINE wf wf_inverse_or_zero(wf a) { return wf_keep(wf_less(wf_splat(1e-36f), a), 1 / a); }
// To the nearest whole number, for magnitudes below 2^22: adding 1.5 * 2^23 leaves no bits for a fraction.
LANE_INLINE wf wf_round(wf a) { return (a + 0x1.8p23f) - 0x1.8p23f; }

// Visits the set bits of `bits`, lowest first.
#define FOR_EACH_LANE(lane, bits)                                                                                      \
    for (uint32_t left_##lane = (bits), lane; left_##lane && ((lane) = (uint32_t)__builtin_ctz(left_##lane), 1);       \
         left_##lane &= left_##lane - 1)
