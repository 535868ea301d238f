#include "server/net/metrics.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "server/hosting/cluster_calls.h"

enum { LINE_BYTES = 512, STALL_SECONDS = 5 };

__attribute__((format(printf, 2, 3))) static void print(tum_writer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf((char *)tum_writer_reserve(out, LINE_BYTES), LINE_BYTES, format, arguments);
    va_end(arguments);
    out->size += u32_min((uint32_t)size, LINE_BYTES - 1);
}

static void describe(tum_writer *out, const char *name, const char *type, const char *help) {
    print(out, "# HELP tumble_%s %s\n# TYPE tumble_%s %s\n", name, help, name, type);
}

static void put_single(tum_writer *out, const char *name, const char *type, const char *help, uint64_t value) {
    describe(out, name, type, help);
    print(out, "tumble_%s %" PRIu64 "\n", name, value);
}

// The format has escapes for only three characters. Other controls are spelt out, and so is a `%`, which keeps the
// labels of different names different.
static void put_labelled(tum_writer *out, const char *name, const char *label, const char *text, uint64_t value) {
    print(out, "tumble_%s{%s=\"", name, label);
    for (const uint8_t *next = (const uint8_t *)text; *next; next++) {
        if (*next == '\\' || *next == '"' || *next == '\n')
            print(out, "\\%c", *next == '\n' ? 'n' : *next);
        else if (*next < ' ' || *next == 0x7f || *next == '%')
            print(out, "%%%02X", *next);
        else
            tum_put_raw(out, next, 1);
    }
    print(out, "\"} %" PRIu64 "\n", value);
}

// ---- Worlds

static bool is_stalled(const tum_room_gauges *gauges) {
    uint64_t due_ns = atomic_load(&gauges->next_tick_ns);
    uint64_t now_ns = tum_now_ns();
    return due_ns < now_ns && now_ns - due_ns > STALL_SECONDS * TUM_SECOND;
}

uint32_t tum_stalled_worlds(tum_host *host) {
    uint32_t count = 0;
    pthread_mutex_lock(&host->rooms_lock);
    for (uint32_t i = 0; i < host->rooms.count; i++) count += is_stalled(&host->rooms.items[i]->gauges);
    pthread_mutex_unlock(&host->rooms_lock);
    return count;
}

enum { BODIES, CLIENTS, TICK, OVERRUNS, STALLED, HELD, WORLD_METRICS };

static const struct {
    const char *name, *type, *help;
} world_metrics[WORLD_METRICS] = {
    [BODIES] = {"world_bodies", "gauge", "Bodies in a world."},
    [CLIENTS] = {"world_clients", "gauge", "Connections in a world."},
    [TICK] = {"world_tick", "gauge", "A world's finished steps."},
    [OVERRUNS] = {"world_overruns_total", "counter", "Ticks that a world gave up for want of time."},
    [STALLED] = {"world_stalled", "gauge", "1 if a running world's tick is more than 5 s overdue."},
    [HELD] = {"world_held", "gauge", "1 if a world stands still for want of memory."},
};

typedef struct {
    tum_name name;
    uint64_t values[WORLD_METRICS];
} world_sample;

static world_sample sample_world(const tum_room *room) {
    world_sample sample = {.name = room->name};
    sample.values[BODIES] = room->gauges.bodies;
    sample.values[CLIENTS] = room->gauges.clients;
    sample.values[TICK] = room->gauges.tick;
    sample.values[OVERRUNS] = room->gauges.overruns;
    sample.values[STALLED] = is_stalled(&room->gauges);
    sample.values[HELD] = room->gauges.is_held;
    return sample;
}

// All zero if the server stores nothing.
static const tum_storage_counters *storage_counters(const tum_host *host) {
    static const tum_storage_counters none;
    return host->storage ? &host->storage->counters : &none;
}

