// Counts over all worlds since the server started, for /metrics. Any thread may add to them or read them.
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#include "protocol/errors.h"

enum { TUM_TICK_BUCKETS = 14 };

// The upper bounds of the histogram of tick times. 16.7 and 33.3 ms are the periods at 60 and 30 Hz.
static const uint64_t tum_tick_bounds_us[TUM_TICK_BUCKETS] = {100,   250,   500,   1000,   2000,   4000,    8000,
                                                              12000, 16667, 33333, 100000, 250000, 1000000, 5000000};

typedef struct {
    _Atomic uint64_t ticks[TUM_TICK_BUCKETS + 1]; // by the first bound that their time is within; then the rest
    _Atomic uint64_t tick_ns;
    _Atomic uint64_t overruns; // ticks that were skipped for want of time
    _Atomic uint64_t snapshots, skipped_snapshots;
    _Atomic uint64_t refusals[TUM_CODES];
} tum_counters;

static inline void tum_counter_add(_Atomic uint64_t *counter, uint64_t amount) {
    if (amount) atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static inline void tum_count_refusal(tum_counters *counters, const tum_fault *fault) {
    tum_counter_add(&counters->refusals[fault->code], 1);
}

static inline void tum_count_tick(tum_counters *counters, uint64_t time_ns) {
    uint32_t bucket = 0;
    while (bucket < TUM_TICK_BUCKETS && time_ns > 1000 * tum_tick_bounds_us[bucket]) bucket++;
    tum_counter_add(&counters->ticks[bucket], 1);
    tum_counter_add(&counters->tick_ns, time_ns);
}
