// Where contacts live, in two sizes. Each worker keeps a few spare, and trades them with a shared stock in batches.
#include <pthread.h>

#include "core/dynamics/contacts.h"

enum { BATCH = 32, SIZES = 2 };

_Static_assert(offsetof(tum_contact, points[1]) == 128 && sizeof(tum_contact) == 192, "whole cache lines");

typedef struct {
    _Alignas(64) tum_contact *spare[2 * BATCH];
    uint32_t count;
} pocket;

typedef struct {
    tum_contact *stock; // a list of those given back
    char *unused, *end; // of the newest block
    uint32_t made;
    pocket *pockets;
} shelf;

typedef struct tum_contact_store {
    pthread_mutex_t lock;
    TUM_ARRAY(char *) blocks;
    shelf shelves[SIZES]; // by `brief`
} tum_contact_store;

tum_contact_store *tum_contact_store_create(uint32_t width) {
    tum_contact_store *store = tum_alloc(1, sizeof *store);
    pthread_mutex_init(&store->lock, NULL);
    for (int i = 0; i < SIZES; i++) store->shelves[i].pockets = tum_alloc_aligned(width * sizeof(pocket));
    return store;
}

void tum_contact_store_destroy(tum_contact_store *store) {
    for (uint32_t i = 0; i < store->blocks.count; i++) free(store->blocks.items[i]);
    for (int i = 0; i < SIZES; i++) free(store->shelves[i].pockets);
    array_free(&store->blocks);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

static tum_contact *carve(tum_contact_store *store, bool brief) {
    shelf *from = &store->shelves[brief];
    size_t size = tum_contact_size(brief);
    if (from->unused == from->end) {
        uint32_t count = BATCH + from->made;
        from->made += count;
        array_push(&store->blocks, from->unused = tum_alloc_room(BATCH * size, count * size));
        from->end = from->unused + count * size;
    }
    from->unused += size;
    return (tum_contact *)(from->unused - size);
}

static void refill(tum_contact_store *store, bool brief, pocket *into) {
    shelf *from = &store->shelves[brief];
    pthread_mutex_lock(&store->lock);
    for (uint32_t i = into->count = BATCH; i-- > 0;) {
        into->spare[i] = from->stock ? from->stock : carve(store, brief);
        if (from->stock) from->stock = from->stock->next;
    }
    pthread_mutex_unlock(&store->lock);
}

static void spill(tum_contact_store *store, shelf *onto, pocket *from) {
    pthread_mutex_lock(&store->lock);
    while (from->count > BATCH) {
        tum_contact *contact = from->spare[--from->count];
        contact->next = onto->stock;
        onto->stock = contact;
    }
    pthread_mutex_unlock(&store->lock);
}

tum_contact *tum_new_contact(const tum_sim *sim, bool brief, uint32_t worker) {
    pocket *own = &sim->contact_store->shelves[brief].pockets[worker];
    if (!own->count) refill(sim->contact_store, brief, own);
    tum_contact *contact = own->spare[--own->count];
    contact->brief = brief;
    contact->next = NULL;
    return contact;
}

void tum_drop_contacts(const tum_sim *sim, tum_pair *pair, uint32_t worker) {
    for (; pair->contacts; pair->contacts = pair->contacts->next) {
        shelf *onto = &sim->contact_store->shelves[pair->contacts->brief];
        pocket *own = &onto->pockets[worker];
        if (own->count == 2 * BATCH) spill(sim->contact_store, onto, own);
        own->spare[own->count++] = pair->contacts;
    }
    pair->contact_count = 0;
}

void tum_clear_contacts(tum_sim *sim, tum_pair *pair) {
    sim->touching_pairs -= pair->contact_count > 0;
    tum_drop_contacts(sim, pair, 0);
}
