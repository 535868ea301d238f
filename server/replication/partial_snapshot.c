#include "server/replication/partial_snapshot.h"

#include <assert.h>

#include "server/replication/details.h"
#include "server/replication/frame.h"
#include "server/replication/message.h"
#include "server/replication/pieces.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/state_cache.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"

void partial_snapshot_free(subscription *sub) {
    array_free(&sub->progress);
    array_free(&sub->piece);
    sub->is_partial = false;
    sub->next_piece = 0;
}

// An upper bound, in constant time.
static uint64_t bytes_created_since(const state_cache *cache, const subscription *sub) {
    uint64_t everything = cache->entry_bytes + (uint64_t)cache->body_count * COLUMN_BYTES;
    uint64_t created = cache->counters.created_bytes - sub->counters.created_bytes +
                       (cache->counters.created - sub->counters.created) * COLUMN_BYTES;
    return sub->synced && created < everything ? created : everything;
}

static uint64_t bytes_of_newcomers(const state_cache *cache, const subscription *sub, uint32_t block) {
    uint64_t entered = subscription_progress_at(sub, block * BLOCK_BODIES).entered;
    uint64_t bytes = 0;
    if (cache->blocks.items[block].edited <= entered) return 0;
    for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
        if (cache->bodies.items[i].state.id && cache->metadata.items[i].created > entered)
            bytes += newcomer_bytes(cache, i);
    return bytes;
}

// It goes on from where the last ended, so that bodies which keep coming and going in some blocks starve no other.
static void choose_piece(const state_cache *cache, subscription *sub, uint64_t max_bytes) {
    sub->more = false;
    sub->piece.count = 0;
    for (uint32_t i = 0; i < cache->blocks.count; i++) {
        uint32_t block = (sub->next_piece + i) % cache->blocks.count;
        uint64_t bytes = bytes_of_newcomers(cache, sub, block);
        if (bytes && sub->newcomer_bytes >= max_bytes) {
            sub->more = true;
            sub->next_piece = block;
            return;
        }
        sub->newcomer_bytes += bytes;
        while (sub->progress.count <= block) array_push(&sub->progress, (block_progress){0});
        array_push(&sub->piece, block);
    }
}

void partial_snapshot_prepare(tum_replicator *replicator, subscription *sub) {
    assert(!sub->view);
    const state_cache *cache = &replicator->cache;
    uint64_t waiting = sub->more ? UINT64_MAX : bytes_created_since(cache, sub);
    uint64_t max_bytes = pieces_reserve_newcomers(replicator, sub, waiting);

    if (!sub->is_partial) {
        if (max_bytes == waiting && sub->max_update_bytes == UINT64_MAX) {
            sub->known_blocks = cache->blocks.count;
            return;
        }
        sub->is_partial = true;
        for (uint32_t i = 0; i < sub->known_blocks; i++)
            array_push(&sub->progress, (block_progress){.entered = sub->synced, .synced = sub->synced});
    }
    choose_piece(cache, sub, max_bytes);
    sub->known_blocks = sub->progress.count;
}

typedef struct {
    const stream_frame *frame;
    const subscription *sub;
    const track_set *tracks; // or NULL
    message_bodies *bodies;
    uint64_t entry_bytes;
} block_writer;

// Returns whether the body has a record.
static bool add_record(const block_writer *writer, uint32_t index, uint64_t since, bool enters) {
    const stream_frame *frame = writer->frame;
    const cached_body *body = &frame->replicator->cache.bodies.items[index];
    if (!writer->tracks) {
        if (!enters && body->changed <= since && since >= frame->replicator->requantised) return false;
        tracks_add_untracked(&writer->bodies->bin, index, &frame->packed, &body->state);
        return true;
    }

    const track_record *record = tracks_record(writer->tracks, index);
    if (!enters && record->clock <= since) return false;
    if (!enters && since == frame->stream->clock && tum_delta_length(record->delta))
        tum_bin_add_delta(&writer->bodies->bin, index, record->delta);
    else
        tum_bin_add_key(&writer->bodies->bin, index, tracks_track(writer->tracks, index), &frame->packed);
    return true;
}

