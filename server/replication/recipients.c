#include "server/replication/recipients.h"

#include <assert.h>

#include "server/replication/budget.h"
#include "server/replication/event_queue.h"
#include "server/replication/events.h"
#include "server/replication/pieces.h"
#include "server/replication/quotas.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/shared_snapshot.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/view.h"
#include "server/replication/visibility.h"

enum {
    MAX_EVENTS = 1 << 18, // that wait for one client
    // And for one whose delay is excused: room for a whole history and a whole backlog of messages besides.
    MAX_EXCUSED_EVENTS = 4 * MAX_EVENTS,
    // Through a short delay, a client's events may go past its own allowance of memory, and draw on one that its
    // world's clients share. Once it has stalled they may not.
    OWN_EVENT_BYTES = 192 << 10,
    SHARED_EVENT_BYTES = 4 << 20,
    LARGE_VIEW_BODIES = 4096, // in view, which makes a snapshot large
    // A packed client that follows a gap needs key records, several times the size of deltas, which would keep a slow
    // link behind for ever. After a few such gaps it gets tracks of its own, while the allowance for those lasts.
    GAP_WEIGHT = 4,
    LAGGING_GAP_SCORE = 10,
    MAX_GAP_SCORE = 100,
    MAX_LAGGING_SLOTS = 100000,
};
#define STALL_TIMEOUT_NS 2000000000u
#define EVENT_GRACE_NS 250000000u // before a skipped client's events are weighed at all

static uint32_t max_events(const subscription *sub) { return sub->excused_snapshots ? MAX_EXCUSED_EVENTS : MAX_EVENTS; }

static bool has_too_many_events(tum_replicator *replicator, subscription *sub, uint64_t behind_ns) {
    if (sub->events.count > max_events(sub)) return true;
    uint64_t bytes = behind_ns > EVENT_GRACE_NS && !sub->excused_snapshots ? event_queue_share_bytes(&sub->events) : 0;
    subscription_set_excess_event_bytes(replicator, sub, bytes > OWN_EVENT_BYTES ? bytes - OWN_EVENT_BYTES : 0);
    return sub->excess_event_bytes &&
           (behind_ns > STALL_TIMEOUT_NS || replicator->excess_event_bytes > SHARED_EVENT_BYTES);
}

static void skip(tum_replicator *replicator, subscription *sub, uint64_t now_ns) {
    replicator->totals.skipped++;
    events_copy_from_stream(sub);
    if (!sub->behind_since_ns) sub->behind_since_ns = now_ns;

    bool is_stalled = sub->stalled_since_ns && now_ns - sub->stalled_since_ns > STALL_TIMEOUT_NS;
    sub->is_too_large = !quotas_set_stalled(replicator, sub, is_stalled);
    if (!sub->is_too_large && !has_too_many_events(replicator, sub, now_ns - sub->behind_since_ns) &&
        !blocks_other_admins(replicator, sub, now_ns))
        return;
    subscription_set_excess_event_bytes(replicator, sub, 0);
    array_push(&replicator->to_close, sub);
}

static bool needs_snapshot(const tum_replicator *replicator, subscription *sub) {
    if (!replicator->settings.paused) return true;
    bool is_stale = sub->has_bodies ? sub->synced < replicator->last_change
                                    : !sub->synced || sub->sent_tick != tum_world_tick(replicator->world);
    return is_stale || subscription_has_backlog(sub) || sub->sent_data_version != replicator->data_version ||
           sub->sent_seq != subscriber_done_seq(replicator, sub->client) || events_waiting(sub);
}

static uint32_t bodies_in_view(tum_replicator *replicator, subscription *sub) {
    if (!sub->is_filtered) return replicator->cache.body_count;
    if (sub->view || sub->view_size) return sub->view_size;

    replicator_read_world(replicator);
    worker_scratch *scratch = &replicator->scratch[0];
    visibility_update_volume(&scratch->volume, replicator, sub);
    visibility_query(&scratch->volume, &replicator->cache.tree, &scratch->hits);
    sub->view_size = scratch->hits.count;
    return sub->view_size;
}

