// Free flight and pushes, against Newton's and Euler's equations.
#include "tests/core/world/stage.h"

static const v3 NONE = {0, 0, 0};

static void falls_along_a_parabola(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id id = add(world, moving(at(ball(0.5), 1e6, 0, 0), (v3){1, 5, 0}, NONE));
    run(world, 120);
    assert_near(distance(state_of(world, id).position, (dv3){1e6 + 2, 10 - 2 * GRAVITY, 0}), 0, 1e-4);
    tum_world_destroy(world);
}

static void any_tumble_keeps_momentum_and_energy(void **state) {
    (void)state;
    enum { COUNT = 40 };
    uint64_t seed = 1;
    tum_world *world = space();
    dv3 momentum[COUNT];
    double energy[COUNT];
    for (int i = 0; i < COUNT; i++) {
        v3 size = v3_add(v3_abs(random_vector(&seed, 3)), v3_splat(0.05f));
        tum_body_def def =
            moving(at(box(size.x, size.y, size.z), 10 * i, 0, 0), NONE, random_vector(&seed, i % 4 ? 8 : 100));
        def.rotation = random_rotation(&seed);
        tum_id id = add(world, def);
        momentum[i] = spin_momentum(world, id);
        energy[i] = kinetic_energy(world, id);
    }
    for (int second = 0; second < 60; second++) {
        run(world, 60);
        for (tum_id i = 0; i < COUNT; i++) {
            assert_near(distance(spin_momentum(world, i + 1), momentum[i]) / dv3_length(momentum[i]), 0, 2e-4);
            assert_near(kinetic_energy(world, i + 1) / energy[i], 1, 1e-3);
        }
    }
    tum_world_destroy(world);
}

static dv3 euler_rate(dv3 w) {
    return (dv3){(10 - 5) * w.y * w.z / 13, (5 - 13) * w.z * w.x / 10, (13 - 10) * w.x * w.y / 5};
}

// A brick with moments 13, 10 and 5, given as a full tensor in turned axes, through several middle-axis flips.
static void follows_eulers_equations(void **state) {
    (void)state;
    quat axes = tum_quat_from_rotation_vector((v3){0.3f, -0.8f, 0.5f});
    m3 rows = m3_transpose(m3_from_quat(axes));
    v3 row[3] = {rows.x, rows.y, rows.z};
    dv3 w = {0.5, 5, 0};
    tum_body_def def = moving(ball(1), NONE, quat_rotate(axes, v3_from(w)));
    def.has_inertia = true;
    for (int i = 0; i < 9; i++) def.inertia[i] = v3_dot(v3_mul(row[i / 3], row[i % 3]), (v3){13, 10, 5});
    tum_world *world = space();
    tum_id id = add(world, def);
    run(world, 600);
    for (int i = 0; i < 100000; i++)
        w = dv3_add(w, dv3_scale(euler_rate(dv3_add(w, dv3_scale(euler_rate(w), 0.5e-4))), 1e-4));
    tum_body_state now = state_of(world, id);
    assert_near(distance(dv3_from(quat_unrotate(quat_mul(now.rotation, axes), now.angular_velocity)), w), 0, 0.05);
    tum_world_destroy(world);
}

static void a_steady_spin_never_wobbles(void **state) {
    (void)state;
    tum_world *world = space();
    tum_body_def def = box(1, 2, 3);
    def.rotation = tum_quat_from_rotation_vector((v3){0.4f, 0.6f, 0.9f});
    v3 axis = quat_rotate(def.rotation, (v3){1, 0, 0});
    tum_id id = add(world, moving(def, NONE, v3_scale(axis, 10)));
    run(world, 36000);
    quat rotation = state_of(world, id).rotation;
    assert_near(v3_length(v3_sub(quat_rotate(rotation, (v3){1, 0, 0}), axis)), 0, 1e-4);
    assert_near(quat_dot(rotation, rotation), 1, 1e-6);
    tum_world_destroy(world);
}

