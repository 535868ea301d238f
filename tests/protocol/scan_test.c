// The scanner, checked against msgpack-c's own reading of seeded random messages.
#include "protocol/scan.h"
#include "protocol/writer.h"
#include "tests/testing.h"

static void put_random_value(tum_writer *writer, uint64_t *seed, uint32_t depth) {
    static const char filler[70000];
    uint32_t size = random_below(seed, 1u << random_below(seed, 17)), count = random_below(seed, 20 >> depth | 1);
    switch (random_below(seed, depth < 4 ? 10 : 8)) {
    case 0: tum_put_nil(writer); break;
    case 1: tum_put_bool(writer, size & 1); break;
    case 2: tum_put_int(writer, (int64_t)random_bits(seed) >> size % 64); break;
    case 3: tum_put_float(writer, 1); break;
    case 4: tum_put_double(writer, 1); break;
    case 5: tum_put_text(writer, (tum_text){filler, size}); break;
    case 6: tum_put_bin(writer, filler, size); break;
    case 7:
        msgpack_pack_ext(TUM_PACKER(writer), size, 1);
        tum_put_raw(writer, filler, size);
        break;
    case 8:
        tum_put_array(writer, count);
        for (uint32_t i = 0; i < count; i++) put_random_value(writer, seed, depth + 1);
        break;
    default:
        tum_put_map(writer, count);
        for (uint32_t i = 0; i < 2 * count; i++) put_random_value(writer, seed, depth + 1);
    }
}

static void finds_the_end_however_the_bytes_arrive(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        tum_writer stream = {0};
        uint64_t id = random_bits(&seed) >> round % 64;
        tum_put_request(&stream, id, "body.get");
        put_random_value(&stream, &seed, 0);
        size_t size = stream.size;
        tum_put_notification(&stream, "next");

        tum_scanner scanner = {0};
        tum_fault fault;
        size_t arrived = 0;
        for (; arrived < size; arrived += 1 + random_below(&seed, 1u << round % 12))
            assert_int_equal(tum_scan(&scanner, stream.data, arrived, TUM_ADMIN_LIMITS, &fault), TUM_SCAN_MORE);
        assert_int_equal(tum_scan(&scanner, stream.data, round & 1 ? size : stream.size, TUM_ADMIN_LIMITS, &fault),
                         TUM_SCAN_DONE);
        assert_int_equal(scanner.size, size);
        assert_int_equal(scanner.envelope.id, id);
        assert_memory_equal(stream.data + scanner.envelope.method_at, "body.get", scanner.envelope.method_size);
        assert_true(tum_scan_value(stream.data, size));
        assert_false(tum_scan_value(stream.data, size - 1) || tum_scan_value(stream.data, size + 1));

        msgpack_unpacked unpacked;
        msgpack_unpacked_init(&unpacked);
        size_t used = 0;
        assert_int_equal(msgpack_unpack_next(&unpacked, (char *)stream.data, stream.size, &used),
                         MSGPACK_UNPACK_SUCCESS);
        assert_int_equal(used, size);
        msgpack_unpacked_destroy(&unpacked);
        tum_writer_free(&stream);
    }
}

static tum_scan_status scan_and_free(tum_writer *message, tum_message_limits limits) {
    tum_fault fault;
    tum_scan_status status = tum_scan(&(tum_scanner){0}, message->data, message->size, limits, &fault);
    if (status == TUM_SCAN_REFUSED) assert_int_equal(fault.code, TUM_CODE_LIMIT);
    tum_writer_free(message);
    return status;
}

static void limits_are_exact_and_show_in_the_header(void **state) {
    (void)state;
    for (uint32_t past = 0; past < 2; past++) {
        tum_writer message = {0};
        tum_put_notification(&message, "m"); // 5 bytes, 4 values and 2 deep
        for (uint32_t depth = 2; depth < TUM_MAX_DEPTH + past; depth++) tum_put_array(&message, 1);
        tum_put_nil(&message);
        assert_int_equal(scan_and_free(&message, TUM_ADMIN_LIMITS), past ? TUM_SCAN_REFUSED : TUM_SCAN_DONE);

        tum_put_notification(&message, "m");
        msgpack_pack_bin(TUM_PACKER(&message), TUM_GUEST_LIMITS.max_bytes - 5 - 3 + past);
        assert_int_equal(scan_and_free(&message, TUM_GUEST_LIMITS), past ? TUM_SCAN_REFUSED : TUM_SCAN_MORE);

        tum_put_notification(&message, "m");
        tum_put_array(&message, TUM_ADMIN_LIMITS.max_values - 4 - 1 + past);
        assert_int_equal(scan_and_free(&message, TUM_ADMIN_LIMITS), past ? TUM_SCAN_REFUSED : TUM_SCAN_MORE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_end_however_the_bytes_arrive),
        cmocka_unit_test(limits_are_exact_and_show_in_the_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
