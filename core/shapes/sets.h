// Disjoint sets of indices, and ways to key and rank them.
#pragma once
#include "core/base/ranked.h"
#include "core/base/table.h"

// The list 0, 1, 2 and so on: each index in a set of its own. Release with free().
uint32_t *tum_sets_create(uint32_t count);
// A set goes by its lowest member.
uint32_t tum_sets_find(uint32_t *sets, uint32_t member);
void tum_sets_join(uint32_t *sets, uint32_t a, uint32_t b);

static inline uint64_t key_of_two(uint32_t major, uint32_t minor) { return (uint64_t)major << 32 | minor; }
// The first value that was offered for `key`: this one, if the key is new.
uint32_t tum_table_first(tum_table *table, uint64_t key, uint32_t value);

// Adds an item that sorts by a number.
void tum_rank_by(tum_ranking *ranking, double number, uint32_t item);
