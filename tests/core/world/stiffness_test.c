// What must hold at default settings: towers, heavy loads, turntables, chains and fast bodies.
#include "tests/core/world/scenery.h"

static const v3 NONE = {0, 0, 0};

static void stand_tower(int count, v3 size, float jitter, double tolerance) {
    uint64_t seed = 4;
    tum_world *world = restless_earth();
    add_ground(world, 0.6f);
    dv3 top = {0, 0, 0};
    for (int i = 0; i < count; i++) {
        v3 off = random_vector(&seed, jitter * size.x);
        top = (dv3){off.x, (i + 0.5) * size.y, off.z};
        add(world, at(box(size.x, size.y, size.z), top.x, top.y, top.z));
    }
    run(world, 1200);
    assert_near(distance(state_of(world, (tum_id)count + 1).position, top), 0, tolerance);
    tum_world_destroy(world);
}

static void a_tower_of_15_stands(void **state) {
    (void)state;
    stand_tower(15, v3_splat(1), 0, 0.02);
}
static void a_tower_of_40_stands(void **state) {
    (void)state;
    stand_tower(40, v3_splat(1), 0, 0.05);
}
static void an_untidy_tower_stands(void **state) {
    (void)state;
    stand_tower(20, v3_splat(1), 0.05f, 0.05);
}
static void a_tower_of_dice_stands(void **state) {
    (void)state;
    stand_tower(12, v3_splat(0.02f), 0.02f, 0.002);
}
static void a_tower_of_pillars_stands(void **state) {
    (void)state;
    stand_tower(6, (v3){0.5f, 2, 0.5f}, 0.02f, 0.03);
}
static void a_pile_of_plates_stands(void **state) {
    (void)state;
    stand_tower(30, (v3){1, 0.05f, 1}, 0.05f, 0.01);
}

static void heavy_rests_on_light(void **state) {
    (void)state;
    for (int i = 0; i < 6; i++) {
        double drop = i % 2 ? 0.5 : 0;
        tum_world *world = restless_earth();
        add_ground(world, 0.6f);
        tum_body_def light = at(box(1, 1, 1), 0, 0.5, 0);
        light.density = (double[]){10, 3, 1}[i / 2];
        add(world, light);
        tum_id heavy = add(world, at(box(1, 1, 1), 0.05, 1.5 + drop, 0));
        run(world, 300);
        for (int tick = 0; tick < 100; tick++, run(world, 1))
            assert_near(distance(state_of(world, heavy).position, (dv3){0.05, 1.5, 0}), 0, 0.02);
        tum_world_destroy(world);
    }
}

// Off the slab's middle, so that sliding on it and twisting on it are coupled.
static void a_heavy_load_on_a_light_slab_stops_swaying(void **state) {
    (void)state;
    const double rates[] = {83, 116, 227};
    const double ratios[] = {300, 1000, 3000};
    for (int i = 0; i < 9; i++) {
        tum_world *world = restless_earth();
        CONFIGURE(world, tick_rate, rates[i / 3]);
        add_ground(world, 0.6f);
        add(world, weighing(at(box(2, 0.08, 2.2), 0, 0.04, 0), 400));
        tum_body_def def = weighing(at(box(1.8, 0.28, 0.77), 0.1, 0.22, -0.44), 400 * ratios[i % 3]);
        tum_id load = add(world, moving(def, (v3){0.2f, 0, 0.1f}, (v3){0, 0.1f, 0}));
        run_for(world, 6);
        for (int tick = 0; tick < 20; tick++) {
            run(world, 1);
            assert_near(v3_length(state_of(world, load).velocity), 0, 1e-3);
        }
        tum_world_destroy(world);
    }
}

static void a_rider_keeps_its_place_on_a_turntable(void **state) {
    (void)state;
    static const float SPINS[] = {0.2f, 1, 3}, RADII[] = {4, 2, 0.5f};
    for (int i = 0; i < 3; i++) {
        tum_world *world = earth();
        tum_body_def table = moving(at(box(10, 1, 10), 0, -0.5, 0), NONE, (v3){0, SPINS[i], 0});
        table.motion = TUM_KINEMATIC;
        add(world, table);
        tum_id id = add(world, moving(at(box(0.3, 0.2, 0.3), RADII[i], 0.1, 0), (v3){0, 0, -SPINS[i] * RADII[i]},
                                      table.angular_velocity));
        run(world, 3600);
        dv3 want = {RADII[i] * cos(60.0 * SPINS[i]), 0.1, -RADII[i] * sin(60.0 * SPINS[i])};
        assert_near(distance(state_of(world, id).position, want), 0, 0.02);
        tum_world_destroy(world);
    }
}

