// What snapshots hold, and when they come.
#include "tests/server/replication/rig.h"

static const subscribe_options kinds[] = {{0},
                                          {.packed = true},
                                          {.radius = 1e4},
                                          {.packed = true, .radius = 1e4},
                                          {.budget = 1e7},
                                          {.packed = true, .budget = 1e7}};

static void subscribe_every_kind(rig *test) {
    for (size_t i = 0; i < TUM_COUNT_OF(kinds); i++) subscribe(test, kinds[i]);
}

static void add_drifters(rig *test, uint32_t count) {
    uint64_t seed = 1;
    for (uint32_t i = 0; i < count; i++) {
        tum_body_def def = ghost(test, (dv3){i % 32, 0, i >> 5}, (v3){1, random_between(&seed, -1, 1), 0});
        def.angular_velocity.y = random_between(&seed, -3, 3);
        add_body(test, def);
    }
}

static void come_at_the_rate(void **state) {
    rig *test = *state;
    const double rates[] = {0, 60, 25, 0.5, 1000};
    const double expected[] = {200, 600, 250, 5, 600};
    for (int i = 0; i < 5; i++) subscribe(test, (subscribe_options){.rate = rates[i]});
    rig_run(test, 600);
    for (int i = 0; i < 5; i++) assert_near(test->clients.items[i]->number, expected[i], 0);

    client *late = subscribe(test, (subscribe_options){.rate = 0.5});
    rig_run(test, 30);
    client *later = subscribe(test, (subscribe_options){.rate = 0.5});
    rig_run(test, 7);
    assert_true(late->number == 1 && later->number == 1);
}

static void rest_costs_nothing(void **state) {
    rig *test = *state;
    for (int i = 0; i < 100; i++) add_body(test, ghost(test, (dv3){i, 0, 0}, (v3){0}));
    subscribe_every_kind(test);
    rig_run(test, 121);
    FOR_EACH_CLIENT(user, test) {
        check_whole_world(test, user);
        assert_int_equal(mirror_of(user, 50)->updates, 1);
        assert_true(user->last_bytes < 40);
    }
}

static void clients_of_the_whole_world_share_one_copy_of_its_bodies(void **state) {
    rig *test = *state;
    add_drifters(test, 500);
    for (uint32_t i = 0; i < 30; i++) subscribe(test, (subscribe_options){.packed = i % 2, .precise = {i + 1}});
    uint64_t seed = 1;
    for (int tick = 0; tick < 31; tick++) {
        for (tum_id id = 1; id <= 500; id++) set_velocity(test, id, (v3){random_between(&seed, -9, 9), 0, 0});
        rig_run(test, 1);
    }
    FOR_EACH_CLIENT(user, test) {
        check_whole_world(test, user);
        assert_true(user->spliced_bytes > 0.8 * (double)user->bytes);
    }
}

static void tell_of_entries_jumps_and_removals(void **state) {
    rig *test = *state;
    add_drifters(test, 3);
    subscribe_every_kind(test);
    rig_run(test, 4);
    teleport(test, 1, (dv3){0, 50, 0});
    tum_body_def def = describe(test, 2);
    def.name = "second";
    update_body(test, 2, def);
    remove_body(test, 3);
    tum_id brief = add_body(test, ghost(test, (dv3){0}, (v3){0}));
    rig_run(test, 1);
    remove_body(test, brief);
    tum_id added = add_body(test, ghost(test, (dv3){0}, (v3){0}));
    teleport(test, added, (dv3){1, 1, 1});
    rig_run(test, 5);
    FOR_EACH_CLIENT(user, test) {
        check_whole_world(test, user);
        assert_true(mirror_of(user, 1)->teleports == 1 && mirror_of(user, 1)->enters == 1);
        assert_true(mirror_of(user, 2)->teleports == 0 && mirror_of(user, 2)->enters == 2);
        assert_true(mirror_of(user, 3)->removals == 1 && mirror_of(user, 3)->leaves == 0);
        assert_true(mirror_of(user, brief)->enters == 0 && mirror_of(user, added)->teleports == 0);
    }
}

static void owned_and_precise_bodies_are_exact(void **state) {
    rig *test = *state;
    add_drifters(test, 4);
    for (size_t i = 1; i < TUM_COUNT_OF(kinds); i += 2) {
        subscribe_options asked = kinds[i];
        asked.precise[0] = asked.precise[1] = 2;
        assert_int_equal(try_subscribe(test, add_client(test, "ann"), asked), TUM_CODE_OK);
    }
    rig_run(test, 1);
    for (tum_id owned = 1; owned <= 3; owned++) {
        tum_body_def def = describe(test, owned);
        def.owner = "ann";
        update_body(test, owned, def);
        rig_run(test, 6);
        FOR_EACH_CLIENT(user, test) {
            check_whole_world(test, user);
            for (tum_id id = 1; id <= 4; id++) assert_int_equal(mirror_of(user, id)->exact, id == owned || id == 2);
        }
        def = describe(test, owned);
        def.owner = NULL;
        update_body(test, owned, def);
    }
}

