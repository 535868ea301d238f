// Bounces, friction and rolling, against closed forms.

#include "tests/core/world/stage.h"

static const v3 NONE = {0, 0, 0};

static tum_body_def bouncy(tum_body_def def, float restitution) {
    def.restitution = restitution;
    return def;
}

static double next_peak(tum_world *world, tum_id id) {
    for (int tick = 0; tick < 600 && state_of(world, id).velocity.y <= 0; tick++) run(world, 1);
    tum_body_state rising = state_of(world, id);
    for (int tick = 0; tick < 600 && state_of(world, id).velocity.y > 0; tick++) run(world, 1);
    return rising.position.y + rising.velocity.y * rising.velocity.y / (2 * GRAVITY);
}

static void bounces_to_the_square_of_its_restitution(void **state) {
    (void)state;
    for (int kind = 0; kind < 8; kind++) {
        float restitution = kind % 2 ? 1 : 0.6f;
        double height = kind < 4 ? 2 : 11;
        tum_world *world = earth();
        add_ground(world, 0.6f);
        tum_id id =
            add(world, bouncy(at(kind % 4 < 2 ? ball(0.25) : box(0.5, 0.5, 0.5), 0, height + 0.25, 0), restitution));
        for (int bounce = 0; bounce < (kind == 1 || kind == 5 ? 10 : 2); bounce++) {
            height *= restitution * restitution;
            assert_near((next_peak(world, id) - 0.25) / height, 1, 0.02);
        }
        tum_world_destroy(world);
    }
}

static void without_restitution_nothing_bounces(void **state) {
    (void)state;
    for (int kind = 0; kind < 6; kind++) {
        tum_world *world = restless_earth();
        add_ground(world, 0.6f);
        tum_id id = add(world, at(kind % 2 ? ball(0.5) : box(1, 1, 1), 0, 1.3 + 4.1 * kind, 0));
        while (state_of(world, id).position.y > 0.501) run(world, 1);
        for (int tick = 0; tick < 60; tick++) {
            run(world, 1);
            assert_near(distance(state_of(world, id).position, (dv3){0, 0.5, 0}), 0, 0.01);
        }
        tum_world_destroy(world);
    }
}

static void balls_part_as_newton_says(void **state) {
    (void)state;
    for (int i = 0; i < 12; i++) {
        float speed = (float[]){0.1f, 3, 150}[i % 3];
        float restitution = i % 2 ? 1 : 0.5f;
        float ratio = i < 6 ? 1 : 20;
        tum_world *world = space();
        tum_body_def heavy = bouncy(at(ball(0.5), 1 + speed / 7, 0, 0), restitution);
        heavy.density *= ratio;
        tum_id a = add(world, moving(ball(0.5), (v3){speed, 0, 0}, NONE)), b = add(world, heavy);
        run(world, 20);
        assert_near(state_of(world, a).velocity.x / speed, (1 - restitution * ratio) / (1 + ratio), 5e-3);
        assert_near(state_of(world, b).velocity.x / speed, (1 + restitution) / (1 + ratio), 5e-3);
        tum_world_destroy(world);
    }
}

static void a_blow_passes_down_a_row_of_balls(void **state) {
    (void)state;
    tum_world *world = space();
    add(world, bouncy(moving(at(ball(0.5), -1.51, 0, 0), (v3){3, 0, 0}, NONE), 1));
    for (int k = 0; k < 4; k++) add(world, bouncy(at(ball(0.5), k * 1.1, 0, 0), 1));
    run(world, 60);
    for (tum_id id = 1; id <= 5; id++) assert_near(state_of(world, id).velocity.x, id == 5 ? 3 : 0, 0.01);
    tum_world_destroy(world);
}

static dv3 total_momentum(const tum_world *world, double mass, bool angular) {
    dv3 total = {0, 0, 0};
    for (tum_id id = 1; id <= 2; id++) {
        tum_body_state now = state_of(world, id);
        dv3 linear = dv3_scale(dv3_from(now.velocity), mass);
        total = dv3_add(total, angular ? dv3_add(spin_momentum(world, id), dv3_cross(now.position, linear)) : linear);
    }
    return total;
}

