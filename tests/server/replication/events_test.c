// Events in snapshots. The mirror itself fails a test on an end with no begin, or on two begins.
#include "tests/server/replication/rig.h"

static tum_id add_solid(rig *test, dv3 position, v3 velocity) {
    tum_body_def def = ghost(test, position, velocity);
    def.mask = UINT32_MAX;
    def.report_contacts = true;
    return add_body(test, def);
}

static tum_id add_sensor(rig *test, tum_shape *shape, dv3 position) {
    tum_body_def def = ghost(test, position, (v3){0});
    def.shape = shape;
    def.mask = UINT32_MAX;
    def.motion = TUM_STATIC;
    def.sensor = true;
    return add_body(test, def);
}

static void expect(const client *user, uint32_t enters, uint32_t exits) {
    assert_int_equal(count_events(user, "sensor_enter"), enters);
    assert_int_equal(count_events(user, "sensor_exit"), exits);
}

static void an_end_goes_to_those_who_got_the_begin(void **state) {
    rig *test = *state;
    add_sensor(test, test->ball, (dv3){0});
    client *early = subscribe(test, (subscribe_options){0});
    client *early_area = subscribe(test, (subscribe_options){.radius = 20});
    client *elsewhere = subscribe(test, (subscribe_options){.center = {100, 0, 0}, .radius = 20});
    rig_run(test, 1);
    tum_id visitor = add_solid(test, (dv3){0}, (v3){0});
    rig_run(test, 1);
    client *late = subscribe(test, (subscribe_options){0});
    client *late_area = subscribe(test, (subscribe_options){.radius = 20});
    rig_run(test, 6);
    expect(early, 1, 0);
    expect(early_area, 1, 0);
    remove_body(test, visitor);
    rig_run(test, 6);
    expect(early, 1, 1);
    expect(early_area, 1, 1);
    assert_true(!late->events.count && !late_area->events.count && !elsewhere->events.count);
}

static void leaving_the_view_ends_a_pair(void **state) {
    rig *test = *state;
    add_sensor(test, test->slab, (dv3){0});
    client *user = subscribe(test, (subscribe_options){.radius = 10});
    client *ahead = subscribe(test, (subscribe_options){.center = {60, 0, 0}, .radius = 10});
    client *whole = subscribe(test, (subscribe_options){0});
    tum_id runner = add_solid(test, (dv3){0}, (v3){60, 0, 0});
    rig_run(test, 30);
    expect(user, 1, 1);
    expect(whole, 1, 0);
    rig_run(test, 90);
    expect(user, 1, 1);
    expect(whole, 1, 1);
    assert_true(mirror_of(ahead, runner)->enters == 1 && !ahead->events.count);
}

static void a_hit_between_two_snapshots_is_told(void **state) {
    rig *test = *state;
    add_solid(test, (dv3){0}, (v3){0});
    client *user = subscribe(test, (subscribe_options){.rate = 1, .radius = 10, .packed = true});
    rig_run(test, 2);
    tum_id bullet = add_solid(test, (dv3){-2, 0, 0}, (v3){20, 0, 0});
    rig_run(test, 10);
    remove_body(test, bullet);
    rig_run(test, 60);
    assert_true(count_events(user, "contact_begin") == 1 && count_events(user, "contact_end") == 1);
    assert_int_equal(mirror_of(user, bullet)->enters, 0);
}

static void a_body_that_crosses_an_area_within_a_tick_has_its_events_told(void **state) {
    rig *test = *state;
    add_sensor(test, test->ball, (dv3){0});
    tum_body_def wall = ghost(test, (dv3){0, 3, 0}, (v3){0});
    wall.motion = TUM_STATIC;
    wall.mask = UINT32_MAX;
    wall.restitution = 1;
    add_body(test, wall);
    client *user = subscribe(test, (subscribe_options){.radius = 5});
    client *whole = subscribe(test, (subscribe_options){0});
    client *elsewhere = subscribe(test, (subscribe_options){.center = {0, 30, 0}, .radius = 5});
    rig_run(test, 1);
    add_solid(test, (dv3){-10, 0, 0}, (v3){3000, 0, 0});
    add_solid(test, (dv3){-10, 3, 0}, (v3){3000, 0, 0});
    rig_run(test, 9);
    expect(user, 1, 1);
    assert_true(count_events(whole, "contact_begin") == 1 && !elsewhere->events.count);
    assert_true(count_events(user, "contact_begin") == 1 && count_events(user, "contact_end") == 1);
}

static void view_radius_hides_events_and_ends_open_pairs(void **state) {
    rig *test = *state;
    tum_body_def avatar = ghost(test, (dv3){0}, (v3){0});
    avatar.owner = "ann";
    add_body(test, avatar);
    add_sensor(test, test->slab, (dv3){0});
    client *user = add_client(test, "ann");
    assert_int_equal(try_subscribe(test, user, (subscribe_options){0}), TUM_CODE_OK);
    add_solid(test, (dv3){50, 0, 0}, (v3){0});
    rig_run(test, 4);
    expect(user, 1, 0);
    test->settings.view_radius = 10;
    rig_configure(test);
    add_solid(test, (dv3){0, 0, 11}, (v3){0});
    add_solid(test, (dv3){0, 0, 9}, (v3){0});
    rig_run(test, 3);
    expect(user, 2, 1);
}

