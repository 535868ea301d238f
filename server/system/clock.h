// Monotonic time, in nanoseconds.
#pragma once
#include <stdint.h>

#define TUM_MILLISECOND 1000000ull
#define TUM_SECOND 1000000000ull
// As a deadline: there is none.
#define TUM_NEVER UINT64_MAX

uint64_t tum_now_ns(void);
// Processor time that the calling thread has used.
uint64_t tum_thread_time_ns(void);
void tum_sleep_a_millisecond(void);

static inline uint64_t tum_min_ns(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t tum_max_ns(uint64_t a, uint64_t b) { return a > b ? a : b; }
