// Explosions, and mutual gravity against the direct sum and Kepler's laws.
#include "tests/core/world/scenery.h"

static void an_explosion_falls_off_linearly_and_passes_through_walls(void **state) {
    (void)state;
    uint64_t seed = 1;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    add(world, kinematic(at(box(0.1, 9, 99), 0.5, 0, 0)));
    for (int i = 0; i < 60; i++) {
        tum_body_def def = i % 3 ? at(box(1, 1, 1), 0, 0.5, 0) : person(0, 0, 0);
        def.position.x = i % 10 * 3 - 13;
        def.position.z = i / 10 % 6 * 3 - 8;
        def.mask = i % 7 ? 1 : 0;
        def.gravity_scale = (float)def.mask;
        add(world, weighing(def, random_between(&seed, 1, 99)));
    }
    run(world, 90);
    dv3 center = {0, -1, 0};
    tum_world_explode(world, center, 10, 200);
    for (tum_id id = 3; id < 63; id++) {
        tum_body_state now = state_of(world, id);
        double range = distance(now.position, center), speed = 200 * fmax(1 - range / 10, 0) / describe(world, id).mass;
        assert_near(distance(dv3_from(now.velocity), dv3_scale(dv3_sub(now.position, center), speed / range)), 0, 1e-3);
    }
    assert_true(v3_is_zero(state_of(world, 2).velocity));
    tum_world_destroy(world);
}

typedef enum { UNIFORM, CLUSTERED, DISC, LATTICE, SHELL, LAYOUTS } layout;
enum { STARS = 4096 };

static v3 place(layout kind, int i, uint64_t *seed) {
    v3 point = random_vector(seed, 1);
    while (kind != UNIFORM && v3_length2(point) > 1) point = random_vector(seed, 1);
    uint64_t cluster = (uint64_t)i % 7;
    switch (kind) {
    case CLUSTERED: return v3_add_scaled(random_vector(&cluster, 1), point, 0.02f + 0.3f * v3_length2(point));
    case DISC: return v3_mul(point, (v3){1, 0.01f, 1});
    case LATTICE: return v3_scale((v3){(float)(i & 15), (float)(i >> 4 & 15), (float)(i >> 8)}, 0.125f);
    case SHELL: return v3_normalize_or(point, point);
    default: return point;
    }
}

static void forces_are_within_a_percent_of_the_direct_sum(void **state) {
    (void)state;
    static dv3 where[STARS];
    static double mass[STARS];
    for (layout kind = 0; kind < LAYOUTS; kind++) {
        uint64_t seed = kind;
        tum_world *world = space();
        CONFIGURE(world, mutual_gravity, 0.5);
        tum_body_def def = ball(0.001);
        def.mask = 0;
        for (int i = 0; i < STARS; i++) {
            def.position = where[i] = dv3_offset((dv3){1e6, 0, 0}, v3_scale(place(kind, i, &seed), 100));
            def.mass = mass[i] = kind == LATTICE ? 1 : pow(10, random_between(&seed, 0, 2));
            assert_true(tum_body_create(world, &def, &(tum_error){0}));
        }
        tum_shape_release(def.shape);
        run(world, 1);
        int wrong = 0;
        for (int i = 0; i < STARS; i++) {
            dv3 want = {0, 0, 0};
            for (int k = 0; k < STARS; k++) {
                dv3 towards = dv3_sub(where[k], where[i]);
                double range = dv3_length(towards);
                if (k != i) want = dv3_add(want, dv3_scale(towards, 0.5 * mass[k] / 60 / (range * range * range)));
            }
            wrong += distance(dv3_from(state_of(world, (tum_id)i + 1).velocity), want) > 0.01 * dv3_length(want);
        }
        if (wrong > STARS / 100) fail_msg("%d forces are off in layout %d", wrong, kind);
        tum_world_destroy(world);
    }
}

