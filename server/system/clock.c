#include "server/system/clock.h"

#include <time.h>

static uint64_t read_clock(clockid_t id) {
    struct timespec time;
    clock_gettime(id, &time);
    return (uint64_t)time.tv_sec * TUM_SECOND + (uint64_t)time.tv_nsec;
}

uint64_t tum_now_ns(void) { return read_clock(CLOCK_MONOTONIC); }

uint64_t tum_thread_time_ns(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

void tum_sleep_a_millisecond(void) { nanosleep(&(struct timespec){.tv_nsec = TUM_MILLISECOND}, NULL); }
