// Messages and missed events, on a clock that the test turns.
#include <stdio.h>

#include "tests/server/replication/rig.h"

enum { FLOODERS = 50, LARGE_BYTES = 1000 };

// `since` is negative for none.
static tum_code subscribe_to_events(rig *test, client *user, double rate, int since) {
    tum_writer params = {0};
    tum_open_map map = tum_begin_map(&params);
    tum_put_bool(tum_key(map, "bodies"), false);
    tum_put_double(tum_key(map, "rate"), rate);
    if (since >= 0) tum_put_uint(tum_key(map, "events_since"), since);

    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    assert_int_equal(msgpack_unpack_next(&unpacked, (char *)params.data, params.size, NULL), MSGPACK_UNPACK_SUCCESS);
    tum_value values[TUM_MAX_FIELDS];
    tum_fault fault = {0};
    assert_true(tum_read_map(&tum_subscribe_params, &unpacked.data, NULL, values, &fault));
    tum_subscribe(test->replicator, &user->subscriber, values, &fault);
    msgpack_unpacked_destroy(&unpacked);
    tum_writer_free(&params);
    return fault.code;
}

static client *add_admin(rig *test) {
    client *admin = add_client(test, NULL);
    admin->subscriber.admin = true;
    return admin;
}

static client *add_backend(rig *test, double rate, int since) {
    client *backend = add_admin(test);
    assert_int_equal(subscribe_to_events(test, backend, rate, since), TUM_CODE_OK);
    return backend;
}

static bool send_to_admins(rig *test, const char *player, uint32_t size) {
    static const char zeros[LARGE_BYTES];
    msgpack_object data = {.type = MSGPACK_OBJECT_BIN, .via.bin = {.size = size, .ptr = zeros}};
    tum_fault fault;
    bool is_accepted = tum_message_admins(test->replicator, player, &data, test->now_ns, &(uint32_t){0}, &fault);
    if (!is_accepted) assert_int_equal(fault.code, TUM_CODE_LIMIT);
    return is_accepted;
}

// Each flooder sends a large message in each tick. Returns how many were accepted.
static uint32_t flood(rig *test, uint32_t ticks) {
    uint32_t accepted = 0;
    for (uint32_t tick = 0; tick < ticks; tick++) {
        for (uint32_t i = 0; i < FLOODERS; i++) {
            char name[16];
            snprintf(name, sizeof name, "p%u", i);
            accepted += send_to_admins(test, name, LARGE_BYTES);
        }
        rig_run(test, 1);
    }
    return accepted;
}

// A sensor, with the id 1, that `flicker` moves on and off a row of balls.
static void add_sensor_and_balls(rig *test, int balls) {
    tum_body_def sensor = tum_default_body();
    sensor.shape = test->slab;
    sensor.motion = TUM_KINEMATIC;
    sensor.sensor = true;
    sensor.position = (dv3){0, 10, 0};
    add_body(test, sensor);
    for (int i = 0; i < balls; i++) {
        tum_body_def ball = tum_default_body();
        ball.shape = test->ball;
        ball.position = (dv3){2 * i - 99, 0, 0};
        add_body(test, ball);
    }
}

static void flicker(rig *test) { teleport(test, 1, (dv3){0, tum_world_tick(test->world) % 2 ? 10 : 0, 0}); }

static void a_player_may_send_sixty_a_second(void **state) {
    rig *test = *state;
    uint32_t accepted = 0;
    for (int i = 0; i < 200; i++) accepted += send_to_admins(test, "ann", 1);
    assert_int_equal(accepted, 60);
    assert_true(send_to_admins(test, "bob", 1));

    // Many passing names must not make it forget her.
    for (int i = 0; i < 500; i++) {
        char name[16];
        snprintf(name, sizeof name, "g%d", i);
        assert_true(send_to_admins(test, name, 1));
    }
    test->now_ns += 500000000;
    accepted = 0;
    for (int i = 0; i < 200; i++) accepted += send_to_admins(test, "ann", 1);
    assert_int_equal(accepted, 30);
}

