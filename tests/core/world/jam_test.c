// Dynamic bodies that kinematic ones and motors wedge, crush and grip, and heavy pushes that must not be taken for
// that.
#include "tests/core/world/trials.h"

static const v3 NONE = {0, 0, 0};

static tum_body_def prop(uint32_t kind, double size) {
    return ONE_OF(kind % 3, box(0.8 * size, 0.6 * size, size), ball(0.45 * size), capsule(0.25 * size, 1.2 * size));
}

static float speed_of(const tum_world *world, tum_id id) { return v3_length(state_of(world, id).velocity); }

typedef enum { KINEMATIC, BY_A_MOTOR, BY_A_KINEMATIC_HUB, DRIVES } drive;

// Returns the last body that it has made.
static tum_id add_paddle(tum_world *world, drive how, double size, float spin) {
    dv3 middle = {0, 0.55 * size, 0};
    tum_body_def def = moving(at(box(10 * size, size, 0.4 * size), 0, middle.y, 0), NONE, (v3){0, spin, 0});
    if (how == KINEMATIC) return add(world, kinematic(def));

    def.density = 100;
    tum_joint_def joint = {.type = TUM_HINGE, .a = add(world, def), .has_anchor = true, .anchor = middle};
    if (how == BY_A_MOTOR) {
        joint.has_axis = true;
        joint.axis = (v3){0, 1, 0};
        joint.options = (tum_joint_options){.has_motor = true, .motor_speed = spin, .motor_max_force = TUM_MAX_FORCE};
    } else {
        joint.type = TUM_FIXED;
        joint.b = add(world, kinematic(moving(at(ball(0.1 * size), 0, 30 * size, 0), NONE, (v3){0, spin, 0})));
    }
    add_joint(world, joint);
    return joint.b ? joint.b : joint.a;
}

// The paddle's tip passes a wall with room for one prop, and sweeps many into that gap. A light prop that a heavy one
// strikes may leave at twice the tip's speed, and one that is squeezed out of a wedge at a few times.
static void a_paddle_throws_nothing_out_of_a_room(void **state) {
    (void)state;
    enum { TRIALS = 6 * DRIVES, STRIDE = IS_SANITIZED ? 6 : 1 };
    double mean = 0; // of each trial's greatest speed, over the tip's
    for (uint64_t trial = 0; trial < TRIALS; trial += STRIDE) {
        const double rates[] = {60, 60, 30, 240}, sizes[] = {1, 0.2, 3};
        const float densities[] = {50, 400, 2500};
        uint64_t seed = trial;
        double rate = rates[trial % 4], size = sizes[trial % 3];
        float spin = 0.8f / sqrtf((float)size);
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, rate);
        add_ground(world, 0.5f);
        for (int side = -1; side <= 1; side += 2) {
            add(world, fixed(at(box(size, 40 * size, 14 * size), side * 6.5 * size, 20 * size, 0)));
            add(world, fixed(at(box(14 * size, 40 * size, size), 0, 20 * size, side * 6.5 * size)));
        }
        tum_id first = add_paddle(world, (drive)(trial / 6), size, spin) + 1;
        enum { ROW = 7, PROPS = ROW * ROW };
        for (int i = 0; i < PROPS; i++) {
            int x = i % ROW - ROW / 2, z = i / ROW - ROW / 2;
            tum_body_def def = at(prop(random_below(&seed, 3), size), 1.5 * x * size, 2 * size, 1.5 * z * size);
            def.density = densities[random_below(&seed, 3)];
            def.restitution = 0.2f;
            add(world, def);
        }

        float fastest = 0;
        for (int tick = 0; tick < 10 / spin * rate; tick++) {
            run(world, 1);
            for (tum_id id = first; id < first + PROPS; id++) {
                dv3 place = state_of(world, id).position;
                assert_true(place.y > 0 && fmax(fabs(place.x), fabs(place.z)) < 6 * size);
                fastest = f_max(fastest, speed_of(world, id));
            }
        }
        double tip_speed = spin * 5 * size;
        assert_true(fastest > tip_speed && fastest < 8 * tip_speed);
        mean += fastest / tip_speed * STRIDE / TRIALS;
        tum_world_destroy(world);
    }
    assert_true(mean < 4);
}

