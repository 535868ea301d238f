#include "core/base/ranked.h"

#include <assert.h>
#include <stdbool.h>
#include <string.h>

enum { MOST_FOR_INSERTION_SORT = 48, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void insertion_sort(tum_ranked *items, uint32_t count) {
    for (uint32_t i = 1; i < count; i++) {
        tum_ranked moving = items[i];
        uint32_t at = i;
        for (; at > 0 && items[at - 1].rank > moving.rank; at--) items[at] = items[at - 1];
        items[at] = moving;
    }
}

// A radix sort, least significant digit first, which skips the digits that all ranks share.
void tum_sort_ranked(tum_ranked *items, tum_ranked *spare, uint32_t count) {
    if (count <= MOST_FOR_INSERTION_SORT) {
        insertion_sort(items, count);
        return;
    }

    assert(spare + count <= items || items + count <= spare);
    uint32_t varying_bits = 0;
    bool sorted = true;
    for (uint32_t i = 1; i < count; i++) {
        varying_bits |= items[i].rank ^ items[0].rank;
        sorted &= items[i - 1].rank <= items[i].rank;
    }
    if (sorted) return;

    tum_ranked *from = items;
    tum_ranked *to = spare;
    for (uint32_t shift = 0; shift < 32; shift += DIGIT_BITS) {
        if ((varying_bits >> shift) % DIGITS == 0) continue;

        uint32_t starts[DIGITS + 1] = {0};
        for (uint32_t i = 0; i < count; i++) starts[(from[i].rank >> shift) % DIGITS + 1]++;
        for (uint32_t digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
        for (uint32_t i = 0; i < count; i++) to[starts[(from[i].rank >> shift) % DIGITS]++] = from[i];

        tum_ranked *filled = to;
        to = from;
        from = filled;
    }
    if (from != items) memcpy(items, from, count * sizeof *items);
}

void tum_sort_ranking(tum_ranking *ranking) {
    if (ranking->count < 2) return;
    array_reserve(ranking, 2 * ranking->count);
    tum_sort_ranked(ranking->items, ranking->items + ranking->count, ranking->count);
}
