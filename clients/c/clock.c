#include "clients/c/clock.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const double spacing_s = 0.04;          // between samples, so that a burst can't fill the window
static const double recent_s = 0.5;            // how far back to look for the least delayed sample
static const double max_extrapolation_s = 1.5; // past the last sample; pings give one every second
static const double catch_up_s = 0.5;          // the render tick closes a gap over this long,
static const double max_stretch = 0.1;         // at up to this much more or less than the true speed

void tum_clock_restart(tum_tick_clock *clock) {
    clock->count = 0;
    clock->rate = clock->nominal_rate;
    clock->rendered = (tum_clock_sample){0};
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median slope between samples half a window apart (Theil, 1950), which a few late arrivals can't move.
static void measure_rate(tum_tick_clock *clock) {
    assert(clock->count <= TUM_CLOCK_SAMPLES);
    const tum_clock_sample *samples = clock->samples;
    uint32_t half = clock->count / 2;
    uint32_t apart = clock->count - half;
    if (!half || samples[clock->count - 1].time_s - samples[0].time_s < recent_s) return;

    double slopes[TUM_CLOCK_SAMPLES / 2];
    for (uint32_t i = 0; i < half; i++)
        slopes[i] = (samples[i + apart].tick - samples[i].tick) /
                    fmax(samples[i + apart].time_s - samples[i].time_s, spacing_s);
    qsort(slopes, half, sizeof *slopes, compare_numbers);
    clock->rate = slopes[half / 2];
}

// A long silence with too few ticks was a pause, and the samples before it don't reflect the rate after it.
static bool follows_pause(const tum_tick_clock *clock, tum_clock_sample last, tum_clock_sample next) {
    double silence_s = next.time_s - last.time_s;
    return silence_s > recent_s && next.tick - last.tick < 0.5 * clock->rate * silence_s;
}

void tum_clock_add_sample(tum_tick_clock *clock, double now_s, double tick) {
    tum_clock_sample sample = {.time_s = now_s, .tick = tick};
    if (clock->count) {
        tum_clock_sample *last = &clock->samples[clock->count - 1];
        if (tick < last->tick) return;

        bool stopped = tick == last->tick && now_s - last->time_s > recent_s;
        bool resumed = !clock->rate && tick > last->tick;
        if (stopped || resumed || follows_pause(clock, *last, sample)) {
            clock->count = 0;
            clock->rate = stopped ? 0 : clock->nominal_rate;
        } else if (now_s - clock->last_added_s < spacing_s) {
            // Too soon for another sample. Of the two, keep the one that was delayed less.
            if (tick - last->tick > clock->rate * (now_s - last->time_s)) *last = sample;
            return;
        } else if (tick == last->tick) {
            return;
        }
    }

    if (clock->count == TUM_CLOCK_SAMPLES) {
        clock->count--;
        memmove(clock->samples, clock->samples + 1, clock->count * sizeof *clock->samples);
    }
    clock->samples[clock->count++] = sample;
    clock->last_added_s = now_s;
    measure_rate(clock);
}

void tum_clock_add_round_trip(tum_tick_clock *clock, double trip_s) {
    clock->round_trips_s[clock->round_trip_count++ % TUM_CLOCK_ROUND_TRIPS] = trip_s;
}

double tum_clock_round_trip_s(const tum_tick_clock *clock) {
    double shortest = clock->round_trips_s[0];
    for (uint32_t i = 1; i < clock->round_trip_count && i < TUM_CLOCK_ROUND_TRIPS; i++)
        shortest = fmin(shortest, clock->round_trips_s[i]);
    return shortest;
}

// The tick that would be arriving now with the least recent delay. Each recent sample is extrapolated to now. Delay
// can only lower such an estimate, so the highest is the best.
static double arriving_tick(const tum_tick_clock *clock, double now_s) {
    if (!clock->count) return 0;

    double last_s = clock->samples[clock->count - 1].time_s;
    double until_s = fmin(now_s, last_s + max_extrapolation_s);
    double tick = 0;
    for (uint32_t i = clock->count; i > 0; i--) {
        const tum_clock_sample *sample = &clock->samples[i - 1];
        if (sample->time_s < last_s - recent_s) break;
        tick = fmax(tick, sample->tick + clock->rate * (until_s - sample->time_s));
    }
    return tick;
}

double tum_clock_server_tick(const tum_tick_clock *clock, double now_s) {
    return arriving_tick(clock, now_s) + clock->rate * tum_clock_round_trip_s(clock) / 2;
}

double tum_clock_render_tick(tum_tick_clock *clock, double now_s, double delay_s, double newest_tick) {
    if (!clock->count) return newest_tick;

    double delay_ticks = clock->rate ? fmax(2, clock->rate * delay_s) : 0;
    double target = arriving_tick(clock, now_s) - delay_ticks;

    // Slew toward the target by running a little fast or slow. Jump to it only at first, or when far behind.
    double tick = target;
    if (clock->rendered.time_s) {
        double step = clock->rate * (now_s - clock->rendered.time_s);
        double max_gap = clock->rate * catch_up_s;
        double gap = target - (clock->rendered.tick + step);
        if (gap < max_gap) {
            double stretch = fmin(fmax(gap / max_gap, -max_stretch), max_stretch);
            tick = clock->rendered.tick + step * (1 + stretch);
        }
    }

    clock->rendered = (tum_clock_sample){.time_s = now_s, .tick = fmin(fmax(tick, clock->rendered.tick), newest_tick)};
    return clock->rendered.tick;
}
