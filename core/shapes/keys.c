#include "core/shapes/keys.h"

#include <assert.h>
#include <math.h>
#include <string.h>

uint32_t tum_table_find_or_add(tum_table *table, uint64_t key, uint32_t value) {
    uint32_t first = tum_table_find(table, key);
    if (first != TUM_NONE) return first;
    tum_table_add(table, key, value);
    return value;
}

void tum_rank_by(tum_ranking *ranking, double number, uint32_t item) {
    assert(!isnan(number)); // the sign of a NaN differs between processors
    float rounded = (float)number;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    // Flipping a negative float's bits, and a positive one's sign, gives integers in the same order.
    uint32_t rank = bits >> 31 ? ~bits : bits | 0x80000000u;
    array_push(ranking, (tum_ranked){.rank = rank, .item = item});
}
