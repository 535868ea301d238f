#include "server/commands/shape_cache.h"

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

#include "core/base/memory.h"

typedef struct {
    tum_shape_key key;
    tum_shape *shape;
} entry;

enum { RECENT_PRIMITIVES = 64 };

struct tum_shape_cache {
    pthread_mutex_t lock;
    TUM_ARRAY(entry) entries;
    entry recent[RECENT_PRIMITIVES]; // by key; these are too many and too cheap to keep them all
    json_t *places;                  // from a key's bytes to its index in `entries`
};

tum_shape_cache *tum_shape_cache_create(void) {
    tum_shape_cache *cache = tum_alloc(1, sizeof *cache);
    pthread_mutex_init(&cache->lock, NULL);
    cache->places = json_object();
    return cache;
}

void tum_shape_cache_destroy(tum_shape_cache *cache) {
    for (uint32_t i = 0; i < cache->entries.count; i++) tum_shape_release(cache->entries.items[i].shape);
    for (uint32_t i = 0; i < RECENT_PRIMITIVES; i++)
        if (cache->recent[i].shape) tum_shape_release(cache->recent[i].shape);
    array_free(&cache->entries);
    json_decref(cache->places);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static void mix(tum_shape_key *key, const void *data, size_t size) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(data, size, key->low);
    *key = (tum_shape_key){hash.low64 + key->high, hash.high64 ^ key->low};
}

tum_shape_key tum_shape_key_of(const tum_shape_def *def, const char *path) {
    double numbers[] = {def->type,    def->radius,    def->height,   def->size.x,  def->size.y,
                        def->size.z,  def->scale.x,   def->scale.y,  def->scale.z, def->count_x,
                        def->count_z, def->spacing_x, def->spacing_z};
    tum_shape_key key = {0};
    mix(&key, numbers, sizeof numbers);
    mix(&key, path, path ? strlen(path) : 0);
    mix(&key, def->points, def->point_count * sizeof *def->points);
    mix(&key, def->triangles, 3 * sizeof *def->triangles * def->triangle_count);
    mix(&key, def->heights, sizeof *def->heights * def->count_x * def->count_z);
    for (uint32_t i = 0; i < def->part_count; i++) {
        mix(&key, &def->parts[i].shape->hash, sizeof def->parts[i].shape->hash);
        mix(&key, &def->parts[i].pose, sizeof def->parts[i].pose);
    }
    return key;
}

static json_t *place_of(const tum_shape_cache *cache, tum_shape_key key) {
    return json_object_getn(cache->places, (const char *)&key, sizeof key);
}

tum_shape *tum_shape_cache_find(tum_shape_cache *cache, tum_shape_key key) {
    pthread_mutex_lock(&cache->lock);
    const entry *recent = &cache->recent[key.low % RECENT_PRIMITIVES];
    tum_shape *shape = recent->key.low == key.low && recent->key.high == key.high ? recent->shape : NULL;
    json_t *place = shape ? NULL : place_of(cache, key);
    if (place) shape = cache->entries.items[json_integer_value(place)].shape;
    if (shape) tum_shape_retain(shape);
    pthread_mutex_unlock(&cache->lock);
    return shape;
}

void tum_shape_cache_add(tum_shape_cache *cache, tum_shape_key key, tum_shape *shape) {
    pthread_mutex_lock(&cache->lock);
    if (!tum_is_cooked_type(shape->type)) {
        entry *recent = &cache->recent[key.low % RECENT_PRIMITIVES];
        if (recent->shape) tum_shape_release(recent->shape);
        *recent = (entry){key, tum_shape_retain(shape)};
    } else if (!place_of(cache, key)) {
        json_object_setn_new_nocheck(cache->places, (const char *)&key, sizeof key, json_integer(cache->entries.count));
        array_push(&cache->entries, (entry){key, tum_shape_retain(shape)});
    }
    pthread_mutex_unlock(&cache->lock);
}

void tum_shape_cache_sweep(tum_shape_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    // From the end, so that a compound goes before the parts that it was holding.
    for (uint32_t i = cache->entries.count; i-- > 0;) {
        entry unused = cache->entries.items[i];
        if (atomic_load(&unused.shape->references) > 1) continue;
        cache->entries.items[i] = cache->entries.items[--cache->entries.count];
        json_integer_set(place_of(cache, cache->entries.items[i].key), i);
        json_object_deln(cache->places, (const char *)&unused.key, sizeof unused.key);
        tum_shape_release(unused.shape);
    }
    pthread_mutex_unlock(&cache->lock);
}