static void only_admins_hear_of_clients(void **state) {
    rig *test = *state;
    client *admins[] = {add_client(test, NULL), add_client(test, NULL)};
    client *other = subscribe(test, (subscribe_options){0});
    for (int i = 0; i < 2; i++) {
        admins[i]->subscriber.admin = true;
        assert_int_equal(try_subscribe(test, admins[i], (subscribe_options){.radius = i}), TUM_CODE_OK);
    }
    tum_replicator_announce(test->replicator, true, 7, "ann", "player", 0);
    rig_reset(test);
    tum_replicator_announce(test->replicator, false, 7, "ann", "player", 0);
    rig_run(test, 6);
    for (int i = 0; i < 2; i++)
        assert_true(admins[i]->events.count == 2 && count_events(admins[i], "client_join") == 1);
    assert_int_equal(other->events.count, 0);
}

// An event each tick for each body under the sensor.
static void flicker(rig *test, uint32_t ticks) {
    for (uint32_t tick = 0; tick < ticks; tick++) {
        teleport(test, 1, (dv3){0, tick % 2 ? 10 : 0, 0});
        rig_run(test, 1);
    }
}

static void events_wait_for_a_stalled_client_up_to_a_limit(void **state) {
    rig *test = *state;
    add_sensor(test, test->slab, (dv3){0, 10, 0});
    for (int i = 0; i < 100; i++) add_solid(test, (dv3){2 * i - 99, 0, 0}, (v3){0});
    client *steady = subscribe(test, (subscribe_options){0});
    client *slow[] = {subscribe(test, (subscribe_options){0}), subscribe(test, (subscribe_options){.radius = 200})};
    rig_run(test, 1);
    slow[0]->blocked = slow[1]->blocked = true;
    flicker(test, 110);
    slow[0]->blocked = slow[1]->blocked = false;
    rig_run(test, 3);
    for (int i = 0; i < 2; i++) expect(slow[i], 5500, 5500);

    slow[0]->blocked = slow[1]->blocked = true;
    flicker(test, 130);
    assert_true(slow[0]->too_slow && slow[1]->too_slow && !steady->too_slow);
    assert_null(slow[0]->subscriber.subscription);
    expect(steady, 12000, 12000);
}

static void a_lone_stalled_client_holds_under_256_kib_of_events(void **state) {
    enum { EVENT_BYTES = 64, FEW = 1500, TOO_MANY = (256 << 10) / EVENT_BYTES }; // an event takes more
    rig *test = *state;
    add_sensor(test, test->slab, (dv3){0, 10, 0});
    for (int i = 0; i < 10; i++) add_solid(test, (dv3){2 * i, 0, 0}, (v3){0});
    client *slow = subscribe(test, (subscribe_options){0});
    rig_run(test, 1);
    slow->blocked = true;
    flicker(test, FEW / 10);
    rig_run(test, 600);
    slow->blocked = false;
    rig_run(test, 3);
    expect(slow, FEW / 2, FEW / 2);

    slow->blocked = true;
    flicker(test, TOO_MANY / 10);
    assert_true(slow->too_slow);
}

static void a_slow_rate_hoards_no_events(void **state) {
    rig *test = *state;
    add_sensor(test, test->slab, (dv3){0, 10, 0});
    for (int i = 0; i < 100; i++) add_solid(test, (dv3){2 * i - 99, 0, 0}, (v3){0});
    client *slow[] = {subscribe(test, (subscribe_options){.rate = 0.01}),
                      subscribe(test, (subscribe_options){.rate = 0.02, .radius = 200})};
    rig_run(test, 1);
    flicker(test, 200);
    for (int i = 0; i < 2; i++) assert_true(slow[i]->number == 2 && slow[i]->events.count == 16400);
}

static void stalled_clients_in_separate_areas_share_a_limit_on_memory(void **state) {
    enum { AREAS = 60, BALLS = 60, EVENT_BYTES = 64, MOST_BYTES = AREAS * (256 << 10) }; // an event takes more
    rig *test = *state;
    for (int area = 0; area < AREAS; area++) add_sensor(test, test->slab, (dv3){500 * area, 10, 0});
    for (int area = 0; area < AREAS; area++) {
        for (int i = 0; i < BALLS; i++) add_solid(test, (dv3){500 * area + 2 * i - BALLS, 0, 0}, (v3){0});
        subscribe(test, (subscribe_options){.center = {500 * area, 0, 0}, .radius = 100});
    }
    rig_run(test, 6);
    for (int area = 1; area < AREAS; area++) test->clients.items[area]->blocked = true;
    uint32_t waiting = 0;
    uint32_t ticks = 0;
    for (; ticks < 110; ticks++) { // under 2 s
        for (int area = 0; area < AREAS; area++) teleport(test, area + 1, (dv3){500 * area, ticks % 2 ? 10 : 0, 0});
        rig_run(test, 1);
        waiting = 0;
        for (int area = 1; area < AREAS; area++) waiting += !test->clients.items[area]->too_slow;
        assert_true(waiting * ticks * BALLS * EVENT_BYTES < MOST_BYTES);
    }
    assert_true(waiting > 0);
    for (int area = 0; area < AREAS; area++) test->clients.items[area]->blocked = false;
    rig_run(test, 6);
    for (int area = 0; area < AREAS; area++)
        if (!area || !test->clients.items[area]->too_slow)
            expect(test->clients.items[area], ticks * BALLS / 2, ticks * BALLS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(an_end_goes_to_those_who_got_the_begin),
        rig_test(leaving_the_view_ends_a_pair),
        rig_test(a_hit_between_two_snapshots_is_told),
        rig_test(a_body_that_crosses_an_area_within_a_tick_has_its_events_told),
        rig_test(view_radius_hides_events_and_ends_open_pairs),
        rig_test(only_admins_hear_of_clients),
        rig_test(events_wait_for_a_stalled_client_up_to_a_limit),
        rig_test(a_lone_stalled_client_holds_under_256_kib_of_events),
        rig_test(a_slow_rate_hoards_no_events),
        rig_test(stalled_clients_in_separate_areas_share_a_limit_on_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
