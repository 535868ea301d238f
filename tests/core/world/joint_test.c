// Joints against statics and closed forms.
#include <string.h>

#include "tests/core/world/scenery.h"

static tum_body_def brick(void) { return weighing(box(1, 2, 3), 12); } // moments 13, 10 and 5

static tum_joint_def joint(tum_joint_type type, tum_id a, tum_id b, dv3 anchor, v3 axis) {
    return (tum_joint_def){
        .type = type, .a = a, .b = b, .has_anchor = true, .anchor = anchor, .has_axis = true, .axis = axis};
}

static tum_id add_with(tum_world *world, tum_joint_def def, tum_joint_options options) {
    def.options = options;
    return add_joint(world, def);
}

static tum_joint_def tether(tum_id a, dv3 from, dv3 to) {
    return (tum_joint_def){
        .type = TUM_DISTANCE, .a = a, .has_anchor = true, .anchor = from, .has_anchor_b = true, .anchor_b = to};
}

static tum_joint_facts facts_of(const tum_world *world, tum_id id) {
    tum_joint_facts facts;
    assert_true(tum_joint_examine(world, id, &facts));
    return facts;
}

static double gap_of(const tum_world *world, tum_id id) {
    return distance(facts_of(world, id).def.anchor, facts_of(world, id).def.anchor_b);
}

static void set_options(tum_world *world, tum_id id, tum_joint_options options) {
    assert_true(tum_joint_update(world, id, &(tum_joint_def){.options = options}, &(tum_error){0}));
}

static tum_joint_options motor(float speed, float most) {
    return (tum_joint_options){.has_motor = true, .motor_speed = speed, .motor_max_force = most};
}

static tum_joint_options spring(float hertz, float damping_ratio, float target) {
    return (tum_joint_options){.has_spring = true,
                               .spring_hertz = hertz,
                               .spring_damping_ratio = damping_ratio,
                               .has_spring_target = true,
                               .spring_target = target};
}

static const dv3 ORIGIN = {0, 0, 0};
static const v3 X = {1, 0, 0}, Y = {0, 1, 0}, Z = {0, 0, 1};

static void motors_run_to_limits_past_a_full_turn_and_back(void **state) {
    (void)state;
    for (tum_joint_type type = TUM_BALL; type <= TUM_SLIDER; type++) {
        tum_world *world = space();
        tum_joint_options options = motor(5, 1e12f);
        options.has_limits = true;
        options.low = -8;
        options.high = 20;
        tum_id id = add_with(world, joint(type, add(world, brick()), 0, ORIGIN, X), options);
        run(world, 120);
        assert_near(facts_of(world, id).value, 10, 0.03);
        world = reloaded(world, NULL);
        run(world, 180);
        assert_near(facts_of(world, id).value, 20, 0.01);
        options.motor_speed = -30;
        set_options(world, id, options);
        run(world, 120);
        assert_near(facts_of(world, id).value, -8, 0.01);
        tum_world_destroy(world);
    }
}

static void a_weak_motor_gives_its_most_and_reacts_on_the_other_body(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id a = add(world, brick()), b = add(world, brick()), c = add(world, at(brick(), 9, 0, 0));
    tum_id hinge = add_with(world, joint(TUM_HINGE, a, b, ORIGIN, Y), motor(100, 20));
    tum_id slider = add_with(world, joint(TUM_SLIDER, c, 0, (dv3){9, 1, 1}, X), motor(100, 24));
    run(world, 60);
    assert_near(state_of(world, a).angular_velocity.y, 2, 0.01);
    assert_near(state_of(world, b).angular_velocity.y, -2, 0.01);
    assert_near(facts_of(world, hinge).value, 2, 0.02);
    assert_near(facts_of(world, hinge).torque.y, 20, 0.1);
    assert_near(facts_of(world, slider).value, 1, 0.01);
    assert_near(facts_of(world, slider).force.x, 24, 0.1);
    tum_world_destroy(world);
}

