// One simulated client. It joins, subscribes, pushes a body when told to, and counts what it receives.
#pragma once
#include "clients/load/load.h"
#include "clients/load/verify.h"

enum { TUM_LOAD_JOIN_TIMEOUT_S = 30 }; // joining fails if no joining client gets a snapshot for this long

// What all the bots of a run share.
typedef struct {
    const tum_load_plan *plan;
    const tum_load_target *target;
    tum_load_result *result;
    int epoll;
    double from_s, until_s;     // the span that is measured; infinite until each is known
    uint32_t waiting;           // bots that have yet to get all of their first view, and are not lost
    uint32_t alive;             // connected bots, less the stalled ones
    uint64_t initial_snapshots; // snapshots that waiting bots have received, as a sign of progress
    uint64_t unacknowledged;    // commands that were due within the span, and that no snapshot has yet shown applied
    uint64_t first_world_tick;  // the newest seen, for the progress line
    unsigned short random[3];   // for erand48
} tum_load_context;

typedef struct {
    tum_load_context *context;
    uint32_t index;              // stalled bots come after the plan's clients
    tum_client *client;          // NULL while there is no connection
    tum_load_verifier *verifier; // NULL unless it checks its mirror
    uint32_t body;               // that it pushes, or 0
    double mass;
    bool is_character, sent_subscribe, subscribed;
    bool has_full_view;    // it has received all of its first view
    double first_due_s;    // of `seq` 1; the rest follow at even intervals
    uint64_t acknowledged; // the last `seq` that has been counted as applied
    uint64_t bytes_counted;
    int watched_socket;
    uint32_t watched_events;  // as registered with epoll
    uint32_t watched_attempt; // the channel's `attempts` then: each attempt has a new socket
} tum_load_bot;

void tum_load_bot_connect(tum_load_bot *bot);
void tum_load_bot_disconnect(tum_load_bot *bot);
// Call when its socket is ready.
void tum_load_bot_serve(tum_load_bot *bot);
// Call once a second. It serves a bot whose socket has not been ready, so that it notices a silent server.
void tum_load_bot_check(tum_load_bot *bot, double now_s);
void tum_load_bot_command(tum_load_bot *bot, double due_s);
// Counts a connection that failed, and disconnects.
void tum_load_bot_drop(tum_load_bot *bot, const tum_client_error *why);
