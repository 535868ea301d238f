#include "clients/predictor/shape_cache.h"

#include "core/cooking/cooking.h"

enum {
    // Past either of these, it keeps only the shapes of the last KEPT_STATES.
    MAX_SHAPES = 8192,
    MAX_BYTES = 64 << 20,
    KEPT_STATES = 64,
    MAX_WANTED = 2048,
    RETRY_STATES = 20, // after an answer, before the same name is asked for again
};

void tum_shape_cache_free(tum_shape_cache *cache) {
    for (uint32_t i = 0; i < cache->shapes.count; i++) tum_shape_release(cache->shapes.items[i].shape);
    for (uint32_t i = 0; i < cache->wanted.count; i++) free(cache->wanted.items[i].name);
    array_free(&cache->shapes);
    array_free(&cache->wanted);
    tum_table_free(&cache->by_hash);
}

static void evict_unused(tum_shape_cache *cache) {
    tum_table_clear(&cache->by_hash);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < cache->shapes.count; i++) {
        tum_cached_shape entry = cache->shapes.items[i];
        if (entry.used + KEPT_STATES < cache->states) {
            cache->size -= entry.size;
            tum_shape_release(entry.shape);
            continue;
        }
        tum_table_add(&cache->by_hash, entry.shape->hash, kept);
        cache->shapes.items[kept++] = entry;
    }
    cache->shapes.count = kept;
}

void tum_shape_cache_count_state(tum_shape_cache *cache) {
    cache->states++;
    if (cache->shapes.count > MAX_SHAPES || cache->size > MAX_BYTES) evict_unused(cache);

    uint32_t kept = 0;
    for (uint32_t i = 0; i < cache->wanted.count; i++) {
        tum_wanted_shape wanted = cache->wanted.items[i];
        if (wanted.answered && wanted.answered + RETRY_STATES < cache->states)
            free(wanted.name);
        else
            cache->wanted.items[kept++] = wanted;
    }
    cache->wanted.count = kept;
}

static tum_wanted_shape *find_wanted(const tum_shape_cache *cache, const char *name) {
    for (uint32_t i = 0; i < cache->wanted.count; i++)
        if (!strcmp(cache->wanted.items[i].name, name)) return &cache->wanted.items[i];
    return NULL;
}

tum_shape *tum_find_cached_shape(void *context, const char *name, uint64_t hash, bool solid) {
    tum_shape_cache *cache = context;
    uint32_t index = tum_table_find(&cache->by_hash, hash);
    // A mesh that was fetched while static has no convex pieces, and making them here would take seconds.
    if (index != TUM_NONE && (!solid || tum_shape_is_decomposed(cache->shapes.items[index].shape))) {
        cache->shapes.items[index].used = cache->states;
        return cache->shapes.items[index].shape;
    }
    if (!find_wanted(cache, name) && cache->wanted.count < MAX_WANTED)
        array_push(&cache->wanted, (tum_wanted_shape){.name = tum_copy_text(name)});
    return NULL;
}

const char *tum_next_wanted_shape(tum_shape_cache *cache) {
    for (uint32_t i = 0; i < cache->wanted.count; i++) {
        if (cache->wanted.items[i].is_asked) continue;
        cache->wanted.items[i].is_asked = true;
        return cache->wanted.items[i].name;
    }
    return NULL;
}

// Returns whether it is news.
static bool store(tum_shape_cache *cache, tum_shape *shape, size_t size) {
    tum_cached_shape entry = {.shape = shape, .size = size, .used = cache->states};
    uint32_t index = tum_table_find(&cache->by_hash, shape->hash);
    cache->size += size;
    if (index == TUM_NONE) {
        tum_table_add(&cache->by_hash, shape->hash, cache->shapes.count);
        array_push(&cache->shapes, entry);
        return true;
    }
    tum_cached_shape old = cache->shapes.items[index];
    bool has_gained_pieces = tum_shape_is_decomposed(shape) && !tum_shape_is_decomposed(old.shape);
    cache->shapes.items[index] = entry;
    cache->size -= old.size;
    tum_shape_release(old.shape);
    return has_gained_pieces;
}

// An answer that was no help holds the name back for a while. One that was may be followed at once by another, as when
// the next world has another shape of that name.
bool tum_cache_shape(tum_shape_cache *cache, const char *name, const uint8_t *cooked, size_t size, tum_error *error) {
    tum_archive archive = tum_archive_reader(cooked, size);
    tum_shape *shape = NULL;
    if (cooked) tum_shape_archive(&archive, &shape, false);
    bool is_news = shape && store(cache, shape, size);

    tum_wanted_shape *wanted = find_wanted(cache, name);
    if (wanted && is_news) {
        free(wanted->name);
        *wanted = cache->wanted.items[--cache->wanted.count];
    } else if (wanted) {
        wanted->answered = cache->states;
    }
    *error = archive.error;
    return tum_archive_ok(&archive);
}

bool tum_awaits_shapes(const tum_shape_cache *cache) {
    for (uint32_t i = 0; i < cache->wanted.count; i++)
        if (!cache->wanted.items[i].answered) return true;
    return false;
}