static void motors_hold_a_heavy_load_still_on_a_light_arm(void **state) {
    (void)state;
    for (int rate = 60; rate <= 240; rate *= 4) {
        tum_world *world = restless_earth();
        CONFIGURE(world, tick_rate, rate);
        for (tum_id i = 0; i < 5; i++) {
            tum_body_def def = i < 4 ? weighing(box(1, 0.1, 0.1), 2) : weighing(box(1, 0.3, 0.3), 100);
            add_with(world, joint(TUM_HINGE, add(world, at(def, i + 0.5, 0, 0)), i, (dv3){i, 0, 0}, Z), motor(0, 1e9f));
        }
        run_for(world, 3);
        dv3 settled = state_of(world, 5).position;
        run_for(world, 2);
        assert_near(settled.y, 0, 0.15);
        assert_near(distance(state_of(world, 5).position, settled), 0, 0.003);
        assert_near(facts_of(world, 1).torque.z, (100 * 4.5 + 8 * 2) * GRAVITY, 30);
        tum_world_destroy(world);
    }
}

static void a_body_outside_its_limits_is_drawn_in_and_not_flung(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id id = add_with(world, joint(TUM_HINGE, add(world, brick()), 0, ORIGIN, X),
                         (tum_joint_options){.has_limits = true, .low = 1, .high = 2});
    run(world, 90);
    assert_near(facts_of(world, id).value, 1, 0.01);
    tum_world_destroy(world);
}

static void a_fast_wheel_counts_its_turns(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id wheel = add(world, moving(brick(), v3_splat(0), (v3){0, 0, 200}));
    tum_id id = add_joint(world, joint(TUM_HINGE, wheel, 0, ORIGIN, Z));
    run(world, 120);
    assert_near(facts_of(world, id).value, 400, 0.05);
    assert_near(state_of(world, wheel).angular_velocity.z, 200, 0.05);
    tum_world_destroy(world);
}

static void springs_have_their_frequency_and_damping(void **state) {
    (void)state;
    const tum_joint_type types[] = {TUM_HINGE, TUM_SLIDER, TUM_DISTANCE, TUM_BALL};
    for (int i = 0; i < 24; i++) {
        tum_world *world = space();
        tum_joint_type type = types[i % 4];
        double hertz = i / 4 % 2 ? 4 : 1;
        double ratio = (double[]){0, 0.1, 0.9}[i / 8];
        double start = type == TUM_DISTANCE ? 3 : 0;
        tum_id body = add(world, brick());
        dv3 anchor = {type == TUM_BALL ? 0 : 1, 0, 0};
        tum_joint_def def =
            type == TUM_DISTANCE ? tether(body, ORIGIN, (dv3){0, 3, 0}) : joint(type, body, 0, anchor, Y);
        tum_id id = add_with(world, def, spring((float)hertz, (float)ratio, (float)start + 0.5f));
        double rate = 2 * M_PI * hertz, damped = rate * sqrt(1 - ratio * ratio);
        for (int tick = 1; tick <= 120; tick++) {
            run(world, 1);
            double t = tick / 60.0;
            double left = exp(-ratio * rate * t) * (cos(damped * t) + ratio * rate / damped * sin(damped * t));
            assert_near(facts_of(world, id).value - start, 0.5 * (1 - left), 0.012 * hertz);
        }
        tum_world_destroy(world);
    }
}

static void a_spring_sags_by_its_load(void **state) {
    (void)state;
    for (int hertz = 1; hertz < 40; hertz *= 3) {
        tum_world *world = earth();
        tum_id id = add_with(world, joint(TUM_SLIDER, add(world, brick()), 0, ORIGIN, Y), spring((float)hertz, 1, 0));
        run(world, 300);
        assert_near(facts_of(world, id).value * pow(2 * M_PI * hertz, 2), -GRAVITY, 0.1);
        tum_world_destroy(world);
    }
}

static void a_slow_spring_does_not_sleep_short_of_its_target(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id id = add_with(world, joint(TUM_SLIDER, add(world, brick()), 0, ORIGIN, X), spring(0.1f, 1, 0.1f));
    tum_id body = add(world, at(brick(), 9, 0, 0));
    tum_id slow = add_with(world, joint(TUM_HINGE, body, 0, (dv3){9, 0, 0}, Y), motor(0.002f, 100));
    run(world, 1200);
    assert_near(facts_of(world, id).value, 0.1, 0.005);
    assert_near(facts_of(world, slow).value, 0.04, 0.001);
    tum_world_destroy(world);
}

static void a_small_swing_goes_on(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id bob = add(world, at(ball(0.1), 0.02, -10, 0));
    add_joint(world, joint(TUM_HINGE, bob, 0, ORIGIN, Z));
    run_for(world, M_PI * sqrt(10 / GRAVITY));
    assert_near(state_of(world, bob).position.x, -0.02, 0.001);
    tum_world_destroy(world);
}