static void an_eccentric_orbit_keeps_its_size(void **state) {
    (void)state;
    tum_world *world = earth();
    set_gravity(world, v3_splat(0));
    CONFIGURE(world, mutual_gravity, 1e-6);
    tum_id star = add(world, weighing(ball(1), 1e9));
    tum_id planet = add(world, weighing(moving(at(ball(0.1), 15, 0, 0), (v3){0, 0, sqrtf(1e3f / 30)}, v3_splat(0)), 1));
    double nearest = INFINITY, furthest = 0; // of an ellipse with a = 10 and e = 0.5
    for (int tick = 0; tick < 20000; tick++) {
        run(world, 1);
        double range = distance(state_of(world, star).position, state_of(world, planet).position);
        nearest = fmin(nearest, range);
        furthest = fmax(furthest, range);
    }
    assert_near(nearest, 5, 0.01);
    assert_near(furthest, 15, 0.01);
    tum_world_destroy(world);
}

static void a_crate_rests_on_a_planet_and_static_bodies_do_not_pull(void **state) {
    (void)state;
    tum_world *world = earth();
    set_gravity(world, v3_splat(0));
    CONFIGURE(world, mutual_gravity, 1e-6);
    run(world, 1);
    add(world, fixed(weighing(at(ball(1), 30, 0, 0), 1e12)));
    add(world, weighing(ball(10), 1e9));
    run(world, 100);
    tum_id crate = add(world, weighing(at(box(1, 1, 1), 0, 0, 12), 5));
    run(world, 1);
    assert_near(state_of(world, crate).velocity.z * 60, -1e3 / 144, 1e-3);
    run(world, 300);
    assert_near(distance(state_of(world, crate).position, (dv3){0, 0, 10.5}), 0, 0.02);
    tum_world_destroy(world);
}

// Each is well inside every other, where the pull is linear: a = G M (centre of mass - x) / (the two radii)^3.
static void a_crowd_of_overlapping_balls_pulls_as_one_mass(void **state) {
    (void)state;
    enum { COUNT = 2000 };
    static dv3 where[COUNT];
    uint64_t seed = 4;
    dv3 center = {0, 0, 0};
    tum_world *world = space();
    CONFIGURE(world, mutual_gravity, 0.01);
    for (int i = 0; i < COUNT; i++) {
        where[i] = dv3_from(random_vector(&seed, 0.2f));
        center = dv3_add(center, dv3_scale(where[i], 1.0 / COUNT));
        tum_body_def def = weighing(at(ball(0.5), where[i].x, where[i].y, where[i].z), 1);
        def.mask = 0;
        add(world, def);
    }
    run(world, 1);
    for (int i = 0; i < COUNT; i++) {
        dv3 want = dv3_scale(dv3_sub(center, where[i]), 0.01 * COUNT / 60);
        assert_near(distance(dv3_from(state_of(world, (tum_id)i + 1).velocity), want), 0, 1e-6);
    }
    tum_world_destroy(world);
}

static void bodies_at_one_spot_stay_finite(void **state) {
    (void)state;
    tum_world *world = space();
    CONFIGURE(world, mutual_gravity, 1e12);
    for (int i = 0; i < 600; i++) {
        tum_body_def def = weighing(ball(0.001), 1e15);
        def.mask = 0;
        add(world, def);
    }
    run(world, 2);
    assert_int_equal(tum_world_statistics(world).awake, 600);
    assert_true(v3_is_zero(state_of(world, 1).velocity));
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_explosion_falls_off_linearly_and_passes_through_walls),
        cmocka_unit_test(forces_are_within_a_percent_of_the_direct_sum),
        cmocka_unit_test(an_eccentric_orbit_keeps_its_size),
        cmocka_unit_test(a_crate_rests_on_a_planet_and_static_bodies_do_not_pull),
        cmocka_unit_test(a_crowd_of_overlapping_balls_pulls_as_one_mass),
        cmocka_unit_test(bodies_at_one_spot_stay_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
