#include "protocol/delta.h"

#include "tests/testing.h"

enum { MAX_BYTES = 20000 };

static tum_bytes bytes_of(const tum_writer *writer) { return (tum_bytes){writer->data, writer->size}; }

static void put_noise(tum_writer *out, uint64_t *seed, uint32_t size, uint32_t alphabet) {
    for (uint32_t i = 0; i < size; i++) tum_put_raw(out, &(uint8_t){(uint8_t)random_below(seed, alphabet)}, 1);
}

// Returns the delta's size.
static size_t assert_round_trip(const tum_writer *base, const tum_writer *target) {
    tum_writer delta = {0}, decoded = {0};
    tum_delta_encode(&delta, bytes_of(base), bytes_of(target));
    assert_true(tum_delta_decode(&decoded, bytes_of(base), bytes_of(&delta), target->size));
    assert_int_equal(decoded.size, target->size);
    if (target->size) {
        assert_memory_equal(decoded.data, target->data, target->size);
        assert_false(tum_delta_decode(&decoded, bytes_of(base), bytes_of(&delta), target->size - 1));
    }
    size_t size = delta.size;
    tum_writer_free(&delta);
    tum_writer_free(&decoded);
    return size;
}

static void an_edit_costs_about_what_it_adds(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 400; trial++) {
        uint64_t seed = trial;
        uint32_t alphabet = trial % 2 ? 256 : 2;
        tum_writer base = {0}, target = {0};
        put_noise(&base, &seed, random_below(&seed, trial % 3 ? MAX_BYTES : 40), alphabet);
        size_t budget = 0;
        for (uint32_t edits = random_below(&seed, 8); edits; edits--) {
            uint32_t added = random_below(&seed, 50);
            uint32_t from = random_below(&seed, (uint32_t)base.size + 1);
            put_noise(&target, &seed, added, alphabet);
            if (base.size) tum_put_raw(&target, base.data + from, random_below(&seed, (uint32_t)base.size - from + 1));
            budget += added + 40;
        }
        size_t size = assert_round_trip(&base, &target);
        if (alphabet == 256) assert_true(size <= budget);
        tum_writer_free(&base);
        tum_writer_free(&target);
    }
}

static void the_manuals_example_decodes(void **state) {
    (void)state;
    const uint8_t delta[] = {0x00, 0x08, 0x01, 'X', 0x06, 0x00, 0x05, 0x00};
    tum_writer out = {0};
    assert_true(
        tum_delta_decode(&out, (tum_bytes){(const uint8_t *)"abcdefgh", 8}, (tum_bytes){delta, sizeof delta}, 99));
    assert_int_equal(out.size, 10);
    assert_memory_equal(out.data, "abcdXfghab", 10);
    tum_writer_free(&out);
}

static void noise_is_refused_or_stays_within_its_limit(void **state) {
    (void)state;
    uint32_t refused = 0;
    for (uint64_t trial = 0; trial < 20000; trial++) {
        uint64_t seed = trial;
        tum_writer base = {0}, delta = {0}, out = {0};
        put_noise(&base, &seed, random_below(&seed, 30), 256);
        put_noise(&delta, &seed, random_below(&seed, 12), trial % 2 ? 256 : 12);
        refused += !tum_delta_decode(&out, bytes_of(&base), bytes_of(&delta), 16);
        assert_true(out.size <= 16);
        tum_writer_free(&base);
        tum_writer_free(&delta);
        tum_writer_free(&out);
    }
    assert_in_range(refused, 10000, 19000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_costs_about_what_it_adds),
        cmocka_unit_test(the_manuals_example_decodes),
        cmocka_unit_test(noise_is_refused_or_stays_within_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