static void a_flood_neither_closes_a_stalled_backend_nor_shuts_out_a_quiet_player(void **state) {
    rig *test = *state;
    add_sensor_and_balls(test, 20);
    client *backend = add_backend(test, 20, -1);
    rig_run(test, 1);
    backend->blocked = true;

    // Without the flood, these sensor events alone would have it closed after 2 s. But the flood may be what stalls it.
    uint32_t accepted = 0;
    for (int tick = 0; tick < 360; tick++) {
        flicker(test);
        accepted += flood(test, 1);
    }
    assert_in_range(accepted, (7 << 20) / LARGE_BYTES, (8 << 20) / LARGE_BYTES);
    assert_true(send_to_admins(test, "quiet", 100));
    assert_false(backend->too_slow);

    backend->blocked = false;
    rig_run(test, 3);
    assert_int_equal(count_events(backend, "message"), accepted + 1);
    for (uint32_t i = 1; i < backend->events.count; i++)
        assert_true(backend->events.items[i - 1].tick <= backend->events.items[i].tick);
    assert_int_equal(flood(test, 10), 10 * FLOODERS);
}

static void an_abandoned_admin_goes_before_it_holds_back_the_messages_of_a_live_one(void **state) {
    rig *test = *state;
    client *backend = add_backend(test, 20, -1);
    client *abandoned = add_backend(test, 20, -1);
    abandoned->blocked = backend->blocked = true;
    uint32_t accepted = flood(test, 100);
    test->now_ns += UINT64_C(61000000000);
    rig_run(test, 6);
    assert_false(abandoned->too_slow || backend->too_slow); // either may be the backend

    backend->blocked = false;
    rig_run(test, 6);
    assert_true(abandoned->too_slow && !backend->too_slow);
    assert_int_equal(flood(test, 200), 200 * FLOODERS);
    rig_run(test, 3);
    assert_int_equal(count_events(backend, "message"), accepted + 200 * FLOODERS);
}

static void the_backlog_is_bounded_however_many_send(void **state) {
    rig *test = *state;
    add_backend(test, 20, -1)->blocked = true;
    uint32_t accepted = 0;
    for (int i = 0; i < 20000; i++) {
        char name[16];
        snprintf(name, sizeof name, "g%d", i);
        accepted += send_to_admins(test, name, LARGE_BYTES);
    }
    assert_in_range(accepted, (10 << 20) / LARGE_BYTES, (12 << 20) / LARGE_BYTES);
}

static void a_backend_at_a_low_rate_holds_nobody_back(void **state) {
    rig *test = *state;
    add_backend(test, 0.01, -1);
    assert_int_equal(flood(test, 200), 200 * FLOODERS);
}

static void a_flood_pushes_nothing_out_of_the_history(void **state) {
    rig *test = *state;
    uint32_t accepted = flood(test, 590);
    assert_true(accepted < 590 * FLOODERS);
    client *backend = add_backend(test, 20, 0);
    rig_run(test, 1);
    assert_int_equal(count_events(backend, "message"), accepted);
}

static void the_history_holds_ten_seconds_and_says_when_an_event_is_gone(void **state) {
    rig *test = *state;
    rig_run(test, 700);
    client *backend = add_admin(test);
    assert_int_equal(subscribe_to_events(test, backend, 20, 0), TUM_CODE_OK); // there was nothing to lose
    assert_int_equal(subscribe_to_events(test, backend, 20, 702), TUM_CODE_BAD_REQUEST);
    tum_unsubscribe(test->replicator, &backend->subscriber);

    assert_true(send_to_admins(test, "ann", 1));
    rig_run(test, 600);
    assert_int_equal(subscribe_to_events(test, backend, 60, 700), TUM_CODE_OK);
    rig_run(test, 1);
    assert_true(backend->events.count == 1 && backend->events.items[0].tick == 701);
    assert_int_equal(subscribe_to_events(test, backend, 20, 700), TUM_CODE_LIMIT);
    assert_int_equal(subscribe_to_events(test, backend, 20, 701), TUM_CODE_OK);

    rig_reset(test);
    assert_int_equal(subscribe_to_events(test, backend, 20, 701), TUM_CODE_LIMIT);
}

