#include "core/shapes/sets.h"

#include <string.h>

uint32_t *tum_sets_create(uint32_t count) {
    uint32_t *sets = tum_alloc(count, sizeof *sets);
    for (uint32_t i = 0; i < count; i++) sets[i] = i;
    return sets;
}

uint32_t tum_sets_find(uint32_t *sets, uint32_t member) {
    while (sets[member] != member) member = sets[member] = sets[sets[member]];
    return member;
}

void tum_sets_join(uint32_t *sets, uint32_t a, uint32_t b) {
    a = tum_sets_find(sets, a);
    b = tum_sets_find(sets, b);
    if (a < b)
        sets[b] = a;
    else
        sets[a] = b;
}

uint32_t tum_table_first(tum_table *table, uint64_t key, uint32_t value) {
    uint32_t first = tum_table_find(table, key);
    if (first != TUM_NONE) return first;
    tum_table_add(table, key, value);
    return value;
}

void tum_rank_by(tum_ranking *ranking, double number, uint32_t item) {
    float rounded = (float)number;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    array_push(ranking, (tum_ranked){bits >> 31 ? ~bits : bits | 0x80000000u, item});
}
