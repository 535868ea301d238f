// One worker's temporary lists, kept from frame to frame for their memory.
#pragma once
#include "server/replication/budget.h"
#include "server/replication/visibility.h"

struct worker_scratch {
    _Alignas(TUM_CACHE_LINE) view_volume volume;
    octree_hits hits;
    TUM_ARRAY(uint8_t) marks; // by body index; all zero between uses
    TUM_ARRAY(uint64_t) sorted;
    tum_indices selected;
    slot_heap by_priority, by_age;
    message_bodies bodies;
    tum_writer event;
    tum_writer delta; // of a partial state
};

void scratch_free(worker_scratch *scratch);
// Its `marks`, grown to cover the cache.
uint8_t *scratch_marks(worker_scratch *scratch, const state_cache *cache);

// Ascending.
void sort_keys(uint64_t *keys, uint32_t count);

// Positive floats sort as their bits do.
static inline uint32_t float_sort_key(float positive) {
    uint32_t bits;
    memcpy(&bits, &positive, sizeof bits);
    return bits;
}