// It goes 0.4 m into a row of bodies against a thin wall, waits, and draws back. A row of balls buckles, and so
// squeezes one out sideways, at the press's speed over the sine of a small angle.
static void a_press_neither_throws_nor_pushes_through_a_wall(void **state) {
    (void)state;
    for (uint32_t trial = 0; trial < 36; trial++) {
        const double rates[] = {60, 30, 240};
        const float speeds[] = {0.2f, 1, 5};
        double rate = rates[trial / 3 % 3];
        float speed = speeds[trial % 3];
        int count = trial / 9 % 2 ? 3 : 1;
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, rate);
        add_ground(world, 0.5f);
        add(world, fixed(at(box(0.05, 20, 40), 0.025, 10, 0)));
        tum_id press = add(world, kinematic(at(box(4, 20, 40), -2.5 - count, 10, 0)));
        for (int i = 0; i < count; i++)
            add(world,
                weighing(at(trial < 18 ? box(1, 1, 1) : ball(0.5), -0.5 - i, 0.5, 0.02 * i), i == 2 ? 2000 : 20));

        float fastest = 0;
        double deepest = -INFINITY;
        for (int way = 1; way >= -1; way--) {
            SET_BODY(world, press, velocity, (v3){(float)way * speed, 0, 0});
            for (int tick = 0; tick < (way ? 0.9 / speed : 1.5) * rate; tick++) {
                run(world, 1);
                for (int i = 1; i <= count; i++) {
                    fastest = f_max(fastest, speed_of(world, press + i));
                    deepest = fmax(deepest, state_of(world, press + i).position.x + 0.5);
                }
            }
        }
        bool buckles = trial >= 18 && count > 1;
        assert_true(fastest < (buckles ? 12 * speed + 4 : 1.1f * speed + 1));
        assert_true(deepest > 0 && deepest < 0.2);
        run_for(world, 1);
        assert_true(state_of(world, press + 1).position.x < -0.49);
        tum_world_destroy(world);
    }
}

// Two jaws close on a crate by a tenth of its width, lift it, and shake it at 5 g.
static void jaws_hold_what_they_squeeze(void **state) {
    (void)state;
    for (int trial = 0; trial < 6; trial++) {
        const double sizes[] = {1, 0.05, 4};
        double size = sizes[trial % 3];
        int rate = trial < 3 ? 60 : 240;
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, rate);
        add_ground(world, 0.5f);
        tum_id crate = add(world, at(box(size, size, size), 0, size / 2, 0));
        tum_id jaws[2];
        for (int i = 0; i < 2; i++)
            jaws[i] = add(world, kinematic(at(box(size, size, size), (2 * i - 1) * size, size / 2, 0)));
        for (int tick = 0; tick < 12 * rate; tick++) {
            double t = (double)tick / rate;
            float closing = t < 1 ? 0.05f * (float)size : 0;
            float rising = t < 1 ? 0 : t < 2 ? (float)(size * (t - 1)) : t < 3 ? (float)(size * (3 - t)) : 0;
            float shaking = t > 10 ? (float)(5 * GRAVITY / (6 * M_PI) * sin(6 * M_PI * t)) : 0;
            for (int i = 0; i < 2; i++)
                SET_BODY(world, jaws[i], velocity, (v3){(float)(1 - 2 * i) * closing, rising, shaking});
            run(world, 1);
            dv3 held = state_of(world, jaws[0]).position;
            dv3 place = state_of(world, crate).position;
            double slip = hypot(place.y - held.y, place.z - held.z);
            assert_near(place.x, 0, 0.02 * size); // each jaw is 5% deep, and nothing decides how they share that
            // The jaws' velocity changes in steps, and the crate may lag by one of those for a tick.
            assert_near(slip, 0, 0.01 * size + (t > 10 ? 5 * GRAVITY / (rate * rate) : 0));
        }
        tum_world_destroy(world);
    }
}