static void collisions_keep_momentum_and_gain_no_energy(void **state) {
    (void)state;
    uint64_t seed = 3;
    for (int trial = 0; trial < 150; trial++) {
        tum_world *world = space();
        for (int side = -1; side <= 1; side += 2) {
            v3 offset = random_vector(&seed, 0.3f);
            tum_body_def def = ONE_OF(trial % 3, box(1, 2, 3), capsule(0.3, 2), box(0.03, 3, 0.02));
            def =
                moving(at(def, 2 * side, offset.y, offset.z), (v3){-3.0f * (float)side, 0, 0}, random_vector(&seed, 2));
            def.mass = 10;
            def.rotation = random_rotation(&seed);
            def.restitution = trial % 2 ? 0.5f : 0;
            add(world, def);
        }
        dv3 linear = total_momentum(world, 10, false), angular = total_momentum(world, 10, true);
        double energy = kinetic_energy(world, 1) + kinetic_energy(world, 2);
        run(world, 90);
        assert_near(distance(total_momentum(world, 10, false), linear), 0, 1e-3);
        assert_near(distance(total_momentum(world, 10, true), angular), 0,
                    0.02 * 60); // 60: both bodies' momentum at 1 m
        assert_true(kinetic_energy(world, 1) + kinetic_energy(world, 2) < 1.002 * energy);
        tum_world_destroy(world);
    }
}

// A stick that lands askew spins about its length by many radians a tick.
static void a_thrown_stick_never_gains_energy(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < 40; trial++) {
        tum_world *world = earth();
        add_ground(world, 0.6f);
        tum_body_def def = moving(at(box(0.03, 0.15, 0.05), 0, 1, 0), random_vector(&seed, 10), v3_splat(0));
        def.rotation = random_rotation(&seed);
        def.mass = 1;
        def.restitution = 0.5f;
        tum_id id = add(world, def);
        double least = INFINITY;
        for (int tick = 0; tick < 400; tick++, run(world, 1)) {
            double energy = kinetic_energy(world, id) + GRAVITY * state_of(world, id).position.y;
            assert_true(energy < least + 1); // J: a corner that is pushed out of the floor lifts it a little
            least = fmin(least, energy);
        }
        tum_world_destroy(world);
    }
}

static void slides_as_far_in_every_direction(void **state) {
    (void)state;
    for (int heading = 0; heading < 12; heading++) {
        float friction = heading % 2 ? 0.5f : 0.2f, speed = heading % 3 ? 5 : 2;
        v3 direction = {cosf(0.55f * (float)heading), 0, sinf(0.55f * (float)heading)};
        tum_world *world = earth();
        add_ground(world, friction * 2);
        tum_body_def def =
            moving(at(heading < 6 ? box(1, 0.2, 1) : box(2, 0.2, 0.5), 0, 0.1, 0), v3_scale(direction, speed), NONE);
        def.friction = friction / 2;
        tum_id id = add(world, def);
        run(world, 200);
        double far = speed * speed / (2 * friction * GRAVITY);
        assert_near(distance(state_of(world, id).position, (dv3){far * direction.x, 0.1, far * direction.z}) / far, 0,
                    0.015);
        tum_world_destroy(world);
    }
}

static void holds_below_the_friction_angle_and_slides_above_it(void **state) {
    (void)state;
    double limit_degrees = atan(0.6) * 180 / M_PI;
    for (int side = -1; side <= 1; side += 2) {
        tum_world *world = restless_earth();
        double degrees = limit_degrees + side, radians = degrees * M_PI / 180;
        tilt(world, degrees);
        add_ground(world, 0.6f);
        tum_id id = add(world, at(box(1, 0.5, 1), 0, 0.25, 0));
        run(world, 120);
        tum_body_state before = state_of(world, id);
        run(world, 600);
        if (side < 0) assert_near(state_of(world, id).position.x, before.position.x, 1e-4);
        if (side > 0)
            assert_near((state_of(world, id).velocity.x - before.velocity.x) / 10,
                        GRAVITY * (sin(radians) - 0.6 * cos(radians)), 2e-3);
        tum_world_destroy(world);
    }
}

static void damping_gives_the_same_terminal_speed_on_a_slope(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    tilt(world, 30);
    add_ground(world, 0);
    tum_body_def def = at(box(1, 1, 1), 0, 0.5, 0);
    def.linear_damping = 10;
    tum_id id = add(world, def);
    run(world, 120);
    assert_near(state_of(world, id).velocity.x, GRAVITY / 2 / 10, 1e-4);
    tum_world_destroy(world);
}

