// Vehicles on ground that is rough, moves or goes, and how their drives end.
#include "tests/core/world/road_trials.h"

// ---- Rough ground

static void climbs_a_kerb_of_any_terrain_at_any_speed(void **state) {
    (void)state;
    const double speeds[] = {0.5, 5, 25};
    FOR_EACH(rate, RATES) FOR_EACH(speed, speeds) for (terrain kind = OF_BOXES; kind <= OF_HEIGHTS; kind++) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.max_speed = (float)*speed;
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, *rate);
        add_terrain(world, kind, 0, 0.15);
        tum_body_def def = turned(at(car(&wheels, 1), -2.2, CAR_HEIGHT, 0), (v3){0, -TUM_PI / 2, 0});
        trial t = {world, add(world, moving(def, (v3){(float)*speed, 0, 0}, v3_splat(0)))};
        drive(world, t.car, (tum_controls){.throttle = 1});
        double highest = 0;
        for (int tick = 0; tick < 14 * *rate && now(t).position.x < 17; tick++) {
            run(world, 1);
            highest = fmax(highest, now(t).position.y);
            assert_true(uprightness(t) > 0.98);
        }
        assert_true(now(t).position.x > 3);
        assert_near(speed_of(t) / *speed, 1, 0.05);
        assert_near(now(t).position.y, CAR_HEIGHT + 0.15, 0.05);
        assert_near(highest, CAR_HEIGHT + 0.15, 0.12);
        tum_world_destroy(world);
    }
}

// It rolls gently down a slope, until its front wheels are against a kerb.
static void comes_to_rest_against_a_kerb(void **state) {
    (void)state;
    const double heights[] = {0.1, 0.15, 0.22};
    const double slopes[] = {2, 4, 7};
    FOR_EACH(rate, RATES) FOR_EACH(height, heights) FOR_EACH(slope, slopes) {
        tum_vehicle_def wheels = car_wheels(1);
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, *rate);
        tilt(world, *slope);
        add_terrain(world, OF_BOXES, 0, *height);
        double hub_to_kerb = sqrt(*height * (2 * CAR_WHEEL_RADIUS - *height));
        double stop = -CAR_WHEELBASE / 2 - hub_to_kerb;
        trial t = {world, add(world, turned(at(car(&wheels, 1), stop - 0.05, CAR_HEIGHT, 0), (v3){0, -TUM_PI / 2, 0}))};
        run_for(world, 15);
        assert_true(now(t).asleep);
        assert_near(now(t).position.x, stop, 0.03);
        tum_world_destroy(world);
    }
}

static void does_not_climb_a_wall(void **state) {
    (void)state;
    for (terrain kind = OF_BOXES; kind <= OF_A_MESH; kind++) {
        tum_vehicle_def wheels = car_wheels(1);
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, 30);
        add_terrain(world, kind, 0, 0.8);
        tum_body_def def = turned(at(car(&wheels, 1), -8, CAR_HEIGHT, 0), (v3){0, -TUM_PI / 2, 0});
        trial t = {world, add(world, moving(def, (v3){30, 0, 0}, v3_splat(0)))};
        drive(world, t.car, (tum_controls){.throttle = 1});
        for (int tick = 0; tick < 90; tick++) {
            run(world, 1);
            assert_near(now(t).position.y, CAR_HEIGHT, 0.1);
        }
        assert_near(now(t).position.x, -2, 0.1);
        tum_world_destroy(world);
    }
}

// It comes back up no higher than its springs alone could throw it, and goes on its way.
static void lands_a_jump(void **state) {
    (void)state;
    const double drops[] = {1, 4, 12};
    FOR_EACH(rate, RATES) FOR_EACH(drop, drops) {
        tum_vehicle_def wheels = car_wheels(1);
        tum_world *world = road(*rate, 1);
        trial t = {world,
                   add(world, moving(at(car(&wheels, 1), 0, CAR_HEIGHT + *drop, 0), (v3){0, 0, -30}, v3_splat(0)))};
        double fall = sqrt(2 * *drop / GRAVITY);
        run_for(world, 0.8 * fall);
        assert_false(wheel_of(world, t.car, FRONT_LEFT).grounded);
        run_for(world, 0.2 * fall + 0.04);
        for (int tick = 0; tick < 2 * *rate; tick++) {
            run(world, 1);
            assert_near(now(t).position.y, CAR_HEIGHT - 0.1, 0.2);
        }
        assert_near(now(t).position.y, CAR_HEIGHT, 0.002);
        assert_near(now(t).velocity.z, -29, 1);
        tum_world_destroy(world);
    }
}

