// A world's replicator: its clock, and what each step and each change sets off.
//
// After a step, changes are read into the state cache (state_cache.h) and events are queued (events.h). Subscriptions
// at one rate form a stream (stream.h). When a stream's frame is due, those that can take a snapshot are chosen
// (recipients.h), and one is written for each (frame.h, snapshot.h), in one of three ways:
//
//   shared_snapshot.h    It sees the whole world: a copy of bytes that are encoded once for many.
//   partial_snapshot.h   The same, while a large world is still arriving in pieces (pieces.h).
//   view_snapshot.h      It has an area, view_radius or a budget, and so a list of the bodies it knows (view.h).
//
// A client that predicts also gets partial states (prediction.h). Subscriptions with `bodies: false` have streams of
// their own, whose frames read no body.
#pragma once
#include "server/replication/addressed_events.h"
#include "server/replication/event_history.h"
#include "server/replication/events.h"
#include "server/replication/message_limits.h"
#include "server/replication/shared_snapshot.h"
#include "server/replication/tracks.h"

typedef struct snapshot_stream snapshot_stream;

struct tum_replicator {
    tum_world *world;
    tum_pool *pool;
    tum_replication_settings settings;
    tum_replication_host host;
    tum_replication_memory memory;
    tum_replication_totals totals;
    state_cache cache;
    TUM_ARRAY(snapshot_stream *) streams;
    uint32_t first_stream;   // round robin, so that the same streams aren't always the ones put off
    worker_scratch *scratch; // one for each worker

    uint64_t steps;      // unlike the tick, it never goes back
    uint64_t clock;      // rises with every step, and after a frame: see state_cache.h
    bool clock_is_early; // it has risen since the last step, and so need not for the next

    // Readings of the clock.
    uint64_t last_frame;
    uint64_t last_change; // a step counts as one
    uint64_t last_read;   // of the awake bodies
    uint64_t tree_used;   // when an area last needed the tree
    uint64_t requantised; // the first with the present precision

    bool is_dirty; // a step or new settings have yet to count as a change
    bool stepped_since_read;
    bool is_culling; // the last read was only of the bodies in `interest`
    interest_grid interest;

    // Limits on time.
    int64_t catch_up_credit; // bodies that may yet be encoded in this tick for clients that join or are behind
    uint64_t large_bodies;   // encoded for large snapshots in this publish
    bool is_short_of_time;
    bool has_worked_on_tree; // in this publish
    uint32_t awake;          // bodies, at this publish

    // Limits on memory. The first four are sums over all subscriptions and streams.
    uint32_t lagging_slots;
    uint64_t excess_event_bytes;
    uint64_t stalled_bytes;
    uint64_t track_bytes;
    _Atomic uint64_t unsent_bytes; // the host's, with those of this publish
    uint64_t congested_since_ns;   // 0 while there is room for snapshots of any size
    uint32_t congestion_rises;     // how often this publish has passed one of the thresholds in pieces.h

    uint32_t epoch; // rises with a subscription, so that it gets no earlier event
    bool epoch_has_events;
    pair_set open_pairs;
    event_history history;
    address_book addresses;
    message_limits messages;

    tum_writer data;       // the match state
    uint64_t data_version; // rises when that changes

    // Valid during one step or one frame.
    TUM_ARRAY(step_event) step_events;
    TUM_ARRAY(subscription *) recipients;
    TUM_ARRAY(subscription *) to_close; // as too slow
    TUM_ARRAY(uint64_t) sort_buffer;
    short_delta_table short_deltas;
    TUM_ARRAY(shared_section) sections; // those past `section_count` only keep their memory
    uint32_t section_count;
};

// The most bodies that one publish encodes for large snapshots.
enum { MAX_LARGE_BODIES = 1 << 20 };

// Brings the cache up to date with commands, at a clock that no snapshot has had.
void replicator_take_changes(tum_replicator *replicator);
// Then with steps, as far as any client can see.
void replicator_read_world(tum_replicator *replicator);
// Takes changes, and reads at once all that is unread of a large world, as it must to know what a player owns.
void replicator_load_world(tum_replicator *replicator);
// Builds some more of the tree, if need be. Returns whether areas can be searched yet.
bool replicator_build_tree(tum_replicator *replicator);

// Whether this tick has done all that it may for clients that are catching up, or for those with large views.
static inline bool replicator_work_is_spent(const tum_replicator *replicator) {
    return replicator->catch_up_credit <= 0 || replicator->large_bodies >= MAX_LARGE_BODIES;
}

// The `horizon` of a packed frame that follows the one at `clock`: see docs/snapshots.md.
static inline uint32_t horizon_since(const tum_replicator *replicator, uint64_t clock) {
    uint64_t gap = clock ? replicator->clock - clock : 4; // with no earlier frame, any will do
    return gap < TUM_PACKED_MAX_HORIZON ? (uint32_t)gap : TUM_PACKED_MAX_HORIZON;
}
