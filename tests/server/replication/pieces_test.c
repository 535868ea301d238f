// Large worlds come in pieces, and what a client that doesn't read can hold is bounded. Pieces here are of 32 KiB.
#include "tests/server/replication/rig.h"

enum { PIECE_BYTES = 32 << 10, SMALL_BYTES = PIECE_BYTES / 16, BODIES = 3000 };
enum { BLOCK_BYTES = 64 * 130 }; // by which a piece may run over

static const subscribe_options kinds[] = {
    {0},
    {.packed = true},
    {.radius = 1e6},
    {.packed = true, .radius = 1e6},
    {.budget = 1e9},
    {.packed = true, .budget = 1e9, .radius = 1e6},
};

static rig *small_pieces(void **state) {
    rig *test = *state;
    test->memory.piece_bytes = PIECE_BYTES;
    return test;
}

static void add_row(rig *test, uint32_t count, float speed) {
    for (uint32_t i = 0; i < count; i++) add_body(test, ghost(test, (dv3){2 * i, 0, 0}, (v3){0, speed, 0}));
}

static void subscribe_each_kind(rig *test, double rate) {
    for (uint32_t i = 0; i < TUM_COUNT_OF(kinds); i++) {
        subscribe_options asked = kinds[i];
        asked.rate = rate;
        subscribe(test, asked);
    }
}

// Runs until every client has `count` bodies and no more to come, and returns the size of the largest snapshot.
static uint64_t run_until_all_have(rig *test, uint32_t count, uint32_t most_ticks) {
    uint64_t largest = 0;
    for (uint32_t tick = 0, done = 0; done < test->clients.count; tick++) {
        assert_true(tick < most_ticks);
        rig_run(test, 1);
        done = 0;
        FOR_EACH_CLIENT(user, test) {
            done += count_known(user) == count && !user->more;
            if (user->last_bytes > largest) largest = user->last_bytes;
        }
    }
    return largest;
}

static void pause_and_check(rig *test) {
    test->settings.paused = true;
    rig_configure(test);
    do {
        rig_publish(test);
        test->now_ns = test->wake_ns ? test->wake_ns : test->now_ns;
    } while (test->wake_ns);
    FOR_EACH_CLIENT(user, test) check_whole_world(test, user);
}

static void a_small_world_comes_whole(void **state) {
    rig *test = *state;
    add_row(test, 7000, 0);
    for (uint32_t i = 0; i < TUM_COUNT_OF(kinds); i++) {
        client *user = subscribe(test, kinds[i]);
        while (!user->number) rig_run(test, 1);
        assert_false(user->more);
        assert_int_equal(count_known(user), 7000);
    }
}

static void a_large_world_comes_in_pieces_even_at_a_low_rate(void **state) {
    rig *test = small_pieces(state);
    add_row(test, BODIES, 0);
    subscribe_each_kind(test, 0.1);
    for (uint32_t begun = 0; begun < test->clients.count;) {
        rig_run(test, 1);
        begun = 0;
        FOR_EACH_CLIENT(user, test) {
            begun += user->number > 0;
            if (user->number == 1) assert_true(user->more && user->last_bytes < SMALL_BYTES + BLOCK_BYTES);
        }
    }
    assert_true(run_until_all_have(test, BODIES, 120) < PIECE_BYTES + BLOCK_BYTES);
    FOR_EACH_CLIENT(user, test) {
        assert_int_equal(user->resets, 1);
        for (tum_id id = 1; id <= BODIES; id++) assert_int_equal(mirror_of(user, id)->enters, 1);
    }
    uint64_t snapshots = tum_replicator_totals(test->replicator).snapshots;
    rig_run(test, 60);
    assert_int_equal(tum_replicator_totals(test->replicator).snapshots, snapshots);
    pause_and_check(test);
}

static void pieces_come_between_slow_ticks(void **state) {
    rig *test = small_pieces(state);
    tum_settings settings = *tum_world_settings(test->world);
    settings.tick_rate = 1;
    assert_true(tum_world_configure(test->world, &settings, &(tum_error){0}));
    add_row(test, BODIES, 1);
    subscribe_each_kind(test, 20);
    for (rig_run(test, 1); test->wake_ns; rig_publish(test)) test->now_ns = test->wake_ns;
    assert_true(test->now_ns < 2000000000);
    FOR_EACH_CLIENT(user, test) check_whole_world(test, user);
}