static void pendulums_keep_their_period_and_energy(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++) {
        tum_world *world = earth();
        tum_body_def def = at(ball(0.1), 2 * sin(1), -2 * cos(1), 0);
        dv3 start = def.position;
        if (i == 1) {
            def.has_center_of_mass = true;
            def.center_of_mass = v3_from(start);
            def.position = ORIGIN;
        }
        tum_id bob = add(world, def);
        add_joint(world, i == 2 ? tether(bob, start, ORIGIN) : joint(TUM_HINGE, bob, 0, ORIGIN, Z));
        double period = 2 * M_PI * sqrt((i == 2 ? 4 : 4.004) / (2 * GRAVITY)) * 1.066334; // 2 K(sin 0.5) / pi
        run_for(world, 5.25 * period);
        assert_near(v3_length(state_of(world, bob).velocity), sqrt(4 * GRAVITY * (1 - cos(1))), 0.04);
        tum_world_destroy(world);
    }
}

static void a_ball_joint_keeps_within_its_cone_and_twist(void **state) {
    (void)state;
    uint64_t seed = 3;
    tum_world *world = space();
    tum_id limb = add(world, weighing(at(capsule(0.1, 1), 0, -0.5, 0), 2));
    tum_id id =
        add_with(world, joint(TUM_BALL, limb, 0, ORIGIN, (v3){0, -1, 0}),
                 (tum_joint_options){
                     .has_swing_limit = true, .swing_limit = 0.7f, .has_limits = true, .low = -0.2f, .high = 0.4f});
    double swing = 0, low = 0, high = 0;
    for (int tick = 0; tick < 900; tick++) {
        v3 kick = v3_mul(random_vector(&seed, 3), (v3){1, 0.02f, 1});
        if (tick % 30 == 0) push(world, (tum_push){.type = TUM_PUSH_IMPULSE, .body = limb, .angular = kick});
        run(world, 1);
        swing = fmax(swing, acos(-2 * state_of(world, limb).position.y));
        low = fmin(low, facts_of(world, id).value);
        high = fmax(high, facts_of(world, id).value);
    }
    assert_near(swing, 0.7, 0.02);
    assert_near(low, -0.2, 0.03);
    assert_near(high, 0.4, 0.03);
    tum_world_destroy(world);
}

static void a_rope_is_slack_and_then_taut_and_a_rod_is_neither(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id rope = add_with(world, tether(add(world, brick()), ORIGIN, (dv3){0, 1, 0}),
                           (tum_joint_options){.has_limits = true, .high = 4});
    tum_id rod = add_joint(world, tether(add(world, at(brick(), 9, 0, 0)), (dv3){9, 0, 0}, (dv3){9, -2, 0}));
    run(world, 30);
    assert_near(facts_of(world, rope).value, 1 + GRAVITY / 8, 0.015);
    assert_near(facts_of(world, rope).force.y, 0, 1e-3);
    for (int tick = 0; tick < 120; tick++) run(world, 1), assert_true(facts_of(world, rope).value < 4.01);
    assert_near(facts_of(world, rope).value, 4, 0.005);
    assert_near(facts_of(world, rope).force.y, 12 * GRAVITY, 0.5);
    assert_near(facts_of(world, rod).value, 2, 0.005);
    set_options(world, rope, motor(-1, 1000));
    run(world, 120);
    assert_near(facts_of(world, rope).value, 2, 0.02);
    tum_world_destroy(world);
}

static void loads_are_those_of_statics_asleep_too(void **state) {
    (void)state;
    for (int i = 0; i < 9; i++) {
        tum_world *world = earth();
        tum_id beam = add(world, at(brick(), 2, 0, 0)), wall = 0;
        if (i / 3) wall = add(world, (i / 3 == 1 ? fixed : kinematic)(turned(at(ball(0.1), -1, 2, 3), (v3){1, 2, 3})));
        bool swapped = i % 2 && wall;
        tum_id id = add_joint(world, joint(TUM_HINGE + i % 3, swapped ? wall : beam, swapped ? beam : wall, ORIGIN, X));
        run(world, 180);
        world = reloaded(world, NULL);
        assert_true(state_of(world, beam).asleep);
        assert_near(distance(state_of(world, beam).position, (dv3){2, 0, 0}), 0, 0.01);
        assert_near(facts_of(world, id).force.y, (swapped ? -12 : 12) * GRAVITY, 0.5);
        assert_near(facts_of(world, id).torque.z, (swapped ? -24 : 24) * GRAVITY, 1);
        tum_world_destroy(world);
    }
}

