// Finding new pairs: each body whose fat AABB has changed queries the trees, in parallel.
#pragma once
#include "core/contacts/pairs.h"

enum { TUM_SEARCH_CHUNKS = 128 };

// One job's findings. Chunks are read in order, so the result doesn't depend on which thread did which.
typedef struct {
    _Alignas(64) TUM_ARRAY(struct tum_new_pair) found;
    tum_indices unfinished; // bodies that must search again in the next step
    uint32_t cut_short;     // how many searches reached the cap on pairs
    uint64_t bodies_tried;
    bool abandoned;               // a tree needs rebuilding first
    tum_ranking partners, paired; // scratch
} tum_search_chunk;

// Zero but for `pairs` is an empty one.
typedef struct {
    tum_pair_store *pairs;
    bool crowded;          // the last search was cut short
    uint64_t bodies_tried; // a measure of work, which is not saved

    // Within a step.
    tum_ranking buffered;    // the bodies that came from the move buffer, by id
    tum_indices searchers;   // those that were refitted, by slot, and then `buffered`
    tum_indices list_starts; // where each job that lists the refitted ones starts in `searchers`
    TUM_ARRAY(bool) alone;   // by body: it touches no other awake one. Empty unless most of those are searching.
    uint32_t chunk_count;
    tum_search_chunk chunks[TUM_SEARCH_CHUNKS];
} tum_pair_search;

void tum_pair_search_free(tum_pair_search *search);
void tum_find_pairs(tum_pair_search *search);
// After the narrow phase: clears `aabb_changed` on the bodies that the next update of bounds might not reach.
void tum_end_pair_search(tum_pair_search *search);
