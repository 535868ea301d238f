// Estimates the server's tick from when its messages arrive. The tick rate is measured, since an overloaded server
// slows down and a paused one stops.
#pragma once
#include <stdint.h>

enum { TUM_CLOCK_SAMPLES = 32, TUM_CLOCK_ROUND_TRIPS = 8 };

typedef struct {
    double time_s, tick;
} tum_clock_sample;

typedef struct {
    tum_clock_sample samples[TUM_CLOCK_SAMPLES]; // oldest first
    uint32_t count;
    double last_added_s;                         // when `count` last grew, or the window last slid
    double nominal_rate;                         // ticks a second, as the world's settings say
    double rate;                                 // as measured; 0 while the world is paused
    double round_trips_s[TUM_CLOCK_ROUND_TRIPS]; // a ring
    uint32_t round_trip_count;                   // so far, including those overwritten
    tum_clock_sample rendered;                   // the last render tick; its time is 0 before the first
} tum_tick_clock;

// Forgets the samples, but not the round trips.
void tum_clock_restart(tum_tick_clock *clock);
// Notes that a message from `tick` has just arrived.
void tum_clock_add_sample(tum_tick_clock *clock, double now_s, double tick);
void tum_clock_add_round_trip(tum_tick_clock *clock, double trip_s);

// The shortest recent one: a longer one waited for a tick or behind other commands.
double tum_clock_round_trip_s(const tum_tick_clock *clock);
double tum_clock_server_tick(const tum_tick_clock *clock, double now_s);
// Runs `delay_s` behind the arriving ticks, never backwards, and never past `newest_tick`.
double tum_clock_render_tick(tum_tick_clock *clock, double now_s, double delay_s, double newest_tick);
