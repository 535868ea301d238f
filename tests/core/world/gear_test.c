// Gears, racks and mimic joints, and setting joints' coordinates, against closed forms.
#include "tests/core/world/actuators.h"

static const tum_joint_options PLAIN = {0};

static tum_id add_gear(tum_world *world, tum_id a, tum_id b, double ratio) {
    return add_joint(world, (tum_joint_def){.type = TUM_GEAR, .joint_a = a, .joint_b = b, .ratio = ratio});
}

static void place(tum_world *world, tum_id joint, double value, double speed) {
    assert_true(tum_world_place_joints(world, &joint, 1, &value, &speed, &(tum_error){0}));
}

static double gear_error(const tum_world *world, tum_id a, tum_id b, double ratio) {
    return joint_state(world, a).value - ratio * joint_state(world, b).value;
}

static tum_joint_options motor(float speed, float most) {
    return (tum_joint_options){.has_motor = true, .motor_speed = speed, .motor_max_force = most};
}

// ---- Gears

// The second joint meets the moment I_b + r^2 I_a, and an effort on the first counts r times.
static void an_effort_on_either_side_meets_the_reflected_inertia(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 48; i++) {
        double ratio = pow(10, random_between(&seed, -3, 3)) * (i & 1 ? -1 : 1);
        double moments[2] = {pow(10, random_between(&seed, -3, 3)), pow(10, random_between(&seed, -3, 3))};
        tum_world *world = space();
        CONFIGURE(world, tick_rate, i % 3 ? 30 * (i % 3) : 480);
        tum_id a = add_axle(world, moments[0], 0, PLAIN), b = add_axle(world, moments[1], 3, PLAIN);
        tum_id gear = add_gear(world, a, b, ratio);
        double acceleration = 20 / fmax(fabs(ratio), 1);
        double effort = acceleration * (moments[1] + ratio * ratio * moments[0]);
        set_effort(world, i & 2 ? a : b, i & 2 ? effort / ratio : effort, 0);
        run_for(world, 0.5);
        assert_near(joint_state(world, b).speed, acceleration / 2, 0.002 * acceleration);
        assert_near(joint_state(world, a).speed, ratio * acceleration / 2, 0.002 * fabs(ratio) * acceleration);
        assert_near(gear_error(world, a, b, ratio), 0, 1e-4 * fmax(fabs(ratio), 1));
        double through = i & 2 ? -moments[1] * acceleration / ratio : moments[0] * ratio * acceleration;
        assert_near(joint_state(world, gear).effort, through, 0.002 * fabs(effort / ratio));
        tum_world_destroy(world);
    }
}

static void a_rack_falls_against_its_pinion(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id pinion = add_axle(world, 0.5, 0, PLAIN);
    tum_id rack = add_joint(
        world,
        (tum_joint_def){.type = TUM_SLIDER, .a = add(world, flywheel(2, 3)), .has_axis = true, .axis = {0, 1, 0}});
    add_gear(world, rack, pinion, 0.1);
    run_validated(world, 60);
    double acceleration = GRAVITY * 12 / (12 + 0.5 / (0.1 * 0.1));
    assert_near(joint_state(world, rack).value, -acceleration / 2, 1e-3);
    assert_near(joint_state(world, pinion).speed, -acceleration / 0.1, 1e-2);
    tum_world_destroy(world);
}

static void two_ropes_and_a_gear_make_atwoods_machine(void **state) {
    (void)state;
    tum_world *world = earth();
    for (int i = 0; i < 2; i++)
        add_joint(world, (tum_joint_def){.type = TUM_DISTANCE,
                                         .a = add(world, flywheel(1 + i, 2 * i)),
                                         .has_anchor_b = true,
                                         .anchor_b = {2 * i, 5, 0},
                                         .options = {.has_limits = true, .high = 10}});
    add_gear(world, 1, 2, -1);
    run(world, 60);
    assert_near(joint_state(world, 2).value, 5 + GRAVITY / 6, 1e-3);
    assert_near(joint_state(world, 1).value, 5 - GRAVITY / 6, 1e-3);
    tum_world_destroy(world);
}

