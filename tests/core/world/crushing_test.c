// Characters of several sizes among lifts, presses and moving walls, at tick rates from 30 to 1,000 Hz.
#include <stdlib.h>

#include "tests/core/world/scenery.h"

static const v3 STILL = {0, 0, 0};

typedef struct {
    tum_world *world;
    double rate, size, speed; // the size is 1 for a person
    double radius, half;      // of its height
    double skin;              // more than the gap that it keeps
    double thickness;         // of slabs
    bool of_meshes;
    uint64_t seed;
} scene;

enum { TRIALS = 24 };

static scene begin(uint64_t trial) {
    const double rates[] = {30, 60, 240, 1000};
    const double sizes[] = {1, 0.2, 3};
    scene s = {.world = earth(), .rate = rates[trial % 4], .size = sizes[trial / 4 % 3], .seed = trial};
    s.speed = s.size * pow(10, random_between(&s.seed, 0, 1.7f));
    s.radius = 0.3 * s.size;
    s.half = 0.9 * s.size;
    s.skin = 0.007 * fmax(s.size, 1);
    s.thickness = s.size * (random_below(&s.seed, 2) ? 0.05 : 2.5);
    s.of_meshes = random_below(&s.seed, 3) == 0;
    CONFIGURE(s.world, tick_rate, s.rate);
    return s;
}

static tum_id add_character(const scene *s, double x, double feet) {
    tum_body_def def = at(capsule(s->radius, 2 * s->half), x, feet + s->half, 0);
    def.motion = TUM_CHARACTER;
    def.step_height = (float)s->radius;
    return add(s->world, def);
}

static tum_body_def box_mesh(dv3 size) {
    static const uint32_t CORNERS[] = {1, 3, 7, 1, 7, 5, 0, 4, 6, 0, 6, 2, 4, 5, 7, 4, 7, 6,
                                       0, 2, 3, 0, 3, 1, 0, 1, 5, 0, 5, 4, 2, 6, 7, 2, 7, 3};
    dv3 points[8];
    for (int i = 0; i < 8; i++)
        points[i] = (dv3){(i & 1 ? 0.5 : -0.5) * size.x, (i & 2 ? 0.5 : -0.5) * size.y, (i & 4 ? 0.5 : -0.5) * size.z};
    return shaped((tum_shape_def){
        .type = TUM_MESH, .points = points, .point_count = 8, .triangles = CORNERS, .triangle_count = 12});
}

// A wide slab with a face at `face` along x or y, which looks the way of `side`'s sign.
static tum_id add_slab(const scene *s, tum_motion motion, char axis, double face, int side) {
    double wide = 30 * s->size;
    double middle = face - side * s->thickness / 2;
    dv3 size = axis == 'x' ? (dv3){s->thickness, wide, wide} : (dv3){wide, s->thickness, wide};
    tum_body_def def = s->of_meshes ? box_mesh(size) : box(size.x, size.y, size.z);
    def.motion = motion;
    return add(s->world, axis == 'x' ? at(def, middle, 0, 0) : at(def, 0, middle, 0));
}

static void walk(const scene *s, tum_id id, v3 velocity, float jump) {
    push(s->world, (tum_push){.type = TUM_PUSH_WALK, .body = id, .linear = velocity, .jump = jump});
}

// Sets the velocity that takes a body `by` that far at about the scene's speed, and returns how many ticks that takes.
static int drive(const scene *s, tum_id id, v3 by) {
    int ticks = (int)ceil(v3_length(by) / s->speed * s->rate);
    SET_BODY(s->world, id, velocity, v3_scale(by, (float)(s->rate / ticks)));
    return ticks;
}

static dv3 place_of(const scene *s, tum_id id) { return state_of(s->world, id).position; }

static bool is_grounded(const scene *s, tum_id id) {
    tum_body_facts facts;
    assert_true(tum_body_examine(s->world, id, &facts));
    return facts.grounded;
}

static void lands_on_a_rising_lift_without_sinking(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        scene s = begin(trial);
        tum_id lift = add_slab(&s, TUM_KINEMATIC, 'y', 0, 1);
        if (trial % 5 == 0 && !s.of_meshes) {
            SET_BODY(s.world, lift, gravity_scale, 0);
            SET_BODY(s.world, lift, mass, 1e7);
            SET_BODY(s.world, lift, motion, TUM_DYNAMIC);
        }
        SET_BODY(s.world, lift, velocity, (v3){0, (float)s.speed, 0});
        tum_id me = add_character(&s, 0, s.size * random_between(&s.seed, 0.2f, 3));
        double gap = 0;
        for (int tick = 0; tick < 1.5 * s.rate; tick++) {
            run(s.world, 1);
            gap = place_of(&s, me).y - s.half - place_of(&s, lift).y - s.thickness / 2;
            if (gap < -1e-4) fail_msg("trial %d: %g m deep at tick %d", (int)trial, -gap, tick);
        }
        assert_near(gap, 0, s.skin);
        assert_true(is_grounded(&s, me));
        tum_world_destroy(s.world);
    }
}

