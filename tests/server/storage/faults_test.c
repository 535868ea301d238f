// Stored worlds on a disk that is slow, full or failing.
#include "tests/server/storage/rig.h"

#define PAUSED_WORLD "{name: %s, settings: {paused: true}}"

static void await_held_syncs(rig *test, uint32_t count) {
    for (uint64_t deadline = patience(); atomic_load(&test->disk.held_syncs) < count;) wait_a_moment(deadline);
}

static void changes_and_hashes_wait_for_the_disk_but_reads_and_other_worlds_do_not(void **state) {
    rig *test = *state;
    client *writer = &test->clients[0];
    client *other = &test->clients[1];
    assert_true(rig_start(test));
    must_call(other, "world.create", PAUSED_WORLD, "second");
    faulty_disk_hold_syncs(&test->disk, "-main.");
    send_body(writer, 1, 0);
    await_held_syncs(test, 1);
    assert_true(has_body(other, 1));
    must_call(other, "world.step", "{world: \"second\"}");
    send_request(other, "world.info", "{hash: true}");
    for (uint32_t i = 0; i < 40; i++) wait_a_moment(TUM_NEVER);
    assert_false(has_response(writer) || has_response(other));
    faulty_disk_hold_syncs(&test->disk, NULL);
    assert_int_equal(await_response(writer), TUM_CODE_OK);
    assert_int_equal(await_response(other), TUM_CODE_OK);
}

static void a_world_ticks_while_its_disk_is_stuck_and_changes_share_a_sync(void **state) {
    rig *test = *state;
    client *writer = &test->clients[0];
    client *reader = &test->clients[1];
    assert_true(rig_start(test));
    faulty_disk_hold_syncs(&test->disk, "-main.");
    send_request(writer, "world.set", "{paused: false}");
    await_held_syncs(test, 1);
    uint32_t syncs = atomic_load(&test->disk.syncs);
    for (uint32_t i = 0; i < 100; i++) send_body(writer, i, 0);
    for (uint64_t deadline = patience(); count_of(reader, "bodies") < 100;) wait_a_moment(deadline);
    for (uint64_t deadline = patience(), tick = count_of(reader, "tick"); count_of(reader, "tick") < tick + 3;)
        wait_a_moment(deadline);
    faulty_disk_hold_syncs(&test->disk, NULL);
    for (uint32_t i = 0; i <= 100; i++) assert_int_equal(await_response(writer), TUM_CODE_OK);
    assert_in_range(atomic_load(&test->disk.syncs) - syncs, 2, 4);
}

static void short_writes_lose_nothing(void **state) {
    rig *test = *state;
    client *admin = test->clients;
    test->disk.most_written = 7;
    test->options.journal_kib = 1;
    assert_true(rig_start(test));
    for (uint32_t i = 0; i < 20; i++) assert_int_equal(add_body(admin, i, 300), TUM_CODE_OK);
    must_call(admin, "world.step", "{ticks: 5}");
    tum_printed_hash hash = hash_of(admin);
    rig_cut_power(test);
    assert_true(rig_start(test));
    assert_string_equal(hash_of(admin).text, hash.text);
}

static void a_failed_sync_takes_the_world_back_and_is_never_retried(void **state) {
    rig *test = *state;
    client *admin = test->clients;
    assert_true(rig_start(test));
    assert_int_equal(add_body(admin, 1, 0), TUM_CODE_OK);
    must_call(admin, "world.step", "{ticks: 3}");
    tum_printed_hash hash = hash_of(admin);

    atomic_store(&test->disk.fails_syncs, true);
    assert_int_equal(call(admin, "batch", "{calls: [[\"body.remove\", {bodies: [1]}], [\"world.step\"]]}"),
                     TUM_CODE_UNAVAILABLE);
    for (uint64_t deadline = patience(); !has_body(admin, 1);) wait_a_moment(deadline);
    assert_string_equal(hash_of(admin).text, hash.text);
    assert_int_equal(add_body(admin, 2, 0), TUM_CODE_UNAVAILABLE);
    assert_int_equal(call(admin, "world.create", PAUSED_WORLD, "second"), TUM_CODE_UNAVAILABLE);

    atomic_store(&test->disk.fails_syncs, false);
    call_until_done(admin, "world.step", "{}");
    hash = hash_of(admin);
    assert_false(atomic_load(&test->disk.has_retried_sync));
    rig_cut_power(test);
    assert_true(rig_start(test));
    assert_string_equal(hash_of(admin).text, hash.text);
    assert_int_equal(count_of(admin, "tick"), 4);
}