static void a_paused_world_sends_one_for_each_change(void **state) {
    rig *test = *state;
    test->settings.paused = true;
    rig_configure(test);
    add_drifters(test, 3);
    subscribe_every_kind(test);
    for (uint64_t number = 1; number <= 4; number++) {
        test->now_ns += 100000000;
        if (number == 2) rig_run(test, 10);
        if (number == 3) teleport(test, 2, (dv3){9, 9, 9});
        if (number == 4) set_velocity(test, 3, (v3){0, 0, 7});
        rig_publish(test);
        rig_publish(test);
        assert_int_equal(test->wake_ns, 0);
        FOR_EACH_CLIENT(user, test) {
            assert_int_equal(user->number, number);
            check_whole_world(test, user);
        }
    }
    client *slow = test->clients.items[1];
    slow->blocked = true;
    rig_run(test, 1);
    assert_true(test->wake_ns > test->now_ns);
    slow->blocked = false;
    rig_publish(test);
    check_whole_world(test, slow);
    assert_true(slow->number == 5 && test->clients.items[0]->number == 5 && !test->wake_ns);
}

static void a_long_step_is_shown_at_the_rate(void **state) {
    rig *test = *state;
    test->settings.paused = true;
    rig_configure(test);
    add_drifters(test, 3);
    client *user = subscribe(test, kinds[1]);
    rig_publish(test);
    for (int millisecond = 0; millisecond < 120; millisecond++, test->now_ns += 1000000) {
        tum_world_step(test->world);
        tum_replicator_stepped(test->replicator);
        tum_replicator_publish(test->replicator, test->now_ns, true);
        client_read(user);
    }
    assert_true(user->number == 3 && user->tick == 101);
    rig_publish(test);
    check_whole_world(test, user);
}

// Its key says how it is moving, so its first deltas are as small as any.
static void a_new_body_is_predicted_from_its_velocity(void **state) {
    rig *test = *state;
    client *user = subscribe(test, kinds[1]);
    rig_run(test, 4);
    for (int i = 0; i < 100; i++) {
        tum_body_def def = ghost(test, (dv3){i, 0, 0}, (v3){300, -i, 2 * i});
        def.rotation = quat_normalize((quat){0.3f, -0.2f, 0.01f * i, -1});
        def.angular_velocity = (v3){3, -5, 4};
        add_body(test, def);
    }
    rig_run(test, 6);
    assert_true(user->last_bytes < 50 + 100 * 3);
}

static void a_reset_or_a_new_subscription_starts_again(void **state) {
    rig *test = *state;
    add_drifters(test, 5);
    subscribe_every_kind(test);
    rig_run(test, 10);
    rig_reset(test);
    add_body(test, ghost(test, (dv3){7, 7, 7}, (v3){0, 0, 1}));
    rig_run(test, 6);
    FOR_EACH_CLIENT(user, test) {
        assert_true(user->resets == 2 && user->tick == 6);
        check_whole_world(test, user);
        assert_int_equal(try_subscribe(test, user, (subscribe_options){.follow = 99, .radius = 1}), TUM_CODE_NOT_FOUND);
    }
    rig_run(test, 3);
    FOR_EACH_CLIENT(user, test) {
        assert_true(user->resets == 2 && user->tick == 9);
        assert_int_equal(try_subscribe(test, user, (subscribe_options){.rate = 60, .packed = true}), TUM_CODE_OK);
    }
    client *gone = test->clients.items[0];
    tum_unsubscribe(test->replicator, &gone->subscriber);
    rig_run(test, 2);
    FOR_EACH_CLIENT(user, test) assert_int_equal(user->resets, user == gone ? 2 : 3);
}

static void seq_waits_for_every_earlier_command(void **state) {
    rig *test = *state;
    client *user = subscribe(test, (subscribe_options){.rate = 60});
    tum_note_command(test->replicator, &user->subscriber, 1, 0, false);
    tum_note_command(test->replicator, &user->subscriber, 2, 0, false);
    tum_note_command(test->replicator, &user->subscriber, 2, 3, false);
    tum_note_command(test->replicator, &user->subscriber, 3, 0, true);
    tum_note_command(test->replicator, &user->subscriber, 0, 5, false);
    tum_note_command(test->replicator, &user->subscriber, 9, 4, false);
    const uint64_t expected[] = {1, 1, 3, 3, 9};
    for (int i = 0; i < 5; i++) {
        rig_run(test, 1);
        assert_int_equal(user->seq, expected[i]);
    }

    test->settings.paused = true;
    rig_configure(test);
    rig_publish(test);
    tum_note_command(test->replicator, &user->subscriber, 10, 0, true);
    tum_note_command(test->replicator, &user->subscriber, 11, 100, false);
    rig_publish(test);
    assert_int_equal(user->seq, 10);
    rig_reset(test);
    rig_publish(test);
    assert_int_equal(user->seq, 11);
}

