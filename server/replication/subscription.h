// One client's subscription: what it asked for, and what it has been sent. Implements `subscribe`, `unsubscribe`, `ack`
// and `seq`.
#pragma once
#include "server/replication/budget.h"
#include "server/replication/event_queue.h"
#include "server/replication/pair_set.h"
#include "server/replication/partial_snapshot.h"
#include "server/replication/prediction.h"
#include "server/replication/quotas.h"
#include "server/replication/view.h"

struct tum_subscription {
    tum_subscriber *client;
    snapshot_stream *stream;
    uint32_t index_in_stream;
    subscription *next_of_player; // in the address book

    // What it asked for.
    bool has_bodies;
    bool packed;
    dv3 center;
    double radius; // 0: no area
    tum_id follow;
    uint32_t follow_index; // where that body was last found
    uint64_t window;       // 0: none
    tum_indices precise;   // ids, ascending
    uint32_t owner;        // in the state cache, or TUM_NONE
    bandwidth_budget budget;
    bool is_filtered;            // by an area or view_radius
    prediction_feed *prediction; // or NULL

    // What it has been sent.
    uint64_t synced; // the clock at its last snapshot; 0 until the one with `reset`
    uint64_t sent_seq;
    uint64_t sent_tick;
    uint64_t sent_data_version;
    uint64_t sent_messages; // for an admin: it waits for none of the first so many that players have sent
    client_view *view;      // or NULL
    uint32_t view_size;     // bodies, with those that wait for a later piece
    tum_indices removed;    // ids that it has yet to be told of

    // Events.
    event_queue events;
    uint64_t next_stream_event;  // counted as its stream's `cleared_events` is; it has copied those before
    bool gets_every_event;       // and not through its stream: even an end whose begin came before it subscribed
    uint32_t epoch;              // it gets no event of an earlier one
    pair_set open_pairs;         // if it is filtered: those whose begin it has
    bool check_pairs;            // some of those may be out of view
    uint64_t excess_event_bytes; // by which `events` is past its own allowance

    // Falling behind.
    uint64_t behind_since_ns;   // 0 unless its last snapshot was skipped
    uint64_t stalled_since_ns;  // 0 unless that was for its socket or its window
    uint64_t stalled_bytes;     // of its tables since then, beyond its own allowance
    bool is_too_large;          // they don't fit, so it is about to be closed
    uint32_t excused_snapshots; // see subscription_excuse_delay
    uint32_t gap_score;         // rises with each snapshot that follows a gap, and falls with the others
    uint32_t lagging_slots;     // not 0 while it has its own tracks for falling behind: its share of the allowance
    track_quota quota;          // for its view's own tracks

    // Of its last snapshot: see pieces.h.
    bool more;             // it left bodies for a later piece
    bool deferred;         // it had no room for all that had changed
    uint32_t next_update;  // the slot or block at which it then stopped
    uint64_t piece_bytes;  // that it could spend on bodies that enter
    uint64_t update_bytes; // that it spent on all else
    change_counters counters;
    change_counters complete_counters; // at the last snapshot that deferred nothing

    // Only with no view.
    uint32_t known_blocks; // it knows no body past these
    bool is_partial;       // it has `progress` for each of those, and can't share a section
    TUM_ARRAY(block_progress) progress;
    uint32_t next_piece; // the block at which its last piece ended

    // Valid during a frame that serves it.
    uint64_t max_update_bytes; // UINT64_MAX, unless memory is short
    uint64_t newcomer_bytes;   // spent on bodies that enter
    tum_indices piece;         // if it is partial: the blocks whose new bodies enter
    tum_writer *out;
    uint32_t section; // its index among the replicator's
    size_t written;
};

// The highest `seq` up to which all the client's commands have acted.
uint64_t subscriber_done_seq(const tum_replicator *replicator, tum_subscriber *client);
// Forgets all that the client has been told, so that its next snapshot has `reset`.
void subscription_restart(tum_replicator *replicator, subscription *sub);
void subscription_set_excess_event_bytes(tum_replicator *replicator, subscription *sub, uint64_t bytes);
// Whether it gets a body at full precision in any format: it owns the body, or listed it in `precise`.
bool subscription_is_precise(const state_cache *cache, const subscription *sub, uint32_t index);

// Players' messages or missed events may fill its socket through no fault of its own. So only a far higher limit on
// waiting events applies, until it has taken the snapshot that holds them and the few that can be written behind that.
static inline void subscription_excuse_delay(subscription *sub) { sub->excused_snapshots = 4; }

// With `bodies: false`, only to filter its events.
static inline bool subscription_reads_bodies(const subscription *sub) { return sub->has_bodies || sub->is_filtered; }

// Whether view_radius applies to it.
static inline bool subscription_is_confined(const tum_replication_settings *settings, const subscription *sub) {
    return sub->client->confined && settings->view_radius > 0;
}

static inline bool subscription_owns(const state_cache *cache, const subscription *sub, uint32_t index) {
    return sub->owner != TUM_NONE && cache->metadata.items[index].owner == sub->owner;
}

static inline bool subscription_wants_columns(const state_cache *cache, const subscription *sub, uint32_t index) {
    return !sub->packed || subscription_is_precise(cache, sub, index);
}

// Whether anything waits for it that the clock would not show.
static inline bool subscription_has_backlog(const subscription *sub) {
    return sub->more || sub->deferred || sub->budget.backlog || sub->removed.count || sub->events.count;
}

static inline bool subscription_wants_piece(const subscription *sub) {
    return !sub->synced || (sub->more && !sub->budget.backlog);
}

// How far a client with no view has got with the block that holds a body's index.
static inline block_progress subscription_progress_at(const subscription *sub, uint32_t index) {
    if (!sub->is_partial) return (block_progress){.entered = sub->synced, .synced = sub->synced};
    uint32_t block = index / BLOCK_BODIES;
    return block < sub->progress.count ? sub->progress.items[block] : (block_progress){0};
}