// Gives tracks of its own to a packed client that often misses frames, or takes them back.
static void update_lag(tum_replicator *replicator, subscription *sub) {
    if (!sub->packed || sub->budget.bytes_per_second || !sub->synced || sub->is_partial) return;
    if (!is_up_to_date(sub))
        sub->gap_score = u32_min(sub->gap_score + GAP_WEIGHT, MAX_GAP_SCORE);
    else if (sub->gap_score)
        sub->gap_score--;
    if (!sub->lagging_slots && sub->gap_score < LAGGING_GAP_SCORE) return;

    assert(replicator->lagging_slots >= sub->lagging_slots);
    replicator->lagging_slots -= sub->lagging_slots;
    uint32_t slots = bodies_in_view(replicator, sub) + 1;
    sub->lagging_slots = sub->gap_score && replicator->lagging_slots + slots <= MAX_LAGGING_SLOTS ? slots : 0;
    replicator->lagging_slots += sub->lagging_slots;
}

static bool is_catching_up(const subscription *sub) {
    if (!sub->has_bodies) return false;
    if (sub->synced && sub->budget.bytes_per_second) return sub->more && !sub->budget.backlog;
    return sub->more || !is_up_to_date(sub);
}

static bool gets_piece(tum_replicator *replicator, subscription *sub) {
    if (sub->synced) return sub->more;
    return bodies_in_view(replicator, sub) > replicator->memory.piece_bytes / COLUMN_BYTES;
}

// What a piece costs besides its newcomers, in bodies encoded. Looking through all in an area takes much less for each.
static uint32_t piece_overhead(tum_replicator *replicator, subscription *sub) {
    uint32_t known = sub->view ? sub->view->slots.count : sub->known_blocks * BLOCK_BODIES;
    uint32_t searched = sub->is_filtered ? bodies_in_view(replicator, sub) : 0;
    return u32_min(known, replicator->awake) / 4 + searched / 16;
}

// What joining or catching up costs, in bodies encoded. Bytes that another client's snapshot holds too are only copied.
static uint32_t catch_up_cost(tum_replicator *replicator, subscription *sub) {
    if (!is_catching_up(sub)) return 0;
    uint32_t bodies = bodies_in_view(replicator, sub);
    if (gets_piece(replicator, sub)) {
        uint32_t ranked = sub->budget.bytes_per_second ? bodies / 8 : 0;
        return (uint32_t)(pieces_next_bytes(replicator, sub) / COLUMN_BYTES) + ranked + piece_overhead(replicator, sub);
    }

    if (sub->synced && sub->lagging_slots) return 0;
    if (sub->is_filtered || sub->budget.bytes_per_second || shared_snapshot_reserve(replicator, sub)) return bodies;
    return bodies / (sub->synced && sub->packed ? 16 : 4);
}

// In bodies encoded; 0 unless it is large. After the first, clients of the whole world only copy its bytes.
static uint32_t large_snapshot_cost(tum_replicator *replicator, subscription *sub) {
    if (sub->client->admin || !sub->has_bodies || replicator->settings.paused) return 0;
    if (gets_piece(replicator, sub)) {
        uint32_t cost = piece_overhead(replicator, sub);
        return cost < LARGE_VIEW_BODIES ? 0 : cost;
    }
    uint32_t bodies = bodies_in_view(replicator, sub);
    if (bodies < LARGE_VIEW_BODIES) return 0;
    if (sub->is_filtered || sub->budget.bytes_per_second || !replicator->recipients.count) return bodies;
    return bodies / (sub->packed ? 64 : 4);
}

static bool window_is_full(const subscription *sub) {
    return sub->window && sub->client->number - sub->client->acknowledged >= sub->window;
}

// Returns NULL if its window or its socket is full.
static tum_writer *open_output(tum_replicator *replicator, subscription *sub, uint64_t now_ns) {
    tum_writer *out = window_is_full(sub) ? NULL : replicator->host.open(sub->client->connection);
    if (out)
        sub->stalled_since_ns = 0;
    else if (!sub->stalled_since_ns)
        sub->stalled_since_ns = now_ns;
    return out;
}

