#include "clients/predictor/lead_clock.h"

#include <math.h>

// Until this many delays have been measured, the margin is at least FIRST_MARGIN_S.
enum { TRUSTED_SAMPLES = 16 };
static const double FIRST_MARGIN_S = 0.05;
static const double SPARE_TICKS = 0.5;
// A gap is closed over this long, at up to MAX_STRETCH more or less than the true speed.
static const double CATCH_UP_S = 0.5;
static const double MAX_STRETCH = 0.1;
// Farther than this from its target, it jumps forward or waits.
static const double MAX_GAP_S = 0.25;

void tum_lead_clock_add_delay(tum_lead_clock *clock, double ticks) {
    clock->delays[clock->delay_count++ % TUM_DELAY_SAMPLES] = ticks;
}

// The second longest of the recent delays. One lost packet then costs a correction, and not seconds of a longer lead.
static double margin_ticks(const tum_lead_clock *clock, double rate) {
    double longest = -INFINITY;
    double second = -INFINITY;
    for (uint32_t i = 0; i < clock->delay_count && i < TUM_DELAY_SAMPLES; i++) {
        second = fmax(second, fmin(longest, clock->delays[i]));
        longest = fmax(longest, clock->delays[i]);
    }
    return fmax(second + SPARE_TICKS, clock->delay_count < TRUSTED_SAMPLES ? FIRST_MARGIN_S * rate : -INFINITY);
}

double tum_lead_clock_peek(const tum_lead_clock *clock, tum_client_time now, double earliest, double latest) {
    double tick = now.arrival_tick + margin_ticks(clock, now.rate);
    if (clock->is_running) {
        double elapsed_s = fmax(now.now_s - clock->time_s, 0);
        double step = now.rate * elapsed_s;
        double gap = tick - (clock->tick + step);
        double correction = fmin(fabs(gap) * fmin(elapsed_s / CATCH_UP_S, 1), MAX_STRETCH * step);
        if (gap < -MAX_GAP_S * now.rate)
            tick = clock->tick;
        else if (gap <= MAX_GAP_S * now.rate)
            tick = clock->tick + step + copysign(correction, gap);
    }
    return fmin(fmax(tick, earliest), latest);
}

double tum_lead_clock_advance(tum_lead_clock *clock, tum_client_time now, double earliest, double latest) {
    clock->tick = tum_lead_clock_peek(clock, now, earliest, latest);
    clock->time_s = now.now_s;
    clock->is_running = true;
    return clock->tick;
}