static void a_needle_gains_no_false_spin(void **state) {
    (void)state;
    tum_world *world = space();
    tum_body_def def = box(0.002, 5, 0.003);
    def.rotation = tum_quat_from_rotation_vector((v3){0.4f, 0.6f, 0.9f});
    tum_id id = add(world, moving(def, NONE, quat_rotate(def.rotation, (v3){7, 0, 0})));
    run(world, 3600);
    assert_near(v3_length(state_of(world, id).angular_velocity), 7, 1e-3);
    tum_world_destroy(world);
}

static void damping_is_exponential(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_body_def def = moving(ball(1), (v3){4, 0, 0}, (v3){0, 6, 0});
    def.linear_damping = 2;
    def.angular_damping = 0.5f;
    def.gravity_scale = 0.5f;
    tum_id id = add(world, def);
    run(world, 60);
    assert_near(state_of(world, id).velocity.x, 4 * exp(-2), 1e-4);
    assert_near(state_of(world, id).velocity.y, -GRAVITY / 4 * (1 - exp(-2)), 1e-4);
    assert_near(state_of(world, id).angular_velocity.y, 6 * exp(-0.5), 1e-4);
    tum_world_destroy(world);
}

static void forces_at_points_add_up(void **state) {
    (void)state;
    uint64_t seed = 2;
    tum_world *world = space();
    tum_body_def def = box(1, 2, 3);
    def.mass = 12;
    def.rotation = random_rotation(&seed);
    def.has_center_of_mass = true;
    def.center_of_mass = (v3){0.2f, 0, -0.4f};
    v3 center = quat_rotate(def.rotation, def.center_of_mass), force = NONE, torque = NONE;
    tum_id id = add(world, def);
    for (int i = 0; i < 500; i++) {
        v3 point = random_vector(&seed, 1), linear = random_vector(&seed, 5);
        push(world,
             (tum_push){
                 .body = id, .ticks = 1, .linear = linear, .place = TUM_AT_WORLD_POINT, .point = dv3_from(point)});
        force = v3_add(force, linear);
        torque = v3_add(torque, v3_cross(v3_sub(point, center), linear));
    }
    run(world, 10);
    assert_near(v3_length(v3_sub(v3_scale(state_of(world, id).velocity, 12 * 60), force)), 0, 1e-2);
    assert_near(distance(dv3_scale(spin_momentum(world, id), 60), dv3_from(torque)), 0, 1e-2);
    tum_world_destroy(world);
}

// Spinning at w with a thruster along its own x, its velocity goes round a circle of radius a / w.
static void a_thruster_turns_with_its_body(void **state) {
    (void)state;
    tum_world *world = space();
    tum_body_def def = moving(ball(1), NONE, (v3){0, 0, TUM_PI});
    def.mass = 1;
    tum_id id = add(world, def);
    push(world, (tum_push){.body = id, .linear = {1, 0, 0}, .local_frame = true});
    run(world, 60);
    assert_near(v3_length(v3_sub(state_of(world, id).velocity, (v3){0, 2 / TUM_PI, 0})), 0, 1e-3);
    tum_world_destroy(world);
}

static void locked_axes_stay_still(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    add_ground(world, 0.6f);
    tum_body_def def = moving(at(box(1, 2, 3), 0, 3, 0), (v3){1, 0, 2}, (v3){1, 2, 3});
    def.rotation = tum_quat_from_rotation_vector((v3){0.2f, 0.1f, 0.3f});
    def.lock = TUM_LOCK_Z | TUM_LOCK_RX | TUM_LOCK_RY;
    tum_id id = add(world, def);
    push(world, (tum_push){.body = id, .linear = {0, 0, 9000}, .angular = {9000, 9000, 0}});
    run(world, 300);
    tum_body_state now = state_of(world, id);
    v3 turned = tum_quat_to_rotation_vector(quat_mul(now.rotation, quat_conjugate(def.rotation)));
    assert_near(now.position.z, 0, 0);
    assert_near(fabsf(turned.x) + fabsf(turned.y), 0, 1e-4);
    assert_true(now.position.y > 0.4 && now.position.y < 1.9 && fabsf(turned.z) > 0.1f);
    tum_world_destroy(world);
}