static void a_light_chain_holds_a_heavy_load(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++) {
        tum_id links = i == 1 ? 30 : 10;
        tum_world *world = restless_earth();
        for (tum_id link = 0; link <= links; link++) {
            tum_body_def def = at(link < links ? box(0.1, 0.5, 0.1) : moving(box(0.5, 0.5, 0.5), (v3){3, 0, 1}, NONE),
                                  0, -0.25 - 0.5 * link, 0);
            double load = i == 2 ? 1000 : 100;
            def.mass = link < links ? 1 : load;
            def.mask = 0;
            add_ball_joint(world, add(world, def), link, (dv3){0, -0.5 * link, 0});
        }
        for (int tick = 0; tick < 400; tick++, run(world, 1))
            assert_true(dv3_length(state_of(world, links + 1).position) < 1.01 * (0.5 * links + 0.25));
        tum_world_destroy(world);
    }
}

static void a_pendulum_keeps_its_swing(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++) {
        double length = i == 1 ? 0.5 : 2, highest = -length, start = i == 2 ? 0 : -length / 2;
        tum_world *world = restless_earth();
        tum_id bob = add(world, at(ball(0.05), sqrt(length * length - start * start), start, 0));
        add_ball_joint(world, bob, 0, (dv3){0, 0, 0});
        run(world, 1600);
        for (int tick = 0; tick < 200; tick++, run(world, 1)) highest = fmax(highest, state_of(world, bob).position.y);
        assert_near((highest + length) / (start + length), 1, 0.02);
        tum_world_destroy(world);
    }
}

// A wheel spinning on a level axle, held at one end, circles at m g l / (I w).
static void a_gyroscope_precesses(void **state) {
    (void)state;
    for (int fast = 0; fast < 2; fast++) {
        float spin = fast ? 150 : 40, rate = (float)GRAVITY * 0.2f / (spin / 6);
        tum_world *world = restless_earth();
        tum_id wheel = add(world, moving(at(box(0.1, 1, 1), 0.2, 0, 0), (v3){0, 0, -0.2f * rate}, (v3){spin, rate, 0}));
        add_ball_joint(world, wheel, 0, (dv3){0, 0, 0});
        run(world, 600);
        v3 axle = quat_rotate(state_of(world, wheel).rotation, (v3){1, 0, 0});
        assert_near(v3_length(v3_sub(axle, (v3){cosf(10 * rate), 0, -sinf(10 * rate)})), 0, 0.02);
        tum_world_destroy(world);
    }
}

static void nothing_passes_a_thin_wall(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int trial = 0; trial < 200; trial++) {
        tum_world *world = space();
        add(world, fixed(box(0.02, 4000, 4000)));
        tum_body_def def = ONE_OF(trial % 4, ball(0.02), box(0.1, 0.1, 0.1), capsule(0.02, 1), box(0.02, 1, 0.5));
        v3 velocity = random_vector(&seed, 100);
        velocity.x = random_between(&seed, 20, 1000);
        def = moving(at(def, random_between(&seed, -4, -2), 0, 0), velocity, random_vector(&seed, trial % 3 ? 60 : 0));
        def.rotation = random_rotation(&seed);
        def.restitution = trial % 5 ? 0 : 0.8f;
        tum_id id = add(world, def);
        for (int tick = 0; tick < 30; tick++, run(world, 1)) assert_true(state_of(world, id).position.x < 0);
        tum_world_destroy(world);
    }
}

static void bullets_meet_head_on(void **state) {
    (void)state;
    for (int i = 0; i < 18; i++) {
        tum_world *world = space();
        for (int side = -1; side <= 1; side += 2) {
            int kind = side < 0 ? i % 3 : i / 3 % 3;
            tum_body_def def = ONE_OF(kind, ball(0.05), box(0.1, 0.1, 0.1), capsule(0.025, 0.1));
            add(world, moving(at(def, 5 * side, 0, 0), (v3){(i < 9 ? -200.0f : -1300.0f) * (float)side, 0, 0}, NONE));
        }
        run(world, 6);
        assert_true(state_of(world, 1).position.x < state_of(world, 2).position.x);
        tum_world_destroy(world);
    }
}

// The ball's speed comes within the tick, after its contacts were chosen.
static void a_struck_ball_does_not_pass_a_wall(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        tum_world *world = space();
        add(world, fixed(at(box(0.02, 40, 40), 0.6, 0, 0)));
        tum_id target = add(world, ball(0.05));
        tum_body_def hammer = moving(at(ball(0.1), -1 - 0.4 * i, 0, 0), (v3){200, 0, 0}, NONE);
        hammer.restitution = i % 2 ? 1 : 0;
        tum_id id = add(world, hammer);
        run(world, 20);
        assert_true(state_of(world, target).position.x < 0.6 && state_of(world, id).position.x < 0.6);
        tum_world_destroy(world);
    }
}

