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
