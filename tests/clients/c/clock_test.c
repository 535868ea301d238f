// The clock estimate, against a simulated server whose true tick is known.
#include <stdbool.h>

#include "clients/c/clock.h"
#include "tests/testing.h"

static const double frame_s = 0.002, one_way_s = 0.03, delay_s = 0.1;

typedef struct {
    tum_tick_clock clock;
    double now_s, tick, last_sent_tick, newest_tick, drawn, next_ping_s;
    tum_clock_sample in_flight[64]; // when each arrives
    uint32_t sent, arrived;
    uint64_t seed;
    double worst_error, slowest, fastest; // since last cleared: in ticks; in ticks a second
} simulation;

static simulation start(void) {
    simulation s = {.clock.nominal_rate = 60, .now_s = 1000, .tick = 600, .last_sent_tick = 597, .seed = 3};
    tum_clock_restart(&s.clock);
    tum_clock_add_round_trip(&s.clock, 2 * one_way_s + 0.5);
    tum_clock_add_round_trip(&s.clock, 2 * one_way_s);
    return s;
}

// A snapshot every third tick, each up to `jitter_s` late.
static void simulate(simulation *s, double seconds, double rate, double jitter_s) {
    s->worst_error = s->fastest = 0;
    s->slowest = INFINITY;
    for (int frame = 0; frame < (int)(seconds / frame_s); frame++) {
        s->now_s += frame_s;
        s->tick += rate * frame_s;
        if (s->tick >= s->last_sent_tick + 3) {
            s->last_sent_tick += 3;
            double late_s = jitter_s * random_between(&s->seed, 0, 1);
            s->in_flight[s->sent++ % 64] = (tum_clock_sample){s->now_s + one_way_s + late_s, s->last_sent_tick};
        }
        for (; s->arrived < s->sent && s->in_flight[s->arrived % 64].time_s <= s->now_s; s->arrived++) {
            s->newest_tick = s->in_flight[s->arrived % 64].tick;
            tum_clock_add_sample(&s->clock, s->now_s, s->newest_tick);
        }
        if (!rate && s->now_s > s->next_ping_s) {
            s->next_ping_s = s->now_s + 1;
            tum_clock_add_sample(&s->clock, s->now_s, s->newest_tick);
        }
        double drawn = tum_clock_render_tick(&s->clock, s->now_s, delay_s, s->newest_tick);
        assert_true(drawn >= s->drawn && drawn <= s->newest_tick);
        s->slowest = fmin(s->slowest, (drawn - s->drawn) / frame_s);
        s->fastest = fmax(s->fastest, (drawn - s->drawn) / frame_s);
        s->drawn = drawn;
        s->worst_error = fmax(s->worst_error, fabs(tum_clock_server_tick(&s->clock, s->now_s) - s->tick));
    }
}

static void assert_tracks(simulation *s, double rate) {
    simulate(s, 10, rate, 0.03);
    assert_near(s->worst_error, 0, 1.2);
    assert_near(s->slowest, rate, 0.13 * rate);
    assert_near(s->fastest, rate, 0.13 * rate);
}

static void jitter_leaves_the_estimate_close_and_the_picture_smooth(void **state) {
    (void)state;
    simulation s = start();
    simulate(&s, 2, 60, 0.03);
    assert_tracks(&s, 60);
    assert_near(s.drawn, s.tick - 60 * (one_way_s + delay_s), 1);
}

static void a_server_that_changes_pace_is_followed(void **state) {
    (void)state;
    simulation s = start();
    simulate(&s, 2, 60, 0.03);
    simulate(&s, 5, 45, 0.03);
    assert_tracks(&s, 45);
    simulate(&s, 5, 120, 0.03);
    simulate(&s, 5, 60, 0.03);
    assert_tracks(&s, 60);
}

static void a_pause_stops_both_clocks_until_it_ends(void **state) {
    (void)state;
    simulation s = start();
    simulate(&s, 2, 60, 0.03);
    simulate(&s, 5, 0, 0);
    assert_near(s.drawn, s.newest_tick, 0);
    assert_near(tum_clock_server_tick(&s.clock, s.now_s), s.newest_tick, 0);
    simulate(&s, 2, 60, 0.03);
    assert_tracks(&s, 60);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jitter_leaves_the_estimate_close_and_the_picture_smooth),
        cmocka_unit_test(a_server_that_changes_pace_is_followed),
        cmocka_unit_test(a_pause_stops_both_clocks_until_it_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
