// A track is the baseline from which a body's next packed pose is predicted: see docs/snapshots.md. These are the
// tracks that a stream's packed clients share, so that each body is encoded once for all who see it.
#pragma once
#include "protocol/packed_encoder.h"
#include "server/replication/state_cache.h"

// A body's latest record. Its delta serves only clients that had the stream's frame before that one.
typedef struct {
    _Alignas(32) uint64_t clock; // never across two cache lines
    tum_delta delta;
} track_record;

typedef struct {
    uint64_t clock; // of its latest record
    uint32_t watcher_total;
    bool has_newcomers;              // some track must start afresh
    uint32_t watchers[BLOCK_BODIES]; // how many views have each body
    track_record records[BLOCK_BODIES];
    tum_track tracks[BLOCK_BODIES]; // one with an id of 0 starts afresh
} track_block;

// Only watched bodies are kept up to date. Zero is an empty one.
typedef struct {
    TUM_ARRAY(track_block *) blocks; // NULL where nothing is watched
    uint32_t full_blocks;            // every body in this many blocks from the first is watched
    uint64_t clock;                  // of the last frame
    double position_step;
    uint32_t rotation_bits;
} track_set;

// One frame's records of the bodies in views, by index, small enough to stay in the cache: the low word of the delta;
// or 0 for no record; or a word with a length of 0 if the record must be looked up.
typedef TUM_ARRAY(uint64_t) short_delta_table;

void tracks_free(track_set *set);
void tracks_watch(track_set *set, uint32_t index);
void tracks_unwatch(track_set *set, uint32_t index);
uint64_t tracks_bytes(const track_set *set);
// Encodes what has changed since the last frame.
void tracks_advance(track_set *set, const state_cache *cache, const tum_packed_frame *frame, float tick_s,
                    uint32_t full_blocks, short_delta_table *short_deltas, tum_pool *pool);
// At the body's pose, expecting it to keep its velocities.
void track_start(tum_track *track, const tum_packed_frame *frame, float tick_s, const tum_body_state *state);
// A key record for a client whose tracks the server doesn't keep.
void tracks_add_untracked(tum_bin_builder *bin, uint32_t slot, const tum_packed_frame *frame,
                          const tum_body_state *state);

static inline const track_record *tracks_record(const track_set *set, uint32_t index) {
    return &set->blocks.items[index / BLOCK_BODIES]->records[index % BLOCK_BODIES];
}

static inline const tum_track *tracks_track(const track_set *set, uint32_t index) {
    return &set->blocks.items[index / BLOCK_BODIES]->tracks[index % BLOCK_BODIES];
}

// A body's pose, as the encoder takes it.
#define POSE_OF(state)                                                                                                 \
    (const double[]){(state)->position.x, (state)->position.y, (state)->position.z}, (const float[]) {                 \
        (state)->rotation.x, (state)->rotation.y, (state)->rotation.z, (state)->rotation.w                             \
    }
