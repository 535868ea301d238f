#include "server/net/pending.h"

#include <assert.h>
#include <stddef.h>
#include <sys/socket.h>

void tum_pending_init(tum_pending_list *list) {
    *list = (tum_pending_list){0};
    pthread_mutex_init(&list->lock, NULL);
    TAILQ_INIT(&list->sockets);
}

void tum_pending_free(tum_pending_list *list) {
    assert(!list->count);
    pthread_mutex_destroy(&list->lock);
}

// This and the next are called with the lock held.
static void unlist(tum_pending_list *list, tum_pending_socket *pending) {
    assert(pending->is_listed && list->count > 0);
    pending->is_listed = false;
    TAILQ_REMOVE(&list->sockets, pending, entry);
    list->count--;
}

static void evict(tum_pending_list *list, tum_pending_socket *pending) {
    unlist(list, pending);
    pending->was_evicted = true;
    shutdown(pending->socket, SHUT_RDWR);
}

void tum_pending_add(tum_pending_list *list, tum_pending_socket *pending, uint32_t max_count) {
    assert(max_count > 0);
    pthread_mutex_lock(&list->lock);
    while (list->count >= max_count) evict(list, TAILQ_FIRST(&list->sockets));
    pending->is_listed = true;
    TAILQ_INSERT_TAIL(&list->sockets, pending, entry);
    list->count++;
    pthread_mutex_unlock(&list->lock);
}

bool tum_pending_remove(tum_pending_list *list, tum_pending_socket *pending) {
    pthread_mutex_lock(&list->lock);
    if (pending->is_listed) unlist(list, pending);
    bool was_evicted = pending->was_evicted;
    pthread_mutex_unlock(&list->lock);
    return !was_evicted;
}

uint32_t tum_pending_evict_overdue(tum_pending_list *list, uint64_t now_ms) {
    pthread_mutex_lock(&list->lock);
    tum_pending_socket *pending = TAILQ_FIRST(&list->sockets);
    while (pending) {
        tum_pending_socket *next = TAILQ_NEXT(pending, entry);
        if (pending->deadline_ms <= now_ms) evict(list, pending);
        pending = next;
    }
    uint32_t count = list->count;
    pthread_mutex_unlock(&list->lock);
    return count;
}
