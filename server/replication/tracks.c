#include "server/replication/tracks.h"

#include <assert.h>

#include "server/replication/state_cache.h"

enum { BLOCKS_PER_ITEM = 64 };
_Static_assert((int)BLOCK_BODIES <= (int)TUM_MAX_TRACK_UPDATES, "a block is advanced in one call");

void tracks_free(track_set *set) {
    for (uint32_t i = 0; i < set->blocks.count; i++) free(set->blocks.items[i]);
    array_free(&set->blocks);
    *set = (track_set){0};
}

uint64_t tracks_bytes(const track_set *set) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < set->blocks.count; i++) bytes += set->blocks.items[i] ? sizeof(track_block) : 0;
    return bytes;
}

static void grow_to(track_set *set, uint32_t blocks) {
    while (set->blocks.count < blocks) array_push(&set->blocks, NULL);
}

static track_block *block_at(track_set *set, uint32_t number) {
    if (!set->blocks.items[number]) {
        set->blocks.items[number] = tum_alloc_aligned(sizeof(track_block));
        set->blocks.items[number]->has_newcomers = true;
    }
    return set->blocks.items[number];
}

void tracks_watch(track_set *set, uint32_t index) {
    grow_to(set, index / BLOCK_BODIES + 1);
    track_block *block = block_at(set, index / BLOCK_BODIES);
    block->watcher_total++;
    bool was_watched = block->watchers[index % BLOCK_BODIES] || index / BLOCK_BODIES < set->full_blocks;
    block->watchers[index % BLOCK_BODIES]++;
    if (was_watched) return;

    // Its track has not been kept up to date.
    block->tracks[index % BLOCK_BODIES].id = 0;
    block->has_newcomers = true;
}

void tracks_unwatch(track_set *set, uint32_t index) {
    assert(set->blocks.items[index / BLOCK_BODIES]->watchers[index % BLOCK_BODIES] > 0);
    track_block *block = set->blocks.items[index / BLOCK_BODIES];
    block->watchers[index % BLOCK_BODIES]--;
    block->watcher_total--;
}

void track_start(tum_track *track, const tum_packed_frame *frame, float tick_s, const tum_body_state *state) {
    v3 travel = v3_scale(state->velocity, tick_s);
    v3 turn = v3_scale(state->angular_velocity, tick_s);
    tum_track_start(track, frame, state->id, POSE_OF(state));
    tum_track_seed_velocity(track, frame, (float[]){travel.x, travel.y, travel.z}, (float[]){turn.x, turn.y, turn.z});
}

void tracks_add_untracked(tum_bin_builder *bin, uint32_t slot, const tum_packed_frame *frame,
                          const tum_body_state *state) {
    tum_track track;
    tum_track_start(&track, frame, state->id, POSE_OF(state));
    tum_bin_add_key(bin, slot, &track, frame);
}

typedef struct {
    track_set *set;
    const state_cache *cache;
    const tum_packed_frame *frame;
    float tick_s;
    uint64_t *short_deltas;
    bool restart_all;
    uint32_t old_full_blocks;
} advance_job;

static bool is_newly_full(const advance_job *job, uint32_t number) {
    return number >= job->old_full_blocks && number < job->set->full_blocks;
}

static void note_record(const advance_job *job, track_block *block, uint32_t index) {
    enum { WORD_BITS = 56, NOT_SHORT = 1 << 8 };
    track_record *record = &block->records[index % BLOCK_BODIES];
    uint32_t length = tum_delta_length(record->delta);
    job->short_deltas[index] = length && length <= WORD_BITS ? record->delta.low : NOT_SHORT;
    block->clock = job->frame->clock;
    record->clock = job->frame->clock;
}

// Blocks are allocated apart, so the hardware doesn't prefetch the next.
PREFETCHER prefetch_body(const advance_job *job, const track_block *block, uint32_t index) {
    __builtin_prefetch(&block->tracks[index % BLOCK_BODIES], 1);
    __builtin_prefetch(&block->tracks[index % BLOCK_BODIES].id, 1);
    __builtin_prefetch(&block->records[index % BLOCK_BODIES], 1);
    __builtin_prefetch(&job->cache->bodies.items[index].changed);
}

