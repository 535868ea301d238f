// Vehicles against closed forms, at several sizes and tick rates.
#include "tests/core/world/road_trials.h"

// ---- Suspension

static void stands_where_it_is_put_and_sleeps(void **state) {
    (void)state;
    const double sizes[] = {0.05, 1, 8};
    FOR_EACH(rate, RATES) FOR_EACH(size, sizes) {
        tum_vehicle_def wheels = car_wheels(*size);
        tum_body_def def = car(&wheels, *size);
        def.has_center_of_mass = true;
        def.center_of_mass = v3_scale((v3){0.1f, 0, -0.5f}, (float)*size);
        tum_world *world = road(*rate, 1);
        trial t = {world, add(world, def)};
        run_validated(world, (int)*rate);
        assert_true(now(t).asleep);
        assert_near(distance(now(t).position, def.position), 0, 1e-4 * *size);
        double weight = def.mass * GRAVITY;
        assert_near(load_on(t, FRONT_LEFT, FRONT_RIGHT) / weight, 0.5 + 0.5 / CAR_WHEELBASE, 1e-3);
        assert_near(load_on(t, FRONT_RIGHT, REAR_RIGHT) / weight, 0.5 + 0.1 / CAR_TRACK, 1e-3);
        assert_near(wheel_of(world, t.car, REAR_LEFT).compression, wheels.wheels[0].travel / 2, 1e-4 * *size);
        tum_world_destroy(world);
    }
}

// Successive peaks are a damped period apart, and each is exp(-2 pi zeta / sqrt(1 - zeta^2)) of the last.
static void bounces_at_its_frequency_and_damping(void **state) {
    (void)state;
    const double frequencies[] = {0.8, 1.5, 2.5};
    const double zeta = 0.05;
    FOR_EACH(rate, RATES) FOR_EACH(hertz, frequencies) {
        tum_vehicle_def wheels = car_wheels(1);
        FOR_EACH_WHEEL(wheel, &wheels) {
            wheel->hertz = (float)*hertz;
            wheel->damping_ratio = (float)zeta;
        }
        trial t = on_road(*rate, 1, &wheels, 1, 0);
        CONFIGURE(t.world, sleep, false);
        SET_BODY(t.world, t.car, velocity, (v3){0, 0.3f, 0});
        double time = 0;
        double speed = 0;
        for (int crossings = 0, tick = 0; crossings < 3; tick++) {
            tum_body_state before = now(t);
            run(t.world, 1);
            if (!tick || before.position.y >= CAR_HEIGHT || now(t).position.y < CAR_HEIGHT) continue;
            double share = (CAR_HEIGHT - before.position.y) / (now(t).position.y - before.position.y);
            time = (tick + share) / *rate;
            speed = before.velocity.y + share * (now(t).velocity.y - before.velocity.y);
            crossings++;
        }
        // The trapezium rule is slow by (omega dt)^2 / 12.
        double error = pow(2 * M_PI * *hertz / *rate, 2) / 12;
        assert_near(3 / time / (*hertz * sqrt(1 - zeta * zeta)), 1, error + 0.002);
        assert_near(-log(speed / 0.3) / (6 * M_PI), zeta, 0.1 * zeta);
        tum_world_destroy(t.world);
    }
}

static void sags_under_cargo_and_sleeps_with_it(void **state) {
    (void)state;
    tum_vehicle_def wheels = car_wheels(1);
    trial t = on_road(60, 1, &wheels, 1, 0);
    run(t.world, 60);
    tum_id crate = add(t.world, weighing(at(box(1, 1, 1), 0, 1.25, 0), 600));
    run_validated(t.world, 300);
    assert_near(CAR_HEIGHT - now(t).position.y, 600 / CAR_MASS * GRAVITY / pow(2 * M_PI * 1.5, 2), 0.003);
    assert_true(now(t).asleep && state_of(t.world, crate).asleep);
    discard(t.world, crate);
    run(t.world, 300);
    assert_near(now(t).position.y, CAR_HEIGHT, 0.002);
    tum_world_destroy(t.world);
}

static void settles_however_stiff(void **state) {
    (void)state;
    const double frequencies[] = {5, 30, 1000};
    FOR_EACH(rate, RATES) FOR_EACH(hertz, frequencies) {
        tum_vehicle_def wheels = car_wheels(1);
        FOR_EACH_WHEEL(wheel, &wheels) wheel->hertz = (float)*hertz;
        tum_world *world = road(*rate, 1);
        trial t = {world, add(world, turned(at(car(&wheels, 1), 0, 0.8, 0), (v3){0.05f, 0, 0.1f}))};
        drive(world, t.car, (tum_controls){.brake = 1});
        run_for(world, 3);
        assert_true(now(t).asleep);
        assert_near(now(t).position.y, CAR_HEIGHT, 0.002);
        tum_world_destroy(world);
    }
}

