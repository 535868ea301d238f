// What /metrics and /healthz report. Call from any thread; neither waits for a world.
#pragma once
#include "server/net/network.h"

typedef struct {
    _Atomic uint64_t refused_hosts, refused_origins;
} tum_http_counters;

// Appends Prometheus's text format.
void tum_write_metrics(tum_writer *out, const tum_network *network, const tum_http_counters *http);

// How many running worlds have a tick that is long overdue. One that is merely overloaded gives up ticks and goes on.
uint32_t tum_stalled_worlds(tum_host *host);
