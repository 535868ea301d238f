// A listener's pending sockets: those that have yet to finish a TLS or WebSocket handshake, and those that speak plain
// HTTP. They are on many loops, but are limited together. Safe from any thread.
//
// To *evict* one is to shut it down, which its own loop sees as the end of the stream, and so closes it. A socket
// leaves the list before it is closed, so no other can have taken its number.
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

typedef struct tum_pending_socket {
    TAILQ_ENTRY(tum_pending_socket) entry;
    _Atomic uint64_t deadline_ms; // by uv_now; its loop may change it at any time
    int socket;
    bool is_listed;
    bool was_evicted;
} tum_pending_socket;

typedef struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(, tum_pending_socket) sockets; // oldest first
    uint32_t count;
} tum_pending_list;

void tum_pending_init(tum_pending_list *list);
void tum_pending_free(tum_pending_list *list);

// Evicts the oldest, as far as is needed to keep within `max_count`.
void tum_pending_add(tum_pending_list *list, tum_pending_socket *pending, uint32_t max_count);
// Takes it out, if it is in. Returns false if it was evicted.
bool tum_pending_remove(tum_pending_list *list, tum_pending_socket *pending);
// Evicts those whose deadline has come, and returns how many are left.
uint32_t tum_pending_evict_overdue(tum_pending_list *list, uint64_t now_ms);