// ---- Engine and brakes

// Grip limits it at first. After that its kinetic energy grows at the engine's power, up to max_speed.
static void accelerates_by_grip_then_power(void **state) {
    (void)state;
    const double grips[] = {0.3, 1};
    FOR_EACH(rate, RATES) FOR_EACH(grip, grips) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.power = 60000;
        wheels.max_speed = 35;
        FOR_EACH_WHEEL(wheel, &wheels) wheel->rolling_resistance = 0;
        trial t = on_road(*rate, *grip, &wheels, 1, 0);
        drive(t.world, t.car, (tum_controls){.throttle = 1});
        run_for(t.world, 0.3);
        assert_near(speed_of(t) / (0.3 * *grip * GRAVITY), 1, 0.05);
        run_for(t.world, 7.7);
        double before = speed_of(t);
        run_for(t.world, 2);
        assert_near(CAR_MASS * (pow(speed_of(t), 2) - before * before) / 2 / 2, 60000, 300);
        run_for(t.world, 8);
        assert_near(speed_of(t), 35, 0.01);
        assert_near(wheel_of(t.world, t.car, REAR_LEFT).spin, 35 / CAR_WHEEL_RADIUS, 0.1);
        tum_world_destroy(t.world);
    }
}

// The load that moves to the front axle is m a h / wheelbase.
static void brakes_at_its_grip_and_dives(void **state) {
    (void)state;
    const double pedals[] = {0.4, 1};
    FOR_EACH(rate, RATES) FOR_EACH(pedal, pedals) {
        tum_vehicle_def wheels = car_wheels(1);
        trial t = on_road(*rate, 0.8, &wheels, 1, 30);
        drive(t.world, t.car, (tum_controls){.brake = (float)*pedal});
        run_for(t.world, 2);
        double slowing = fmin(*pedal * 0.8 + ROLLING_RESISTANCE, 0.8) * GRAVITY;
        assert_near(accelerate(t).z, slowing, 0.01);
        double transfer = CAR_MASS * slowing * CAR_HEIGHT / CAR_WHEELBASE;
        assert_near((load_on(t, FRONT_LEFT, FRONT_RIGHT) - CAR_MASS * GRAVITY / 2) / transfer, 1, 0.02);
        assert_near(wheel_of(t.world, t.car, FRONT_LEFT).spin * CAR_WHEEL_RADIUS, speed_of(t), 0.05);
        run_for(t.world, 10);
        assert_near(-now(t).position.z / (30 * 30 / (2 * slowing)), 1, 0.01);
        assert_true(now(t).asleep);
        tum_world_destroy(t.world);
    }
}

static void the_handbrake_locks_the_rear_and_swings_it_round(void **state) {
    (void)state;
    tum_vehicle_def wheels = car_wheels(1);
    trial t = on_road(60, 1, &wheels, 1, 15);
    drive(t.world, t.car, (tum_controls){.handbrake = 1});
    run_for(t.world, 1);
    // a = g (rear's share - a h / (g wheelbase)), and a little for the front's rolling.
    assert_near(accelerate(t).z, GRAVITY * 0.5 / (1 + CAR_HEIGHT / CAR_WHEELBASE), 0.15);
    assert_true(wheel_of(t.world, t.car, REAR_LEFT).spin == 0 && wheel_of(t.world, t.car, FRONT_LEFT).spin > 10);
    assert_near(wheel_of(t.world, t.car, REAR_LEFT).slip, speed_of(t), 0.05);
    drive(t.world, t.car, (tum_controls){.handbrake = 1, .steer = 1});
    run_for(t.world, 1.2);
    assert_true(sideslip(t) > 0.7);
    tum_world_destroy(t.world);
}

// ---- Cornering

