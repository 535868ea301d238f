// Percentiles of times, in fixed memory, to within half a percent.
#pragma once
#include <stdint.h>

enum { TUM_LATENCY_BINS = 4096 };

// Zero it to start.
typedef struct {
    uint64_t bins[TUM_LATENCY_BINS], count;
    double max_ms;
} tum_latencies;

void tum_latencies_add(tum_latencies *latencies, double time_ms);
// The least time that `share` of the samples don't exceed, rounded up; NaN if there are none.
double tum_latencies_percentile(const tum_latencies *latencies, double share);
