// Islands sleep when they should, and wake when they must.
#include "tests/core/world/scenery.h"

enum { GROUND = 1, BOTTOM, MIDDLE, TOP, ALOOF };

static tum_world *sleeping_stack(tum_motion ground) {
    tum_world *world = earth();
    tum_body_def def = at(box(40, 2, 40), 0, -1, 0);
    def.motion = ground;
    add(world, def);
    for (int i = 0; i < 3; i++) add(world, at(box(1, 1, 1), 0, 0.6 + 1.1 * i, 0));
    add(world, at(box(1, 1, 1), 10, 0.5, 0));
    run(world, 180);
    assert_int_equal(tum_world_statistics(world).awake, 0);
    return world;
}

static void a_push_wakes_its_island_alone(void **state) {
    (void)state;
    tum_world *world = sleeping_stack(TUM_STATIC);
    push(world, (tum_push){.body = BOTTOM, .ticks = 1, .linear = {1, 0, 0}});
    run(world, 1);
    assert_false(state_of(world, TOP).asleep);
    assert_true(state_of(world, ALOOF).asleep);
    tum_world_destroy(world);
}

static void it_falls_when_its_support_goes(void **state) {
    (void)state;
    for (int how = 0; how < 5; how++) {
        tum_world *world = sleeping_stack(how == 4 ? TUM_KINEMATIC : TUM_STATIC);
        tum_body_def def = describe(world, GROUND);
        if (how == 1) def.position.y = -50;
        if (how == 2) def.layer = 0;
        if (how == 3) def.motion = TUM_DYNAMIC;
        if (how == 4) def.velocity.y = -30;
        update(world, GROUND, &def);
        if (how == 0) assert_true(tum_body_remove(world, GROUND, &(tum_error){0}));
        run(world, 30);
        assert_near(state_of(world, TOP).velocity.y, -GRAVITY / 2, 0.15);
        tum_world_destroy(world);
    }
}

// The support is kept awake by a force, while the box on it has long been still.
static void it_lands_after_its_support_shoots_away(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0);
    tum_body_def pillar = at(box(1, 3, 1), 0, 1.5, 0);
    pillar.friction = 0;
    pillar.lock = 63 & ~TUM_LOCK_X;
    tum_id support = add(world, pillar), rider = add(world, at(box(1, 1, 1), 0, 3.5, 0));
    push(world, (tum_push){.body = support, .linear = {0, -1, 0}});
    run(world, 90);
    push(world, (tum_push){.type = TUM_PUSH_IMPULSE, .body = support, .linear = {3e5f, 0, 0}});
    run(world, 150);
    assert_near(state_of(world, rider).position.y, 0.5, 1e-3);
    tum_world_destroy(world);
}

static void a_slow_lift_carries_a_sleeper(void **state) {
    (void)state;
    tum_world *world = sleeping_stack(TUM_KINEMATIC);
    double before = state_of(world, TOP).position.y;
    tum_body_def def = describe(world, GROUND);
    def.velocity.y = 0.005f;
    update(world, GROUND, &def);
    run(world, 600);
    assert_near(state_of(world, TOP).position.y - before, 0.05, 2e-3);
    tum_world_destroy(world);
}

static void a_blow_or_a_new_wall_wakes_it(void **state) {
    (void)state;
    tum_world *world = sleeping_stack(TUM_STATIC);
    add(world, moving(at(ball(0.5), -4, 2.6, 0), (v3){60, 0, 0}, v3_splat(0)));
    add(world, fixed(at(box(1, 1, 1), 10.8, 0.5, 0)));
    run(world, 60);
    assert_true(state_of(world, TOP).position.x > 5);
    assert_near(state_of(world, ALOOF).position.x, 9.8, 0.02);
    tum_world_destroy(world);
}

