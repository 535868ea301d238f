// A world's recent events, encoded, for `subscribe {events_since}`. Its clock is the world's: a tick counts for
// 1 / tick_rate seconds however long it took, so a paused world forgets nothing.
#pragma once
#include "server/replication/event_queue.h"

#define HISTORY_SECONDS 10.0
enum { MAX_HISTORY_BYTES = 24 << 20 };

typedef struct {
    tum_writer records;        // oldest first, each a header and an event
    size_t first;              // the offset of the oldest that is still kept
    double seconds;            // that the world has run
    uint64_t whole_after_tick; // every event with a later tick is kept
    bool may_have_gone_back;   // the world was reset or loaded, so a client may have seen later ticks
} event_history;

// Forgets everything, for a world that is now at `tick`.
void event_history_restart(event_history *history, uint64_t tick, bool may_have_gone_back);
void event_history_free(event_history *history);
// After each step, before its events are added.
void event_history_advance(event_history *history, double tick_seconds);
void event_history_add(event_history *history, uint64_t tick, const tum_writer *encoded, bool outlives_reset);
// Appends the events after tick `since`, or refuses if any may be missing. `tick` is the world's.
bool event_history_replay(const event_history *history, uint64_t since, uint64_t tick, event_queue *queue,
                          tum_fault *fault);
