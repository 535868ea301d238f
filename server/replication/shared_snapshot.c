#include "server/replication/shared_snapshot.h"

#include <assert.h>

#include "server/replication/details.h"
#include "server/replication/frame.h"
#include "server/replication/message.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/state_cache.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"

// A smaller section is quicker to copy. A larger one would hold up a network loop, where workers can share the copying.
enum { MIN_SPLICE_BYTES = 512, MAX_SPLICE_BYTES = 256 << 10 };

static void list_edits(const state_cache *cache, uint64_t since, message_bodies *bodies) {
    for (uint32_t block = 0; cache->edited > since && block < cache->blocks.count; block++) {
        if (cache->blocks.items[block].edited <= since) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++) {
            const body_metadata *metadata = &cache->metadata.items[i];
            tum_id id = cache->bodies.items[i].state.id;
            if (id && metadata->entered > since) array_push(&bodies->entries, i);
            if (id && metadata->teleported > since && metadata->created <= since) array_push(&bodies->teleported, id);
        }
    }
}

static void list_columns(const state_cache *cache, uint64_t since, message_bodies *bodies) {
    for (uint32_t block = 0; block < cache->blocks.count; block++) {
        if (state_cache_block_changed(cache, block) <= since) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
            if (cache->bodies.items[i].state.id && cache->bodies.items[i].changed > since)
                array_push(&bodies->columns, i);
    }
}

static void list_details(const state_cache *cache, uint64_t since, uint64_t clock, message_bodies *bodies) {
    for (uint32_t block = 0; state_cache_has_details(cache, since) && block < cache->blocks.count; block++) {
        if (!state_cache_block_has_details(cache, block, since)) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
            if (cache->bodies.items[i].state.id && cache->bodies.items[i].changed > since)
                details_note(bodies, cache, i, since ? clock - since : 0);
    }
}

static void list_records(const stream_frame *frame, uint64_t since, tum_bin_builder *bin) {
    const state_cache *cache = &frame->replicator->cache;
    bool is_up_to_date = since && since == frame->stream->clock;
    for (uint32_t number = 0; number < cache->blocks.count; number++) {
        const track_block *block = frame->stream->tracks.blocks.items[number];
        assert(block);
        if (block->clock <= since) continue;
        for (uint32_t i = 0; i < BLOCK_BODIES; i++) {
            uint32_t index = number * BLOCK_BODIES + i;
            const track_record *record = &block->records[i];
            if (record->clock <= since) continue;
            if (is_up_to_date && tum_delta_length(record->delta))
                tum_bin_add_delta(bin, index, record->delta);
            else if (cache->bodies.items[index].state.id)
                tum_bin_add_key(bin, index, &block->tracks[i], &frame->packed);
        }
    }
}

// Key records of all that has changed, for a stream that has no memory for tracks.
static void list_untracked(const stream_frame *frame, uint64_t since, message_bodies *bodies) {
    const state_cache *cache = &frame->replicator->cache;
    tum_indices *changed = &bodies->columns; // borrowed, and left empty
    list_columns(cache, since < frame->replicator->requantised ? 0 : since, bodies);
    for (uint32_t i = 0; i < changed->count; i++) {
        uint32_t index = changed->items[i];
        tracks_add_untracked(&bodies->bin, index, &frame->packed, &cache->bodies.items[index].state);
    }
    changed->count = 0;
}

bool shared_snapshot_reserve(tum_replicator *replicator, subscription *sub) {
    for (sub->section = 0; sub->section < replicator->section_count; sub->section++) {
        const shared_section *section = &replicator->sections.items[sub->section];
        if (section->since == sub->synced && section->packed == sub->packed) return false;
    }

    if (replicator->section_count == replicator->sections.count) array_push(&replicator->sections, (shared_section){0});
    replicator->section_count++;
    shared_section *section = &replicator->sections.items[sub->section];
    *section = (shared_section){.since = sub->synced, .packed = sub->packed, .bytes = section->bytes};
    return true;
}

// For each client after the first.
static size_t share(shared_section *section) {
    size_t size = section->bytes.size;
    if (size < MIN_SPLICE_BYTES || size > MAX_SPLICE_BYTES) return size;
    if (!section->shared) section->shared = tum_shared_bytes_create(section->bytes.data, size);
    return 0;
}

size_t shared_snapshot_encode(const stream_frame *frame, subscription *sub) {
    tum_replicator *replicator = frame->replicator;
    shared_snapshot_reserve(replicator, sub);
    shared_section *section = &replicator->sections.items[sub->section];
    if (section->written) return share(section);

    message_bodies *bodies = &replicator->scratch[0].bodies;
    list_edits(&replicator->cache, section->since, bodies);
    list_details(&replicator->cache, section->since, frame->packed.clock, bodies);
    if (section->packed && frame->stream->quota.refused_bytes)
        list_untracked(frame, section->since, bodies);
    else if (section->packed)
        list_records(frame, section->since, &bodies->bin);
    else
        list_columns(&replicator->cache, section->since, bodies);

    section->bytes.size = 0;
    message out = {.writer = &section->bytes};
    message_put_bodies(&out, bodies, &replicator->cache, replicator->world, &frame->packed);
    section->keys = out.keys;
    section->written = true;
    return section->bytes.size;
}

// Keeps the memory of those that the next frame is likely to fill as far.
void shared_snapshot_release_all(tum_replicator *replicator) {
    enum { SMALL_BYTES = 65536, USUAL_SECTIONS = 2 };
    for (uint32_t i = 0; i < replicator->section_count; i++) {
        tum_shared_bytes_release(replicator->sections.items[i].shared);
        tum_writer *bytes = &replicator->sections.items[i].bytes;
        if (i >= USUAL_SECTIONS || bytes->capacity > SMALL_BYTES + 4 * bytes->size) tum_writer_free(bytes);
    }
    replicator->section_count = 0;
}

// The shared section has this body packed too, so its exact state must follow whenever that does, to override it.
static void add_exact(const stream_frame *frame, const subscription *sub, uint32_t index, tum_indices *columns) {
    bool has_record = frame->stream->quota.refused_bytes
                          ? sub->synced < frame->replicator->requantised
                          : tracks_record(&frame->stream->tracks, index)->clock > sub->synced;
    if (has_record || frame->replicator->cache.bodies.items[index].changed > sub->synced) array_push(columns, index);
}

void shared_snapshot_write(const stream_frame *frame, const subscription *sub, worker_scratch *scratch, message *out) {
    const tum_replicator *replicator = frame->replicator;
    const state_cache *cache = &replicator->cache;
    const shared_section *section = &replicator->sections.items[sub->section];
    assert(section->written && section->since == sub->synced);
    if (section->shared)
        sub->client->splice = tum_splice_make(out->writer, section->shared);
    else
        tum_put_raw(out->writer, section->bytes.data, section->bytes.size);
    out->keys += section->keys;
    if (!sub->packed) return;

    if (sub->owner != TUM_NONE) {
        const tum_indices *owned = &cache->owners.items[sub->owner].bodies;
        for (uint32_t i = 0; i < owned->count; i++) add_exact(frame, sub, owned->items[i], &scratch->bodies.columns);
    }
    tum_body_state state;
    for (uint32_t i = 0; i < sub->precise.count; i++)
        if (tum_body_read(replicator->world, sub->precise.items[i], &state) &&
            !subscription_owns(cache, sub, state.index))
            add_exact(frame, sub, state.index, &scratch->bodies.columns);
    message_put_bodies(out, &scratch->bodies, cache, replicator->world, &frame->packed);
}