static void a_change_of_gravity_wakes_it(void **state) {
    (void)state;
    tum_world *world = sleeping_stack(TUM_STATIC);
    set_gravity(world, (v3){0, 2, 0});
    run(world, 60);
    assert_near(state_of(world, ALOOF).velocity.y, 2, 0.02);
    tum_world_destroy(world);
}

static void what_drifts_never_sleeps(void **state) {
    (void)state;
    tum_world *world = earth();
    set_gravity(world, v3_splat(0));
    for (int i = 0; i < 3; i++)
        add(world, moving(at(box(1, 1, 1), 0, i < 2 ? i : 9, 0), (v3){0.001f, 0, 0}, v3_splat(0)));
    tum_id still = add(world, at(ball(1), 0, 20, 0));
    run(world, 600);
    for (tum_id id = 1; id <= 3; id++) assert_near(state_of(world, id).position.x, 0.01, 1e-5);
    assert_true(state_of(world, still).asleep);
    tum_world_destroy(world);
}

static void dumped_heaps_come_to_rest(void **state) {
    (void)state;
    for (uint64_t heap = 1; heap <= 6; heap++) {
        uint64_t seed = heap;
        tum_world *world = earth();
        add_ground(world, 0.6f);
        for (int i = 0; i < 200; i++) {
            tum_body_def def = at(i % 2 ? box(0.8, 0.6, 1) : box(0.5, 0.5, 0.5), 1.5 * (i % 4), 1 + 1.5 * (i >> 4),
                                  1.5 * (i >> 2 & 3));
            def.rotation = random_rotation(&seed);
            add(world, def);
        }
        run(world, 600);
        for (tum_id id = 2; id < 202; id++) assert_true(v3_length(state_of(world, id).velocity) < 0.02f);
        assert_int_equal(tum_world_statistics(world).awake, 0);
        tum_world_destroy(world);
    }
}

// A disc, or a prism with so many sides. It is 1 m across and 0.2 m thick.
static tum_body_def plate(uint32_t sides) {
    if (!sides) return shaped((tum_shape_def){.type = TUM_CYLINDER, .radius = 0.5, .height = 0.2});
    dv3 points[2 * 12];
    for (uint32_t i = 0; i < 2 * sides; i++)
        points[i] = (dv3){0.5 * cos(2 * M_PI * i / sides), i < sides ? -0.1 : 0.1, 0.5 * sin(2 * M_PI * i / sides)};
    return shaped((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = 2 * sides});
}

static void a_plate_that_lands_on_its_rim_ends_flat_and_asleep(void **state) {
    (void)state;
    static const uint32_t SIDES[] = {0, 6, 8, 12};
    uint64_t seed = 1;
    for (size_t trial = 0; trial < 200; trial++) {
        tum_world *world = earth();
        add(world, fixed(at(box(40, 2, 40), 0, -1, 0)));
        v3 tilt = {0, 0, random_between(&seed, 0.02f, 0.5f)};
        tum_id id = add(world, at(turned(plate(SIDES[trial % 4]), tilt), 0, random_between(&seed, 0.7f, 2), 0));
        run(world, 300);
        tum_body_state end = state_of(world, id);
        v3 axis = quat_rotate(end.rotation, (v3){0, 1, 0});
        assert_true(end.asleep);
        assert_near(end.position.y - 0.5 * hypotf(axis.x, axis.z), 0.1, 0.003);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push_wakes_its_island_alone),
        cmocka_unit_test(it_falls_when_its_support_goes),
        cmocka_unit_test(it_lands_after_its_support_shoots_away),
        cmocka_unit_test(a_slow_lift_carries_a_sleeper),
        cmocka_unit_test(a_blow_or_a_new_wall_wakes_it),
        cmocka_unit_test(a_change_of_gravity_wakes_it),
        cmocka_unit_test(what_drifts_never_sleeps),
        cmocka_unit_test(dumped_heaps_come_to_rest),
        cmocka_unit_test(a_plate_that_lands_on_its_rim_ends_flat_and_asleep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
