// Efforts, servos, breaking by torque and contact forces, against closed forms.
#include "tests/core/world/actuators.h"

enum { ADMIN = 1, OTHER_ADMIN, PLAYER, PLAYER_AGAIN };

static void drive_as(tum_world *world, tum_id joint, uint64_t sender, float effort, uint32_t ticks, uint64_t at_tick) {
    tum_joint_command command = {.joints = &joint,
                                 .count = 1,
                                 .effort = &effort,
                                 .sender = sender,
                                 .capped = sender >= PLAYER,
                                 .ticks = ticks,
                                 .at_tick = at_tick};
    assert_true(tum_world_drive_joints(world, &command, &(tum_error){0}));
}

static double effort_in_next_tick(tum_world *world, tum_id joint) {
    double before = joint_state(world, joint).speed;
    run_validated(world, 1);
    tum_joint_state after = joint_state(world, joint);
    assert_near((after.speed - before) * tum_world_settings(world)->tick_rate, after.effort, 0.01); // its moment is 1
    return after.effort;
}

// ---- Efforts

static void an_effort_acts_on_both_bodies(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        static const tum_joint_type types[] = {TUM_HINGE, TUM_BALL, TUM_SLIDER, TUM_DISTANCE};
        tum_world *world = space();
        tum_id a = add(world, flywheel(2, 0)), b = add(world, at(flywheel(6, 0), 0, 0, -2));
        tum_joint_def def = {.type = types[i], .a = a, .b = b, .has_axis = true, .axis = {0, 0, 1}};
        def.options = (tum_joint_options){.has_limits = types[i] == TUM_DISTANCE, .high = 100};
        tum_id joint = add_joint(world, def);
        set_effort(world, joint, 3, 60);
        run_validated(world, 90);
        // Each one's mass is six times its moment.
        double scale = tum_joint_turns(types[i]) ? 1 : 1.0 / 6;
        tum_body_state first = state_of(world, a), second = state_of(world, b);
        assert_near(first.angular_velocity.z + first.velocity.z, 1.5 * scale, 1e-3);
        assert_near(second.angular_velocity.z + second.velocity.z, -0.5 * scale, 1e-3);
        assert_near(joint_state(world, joint).speed, 2 * scale, 1e-3);
        assert_near(joint_state(world, joint).value - (types[i] == TUM_DISTANCE ? 2 : 0), 2 * scale, 0.01 * scale);
        assert_near(joint_state(world, joint).effort, 0, 0);
        tum_world_destroy(world);
    }
}

static void efforts_replace_add_wait_and_end_as_forces_do(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id joint = add_axle(world, 1, 0, capped(servo(0, 0), 100));
    drive_as(world, joint, ADMIN, 1, 0, 0);
    drive_as(world, joint, ADMIN, 2, 0, 0);
    drive_as(world, joint, OTHER_ADMIN, 4, 2, 0);
    drive_as(world, joint, PLAYER, 8, 0, 0);
    drive_as(world, joint, PLAYER_AGAIN, 16, 0, 0);
    drive_as(world, joint, PLAYER, 32, 0, 4);
    world = reloaded(world, NULL);
    assert_near(effort_in_next_tick(world, joint), 22, 1e-3);
    assert_near(effort_in_next_tick(world, joint), 22, 1e-3);
    assert_near(effort_in_next_tick(world, joint), 18, 1e-3);
    assert_near(effort_in_next_tick(world, joint), 34, 1e-3);
    tum_world_drop_sender(world, PLAYER_AGAIN);
    assert_near(effort_in_next_tick(world, joint), 34, 1e-3);
    drive_as(world, joint, OTHER_ADMIN, 64, 1, 0);
    tum_world_drop_all_senders(world);
    assert_near(effort_in_next_tick(world, joint), 64, 1e-3);
    assert_near(effort_in_next_tick(world, joint), 0, 1e-9);
    assert_int_equal(tum_world_statistics(world).pushes, 0);
    tum_world_destroy(world);
}