static void advance_block(const advance_job *job, uint32_t number) {
    const state_cache *cache = job->cache;
    const tum_packed_frame *frame = job->frame;
    track_block *block = block_at(job->set, number);
    uint64_t since = job->set->clock;
    bool restart_unwatched = is_newly_full(job, number);
    bool all_watched = number < job->set->full_blocks;
    bool edited = cache->blocks.items[number].edited > since;

    uint64_t watched = 0;
    for (uint32_t i = 0; i < BLOCK_BODIES; i++) watched |= (uint64_t)(all_watched | (block->watchers[i] > 0)) << i;

    tum_track_update moves[BLOCK_BODIES];
    uint8_t movers[BLOCK_BODIES];
    // A block in the next item belongs to another worker.
    bool has_next = number + 1 < job->set->blocks.count && (number + 1) % BLOCKS_PER_ITEM != 0;
    const track_block *next = has_next ? job->set->blocks.items[number + 1] : NULL;
    uint32_t count = 0;
    for (; watched; watched &= watched - 1) {
        uint32_t i = (uint32_t)__builtin_ctzll(watched);
        const cached_body *body = &cache->bodies.items[number * BLOCK_BODIES + i];
        const body_metadata *metadata = &cache->metadata.items[number * BLOCK_BODIES + i];
        tum_track *track = &block->tracks[i];
        track_record *record = &block->records[i];
        if (next) prefetch_body(job, next, (number + 1) * BLOCK_BODIES + i);
        if (!body->state.id) continue;

        if (track->id != body->state.id || job->restart_all || (restart_unwatched && !block->watchers[i]) ||
            (edited && (metadata->entered > since || metadata->teleported > since))) {
            track_start(track, frame, job->tick_s, &body->state);
            record->delta = (tum_delta){0};
            note_record(job, block, number * BLOCK_BODIES + i);
        } else if (body->changed > since) {
            movers[count] = (uint8_t)i;
            moves[count] = (tum_track_update){.track = track,
                                              .position = (const double *)&body->state.position,
                                              .rotation = (const float *)&body->state.rotation,
                                              .delta = &record->delta};
            count++;
        }
    }

    for (uint64_t made = tum_tracks_advance(moves, count, frame); made; made &= made - 1)
        note_record(job, block, number * BLOCK_BODIES + movers[__builtin_ctzll(made)]);
    block->has_newcomers = false;
}

static void advance_some(void *context, uint32_t item, uint32_t worker) {
    (void)worker;
    const advance_job *job = context;
    track_set *set = job->set;
    for (uint32_t i = item * BLOCKS_PER_ITEM; i < u32_min(set->blocks.count, (item + 1) * BLOCKS_PER_ITEM); i++) {
        track_block *block = set->blocks.items[i];
        if (block && block->watcher_total)
            memset(&job->short_deltas[i * BLOCK_BODIES], 0, BLOCK_BODIES * sizeof *job->short_deltas);
        if (i >= set->full_blocks && !(block && block->watcher_total)) {
            free(block);
            set->blocks.items[i] = NULL;
        } else if (!block || block->has_newcomers || job->restart_all || is_newly_full(job, i) ||
                   state_cache_block_changed(job->cache, i) > set->clock) {
            advance_block(job, i);
        }
    }
}

void tracks_advance(track_set *set, const state_cache *cache, const tum_packed_frame *frame, float tick_s,
                    uint32_t full_blocks, short_delta_table *short_deltas, tum_pool *pool) {
    assert(full_blocks <= cache->blocks.count);
    array_resize(short_deltas, cache->bodies.count);
    advance_job job = {.set = set,
                       .cache = cache,
                       .frame = frame,
                       .tick_s = tick_s,
                       .short_deltas = short_deltas->items,
                       .restart_all =
                           set->position_step != frame->position_step || set->rotation_bits != frame->rotation_bits,
                       .old_full_blocks = set->full_blocks};
    set->full_blocks = full_blocks;
    grow_to(set, full_blocks);
    tum_parallel_for(pool, (set->blocks.count + BLOCKS_PER_ITEM - 1) / BLOCKS_PER_ITEM, advance_some, &job);

    set->clock = frame->clock;
    set->position_step = frame->position_step;
    set->rotation_bits = frame->rotation_bits;
}
