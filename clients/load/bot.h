// One simulated client. It joins, subscribes, pushes a body when told to, and counts what it receives.
#pragma once
#include "clients/load/load.h"
#include "clients/load/verify.h"

enum { TUM_LOAD_JOIN_TIMEOUT_S = 30 }; // with no joining client getting a snapshot

// What all the bots of a run share.
typedef struct {
    const tum_load_plan *plan;
    const tum_load_stage *stage;
    tum_load_result *result;
    int epoll;
    double from_s, until_s;  // the span that is measured; infinite until each is known
    uint32_t waiting;        // bots that have yet to get all of their first view, and are not lost
    uint32_t alive;          // connected bots, less the stalled ones
    uint64_t first_pieces;   // snapshots that came to those
    uint64_t unacknowledged; // commands that were due within the span
    uint64_t first_world_tick;
    unsigned short random[3];
} tum_load_crowd;

typedef struct {
    tum_load_crowd *crowd;
    uint32_t index;     // stalled bots come after the plan's clients
    tum_client *client; // NULL while there is no connection
    tum_load_verifier *verifier;
    uint32_t body;
    double mass;
    bool is_character, introduced, subscribed;
    bool has_snapshot;  // and with it all of its first view
    double first_due_s; // of `seq` 1; the rest follow at even intervals
    uint64_t acknowledged, bytes_counted;
    uint32_t watched_events, watched_attempt;
} tum_load_bot;

void tum_load_bot_connect(tum_load_bot *bot);
void tum_load_bot_disconnect(tum_load_bot *bot);
// For when its socket is ready.
void tum_load_bot_serve(tum_load_bot *bot);
// For once a second: serves a bot whose socket has not been ready, so that it notices a silent server.
void tum_load_bot_check(tum_load_bot *bot, double now_s);
void tum_load_bot_command(tum_load_bot *bot, double due_s);
// Counts a connection that failed, and disconnects.
void tum_load_bot_drop(tum_load_bot *bot, const tum_client_error *why);