static void a_window_holds_snapshots_back(void **state) {
    rig *test = *state;
    add_drifters(test, 3);
    client *user = subscribe(test, (subscribe_options){.rate = 60, .window = 3, .packed = true});
    rig_run(test, 20);
    assert_int_equal(user->number, 3);
    assert_int_equal(acknowledge(user, 4), TUM_CODE_BAD_REQUEST);
    assert_int_equal(acknowledge(user, 2), TUM_CODE_OK);
    assert_int_equal(acknowledge(user, 1), TUM_CODE_OK);
    rig_run(test, 1);
    check_whole_world(test, user);
    rig_run(test, 20);
    assert_int_equal(user->number, 5);
}

// Key records cost several times what deltas do, so a client that keeps missing snapshots must not keep getting them.
static void a_client_that_lags_gets_deltas_again(void **state) {
    rig *test = *state;
    add_drifters(test, 500);
    client *steady = subscribe(test, kinds[1]);
    client *whole = subscribe(test, kinds[1]);
    client *area = subscribe(test, kinds[3]);
    rig_run(test, 1);
    for (int round = 0; round < 150; round++) {
        whole->blocked = area->blocked = round < 40 && round % 2 == 0;
        rig_run(test, 3);
        if (whole->blocked) continue;
        check_whole_world(test, whole);
        check_whole_world(test, area);
        if (round == 1) assert_true(whole->last_bytes > 3 * steady->last_bytes);
        if (round == 39 || round == 149)
            assert_true(whole->last_bytes < 1.5 * steady->last_bytes && area->last_bytes < 1.5 * steady->last_bytes);
    }
}

static void a_crowd_joins_over_several_ticks(void **state) {
    rig *test = *state;
    add_drifters(test, 1000);
    for (int i = 0; i < 300; i++) subscribe(test, (subscribe_options){.packed = true, .radius = i % 2 ? 1e4 : 0});
    for (uint32_t joined = 0, tick = 0; joined < 300; tick++) {
        uint32_t before = joined;
        rig_run(test, 1);
        joined = 0;
        FOR_EACH_CLIENT(user, test) joined += user->number > 0;
        assert_true(joined - before < 100 && tick < 40);
    }
    test->settings.paused = true;
    rig_configure(test);
    rig_publish(test);
    FOR_EACH_CLIENT(user, test) check_whole_world(test, user);
}

static void a_world_short_of_time_puts_off_only_large_snapshots(void **state) {
    rig *test = *state;
    for (int i = 0; i < 5000; i++) add_body(test, ghost(test, (dv3){2 * i, 0, 0}, (v3){0, 1, 0}));
    client *large[] = {subscribe(test, (subscribe_options){.packed = true}),
                       subscribe(test, (subscribe_options){.radius = 1e5})};
    client *small = subscribe(test, (subscribe_options){.radius = 20, .packed = true});
    client *admin = subscribe(test, (subscribe_options){0});
    admin->subscriber.admin = true;
    for (uint64_t round = 0; round < 2; round++) {
        tum_replicator_save_time(test->replicator, true);
        rig_run(test, 9);
        assert_true(large[0]->number == 2 * round && large[1]->number == 2 * round);
        assert_true(small->number == 5 * round + 3 && admin->number == small->number);
        tum_replicator_save_time(test->replicator, false);
        rig_run(test, 6);
    }
    rig_run(test, 1);
    for (int i = 0; i < 2; i++) check_whole_world(test, large[i]);
}

static void a_client_that_keeps_subscribing_keeps_no_other_waiting(void **state) {
    rig *test = *state;
    for (int i = 0; i < 20000; i++) add_body(test, ghost(test, (dv3){2 * i, 0, 0}, (v3){0}));
    client *restless = subscribe(test, (subscribe_options){.rate = 60, .packed = true});
    client *keeper =
        subscribe(test, (subscribe_options){.rate = 60, .radius = 1}); // keeps that stream first in the list
    client *late = subscribe(test, (subscribe_options){.rate = 61, .packed = true});
    for (int tick = 0; tick < 6; tick++) {
        assert_int_equal(try_subscribe(test, restless, (subscribe_options){.rate = 60, .packed = true}), TUM_CODE_OK);
        rig_run(test, 1);
    }
    assert_true(restless->number && keeper->number && late->number);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(come_at_the_rate),
        rig_test(rest_costs_nothing),
        rig_test(clients_of_the_whole_world_share_one_copy_of_its_bodies),
        rig_test(tell_of_entries_jumps_and_removals),
        rig_test(owned_and_precise_bodies_are_exact),
        rig_test(a_paused_world_sends_one_for_each_change),
        rig_test(a_long_step_is_shown_at_the_rate),
        rig_test(a_new_body_is_predicted_from_its_velocity),
        rig_test(a_reset_or_a_new_subscription_starts_again),
        rig_test(seq_waits_for_every_earlier_command),
        rig_test(a_window_holds_snapshots_back),
        rig_test(a_client_that_lags_gets_deltas_again),
        rig_test(a_crowd_joins_over_several_ticks),
        rig_test(a_world_short_of_time_puts_off_only_large_snapshots),
        rig_test(a_client_that_keeps_subscribing_keeps_no_other_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
