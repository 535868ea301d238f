// A set of the contacts and overlaps that have begun and not ended.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/world/world.h"

typedef struct {
    tum_id a, b;
    uint32_t index_a, index_b; // in the state cache
    uint32_t epoch;            // of its begin
    tum_event_type end;        // of the event that will end it
} open_pair;

// Zero is an empty one.
typedef struct {
    TUM_ARRAY(open_pair) list;
    tum_table index_by_key;
} pair_set;

// The same for either order of the bodies.
static inline uint64_t pair_key(tum_id a, tum_id b) { return (uint64_t)u32_min(a, b) << 32 | u32_max(a, b); }
void pair_set_add(pair_set *set, open_pair pair);
// The index in the list of the pair that an event ends, or TUM_NONE.
uint32_t pair_set_find(const pair_set *set, const tum_event *end);
// The last pair takes its place.
void pair_set_remove(pair_set *set, uint32_t index);
void pair_set_free(pair_set *set);
