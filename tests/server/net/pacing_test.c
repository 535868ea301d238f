// When a loop sleeps between rounds, on a simulated clock.
#include "server/net/pacing.h"

#include "server/system/clock.h"
#include "tests/testing.h"

enum { CROWD = 1000 };

typedef struct {
    tum_pacer pacer;
    tum_socket_pace crowd[CROWD], eager;
    uint64_t now_ns;
    uint64_t next_command; // of the crowd, whose members take turns
    uint32_t rounds;
    uint64_t slept_ns, longest_wait_ns;
} loop;

// A second in which the crowd sends `rate` commands in all. With `has_eager`, one more client sends in every second
// round, as one that waits for each reply does.
static void run_a_second(loop *test, uint64_t rate, bool has_eager) {
    enum { ROUND_WORK_NS = 5000 };
    uint64_t start_ns = test->now_ns;
    uint64_t due_ns = start_ns;
    test->rounds = 0;
    test->slept_ns = 0;
    while (test->now_ns < start_ns + TUM_SECOND) {
        uint64_t delay_ns = tum_pacer_delay_ns(&test->pacer, test->now_ns);
        test->slept_ns += delay_ns;
        test->now_ns += delay_ns;
        if (!has_eager) test->now_ns = tum_max_ns(test->now_ns, due_ns); // the poll blocks

        uint64_t now_ms = test->now_ns / TUM_MILLISECOND;
        for (; due_ns <= test->now_ns; due_ns += TUM_SECOND / rate) {
            test->longest_wait_ns = tum_max_ns(test->longest_wait_ns, test->now_ns - due_ns);
            tum_pacer_note_event(&test->pacer, &test->crowd[test->next_command++ % CROWD], now_ms);
        }
        if (has_eager && test->rounds % 2) tum_pacer_note_event(&test->pacer, &test->eager, now_ms);
        test->now_ns += ROUND_WORK_NS;
        test->rounds++;
    }
}

static void a_crowd_costs_a_round_a_millisecond_and_waits_no_longer(void **state) {
    (void)state;
    loop test = {.now_ns = 1000 * TUM_SECOND};
    run_a_second(&test, 20000, false);
    run_a_second(&test, 20000, false);
    assert_in_range(test.rounds, 999, 1001);
    assert_true(test.longest_wait_ns <= TUM_MILLISECOND);
}

static void light_traffic_is_never_delayed_even_after_a_crowd(void **state) {
    (void)state;
    loop test = {.now_ns = 1000 * TUM_SECOND};
    run_a_second(&test, 1500, false);
    assert_int_equal(test.slept_ns, 0);

    run_a_second(&test, 20000, false);
    run_a_second(&test, 1500, false);
    run_a_second(&test, 1500, false);
    assert_int_equal(test.slept_ns, 0);
}

static void a_client_that_waits_for_each_reply_ends_it_until_it_stops(void **state) {
    (void)state;
    loop test = {.now_ns = 1000 * TUM_SECOND};
    run_a_second(&test, 20000, false);
    run_a_second(&test, 20000, true);
    assert_in_range(test.slept_ns, 1, 20 * TUM_MILLISECOND);
    run_a_second(&test, 20000, true);
    assert_int_equal(test.slept_ns, 0);

    run_a_second(&test, 20000, false);
    assert_true(test.slept_ns > 800 * TUM_MILLISECOND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_costs_a_round_a_millisecond_and_waits_no_longer),
        cmocka_unit_test(light_traffic_is_never_delayed_even_after_a_crowd),
        cmocka_unit_test(a_client_that_waits_for_each_reply_ends_it_until_it_stops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