static bool has_changes(const block_writer *writer, uint32_t block, uint64_t since) {
    const tum_replicator *replicator = writer->frame->replicator;
    if (state_cache_block_changed(&replicator->cache, block) > since) return true;
    if (writer->tracks) return writer->tracks->blocks.items[block]->clock > since;
    return writer->sub->packed && since < replicator->requantised;
}

static void add_block(block_writer *writer, uint32_t block, block_progress progress, bool takes_newcomers) {
    const state_cache *cache = &writer->frame->replicator->cache;
    bool edited = cache->blocks.items[block].edited > progress.entered;
    bool has_details = state_cache_block_has_details(cache, block, progress.synced);
    for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++) {
        const cached_body *body = &cache->bodies.items[i];
        const body_metadata *metadata = &cache->metadata.items[i];
        if (!body->state.id) continue;
        bool is_new = edited && metadata->created > progress.entered;
        if (is_new && !takes_newcomers) continue;

        bool enters = is_new || (edited && metadata->entered > progress.synced);
        if (enters) {
            array_push(&writer->bodies->entries, i);
            writer->entry_bytes += metadata->entry_bytes;
        }
        if (edited && !is_new && metadata->teleported > progress.synced)
            array_push(&writer->bodies->teleported, body->state.id);

        if (enters || (has_details && body->changed > progress.synced))
            details_note(writer->bodies, cache, i, is_new ? 0 : writer->frame->packed.clock - progress.synced);

        bool has_record = writer->sub->packed && add_record(writer, i, progress.synced, enters);
        if ((enters || has_record || body->changed > progress.synced) &&
            subscription_wants_columns(cache, writer->sub, i))
            array_push(&writer->bodies->columns, i);
    }
}

void partial_snapshot_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out) {
    assert(sub->is_partial);
    assert(sub->progress.count <= frame->replicator->cache.blocks.count);

    const state_cache *cache = &frame->replicator->cache;
    block_writer writer = {.frame = frame, .sub = sub, .bodies = &scratch->bodies};
    if (sub->packed && !frame->stream->quota.refused_bytes) writer.tracks = &frame->stream->tracks;

    uint8_t *in_piece = scratch_marks(scratch, cache);
    for (uint32_t i = 0; i < sub->piece.count; i++) in_piece[sub->piece.items[i]] = 1;

    uint32_t first = sub->max_update_bytes == UINT64_MAX ? 0 : sub->next_update;
    uint64_t update_bytes = 0;
    sub->next_update = 0;
    sub->deferred = false;
    for (uint32_t block = 0; block < sub->progress.count; block++) {
        block_progress *progress = &sub->progress.items[block];
        bool has_newcomers = in_piece[block] && bytes_of_newcomers(cache, sub, block);
        bool has_updates = !has_newcomers && has_changes(&writer, block, progress->synced);
        bool is_full = update_bytes >= sub->max_update_bytes;
        if (has_updates && (block < first || is_full)) {
            if (is_full && !sub->next_update) sub->next_update = block;
            sub->deferred = true;
        } else {
            uint64_t before = pieces_pose_bytes(writer.bodies) + writer.entry_bytes;
            if (has_newcomers || has_updates) add_block(&writer, block, *progress, has_newcomers);
            if (has_updates) update_bytes += pieces_pose_bytes(writer.bodies) + writer.entry_bytes - before;
            progress->synced = frame->packed.clock;
            if (in_piece[block]) progress->entered = frame->packed.clock;
        }
        in_piece[block] = 0;
    }

    message_put_bodies(out, writer.bodies, cache, frame->replicator->world, &frame->packed);
    if (!sub->more && !sub->deferred) partial_snapshot_free(sub);
}