static void turns_about_ackermanns_centre(void **state) {
    (void)state;
    const double sizes[] = {0.1, 1, 4};
    FOR_EACH(rate, RATES) FOR_EACH(size, sizes) {
        tum_vehicle_def wheels = car_wheels(*size);
        wheels.max_speed = (float)sqrt(*size);
        trial t = on_road(*rate, 1, &wheels, *size, 0);
        drive(t.world, t.car, (tum_controls){.throttle = 0.3f, .steer = -1});
        run_for(t.world, 4);
        double radius = CAR_WHEELBASE / tan(CAR_LOCK);
        assert_near(speed_of(t) / -now(t).angular_velocity.y / *size / hypot(radius, CAR_WHEELBASE / 2), 1, 0.02);
        assert_near(wheel_of(t.world, t.car, FRONT_RIGHT).angle, -atan(CAR_WHEELBASE / (radius - CAR_TRACK / 2)), 1e-4);
        assert_near(wheel_of(t.world, t.car, FRONT_LEFT).angle, -atan(CAR_WHEELBASE / (radius + CAR_TRACK / 2)), 1e-4);
        tum_world_destroy(t.world);
    }
}

// Steering is wound on slowly. It corners at nearly grip times g and no more, and m a h / track moves to the outside.
// Rolling takes the centre of mass outward too, by the moment of its weight over the springs' stiffness in roll.
static void corners_up_to_its_grip(void **state) {
    (void)state;
    const double grips[] = {0.3, 1};
    FOR_EACH(rate, RATES) FOR_EACH(grip, grips) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.max_speed = 25;
        trial t = on_road(*rate, *grip, &wheels, 1, 25);
        double lean = GRAVITY * CAR_HEIGHT / pow(2 * M_PI * 1.5 * CAR_TRACK / 2, 2);
        double most = 0;
        for (int tick = 0; tick < 12 * *rate; tick++) {
            drive(t.world, t.car, (tum_controls){.throttle = 0.3f, .steer = (float)(0.015 * *grip * tick / *rate)});
            v3 acceleration = accelerate(t);
            double sideways = -quat_unrotate(now(t).rotation, (v3){acceleration.x, 0, acceleration.z}).x;
            most = fmax(most, sideways);
            if (tick != 4 * *rate) continue;
            double transfer = CAR_MASS * sideways * CAR_HEIGHT / CAR_TRACK / (1 - lean);
            assert_near((load_on(t, FRONT_RIGHT, REAR_RIGHT) - CAR_MASS * GRAVITY / 2) / transfer, 1, 0.03);
        }
        assert_near(most / (*grip * GRAVITY), 0.98, 0.02);
        assert_true(sideslip(t) < 0.1);
        tum_world_destroy(t.world);
    }
}

// Whatever keys are held, and whichever wheels are driven, it uses no more than its grip and doesn't spin.
static void shares_its_grip_and_keeps_its_tail_in(void **state) {
    (void)state;
    uint64_t seed = 1;
    const double speeds[] = {10, 30, 80};
    const double grips[] = {0.3, 1};
    FOR_EACH(rate, RATES) FOR_EACH(speed, speeds) FOR_EACH(grip, grips) for (int driven = 1; driven <= 3; driven++) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.power = 400000;
        wheels.max_speed = (float)*speed;
        for (int i = 0; i < CAR_WHEELS; i++) wheels.wheels[i].drive = driven >> i / 2 & 1;
        trial t = on_road(*rate, *grip, &wheels, 1, *speed);
        double worst = 0;
        for (int press = 0; press < 16; press++) {
            int pedal = (int)random_below(&seed, 4);
            float steer = (float)random_below(&seed, 5) / 2 - 1;
            drive(t.world, t.car,
                  (tum_controls){.throttle = pedal > 1,
                                 .brake = pedal ? 0 : random_between(&seed, 0, 1),
                                 .steer = steer * fabsf(steer) * fabsf(steer)});
            for (int left = (int)(random_between(&seed, 0.2f, 1.2f) * *rate); left > 0; left--) {
                v3 acceleration = accelerate(t);
                assert_true(hypotf(acceleration.x, acceleration.z) <= 1.001 * *grip * (GRAVITY + acceleration.y));
                if (speed_of(t) > 9) worst = fmax(worst, sideslip(t));
            }
        }
        assert_near(worst, 0, 0.2);
        assert_true(uprightness(t) > 0.98);
        tum_world_destroy(t.world);
    }
}

