#include "clients/load/histogram.h"

#include <assert.h>
#include <math.h>

// Bin i ends at smallest_ms * growth^i, and the last at about two hours.
static const double smallest_ms = 0.01;
static const double growth = 1.005;

void tum_latencies_add(tum_latencies *latencies, double time_ms) {
    double bin = ceil(log(fmax(time_ms / smallest_ms, 1)) / log(growth));
    latencies->bins[(int)fmin(bin, TUM_LATENCY_BINS - 1)]++;
    latencies->count++;
    latencies->max_ms = fmax(latencies->max_ms, time_ms);
}

double tum_latencies_percentile(const tum_latencies *latencies, double share) {
    assert(share >= 0 && share <= 1);
    if (!latencies->count) return NAN;

    double rank = share * (double)latencies->count - 1e-6; // allows for rounding: 0.07 * 100 is just over 7
    uint64_t seen = 0;
    for (int bin = 0; bin < TUM_LATENCY_BINS - 1; bin++) {
        seen += latencies->bins[bin];
        if ((double)seen >= rank) return fmin(smallest_ms * pow(growth, bin), latencies->max_ms);
    }
    return latencies->max_ms;
}