// The load is twenty times the weight, but all of it goes to accelerate them.
static void a_lift_at_twenty_g_carries_a_heavy_crate_on_a_light_one(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id lift = add(world, kinematic(at(box(4, 1, 4), 0, -0.5, 0)));
    add(world, weighing(at(box(1, 1, 1), 0, 0.5, 0), 10));
    tum_id top = add(world, weighing(at(box(1, 1, 1), 0, 1.5, 0), 1000));
    run(world, 20);
    for (int tick = 1; tick <= 60; tick++) {
        SET_BODY(world, lift, velocity, (v3){0, (float)(20 * GRAVITY * tick / 60), 0});
        run(world, 1);
        double sunk = state_of(world, lift).position.y + 2 - state_of(world, top).position.y;
        assert_near(sunk, 0, tick < 30 ? 0.2 : 0.05);
    }
    tum_world_destroy(world);
}

// Two tines, one under a beam and one over its end, carry a load that is far out along it. Each bears several times the
// weight, and they cancel, as in a jam.
static void tines_lift_a_cantilever(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id tines[2] = {add(world, kinematic(at(box(0.2, 0.2, 2), 0.5, -0.2, 0))),
                       add(world, kinematic(at(box(0.2, 0.2, 2), 0, 0.2, 0)))};
    add(world, weighing(at(box(4, 0.2, 1), 1.8, 0, 0), 200));
    tum_id load = add(world, weighing(at(box(0.6, 0.6, 0.6), 3.4, 0.4, 0), 300));
    run_for(world, 2);
    double start = state_of(world, load).position.y;
    for (int i = 0; i < 2; i++) SET_BODY(world, tines[i], velocity, (v3){0, 0.5f, 0});
    run_for(world, 4);
    assert_near(start, 0.4, 0.1);
    assert_near(state_of(world, load).position.y - start, 2, 0.05);
    tum_world_destroy(world);
}

// The push is five times the load's weight, and the fulcrum cancels it.
static void a_ram_works_a_crowbar(void **state) {
    (void)state;
    tum_world *world = earth();
    add(world, fixed(at(box(0.1, 0.2, 2), 0, -0.2, 0)));
    tum_id ram = add(world, kinematic(at(box(0.1, 0.2, 2), -0.7, 0.2, 0)));
    add(world, weighing(at(box(5, 0.2, 1), 1.5, 0, 0), 200));
    tum_id load = add(world, weighing(at(box(0.6, 0.6, 0.6), 3.5, 0.4, 0), 1000));
    run_for(world, 2);
    double start = state_of(world, load).position.y;
    SET_BODY(world, ram, velocity, (v3){0, -0.05f, 0});
    run_for(world, 2);
    assert_near(state_of(world, load).position.y - start, 0.1 * 3.55 / 0.6, 0.08); // by the arms from their edges
    tum_world_destroy(world);
}

// The brake holds a hundred times the sledge's weight.
static void a_ram_forces_a_braked_slider(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id sledge = add(world, weighing(box(1, 1, 1), 10));
    add_joint(world, (tum_joint_def){.type = TUM_SLIDER,
                                     .a = sledge,
                                     .has_anchor = true,
                                     .has_axis = true,
                                     .axis = {1, 0, 0},
                                     .options = {.has_motor = true, .motor_max_force = 1000 * GRAVITY}});
    add(world, kinematic(moving(at(box(1, 1, 1), -1, 0, 0), (v3){1, 0, 0}, NONE)));
    run(world, 120);
    assert_near(state_of(world, sledge).position.x, 2, 0.1);
    tum_world_destroy(world);
}