static void speed_is_clamped_and_a_runaway_is_frozen(void **state) {
    (void)state;
    tum_world *world = space();
    tum_body_def def = at(ball(0.001), TUM_MAX_COORDINATE - 1000, 0, 0);
    tum_id id = add(world, def);
    push(world, (tum_push){.body = id, .linear = {1e18f, 0, 0}, .angular = {1e18f, 1e18f, 0}});
    run(world, 2);
    assert_near(v3_length(state_of(world, id).velocity), TUM_MAX_SPEED, 0.1);
    assert_near(v3_length(state_of(world, id).angular_velocity), TUM_MAX_SPIN, 0.1);
    uint32_t events = 0;
    for (int tick = 0; tick < 20; tick++) {
        uint32_t count;
        run(world, 1);
        const tum_event *event = tum_world_events(world, &count);
        if (count) assert_int_equal(event->type, TUM_OUT_OF_BOUNDS);
        events += count;
    }
    assert_int_equal(events, 1);
    assert_near(state_of(world, id).position.x, TUM_MAX_COORDINATE - 90, 90);
    assert_near(v3_length(state_of(world, id).velocity), 0, 0);
    tum_world_destroy(world);
}

static void a_move_arrives_and_stops(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_body_def def = box(1, 1, 1);
    def.motion = TUM_KINEMATIC;
    def.has_center_of_mass = true;
    def.center_of_mass = (v3){2, 0, 0};
    tum_id id = add(world, def);
    quat goal = tum_quat_from_rotation_vector((v3){0, 2, 1});
    push(world, (tum_push){.type = TUM_PUSH_MOVE,
                           .body = id,
                           .ticks = 30,
                           .has_position = true,
                           .point = {3, 4, 5},
                           .has_rotation = true,
                           .rotation = goal});
    run(world, 15);
    assert_near(distance(state_of(world, id).position, (dv3){1.5, 2, 2.5}), 0, 1e-4);
    run(world, 60);
    assert_near(distance(state_of(world, id).position, (dv3){3, 4, 5}), 0, 1e-5);
    assert_near(fabsf(quat_dot(state_of(world, id).rotation, goal)), 1, 1e-6);
    tum_world_destroy(world);
}

static void a_players_pushes_are_capped(void **state) {
    (void)state;
    tum_world *world = space();
    tum_body_def def = ball(1);
    def.mass = 2;
    def.owner = "p1";
    tum_id id = add(world, def);
    for (int tick = 0; tick < 60; tick++) {
        push(world,
             (tum_push){.type = TUM_PUSH_IMPULSE, .body = id, .sender = 1, .capped = true, .linear = {100, 0, 0}});
        for (int i = 0; i < 3; i++)
            push(world, (tum_push){.body = id, .sender = 1, .capped = true, .ticks = 1, .linear = {0, 90, 0}});
        run(world, 1);
    }
    assert_near(state_of(world, id).velocity.x, 10, 1e-4);
    assert_near(state_of(world, id).velocity.y, 50, 1e-3);
    push(world, (tum_push){.body = id, .sender = 1, .capped = true, .linear = {0, 0, 1}});
    def = describe(world, id);
    def.owner = "p2";
    update(world, id, &def);
    run(world, 10);
    assert_near(state_of(world, id).velocity.z, 0, 0);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(falls_along_a_parabola),       cmocka_unit_test(any_tumble_keeps_momentum_and_energy),
        cmocka_unit_test(follows_eulers_equations),     cmocka_unit_test(a_steady_spin_never_wobbles),
        cmocka_unit_test(a_needle_gains_no_false_spin), cmocka_unit_test(damping_is_exponential),
        cmocka_unit_test(forces_at_points_add_up),      cmocka_unit_test(a_thruster_turns_with_its_body),
        cmocka_unit_test(locked_axes_stay_still),       cmocka_unit_test(speed_is_clamped_and_a_runaway_is_frozen),
        cmocka_unit_test(a_move_arrives_and_stops),     cmocka_unit_test(a_players_pushes_are_capped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
