#include "core/base/simd.h"

tum_simd tum_best_simd(void) {
#if defined(__x86_64__)
    // The kernels don't use VBMI. Asking for it leaves out the early processors that slow their clocks for AVX-512.
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vbmi"))
        return TUM_SIMD_AVX512;
    if (__builtin_cpu_supports("avx2")) return TUM_SIMD_AVX2;
#endif
    return TUM_SIMD_BASELINE;
}