// Adds it to the recipients and charges its cost, unless a limit is in the way.
static bool try_to_serve(tum_replicator *replicator, subscription *sub, uint64_t now_ns) {
    tum_writer *out = open_output(replicator, sub, now_ns);
    if (!out || (sub->is_filtered && sub->has_bodies && !replicator_build_tree(replicator))) return false;
    if (sub->budget.bytes_per_second && !budget_refill(&sub->budget, sub->stream->rate, now_ns)) return false;
    if (is_catching_up(sub) && replicator->catch_up_credit <= 0) return false;

    uint32_t large_cost = large_snapshot_cost(replicator, sub);
    if (large_cost && (replicator->is_short_of_time || replicator->large_bodies >= MAX_LARGE_BODIES)) return false;
    if (!pieces_reserve_updates(replicator, sub, now_ns)) return false;
    if (sub->max_update_bytes != UINT64_MAX && sub->events.count > max_events(sub)) return false;

    sub->out = out;
    quotas_set_stalled(replicator, sub, false);
    replicator->large_bodies += large_cost;
    replicator->totals.large += large_cost > 0;
    subscription_set_excess_event_bytes(replicator, sub, 0);
    if (sub->has_bodies) replicator_read_world(replicator);
    update_lag(replicator, sub);
    replicator->catch_up_credit -= catch_up_cost(replicator, sub);
    sub->behind_since_ns = 0;
    array_push(&replicator->recipients, sub);
    return true;
}

// A client has left the cache since its last frame. It is three pointers deep, so it is fetched in three stages, this
// many clients apart.
enum { PREFETCH_STAGE = 4, PREFETCH_LEAD = 3 * PREFETCH_STAGE };

static bool is_in_stream(const snapshot_stream *stream, int64_t at) {
    return at >= 0 && at < stream->subscriptions.count;
}

PREFETCHER prefetch_ahead(const tum_replicator *replicator, const snapshot_stream *stream, int64_t at) {
    subscription *const *all = stream->subscriptions.items;
    int64_t near = at + PREFETCH_STAGE;
    int64_t middle = near + PREFETCH_STAGE;
    int64_t far = middle + PREFETCH_STAGE;
    if (is_in_stream(stream, far)) tum_prefetch(all[far], sizeof(subscription));
    if (is_in_stream(stream, middle)) tum_prefetch(all[middle]->client, sizeof(tum_subscriber));
    if (!is_in_stream(stream, near)) return;

    const tum_subscriber *client = all[near]->client;
    __builtin_prefetch(client->pending.items);
    if (replicator->host.prefetch) replicator->host.prefetch(client->connection);
}

bool choose_recipients(tum_replicator *replicator, snapshot_stream *stream, uint64_t now_ns, bool only_pieces) {
    uint32_t count = stream->subscriptions.count;
    assert(count > 0);
    replicator->recipients.count = 0;
    replicator->section_count = 0;

    bool waiting = false;
    uint32_t first = stream->first_served % count;
    for (int64_t lead = PREFETCH_LEAD; lead > 0; lead--) prefetch_ahead(replicator, stream, first - lead);
    for (uint32_t i = first; i < first + count; i++) {
        uint32_t at = i < count ? i : i - count;
        prefetch_ahead(replicator, stream, at);
        subscription *sub = stream->subscriptions.items[at];
        assert(sub->stream == stream && sub->index_in_stream == at);
        sub->out = NULL;
        if (!needs_snapshot(replicator, sub)) continue;
        if (only_pieces && !subscription_wants_piece(sub)) {
            events_copy_from_stream(sub);
            continue;
        }

        bool had_time_for_large = replicator->large_bodies < MAX_LARGE_BODIES;
        uint32_t congestion_rises = replicator->congestion_rises;
        if (!try_to_serve(replicator, sub, now_ns)) {
            skip(replicator, sub, now_ns);
            waiting |= !window_is_full(sub); // an `ack` sets off a publish of its own
            continue;
        }

        // The next frame starts after the client that used up the time or the memory.
        bool spent_credit = replicator->catch_up_credit <= 0 && is_catching_up(sub);
        bool spent_time_for_large = had_time_for_large && replicator->large_bodies >= MAX_LARGE_BODIES;
        if (spent_credit || spent_time_for_large || replicator->congestion_rises > congestion_rises)
            stream->first_served = at + 1;
    }
    return waiting;
}