// It starts where a float can't tell one radian from the next.
static void it_keeps_its_phase_and_speed_over_many_turns(void **state) {
    (void)state;
    const double ratio = -37.0 / 11;
    tum_world *world = space();
    tum_id a = add_axle(world, 1, 0, PLAIN), b = add_axle(world, 3, 3, PLAIN);
    add_gear(world, a, b, ratio);
    place(world, a, -9.9e6, 30 * ratio);
    for (int second = 0; second < 30; second++) {
        run(world, 60);
        if (second % 10 == 0) world = reloaded(world, NULL);
        assert_near(gear_error(world, a, b, ratio), 0, 1e-4);
    }
    assert_near(joint_state(world, b).speed, 30, 0.01);
    assert_near(joint_state(world, b).value, -9.9e6 / ratio + 900, 0.3);
    tum_world_destroy(world);
}

static void gears_on_a_free_carrier_keep_its_angular_momentum(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id carrier = add(world, flywheel(4, 0));
    tum_id a = add_wheel_on(world, carrier, 0, PLAIN), b = add_wheel_on(world, carrier, 0, motor(3, 100));
    add_gear(world, a, b, 3);
    run(world, 60);
    assert_near(joint_state(world, a).speed, 9, 1e-3);
    assert_near(state_of(world, carrier).angular_velocity.z, -(9.0 + 3) / (4 + 1 + 1), 1e-3);
    tum_world_destroy(world);
}

static void a_limit_or_a_servo_on_one_joint_holds_the_other(void **state) {
    (void)state;
    for (int has_limit = 0; has_limit < 2; has_limit++) {
        tum_world *world = space();
        tum_id rotor = add_axle(world, 1e-4, 0, PLAIN);
        tum_id output = add_axle(world, 1, 3,
                                 has_limit ? (tum_joint_options){.has_limits = true, .high = 0.05f} : servo(1e5, 4000));
        add_gear(world, rotor, output, 500);
        set_effort(world, rotor, 10, 0);
        run(world, 90);
        assert_near(joint_state(world, output).value, 0.05, 2e-4);
        assert_near(joint_state(world, rotor).value, 25, 0.1);
        tum_world_destroy(world);
    }
}

static void a_ring_of_gears_turns_as_one(void **state) {
    (void)state;
    tum_world *world = space();
    for (int i = 0; i < 3; i++) add_axle(world, 1, 2 * i, PLAIN);
    add_gear(world, 2, 1, 3);
    add_gear(world, 3, 2, -0.1);
    add_gear(world, 3, 1, -0.3);
    set_effort(world, 1, 1 + 9 + 0.09, 0);
    run_validated(world, 120);
    assert_near(joint_state(world, 1).speed, 2, 0.005);
    assert_near(gear_error(world, 3, 1, -0.3), 0, 1e-4);
    tum_world_destroy(world);
}

static void a_kinematic_wheel_wakes_and_drives_its_partner(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id driver = add_axle(world, 1, 0, PLAIN), driven = add_axle(world, 1, 3, PLAIN);
    add_gear(world, driven, driver, -2);
    SET_BODY(world, 1, motion, TUM_KINEMATIC);
    run_validated(world, 120);
    assert_true(state_of(world, 2).asleep);
    SET_BODY(world, 1, angular_velocity, (v3){0, 0, 10});
    run_validated(world, 120);
    assert_near(joint_state(world, driven).speed, -20, 1e-3);
    assert_near(joint_state(world, driven).value, -40, 5e-3);
    tum_world_destroy(world);
}

