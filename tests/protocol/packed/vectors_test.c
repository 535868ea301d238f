// Checks the encoder and the decoder against tests/vectors/packed.json, which every client's tests read.
// Run with `--print` to make the file's `streams` again, after a deliberate change of the format.
#include <jansson.h>
#include <stdio.h>

#include "tests/protocol/packed/sender.h"
#include "tests/testing.h"

enum { LONGEST_BIN = 4096 };

typedef struct {
    sender server;
    tum_packed_decoder decoder;
    json_t *bins;
} recording;

static void record(recording *tape, bool in_step) {
    bytes bin = sender_bin(&tape->server, in_step);
    const tum_packed_pose *poses;
    uint32_t count;
    assert_null(tum_packed_decode(&tape->decoder, bin.data, bin.size, &poses, &count));
    char hex[2 * LONGEST_BIN + 1];
    for (size_t i = 0; i < bin.size; i++) snprintf(hex + 2 * i, 3, "%02x", bin.data[i]);
    json_t *rows = json_array();
    for (const tum_packed_pose *pose = poses; pose < poses + count; pose++) {
        const double *p = pose->position;
        const float *q = pose->rotation;
        json_array_append_new(rows,
                              json_pack("[Ifffffff]", (json_int_t)pose->id, p[0], p[1], p[2], q[0], q[1], q[2], q[3]));
    }
    json_array_append_new(tape->bins, json_pack("{s:s,s:o}", "hex", hex, "poses", rows));
}

static void run(recording *tape, int rounds, uint32_t ticks) {
    for (int i = 0; i < rounds; i++) {
        sender_step(&tape->server, ticks);
        record(tape, true);
    }
}

static void set_three(double *to, double x, double y, double z) { memcpy(to, (double[]){x, y, z}, sizeof(double[3])); }

static void one_body(recording *tape) {
    sent_body *body = sender_add(&tape->server, 0, 1, 0);
    set_three(body->position, 1, 2, -3);
    run(tape, 1, 3);
    body->velocity[0] = 1.0 / 512;
    run(tape, 2, 3);
}

static void add_crowd(sender *server, uint32_t count) {
    uint64_t seed = 6;
    for (uint32_t i = 0; i < count; i++) {
        sent_body *body = sender_add(server, i, 1000 - 37 * i, i * i);
        double r[9];
        for (int j = 0; j < 9; j++) r[j] = random_between(&seed, -1, 1);
        set_three(body->position, 50 * r[0], 50 * r[1], 50 * r[2]);
        set_three(body->velocity, r[3] * i / 20, r[4] * i / 20, r[5] * i / 20);
        set_unit(body->rotation, r[0], r[3], r[6], r[7]);
        set_unit(body->turn, r[6] * i * i / 40, r[7] * i * i / 40, r[8] * i * i / 40, 1);
    }
}

static void tumbling(recording *tape) {
    add_crowd(&tape->server, 6);
    run(tape, 7, 3);
    set_three(tape->server.bodies[2].velocity, -3, 0.5, 0);
    set_unit(tape->server.bodies[1].rotation, 1, 1, -1, 1);
    run(tape, 5, 3);
}

static void uneven_gaps(recording *tape) {
    add_crowd(&tape->server, 4);
    for (uint32_t i = 0; i < 8; i++) run(tape, 1, 1 + i * i % 7);
}

static void rest_and_reuse(recording *tape) {
    add_crowd(&tape->server, 3);
    run(tape, 3, 3);
    sent_body *body = &tape->server.bodies[2], moving = *body;
    set_three(body->velocity, 0, 0, 0);
    set_unit(body->turn, 0, 0, 0, 1);
    run(tape, 2, 3);
    memcpy(body->velocity, moving.velocity, sizeof moving.velocity);
    tape->server.bodies[1].id = 5000;
    run(tape, 3, 3);
}

static void joining_late(recording *tape) {
    add_crowd(&tape->server, 5);
    tape->server.frame.clock = (uint64_t)1 << 40;
    for (int i = 0; i < 10; i++) {
        sender_step(&tape->server, i == 6 ? 2 : 3);
        if (i >= 3 && i != 6) record(tape, i != 3 && i != 7);
    }
}

// As under a budget: the horizon reaches back past the bin before.
static void long_horizon(recording *tape) {
    add_crowd(&tape->server, 4);
    run(tape, 1, 3);
    for (uint32_t i = 0; i < 9; i++) {
        sender *server = &tape->server;
        sender_step(server, 0);
        server->frame.clock += 2;
        server->frame.horizon = 60;
        sent_body *body = &server->bodies[1 + i * 2 % 3];
        body->position[0] += i == 4 ? 1e5 : 0.25 * i;
        body->moved = tum_track_advance(&body->track, &server->frame, body->position, body->rotation, &body->delta);
        record(tape, true);
    }
}