static void a_ball_rolls_with_five_sevenths(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    add_ground(world, 0.6f);
    tum_id id = add(world, moving(at(ball(0.2), 0, 0.2, 0), (v3){7, 0, 0}, NONE));
    run(world, 60);
    assert_near(state_of(world, id).velocity.x, 5, 0.01);
    assert_near(state_of(world, id).angular_velocity.z, -25, 0.05);
    tilt(world, 20);
    run(world, 180);
    assert_near(state_of(world, id).velocity.x, 5 + 3 * 5.0 / 7 * GRAVITY * sin(20 * M_PI / 180), 0.02);
    tum_world_destroy(world);
}

// The torque is the coefficient times the load times the radius, so a ball slows at 5/7 of that times g.
static void rolling_resistance_stops_a_ball(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    tum_body_def def = moving(at(ball(0.5), 0, 0.5, 0), (v3){2, 0, 0}, (v3){0, 3, -4});
    def.rolling_resistance = 0.1f;
    tum_id id = add(world, def);
    run(world, 300);
    assert_near(state_of(world, id).position.x, 4 / (2 * 5.0 / 7 * 0.1 * GRAVITY), 0.03);
    assert_true(state_of(world, id).asleep);
    tum_world_destroy(world);
}

static void rests_at_its_height_at_any_size(void **state) {
    (void)state;
    static const double SIZES[] = {0.002, 0.01, 0.1, 1, 50};
    for (int i = 0; i < 10; i++) {
        double size = SIZES[i / 2];
        tum_world *world = earth();
        add_ground(world, 0.6f);
        tum_id id = add(world, at(i % 2 ? ball(size / 2) : box(size, size, size), 30, size / 2 + 0.3, 0));
        run(world, 180);
        assert_near(state_of(world, id).position.y, size / 2, fmin(size / 20, 1e-3));
        assert_true(state_of(world, id).asleep);
        tum_world_destroy(world);
    }
}

static void overlaps_part_without_speed(void **state) {
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        tum_world *world = space();
        int count = kind < 2 ? 2 : 5;
        for (int i = 0; i < count; i++)
            add(world, at(kind % 2 ? box(1, 1, 1) : ball(0.5), 0.2 * i, kind < 2 ? 0 : 0.07 * (i % 3), 0));
        run(world, 240);
        for (tum_id a = 1; a <= (tum_id)count; a++) {
            assert_near(v3_length(state_of(world, a).velocity), 0, 0.1);
            for (tum_id b = 1; b < a; b++)
                assert_true(distance(state_of(world, a).position, state_of(world, b).position) > 0.99);
        }
        tum_world_destroy(world);
    }
}

static void layers_choose_what_collides(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    tum_id id = add(world, at(ball(0.5), 0, 0.5, 0));
    run(world, 120);
    assert_near(state_of(world, id).position.y, 0.5, 1e-3);
    tum_body_def def = describe(world, id);
    def.mask = 2;
    update(world, id, &def);
    run(world, 60);
    assert_near(state_of(world, id).position.y, 0.5 - GRAVITY / 2, 1e-2);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounces_to_the_square_of_its_restitution),
        cmocka_unit_test(without_restitution_nothing_bounces),
        cmocka_unit_test(balls_part_as_newton_says),
        cmocka_unit_test(a_blow_passes_down_a_row_of_balls),
        cmocka_unit_test(collisions_keep_momentum_and_gain_no_energy),
        cmocka_unit_test(a_thrown_stick_never_gains_energy),
        cmocka_unit_test(slides_as_far_in_every_direction),
        cmocka_unit_test(holds_below_the_friction_angle_and_slides_above_it),
        cmocka_unit_test(damping_gives_the_same_terminal_speed_on_a_slope),
        cmocka_unit_test(a_ball_rolls_with_five_sevenths),
        cmocka_unit_test(rolling_resistance_stops_a_ball),
        cmocka_unit_test(rests_at_its_height_at_any_size),
        cmocka_unit_test(overlaps_part_without_speed),
        cmocka_unit_test(layers_choose_what_collides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