static void a_kinematic_body_carries_what_is_joined_to_it(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id arm = add(world, kinematic(ball(0.1))), load = add(world, at(brick(), 2, 0, 0));
    tum_id id = add_joint(world, joint(TUM_FIXED, load, arm, (dv3){1, 0, 0}, X));
    run(world, 180);
    SET_BODY(world, arm, angular_velocity, (v3){0, 2, 0});
    run(world, 120);
    assert_near(distance(state_of(world, load).position, (dv3){2 * cos(4), 0, -2 * sin(4)}), 0, 0.01);
    assert_near(hypotf(facts_of(world, id).force.x, facts_of(world, id).force.z), 12 * 4 * 2, 1);
    tum_world_destroy(world);
}

static void tumbling_pairs_hold_together_and_keep_their_momentum(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int i = 0; i < 20; i++) {
        tum_world *world = space();
        tum_id ids[2];
        for (int side = 0; side < 2; side++) {
            tum_body_def def =
                turned(at(weighing(box(0.4, 0.7, 1), side ? 30 : 3), side, 0, 0), random_vector(&seed, 2));
            ids[side] = add(world, moving(def, v3_splat(0), random_vector(&seed, 4)));
        }
        tum_joint_def def = joint(i % TUM_JOINT_TYPES, ids[0], ids[1], (dv3){0.4, 0.1, 0}, random_vector(&seed, 1));
        if (def.type == TUM_SLIDER) def.options = (tum_joint_options){.has_limits = true};
        tum_id id = add_joint(world, def);
        dv3 before = dv3_add(spin_momentum(world, ids[0]), spin_momentum(world, ids[1])), after = {0, 0, 0};
        double energy = kinetic_energy(world, ids[0]) + kinetic_energy(world, ids[1]), gap = gap_of(world, id);
        run(world, 300);
        for (int side = 0; side < 2; side++) {
            tum_body_state now = state_of(world, ids[side]);
            dv3 orbit = dv3_scale(dv3_cross(now.position, dv3_from(now.velocity)), side ? 30 : 3);
            after = dv3_add(after, dv3_add(orbit, spin_momentum(world, ids[side])));
        }
        assert_near(distance(before, after) / dv3_length(before), 0, 0.02);
        assert_true(kinetic_energy(world, ids[0]) + kinetic_energy(world, ids[1]) < 1.01 * energy);
        assert_near(gap_of(world, id), gap, 0.005);
        tum_world_destroy(world);
    }
}

static void heavy_loads_stretch_no_kind_of_chain(void **state) {
    (void)state;
    const tum_joint_type types[] = {TUM_BALL, TUM_HINGE, TUM_FIXED, TUM_DISTANCE};
    for (int i = 0; i < 4; i++) {
        tum_world *world = earth();
        tum_id last = 0;
        for (int link = 0; link <= 10; link++) {
            tum_body_def def = link < 10 ? weighing(box(0.1, 0.5, 0.1), 1) : weighing(box(0.5, 0.5, 0.5), 100);
            def.mask = 0;
            def.velocity.x = link == 10 ? 2 : 0;
            tum_id next = add(world, at(def, 0, -0.25 - 0.5 * link, 0));
            tum_joint_def def_joint = joint(types[i], next, last, (dv3){0, -0.5 * link, 0}, Z);
            if (types[i] == TUM_DISTANCE) {
                def_joint.has_anchor_b = true;
                def_joint.anchor_b.y = 0.1 - 0.5 * link;
            }
            add_with(world, def_joint, (tum_joint_options){.has_swing_limit = i == 0, .swing_limit = 1});
            last = next;
        }
        for (int tick = 0; tick < 300; tick++) {
            run(world, 1);
            if (dv3_length(state_of(world, last).position) > 5.25 * 1.02) fail_msg("type %d at %d", types[i], tick);
        }
        tum_world_destroy(world);
    }
}

