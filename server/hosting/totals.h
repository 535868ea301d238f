// Counts over all worlds since the server started, for /metrics. Any thread may add to them or read them.
#pragma once
#include <stdatomic.h>
#include <stdint.h>

enum { TUM_TICK_BUCKETS = 14 };

// 16.7 and 33.3 ms are the periods at 60 and 30 Hz.
static const uint64_t tum_tick_bounds_us[TUM_TICK_BUCKETS] = {100,   250,   500,   1000,   2000,   4000,    8000,
                                                              12000, 16667, 33333, 100000, 250000, 1000000, 5000000};

typedef struct {
    _Atomic uint64_t ticks[TUM_TICK_BUCKETS + 1]; // by the first bound that their time is within
    _Atomic uint64_t tick_ns, overruns, snapshots, skipped_snapshots;
    _Atomic uint64_t journal_syncs, checkpoints, storage_failures;
} tum_totals;

static inline void tum_add_total(_Atomic uint64_t *total, uint64_t amount) {
    if (amount) atomic_fetch_add_explicit(total, amount, memory_order_relaxed);
}

static inline void tum_count_tick(tum_totals *totals, uint64_t time_ns) {
    uint32_t bucket = 0;
    while (bucket < TUM_TICK_BUCKETS && time_ns > 1000 * tum_tick_bounds_us[bucket]) bucket++;
    tum_add_total(&totals->ticks[bucket], 1);
    tum_add_total(&totals->tick_ns, time_ns);
}
