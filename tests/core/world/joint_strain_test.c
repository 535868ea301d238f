// Joints that are badly proportioned, torn apart, or can't be obeyed. None may make energy from nothing.
#include "core/base/memory.h"
#include "tests/core/world/scenery.h"

static const tum_joint_type PIVOTS[] = {TUM_BALL, TUM_HINGE, TUM_DISTANCE};

// A distance joint to the world has its far end a metre above the origin.
static tum_joint_def pivot(tum_joint_type type, tum_id a, tum_id b, dv3 anchor) {
    return (tum_joint_def){.type = type,
                           .a = a,
                           .b = b,
                           .has_anchor = true,
                           .anchor = anchor,
                           .has_axis = true,
                           .axis = {0, 0, 1},
                           .has_anchor_b = type == TUM_DISTANCE && !b,
                           .anchor_b = {0, 1, 0}};
}

static float top_speed(tum_world *world, tum_id id, int ticks) {
    float top = 0;
    for (int tick = 0; tick < ticks; tick++) {
        run(world, 1);
        top = f_max(top, v3_length(state_of(world, id).velocity));
    }
    return top;
}

static void a_tiny_bob_on_a_long_arm_keeps_its_energy(void **state) {
    (void)state;
    for (tum_joint_type type = TUM_BALL; type <= TUM_HINGE; type++) {
        for (int length = 5; length <= 20; length += 15) {
            tum_world *world = earth();
            tum_id bob = add(world, at(ball(0.003), length * sqrt(0.75), -length / 2.0, 0));
            add_joint(world, pivot(type, bob, 0, (dv3){0, 0, 0}));
            run(world, 600);
            assert_near(top_speed(world, bob, 600) / sqrt(9.81 * length), 1, 0.005); // it falls half its length
            tum_world_destroy(world);
        }
    }
}

static void a_long_arm_whips_no_faster_than_it_falls(void **state) {
    (void)state;
    for (size_t i = 0; i < TUM_COUNT_OF(PIVOTS); i++) {
        tum_world *world = earth();
        tum_id id = add(world, at(box(1, 0.7, 1.2), 6, 8, i == 1 ? 0 : 1));
        add_joint(world, pivot(PIVOTS[i], id, 0, (dv3){0, 0, 0}));
        assert_true(top_speed(world, id, 300) < sqrt(2 * 9.81 * 18.1) * 1.02);
        tum_world_destroy(world);
    }
}

// Each axis of the gap is mended at up to 50 m/s.
static void a_body_that_is_moved_away_is_drawn_back_and_not_thrown(void **state) {
    (void)state;
    for (size_t i = 0; i < TUM_COUNT_OF(PIVOTS); i++) {
        tum_world *world = earth();
        tum_id id = add(world, at(ball(0.4), 6, -8, 0));
        add_joint(world, pivot(PIVOTS[i], id, 0, (dv3){0, 0, 0}));
        tum_body_def def = describe(world, id);
        def.position = (dv3){13, -2, 6};
        update(world, id, &def);
        assert_true(top_speed(world, id, 200) < 100);
        tum_world_destroy(world);
    }
}

static void a_wall_stops_what_a_kinematic_body_drags(void **state) {
    (void)state;
    for (size_t i = 0; i < TUM_COUNT_OF(PIVOTS); i++) {
        tum_world *world = earth();
        add(world, fixed(at(box(1, 100, 100), 3.5, 0, 0)));
        tum_id held = add(world, ball(0.4));
        tum_body_def hand = kinematic(moving(at(ball(0.1), 2, 0, 0), (v3){5, 0, 0}, v3_splat(0)));
        hand.mask = 0;
        add_joint(world, pivot(PIVOTS[i], held, add(world, hand), (dv3){1, 0, 0}));
        assert_true(top_speed(world, held, 300) < 50);
        assert_near(state_of(world, held).position.x, 2.6, 0.2);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tiny_bob_on_a_long_arm_keeps_its_energy),
        cmocka_unit_test(a_long_arm_whips_no_faster_than_it_falls),
        cmocka_unit_test(a_body_that_is_moved_away_is_drawn_back_and_not_thrown),
        cmocka_unit_test(a_wall_stops_what_a_kinematic_body_drags),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
