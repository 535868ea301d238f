// Keys for hash tables and for sorting.
#pragma once
#include "core/base/ranked.h"
#include "core/base/table.h"

static inline uint64_t pair_key(uint32_t major, uint32_t minor) { return (uint64_t)major << 32 | minor; }
// The first value that was offered for `key`: this one, if the key is new.
uint32_t tum_table_find_or_add(tum_table *table, uint64_t key, uint32_t value);

// Adds an item that sorts by a number, rounded to a float. Ties keep their order.
void tum_rank_by(tum_ranking *ranking, double number, uint32_t item);
