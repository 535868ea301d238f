#include "server/hosting/clock.h"

#include <pthread.h>
#include <stdbool.h>
#include <time.h>

#include "core/base/memory.h"

struct tum_clock {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    tum_alarm ends; // of a ring in order of time; its own time is TUM_NEVER
    uint64_t sleeps_until_ns;
    bool is_stopping;
};

static uint64_t read_clock(clockid_t id) {
    struct timespec time;
    clock_gettime(id, &time);
    return (uint64_t)time.tv_sec * TUM_SECOND + (uint64_t)time.tv_nsec;
}

uint64_t tum_now_ns(void) { return read_clock(CLOCK_MONOTONIC); }
uint64_t tum_thread_time_ns(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

static void unlink_alarm(tum_alarm *alarm) {
    if (!alarm->later) return;
    alarm->earlier->later = alarm->later;
    alarm->later->earlier = alarm->earlier;
    alarm->earlier = alarm->later = NULL;
}

// A world sets its next alarm just after this one has rung. Waking when that one is likely to be due, in place of
// being woken to hear of it, halves the wake-ups of an idle server.
static void *keep_time(void *argument) {
    tum_clock *clock = argument;
    uint64_t last_due = 0, likely_next = 0;
    pthread_mutex_lock(&clock->lock);
    while (!clock->is_stopping) {
        uint64_t now = tum_now_ns();
        for (tum_alarm *first; (first = clock->ends.later)->at_ns <= now;) {
            if (first->at_ns > last_due) likely_next = 2 * first->at_ns - last_due;
            last_due = first->at_ns;
            unlink_alarm(first);
            first->ring(first);
        }
        uint64_t until = clock->ends.later->at_ns;
        if (likely_next > now && likely_next < until) until = likely_next;
        clock->sleeps_until_ns = until;
        if (until == TUM_NEVER)
            pthread_cond_wait(&clock->changed, &clock->lock);
        else
            pthread_cond_timedwait(&clock->changed, &clock->lock,
                                   &(struct timespec){(time_t)(until / TUM_SECOND), (long)(until % TUM_SECOND)});
    }
    pthread_mutex_unlock(&clock->lock);
    return NULL;
}

tum_clock *tum_clock_create(void) {
    tum_clock *clock = tum_alloc(1, sizeof *clock);
    clock->ends = (tum_alarm){.at_ns = TUM_NEVER, .earlier = &clock->ends, .later = &clock->ends};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&clock->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&clock->lock, NULL);
    if (pthread_create(&clock->thread, NULL, keep_time, clock) != 0) abort();
    return clock;
}

void tum_clock_stop(tum_clock *clock) {
    pthread_mutex_lock(&clock->lock);
    clock->is_stopping = true;
    pthread_cond_signal(&clock->changed);
    pthread_mutex_unlock(&clock->lock);
    pthread_join(clock->thread, NULL);
}

void tum_clock_destroy(tum_clock *clock) {
    pthread_cond_destroy(&clock->changed);
    pthread_mutex_destroy(&clock->lock);
    free(clock);
}

void tum_clock_set(tum_clock *clock, tum_alarm *alarm, uint64_t at_ns) {
    pthread_mutex_lock(&clock->lock);
    unlink_alarm(alarm);
    if (at_ns != TUM_NEVER) {
        tum_alarm *before = clock->ends.earlier; // most go at the end
        while (before != &clock->ends && before->at_ns > at_ns) before = before->earlier;
        *alarm = (tum_alarm){alarm->ring, at_ns, before, before->later};
        alarm->later->earlier = alarm;
        before->later = alarm;
        if (at_ns < clock->sleeps_until_ns) pthread_cond_signal(&clock->changed);
    }
    pthread_mutex_unlock(&clock->lock);
}
