// The mirror and its interpolation, against closed forms and a plain array.
#include "tests/clients/c/fake_server.h"

// Body 1 at (x, 0, 0), turned about Y.
static void move(fake_server *server, int tick, double x, double angle, bool teleported) {
    fake_notify(server, "snapshot",
                "{number: %d, tick: %d, enter: [{id: 1}], teleported: [%d], ids: [1], position: [%f, 0, 0],"
                " rotation: [0, %f, 0, %f], velocity: [1, 2, 3], angular_velocity: [4, 5, 6]}",
                (int)server->client->snapshot_number + 1, tick, teleported, x, sin(angle / 2), cos(angle / 2));
}

static void rest(fake_server *server, int tick) {
    fake_notify(server, "snapshot", "{number: %d, tick: %d}", (int)server->client->snapshot_number + 1, tick);
}

static tum_client_pose pose_at(const fake_server *server, double tick) {
    return tum_client_pose_at(tum_client_body_by_id(server->client, 1), tick);
}

static void steady_motion_is_interpolated_exactly_at_any_time(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    // Every other quaternion has its sign flipped, which is the same rotation.
    for (int tick = 0; tick <= 90; tick += 3)
        move(&server, tick, 1e6 + tick / 8.0, 0.5 * tick + 2 * M_PI * tick, false);
    for (int tenths = 450; tenths <= 900; tenths++) {
        double tick = tenths / 10.0;
        tum_client_pose pose = pose_at(&server, tick);
        assert_near(pose.position[0], 1e6 + tick / 8, 1e-9);
        assert_near(remainder(2 * atan2((double)pose.rotation[1], pose.rotation[3]) - 0.5 * tick, 2 * M_PI), 0, 1e-5);
        assert_near(hypotf(pose.rotation[1], pose.rotation[3]), 1, 1e-6);
    }
    assert_near(pose_at(&server, 1000).position[0], 1e6 + 90 / 8.0, 0);
    assert_near(pose_at(&server, -5).position[0], 1e6 + 45 / 8.0, 0);
    assert_near(pose_at(&server, NAN).position[0], 1e6 + 90 / 8.0, 0);
    fake_finish(&server);
}

static void a_teleport_is_a_jump(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    move(&server, 3, 1, 0, false);
    move(&server, 6, 100, 0, true);
    move(&server, 6, 200, 0, false); // a paused world changes without a tick
    move(&server, 9, 203, 0, false);
    assert_near(pose_at(&server, 5.99).position[0], 1, 0);
    assert_near(pose_at(&server, 6).position[0], 200, 0);
    assert_near(pose_at(&server, 7).position[0], 201, 1e-12);
    fake_finish(&server);
}

static void a_body_that_wakes_does_not_slide_through_its_rest(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    move(&server, 3, 1, 0, false);
    rest(&server, 297);
    move(&server, 300, 4, 0, false);
    assert_near(pose_at(&server, 296).position[0], 1, 0);
    assert_near(pose_at(&server, 298).position[0], 2, 1e-12);
    fake_finish(&server);
}

static void entries_are_kept_replaced_and_reset(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    move(&server, 3, 1, 0, false);
    fake_notify(&server, "snapshot",
                "{number: 2, tick: 6, enter: [{id: 1, shape: '#1', motion: 'dynamic', name: 'crate', data: {hp: 7}}]}");
    rest(&server, 9);
    const tum_client_body *body = tum_client_body_by_name(server.client, "crate");
    assert_true(body && body->id == 1 && !body->owner && body->has_velocity);
    assert_true(body->pose.position[0] == 1 && body->velocity[2] == 3 && body->angular_velocity[0] == 4);
    assert_string_equal(body->shape, "#1");
    assert_int_equal(tum_data_integer(tum_data_get(body->data, "hp")), 7);
    fake_notify(&server, "snapshot", "{number: 4, tick: 0, reset: true}");
    assert_true(tum_client_body_count(server.client) == 0 && !tum_client_is_lost(server.client));
    fake_finish(&server);
}

static void random_comings_and_goings_match_an_array(void **state) {
    (void)state;
    enum { IDS = 500, SPREAD = 1 << 23 };
    bool present[IDS] = {0};
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    uint64_t seed = 5;
    for (int number = 1; number <= 3000; number++) {
        uint32_t comes = random_below(&seed, IDS), goes = random_below(&seed, IDS);
        fake_notify(&server, "snapshot", "{number: %d, tick: 1, %s: [%u], enter: [{id: %u}]}", number,
                    number % 2 ? "leave" : "removed", goes * SPREAD + 1, comes * SPREAD + 1);
        present[goes] = false;
        present[comes] = true;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < IDS; i++) {
        assert_int_equal(tum_client_body_by_id(server.client, i * SPREAD + 1) != NULL, present[i]);
        count += present[i];
    }
    assert_int_equal(tum_client_body_count(server.client), count);
    for (size_t i = 0; i < count; i++) {
        bool *listed = &present[tum_client_body_at(server.client, i)->id / SPREAD];
        assert_true(*listed);
        *listed = false;
    }
    assert_null(tum_client_body_at(server.client, count));
    fake_finish(&server);
}

static void a_snapshot_that_would_leave_the_mirror_wrong_is_an_error(void **state) {
    (void)state;
    const char *causes[] = {"not the next", "before the last", "differ in length",
                            "finite",       "not entered",     "not a bin"};
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
        fake_server server;
        fake_greet(&server, (tum_client_options){0});
        move(&server, 3, 1, 0, false);
        if (i == 0) fake_notify(&server, "snapshot", "{number: 3, tick: 6}");
        if (i == 1) rest(&server, 2);
        if (i == 2) fake_notify(&server, "snapshot", "{number: 2, tick: 6, ids: [1], position: [0, 0]}");
        if (i == 3) move(&server, 6, INFINITY, 0, false);
        if (i == 4)
            fake_notify(&server, "snapshot",
                        "{number: 2, tick: 6, ids: [2], position: [0, 0, 0], rotation: [0, 0, 0, 1],"
                        " velocity: [0, 0, 0], angular_velocity: [0, 0, 0]}");
        if (i == 5) fake_notify(&server, "snapshot", "{number: 2, tick: 6, packed: 5}");
        assert_true(tum_client_is_lost(server.client));
        assert_non_null(strstr(tum_client_last_error(server.client)->message, causes[i]));
        fake_finish(&server);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_motion_is_interpolated_exactly_at_any_time),
        cmocka_unit_test(a_teleport_is_a_jump),
        cmocka_unit_test(a_body_that_wakes_does_not_slide_through_its_rest),
        cmocka_unit_test(entries_are_kept_replaced_and_reset),
        cmocka_unit_test(random_comings_and_goings_match_an_array),
        cmocka_unit_test(a_snapshot_that_would_leave_the_mirror_wrong_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
