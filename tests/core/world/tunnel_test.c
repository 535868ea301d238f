// However fast things move or spin, what starts in a closed crate stays in it, and a pellet never crosses a post.

#include "tests/core/world/stage.h"

enum { CARGO_KINDS = 3 };
static const v3 NONE = {0, 0, 0};

// Takes over the parts' shapes.
static tum_body_def compound(const tum_shape_part *parts, uint32_t count) {
    tum_body_def def = tum_default_body();
    tum_shape_def shape = {.type = TUM_COMPOUND, .parts = parts, .part_count = count};
    def.shape = tum_shape_create(&shape, &(tum_error){0});
    for (uint32_t i = 0; i < count; i++) tum_shape_release(parts[i].shape);
    return def;
}

// 2 m across, with walls of 2 cm.
static tum_body_def crate(tum_motion motion, uint64_t *seed) {
    tum_shape_part walls[6];
    for (int i = 0; i < 6; i++) {
        v3 axis = {i / 2 == 0, i / 2 == 1, i / 2 == 2}, size = v3_add_scaled(v3_splat(2), axis, -1.98f);
        walls[i] = (tum_shape_part){box(size.x, size.y, size.z).shape,
                                    {v3_scale(axis, i % 2 ? 0.99f : -0.99f), QUAT_IDENTITY}};
    }
    tum_body_def def = compound(walls, 6);
    def.motion = motion;
    def.rotation = random_rotation(seed);
    return def;
}

static tum_body_def cargo(int kind, uint64_t *seed) {
    tum_body_def def = ONE_OF(kind, ball(0.1), box(0.2, 0.2, 0.2), capsule(0.06, 0.3));
    def.position = dv3_from(random_vector(seed, 0.2f));
    def.rotation = random_rotation(seed);
    return def;
}

static v3 random_heading(uint64_t *seed, float length) {
    return v3_scale(v3_normalize_or(random_vector(seed, 1), (v3){1, 0, 0}), length);
}

// The place of `inner` in the frame of `outer`.
static v3 seen_from(const tum_world *world, tum_id outer, tum_id inner) {
    tum_body_state frame = state_of(world, outer);
    return quat_unrotate(frame.rotation, dv3_relative(state_of(world, inner).position, frame.position));
}

static void assert_held(tum_body_def cage, tum_body_def inside, int ticks) {
    tum_world *world = space();
    tum_id outer = add(world, cage), inner = add(world, inside);
    for (int tick = 0; tick < ticks; tick++) {
        run(world, 1);
        assert_true(v3_largest(v3_abs(seen_from(world, outer, inner))) < 1);
    }
    tum_world_destroy(world);
}

static void a_driven_drum_keeps_its_load(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 6 * CARGO_KINDS; i++) {
        tum_body_def drum = crate(TUM_KINEMATIC, &seed), load = cargo(i % CARGO_KINDS, &seed);
        drum.angular_velocity = random_heading(&seed, i % 2 ? 9 : 20);
        load.velocity = random_heading(&seed, 5);
        assert_held(drum, load, 150);
    }
}

static void a_free_crate_keeps_its_load(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < 6 * CARGO_KINDS; i++) {
        tum_body_def cage = crate(TUM_DYNAMIC, &seed), load = cargo(i % CARGO_KINDS, &seed);
        cage.angular_velocity = random_heading(&seed, i % 2 ? 0 : 20);
        load.velocity = random_heading(&seed, i % 2 ? 200 : 10);
        load.density = 20000;
        load.restitution = 0.5f;
        assert_held(cage, load, 60);
    }
}

static void a_fast_paddle_breaks_no_lock(void **state) {
    (void)state;
    for (int spin = 10; spin <= 60; spin += 10) {
        tum_world *world = space();
        tum_body_def paddle = moving(box(8, 1.5, 0.2), NONE, (v3){0, (float)spin, 0}),
                     def = at(box(0.3, 0.3, 0.3), 2, 0, -2);
        paddle.motion = TUM_KINEMATIC;
        def.lock = TUM_LOCK_X | TUM_LOCK_RX | TUM_LOCK_RY | TUM_LOCK_RZ;
        add(world, paddle);
        tum_id id = add(world, def);
        run(world, 60);
        assert_true(state_of(world, id).position.z != -2);
        assert_near(state_of(world, id).position.x, 2, 1e-6);
        assert_near(state_of(world, id).rotation.y, 0, 1e-6);
        tum_world_destroy(world);
    }
}

// A T flies at a pellet, which glances off the end of its bar and into its stem within one tick.
static void a_ricochet_meets_the_body_that_caused_it(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        const tum_shape_part parts[] = {{box(1.5, 0.3, 0.3).shape, {{0, 0.5f, 0}, QUAT_IDENTITY}},
                                        {box(0.3, 1.2, 0.3).shape, POSE_IDENTITY}};
        tum_world *world = space();
        tum_id pellet = add(world, moving(at(ball(0.1), -5, 0.26 - 0.001 * i, 0), (v3){200, 0, 0}, NONE));
        tum_id tee = add(world, moving(at(compound(parts, 2), 5, 0, 0), (v3){-200, 0, 0}, NONE));
        run(world, 2);
        assert_true(state_of(world, pellet).velocity.y < -10);
        assert_true(seen_from(world, tee, pellet).x < -0.15);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_driven_drum_keeps_its_load),
        cmocka_unit_test(a_free_crate_keeps_its_load),
        cmocka_unit_test(a_fast_paddle_breaks_no_lock),
        cmocka_unit_test(a_ricochet_meets_the_body_that_caused_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
