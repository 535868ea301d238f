// Where contacts live. Each worker keeps a few spare, and trades them with a shared stock in batches.
#include <pthread.h>

#include "core/dynamics/contacts.h"

enum { BATCH = 32 };

_Static_assert(sizeof(tum_contact) == 192, "three cache lines");

typedef struct {
    _Alignas(64) tum_contact *spare[2 * BATCH];
    uint32_t count;
} pocket;

typedef struct tum_contact_store {
    pthread_mutex_t lock;
    TUM_ARRAY(tum_contact *) stock, blocks;
    uint32_t made;
    pocket *pockets;
} tum_contact_store;

tum_contact_store *tum_contact_store_create(uint32_t width) {
    tum_contact_store *store = tum_alloc(1, sizeof *store);
    pthread_mutex_init(&store->lock, NULL);
    store->pockets = tum_alloc_aligned(width * sizeof *store->pockets);
    return store;
}

void tum_contact_store_destroy(tum_contact_store *store) {
    for (uint32_t i = 0; i < store->blocks.count; i++) free(store->blocks.items[i]);
    array_free(&store->blocks);
    array_free(&store->stock);
    pthread_mutex_destroy(&store->lock);
    free(store->pockets);
    free(store);
}

static void refill(tum_contact_store *store, pocket *into) {
    pthread_mutex_lock(&store->lock);
    if (!store->stock.count) {
        uint32_t count = BATCH * (1 + store->made / BATCH);
        tum_contact *block = tum_alloc_lines(count * sizeof *block);
        array_push(&store->blocks, block);
        store->made += count;
        array_reserve(&store->stock, store->made);
        while (count--) array_push(&store->stock, &block[count]);
    }
    store->stock.count -= BATCH;
    memcpy(into->spare, store->stock.items + store->stock.count, BATCH * sizeof(tum_contact *));
    pthread_mutex_unlock(&store->lock);
    into->count = BATCH;
}

static void spill(tum_contact_store *store, pocket *from) {
    pthread_mutex_lock(&store->lock);
    while (from->count > BATCH) array_push(&store->stock, from->spare[--from->count]);
    pthread_mutex_unlock(&store->lock);
}

void tum_resize_contacts(const tum_sim *sim, tum_pair *pair, uint32_t count, uint32_t worker) {
    pocket *own = &sim->contact_store->pockets[worker];
    for (; pair->contact_count < count; pair->contact_count++) {
        if (!own->count) refill(sim->contact_store, own);
        tum_contact *added = own->spare[--own->count];
        added->next = pair->contacts;
        pair->contacts = added;
    }
    for (; pair->contacts && pair->contact_count > count; pair->contact_count--) {
        if (own->count == 2 * BATCH) spill(sim->contact_store, own);
        own->spare[own->count++] = pair->contacts;
        pair->contacts = pair->contact_count > 1 ? pair->contacts->next : NULL;
    }
}

void tum_clear_contacts(tum_sim *sim, tum_pair *pair) {
    sim->touching_pairs -= pair->contact_count > 0;
    tum_resize_contacts(sim, pair, 0, 0);
}
