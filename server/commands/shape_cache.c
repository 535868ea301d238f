#include "server/commands/shape_cache.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

#include "core/base/memory.h"
#include "core/base/table.h"

typedef struct {
    tum_shape_key key;
    tum_shape *shape;
} entry;

enum { RECENT_PRIMITIVES = 64 };

struct tum_shape_cache {
    pthread_mutex_t lock;
    TUM_ARRAY(entry) entries;
    entry recent[RECENT_PRIMITIVES]; // by key; these are too many and too cheap to keep them all
    tum_table index_by_key;          // from the low half of a key to its index in `entries`
};

tum_shape_cache *tum_shape_cache_create(void) {
    tum_shape_cache *cache = tum_alloc(1, sizeof *cache);
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void tum_shape_cache_destroy(tum_shape_cache *cache) {
    for (uint32_t i = 0; i < cache->entries.count; i++) tum_shape_release(cache->entries.items[i].shape);
    for (uint32_t i = 0; i < RECENT_PRIMITIVES; i++)
        if (cache->recent[i].shape) tum_shape_release(cache->recent[i].shape);
    array_free(&cache->entries);
    tum_table_free(&cache->index_by_key);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static void mix(tum_shape_key *key, const void *data, size_t size) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(data, size, key->low);
    *key = (tum_shape_key){.low = hash.low64 + key->high, .high = hash.high64 ^ key->low};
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
    mix(&key, def->materials, def->material_count * sizeof *def->materials);
    mix(&key, def->material_of, def->material_of_count);
    for (uint32_t i = 0; i < def->part_count; i++) {
        mix(&key, &def->parts[i].shape->hash, sizeof def->parts[i].shape->hash);
        mix(&key, &def->parts[i].pose, sizeof def->parts[i].pose);
    }
    return key;
}

static bool is_same_key(tum_shape_key a, tum_shape_key b) { return a.low == b.low && a.high == b.high; }

// With the lock held. Adds no reference.
static tum_shape *find_cooked(const tum_shape_cache *cache, tum_shape_key key) {
    FOR_EACH_MATCH(index, &cache->index_by_key, key.low) {
        if (is_same_key(cache->entries.items[index].key, key)) return cache->entries.items[index].shape;
    }
    return NULL;
}

tum_shape *tum_shape_cache_find(tum_shape_cache *cache, tum_shape_key key) {
    pthread_mutex_lock(&cache->lock);
    const entry *recent = &cache->recent[key.low % RECENT_PRIMITIVES];
    tum_shape *shape = is_same_key(recent->key, key) ? recent->shape : NULL;
    if (!shape) shape = find_cooked(cache, key);
    if (shape) tum_shape_retain(shape);
    pthread_mutex_unlock(&cache->lock);
    return shape;
}

void tum_shape_cache_add(tum_shape_cache *cache, tum_shape_key key, tum_shape *shape) {
    pthread_mutex_lock(&cache->lock);
    if (!tum_is_cooked_type(shape->type)) {
        entry *recent = &cache->recent[key.low % RECENT_PRIMITIVES];
        if (recent->shape) tum_shape_release(recent->shape);
        *recent = (entry){.key = key, .shape = tum_shape_retain(shape)};
    } else if (!find_cooked(cache, key)) {
        tum_table_add(&cache->index_by_key, key.low, cache->entries.count);
        array_push(&cache->entries, (entry){.key = key, .shape = tum_shape_retain(shape)});
    }
    pthread_mutex_unlock(&cache->lock);
}

// The last entry fills the gap.
static void remove_entry(tum_shape_cache *cache, uint32_t index) {
    assert(index < cache->entries.count);
    entry *entries = cache->entries.items;
    tum_table_remove(&cache->index_by_key, entries[index].key.low, index);
    tum_shape_release(entries[index].shape);

    uint32_t last = --cache->entries.count;
    if (index == last) return;
    tum_table_remove(&cache->index_by_key, entries[last].key.low, last);
    tum_table_add(&cache->index_by_key, entries[last].key.low, index);
    entries[index] = entries[last];
}

void tum_shape_cache_sweep(tum_shape_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    // From the end, so that a compound goes before the parts that it was holding.
    for (uint32_t i = cache->entries.count; i-- > 0;)
        if (atomic_load(&cache->entries.items[i].shape->references) == 1) remove_entry(cache, i);
    pthread_mutex_unlock(&cache->lock);
}