static void a_step_that_a_reload_cuts_short_is_refused(void **state) {
    rig *test = *state;
    client *stepper = &test->clients[0];
    client *other = &test->clients[1];
    assert_true(rig_start(test));
    send_request(stepper, "world.step", "{ticks: 1e15}");
    for (uint64_t deadline = patience(); !count_of(other, "tick");) wait_a_moment(deadline);
    atomic_store(&test->disk.fails_syncs, true);
    assert_int_equal(add_body(other, 1, 0), TUM_CODE_UNAVAILABLE);
    assert_int_equal(await_response(stepper), TUM_CODE_UNAVAILABLE);
}

static void a_full_disk_refuses_changes_before_they_are_applied(void **state) {
    rig *test = *state;
    client *admin = &test->clients[0];
    client *pusher = &test->clients[1];
    test->options.journal_kib = 16; // checkpoints fail too
    assert_true(rig_start(test));
    assert_int_equal(add_body(admin, 0, 0), TUM_CODE_OK);
    must_call(pusher, "body.force", "{body: 1, force: [1, 0, 0], ticks: 0}");
    atomic_store(&test->disk.is_full, true);
    uint32_t stored = 1;
    while (add_body(admin, stored, 900) == TUM_CODE_OK) assert_true(++stored < 1000);
    assert_int_equal(add_body(admin, stored, 900), TUM_CODE_UNAVAILABLE);
    assert_int_equal(call(admin, "world.create", PAUSED_WORLD, "second"), TUM_CODE_UNAVAILABLE);
    assert_int_equal(count_of(admin, "bodies"), stored);

    // Its force still ends when a client leaves.
    tum_printed_hash hash = hash_of(admin);
    tum_session_end(pusher->session, NULL);
    for (uint64_t deadline = patience(); !strcmp(hash_of(admin).text, hash.text);) wait_a_moment(deadline);
    hash = hash_of(admin);

    rig_cut_power(test);
    assert_true(rig_start(test));
    assert_string_equal(hash_of(admin).text, hash.text);
    assert_int_equal(add_body(admin, stored, 0), TUM_CODE_UNAVAILABLE);
    atomic_store(&test->disk.is_full, false);
    call_until_done(admin, "world.step", "{}");
    assert_int_equal(add_body(admin, stored, 900), TUM_CODE_OK);
}

enum { SWEPT_BODIES = 6 };

// Returns whether the fault came within the run.
static bool survive_one_fault(rig *test, int calls_before_failure) {
    client *admin = test->clients;
    test->options.journal_kib = 1;
    test->options.history_mib = 0;
    assert_true(rig_start(test));
    must_call(admin, "world.create", PAUSED_WORLD, "old");
    atomic_store(&test->disk.calls_before_failure, calls_before_failure);
    bool is_created = call(admin, "world.create", PAUSED_WORLD, "new") == TUM_CODE_OK;
    bool is_stored[SWEPT_BODIES];
    for (uint32_t i = 0; i < SWEPT_BODIES; i++) is_stored[i] = add_body(admin, i, 700) == TUM_CODE_OK;
    bool is_destroyed = call(admin, "world.destroy", "{name: \"old\"}") == TUM_CODE_OK;
    bool has_failed = atomic_exchange(&test->disk.calls_before_failure, -1) < 0;
    call_until_done(admin, "world.step", "{}");
    assert_false(atomic_load(&test->disk.has_retried_sync));
    for (uint32_t i = 0; i < SWEPT_BODIES; i++) assert_int_equal(has_body(admin, i), is_stored[i]);

    rig_cut_power(test);
    assert_true(rig_start(test));
    for (uint32_t i = 0; i < SWEPT_BODIES; i++) assert_int_equal(has_body(admin, i), is_stored[i]);
    assert_int_equal(call(admin, "ping", "{world: \"new\"}") == TUM_CODE_OK, is_created);
    assert_int_equal(call(admin, "ping", "{world: \"old\"}") == TUM_CODE_NOT_FOUND, is_destroyed);
    return has_failed;
}

static void whichever_call_fails_the_disk_holds_just_what_was_acknowledged(void **state) {
    int calls = 0;
    for (; survive_one_fault(*state, calls); calls++) {
        rig_tear_down(state);
        rig_set_up(state);
    }
    assert_true(calls > 3 * SWEPT_BODIES);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)
    const struct CMUnitTest tests[] = {
        TEST(changes_and_hashes_wait_for_the_disk_but_reads_and_other_worlds_do_not),
        TEST(a_world_ticks_while_its_disk_is_stuck_and_changes_share_a_sync),
        TEST(short_writes_lose_nothing),
        TEST(a_failed_sync_takes_the_world_back_and_is_never_retried),
        TEST(a_step_that_a_reload_cuts_short_is_refused),
        TEST(a_full_disk_refuses_changes_before_they_are_applied),
        TEST(whichever_call_fails_the_disk_holds_just_what_was_acknowledged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