static void so_do_bodies_made_later_and_a_new_world(void **state) {
    rig *test = small_pieces(state);
    subscribe_each_kind(test, 20);
    rig_run(test, 3);
    for (int round = 0; round < 2; round++) {
        add_row(test, BODIES, 0);
        assert_true(run_until_all_have(test, BODIES, 120) < PIECE_BYTES + BLOCK_BYTES);
        rig_reset(test);
        FOR_EACH_CLIENT(user, test) user->bodies.count = 0;
    }
}

static void large_data_makes_for_fewer_bodies_in_a_piece(void **state) {
    rig *test = *state;
    uint8_t data[1003] = {0xc5, 0x03, 0xe8}; // a bin of 1,000 bytes
    for (int i = 0; i < BODIES; i++) {
        tum_body_def def = ghost(test, (dv3){2 * i, 0, 0}, (v3){0});
        def.data = data;
        def.data_size = sizeof data;
        add_body(test, def);
    }
    subscribe_each_kind(test, 20);
    assert_true(run_until_all_have(test, BODIES, 120) < 1.1 * TUM_PIECE_BYTES);
}

// Each piece has the poses of all before it, which with pieces of one size would come to about eight whole worlds.
static void a_moving_world_costs_a_few_snapshots(void **state) {
    rig *test = small_pieces(state);
    add_row(test, 2 * BODIES, 1);
    client *user = subscribe(test, (subscribe_options){0});
    run_until_all_have(test, 2 * BODIES, 120);
    uint64_t joining = user->bytes;
    rig_run(test, 3);
    assert_true(joining < 6 * user->last_bytes);
}

static void a_budget_takes_the_nearest_pieces_first(void **state) {
    rig *test = small_pieces(state);
    add_row(test, BODIES, 0);
    client *user = subscribe(test, (subscribe_options){.budget = 20000, .follow = BODIES, .radius = 1e6});
    while (!user->number) rig_run(test, 1);
    assert_true(user->more && mirror_of(user, BODIES)->known && mirror_of(user, BODIES - 1)->known);
}

static void a_body_that_waits_for_its_piece_has_not_left(void **state) {
    rig *test = small_pieces(state);
    add_row(test, BODIES, 0);
    client *user = subscribe(test, (subscribe_options){.radius = 1e6});
    tum_body_def def = ghost(test, (dv3){0, 50, 0}, (v3){0});
    def.mask = UINT32_MAX;
    add_body(test, def);
    def.motion = TUM_STATIC;
    def.sensor = true;
    add_body(test, def);
    run_until_all_have(test, BODIES + 2, 120);
    assert_int_equal(count_events(user, "sensor_enter"), 1);
    assert_int_equal(count_events(user, "sensor_exit"), 0);
}

static void large_snapshots_take_turns_at_the_room_that_there_is(void **state) {
    rig *test = small_pieces(state);
    add_row(test, BODIES, 1);
    for (int i = 0; i < 8; i++) subscribe(test, (subscribe_options){.rate = i < 4 ? 60 : 60 + i});
    run_until_all_have(test, BODIES, 200);
    test->memory.max_unsent_bytes = 3 * BODIES * 100; // a third is full after two
    uint64_t numbers[8];
    for (int i = 0; i < 8; i++) numbers[i] = test->clients.items[i]->number;
    for (int tick = 0; tick < 40; tick++) {
        uint64_t before = tum_replicator_totals(test->replicator).snapshots;
        rig_run(test, 1);
        assert_int_equal(tum_replicator_totals(test->replicator).snapshots - before, 2);
    }
    for (int i = 0; i < 8; i++) assert_true(test->clients.items[i]->number >= numbers[i] + 4);
}

static void with_no_room_changes_come_in_small_snapshots(void **state) {
    rig *test = small_pieces(state);
    add_row(test, BODIES, 1);
    subscribe_each_kind(test, 20);
    run_until_all_have(test, BODIES, 200);
    test->memory.unsent_bytes = test->memory.max_unsent_bytes;
    for (tum_id id = 1; id <= BODIES / 2; id++) remove_body(test, id);
    uint64_t start = tum_world_tick(test->world);
    for (int tick = 0; tick < 300; tick++) {
        FOR_EACH_CLIENT(user, test) user->last_bytes = 0;
        rig_run(test, 1);
        FOR_EACH_CLIENT(user, test) assert_true(user->last_bytes < 2 * SMALL_BYTES + BLOCK_BYTES);
    }
    FOR_EACH_CLIENT(user, test)
    for (tum_id id = BODIES / 2 + 1; id <= BODIES; id++) assert_true(mirror_of(user, id)->updated_tick > start);
    pause_and_check(test);
}