static void a_player_gets_no_more_than_the_cap_or_a_safe_speed(void **state) {
    (void)state;
    for (int has_motor = 0; has_motor < 2; has_motor++) {
        tum_world *world = space();
        tum_joint_options options = capped(servo(1000, 0), 5);
        options.spring_target = 1000;
        if (has_motor) options = (tum_joint_options){.has_motor = true, .motor_speed = 50, .motor_max_force = 5};
        tum_id joint = add_axle(world, 1, 0, options);
        drive_as(world, joint, PLAYER, 1e9f, 0, 0);
        assert_near(effort_in_next_tick(world, joint), 5, 1e-3);
        tum_world_destroy(world);
    }
    tum_world *world = space();
    tum_id joint = add_axle(world, 1, 0, capped(servo(0, 0), 1e9f));
    drive_as(world, joint, PLAYER, -1e9f, 0, 0);
    run(world, 10);
    assert_near(joint_state(world, joint).speed, -100 / sqrt(0.75), 0.1); // 100 m/s at the cube's radius
    tum_joint_facts facts;
    tum_joint_examine(world, joint, &facts);
    facts.def.owner = "bob";
    assert_true(tum_joint_update(world, joint, &facts.def, &(tum_error){0}));
    assert_int_equal(tum_world_statistics(world).pushes, 0);
    tum_world_destroy(world);
}

static void a_limits_force_is_no_effort(void **state) {
    (void)state;
    tum_world *world = space();
    tum_joint_options options = capped(servo(100, 10), 3);
    options.has_limits = true;
    options.high = 0.1f;
    tum_id joint = add_axle(world, 1, 0, options);
    set_effort(world, joint, 20, 0);
    run(world, 60);
    assert_near(joint_state(world, joint).value, 0.1, 1e-4);
    assert_near(joint_state(world, joint).effort, 17, 1e-3);
    tum_world_destroy(world);
}

// ---- Servos

// A rod of 1 m that is hinged at one end, and starts level.
static tum_id add_rod(tum_world *world, double mass, tum_joint_options options) {
    tum_id rod = add(world, at(weighing(box(1, 0.05, 0.05), mass), 0.5, 0, 0));
    return add_joint(
        world,
        (tum_joint_def){
            .type = TUM_HINGE, .a = rod, .has_anchor = true, .has_axis = true, .axis = {0, 0, 1}, .options = options});
}

static void a_servo_sags_by_its_load_over_its_stiffness(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 36; i++) {
        double mass = pow(10, random_between(&seed, -2, 4));
        double stiffness = mass * pow(10, random_between(&seed, 2, 10));
        double load = mass * GRAVITY / 2;
        tum_joint_options options = servo(stiffness, 2 * sqrt(stiffness * mass / 3) * random_between(&seed, 0.5f, 2));
        tum_world *world = restless_earth();
        CONFIGURE(world, tick_rate, i % 3 ? 30 * (i % 3) : 500);
        tum_id joint = add_rod(world, mass, i % 2 ? capped(options, 1.5 * load) : options);
        run_for(world, 2);
        double effort;
        measure_efforts(world, &joint, 1, &effort);
        tum_joint_state now = joint_state(world, joint);
        assert_near(effort, load * cos(now.value), 0.002 * load);
        assert_near(now.value, -load * cos(now.value) / stiffness, 0.002 * load / stiffness + 1e-6);
        tum_world_destroy(world);
    }
}

static void a_servo_gives_no_more_than_its_cap(void **state) {
    (void)state;
    for (int i = 0; i < 6; i++) {
        tum_world *world = space();
        tum_joint_options options = capped(servo(pow(100, i + 1), 1), 4);
        if (i == 5) options = capped((tum_joint_options){.has_spring = true, .spring_hertz = 5}, 4);
        options.spring_target = -10;
        tum_id joint = add_axle(world, 2, 0, options);
        run(world, 60);
        assert_near(joint_state(world, joint).speed, -2, 1e-3);
        assert_near(joint_state(world, joint).effort, -4, 1e-3);
        tum_world_destroy(world);
    }
}

