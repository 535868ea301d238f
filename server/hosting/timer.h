// Timers with absolute deadlines, fired by a thread of their own. libuv's timers count only whole milliseconds.
#pragma once
#include "server/system/clock.h"

typedef struct tum_timer_thread tum_timer_thread;

// Lives in its owner's struct. Start from zero and `fire`.
typedef struct tum_timer {
    void (*fire)(struct tum_timer *timer); // on the timer thread; must be quick, and set no timer
    uint64_t deadline_ns;
    struct tum_timer *earlier, *later; // NULL unless it is set
} tum_timer;

tum_timer_thread *tum_timer_thread_create(void);
// No timer fires after this, though they may still be set.
void tum_timer_thread_stop(tum_timer_thread *thread);
void tum_timer_thread_destroy(tum_timer_thread *thread);

// Replaces its deadline. After TUM_NEVER the thread no longer touches it.
void tum_timer_set(tum_timer_thread *thread, tum_timer *timer, uint64_t deadline_ns);