static void geared_bodies_sleep_and_wake_together(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id a = add_axle(world, 1, 0, PLAIN), b = add_axle(world, 1, 3, PLAIN);
    add_gear(world, a, b, 1);
    run_validated(world, 120);
    assert_int_equal(tum_world_statistics(world).awake, 0);
    push(world, (tum_push){.type = TUM_PUSH_IMPULSE, .body = 1, .angular = {0, 0, 4}});
    run_validated(world, 1);
    assert_near(joint_state(world, b).speed, 2, 1e-3);
    tum_world_destroy(world);
}

static void an_offset_is_closed_with_no_speed(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id a = add_axle(world, 1, 0, PLAIN), b = add_axle(world, 1, 3, PLAIN);
    add_joint(world, (tum_joint_def){
                         .type = TUM_GEAR, .joint_a = a, .joint_b = b, .ratio = 2, .has_offset = true, .offset = 20});
    run(world, 1);
    assert_near(gear_error(world, a, b, 2), 20, 1e-4);
    assert_near(joint_state(world, a).speed, 0, 1e-4);
    tum_world_destroy(world);
}

static void turning_a_geared_body_turns_its_partner(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id a = add_axle(world, 1, 0, PLAIN), b = add_axle(world, 1, 3, PLAIN);
    add_gear(world, a, b, -10);
    SET_BODY(world, 2, rotation, tum_quat_from_rotation_vector((v3){0, 0, 1}));
    run(world, 1);
    assert_near(joint_state(world, b).value, 1, 1e-4);
    assert_near(joint_state(world, a).value, -10, 1e-3);
    assert_near(joint_state(world, a).speed, 0, 1e-4);
    tum_world_destroy(world);
}

static void a_gear_breaks_or_goes_with_its_joint(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id a = add_axle(world, 1, 0, PLAIN), b = add_axle(world, 1, 3, PLAIN);
    add_joint(world, (tum_joint_def){
                         .type = TUM_GEAR, .joint_a = a, .joint_b = b, .ratio = 1, .options = {.break_torque = 5}});
    set_effort(world, b, 9.9, 0);
    run_validated(world, 5);
    assert_int_equal(tum_world_statistics(world).joints, 3);
    set_effort(world, b, 10.1, 0);
    run_validated(world, 1);
    assert_int_equal(tum_world_statistics(world).joints, 2);
    add_gear(world, a, b, 2);
    discard(world, 2);
    run_validated(world, 1);
    assert_int_equal(tum_world_statistics(world).joints, 1);
    tum_world_destroy(world);
}

static void gears_hold_among_joints_that_are_iterated(void **state) {
    (void)state;
    tum_world *world = space();
    add_crowded_hub(world);
    for (tum_id wheel = 1; wheel < 25; wheel++) add_gear(world, wheel + 1, wheel, -1);
    set_effort(world, 1, 50, 0);
    run_validated(world, 30);
    assert_near(joint_state(world, 25).speed, 1, 0.005);
    assert_near(gear_error(world, 24, 1, -1), 0, 1e-3);
    tum_world_destroy(world);
}

static void a_train_too_wide_to_solve_breaks(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id hub = add(world, flywheel(1e5, 0));
    for (int i = 0; i < 80; i++) add_wheel_on(world, hub, 0, PLAIN);
    for (tum_id wheel = 1; wheel < 80; wheel++) add_gear(world, wheel + 1, wheel, -1);
    run_validated(world, 1);
    uint32_t count;
    tum_world_events(world, &count);
    assert_int_equal(count, 79);
    run_validated(world, 1);
    tum_world_destroy(world);
}

// ---- Placing

