// Areas, view_radius and budgets.
#include "tests/server/replication/rig.h"

static tum_id add_post(rig *test, dv3 position, const char *owner) {
    tum_body_def def = ghost(test, position, (v3){0});
    def.motion = TUM_STATIC;
    def.owner = owner;
    return add_body(test, def);
}

static client *add_player(rig *test, const char *name, subscribe_options asked) {
    client *user = add_client(test, name);
    assert_int_equal(try_subscribe(test, user, asked), TUM_CODE_OK);
    return user;
}

static void confine(rig *test, double view_radius) {
    test->settings.view_radius = view_radius;
    rig_configure(test);
}

static void an_area_follows_its_body_until_that_goes(void **state) {
    rig *test = *state;
    tum_id runner = add_body(test, ghost(test, (dv3){9e6, 0, 0}, (v3){60, 0, 0}));
    for (int i = 0; i < 100; i++) add_post(test, (dv3){9e6 + 10 * i, 0, 0}, NULL);
    client *user = subscribe(test, (subscribe_options){.follow = runner, .radius = 15, .packed = true});
    rig_run(test, 100);
    assert_int_equal(count_known(user), 4);
    for (tum_id id = 11; id <= 13; id++) check_body(test, user, id);
    assert_true(mirror_of(user, 2)->leaves == 1 && mirror_of(user, 2)->removals == 0);
    remove_body(test, runner);
    rig_run(test, 30);
    assert_true(count_known(user) == 3 && mirror_of(user, 12)->known && mirror_of(user, runner)->removals == 1);
}

// Bodies far from every area go unread, and must be right as soon as anyone looks.
static void far_bodies_are_found_when_looked_at(void **state) {
    rig *test = *state;
    for (int i = 0; i < 1000; i++) add_body(test, ghost(test, (dv3){100 * i, 0, 0}, (v3){0, 0, 6}));
    tum_body_def wide = ghost(test, (dv3){-90, -50, 0}, (v3){0, 30, 0});
    wide.shape = test->slab;
    tum_id slab = add_body(test, wide);
    tum_id eye = add_post(test, (dv3){0}, NULL);
    client *user = subscribe(test, (subscribe_options){.follow = eye, .radius = 5, .packed = true});
    rig_run(test, 100);
    assert_true(count_known(user) == 2 && mirror_of(user, slab)->known && mirror_of(user, 1)->leaves == 1);

    test->settings.paused = true;
    rig_configure(test);
    rig_publish(test);
    teleport(test, eye, (dv3){50000, 0, 10});
    rig_publish(test);
    check_body(test, user, 501);
    client *whole = subscribe(test, (subscribe_options){0});
    rig_publish(test);
    check_whole_world(test, whole);
}

static void an_area_goes_by_bounds(void **state) {
    rig *test = *state;
    tum_body_def def = ghost(test, (dv3){0, -1, 0}, (v3){0});
    def.shape = test->slab;
    def.motion = TUM_STATIC;
    add_body(test, def);
    def.shape = tum_shape_create(&(tum_shape_def){.type = TUM_PLANE}, &(tum_error){0});
    def.position.y = -1000;
    add_body(test, def);
    tum_shape_release(def.shape);
    client *corner = subscribe(test, (subscribe_options){.center = {99, 4.9, 99}, .radius = 5});
    client *above = subscribe(test, (subscribe_options){.center = {0, 5.1, 0}, .radius = 5});
    client *far = subscribe(test, (subscribe_options){.center = {5e6, -996, -9e6}, .radius = 5});
    rig_run(test, 1);
    assert_true(count_known(corner) == 1 && mirror_of(corner, 1)->known && count_known(above) == 0);
    assert_true(count_known(far) == 1 && mirror_of(far, 2)->known);
}

// Its surface goes from 9.7 m to 10.3 m and back, five times.
static void dither(rig *test, tum_id id, client *user, bool strict) {
    for (int swing = 0; swing < 10; swing++) {
        set_velocity(test, id, (v3){swing % 2 ? -3 : 3, 0, 0});
        rig_run(test, 12);
        if (swing % 2 == 0) assert_int_equal(mirror_of(user, id)->known, !strict);
    }
    set_velocity(test, id, (v3){0});
    assert_int_equal(mirror_of(user, id)->enters, 1);
}

static void nothing_flickers_at_an_areas_edge(void **state) {
    rig *test = *state;
    tum_id id = add_body(test, ghost(test, (dv3){10.2, 0, 0}, (v3){0}));
    client *user = subscribe(test, (subscribe_options){.radius = 10});
    rig_run(test, 1);
    dither(test, id, user, false);
    teleport(test, id, (dv3){11.6, 0, 0});
    rig_run(test, 3);
    assert_false(mirror_of(user, id)->known);
}

static void nothing_flickers_or_shows_past_view_radius(void **state) {
    rig *test = *state;
    confine(test, 10);
    add_post(test, (dv3){0}, "ann");
    tum_id id = add_body(test, ghost(test, (dv3){10.2, 0, 0}, (v3){0}));
    client *user = add_player(test, "ann", (subscribe_options){0});
    rig_run(test, 1);
    dither(test, id, user, true);
    rig_run(test, 66);
    check_body(test, user, id);
}