static void stays_ahead_of_a_wall_at_any_speed(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        scene s = begin(trial);
        add_slab(&s, TUM_STATIC, 'y', 0, 1);
        tum_id wall = add_slab(&s, TUM_KINEMATIC, 'x', -3 * s.size, 1);
        tum_id me = add_character(&s, 0, 0);
        run_for(s.world, 0.7);
        assert_true(state_of(s.world, me).asleep);
        if (trial % 3 == 0) walk(&s, me, (v3){(float)(-3 * s.size), 0, 0}, trial % 2 ? 3 : 0);
        double gap = 0;
        for (int ticks = drive(&s, wall, (v3){(float)(5 * s.size), 0, 0}); ticks > 0; ticks--) {
            run(s.world, 1);
            gap = place_of(&s, me).x - s.radius - place_of(&s, wall).x - s.thickness / 2;
            if (gap < -1e-4) fail_msg("trial %d: %g m deep", (int)trial, -gap);
        }
        assert_near(gap, 0, s.skin);
        tum_world_destroy(s.world);
    }
}

// The press closes, waits while the character struggles or sleeps, and opens again.
static void crush(scene *s, tum_id me, tum_id press, v3 stroke, dv3 caught) {
    const bool struggles = random_below(&s->seed, 2);
    run(s->world, drive(s, press, stroke));
    SET_BODY(s->world, press, velocity, STILL);
    if (struggles) walk(s, me, stroke.x != 0 ? (v3){-2, 0, 0} : STILL, stroke.x != 0 ? 0 : 4);
    for (int tick = 0; tick < 0.6 * s->rate; tick++) {
        run(s->world, 1);
        assert_near(distance(place_of(s, me), caught), 0, 2 * s->skin);
        if (tick == 2) s->world = reloaded(s->world, NULL);
    }
    walk(s, me, STILL, 0);
    run(s->world, drive(s, press, v3_neg(stroke)));
    SET_BODY(s->world, press, velocity, STILL);
    run_for(s->world, sqrt(s->size));
}

static double any_share(scene *s) { return random_below(&s->seed, 4) ? random_between(&s->seed, 0.02f, 0.95f) : 0; }

static void stays_on_the_floor_under_a_press(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        scene s = begin(trial);
        add_slab(&s, trial % 5 ? TUM_STATIC : TUM_KINEMATIC, 'y', 0, 1);
        tum_id press = add_slab(&s, TUM_KINEMATIC, 'y', 3 * s.half, -1);
        tum_id me = add_character(&s, 0, 0);
        crush(&s, me, press, (v3){0, (float)(s.half * (2 * any_share(&s) - 3)), 0}, (dv3){0, s.half, 0});
        assert_near(distance(place_of(&s, me), (dv3){0, s.half, 0}), 0, s.skin);
        assert_true(is_grounded(&s, me));
        tum_world_destroy(s.world);
    }
}

static void stays_between_a_press_and_a_wall(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        scene s = begin(trial);
        add_slab(&s, TUM_STATIC, 'y', 0, 1);
        add_slab(&s, trial % 5 ? TUM_STATIC : TUM_KINEMATIC, 'x', 0, -1);
        tum_id press = add_slab(&s, TUM_KINEMATIC, 'x', -6 * s.radius, 1);
        tum_id me = add_character(&s, -3 * s.radius, 0);
        dv3 caught = {-s.radius, s.half, 0};
        crush(&s, me, press, (v3){(float)(s.radius * (6 - 2 * any_share(&s))), 0, 0}, caught);
        assert_near(distance(place_of(&s, me), caught), 0, 2 * s.skin);
        tum_world_destroy(s.world);
    }
}

static void stays_between_a_lift_and_a_ceiling(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        scene s = begin(trial);
        add_slab(&s, TUM_STATIC, 'y', 3 * s.half, -1);
        tum_id lift = add_slab(&s, TUM_KINEMATIC, 'y', 0, 1);
        tum_id me = add_character(&s, 0, 0);
        crush(&s, me, lift, (v3){0, (float)(s.half * (3 - 2 * any_share(&s))), 0}, (dv3){0, 2 * s.half, 0});
        assert_near(distance(place_of(&s, me), (dv3){0, s.half, 0}), 0, s.skin);
        tum_world_destroy(s.world);
    }
}

