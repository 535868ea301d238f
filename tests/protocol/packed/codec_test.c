// The packed codec, against the poses that went into it.
#include "tests/protocol/packed/sender.h"
#include "tests/testing.h"

typedef struct {
    tum_packed_decoder decoder;
    tum_packed_pose poses[SENDER_BODIES]; // by id, from 1, and round again
} receiver;

static size_t receive(receiver *client, sender *server, bool in_step) {
    bytes bin = sender_bin(server, in_step);
    const tum_packed_pose *poses;
    uint32_t count;
    const char *fault = tum_packed_decode(&client->decoder, bin.data, bin.size, &poses, &count);
    if (fault) fail_msg("%s", fault);
    assert_int_equal(tum_packed_count(bin.data, bin.size), count);
    for (uint32_t i = 0; i < count; i++) client->poses[(poses[i].id - 1) % SENDER_BODIES] = poses[i];
    return bin.size;
}

static void check_rotation(const float got[4], const float want[4], uint32_t bits) {
    double half_step = sqrt(0.5) / ((1 << (bits - 1)) - 1) / 2, dot = 0, length2 = 0;
    int near = 0;
    for (int i = 0; i < 4; i++) {
        dot += (double)got[i] * want[i];
        length2 += (double)got[i] * got[i];
    }
    for (int i = 0; i < 4; i++) near += fabs(got[i] - copysign(1, dot) * want[i]) <= half_step + 2e-7;
    assert_true(near >= 3); // the fourth follows from the length
    assert_near(length2, 1, 1e-6);
    if (bits >= 8) assert_near(fabs(dot), 1, 8 * half_step * half_step + 1e-6); // an angle of 8 half steps
}

static void check_poses(const receiver *client, const sender *server) {
    for (const sent_body *body = server->bodies; body < server->bodies + SENDER_BODIES; body++) {
        if (!body->id) continue;
        const tum_packed_pose *pose = &client->poses[(body->id - 1) % SENDER_BODIES];
        assert_int_equal(pose->id, body->id);
        for (int i = 0; i < 3; i++) // the allowance is a double's own spacing there
            assert_near(pose->position[i], body->position[i],
                        server->frame.position_step / 2 + fabs(body->position[i]) * 0x1p-51);
        check_rotation(pose->rotation, body->rotation, server->frame.rotation_bits);
    }
}

static double spread(uint64_t *seed, int fewest_digits, int most_digits) {
    return random_between(seed, -1, 1) *
           pow(10, fewest_digits + (int)random_below(seed, most_digits - fewest_digits + 1));
}

static void disturb(sent_body *body, uint64_t *seed) {
    uint32_t what = random_below(seed, 60);
    for (int i = 0; i < 3; i++) {
        if (what == 0) body->position[i] = spread(seed, 0, 7);
        if (what == 1) body->velocity[i] = spread(seed, -5, 2);
        if (what == 2) body->velocity[i] = 0;
        if (fabs(body->position[i]) > 0.999e7) body->position[i] = copysign(1e7, body->position[i]);
        if (fabs(body->position[i]) > 0.999e7) body->velocity[i] = -body->position[i] * 1e-9;
    }
    if (what == 2) set_unit(body->turn, 0, 0, 0, 1);
    if (what == 3) set_unit(body->turn, spread(seed, -4, 0), spread(seed, -4, 0), spread(seed, -4, 0), 1);
    if (what == 4) set_unit(body->rotation, spread(seed, 0, 0), spread(seed, 0, 0), spread(seed, 0, 0), 0.1);
    if (what == 5) set_unit(body->rotation, 1, -1, 1, 1); // all four components tie
    if (what == 6) body->id += SENDER_BODIES;             // another body takes its slot
}

