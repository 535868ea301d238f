// A radix sort of indices by a 32-bit key, their rank.
#pragma once
#include "core/base/memory.h"

typedef struct {
    uint32_t rank, item;
} tum_ranked;

typedef TUM_ARRAY(tum_ranked) tum_ranking;

// Stable, and allocates nothing. `spare` is scratch space for `count` items.
void tum_sort_ranked(tum_ranked *items, tum_ranked *spare, uint32_t count);
// The same, with the array's own capacity, which it may grow, as the scratch space.
void tum_sort_ranking(tum_ranking *ranking);

// In a sorted ranking, how many have a rank of at most `rank`.
static inline uint32_t tum_count_ranked_up_to(const tum_ranking *sorted, uint32_t rank) {
    uint32_t low = 0;
    uint32_t high = sorted->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (sorted->items[middle].rank <= rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
