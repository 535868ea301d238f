#include "server/hosting/kitchen.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/memory.h"

// Enough that one connection's mesh doesn't hold up another's; a connection has one job at a time.
enum { TRUSTED_COOKS = 16, OTHER_COOKS = 2 };
// Beside a busy worker, these get about a quarter and a thirtieth of its core.
enum { TRUSTED_NICENESS = 5, OTHER_NICENESS = 15 };

typedef struct {
    tum_kitchen *kitchen;
    tum_job *first, *last;
    uint32_t cooks, max_cooks;
    int niceness;
} station;

struct tum_kitchen {
    tum_memory_budget *memory;
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    station stations[2]; // by `trusted`
};

tum_kitchen *tum_kitchen_create(tum_memory_budget *memory) {
    tum_kitchen *kitchen = tum_alloc(1, sizeof *kitchen);
    kitchen->memory = memory;
    pthread_mutex_init(&kitchen->lock, NULL);
    pthread_cond_init(&kitchen->emptied, NULL);
    kitchen->stations[false] = (station){.kitchen = kitchen, .max_cooks = OTHER_COOKS, .niceness = OTHER_NICENESS};
    kitchen->stations[true] = (station){.kitchen = kitchen, .max_cooks = TRUSTED_COOKS, .niceness = TRUSTED_NICENESS};
    return kitchen;
}

void tum_kitchen_destroy(tum_kitchen *kitchen) {
    pthread_mutex_lock(&kitchen->lock);
    while (kitchen->stations[false].cooks || kitchen->stations[true].cooks)
        pthread_cond_wait(&kitchen->emptied, &kitchen->lock);
    pthread_mutex_unlock(&kitchen->lock);
    pthread_cond_destroy(&kitchen->emptied);
    pthread_mutex_destroy(&kitchen->lock);
    free(kitchen);
}

static void *cook(void *argument) {
    station *own = argument;
    tum_kitchen *kitchen = own->kitchen;
    setpriority(PRIO_PROCESS, (id_t)gettid(),
                getpriority(PRIO_PROCESS, 0) + own->niceness); // on Linux, of this thread alone
    pthread_mutex_lock(&kitchen->lock);
    for (tum_job *job; (job = own->first);) {
        own->first = job->next;
        pthread_mutex_unlock(&kitchen->lock);
        job->run(job);
        pthread_mutex_lock(&kitchen->lock);
    }
    own->cooks--;
    pthread_cond_signal(&kitchen->emptied);
    pthread_mutex_unlock(&kitchen->lock);
    return NULL;
}

// With the lock held. The budget's margin has room for the first thread's stack; without room for more, jobs queue.
static void start_cook(station *own) {
    enum { ROOM_BYTES = 128 << 20 }; // a stack takes 8 MiB, and stacks must not use up what the jobs need
    bool has_room = tum_has_memory(own->kitchen->memory, ROOM_BYTES, TUM_MEMORY_BRIEF, &(tum_fault){0});
    pthread_t thread;
    if ((has_room || !own->cooks) && pthread_create(&thread, NULL, cook, own) == 0) {
        pthread_detach(thread);
        own->cooks++;
    }
}

void tum_kitchen_post(tum_kitchen *kitchen, tum_job *job, bool trusted) {
    station *own = &kitchen->stations[trusted];
    job->next = NULL;
    pthread_mutex_lock(&kitchen->lock);
    *(own->first ? &own->last->next : &own->first) = job;
    own->last = job;
    if (own->cooks < own->max_cooks) start_cook(own);
    // If the system refuses a thread, as it does when memory is short, it is better to be slow than to stop.
    bool has_no_cook = !own->cooks;
    if (has_no_cook) own->first = NULL;
    pthread_mutex_unlock(&kitchen->lock);
    if (has_no_cook) job->run(job);
}
