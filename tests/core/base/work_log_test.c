// Predictions from a clock that the tasks themselves advance, against schedules worked out by hand.
#include "core/base/pool.h"
#include "tests/testing.h"

static uint64_t clock_ns;
static uint64_t read_clock(void) { return clock_ns; }

static void take_time(void *context, uint32_t item, uint32_t worker) {
    (void)worker;
    clock_ns += ((const uint64_t *)context)[item];
}

static void a_loop_takes_as_long_as_its_busiest_core(void **state) {
    (void)state;
    tum_work_log log = {.now_ns = read_clock, .cores = 3};
    tum_pool *pool = tum_pool_create_logging(&log);
    assert_int_equal(tum_pool_width(pool), 3);
    uint64_t start = tum_predicted_now_ns(&log);

    // The cores take 50; 20 and 40; and 30, 10 and 5. One item alone is serial, as is what lies between loops.
    uint64_t costs[] = {50, 20, 30, 40, 10, 5};
    tum_parallel_for(pool, 6, take_time, costs);
    tum_parallel_for(pool, 1, take_time, costs);
    clock_ns += 7;
    assert_int_equal(log.work_ns, 155);
    assert_int_equal(log.critical_ns, 50);
    assert_int_equal(tum_predicted_now_ns(&log) - start, 60 + TUM_FORK_JOIN_NS + 50 + 7);
    tum_pool_destroy(pool);
    tum_work_log_free(&log);
}

// Four strands take two steps of 10 each. Between those, a fifth takes 100, and waits and is waited for by all.
static void meet_at_a_barrier(void *context, const tum_task_slot *seat) {
    (void)context;
    for (uint32_t task = 0; task < 9; task++) {
        uint32_t strand = task % 5;
        for (uint32_t other = 0; other < 5; other++)
            if (strand == 4 || other == 4) tum_log_wait(seat->log, other);
        tum_begin_task(seat->log);
        clock_ns += strand == 4 ? 100 : 10;
        tum_end_task(seat->log, strand);
    }
}

static void a_task_starts_after_those_that_it_waits_for(void **state) {
    (void)state;
    tum_work_log log = {.now_ns = read_clock, .cores = 2};
    tum_pool *pool = tum_pool_create_logging(&log);
    tum_share_task(pool, meet_at_a_barrier, NULL);
    assert_int_equal(log.work_ns, 180);
    assert_int_equal(log.critical_ns, 120);
    assert_int_equal(log.predicted_ns, 140 + TUM_FORK_JOIN_NS);
    tum_pool_destroy(pool);
    tum_work_log_free(&log);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_takes_as_long_as_its_busiest_core),
        cmocka_unit_test(a_task_starts_after_those_that_it_waits_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
