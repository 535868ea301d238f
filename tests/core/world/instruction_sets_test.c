// Every instruction set gives the same bits. AVX-512 puts sixteen constraints in a bundle where the others put eight,
// so there a constraint has other neighbours, and its bundle may take other paths. These scenes mix every such path.
#include "tests/core/world/random_scene.h"
#include "tests/core/world/trials.h"

enum { SETS = 2, TICKS = IS_SANITIZED ? 10 : 60 };

static void make_worlds(tum_world *worlds[SETS]) {
    for (int set = 0; set < SETS; set++) {
        tum_world_config config = tum_default_world_config();
        config.simd = set ? TUM_SIMD_AUTO : TUM_SIMD_BASELINE;
        worlds[set] = tum_world_create(&config);
    }
}

static void step_alike(tum_world *worlds[SETS], uint64_t seed) {
    for (int tick = 1; tick <= TICKS; tick++) {
        for (int set = 0; set < SETS; set++) tum_world_step(worlds[set]);
        if (tum_world_hash(worlds[0]) != tum_world_hash(worlds[1]))
            fail_msg("seed %d differs at tick %d", (int)seed, tick);
    }
    for (int set = 0; set < SETS; set++) tum_world_destroy(worlds[set]);
}

static void try_random_scene(uint64_t seed) {
    random_scene scene = make_random_scene(seed);
    if (scene.dynamic_count >= 20 && scene.dynamic_count <= 150) {
        tum_world *worlds[SETS];
        make_worlds(worlds);
        for (int set = 0; set < SETS; set++) fill_world(worlds[set], &scene);
        step_alike(worlds, seed);
    }
    free_random_scene(&scene);
}

static void random_scenes(void **state) {
    (void)state;
    for_each_seed(try_random_scene, IS_SANITIZED ? 10 : 50);
    try_random_scene(204); // faces share bundles with edges whose normals have a minus zero
}

// Isotropic or not, slender, round or edged, light or heavy, and some that resist rolling, bounce or are locked.
static tum_body_def any_body(uint64_t *seed) {
    tum_body_def def = ONE_OF(random_below(seed, 6), ball(0.3), box(0.5, 0.5, 0.5), box(0.6, 0.2, 0.4),
                              box(0.05, 0.6, 0.05), capsule(0.1, 0.6), disc(0.3, 0.2));
    def = with_density(def, random_below(seed, 8) ? 500 : 20000);
    def.rolling_resistance = random_below(seed, 6) ? 0 : 0.2f;
    def.restitution = random_below(seed, 6) ? 0 : 0.6f;
    def.lock = random_below(seed, 20) ? 0 : random_below(seed, 64);
    return def;
}

// Half land on a turntable, and half on a conveyor. Some start deep in each other.
static void try_heap(uint64_t first_seed) {
    tum_world *worlds[SETS];
    make_worlds(worlds);
    for (int set = 0; set < SETS; set++) {
        uint64_t seed = first_seed;
        add(worlds[set], kinematic(moving(at(disc(3, 1), -3, -0.5, 0), v3_splat(0), (v3){0, 1, 0})));
        tum_body_def belt = fixed(at(box(6, 1, 6), 3, -0.5, 0));
        belt.surface_velocity = (v3){-1, 0, 0};
        add(worlds[set], belt);
        for (int i = 0; i < 150; i++) {
            tum_body_def def = any_body(&seed);
            v3 where = random_vector(&seed, 2);
            def.rotation = random_rotation(&seed);
            add(worlds[set],
                moving(at(def, where.x, 0.3 + fabsf(where.y), where.z), v3_splat(0), random_vector(&seed, 9)));
        }
    }
    step_alike(worlds, first_seed);
}

static void heaps_of_every_kind_of_contact(void **state) {
    (void)state;
    for_each_seed(try_heap, IS_SANITIZED ? 1 : 4);
}

// A closed box is too small for them, so their overlaps can't end. In half the trials a paddle also jams them.
static void try_packed_box(uint64_t first_seed) {
    tum_world *worlds[SETS];
    make_worlds(worlds);
    for (int set = 0; set < SETS; set++) {
        uint64_t seed = first_seed;
        for (int side = -1; side <= 1; side += 2) {
            add(worlds[set], fixed(at(box(1, 9, 9), 2 * side, 0, 0)));
            add(worlds[set], fixed(at(box(9, 1, 9), 0, side, 0)));
            add(worlds[set], fixed(at(box(9, 9, 1), 0, 0, 2 * side)));
        }
        if (first_seed % 2) add(worlds[set], kinematic(moving(box(2.8, 1, 0.3), v3_splat(0), (v3){0, 3, 0})));
        for (int i = 0; i < 150; i++) {
            tum_body_def def = any_body(&seed);
            v3 where = random_vector(&seed, 1.3f);
            def.rotation = random_rotation(&seed);
            add(worlds[set], at(def, where.x, where.y / 4, where.z));
        }
    }
    step_alike(worlds, first_seed);
}

static void jams_and_overlaps_that_cannot_end(void **state) {
    (void)state;
    for_each_seed(try_packed_box, 2);
}

// A net is too wide to solve directly. Most of its knots are balls, and its corner is dragged until joints give way.
static void try_net(uint64_t first_seed) {
    enum { SIDE = 24 };
    tum_world *worlds[SETS];
    make_worlds(worlds);
    for (int set = 0; set < SETS; set++) {
        uint64_t seed = first_seed;
        for (int i = 0; i < SIDE * SIDE; i++) {
            int row = i / SIDE;
            dv3 where = {i % SIDE, 0, row};
            tum_body_def knot =
                intangible(at(random_below(&seed, 40) ? ball(0.2) : box(0.2, 0.3, 0.4), where.x, 0, where.z));
            if (i == SIDE * SIDE - 1) knot = kinematic(moving(knot, (v3){20, 0, 20}, v3_splat(0)));
            tum_id id = add(worlds[set], knot);
            add_ball_joint(worlds[set], id, row ? id - SIDE : 0, dv3_offset(where, (v3){0, 0, -0.5f}));
            if (i % SIDE) add_ball_joint(worlds[set], id, id - 1, dv3_offset(where, (v3){-0.5f, 0, 0}));
        }
    }
    step_alike(worlds, first_seed);
}

static void nets_of_mixed_knots(void **state) {
    (void)state;
    for_each_seed(try_net, IS_SANITIZED ? 1 : 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_scenes), cmocka_unit_test(heaps_of_every_kind_of_contact),
        cmocka_unit_test(jams_and_overlaps_that_cannot_end), cmocka_unit_test(nets_of_mixed_knots)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
