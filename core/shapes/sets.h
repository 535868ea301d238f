// Sorting, disjoint sets and a hash map, over indices.
#pragma once
#include <stdbool.h>

#include "core/base/memory.h"

#define TUM_NO_INDEX UINT32_MAX

// A key whose order is that of `major`, then of `minor`.
static inline uint64_t sort_key(uint32_t major, uint32_t minor) { return (uint64_t)major << 32 | minor; }
// Bits whose order is that of the number.
uint32_t tum_float_rank(float value);
void tum_sort_keys(uint64_t *keys, uint32_t count);

// The list 0, 1, 2 and so on: each index in a set of its own. Release with free().
uint32_t *tum_sets_create(uint32_t count);
// A set goes by its lowest member.
uint32_t tum_sets_find(uint32_t *sets, uint32_t member);
void tum_sets_join(uint32_t *sets, uint32_t a, uint32_t b);

// Zero is an empty map.
typedef struct {
    struct tum_map_slot *slots;
    uint32_t count, capacity;
} tum_map;

// The value kept for `key`, which starts as TUM_NO_INDEX. The address holds until the next call.
uint32_t *tum_map_at(tum_map *map, uint64_t key);
void tum_map_free(tum_map *map);