// One client has every bin; the other keeps missing some, and joining again.
static void follow_random_motion(double step, uint32_t bits, uint64_t seed) {
    sender server = {0};
    receiver steady = {0}, fitful = {0};
    tum_packed_set_precision(&server.frame, step, bits);
    for (uint32_t i = 0, slot = 0; i < SENDER_BODIES; i++, slot += 1 + (i % 8 ? 0 : random_below(&seed, 1 << 24)))
        sender_add(&server, i, i + 1, slot);
    bool had_last = false;
    for (int round = 0; round < 500; round++) {
        for (int i = 0; i < SENDER_BODIES; i++) disturb(&server.bodies[i], &seed);
        sender_step(&server, round % 100 < 50 ? 3 : 1 + random_below(&seed, 5));
        receive(&steady, &server, true);
        check_poses(&steady, &server);
        bool has_this = random_below(&seed, 8);
        if (has_this) {
            receive(&fitful, &server, had_last);
            assert_memory_equal(fitful.poses[7].position, steady.poses[7].position, sizeof steady.poses[7].position);
            check_poses(&fitful, &server);
        }
        had_last = has_this;
    }
    tum_packed_reset(&steady.decoder);
    tum_packed_reset(&fitful.decoder);
    sender_free(&server);
}

static void poses_stay_within_half_a_step(void **state) {
    (void)state;
    const double steps[] = {1.0 / 512, TUM_MIN_POSITION_STEP, 0.01, TUM_MAX_POSITION_STEP};
    for (uint32_t bits = TUM_MIN_ROTATION_BITS; bits <= TUM_MAX_ROTATION_BITS; bits++)
        follow_random_motion(steps[bits % 4], bits, bits);
}

static double bits_for_steady_motion(double speed, double half_angle, bool uneven) {
    sender server = {0};
    receiver client = {0};
    uint64_t seed = 1;
    size_t size = 0;
    tum_packed_set_precision(&server.frame, 1.0 / 512, 10);
    for (uint32_t i = 0; i < SENDER_BODIES; i++) {
        sent_body *body = sender_add(&server, i, i + 1, i);
        for (int axis = 0; axis < 3; axis++) body->velocity[axis] = speed * spread(&seed, 0, 0);
        body->position[0] = 9e6;
        set_unit(body->turn, 0.6 * half_angle, 0.8 * half_angle, 0, 1);
        set_unit(body->rotation, spread(&seed, 0, 0), spread(&seed, 0, 0), spread(&seed, 0, 0), 0.5);
    }
    for (int round = 0; round < 2020; round++) {
        sender_step(&server, uneven ? 2 + round % 2 : 3);
        size = (round < 20 ? 0 : size) + receive(&client, &server, true);
    }
    check_poses(&client, &server);
    tum_packed_reset(&client.decoder);
    sender_free(&server);
    return 8.0 * (double)size / 2000 / SENDER_BODIES;
}

// Rounding alone leaves about 1.8 bits in each of six residuals; the slot takes one, and the header about one.
static void steady_motion_costs_only_its_rounding(void **state) {
    (void)state;
    assert_true(bits_for_steady_motion(0.01, 0.01, false) < 14);
    assert_true(bits_for_steady_motion(100, 0.2, false) < 15);
    assert_true(bits_for_steady_motion(1, 0.01, true) < 17);
}

static void rest_costs_nothing(void **state) {
    (void)state;
    sender server = {0};
    tum_packed_set_precision(&server.frame, 1.0 / 512, 10);
    sent_body *body = sender_add(&server, 0, 1, 0);
    set_unit(body->rotation, 1, 1, 1, 1);
    sender_step(&server, 3);
    body->position[1] += 1e-4;
    set_unit(body->rotation, -1, -1.0001, -1, -1); // the same turn, with another largest component and sign
    sender_step(&server, 3);
    assert_false(body->moved);
    body->position[1] += 1e-3;
    sender_step(&server, 3);
    assert_true(body->moved);
}

static void a_far_slot_takes_little_memory(void **state) {
    (void)state;
    sender server = {0};
    receiver client = {0};
    tum_packed_set_precision(&server.frame, 1.0 / 512, 10);
    sender_add(&server, 0, UINT32_MAX, INT32_MAX);
    sender_step(&server, 1);
    receive(&client, &server, false);
    check_poses(&client, &server);
    assert_true(client.decoder.slot_capacity <= 64);
    tum_packed_reset(&client.decoder);
    sender_free(&server);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(poses_stay_within_half_a_step),
        cmocka_unit_test(steady_motion_costs_only_its_rounding),
        cmocka_unit_test(rest_costs_nothing),
        cmocka_unit_test(a_far_slot_takes_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