// The closed form for boxes and triangles, and the general method for a hull, find the same ground.
static void stands_alike_on_a_box_a_mesh_and_a_hull(void **state) {
    (void)state;
    uint64_t seed = 2;
    static const uint32_t triangles[] = {0, 1, 3, 0, 3, 2, 4, 7, 5, 4, 6, 7, 0, 5, 1, 0, 4, 5,
                                         2, 3, 7, 2, 7, 6, 0, 2, 6, 0, 6, 4, 1, 7, 3, 1, 5, 7};
    dv3 corners[8];
    for (int i = 0; i < 8; i++) corners[i] = (dv3){i & 1 ? 0.3 : -0.3, i & 2 ? 0.1 : -0.1, i & 4 ? 0.2 : -0.2};
    const tum_shape_def shapes[] = {
        {.type = TUM_HULL, .points = corners, .point_count = 8},
        {.type = TUM_BOX, .size = {0.6, 0.2, 0.4}},
        {.type = TUM_MESH, .points = corners, .point_count = 8, .triangles = triangles, .triangle_count = 12}};
    tum_vehicle_def wheels = car_wheels(1);
    wheels.wheels[FRONT_LEFT].hertz = 0.01f; // so that it doesn't move the car
    wheels.wheels[FRONT_LEFT].travel = 0.7f;
    int touching = 0;
    for (int round = 0; round < 200; round++) {
        v3 place = v3_add(random_vector(&seed, 0.35f), (v3){-0.8f, 0, -1.3f});
        v3 turn = v3_mul(random_vector(&seed, 1), (v3){0.4f, 3, 0.4f});
        float compressions[3];
        for (int k = 0; k < 3; k++) {
            tum_world *world = space();
            add(world, fixed(turned(at(shaped(shapes[k]), place.x, -0.15, place.z), turn)));
            tum_id id = add(world, car(&wheels, 1));
            run(world, 1);
            compressions[k] = wheel_of(world, id, FRONT_LEFT).compression;
            tum_world_destroy(world);
        }
        assert_near(compressions[1], compressions[0], 1e-3);
        assert_near(compressions[2], compressions[0], 1e-3);
        touching += compressions[0] > 0;
    }
    assert_true(touching > 120);
}

// ---- Ground that moves

static void rides_a_platform_that_starts_under_it(void **state) {
    (void)state;
    FOR_EACH(rate, RATES) {
        tum_vehicle_def wheels = car_wheels(1);
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, *rate);
        tum_id deck = add(world, kinematic(at(box(30, 1, 30), 0, -0.5, 0)));
        trial t = {world, add(world, at(car(&wheels, 1), 6, CAR_HEIGHT, 0))};
        drive(world, t.car, (tum_controls){.brake = 1});
        run_for(world, 2);
        assert_true(now(t).asleep);
        for (int tick = 1; tick <= 8 * *rate; tick++) {
            float share = (float)(tick / *rate / 8);
            SET_BODY(world, deck, velocity, v3_scale((v3){20, 5, -15}, share));
            SET_BODY(world, deck, angular_velocity, (v3){0, 0.5f * share, 0});
            run(world, 1);
        }
        for (int part = 0; part < 2; part++) {
            run_for(world, 8);
            tum_body_state under = state_of(world, deck);
            v3 on_deck = quat_unrotate(under.rotation, dv3_relative(now(t).position, under.position));
            assert_near(v3_length(v3_sub(on_deck, (v3){6, 0.5f + CAR_HEIGHT, 0})), 0, 0.02);
        }
        tum_world_destroy(world);
    }
}

// Braked, it is carried along. Free, it is dragged only by its rolling resistance, and its wheels turn.
static void rides_a_conveyor(void **state) {
    (void)state;
    for (int brake = 0; brake <= 1; brake++) {
        tum_vehicle_def wheels = car_wheels(1);
        trial t = on_road(60, 1, &wheels, 1, 0);
        drive(t.world, t.car, (tum_controls){.brake = (float)brake});
        run(t.world, 60);
        assert_true(now(t).asleep);
        SET_BODY(t.world, 1, surface_velocity, (v3){0, 0, 2});
        run(t.world, 240);
        double speed = brake ? 2 : 4 * ROLLING_RESISTANCE * GRAVITY;
        assert_near(now(t).velocity.z, speed, 0.01);
        assert_near(wheel_of(t.world, t.car, FRONT_LEFT).spin * CAR_WHEEL_RADIUS, 2 - speed, 0.01);
        tum_world_destroy(t.world);
    }
}

// Nothing holds the raft back, so the two keep a momentum of zero.
static void pushes_back_what_it_drives_on(void **state) {
    (void)state;
    const double raft_masses[] = {300, 5000};
    FOR_EACH(rate, RATES) FOR_EACH(mass, raft_masses) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.max_speed = 4;
        tum_world *world = road(*rate, 0);
        tum_id raft = add(world, weighing(at(box(6, 0.5, 40), 0, 0.25, 0), *mass));
        trial t = {world, add(world, at(car(&wheels, 1), 0, 0.5 + CAR_HEIGHT, 0))};
        run_validated(world, (int)(3 * *rate));
        assert_true(now(t).asleep && state_of(world, raft).asleep);
        drive(world, t.car, (tum_controls){.throttle = 1});
        run_for(world, 3);
        assert_near(now(t).velocity.z, -4 * *mass / (*mass + CAR_MASS), 0.05);
        assert_near(state_of(world, raft).velocity.z, 4 * CAR_MASS / (*mass + CAR_MASS), 0.05);
        tum_world_destroy(world);
    }
}

