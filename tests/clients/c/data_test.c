// Values and templates, checked against msgpack-c.
#include "clients/c/data.h"
#include "clients/c/params.h"
#include "tests/clients/c/fake_server.h"

static void put_random(tum_writer *out, uint64_t *seed, int depth) {
    static const uint32_t sizes[] = {0, 1, 15, 16, 31, 32, 255, 256, 65536};
    static const char filler[65536] = "some text";
    uint32_t size = sizes[random_below(seed, 9)], count = sizes[random_below(seed, 4)];
    uint64_t bits = random_bits(seed);
    bits >>= random_below(seed, 64);
    switch (random_below(seed, depth ? 10 : 8)) {
    case 0: tum_put_nil(out); break;
    case 1: tum_put_bool(out, bits & 1); break;
    case 2: tum_put_uint(out, bits); break;
    case 3: tum_put_int(out, -(int64_t)(bits >> 1) - 1); break;
    case 4: tum_put_float(out, random_between(seed, -9, 9)); break;
    case 5: tum_put_double(out, (double)bits / 7); break;
    case 6: tum_put_text(out, (tum_text){filler, size}); break;
    case 7: tum_put_bin(out, filler, size); break;
    case 8:
        tum_put_array(out, count);
        while (count--) put_random(out, seed, depth - 1);
        break;
    default:
        tum_put_map(out, count);
        for (count *= 2; count; count--) put_random(out, seed, depth - 1);
    }
}

static void assert_same(const tum_data *got, const msgpack_object *want) {
    switch (want->type) {
    case MSGPACK_OBJECT_NIL: assert_int_equal(got->type, TUM_DATA_NIL); break;
    case MSGPACK_OBJECT_BOOLEAN: assert_true(got->type == TUM_DATA_BOOL && got->flag == want->via.boolean); break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        assert_true(want->via.u64 > INT64_MAX ? tum_data_number(got) == (double)want->via.u64
                                              : tum_data_integer(got) == want->via.i64);
        break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: assert_int_equal(tum_data_integer(got), want->via.i64); break;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        assert_int_equal(got->type, want->type == MSGPACK_OBJECT_STR ? TUM_DATA_TEXT : TUM_DATA_BYTES);
        assert_int_equal(got->count, want->via.str.size);
        assert_true(!memcmp(got->text, want->via.str.ptr, got->count) && !got->text[got->count]);
        break;
    case MSGPACK_OBJECT_ARRAY:
        assert_true(got->type == TUM_DATA_LIST && got->count == want->via.array.size);
        for (uint32_t i = 0; i < got->count; i++) assert_same(&got->items[i], &want->via.array.ptr[i]);
        break;
    case MSGPACK_OBJECT_MAP:
        assert_true(got->type == TUM_DATA_MAP && got->count == want->via.map.size);
        for (size_t i = 0; i < got->count; i++) {
            assert_same(&got->items[2 * i], &want->via.map.ptr[i].key);
            assert_same(&got->items[2 * i + 1], &want->via.map.ptr[i].val);
        }
        break;
    default: assert_true(got->type == TUM_DATA_NUMBER && got->number == want->via.f64);
    }
}

static void values_decode_and_copy_as_msgpack_c_reads_them(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 1000; round++) {
        tum_writer message = {0}, storage = {0};
        tum_put_notification(&message, "x");
        put_random(&message, &seed, 2);
        tum_scanner scanner = {0};
        assert_int_equal(tum_scan(&scanner, message.data, message.size, TUM_ADMIN_LIMITS, &(tum_fault){0}),
                         TUM_SCAN_DONE);
        tum_data *copy = tum_data_copy(tum_data_decode(message.data, &scanner, &storage));
        tum_writer_free(&storage);
        msgpack_unpacked want;
        msgpack_unpacked_init(&want);
        msgpack_unpack_next(&want, (const char *)message.data, message.size, NULL);
        assert_same(copy, &want.data);
        msgpack_unpacked_destroy(&want);
        tum_writer_free(&message);
        free(copy);
    }
}

