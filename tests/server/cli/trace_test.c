#include <stdlib.h>

#include "server/cli/trace.h"
#include "tests/testing.h"

static void assert_round_trip(double number) {
    char text[TUM_NUMBER_BYTES];
    *tum_format_number(text, number) = 0;
    double read = strtod(text, NULL);
    assert_memory_equal(&read, &number, sizeof number);
}

static void numbers_read_back_with_the_same_bits(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (uint32_t i = 0; i < 300000; i++) {
        double number = ldexp((double)(int64_t)random_bits(&seed), (int)random_below(&seed, 90) - 95);
        assert_round_trip(number);
        assert_round_trip((float)number);
    }
    for (int power = -8; power < 18; power++)
        for (int side = -1; side <= 1; side++) assert_round_trip(nextafter(pow(10, power), pow(10, power + side)));
    assert_round_trip(-0.0);
    assert_round_trip(-1.2345678901234567e-300);
}

static void short_numbers_stay_short(void **state) {
    (void)state;
    static const char *const numbers[] = {"0", "1", "-2.5", "1000000", "0.0625", "0.0001220703125"};
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        char text[TUM_NUMBER_BYTES];
        *tum_format_number(text, strtod(numbers[i], NULL)) = 0;
        assert_string_equal(text, numbers[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_read_back_with_the_same_bits),
        cmocka_unit_test(short_numbers_stay_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