static void view_radius_is_round_each_owned_body(void **state) {
    rig *test = *state;
    for (int i = 0; i < 20; i++) add_post(test, (dv3){10 * i, 0, 0}, i == 2 || i == 15 ? "ann" : NULL);
    client *ann = add_player(test, "ann", (subscribe_options){.packed = true});
    client *bob = add_player(test, "bob", (subscribe_options){0});
    client *narrow = add_player(test, "ann", (subscribe_options){.radius = 25});
    client *spectator = subscribe(test, (subscribe_options){0});
    rig_run(test, 3);
    assert_true(count_known(ann) == 20 && count_known(bob) == 20 && count_known(narrow) == 3);

    remove_body(test, 9);
    confine(test, 12);
    rig_run(test, 3);
    assert_true(count_known(ann) == 6 && count_known(bob) == 0 && count_known(spectator) == 19);
    assert_true(count_known(narrow) == 2 && !mirror_of(narrow, 1)->known);
    assert_true(ann->resets == 1 && mirror_of(ann, 10)->leaves == 1 && mirror_of(ann, 9)->removals == 1);
    assert_int_equal(try_subscribe(test, ann, (subscribe_options){.follow = 10, .radius = 5}), TUM_CODE_NOT_FOUND);
    assert_int_equal(try_subscribe(test, ann, (subscribe_options){.precise = {10}}), TUM_CODE_NOT_FOUND);
    tum_id avatar = add_post(test, (dv3){0, 500, 0}, "bob");
    assert_int_equal(try_subscribe(test, bob, (subscribe_options){.follow = avatar, .radius = 5}), TUM_CODE_OK);

    confine(test, 0);
    rig_run(test, 3);
    check_whole_world(test, ann);
}

static void following_a_hidden_body_gives_nothing_away(void **state) {
    rig *test = *state;
    confine(test, 10);
    tum_id own = add_post(test, (dv3){0}, "ann");
    tum_id other = add_post(test, (dv3){5, 0, 0}, NULL);
    client *user = add_player(test, "ann", (subscribe_options){.follow = other, .radius = 100});
    rig_run(test, 3);
    teleport(test, other, (dv3){1000, 0, 0});
    rig_run(test, 3);
    assert_true(mirror_of(user, own)->known && !mirror_of(user, other)->known);
}

static void share_a_budget(bool packed, double budget) {
    enum { BODIES = 400, TICKS = 2400 };
    rig *test = rig_create(0);
    for (uint32_t i = 0; i < BODIES; i++) {
        tum_body_def def = ghost(test, (dv3){0, 0, 1 + i}, (v3){0.1f, 0, 0});
        def.owner = i == BODIES - 1 ? "ann" : NULL;
        add_body(test, def);
    }
    client *user = add_player(test, "ann", (subscribe_options){.packed = packed, .budget = budget, .radius = 1000});
    rig_run(test, 1);
    assert_true(mirror_of(user, 1)->known && mirror_of(user, BODIES)->known && !mirror_of(user, BODIES - 1)->known);
    while (count_known(user) < BODIES) rig_run(test, 60);
    rig_run(test, 600);
    uint64_t before = user->bytes;
    uint64_t updates = 0;
    for (tum_id id = 1; id <= BODIES; id++) mirror_of(user, id)->updates = mirror_of(user, id)->longest_wait_ticks = 0;
    rig_run(test, TICKS);

    assert_near((double)(user->bytes - before) / (TICKS / 60.0), budget, 0.02 * budget);
    for (tum_id id = 1; id <= BODIES; id++) updates += mirror_of(user, id)->updates;
    double even_wait_ticks = (double)TICKS * BODIES / (double)updates;
    for (tum_id id = 1; id <= BODIES; id++)
        assert_true(mirror_of(user, id)->updates > 1 && mirror_of(user, id)->longest_wait_ticks <= 2 * even_wait_ticks);
    uint32_t far = mirror_of(user, BODIES - 1)->updates;
    assert_true(mirror_of(user, 1)->updates > 1.5 * far && mirror_of(user, BODIES)->updates > 1.5 * far);

    test->settings.paused = true;
    rig_configure(test);
    for (rig_publish(test); test->wake_ns; rig_publish(test)) test->now_ns = test->wake_ns;
    check_whole_world(test, user);
    rig_destroy(test);
}

static void a_budget_favours_the_near_and_starves_nobody(void **state) {
    (void)state;
    share_a_budget(false, 5000);
    share_a_budget(false, 200000);
    share_a_budget(true, 1000);
    share_a_budget(true, 6000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(an_area_follows_its_body_until_that_goes),
        rig_test(far_bodies_are_found_when_looked_at),
        rig_test(an_area_goes_by_bounds),
        rig_test(nothing_flickers_at_an_areas_edge),
        rig_test(nothing_flickers_or_shows_past_view_radius),
        rig_test(view_radius_is_round_each_owned_body),
        rig_test(following_a_hidden_body_gives_nothing_away),
        cmocka_unit_test(a_budget_favours_the_near_and_starves_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
