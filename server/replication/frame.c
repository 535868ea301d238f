#include "server/replication/frame.h"

#include <assert.h>

#include "server/replication/partial_snapshot.h"
#include "server/replication/quotas.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/shared_snapshot.h"
#include "server/replication/snapshot.h"
#include "server/replication/state_cache.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"
#include "server/replication/view.h"

enum { BODIES_PER_ITEM = 8192 }; // of a parallel loop: about 200 microseconds

typedef struct {
    const stream_frame *frame;
    uint32_t recipients_per_item;
    void (*run)(const stream_frame *frame, subscription *sub, worker_scratch *scratch);
} recipient_loop;

static void run_some(void *context, uint32_t item, uint32_t worker) {
    const recipient_loop *loop = context;
    const tum_replicator *replicator = loop->frame->replicator;
    uint32_t end = u32_min(replicator->recipients.count, (item + 1) * loop->recipients_per_item);
    for (uint32_t i = item * loop->recipients_per_item; i < end; i++)
        loop->run(loop->frame, replicator->recipients.items[i], &replicator->scratch[worker]);
}

// `bodies` is about how many the loop will touch in all.
static void for_each_recipient(const stream_frame *frame, uint64_t bodies,
                               void (*run)(const stream_frame *frame, subscription *sub, worker_scratch *scratch)) {
    uint32_t count = frame->replicator->recipients.count;
    uint32_t items = (uint32_t)(bodies / BODIES_PER_ITEM) + 1;
    recipient_loop loop = {.frame = frame, .recipients_per_item = count / items + 1, .run = run};
    tum_parallel_for(frame->replicator->pool, (count + loop.recipients_per_item - 1) / loop.recipients_per_item,
                     run_some, &loop);
}

static void update_view(const stream_frame *frame, subscription *sub, worker_scratch *scratch) {
    if (sub->view) view_update(frame->replicator, sub, scratch);
}

static void advance_tracks(const stream_frame *frame) {
    tum_replicator *replicator = frame->replicator;
    snapshot_stream *stream = frame->stream;
    if (stream->quota.refused_bytes) return;
    uint32_t full_blocks = 0;
    for (uint32_t i = 0; i < stream->subscriptions.count; i++) {
        subscription *sub = stream->subscriptions.items[i];
        if (sub->packed) full_blocks = u32_max(full_blocks, sub->known_blocks);
        if (sub->view && sub->out)
            view_share_tracks(sub, sub->packed && !sub->budget.bytes_per_second && !sub->lagging_slots);
    }
    tracks_advance(&stream->tracks, &replicator->cache, &frame->packed, frame->tick_s, full_blocks,
                   &replicator->short_deltas, replicator->pool);
}

// Sorts the recipients in Morton order. Neighbours see many of the same bodies, which are then still in the CPU cache.
static void sort_by_position(tum_replicator *replicator) {
    enum { AXIS_BITS = 10, CELL_METRES = 16 };
    uint32_t count = replicator->recipients.count;
    array_resize(&replicator->sort_buffer, count);
    array_resize(&replicator->recipients, 2 * count); // the second half keeps the unsorted list
    subscription **subscriptions = replicator->recipients.items;
    for (uint32_t i = 0; i < count; i++) {
        dv3 at = dv3_scale(subscriptions[i]->center, 1.0 / CELL_METRES);
        uint64_t x = (uint64_t)(int64_t)at.x;
        uint64_t y = (uint64_t)(int64_t)at.y;
        uint64_t z = (uint64_t)(int64_t)at.z;
        uint64_t code = 0;
        for (uint32_t bit = 0; bit < AXIS_BITS; bit++)
            code |= ((x >> bit & 1) | (z >> bit & 1) << 1 | (y >> bit & 1) << 2) << 3 * bit;
        replicator->sort_buffer.items[i] = code << 32 | i;
        subscriptions[count + i] = subscriptions[i];
    }

    sort_keys(replicator->sort_buffer.items, count);
    for (uint32_t i = 0; i < count; i++)
        subscriptions[i] = subscriptions[count + (uint32_t)replicator->sort_buffer.items[i]];
    replicator->recipients.count = count;
}

static void count_snapshots(tum_replicator *replicator) {
    replicator->totals.snapshots += replicator->recipients.count;
    for (uint32_t i = 0; i < replicator->recipients.count; i++)
        replicator->totals.bytes += replicator->recipients.items[i]->written;
}

void frame_write(tum_replicator *replicator, snapshot_stream *stream) {
    assert(replicator->recipients.count > 0);
    assert(state_cache_is_loaded(&replicator->cache));

    // The cost of other work, in bodies encoded.
    enum { NEW_VIEW_BODIES = 500, PARTIAL_STATE_BODIES = 1000, ENVELOPE_BODIES = 8, COPIED_BYTES_PER_BODY = 256 };
    stream_frame frame = {.replicator = replicator,
                          .stream = stream,
                          .tick = tum_world_tick(replicator->world),
                          .tick_s = (float)(1 / tum_world_settings(replicator->world)->tick_rate)};
    frame.packed.clock = replicator->clock;
    frame.packed.horizon = horizon_since(replicator, stream->clock);
    tum_packed_set_precision(&frame.packed, replicator->settings.position_step, replicator->settings.rotation_bits);

    if (!stream->has_bodies) {
        for_each_recipient(&frame, (uint64_t)replicator->recipients.count * ENVELOPE_BODIES, snapshot_write);
        count_snapshots(replicator);
        return;
    }

    uint64_t viewed = 0;
    uint64_t copied = 0;
    for (uint32_t i = 0; i < replicator->recipients.count; i++) {
        subscription *sub = replicator->recipients.items[i];
        if (!sub->view && (sub->is_filtered || sub->budget.bytes_per_second || sub->lagging_slots))
            view_create(replicator, sub);
        if (sub->view)
            viewed += sub->synced ? sub->view_size + ENVELOPE_BODIES : NEW_VIEW_BODIES;
        else
            partial_snapshot_prepare(replicator, sub);
    }
    if (viewed > BODIES_PER_ITEM) sort_by_position(replicator);
    if (viewed) for_each_recipient(&frame, viewed, update_view);

    advance_tracks(&frame);
    for (uint32_t i = 0; i < replicator->recipients.count; i++) {
        subscription *sub = replicator->recipients.items[i];
        if (sub->is_partial)
            viewed += (sub->newcomer_bytes + sub->update_bytes) / COLUMN_BYTES;
        else if (!sub->view)
            copied += shared_snapshot_encode(&frame, sub);
        if (sub->prediction && prediction_is_due(&frame, sub)) {
            if (!frame.subsets) frame.subsets = tum_index_for_subsets(replicator->world);
            viewed += PARTIAL_STATE_BODIES;
        }
    }
    for_each_recipient(&frame, viewed + copied / COPIED_BYTES_PER_BODY, snapshot_write);
    tum_subset_index_free(frame.subsets);

    count_snapshots(replicator);
    // In a paused world, those who needed no snapshot have missed nothing.
    for (uint32_t i = 0; replicator->settings.paused && i < stream->subscriptions.count; i++) {
        subscription *sub = stream->subscriptions.items[i];
        if (is_up_to_date(sub) && sub->synced >= replicator->last_change && !subscription_has_backlog(sub))
            sub->synced = replicator->clock;
    }

    stream->clock = replicator->clock;
    replicator->last_frame = replicator->clock;
    shared_snapshot_release_all(replicator);
    quotas_update(replicator, stream);
}