static void a_servo_follows_the_damped_oscillator(void **state) {
    (void)state;
    static const double ratios[] = {0, 0.1, 0.7};
    for (int i = 0; i < 6; i++) {
        double moment = i < 3 ? 0.01 : 50, rate = 8, ratio = ratios[i % 3];
        tum_world *world = space();
        CONFIGURE(world, tick_rate, 240);
        tum_joint_options options = servo(moment * rate * rate, 2 * ratio * rate * moment);
        options.spring_target = 1;
        tum_id joint = add_axle(world, moment, 0, options);
        double damped = rate * sqrt(1 - ratio * ratio);
        for (int tick = 1; tick <= 720; tick++) {
            run(world, 1);
            double t = tick / 240.0;
            double left = exp(-ratio * rate * t) * (cos(damped * t) + ratio * rate / damped * sin(damped * t));
            assert_near(joint_state(world, joint).value, 1 - left, 0.008);
        }
        tum_world_destroy(world);
    }
}

static void a_damper_gives_a_terminal_speed(void **state) {
    (void)state;
    for (int power = 1; power <= 5; power++) {
        double damping = pow(10, power);
        tum_world *world = space();
        tum_id joint = add_axle(world, 1, 0, servo(0, damping));
        set_effort(world, joint, 2 * damping, 0);
        run(world, 120);
        assert_near(joint_state(world, joint).speed, 2, 2e-3);
        tum_world_destroy(world);
    }
}

// A chain of unlike links is sent a radian at each joint, with no damping or with plenty.
static void no_gain_makes_a_chain_unstable(void **state) {
    (void)state;
    enum { LINKS = 4 };
    for (int i = 0; i < 16; i++) {
        double stiffness = pow(10, 6 + 4 * (i % 4));
        tum_world *world = restless_earth();
        CONFIGURE(world, tick_rate, i & 4 ? 30 : 120);
        for (tum_id link = 0; link < LINKS; link++) {
            tum_body_def body = at(weighing(box(0.4, 0.05, 0.05), link % 2 ? 3 : 0.1), 0.2 + 0.4 * link, 0, 0);
            body.mask = 0;
            tum_joint_options options = servo(stiffness, i & 8 ? stiffness / 50 : 0);
            options.spring_target = 1;
            add_joint(world, (tum_joint_def){.type = TUM_HINGE,
                                             .a = add(world, body),
                                             .b = link,
                                             .has_anchor = true,
                                             .anchor = {0.4 * link, 0, 0},
                                             .has_axis = true,
                                             .axis = {0, link % 2, 1},
                                             .options = options});
        }
        run_for(world, 1);
        for (tum_id joint = 1; joint <= LINKS; joint++) {
            assert_near(joint_state(world, joint).value, 1, 2e-3);
            assert_near(joint_state(world, joint).speed, 0, 0.5);
        }
        tum_world_destroy(world);
    }
}

static void a_light_platform_on_a_servo_catches_and_weighs_a_heavy_box(void **state) {
    (void)state;
    for (int i = 0; i < 12; i++) {
        double stiffness = pow(10, 4 + 0.75 * (i - i % 2));
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, i % 2 ? 60 : 30);
        tum_id platform = add(world, weighing(box(1, 0.1, 1), 0.5));
        tum_id load = add(world, at(weighing(box(0.5, 0.5, 0.5), 20), 0, 0.5, 0));
        tum_id joint = add_joint(world, (tum_joint_def){.type = TUM_SLIDER,
                                                        .a = platform,
                                                        .has_axis = true,
                                                        .axis = {0, 1, 0},
                                                        .options = servo(stiffness, 300)});
        run_for(world, 3);
        assert_near(joint_state(world, joint).effort, 20.5 * GRAVITY, 2);
        assert_near(state_of(world, load).position.y, 0.3 - 20.5 * GRAVITY / stiffness, 0.005);
        tum_world_destroy(world);
    }
}

// A hub with this many joints is too wide to solve directly.
static void servos_and_efforts_work_where_joints_are_iterated(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id hub = add_crowded_hub(world);
    tum_id held = add_wheel_on(world, hub, -2, servo(200, 30)),
           slipping = add_wheel_on(world, hub, -4, capped(servo(1e12, 0), 3));
    set_effort(world, held, 10, 0);
    set_effort(world, slipping, 5, 0);
    run_validated(world, 120);
    assert_near(joint_state(world, held).value, 0.05, 1e-3);
    assert_near(joint_state(world, slipping).speed, 4, 0.02);
    assert_near(joint_state(world, slipping).effort, 2, 1e-3);
    tum_world_destroy(world);
}

// ---- Loads

