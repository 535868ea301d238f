// A free-list allocator for the two sizes of contact. Each worker caches a few, and trades them with the shared free
// list in batches, so the lock is seldom taken.
#include <assert.h>
#include <pthread.h>

#include "core/contacts/contact.h"

enum { BATCH = 32, SIZE_CLASSES = 2 };

_Static_assert(offsetof(tum_contact, points[1]) == 2 * TUM_CACHE_LINE, "a compact contact is whole cache lines");
_Static_assert(sizeof(tum_contact) == 3 * TUM_CACHE_LINE, "and so is a full one");

typedef struct {
    _Alignas(64) tum_contact *spare[2 * BATCH];
    uint32_t count;
} worker_cache;

typedef struct {
    tum_contact *free_list;
    char *unused, *end; // of the newest block
    uint32_t capacity;  // of all its blocks
    worker_cache *caches;
} size_class;

struct tum_contact_pool {
    pthread_mutex_t lock; // over all but the caches
    TUM_ARRAY(char *) blocks;
    size_class classes[SIZE_CLASSES]; // by `is_compact`
};

tum_contact_pool *tum_contact_pool_create(uint32_t width) {
    tum_contact_pool *pool = tum_alloc(1, sizeof *pool);
    pthread_mutex_init(&pool->lock, NULL);
    for (int i = 0; i < SIZE_CLASSES; i++) pool->classes[i].caches = tum_alloc_aligned(width * sizeof(worker_cache));
    return pool;
}

void tum_contact_pool_destroy(tum_contact_pool *pool) {
    for (uint32_t i = 0; i < pool->blocks.count; i++) free(pool->blocks.items[i]);
    for (int i = 0; i < SIZE_CLASSES; i++) free(pool->classes[i].caches);
    array_free(&pool->blocks);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

// Each new block is as large as all before it.
static tum_contact *take_unused(tum_contact_pool *pool, bool is_compact) {
    size_class *sized = &pool->classes[is_compact];
    size_t size = tum_contact_bytes(is_compact);
    if (sized->unused == sized->end) {
        uint32_t count = BATCH + sized->capacity;
        sized->capacity += count;
        sized->unused = tum_alloc_reserved(BATCH * size, count * size);
        sized->end = sized->unused + count * size;
        array_push(&pool->blocks, sized->unused);
    }
    sized->unused += size;
    return (tum_contact *)(sized->unused - size);
}

// From the back, so that they are handed out in the order of their addresses.
static void refill(tum_contact_pool *pool, bool is_compact, worker_cache *cache) {
    size_class *sized = &pool->classes[is_compact];
    assert(!cache->count);
    pthread_mutex_lock(&pool->lock);
    cache->count = BATCH;
    for (uint32_t i = BATCH; i-- > 0;) {
        cache->spare[i] = sized->free_list ? sized->free_list : take_unused(pool, is_compact);
        if (sized->free_list) sized->free_list = sized->free_list->next;
    }
    pthread_mutex_unlock(&pool->lock);
}

static void spill(tum_contact_pool *pool, size_class *sized, worker_cache *cache) {
    pthread_mutex_lock(&pool->lock);
    while (cache->count > BATCH) {
        tum_contact *contact = cache->spare[--cache->count];
        contact->next = sized->free_list;
        sized->free_list = contact;
    }
    pthread_mutex_unlock(&pool->lock);
}

tum_contact *tum_allocate_contact(tum_contact_pool *pool, bool is_compact, uint32_t worker) {
    worker_cache *cache = &pool->classes[is_compact].caches[worker];
    if (!cache->count) refill(pool, is_compact, cache);
    tum_contact *contact = cache->spare[--cache->count];
    contact->is_compact = is_compact;
    contact->next = NULL;
    return contact;
}

void tum_free_contacts(tum_contact_pool *pool, tum_contact *first, uint32_t worker) {
    for (tum_contact *contact = first; contact; contact = contact->next) {
        size_class *sized = &pool->classes[contact->is_compact];
        worker_cache *cache = &sized->caches[worker];
        if (cache->count == TUM_COUNT_OF(cache->spare)) spill(pool, sized, cache);
        cache->spare[cache->count++] = contact;
    }
}
