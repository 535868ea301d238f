// Sorting indices by a 32-bit rank, in linear time and with no allocation.
#pragma once
#include "core/base/memory.h"

typedef struct {
    uint32_t rank, item;
} tum_ranked;

typedef TUM_ARRAY(tum_ranked) tum_ranking;

// Stable. `spare` has room for `count`.
void tum_sort_ranked(tum_ranked *items, tum_ranked *spare, uint32_t count);
// The same, with the array's own spare capacity as the room.
void tum_sort_ranking(tum_ranking *ranking);

// In a sorted ranking, how many have a rank of at most `rank`.
static inline uint32_t tum_count_ranked_up_to(const tum_ranking *sorted, uint32_t rank) {
    uint32_t low = 0, high = sorted->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (sorted->items[middle].rank <= rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
