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
            assert_near(top_speed(world, bob, 600) / sqrt(GRAVITY * length), 1, 0.005); // it falls half its length
            tum_world_destroy(world);
        }
    }
}

// Its rod goes from pushing to pulling, and so from needing few substeps to needing many, in every swing.
static void a_rod_let_go_from_on_high_keeps_its_energy(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id bob = add(world, at(ball(0.03), 0.8 * sin(1.75), 1 - 0.8 * cos(1.75), 0));
    add_joint(world, pivot(TUM_DISTANCE, bob, 0, state_of(world, bob).position));
    run(world, 1500);
    assert_near(top_speed(world, bob, 300) / sqrt(2 * GRAVITY * 0.8 * (1 - cos(1.75))), 1, 0.005);
    tum_world_destroy(world);
}

static void a_long_arm_whips_no_faster_than_it_falls(void **state) {
    (void)state;
    for (size_t i = 0; i < TUM_COUNT_OF(PIVOTS); i++) {
        tum_world *world = earth();
        tum_id id = add(world, at(box(1, 0.7, 1.2), 6, 8, i == 1 ? 0 : 1));
        add_joint(world, pivot(PIVOTS[i], id, 0, (dv3){0, 0, 0}));
        assert_true(top_speed(world, id, 300) < sqrt(2 * GRAVITY * 18.1) * 1.02);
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

static void no_weight_makes_a_joint_give_way(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    for (tum_id id = 1; id <= 4; id++) {
        add(world, weighing(at(ball(0.05), 0, 0.15 - 0.3 * id, 0), id < 4 ? 1 : 20000));
        add_ball_joint(world, id, id - 1, (dv3){0, 0.3 - 0.3 * id, 0});
    }
    run(world, 300);
    assert_near(state_of(world, 4).position.y, -1.05, 0.2);
    tum_world_destroy(world);
}

enum { LINKS = 12 };

static double energy_of_links(const tum_world *world) {
    double energy = 0;
    for (tum_id id = 2; id < 2 + LINKS; id++)
        energy += kinetic_energy(world, id) + describe(world, id).mass * GRAVITY * state_of(world, id).position.y;
    return energy;
}

// Rods and slabs a few centimetres across, folded into a snake and thrown every way.
static void add_thrown_links(tum_world *world, tum_joint_type type, uint64_t *seed) {
    dv3 last = {0, 0, 0};
    for (int i = 0; i < LINKS; i++) {
        tum_body_def def = weighing(i % 2 ? capsule(0.012, 0.18) : box(0.02, 0.1, 0.06), random_between(seed, 1, 10));
        def = at(moving(def, random_vector(seed, 10), v3_splat(0)), 0.2 * (i & 4 ? 3 - i % 4 : i % 4),
                 0.6 + 0.2 * (i >> 2), 0);
        def.rotation = random_rotation(seed);
        tum_id id = add(world, def);
        tum_joint_def joint = pivot(type, id, id - 1, dv3_scale(dv3_add(def.position, last), 0.5));
        if (i) add_joint(world, joint);
        last = def.position;
    }
}

static void thrown_chains_never_gain_energy(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (size_t trial = 0; trial < 30; trial++) {
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, 30);
        add_ground(world, 0.6f);
        add_thrown_links(world, PIVOTS[trial % TUM_COUNT_OF(PIVOTS)], &seed);
        double start = energy_of_links(world);
        for (int tick = 0; tick < 40; tick++) {
            run(world, 1);
            assert_true(energy_of_links(world) < start);
        }
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tiny_bob_on_a_long_arm_keeps_its_energy),
        cmocka_unit_test(a_rod_let_go_from_on_high_keeps_its_energy),
        cmocka_unit_test(a_long_arm_whips_no_faster_than_it_falls),
        cmocka_unit_test(a_body_that_is_moved_away_is_drawn_back_and_not_thrown),
        cmocka_unit_test(a_wall_stops_what_a_kinematic_body_drags),
        cmocka_unit_test(no_weight_makes_a_joint_give_way),
        cmocka_unit_test(thrown_chains_never_gain_energy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