static void placing_moves_a_or_else_the_side_that_is_free(void **state) {
    (void)state;
    for (int is_held = 0; is_held < 2; is_held++) {
        tum_world *world = space();
        for (int i = 0; i < 3; i++) add(world, flywheel(1, 2 * i));
        // The third hangs from the second, and that from the first.
        for (tum_id a = 3; a > 1; a--)
            add_joint(world, (tum_joint_def){.type = TUM_SLIDER,
                                             .a = a,
                                             .b = a - 1,
                                             .has_axis = true,
                                             .axis = {0, 1, 0},
                                             .options = {.has_limits = true, .high = 3}});
        if (is_held) add_joint(world, (tum_joint_def){.type = TUM_FIXED, .a = 3});
        assert_true(tum_world_place_joints(world, (tum_id[]){1, 2}, 2, (double[]){1, 50}, NULL, &(tum_error){0}));
        run_validated(world, 1);
        assert_near(state_of(world, 1).position.y, is_held ? -4 : 0, 1e-5);
        assert_near(state_of(world, 2).position.y, is_held ? -1 : 3, 1e-5);
        assert_near(state_of(world, 3).position.y, is_held ? 0 : 4, 1e-5);
        tum_world_destroy(world);
    }
}

static void placing_follows_a_base_that_has_just_been_set(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id base = add(world, flywheel(5, 0));
    tum_id joint = add_wheel_on(world, base, 2, PLAIN);
    SET_BODY(world, base, position, (dv3){0, 10, 0});
    place(world, joint, 100, -3);
    run(world, 60);
    assert_near(joint_state(world, joint).value, 97, 1e-3);
    assert_near(distance(state_of(world, 2).position, (dv3){2, 10, 0}), 0, 1e-4);
    tum_world_destroy(world);
}

// A parallelogram, whose far crank must come to the same angle.
static void placing_a_crank_closes_its_loop(void **state) {
    (void)state;
    static const dv3 centers[] = {{0, 0.5, 0}, {1, 1, 0}, {2, 0.5, 0}},
                     anchors[] = {{0, 0, 0}, {0, 1, 0}, {2, 1, 0}, {2, 0, 0}};
    tum_world *world = space();
    for (int i = 0; i < 3; i++) add(world, at(flywheel(1, 0), centers[i].x, centers[i].y, 0));
    for (tum_id i = 0; i < 4; i++)
        add_joint(world, (tum_joint_def){.type = TUM_HINGE,
                                         .a = i < 3 ? i + 1 : 3,
                                         .b = i % 3,
                                         .has_anchor = true,
                                         .anchor = anchors[i],
                                         .has_axis = true,
                                         .axis = {0, 0, 1}});
    place(world, 1, 0.6, 0);
    run_validated(world, 1);
    for (tum_id joint = 1; joint <= 4; joint++) {
        assert_near(joint_state(world, joint).value, joint == 2 ? -0.6 : 0.6, 2e-3);
        assert_near(joint_state(world, joint).speed, 0, 1e-3);
    }
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_effort_on_either_side_meets_the_reflected_inertia),
        cmocka_unit_test(a_rack_falls_against_its_pinion),
        cmocka_unit_test(two_ropes_and_a_gear_make_atwoods_machine),
        cmocka_unit_test(it_keeps_its_phase_and_speed_over_many_turns),
        cmocka_unit_test(gears_on_a_free_carrier_keep_its_angular_momentum),
        cmocka_unit_test(a_limit_or_a_servo_on_one_joint_holds_the_other),
        cmocka_unit_test(a_ring_of_gears_turns_as_one),
        cmocka_unit_test(a_kinematic_wheel_wakes_and_drives_its_partner),
        cmocka_unit_test(geared_bodies_sleep_and_wake_together),
        cmocka_unit_test(an_offset_is_closed_with_no_speed),
        cmocka_unit_test(turning_a_geared_body_turns_its_partner),
        cmocka_unit_test(a_gear_breaks_or_goes_with_its_joint),
        cmocka_unit_test(gears_hold_among_joints_that_are_iterated),
        cmocka_unit_test(a_train_too_wide_to_solve_breaks),
        cmocka_unit_test(placing_moves_a_or_else_the_side_that_is_free),
        cmocka_unit_test(placing_follows_a_base_that_has_just_been_set),
        cmocka_unit_test(placing_a_crank_closes_its_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
