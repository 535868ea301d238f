#include "clients/c/clock.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const double spacing_s = 0.04;  // between samples, so that a burst can't fill the window
static const double recent_s = 0.5;    // how far back to look for the least delayed sample
static const double coast_s = 1.5;     // how long to run on without news; pings come every second
static const double catch_up_s = 0.5;  // the render tick closes a gap over this long,
static const double max_stretch = 0.1; // at up to this much more or less than the true speed

void tum_clock_restart(tum_tick_clock *clock) {
    clock->count = 0;
    clock->rate = clock->nominal_rate;
    clock->drawn = (tum_clock_sample){0};
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median slope between samples half a window apart (Theil, 1950), which a few late arrivals can't move.
static void measure_rate(tum_tick_clock *clock) {
    const tum_clock_sample *samples = clock->samples;
    uint32_t half = clock->count / 2, apart = clock->count - half;
    if (!half || samples[clock->count - 1].time_s - samples[0].time_s < recent_s) return;
    double slopes[TUM_CLOCK_SAMPLES / 2];
    for (uint32_t i = 0; i < half; i++)
        slopes[i] = (samples[i + apart].tick - samples[i].tick) /
                    fmax(samples[i + apart].time_s - samples[i].time_s, spacing_s);
    qsort(slopes, half, sizeof *slopes, compare_numbers);
    clock->rate = slopes[half / 2];
}

// A long silence with too few ticks was a pause, and the samples before it say nothing of the pace since.
static bool follows_pause(const tum_tick_clock *clock, tum_clock_sample last, tum_clock_sample next) {
    double silence_s = next.time_s - last.time_s;
    return silence_s > recent_s && next.tick - last.tick < 0.5 * clock->rate * silence_s;
}

void tum_clock_hear(tum_tick_clock *clock, double now_s, double tick) {
    tum_clock_sample sample = {now_s, tick};
    if (clock->count) {
        tum_clock_sample *last = &clock->samples[clock->count - 1];
        if (tick < last->tick) return;
        bool stopped = tick == last->tick && now_s - last->time_s > recent_s,
             resumed = !clock->rate && tick > last->tick;
        if (stopped || resumed || follows_pause(clock, *last, sample)) {
            clock->count = 0;
            clock->rate = stopped ? 0 : clock->nominal_rate;
        } else if (now_s - clock->last_added_s < spacing_s) {
            if (tick - last->tick > clock->rate * (now_s - last->time_s)) *last = sample;
            return;
        } else if (tick == last->tick) {
            return;
        }
    }
    if (clock->count == TUM_CLOCK_SAMPLES)
        memmove(clock->samples, clock->samples + 1, --clock->count * sizeof *clock->samples);
    clock->samples[clock->count++] = sample;
    clock->last_added_s = now_s;
    measure_rate(clock);
}

void tum_clock_add_trip(tum_tick_clock *clock, double trip_s) {
    clock->trips_s[clock->trip_count++ % TUM_CLOCK_TRIPS] = trip_s;
}

double tum_clock_round_trip_s(const tum_tick_clock *clock) {
    double shortest = clock->trips_s[0];
    for (uint32_t i = 1; i < clock->trip_count && i < TUM_CLOCK_TRIPS; i++)
        shortest = fmin(shortest, clock->trips_s[i]);
    return shortest;
}

// The tick that would be arriving now over the quickest recent path. Delay only ever makes a sample look older.
static double arriving_tick(const tum_tick_clock *clock, double now_s) {
    if (!clock->count) return 0;
    double last_s = clock->samples[clock->count - 1].time_s, until_s = fmin(now_s, last_s + coast_s), tick = 0;
    for (uint32_t i = clock->count; i-- && clock->samples[i].time_s >= last_s - recent_s;)
        tick = fmax(tick, clock->samples[i].tick + clock->rate * (until_s - clock->samples[i].time_s));
    return tick;
}

double tum_clock_server_tick(const tum_tick_clock *clock, double now_s) {
    return arriving_tick(clock, now_s) + clock->rate * tum_clock_round_trip_s(clock) / 2;
}

double tum_clock_render_tick(tum_tick_clock *clock, double now_s, double delay_s, double newest_tick) {
    if (!clock->count) return newest_tick;
    double delay_ticks = clock->rate ? fmax(2, clock->rate * delay_s) : 0;
    double target = arriving_tick(clock, now_s) - delay_ticks, tick = target;
    if (clock->drawn.time_s) {
        double step = clock->rate * (now_s - clock->drawn.time_s), reach = clock->rate * catch_up_s;
        double gap = target - (clock->drawn.tick + step);
        if (gap < reach) tick = clock->drawn.tick + step * (1 + fmin(fmax(gap / reach, -max_stretch), max_stretch));
    }
    clock->drawn = (tum_clock_sample){now_s, fmin(fmax(tick, clock->drawn.tick), newest_tick)};
    return clock->drawn.tick;
}
