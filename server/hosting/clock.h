// Time, and a thread that rings alarms at absolute deadlines. The network loop's timers only count milliseconds.
#pragma once
#include <stdint.h>

#define TUM_MILLISECOND 1000000ull
#define TUM_SECOND 1000000000ull
#define TUM_NEVER UINT64_MAX

uint64_t tum_now_ns(void);
// Processor time that the calling thread has used.
uint64_t tum_thread_time_ns(void);

typedef struct tum_clock tum_clock;

// Lives in its owner's struct. Start from zero and `ring`.
typedef struct tum_alarm {
    void (*ring)(struct tum_alarm *alarm); // on the clock's thread; must be quick, and set no alarm
    uint64_t at_ns;
    struct tum_alarm *earlier, *later;
} tum_alarm;

tum_clock *tum_clock_create(void);
// No alarm rings after this, though they may still be set.
void tum_clock_stop(tum_clock *clock);
void tum_clock_destroy(tum_clock *clock);
// Replaces its earlier time. After TUM_NEVER the clock no longer touches it.
void tum_clock_set(tum_clock *clock, tum_alarm *alarm, uint64_t at_ns);