// Its wheels reach a deck whose spring is 1200 kg * (2 pi 2 Hz)^2, so its weight adds g / omega^2 to that one's sag.
static void weighs_on_what_it_stands_on(void **state) {
    (void)state;
    tum_vehicle_def wheels = car_wheels(1);
    tum_vehicle_def lorry_wheels = car_wheels(3);
    FOR_EACH_WHEEL(wheel, &lorry_wheels) wheel->hertz = 2;
    trial lorry = on_road(60, 1, &lorry_wheels, 3, 0);
    SET_BODY(lorry.world, lorry.car, mass, 2400);
    run(lorry.world, 60);
    trial t = {lorry.world, add(lorry.world, at(car(&wheels, 1), 0, 2.1 + CAR_HEIGHT, 0))};
    run_validated(t.world, 400);
    assert_near(3 * CAR_HEIGHT - now(lorry).position.y, 0.5 * GRAVITY / pow(4 * M_PI, 2), 0.002);
    assert_true(now(t).asleep && now(lorry).asleep);
    drive(t.world, t.car, (tum_controls){.brake = 1});
    run(t.world, 60);
    drive(t.world, lorry.car, (tum_controls){.throttle = 0.3f});
    run(t.world, 300);
    assert_true(speed_of(lorry) > 5);
    assert_near(now(t).position.z, now(lorry).position.z, 0.1);
    tum_world_destroy(t.world);
}

static void drives_over_debris_without_shooting_it_away(void **state) {
    (void)state;
    const double masses[] = {0.05, 2, 30};
    FOR_EACH(rate, RATES) FOR_EACH(mass, masses) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.max_speed = 3;
        trial t = on_road(*rate, 1, &wheels, 1, 3);
        tum_id plank = add(t.world, weighing(at(box(0.6, 0.08, 1), -0.8, 0.04, -5), *mass));
        tum_id stone = add(t.world, weighing(at(ball(0.06), 0.82, 0.06, -5), *mass));
        drive(t.world, t.car, (tum_controls){.throttle = 1});
        for (int tick = 0; tick < 4 * *rate; tick++) {
            run(t.world, 1);
            assert_near(v3_length(state_of(t.world, plank).velocity), 0, 10);
            assert_near(v3_length(state_of(t.world, stone).velocity), 0, 10);
            assert_near(now(t).position.y, CAR_HEIGHT, 0.1);
        }
        assert_near(now(t).position.z, -12, 0.5);
        tum_world_destroy(t.world);
    }
}

// ---- Commands

static void wakes_when_its_ground_goes_even_after_a_save(void **state) {
    (void)state;
    for (int how = 0; how < 4; how++) {
        tum_vehicle_def wheels = car_wheels(1);
        trial t = on_road(60, 1, &wheels, 1, 0);
        run(t.world, 60);
        if (how & 1) t.world = reloaded(t.world, NULL);
        assert_true(now(t).asleep);
        if (how & 2)
            discard(t.world, 1);
        else
            SET_BODY(t.world, 1, position, (dv3){0, -100, 0});
        run(t.world, 60);
        assert_near(now(t).position.y, CAR_HEIGHT - GRAVITY / 2, 1e-3);
        tum_world_destroy(t.world);
    }
}

static void a_drive_ends_with_its_ticks_its_sender_and_its_wheels(void **state) {
    (void)state;
    for (int how = 0; how < 3; how++) {
        tum_vehicle_def wheels = car_wheels(1);
        trial t = on_road(60, 1, &wheels, 1, 0);
        push(t.world, (tum_push){.type = TUM_PUSH_DRIVE,
                                 .body = t.car,
                                 .sender = 7,
                                 .capped = true,
                                 .ticks = how ? 0 : 30,
                                 .controls.throttle = 1});
        run(t.world, 29);
        assert_true(accelerate(t).z < -9);
        if (how == 1) tum_world_drop_sender(t.world, 7);
        if (how == 2) SET_BODY(t.world, t.car, vehicle, NULL);
        assert_true(accelerate(t).z >= 0);
        assert_int_equal(tum_world_statistics(t.world).pushes, 0);
        tum_world_destroy(t.world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(climbs_a_kerb_of_any_terrain_at_any_speed),
        cmocka_unit_test(comes_to_rest_against_a_kerb),
        cmocka_unit_test(does_not_climb_a_wall),
        cmocka_unit_test(lands_a_jump),
        cmocka_unit_test(stands_alike_on_a_box_a_mesh_and_a_hull),
        cmocka_unit_test(rides_a_platform_that_starts_under_it),
        cmocka_unit_test(rides_a_conveyor),
        cmocka_unit_test(pushes_back_what_it_drives_on),
        cmocka_unit_test(weighs_on_what_it_stands_on),
        cmocka_unit_test(drives_over_debris_without_shooting_it_away),
        cmocka_unit_test(wakes_when_its_ground_goes_even_after_a_save),
        cmocka_unit_test(a_drive_ends_with_its_ticks_its_sender_and_its_wheels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