static void stays_between_two_doors(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        scene s = begin(trial);
        add_slab(&s, TUM_STATIC, 'y', 0, 1);
        tum_id me = add_character(&s, s.radius * random_between(&s.seed, -2, 2), 0);
        tum_id left = add_slab(&s, TUM_KINEMATIC, 'x', -4 * s.radius, 1);
        tum_id right = add_slab(&s, TUM_KINEMATIC, 'x', 4 * s.radius, -1);
        float stroke = (float)(s.radius * (4 - any_share(&s)));
        for (int way = 1; way >= -1; way -= 2) {
            drive(&s, left, (v3){(float)way * stroke, 0, 0});
            run(s.world, drive(&s, right, (v3){(float)-way * stroke, 0, 0}));
            assert_near(place_of(&s, me).x, 0, s.radius + s.skin);
            assert_near(place_of(&s, me).y, s.half, s.skin);
        }
        tum_world_destroy(s.world);
    }
}

// Here it is placed a little further in each tick, and has no velocity.
static void stays_under_a_press_that_is_teleported_down(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 8; trial++) {
        scene s = begin(1);
        s.thickness = 0.2;
        s.of_meshes = trial & 1;
        int steps = trial & 2 ? 40 : 5;
        add_slab(&s, TUM_STATIC, 'y', 0, 1);
        tum_id press = add_slab(&s, trial & 4 ? TUM_STATIC : TUM_KINEMATIC, 'y', 2, -1);
        tum_id me = add_character(&s, 0, 0);
        for (int step = -steps; step <= steps; step++) {
            SET_BODY(s.world, press, position, (dv3){0, 0.1 + 2.0 * abs(step) / steps, 0});
            run(s.world, 1);
            assert_near(distance(place_of(&s, me), (dv3){0, 0.9, 0}), 0, s.skin);
        }
        tum_world_destroy(s.world);
    }
}

// The room's floor, low ceiling and walls are all one body.
static void keeps_to_a_room_that_is_too_low_for_it(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 8; trial++) {
        scene s = begin(trial % 4);
        tum_body_def room = at(box_mesh((dv3){4, 1.7, 4}), 0, 0.85, 0);
        add(s.world, trial < 4 ? fixed(room) : kinematic(room));
        tum_id me = add_character(&s, 0, 0.005);
        walk(&s, me, (v3){3, 0, 0}, 0);
        run_for(s.world, 1);
        assert_near(place_of(&s, me).x, 1.7, s.skin);
        assert_near(place_of(&s, me).y, 0.9, 2 * s.skin);
        tum_world_destroy(s.world);
    }
}

static void walks_out_from_under_a_press(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 4; trial++) {
        scene s = begin(trial);
        add_ground(s.world, 0.6f);
        tum_id press = add(s.world, kinematic(at(box(2, 0.2, 2), 0, 2.1, 0)));
        tum_id me = add_character(&s, 0, 0);
        run(s.world, drive(&s, press, (v3){0, -1.4f, 0}));
        SET_BODY(s.world, press, velocity, STILL);
        walk(&s, me, (v3){2, 0, 0}, 0);
        run_for(s.world, 1);
        assert_near(distance(place_of(&s, me), (dv3){2, 0.9, 0}), 0, 0.01);
        // From outside, it is a wall again.
        walk(&s, me, (v3){-2, 0, 0}, 0);
        run_for(s.world, 1);
        assert_near(distance(place_of(&s, me), (dv3){1.3, 0.9, 0}), 0, 0.01);
        tum_world_destroy(s.world);
    }
}

// A face at 45 degrees comes down by 1 m after it touches, so it moves the character 1 m.
static void is_squeezed_out_of_a_wedge(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 4; trial++) {
        scene s = begin(trial);
        add_ground(s.world, 0.6f);
        double touching = 1.5 + (0.3 + 0.1) * M_SQRT2;
        tum_id press =
            add(s.world, kinematic(turned(at(box(20, 0.2, 4), 0, touching + 0.5, 0), (v3){0, 0, (float)M_PI_4})));
        tum_id me = add_character(&s, 0, 0);
        run(s.world, drive(&s, press, (v3){0, -1.5f, 0}));
        assert_near(distance(place_of(&s, me), (dv3){1, 0.9, 0}), 0, 0.02);
        tum_world_destroy(s.world);
    }
}

static void is_swept_ahead_of_a_turning_paddle(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 12; trial++) {
        scene s = begin(trial % 4);
        const float spins[] = {0.5f, 3, 12};
        float spin = spins[trial / 4];
        add_ground(s.world, 0.6f);
        tum_id paddle = add(s.world, kinematic(moving(at(box(12, 3, 0.05), 0, 1.5, 0), STILL, (v3){0, -spin, 0})));
        tum_id me = add_character(&s, 2, 0);
        SET_BODY(s.world, me, position, (dv3){2, 0.9, 0.6});
        for (int tick = 0; tick < 1.5 / spin * s.rate; tick++) {
            run(s.world, 1);
            v3 seen = quat_unrotate(state_of(s.world, paddle).rotation, v3_from(place_of(&s, me)));
            if (seen.z < 0.325f - 0.01f) fail_msg("trial %d: %g m deep", (int)trial, 0.325 - seen.z);
        }
        tum_world_destroy(s.world);
    }
}

