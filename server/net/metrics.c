#include "server/net/metrics.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "server/hosting/room.h"
#include "server/hosting/storage/store.h"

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

static uint64_t is_stalled(const tum_room_gauges *gauges) {
    uint64_t due = atomic_load(&gauges->due_ns), now = tum_now_ns();
    return due < now && now - due > STALL_SECONDS * TUM_SECOND;
}

uint32_t tum_stalled_worlds(tum_host *host) {
    uint32_t count = 0;
    pthread_mutex_lock(&host->directory_lock);
    for (uint32_t i = 0; i < host->rooms.count; i++) count += is_stalled(&host->rooms.items[i]->gauges);
    pthread_mutex_unlock(&host->directory_lock);
    return count;
}

typedef struct {
    tum_name name;
    uint64_t values[6];
} world_row;

static void put_worlds(tum_writer *out, tum_host *host) {
    static const char *const columns[][3] = {
        {"world_bodies", "gauge", "Bodies in a world."},
        {"world_clients", "gauge", "Connections in a world."},
        {"world_tick", "gauge", "A world's finished steps."},
        {"world_overruns_total", "counter", "Ticks that a world gave up for want of time."},
        {"world_stalled", "gauge", "1 if a running world's tick is more than 5 s overdue."},
        {"world_held", "gauge", "1 if a world stands still for want of memory."}};
    pthread_mutex_lock(&host->directory_lock);
    uint32_t count = host->rooms.count;
    world_row *rows = tum_alloc(count + 1, sizeof *rows);
    for (uint32_t i = 0; i < count; i++) {
        const tum_room_gauges *gauges = &host->rooms.items[i]->gauges;
        rows[i] = (world_row){
            host->rooms.items[i]->name,
            {gauges->bodies, gauges->clients, gauges->tick, gauges->overruns, is_stalled(gauges), gauges->is_held}};
    }
    pthread_mutex_unlock(&host->directory_lock);
    put_single(out, "worlds", "gauge", "Worlds.", count);
    put_single(out, "unloaded_worlds", "gauge", "Stored worlds that were set aside or not loaded.",
               tum_store_unloaded_worlds(host->store));
    for (size_t column = 0; column < TUM_COUNT_OF(columns); column++) {
        describe(out, columns[column][0], columns[column][1], columns[column][2]);
        for (uint32_t i = 0; i < count; i++)
            put_labelled(out, columns[column][0], "world", rows[i].name.text, rows[i].values[column]);
    }
    free(rows);
}

// ---- The whole server

static void put_ticks(tum_writer *out, const tum_totals *totals) {
    describe(out, "tick_seconds", "histogram", "Time that a tick took, in any world.");
    uint64_t count = 0;
    for (uint32_t i = 0; i < TUM_TICK_BUCKETS; i++) {
        count += totals->ticks[i];
        print(out, "tumble_tick_seconds_bucket{le=\"%g\"} %" PRIu64 "\n", (double)tum_tick_bounds_us[i] / 1e6, count);
    }
    count += totals->ticks[TUM_TICK_BUCKETS];
    print(out, "tumble_tick_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", count);
    print(out, "tumble_tick_seconds_sum %.9f\n", (double)totals->tick_ns / TUM_SECOND);
    print(out, "tumble_tick_seconds_count %" PRIu64 "\n", count);
    put_single(out, "overruns_total", "counter", "Ticks given up for want of time, in any world.", totals->overruns);
}

static void put_traffic(tum_writer *out, const tum_network *network) {
    const tum_host *host = network->host;
    put_single(out, "clients", "gauge", "Connections, over all transports.", network->admitted);
    put_single(out, "max_clients", "gauge", "The limit on connections.", host->options.limits.max_connections);
    put_single(out, "received_bytes_total", "counter", "Bytes of messages from clients.", network->received_bytes);
    put_single(out, "sent_bytes_total", "counter", "Bytes of messages to clients.", network->sent_bytes);
    put_single(out, "unsent_bytes", "gauge", "Bytes that wait for clients to take them.", host->unsent_bytes);
    put_single(out, "snapshots_total", "counter", "Snapshots sent.", host->totals.snapshots);
    put_single(out, "skipped_snapshots_total", "counter", "Snapshots left out because a client was behind.",
               host->totals.skipped_snapshots);
}

static void put_refusals(tum_writer *out, const tum_host *host, const tum_web_counts *counts) {
    describe(out, "refusals_total", "counter", "Commands, tokens and connections refused, by error code.");
    for (tum_code code = TUM_CODE_OK + 1; code < TUM_CODES; code++)
        put_labelled(out, "refusals_total", "code", tum_code_name(code), host->refusals[code]);
    describe(out, "http_refusals_total", "counter", "HTTP requests refused, by the header at fault.");
    put_labelled(out, "http_refusals_total", "header", "host", counts->refused_hosts);
    put_labelled(out, "http_refusals_total", "header", "origin", counts->refused_origins);
}

static void put_process(tum_writer *out, const tum_host *host) {
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    describe(out, "build_info", "gauge", "Always 1; its label is the server's version.");
    put_labelled(out, "build_info", "version", TUMBLE_VERSION, 1);
    put_single(out, "journal_syncs_total", "counter", "Groups of changes made durable.", host->totals.journal_syncs);
    put_single(out, "checkpoints_total", "counter", "Checkpoints written.", host->totals.checkpoints);
    put_single(out, "storage_failures_total", "counter", "Failures to write, sync or find room on the disk.",
               host->totals.storage_failures);
    put_single(out, "uptime_seconds", "gauge", "Time since the server started.",
               (tum_now_ns() - host->started_ns) / TUM_SECOND);
    put_single(out, "resident_memory_bytes", "gauge", "Memory in use.", resident);
    tum_memory_report memory = tum_report_memory(host->instances.memory);
    put_single(out, "memory_limit_bytes", "gauge", "The limit on memory that leaves the least room.",
               memory.limit.limit_bytes);
    put_single(out, "memory_used_bytes", "gauge", "What counts against that limit.", memory.limit.used_bytes);
    put_single(out, "memory_reserved_bytes", "gauge", "What steps and commands may take besides.",
               memory.reserved_bytes);
    describe(out, "cpu_seconds_total", "counter", "Processor time used, on all threads.");
    print(out, "tumble_cpu_seconds_total %.3f\n", (double)clock() / CLOCKS_PER_SEC);
}

void tum_write_metrics(tum_writer *out, const tum_network *network, const tum_web_counts *counts) {
    put_process(out, network->host);
    put_ticks(out, &network->host->totals);
    put_traffic(out, network);
    put_refusals(out, network->host, counts);
    put_worlds(out, network->host);
}
