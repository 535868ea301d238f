// The clock that prediction runs on. It leads the server by enough that an input, given the tick that is being drawn,
// arrives just in time for it. The server tells how early inputs come, and the lead follows that.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// What the client's own clock says at one moment.
typedef struct {
    double now_s;
    double arrival_tick; // where the server will be when a command that is sent now reaches it, with no jitter
    double rate;         // ticks a second, as measured
} tum_client_time;

enum { TUM_DELAY_SAMPLES = 64 };

// Zero is one that has not started.
typedef struct {
    double delays[TUM_DELAY_SAMPLES]; // a ring: how many ticks after their `arrival_tick` inputs have come
    uint32_t delay_count;             // so far, including those overwritten
    bool is_running;
    double time_s, tick; // its last reading
} tum_lead_clock;

void tum_lead_clock_add_delay(tum_lead_clock *clock, double ticks);
// The tick at `now`, from `earliest` to `latest`. It follows its target by running a little fast or slow.
double tum_lead_clock_peek(const tum_lead_clock *clock, tum_client_time now, double earliest, double latest);
// The same, and goes on from there.
double tum_lead_clock_advance(tum_lead_clock *clock, tum_client_time now, double earliest, double latest);
