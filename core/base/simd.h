// The instruction sets that kernels are built for: see lanes.h. A processor that has one has those before it.
#pragma once

typedef enum { TUM_SIMD_AUTO, TUM_SIMD_BASELINE, TUM_SIMD_AVX2, TUM_SIMD_AVX512 } tum_simd;

// What AUTO means on this processor.
tum_simd tum_best_simd(void);
