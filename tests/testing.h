// What every cmocka test needs: the framework, tolerances and seeded random numbers.
#pragma once
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// cmocka doesn't tell the static analyser that a failed assertion ends the test.
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : __builtin_trap())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#endif

// ThreadSanitizer slows arithmetic most, and sees a race the first time that both sides of it run.
#ifdef __SANITIZE_THREAD__
enum { SEEKING_RACES = 1 };
#else
enum { SEEKING_RACES = 0 };
#endif

#define assert_near(got, want, tolerance) check_near((got), (want), (tolerance), #got, __FILE__, __LINE__)

static inline void check_near(double got, double want, double tolerance, const char *what, const char *file, int line) {
    if (fabs(got - want) <= tolerance) return;
    print_error("%s is %.9g; want %.9g within %.3g\n", what, got, want, tolerance);
    _fail(file, line);
}

// SplitMix64 (Steele, Lea and Flood, 2014).
static inline uint64_t random_bits(uint64_t *seed) {
    uint64_t z = *seed += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

static inline uint32_t random_below(uint64_t *seed, uint32_t count) { return (uint32_t)(random_bits(seed) % count); }

static inline float random_between(uint64_t *seed, float low, float high) {
    return low + (high - low) * (float)(random_bits(seed) >> 40) * 0x1p-24f;
}