static void put_worlds(tum_writer *out, tum_host *host) {
    pthread_mutex_lock(&host->rooms_lock);
    uint32_t count = host->rooms.count;
    world_sample *samples = tum_alloc(count + 1, sizeof *samples);
    for (uint32_t i = 0; i < count; i++) samples[i] = sample_world(host->rooms.items[i]);
    pthread_mutex_unlock(&host->rooms_lock);

    put_single(out, "worlds", "gauge", "Worlds.", count);
    put_single(out, "unloaded_worlds", "gauge", "Stored worlds that were set aside or not loaded.",
               storage_counters(host)->unloaded_worlds);
    for (uint32_t metric = 0; metric < WORLD_METRICS; metric++) {
        const char *name = world_metrics[metric].name;
        describe(out, name, world_metrics[metric].type, world_metrics[metric].help);
        for (uint32_t i = 0; i < count; i++)
            put_labelled(out, name, "world", samples[i].name.text, samples[i].values[metric]);
    }
    free(samples);
}

// ---- The whole server

// `counts` has one for each bound, and then one for the rest.
static void put_histogram(tum_writer *out, const char *name, const uint64_t *bounds_us, uint32_t bounds,
                          const _Atomic uint64_t *counts, uint64_t sum_ns) {
    uint64_t count = 0;
    for (uint32_t i = 0; i < bounds; i++) {
        count += counts[i];
        print(out, "tumble_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, (double)bounds_us[i] / 1e6, count);
    }
    count += counts[bounds];
    print(out, "tumble_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    print(out, "tumble_%s_sum %.9f\n", name, (double)sum_ns / TUM_SECOND);
    print(out, "tumble_%s_count %" PRIu64 "\n", name, count);
}

static void put_ticks(tum_writer *out, const tum_counters *counters) {
    describe(out, "tick_seconds", "histogram", "Time that a tick took, in any world.");
    put_histogram(out, "tick_seconds", tum_tick_bounds_us, TUM_TICK_BUCKETS, counters->ticks, counters->tick_ns);
    put_single(out, "overruns_total", "counter", "Ticks given up for want of time, in any world.", counters->overruns);
}

static void put_traffic(tum_writer *out, const tum_network *network) {
    uint64_t received_bytes = 0;
    uint64_t sent_bytes = 0;
    describe(out, "loop_sockets", "gauge", "Open sockets on a network loop.");
    for (uint32_t i = 0; i < network->loop_count; i++) {
        const tum_loop *loop = &network->loops[i];
        print(out, "tumble_loop_sockets{loop=\"%u\"} %u\n", i, atomic_load(&loop->sockets));
        received_bytes += loop->received_bytes;
        sent_bytes += loop->sent_bytes;
    }

    const tum_host *host = network->host;
    put_single(out, "clients", "gauge", "Connections, over all transports.", network->admission.admitted);
    put_single(out, "max_clients", "gauge", "The limit on connections.", host->options.limits.max_connections);
    put_single(out, "received_bytes_total", "counter", "Bytes of messages from clients.", received_bytes);
    put_single(out, "sent_bytes_total", "counter", "Bytes of messages to clients.", sent_bytes);
    put_single(out, "unsent_bytes", "gauge", "Bytes that wait for clients to take them.", host->unsent_bytes);
    put_single(out, "snapshots_total", "counter", "Snapshots sent.", host->counters.snapshots);
    put_single(out, "skipped_snapshots_total", "counter", "Snapshots left out because a client was behind.",
               host->counters.skipped_snapshots);
}

static void put_refusals(tum_writer *out, const tum_host *host, const tum_http_counters *http) {
    describe(out, "refusals_total", "counter", "Commands, tokens and connections refused, by error code.");
    for (tum_code code = TUM_CODE_OK + 1; code < TUM_CODES; code++)
        put_labelled(out, "refusals_total", "code", tum_code_name(code), host->counters.refusals[code]);

    describe(out, "http_refusals_total", "counter", "HTTP requests refused, by the header at fault.");
    put_labelled(out, "http_refusals_total", "header", "host", http->refused_hosts);
    put_labelled(out, "http_refusals_total", "header", "origin", http->refused_origins);
}

static void put_process(tum_writer *out, const tum_host *host) {
    describe(out, "build_info", "gauge", "Always 1; its label is the server's version.");
    put_labelled(out, "build_info", "version", TUMBLE_VERSION, 1);

    const tum_storage_counters *storage = storage_counters(host);
    put_single(out, "journal_syncs_total", "counter", "Groups of changes made durable.", storage->journal_syncs);
    put_single(out, "checkpoints_total", "counter", "Checkpoints written.", storage->checkpoints);
    put_single(out, "storage_failures_total", "counter", "Failures to write, sync or find room on the disk.",
               storage->failures);

    put_single(out, "uptime_seconds", "gauge", "Time since the server started.",
               (tum_now_ns() - host->started_ns) / TUM_SECOND);

    size_t resident = 0;
    uv_resident_set_memory(&resident);
    put_single(out, "resident_memory_bytes", "gauge", "Memory in use.", resident);
    tum_memory_report memory = tum_report_memory(host->config.memory);
    put_single(out, "memory_limit_bytes", "gauge", "The limit on memory that leaves the least room.",
               memory.limit.limit_bytes);
    put_single(out, "memory_used_bytes", "gauge", "What counts against that limit.", memory.limit.used_bytes);
    put_single(out, "memory_reserved_bytes", "gauge", "What steps and commands may take besides.",
               memory.reserved_bytes);

    describe(out, "cpu_seconds_total", "counter", "Processor time used, on all threads.");
    print(out, "tumble_cpu_seconds_total %.3f\n", (double)clock() / CLOCKS_PER_SEC);
}

// ---- A node

static void put_cluster(tum_writer *out, const tum_cluster_gauges *gauges) {
    uint64_t now_ns = tum_now_ns();
    uint64_t lease_ns = tum_max_ns(gauges->lease_until_ns, now_ns) - now_ns;
    describe(out, "cluster_lease_seconds", "gauge", "Time left of this node's lease. At 0 its worlds are suspended.");
    print(out, "tumble_cluster_lease_seconds %.3f\n", (double)lease_ns / TUM_SECOND);
    put_single(out, "cluster_lease_renewals_total", "counter", "Renewals of its lease.", gauges->lease_renewals);
    put_single(out, "cluster_lease_lapses_total", "counter", "Times that its lease has lapsed.", gauges->lease_lapses);
    put_single(out, "cluster_database_up", "gauge", "1 if it can reach the database.", gauges->has_database);
    put_single(out, "cluster_draining", "gauge", "1 if it is draining.", gauges->is_draining);
    put_single(out, "cluster_nodes", "gauge", "Live nodes, as it last saw them.", gauges->nodes);
    describe(out, "cluster_load", "gauge", "Time that its worlds' ticks need, as a part of its threads' time.");
    print(out, "tumble_cluster_load %.4f\n", gauges->load);

    describe(out, "cluster_moves_total", "counter", "Worlds handed over, to it or by it.");
    put_labelled(out, "cluster_moves_total", "direction", "in", gauges->moves_in);
    put_labelled(out, "cluster_moves_total", "direction", "out", gauges->moves_out);
    put_single(out, "cluster_sheds_total", "counter", "Worlds that it gave up because it was overloaded.",
               gauges->sheds);
    put_single(out, "cluster_failovers_total", "counter", "Worlds that it took from a node that was lost.",
               gauges->failovers);

    describe(out, "cluster_commit_seconds", "histogram", "Time that a commit of journal batches took.");
    put_histogram(out, "cluster_commit_seconds", tum_commit_bounds_us, TUM_COMMIT_BUCKETS, gauges->commits,
                  gauges->commit_ns);
    describe(out, "cluster_written_bytes_total", "counter", "Bytes of history sent to the database.");
    put_labelled(out, "cluster_written_bytes_total", "kind", "journal", gauges->journal_bytes);
    put_labelled(out, "cluster_written_bytes_total", "kind", "checkpoint", gauges->checkpoint_bytes);
}

void tum_write_metrics(tum_writer *out, const tum_network *network, const tum_http_counters *http) {
    put_process(out, network->host);
    put_ticks(out, &network->host->counters);
    put_traffic(out, network);
    put_refusals(out, network->host, http);
    const tum_cluster *cluster = tum_host_cluster(network->host);
    if (cluster) put_cluster(out, &cluster->gauges);
    put_worlds(out, network->host);
}
