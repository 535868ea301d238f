// What the parts of the load tester share: the plan, the worlds under test, and the results.
#pragma once
#include "clients/c/internal.h"
#include "clients/load/histogram.h"

typedef struct {
    tum_client_options connection;
    uint32_t clients;
    uint32_t stalled;   // further clients, which subscribe and then stop reading
    uint32_t verifiers; // how many of `clients` decode snapshots and check their mirrors
    uint32_t worlds;    // the first, and its copies
    double seconds;     // to measure for
    double rate;        // snapshots a second, for each client
    double commands;    // a second, from each client
    double radius;      // m, of each client's area; 0 for the whole world
    double churn;       // reconnections a second
    bool packed;
} tum_load_plan;

// The first and the last of a world's snapshots that were measured.
typedef struct {
    tum_clock_sample first, last;
} tum_load_span;

static inline void tum_load_note_tick(tum_load_span *span, double now_s, uint64_t tick) {
    span->last = (tum_clock_sample){.time_s = now_s, .tick = (double)tick};
    if (!span->first.time_s) span->first = span->last;
}

// Whether a request failed only because its node went away, while the client goes on through another.
static inline bool tum_load_was_cut_off(const tum_client *client, const tum_client_error *error) {
    return !tum_client_is_lost(client) && !strcmp(error->code, "connection");
}

// The worlds under test, and the control connection that sets them up and reads their ticks.
typedef struct {
    tum_client *control;
    SSL_CTX *trust;
    struct tum_load_world {
        char name[48];
    } * copies; // of the first world
    uint32_t copy_count;
    tum_load_span *spans;         // one for each world
    uint32_t *bodies, body_count; // that can be pushed, in every world
    bool has_avatars, limits_view;
    double tick_rate, position_step, rotation_bits;
} tum_load_target;

// Returns 0, or prints the cause and returns an exit status. Release the target either way.
int tum_load_target_prepare(tum_load_target *target, const tum_load_plan *plan);
// Destroys the copies, and closes the control connection.
void tum_load_target_release(tum_load_target *target);
// The name of a copy, or NULL for the first world.
static inline const char *tum_load_copy_name(const tum_load_target *target, uint32_t world) {
    return world ? target->copies[world - 1].name : NULL;
}

typedef struct {
    uint32_t clients;
    uint64_t dropped, errors, reconnects;
    tum_client_error first_drop, first_error;
    uint64_t verified, mismatches; // comparisons of a mirror with the server; those that failed, which are errors too
    double seconds, tick_rate;     // the rate is the slowest world's, and NaN if the server did not say
    uint64_t snapshots, bytes, body_updates;
    tum_latencies ack;  // from when a command was due until a snapshot showed it applied
    tum_latencies late; // from when a command was due until it was sent
    double cpu_share;   // of one core, used by the tester
} tum_load_result;

// Runs the plan once. `result` starts as zero.
void tum_load_run(const tum_load_plan *plan, const tum_load_target *target, tum_load_result *result);
void tum_load_count_error(tum_load_result *result, const tum_client_error *error);