static void runs_straight_after_a_knock_at_any_speed(void **state) {
    (void)state;
    const double speeds[] = {-40, 0.5, 5, 40, 80};
    FOR_EACH(rate, RATES) FOR_EACH(speed, speeds) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.max_speed = (float)fabs(*speed);
        trial t = on_road(*rate, 1, &wheels, 1, *speed);
        drive(t.world, t.car, (tum_controls){.throttle = *speed > 0 ? 1 : -1});
        run_for(t.world, 5);
        assert_near(now(t).position.x, 0, 0.01);
        push(t.world,
             (tum_push){.type = TUM_PUSH_IMPULSE, .body = t.car, .linear = {600, 0, 0}, .angular = {200, 400, 200}});
        run_for(t.world, 4);
        assert_near(v3_length(now(t).angular_velocity), 0, 1e-3);
        assert_near(now(t).position.y, CAR_HEIGHT, 1e-3);
        assert_near(speed_of(t), fabs(*speed), 0.01);
        tum_world_destroy(t.world);
    }
}

// ---- Hills

static void parks_on_a_hill_and_rolls_when_released(void **state) {
    (void)state;
    const double slopes[] = {5, 20, 35};
    FOR_EACH(rate, RATES) FOR_EACH(slope, slopes) for (int heading = 0; heading < 3; heading++) {
        tum_vehicle_def wheels = car_wheels(1);
        tum_world *world = road(*rate, 1);
        CONFIGURE(world, sleep, false);
        tilt(world, *slope);
        trial t = {world, add(world, turned(car(&wheels, 1), (v3){0, (float)(heading * M_PI / 4), 0}))};
        drive(world, t.car, (tum_controls){.brake = 1});
        run_for(world, 4);
        dv3 parked = now(t).position;
        run_for(world, 5);
        assert_near(distance(now(t).position, parked), 0, 1e-4);
        CONFIGURE(world, sleep, true);
        run_for(world, 1);
        assert_true(now(t).asleep);
        if (heading == 2) {
            drive(world, t.car, (tum_controls){0});
            run_for(world, 2);
            double angle = *slope * M_PI / 180;
            assert_near(accelerate(t).x, GRAVITY * (sin(angle) - ROLLING_RESISTANCE * cos(angle)), 0.01);
        }
        tum_world_destroy(world);
    }
}

static tum_id hitch_trailer(tum_world *world, tum_id tractor) {
    tum_vehicle_def axle = tum_default_vehicle();
    axle.wheel_count = 2;
    for (int i = 0; i < 2; i++) axle.wheels[i] = tum_default_wheel((v3){i ? 0.8f : -0.8f, -0.15f, 0.3f}, 0.35f);
    tum_body_def def = weighing(at(box(1.6, 0.4, 3), 0, CAR_HEIGHT, 4.5), 800);
    def.vehicle = &axle;
    tum_id trailer = add(world, def);
    add_ball_joint(world, trailer, tractor, (dv3){0, CAR_HEIGHT, 2.1});
    return trailer;
}

static void holds_and_tows_a_trailer_on_a_hill(void **state) {
    (void)state;
    FOR_EACH(rate, RATES) {
        tum_vehicle_def wheels = car_wheels(1);
        wheels.max_speed = 15;
        trial t = on_road(*rate, 1, &wheels, 1, 0);
        CONFIGURE(t.world, sleep, false);
        set_gravity(t.world, (v3){0, -9.5f, 2.5f});
        tum_id trailer = hitch_trailer(t.world, t.car);
        drive(t.world, t.car, (tum_controls){.brake = 1});
        run_for(t.world, 5);
        dv3 parked = now(t).position;
        run_for(t.world, 10);
        assert_near(distance(now(t).position, parked), 0, 2.5e-3);
        drive(t.world, t.car, (tum_controls){.throttle = 1});
        run_for(t.world, 20);
        assert_near(state_of(t.world, trailer).velocity.z, -15, 0.3);
        assert_near(v3_length(state_of(t.world, trailer).angular_velocity), 0, 0.01);
        tum_world_destroy(t.world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stands_where_it_is_put_and_sleeps),
        cmocka_unit_test(bounces_at_its_frequency_and_damping),
        cmocka_unit_test(sags_under_cargo_and_sleeps_with_it),
        cmocka_unit_test(settles_however_stiff),
        cmocka_unit_test(accelerates_by_grip_then_power),
        cmocka_unit_test(brakes_at_its_grip_and_dives),
        cmocka_unit_test(the_handbrake_locks_the_rear_and_swings_it_round),
        cmocka_unit_test(turns_about_ackermanns_centre),
        cmocka_unit_test(corners_up_to_its_grip),
        cmocka_unit_test(shares_its_grip_and_keeps_its_tail_in),
        cmocka_unit_test(runs_straight_after_a_knock_at_any_speed),
        cmocka_unit_test(parks_on_a_hill_and_rolls_when_released),
        cmocka_unit_test(holds_and_tows_a_trailer_on_a_hill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