static void a_joint_breaks_past_its_torque(void **state) {
    (void)state;
    for (int breaks = 0; breaks < 2; breaks++) {
        tum_world *world = earth();
        tum_id rod = add(world, at(weighing(box(1, 0.05, 0.05), 2), 0.5, 0, 0));
        add_joint(world, (tum_joint_def){.type = TUM_FIXED,
                                         .a = rod,
                                         .has_anchor = true,
                                         .options = {.break_torque = (float)GRAVITY * (breaks ? 0.99f : 1.01f)}});
        run(world, 1);
        uint32_t count;
        const tum_event *events = tum_world_events(world, &count);
        assert_int_equal(count, breaks);
        assert_true(!breaks || events[0].type == TUM_JOINT_BREAK);
        run(world, 60);
        assert_int_equal(tum_world_statistics(world).joints, !breaks);
        tum_world_destroy(world);
    }
}

static v3 contact_force(const tum_world *world, tum_id body) {
    v3 force;
    assert_true(tum_body_contact_force(world, body, &force));
    return force;
}

static void contact_forces_balance_a_stack_on_a_slope_even_asleep(void **state) {
    (void)state;
    tum_world *world = earth();
    tilt(world, 15);
    tum_id ground = add_ground(world, 0.8f);
    tum_id lower = add(world, at(weighing(box(2, 1, 2), 30), 0, 0.5, 0)),
           upper = add(world, at(weighing(box(1, 1, 1), 10), 0, 1.5, 0));
    run(world, 240);
    assert_true(state_of(world, upper).asleep);
    world = reloaded(world, NULL);
    v3 gravity = tum_world_settings(world)->gravity;
    assert_near(v3_length(v3_add_scaled(contact_force(world, upper), gravity, 10)), 0, 0.5);
    assert_near(v3_length(v3_add_scaled(contact_force(world, lower), gravity, 30)), 0, 1.5);
    assert_near(v3_length(v3_add_scaled(contact_force(world, ground), gravity, -40)), 0, 2);
    tum_world_destroy(world);
}

static void contact_forces_explain_each_ticks_change_of_momentum(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        tum_world *world = restless_earth();
        add_ground(world, 0.5f);
        tum_body_def def =
            moving(at(weighing(ONE_OF(i % 2, ball(0.25), box(0.5, 0.5, 0.5)), 3), 0, 1, 0), (v3){4, 0, 0}, v3_splat(0));
        def.restitution = i < 2 ? 0 : 0.6f;
        tum_id body = add(world, def);
        for (int tick = 0; tick < 150; tick++) {
            v3 before = state_of(world, body).velocity;
            run(world, 1);
            v3 expected = v3_scale(v3_sub(state_of(world, body).velocity, before), 3 * 60);
            expected.y += 3 * (float)GRAVITY;
            assert_near(contact_force(world, body).y, expected.y, 0.01 * fabsf(expected.y) + 0.1);
            bool slides_steadily = i == 1 && tick > 26 && tick < 42;
            if (slides_steadily) assert_near(contact_force(world, body).x, expected.x, 0.02 * fabsf(expected.x));
        }
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_effort_acts_on_both_bodies),
        cmocka_unit_test(efforts_replace_add_wait_and_end_as_forces_do),
        cmocka_unit_test(a_player_gets_no_more_than_the_cap_or_a_safe_speed),
        cmocka_unit_test(a_limits_force_is_no_effort),
        cmocka_unit_test(a_servo_sags_by_its_load_over_its_stiffness),
        cmocka_unit_test(a_servo_gives_no_more_than_its_cap),
        cmocka_unit_test(a_servo_follows_the_damped_oscillator),
        cmocka_unit_test(a_damper_gives_a_terminal_speed),
        cmocka_unit_test(no_gain_makes_a_chain_unstable),
        cmocka_unit_test(a_light_platform_on_a_servo_catches_and_weighs_a_heavy_box),
        cmocka_unit_test(servos_and_efforts_work_where_joints_are_iterated),
        cmocka_unit_test(a_joint_breaks_past_its_torque),
        cmocka_unit_test(contact_forces_balance_a_stack_on_a_slope_even_asleep),
        cmocka_unit_test(contact_forces_explain_each_ticks_change_of_momentum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
