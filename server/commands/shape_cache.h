// Cooked shapes by definition, so that bodies and worlds share them. Safe from any thread.
#pragma once
#include "core/cooking/cooking.h"

typedef struct tum_shape_cache tum_shape_cache;

// A 128-bit hash of a definition.
typedef struct {
    uint64_t low, high;
} tum_shape_key;

// The types that take a while to make: all but the primitives.
static inline bool tum_is_cooked_type(tum_shape_type type) {
    return TUM_SHAPE_KINDS[type].composite || type == TUM_HULL;
}

tum_shape_cache *tum_shape_cache_create(void);
void tum_shape_cache_destroy(tum_shape_cache *cache);

// `path` is the file that stands in for the definition's lists, or NULL.
tum_shape_key tum_shape_key_of(const tum_shape_def *def, const char *path);
// Gives the caller a reference, or NULL.
tum_shape *tum_shape_cache_find(tum_shape_cache *cache, tum_shape_key key);
void tum_shape_cache_add(tum_shape_cache *cache, tum_shape_key key, tum_shape *shape);
// Frees the shapes that nothing else uses.
void tum_shape_cache_sweep(tum_shape_cache *cache);
