#include "clients/load/histogram.h"
#include "tests/testing.h"

static void percentiles_are_never_low_and_at_most_half_a_percent_high(void **state) {
    (void)state;
    tum_latencies latencies = {0};
    assert_true(isnan(tum_latencies_percentile(&latencies, 0.5)));
    for (int time_ms = 10000; time_ms >= 1; time_ms--) tum_latencies_add(&latencies, time_ms);
    for (int percent = 1; percent <= 100; percent++)
        assert_near(tum_latencies_percentile(&latencies, percent / 100.0) / (100 * percent), 1.0025, 0.00251);
    tum_latencies_add(&latencies, -1);
    tum_latencies_add(&latencies, 1e12);
    assert_near(tum_latencies_percentile(&latencies, 1), 1e12, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(percentiles_are_never_low_and_at_most_half_a_percent_high)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
