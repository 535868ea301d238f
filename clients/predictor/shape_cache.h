// The cooked shapes that a predictor has fetched, and those that it wants. They are known by their hashes, so they last
// from one world or connection to the next.
#pragma once
#include "core/base/table.h"
#include "core/world/subset.h"

typedef struct {
    tum_shape *shape;
    size_t size;   // of its archive
    uint64_t used; // the last state that had it
} tum_cached_shape;

typedef struct {
    char *name;
    bool is_asked;
    uint64_t answered; // the state at which the server answered, or 0
} tum_wanted_shape;

// Zero is an empty one.
typedef struct {
    TUM_ARRAY(tum_cached_shape) shapes;
    tum_table by_hash;
    size_t size; // of all
    TUM_ARRAY(tum_wanted_shape) wanted;
    uint64_t states; // so far
} tum_shape_cache;

void tum_shape_cache_free(tum_shape_cache *cache);
// For each state that comes. A large cache forgets the shapes that have gone unused.
void tum_shape_cache_count_state(tum_shape_cache *cache);

// A tum_shape_finder, which notes the shapes that it lacks.
tum_shape *tum_find_cached_shape(void *context, const char *name, uint64_t hash, bool solid);
// These two are as in predictor.h.
const char *tum_next_wanted_shape(tum_shape_cache *cache);
bool tum_cache_shape(tum_shape_cache *cache, const char *name, const uint8_t *cooked, size_t size, tum_error *error);
// Whether any that it wants has yet to be answered.
bool tum_awaits_shapes(const tum_shape_cache *cache);
