#include "server/hosting/dirty_list.h"

#include <assert.h>

#include "server/hosting/session.h"

struct tum_dirty_list {
    _Alignas(64) pthread_mutex_t lock;
    tum_session *first, *last;
    tum_dirty_lists *all;
    uint64_t bit; // in `unwoken`
    void (*wake)(void *context);
    void *context;
};

tum_dirty_list *tum_dirty_list_create(tum_dirty_lists *all, void (*wake)(void *context), void *context) {
    assert(all->count < TUM_MAX_DIRTY_LISTS);
    tum_dirty_list *list = tum_alloc_aligned(sizeof *list);
    *list = (tum_dirty_list){.all = all, .bit = UINT64_C(1) << all->count, .wake = wake, .context = context};
    pthread_mutex_init(&list->lock, NULL);
    all->lists[all->count++] = list;
    return list;
}

void tum_dirty_lists_free(tum_dirty_lists *all) {
    for (uint32_t i = 0; i < all->count; i++) {
        tum_session *session = tum_dirty_list_take(all->lists[i]);
        while (session) {
            tum_session *next = session->next_dirty;
            tum_session_release(session);
            session = next;
        }
        pthread_mutex_destroy(&all->lists[i]->lock);
        free(all->lists[i]);
    }
}

void tum_dirty_list_add(tum_dirty_list *list, tum_session *session) {
    pthread_mutex_lock(&list->lock);
    session->next_dirty = NULL;
    if (list->first)
        list->last->next_dirty = session;
    else
        list->first = session;
    list->last = session;
    pthread_mutex_unlock(&list->lock);

    // Here and below, the plain load spares most calls a write to a cache line that all workers share.
    if (!(atomic_load(&list->all->unwoken) & list->bit)) atomic_fetch_or(&list->all->unwoken, list->bit);
}

void tum_dirty_lists_wake(tum_dirty_lists *all) {
    if (!atomic_load(&all->unwoken)) return;
    for (uint64_t bits = atomic_exchange(&all->unwoken, 0); bits; bits &= bits - 1) {
        const tum_dirty_list *list = all->lists[__builtin_ctzll(bits)];
        list->wake(list->context);
    }
}

tum_session *tum_dirty_list_take(tum_dirty_list *list) {
    pthread_mutex_lock(&list->lock);
    tum_session *first = list->first;
    list->first = NULL;
    pthread_mutex_unlock(&list->lock);
    return first;
}