static void a_struck_ball_does_not_pass_the_next(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        tum_world *world = restless_earth();
        add_ground(world, 0.2f);
        for (int k = 0; k < 3; k++) {
            tum_body_def def = moving(at(ball(0.03), k ? 0.12 * k : -0.02 * i, 0.03, 0),
                                      (v3){k ? 0 : 10.0f + 5.0f * (float)i, 0, 0}, NONE);
            def.restitution = i % 2 ? 0.95f : 0;
            add(world, def);
        }
        run(world, 6);
        for (tum_id id = 2; id < 4; id++)
            assert_true(state_of(world, id).position.x < state_of(world, id + 1).position.x);
        tum_world_destroy(world);
    }
}

static void a_wall_shields_what_is_behind_it(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        float speed = i < 2 ? 21 : 210;
        tum_world *world = space();
        add(world, fixed(box(0.02, 40, 400)));
        tum_body_def hidden = at(box(0.1, 0.1, 0.1), 0.15, 0, 0.25),
                     shot = moving(at(ball(0.02), -0.05, 0, 0), (v3){speed, 0, speed}, NONE);
        shot.friction = 0;
        tum_id behind = add(world, i % 2 ? hidden : fixed(hidden)), id = add(world, shot);
        run(world, 3);
        assert_near(v3_length(v3_sub(state_of(world, id).velocity, (v3){0, 0, speed})), 0, 0.01 * speed);
        assert_near(v3_length(state_of(world, behind).velocity), 0, 0);
        tum_world_destroy(world);
    }
}

static void a_bullet_hits_a_wall_of_many_small_bricks(void **state) {
    (void)state;
    tum_world *world = space();
    for (int i = 0; i < 1024; i++) add(world, at(box(0.1, 0.1, 0.1), 0, 0.1 * (i & 31), 0.1 * (i >> 5)));
    tum_id id = add(world, moving(at(ball(0.02), -1.6, 0, 0.03), v3_splat(190), NONE));
    run(world, 3);
    assert_true(state_of(world, id).velocity.x < 20);
    tum_world_destroy(world);
}

static void a_heavy_blow_on_a_light_body_does_not_rebound(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        tum_world *world = space();
        add(world, fixed(at(box(1, 9, 9), 0.6, 0, 0)));
        tum_body_def light = box(0.2, 0.2, 0.2), heavy = moving(at(box(0.2, 0.2, 0.2), -1, 0, 0), (v3){5, 0, 0}, NONE);
        light.mass = 1;
        heavy.mass = i ? 100 : 10;
        add(world, light);
        tum_id id = add(world, heavy);
        run(world, 30);
        assert_near(state_of(world, id).velocity.x, 0, 0.75);
        tum_world_destroy(world);
    }
}

static void a_near_miss_stays_a_miss(void **state) {
    (void)state;
    for (int i = 0; i < 24; i++) {
        v3 velocity = {(float[]){2, 20, 300}[i % 3], 0, 0};
        tum_world *world = space();
        add(world, i % 2 ? fixed(box(1, 1, 1)) : ball(0.5));
        tum_id id = add(
            world, moving(at(i % 4 < 2 ? ball(0.25) : box(0.5, 0.5, 0.5), -2 - 0.037 * i, 0.752, 0), velocity, NONE));
        run(world, 120);
        assert_near(v3_length(v3_sub(state_of(world, id).velocity, velocity)), 0, 0.01);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tower_of_15_stands),
        cmocka_unit_test(a_tower_of_40_stands),
        cmocka_unit_test(an_untidy_tower_stands),
        cmocka_unit_test(a_tower_of_dice_stands),
        cmocka_unit_test(a_tower_of_pillars_stands),
        cmocka_unit_test(a_pile_of_plates_stands),
        cmocka_unit_test(heavy_rests_on_light),
        cmocka_unit_test(a_heavy_load_on_a_light_slab_stops_swaying),
        cmocka_unit_test(a_rider_keeps_its_place_on_a_turntable),
        cmocka_unit_test(a_light_chain_holds_a_heavy_load),
        cmocka_unit_test(a_pendulum_keeps_its_swing),
        cmocka_unit_test(a_gyroscope_precesses),
        cmocka_unit_test(nothing_passes_a_thin_wall),
        cmocka_unit_test(bullets_meet_head_on),
        cmocka_unit_test(a_struck_ball_does_not_pass_a_wall),
        cmocka_unit_test(a_struck_ball_does_not_pass_the_next),
        cmocka_unit_test(a_wall_shields_what_is_behind_it),
        cmocka_unit_test(a_bullet_hits_a_wall_of_many_small_bricks),
        cmocka_unit_test(a_heavy_blow_on_a_light_body_does_not_rebound),
        cmocka_unit_test(a_near_miss_stays_a_miss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