static void extremes(recording *tape) {
    tum_packed_set_precision(&tape->server.frame, TUM_MIN_POSITION_STEP, TUM_MAX_ROTATION_BITS);
    sent_body *low = sender_add(&tape->server, 0, UINT32_MAX, 0), *high = sender_add(&tape->server, 1, 1, INT32_MAX);
    set_three(low->position, -1e7, 1e7, -1e7);
    set_three(high->position, 1e7, -1e7, 1e7);
    set_three(low->velocity, 166, -166, 0.001);
    set_unit(high->turn, 0.1, -0.05, 0.02, 1);
    run(tape, 4, 3);
    low->velocity[2] = 2;
    run(tape, 3, 3);
    run(tape, 2, 2);
}

static void new_precision(recording *tape) {
    add_crowd(&tape->server, 3);
    run(tape, 2, 3);
    tum_packed_set_precision(&tape->server.frame, 0.1, TUM_MIN_ROTATION_BITS);
    for (int i = 0; i < 3; i++) tape->server.bodies[i].track.id = 0;
    run(tape, 4, 3);
}

static json_t *record_streams(void) {
#define STREAM(play)                                                                                                   \
    { #play, play }
    static const struct {
        const char *name;
        void (*play)(recording *tape);
    } scripts[] = {STREAM(one_body),     STREAM(tumbling),     STREAM(uneven_gaps), STREAM(rest_and_reuse),
                   STREAM(joining_late), STREAM(long_horizon), STREAM(extremes),    STREAM(new_precision)};
    json_t *streams = json_array();
    for (size_t i = 0; i < sizeof scripts / sizeof scripts[0]; i++) {
        recording tape = {.bins = json_array()};
        tum_packed_set_precision(&tape.server.frame, 1.0 / 512, 10);
        scripts[i].play(&tape);
        json_array_append_new(streams, json_pack("{s:s,s:o}", "name", scripts[i].name, "bins", tape.bins));
        tum_packed_reset(&tape.decoder);
        sender_free(&tape.server);
    }
    return streams;
}

static size_t from_hex(const json_t *text, uint8_t *out) {
    const char *hex = json_string_value(text);
    size_t size = strlen(hex) / 2;
    for (size_t i = 0; i < size; i++) out[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return size;
}

static void streams_match_to_the_byte(void **state) {
    json_t *made = record_streams(), *kept = json_object_get(*state, "streams"), *stream, *bin, *pose;
    size_t i, j, k;
    assert_int_equal(json_array_size(made), json_array_size(kept));
    json_array_foreach(made, i, stream) json_array_foreach(json_object_get(stream, "bins"), j, bin) {
        json_t *want = json_array_get(json_object_get(json_array_get(kept, i), "bins"), j);
        assert_string_equal(json_string_value(json_object_get(bin, "hex")),
                            json_string_value(json_object_get(want, "hex")));
        json_array_foreach(json_object_get(bin, "poses"), k, pose) for (size_t n = 0; n < 8; n++) assert_near(
            json_number_value(json_array_get(pose, n)),
            json_number_value(json_array_get(json_array_get(json_object_get(want, "poses"), k), n)), n < 4 ? 0 : 1e-6);
    }
    json_decref(made);
}

static void damaged_bins_are_refused(void **state) {
    json_t *cases = json_object_get(*state, "damaged"), *item, *bin;
    size_t i, j;
    assert_true(json_array_size(cases) > 0);
    json_array_foreach(cases, i, item) {
        tum_packed_decoder decoder = {0};
        json_t *bins = json_object_get(item, "bins");
        json_array_foreach(bins, j, bin) {
            uint8_t data[LONGEST_BIN];
            const tum_packed_pose *poses;
            uint32_t count;
            const char *fault = tum_packed_decode(&decoder, data, from_hex(bin, data), &poses, &count);
            if (!fault == (j + 1 == json_array_size(bins)))
                fail_msg("%s: bin %zu gave %s", json_string_value(json_object_get(item, "name")), j,
                         fault ? fault : "no fault");
        }
        tum_packed_reset(&decoder);
    }
}

static int load(void **state) { return !(*state = json_load_file("tests/vectors/packed.json", 0, NULL)); }

static int unload(void **state) {
    json_decref(*state);
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--print") == 0) return json_dumpf(record_streams(), stdout, JSON_INDENT(1));
    const struct CMUnitTest tests[] = {cmocka_unit_test(streams_match_to_the_byte),
                                       cmocka_unit_test(damaged_bins_are_refused)};
    return cmocka_run_group_tests(tests, load, unload);
}