// A crate is made too wide for the gap between two walls, or for the slot of a free channel. Nothing presses on it.
static void an_overlap_that_cannot_end_gives_a_bounded_load(void **state) {
    (void)state;
    for (int has_channel = 0; has_channel < 2; has_channel++) {
        tum_world *world = restless_earth();
        add_ground(world, 0.5f);
        tum_id crate = add(world, weighing(at(box(1, 1, 1), 0, 0.5, 0), 100));
        tum_id sides[2];
        for (int i = 0; i < 2; i++) {
            tum_body_def def = weighing(at(box(1, 1, 1), i ? 0.9 : -0.9, 0.5, 0), 100);
            sides[i] = add(world, has_channel ? def : fixed(def));
        }
        if (has_channel) add_joint(world, (tum_joint_def){.type = TUM_FIXED, .a = sides[0], .b = sides[1]});
        run_for(world, 3);
        v3 force;
        assert_true(tum_body_contact_force(world, sides[1], &force));
        assert_true(force.x > 100 * GRAVITY && force.x < 60 * 100 * GRAVITY);
        assert_near(speed_of(world, crate), 0, 0.01);
        tum_world_destroy(world);
    }
}

// Enough bodies to be split among threads are crushed in a bin, by a lid that turns as it comes down.
static tum_world *crushed_heap(const tum_world_config *config) {
    enum { SIDE = 20, LAYERS = 3 };
    uint64_t seed = 1;
    tum_world *world = tum_world_create(config);
    add_ground(world, 0.5f);
    for (int side = -1; side <= 1; side += 2) {
        add(world, fixed(at(box(1, 9, 30), side * 10.5, 0, 0)));
        add(world, fixed(at(box(30, 9, 1), 0, 0, side * 10.5)));
    }
    add(world, kinematic(moving(at(box(40, 1, 40), 0, LAYERS + 0.5, 0), (v3){0, -2, 0}, (v3){0, 0.01f, 0})));
    for (int i = 0; i < SIDE * SIDE * LAYERS; i++) {
        int x = i % SIDE, y = i / (SIDE * SIDE), z = i / SIDE % SIDE;
        tum_body_def def = ONE_OF(random_below(&seed, 2), box(1, 1, 1), ball(0.5));
        add(world, weighing(at(def, x - 9.5, y + 0.5, z - 9.5), random_below(&seed, 2) ? 10 : 300));
    }
    return world;
}

static void a_jam_is_the_same_on_any_machine_and_after_a_save(void **state) {
    (void)state;
    tum_world_config plain = tum_default_world_config(), varied = plain;
    plain.simd = TUM_SIMD_BASELINE;
    varied.pool = tum_pool_create(3);
    tum_world *first = crushed_heap(&plain), *second = crushed_heap(&varied);
    for (int tick = 0; tick < 16; tick++) {
        run(first, 1);
        run(second, 1);
        if (tick % 5 == 4) second = reloaded(second, &varied);
        assert_true(tum_world_hash(first) == tum_world_hash(second));
    }
    tum_world_destroy(first);
    tum_world_destroy(second);
    tum_pool_destroy(varied.pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_paddle_throws_nothing_out_of_a_room),
        cmocka_unit_test(a_press_neither_throws_nor_pushes_through_a_wall),
        cmocka_unit_test(jaws_hold_what_they_squeeze),
        cmocka_unit_test(a_lift_at_twenty_g_carries_a_heavy_crate_on_a_light_one),
        cmocka_unit_test(tines_lift_a_cantilever),
        cmocka_unit_test(a_ram_works_a_crowbar),
        cmocka_unit_test(a_ram_forces_a_braked_slider),
        cmocka_unit_test(an_overlap_that_cannot_end_gives_a_bounded_load),
        cmocka_unit_test(a_jam_is_the_same_on_any_machine_and_after_a_save),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