// The reference is a backend that never goes away.
static void a_backend_that_keeps_restarting_gets_each_event_once(void **state) {
    rig *test = *state;
    uint64_t seed = 16;
    add_sensor_and_balls(test, 3);
    client *steady = add_admin(test);
    assert_int_equal(try_subscribe(test, steady, (subscribe_options){.rate = 7}), TUM_CODE_OK);
    client *restarting = add_backend(test, 20, 0);
    restarting->keeps_pairs = true;

    for (int tick = 0; tick < 900; tick++) {
        if (!random_below(&seed, 3)) flicker(test);
        if (!random_below(&seed, 4)) assert_true(send_to_admins(test, "ann", 1));
        if (!random_below(&seed, 9)) tum_replicator_announce(test->replicator, true, 1, "bob", "player", 0);
        bool is_up = tum_is_subscribed(&restarting->subscriber);
        if (is_up && tick < 800 && !random_below(&seed, 20)) tum_unsubscribe(test->replicator, &restarting->subscriber);
        if (!is_up && (tick >= 800 || !random_below(&seed, 30)))
            assert_int_equal(subscribe_to_events(test, restarting, 20, (int)restarting->tick), TUM_CODE_OK);
        rig_run(test, 1);
    }
    rig_run(test, 10);

    assert_true(restarting->resets > 10 && steady->events.count > 500);
    assert_int_equal(restarting->events.count, steady->events.count);
    for (uint32_t i = 0; i < steady->events.count; i++) {
        const received_event *got = &restarting->events.items[i];
        const received_event *wanted = &steady->events.items[i];
        assert_string_equal(got->type, wanted->type);
        assert_true(got->tick == wanted->tick && got->a == wanted->a && got->b == wanted->b);
    }
    assert_int_equal(count_known(restarting), 0);
}

static void an_admins_message_keeps_its_place_among_a_players_events(void **state) {
    rig *test = *state;
    add_sensor_and_balls(test, 1);
    client *players[] = {add_client(test, "ann"), add_client(test, "ann"), add_client(test, "bob")};
    for (int i = 0; i < 3; i++)
        assert_int_equal(try_subscribe(test, players[i], (subscribe_options){.rate = 5, .radius = 200 * (i == 1)}), 0);
    rig_run(test, 2);

    flicker(test);
    rig_run(test, 1);
    assert_int_equal(tum_message_players(test->replicator, NULL, "backend", "ann", &(msgpack_object){0}), 2);
    flicker(test);
    rig_run(test, 20);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(players[i]->events.count, 3);
        assert_string_equal(players[i]->events.items[1].type, "message");
    }
    assert_true(players[2]->events.count == 2 && !count_events(players[2], "message"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_player_may_send_sixty_a_second),
        rig_test(a_flood_neither_closes_a_stalled_backend_nor_shuts_out_a_quiet_player),
        rig_test(an_abandoned_admin_goes_before_it_holds_back_the_messages_of_a_live_one),
        rig_test(the_backlog_is_bounded_however_many_send),
        rig_test(a_backend_at_a_low_rate_holds_nobody_back),
        rig_test(a_flood_pushes_nothing_out_of_the_history),
        rig_test(the_history_holds_ten_seconds_and_says_when_an_event_is_gone),
        rig_test(a_backend_that_keeps_restarting_gets_each_event_once),
        rig_test(an_admins_message_keeps_its_place_among_a_players_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
