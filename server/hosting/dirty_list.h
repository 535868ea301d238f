// A session is dirty when it has output, or a change of status, that its network loop has yet to collect. Each loop has
// a list of those. Safe from any thread.
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

enum { TUM_MAX_DIRTY_LISTS = 64 }; // the bits of `unwoken`

typedef struct tum_session tum_session;
typedef struct tum_dirty_list tum_dirty_list;

// All of a host's. Zero is an empty one.
typedef struct {
    tum_dirty_list *lists[TUM_MAX_DIRTY_LISTS];
    uint32_t count;
    _Atomic uint64_t unwoken; // a bit for each list that has gained a session since its loop was last woken
} tum_dirty_lists;

// From one thread at a time. `wake` is called from any thread, until tum_dirty_lists_free.
tum_dirty_list *tum_dirty_list_create(tum_dirty_lists *all, void (*wake)(void *context), void *context);
// Releases the sessions that are still listed.
void tum_dirty_lists_free(tum_dirty_lists *all);

// Takes over a reference. It wakes nothing, so that a worker can wake a loop once for many sessions.
void tum_dirty_list_add(tum_dirty_list *list, tum_session *session);
// Wakes the loops whose lists have grown.
void tum_dirty_lists_wake(tum_dirty_lists *all);
// A list through `next_dirty`. Each comes with a reference. Read `next_dirty` before calling tum_session_collect.
tum_session *tum_dirty_list_take(tum_dirty_list *list);
