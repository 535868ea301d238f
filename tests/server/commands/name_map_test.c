#include "server/commands/name_map.h"

#include <stdio.h>

#include "tests/testing.h"

enum { NAMES = 300, OPERATIONS = 20000 };

// Against a plain array, with names that are empty, are prefixes of others, or hold a zero byte.
static void agrees_with_an_array(void **state) {
    (void)state;
    char texts[NAMES][8] = {0};
    tum_text names[NAMES];
    uint32_t expected[NAMES];
    for (uint32_t i = 0; i < NAMES; i++) {
        int digits = snprintf(texts[i], sizeof texts[i], "%u", i / 2);
        names[i] = (tum_text){.data = texts[i], .size = (uint32_t)digits + i % 2};
        expected[i] = TUM_NONE;
    }
    names[0].size = 0;

    tum_name_map map = {0};
    srand48(1);
    for (uint32_t operation = 0; operation < OPERATIONS; operation++) {
        uint32_t i = (uint32_t)(lrand48() % NAMES);
        assert_int_equal(tum_name_map_get(&map, names[i], TUM_NONE), expected[i]);
        if (lrand48() % 2) {
            assert_int_equal(tum_name_map_set(&map, names[i], operation), expected[i] == TUM_NONE);
            expected[i] = operation;
        } else {
            tum_name_map_remove(&map, names[i]);
            expected[i] = TUM_NONE;
        }
    }

    tum_name_map_free(&map);
    assert_int_equal(tum_name_map_get(&map, names[1], 7), 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_an_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