static void a_row_of_characters_stays_between_a_press_and_a_wall(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 12; trial++) {
        scene s = begin(trial);
        add_slab(&s, TUM_STATIC, 'y', 0, 1);
        add_slab(&s, TUM_STATIC, 'x', 0, -1);
        tum_id press = add_slab(&s, TUM_KINEMATIC, 'x', -12 * s.radius, 1);
        for (int i = 0; i < 4; i++) add_character(&s, -(1.5 + 2.5 * i) * s.radius, 0);
        for (int way = 1; way >= -1; way -= 2) {
            for (int ticks = drive(&s, press, (v3){(float)(way * 11.5 * s.radius), 0, 0}); ticks > 0; ticks--) {
                run(s.world, 1);
                double face = place_of(&s, press).x + s.thickness / 2;
                for (tum_id id = press + 1; id <= press + 4; id++) {
                    dv3 spot = place_of(&s, id);
                    assert_true(spot.x < -s.radius + s.skin && spot.x > fmin(face + s.radius, -s.radius) - 2 * s.skin);
                    assert_near(spot.y, s.half, 2 * s.skin);
                }
            }
        }
        tum_world_destroy(s.world);
    }
}

// A block of 25 to 1,250 times a character's mass slides at a row of them, and gravity goes on pressing it there.
static void holds_a_heavy_block_off_a_wall(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 16; trial++) {
        scene s = begin(trial % 4);
        int count = trial & 4 ? 2 : 1;
        set_gravity(s.world, (v3){2, -GRAVITY, 0});
        add_ground(s.world, 0);
        add(s.world, fixed(at(box(0.1, 5, 9), 0.05, 2.5, 0)));
        tum_body_def def = moving(weighing(at(box(2, 2, 4), -3, 1, 0), trial & 8 ? 1e5 : 2000), (v3){2, 0, 0}, STILL);
        def.friction = 0;
        tum_id block = add(s.world, def);
        for (int i = 0; i < count; i++) {
            tum_id id = add_character(&s, -0.5 - 0.7 * i, 0);
            SET_BODY(s.world, id, lock, TUM_LOCK_Z);
        }
        double nearest = -INFINITY;
        for (int tick = 0; tick < 2 * s.rate; tick++) {
            run(s.world, 1);
            assert_true(place_of(&s, block + 1).x < -0.3 + 0.1);
            nearest = fmax(nearest, place_of(&s, block).x + 1);
        }
        assert_near(place_of(&s, block + 1).x, -0.3, 0.02);
        assert_near(nearest, -0.6 * count, 0.1);
        tum_world_destroy(s.world);
    }
}

static void walks_along_a_wall_and_over_a_kerb_as_well_beside_a_heavy_block(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 4; trial++) {
        dv3 ends[2];
        for (int has_block = 0; has_block < 2; has_block++) {
            scene s = begin(trial);
            add_ground(s.world, 0.6f);
            add(s.world, fixed(at(box(0.1, 5, 20), 0.05, 2.5, 0)));
            add(s.world, fixed(at(box(0.6, 0.25, 1), -0.3, 0.125, 2)));
            if (has_block) add(s.world, at(box(1, 1, 20), -1.12, 0.5, 0));
            tum_id me = add_character(&s, -0.305, 0);
            walk(&s, me, (v3){1, 0, 3}, 0);
            run_for(s.world, 1.5);
            ends[has_block] = place_of(&s, me);
            tum_world_destroy(s.world);
        }
        assert_near(ends[0].z, 4.5, 0.15);
        assert_near(distance(ends[0], ends[1]), 0, 0.02);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lands_on_a_rising_lift_without_sinking),
        cmocka_unit_test(stays_ahead_of_a_wall_at_any_speed),
        cmocka_unit_test(stays_on_the_floor_under_a_press),
        cmocka_unit_test(stays_between_a_press_and_a_wall),
        cmocka_unit_test(stays_between_a_lift_and_a_ceiling),
        cmocka_unit_test(stays_between_two_doors),
        cmocka_unit_test(stays_under_a_press_that_is_teleported_down),
        cmocka_unit_test(keeps_to_a_room_that_is_too_low_for_it),
        cmocka_unit_test(walks_out_from_under_a_press),
        cmocka_unit_test(is_squeezed_out_of_a_wedge),
        cmocka_unit_test(is_swept_ahead_of_a_turning_paddle),
        cmocka_unit_test(a_row_of_characters_stays_between_a_press_and_a_wall),
        cmocka_unit_test(holds_a_heavy_block_off_a_wall),
        cmocka_unit_test(walks_along_a_wall_and_over_a_kerb_as_well_beside_a_heavy_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