static void lookups_chain_through_what_is_missing(void **state) {
    (void)state;
    const tum_data numbers[] = {
        {TUM_DATA_INTEGER, .integer = 1}, {TUM_DATA_NUMBER, .number = 2.5}, {TUM_DATA_NIL, 0, {0}}};
    const tum_data pair[] = {{TUM_DATA_TEXT, 2, .text = "xs"}, {TUM_DATA_LIST, 3, .items = numbers}};
    const tum_data map = {TUM_DATA_MAP, 1, .items = pair}, *xs = tum_data_get(&map, "xs");
    double row[2];
    assert_true(tum_data_row(xs, 0, 2, row) && row[0] == 1 && row[1] == 2.5);
    assert_false(tum_data_row(xs, 1, 2, row));
    assert_false(tum_data_row(xs, 2, 1, row));
    assert_false(tum_data_row(xs, SIZE_MAX / 2 + 1, 2, row));
    assert_int_equal(tum_data_integer(tum_data_at(xs, 1)), 0);
    assert_null(tum_data_get(&map, "x"));
    assert_true(isnan(tum_data_number(tum_data_at(tum_data_get(tum_data_at(&map, 0), "xs"), 7))));
}

// The map as msgpack-c prints it, or why it was refused.
__attribute__((format(printf, 2, 3))) static const char *filled(uint64_t seq, const char *template, ...) {
    static tum_client_error error;
    tum_writer out = {0};
    va_list arguments;
    va_start(arguments, template);
    bool written = tum_params_write(&out, template, &arguments, seq, &error);
    va_end(arguments);
    size_t used = out.size;
    const char *text = written ? printed(out.data, out.size, &used) : error.message;
    assert_int_equal(used, out.size);
    tum_writer_free(&out);
    return text;
}

static void templates_give_the_maps_they_show(void **state) {
    (void)state;
    assert_string_equal(filled(0, NULL), "{}");
    assert_string_equal(filled(7, " { } "), "{\"seq\"=>7}");
    assert_string_equal(filled(0, "{a: -1, 'b c': [1.5, 2e2, true, false, null], \"d\": {e: 'it\"s'}}"),
                        "{\"a\"=>-1, \"b c\"=>[1.500000, 200.000000, true, false, nil], \"d\"=>{\"e\"=>\"it\"s\"}}");
    assert_string_equal(filled(0, "{%s: [%d, %u, %lld, %zu, %f, %p, %p]}", "k", -5, 4000000000u, -(1LL << 40),
                               (size_t)3, 0.25, TUM_BOOL(true), TUM_BYTES("ab", 2)),
                        "{\"k\"=>[-5, 4000000000, -1099511627776, 3, 0.250000, true, \"ab\"]}");
    assert_string_equal(filled(0, "{a: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, [15]], b: 1}"),
                        "{\"a\"=>[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, [15]], \"b\"=>1}");
    const tum_data pair[] = {{TUM_DATA_TEXT, 1, .text = "n"}, {TUM_DATA_INTEGER, .integer = 9}};
    assert_string_equal(filled(2, "%p", (void *)&(tum_data){TUM_DATA_MAP, 1, .items = pair}), "{\"n\"=>9, \"seq\"=>2}");
}

static void an_argument_is_never_read_as_syntax(void **state) {
    (void)state;
    assert_string_equal(filled(0, "{name: %s}", "x', owner: '%d"), "{\"name\"=>\"x', owner: '%d\"}");
}

static void a_bad_template_names_the_place(void **state) {
    (void)state;
    assert_string_equal(filled(0, "{a: 1 b: 2}"), "params: expected a comma or } at column 7 of {a: 1 b: 2}");
    assert_string_equal(filled(0, "{a: box}"), "params: expected a value at column 5 of {a: box}");
    assert_string_equal(filled(0, "[1]"), "params: expected a map at column 1 of [1]");
    assert_string_equal(filled(0, "{a: -}"), "params: expected a number at column 5 of {a: -}");
    assert_string_equal(filled(0, "{a: 1}}"), "params: expected the end at column 7 of {a: 1}}");
    assert_non_null(strstr(filled(0, "{a: '%s'}", "x"), "closing quote"));
    assert_non_null(strstr(filled(0, "{a: %.2f}", 1.0), "one of"));
    assert_non_null(strstr(filled(0, "{a: [1, "), "a value"));
    tum_data loop = {TUM_DATA_LIST, 1, .items = &loop};
    assert_non_null(strstr(filled(0, "{a: %p}", (void *)&loop), "32 deep"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_decode_and_copy_as_msgpack_c_reads_them),
        cmocka_unit_test(lookups_chain_through_what_is_missing),
        cmocka_unit_test(templates_give_the_maps_they_show),
        cmocka_unit_test(an_argument_is_never_read_as_syntax),
        cmocka_unit_test(a_bad_template_names_the_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