static void a_joint_breaks_just_past_its_force(void **state) {
    (void)state;
    for (int i = 0; i < 2 * TUM_JOINT_TYPES; i++) {
        tum_world *world = earth();
        tum_id body = add(world, brick());
        tum_joint_def def =
            i / 2 == TUM_DISTANCE ? tether(body, ORIGIN, (dv3){0, 1, 0}) : joint(i / 2, body, 0, (dv3){0, 1, 0}, X);
        tum_id id = add_with(world, def, (tum_joint_options){.break_force = i % 2 ? 110 : 130});
        uint32_t breaks = 0, count;
        for (int tick = 0; tick < 90; tick++) {
            run(world, 1);
            const tum_event *event = tum_world_events(world, &count);
            breaks += count && event->type == TUM_JOINT_BREAK && event->joint == id && event->a == body;
        }
        assert_int_equal(breaks, i % 2);
        if (!breaks) set_options(world, id, (tum_joint_options){.break_force = 110});
        run(world, 60);
        assert_true(state_of(world, body).position.y < -4 && !tum_world_statistics(world).joints);
        tum_world_destroy(world);
    }
}

static void a_body_takes_its_own_joints_and_no_others(void **state) {
    (void)state;
    tum_world *world = earth();
    for (tum_id i = 1; i <= 5; i++)
        add_ball_joint(world, add(world, at(ball(0.6), 0, -(double)i, 0)), i - 1, (dv3){0, 0.5 - i, 0});
    run(world, 120);
    discard(world, 3);
    for (tum_id i = 1; i <= 5; i++)
        assert_int_equal(tum_joint_examine(world, i, &(tum_joint_facts){0}), i != 3 && i != 4);
    run(world, 60);
    assert_near(state_of(world, 2).position.y, -2, 0.01);
    assert_near(state_of(world, 5).position.y, -5 - GRAVITY / 2, 0.05);
    tum_world_destroy(world);
}

static void joined_bodies_collide_only_if_asked(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id floor = add_ground(world, 0.6f), body = add(world, at(brick(), 0, 1, 0));
    tum_id id = add_with(world, joint(TUM_SLIDER, body, floor, ORIGIN, Y), (tum_joint_options){.collide = true});
    run(world, 120);
    assert_near(facts_of(world, id).value, 0, 0.01);
    set_options(world, id, (tum_joint_options){0});
    run(world, 60);
    assert_near(facts_of(world, id).value, -GRAVITY / 2, 0.05);
    tum_world_destroy(world);
}

static void refusals_name_the_cause(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id body = add(world, brick());
    tum_joint_def defs[] = {joint(TUM_HINGE, body, 9, ORIGIN, X), joint(TUM_SLIDER, body, 0, ORIGIN, v3_splat(0)),
                            joint(TUM_HINGE, body, 0, ORIGIN, X), joint(TUM_BALL, body, body, ORIGIN, X)};
    defs[2].options = (tum_joint_options){.has_limits = true, .low = 1};
    const char *causes[] = {"no body 9", "axis: it is zero", "reversed", "two different bodies"};
    for (int i = 0; i < 4; i++) {
        tum_error error;
        assert_false(tum_joint_create(world, &defs[i], &error));
        assert_non_null(strstr(error.message, causes[i]));
    }
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(motors_run_to_limits_past_a_full_turn_and_back),
        cmocka_unit_test(a_weak_motor_gives_its_most_and_reacts_on_the_other_body),
        cmocka_unit_test(motors_hold_a_heavy_load_still_on_a_light_arm),
        cmocka_unit_test(a_body_outside_its_limits_is_drawn_in_and_not_flung),
        cmocka_unit_test(a_fast_wheel_counts_its_turns),
        cmocka_unit_test(springs_have_their_frequency_and_damping),
        cmocka_unit_test(a_spring_sags_by_its_load),
        cmocka_unit_test(a_slow_spring_does_not_sleep_short_of_its_target),
        cmocka_unit_test(a_small_swing_goes_on),
        cmocka_unit_test(pendulums_keep_their_period_and_energy),
        cmocka_unit_test(a_ball_joint_keeps_within_its_cone_and_twist),
        cmocka_unit_test(a_rope_is_slack_and_then_taut_and_a_rod_is_neither),
        cmocka_unit_test(loads_are_those_of_statics_asleep_too),
        cmocka_unit_test(a_kinematic_body_carries_what_is_joined_to_it),
        cmocka_unit_test(tumbling_pairs_hold_together_and_keep_their_momentum),
        cmocka_unit_test(heavy_loads_stretch_no_kind_of_chain),
        cmocka_unit_test(a_joint_breaks_just_past_its_force),
        cmocka_unit_test(a_body_takes_its_own_joints_and_no_others),
        cmocka_unit_test(joined_bodies_collide_only_if_asked),
        cmocka_unit_test(refusals_name_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