static void tracks_are_kept_for_only_so_many_rates(void **state) {
    rig *test = small_pieces(state);
    add_row(test, BODIES, 1);
    for (int i = 0; i < 6; i++) subscribe(test, (subscribe_options){.packed = true, .rate = 60 + i});
    run_until_all_have(test, BODIES, 200);
    rig_run(test, 20);
    uint32_t with_deltas = 0;
    FOR_EACH_CLIENT(user, test) {
        check_whole_world(test, user);
        with_deltas += user->last_bytes < 3 * BODIES;
    }
    assert_in_range(with_deltas, 2, 3);

    FOR_EACH_CLIENT(user, test)
    if (user->last_bytes < 3 * BODIES) tum_unsubscribe(test->replicator, &user->subscriber);
    rig_run(test, 20);
    with_deltas = 0;
    FOR_EACH_CLIENT(user, test) with_deltas += user->subscriber.subscription && user->last_bytes < 3 * BODIES;
    assert_in_range(with_deltas, 2, 3);
}

static void stalled_clients_whose_views_do_not_fit_are_closed(void **state) {
    rig *test = small_pieces(state);
    add_row(test, BODIES, 0);
    for (int i = 0; i < 5; i++) subscribe(test, (subscribe_options){.radius = 1e6});
    run_until_all_have(test, BODIES, 200);
    test->memory.max_unsent_bytes = 4 * 150000; // a quarter holds two views
    client *small = subscribe(test, (subscribe_options){.radius = 10});
    rig_run(test, 6);
    FOR_EACH_CLIENT(user, test) user->blocked = user != test->clients.items[0];
    rig_run(test, 100);
    FOR_EACH_CLIENT(user, test) assert_false(user->too_slow);
    rig_run(test, 100);
    uint32_t closed = 0;
    FOR_EACH_CLIENT(user, test) closed += user->too_slow;
    assert_int_equal(closed, 2);
    assert_false(small->too_slow || test->clients.items[0]->too_slow);
}

// A body's origin may lie far outside the coordinate range, when it turns about a centre of mass that is inside.
static void bodies_past_the_coordinate_range_can_be_decoded(void **state) {
    rig *test = *state;
    test->settings.position_step = TUM_MIN_POSITION_STEP;
    rig_configure(test);
    for (int i = 0; i < 24; i++) {
        double side = i % 2 ? 1 : -1;
        tum_body_def def = ghost(test, (dv3){0, 0, 0}, (v3){i < 16 ? 0 : side * TUM_MAX_SPEED, 0, 0});
        def.has_center_of_mass = true;
        def.center_of_mass = (v3){(float)(side * 0.99999 * TUM_MAX_COORDINATE), 0, 0};
        def.angular_velocity = (v3){0, i < 16 ? 3 : TUM_MAX_SPIN, 0};
        add_body(test, def);
    }
    for (uint32_t i = 0; i < TUM_COUNT_OF(kinds); i++) {
        subscribe_options asked = kinds[i];
        asked.radius *= 1000;
        asked.rate = 60;
        subscribe(test, asked);
    }
    const double limit = 0x1p44 * TUM_MIN_POSITION_STEP;
    double farthest = 0;
    for (int tick = 0; tick < 120; tick++) {
        rig_run(test, 1);
        for (tum_id id = 1; id <= 24; id++) {
            tum_body_state truth;
            assert_true(tum_body_read(test->world, id, &truth));
            farthest = fmax(farthest, fabs(truth.position.x));
            FOR_EACH_CLIENT(user, test) {
                const mirrored_body *body = mirror_of(user, id);
                double expected = body->exact ? truth.position.x : fmax(fmin(truth.position.x, limit), -limit);
                assert_near(body->state.position.x, expected, TUM_MIN_POSITION_STEP);
            }
        }
    }
    assert_true(farthest > limit);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_small_world_comes_whole),
        rig_test(a_large_world_comes_in_pieces_even_at_a_low_rate),
        rig_test(pieces_come_between_slow_ticks),
        rig_test(so_do_bodies_made_later_and_a_new_world),
        rig_test(large_data_makes_for_fewer_bodies_in_a_piece),
        rig_test(a_moving_world_costs_a_few_snapshots),
        rig_test(a_budget_takes_the_nearest_pieces_first),
        rig_test(a_body_that_waits_for_its_piece_has_not_left),
        rig_test(large_snapshots_take_turns_at_the_room_that_there_is),
        rig_test(with_no_room_changes_come_in_small_snapshots),
        rig_test(tracks_are_kept_for_only_so_many_rates),
        rig_test(stalled_clients_whose_views_do_not_fit_are_closed),
        rig_test(bodies_past_the_coordinate_range_can_be_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
