#include "server/hosting/timer.h"

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

#include "core/base/memory.h"
#include "core/base/pool.h"

struct tum_timer_thread {
    pthread_t id;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    tum_timer sentinel; // of a circular list in order of deadline; its own is TUM_NEVER
    uint64_t sleeps_until_ns;
    bool is_stopping;
};

static void unlink_timer(tum_timer *timer) {
    if (!timer->later) return;
    assert(timer->earlier->later == timer && timer->later->earlier == timer);
    timer->earlier->later = timer->later;
    timer->later->earlier = timer->earlier;
    timer->earlier = NULL;
    timer->later = NULL;
}

// With the lock held. It returns early if an earlier timer is set.
static void sleep_until(tum_timer_thread *thread, uint64_t until_ns) {
    thread->sleeps_until_ns = until_ns;
    if (until_ns == TUM_NEVER) {
        pthread_cond_wait(&thread->changed, &thread->lock);
        return;
    }
    struct timespec until = {.tv_sec = (time_t)(until_ns / TUM_SECOND), .tv_nsec = (long)(until_ns % TUM_SECOND)};
    pthread_cond_timedwait(&thread->changed, &thread->lock, &until);
}

// A world sets its timer again just after it has fired, and so after this thread has gone back to sleep. The thread
// predicts that deadline from the last two, and so need not be woken to hear of it. That halves the wake-ups of an
// idle server.
static void *run_timers(void *argument) {
    tum_timer_thread *thread = argument;
    uint64_t last_deadline_ns = 0;
    uint64_t predicted_ns = 0;

    pthread_mutex_lock(&thread->lock);
    while (!thread->is_stopping) {
        uint64_t now_ns = tum_now_ns();
        while (thread->sentinel.later->deadline_ns <= now_ns) {
            tum_timer *due = thread->sentinel.later;
            if (due->deadline_ns > last_deadline_ns) predicted_ns = 2 * due->deadline_ns - last_deadline_ns;
            last_deadline_ns = due->deadline_ns;
            unlink_timer(due);
            due->fire(due);
        }

        uint64_t until_ns = thread->sentinel.later->deadline_ns;
        if (predicted_ns > now_ns) until_ns = tum_min_ns(until_ns, predicted_ns);
        sleep_until(thread, until_ns);
    }
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

tum_timer_thread *tum_timer_thread_create(void) {
    tum_timer_thread *thread = tum_alloc(1, sizeof *thread);
    thread->sentinel = (tum_timer){.deadline_ns = TUM_NEVER, .earlier = &thread->sentinel, .later = &thread->sentinel};
    pthread_mutex_init(&thread->lock, NULL);

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&thread->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    thread->id = tum_start_thread(run_timers, thread);
    return thread;
}

void tum_timer_thread_stop(tum_timer_thread *thread) {
    pthread_mutex_lock(&thread->lock);
    thread->is_stopping = true;
    pthread_cond_signal(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
    pthread_join(thread->id, NULL);
}

void tum_timer_thread_destroy(tum_timer_thread *thread) {
    assert(thread->is_stopping);
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->lock);
    free(thread);
}

void tum_timer_set(tum_timer_thread *thread, tum_timer *timer, uint64_t deadline_ns) {
    assert(timer->fire);
    pthread_mutex_lock(&thread->lock);
    unlink_timer(timer);
    if (deadline_ns != TUM_NEVER) {
        tum_timer *before = thread->sentinel.earlier; // from the end, where most belong
        while (before != &thread->sentinel && before->deadline_ns > deadline_ns) before = before->earlier;

        timer->deadline_ns = deadline_ns;
        timer->earlier = before;
        timer->later = before->later;
        timer->later->earlier = timer;
        before->later = timer;
        if (deadline_ns < thread->sleeps_until_ns) pthread_cond_signal(&thread->changed);
    }
    pthread_mutex_unlock(&thread->lock);
}
