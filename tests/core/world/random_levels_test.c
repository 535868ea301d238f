// Seeded random levels: scaled bodies of every shape, dropped in a basin of water whose floor has materials.
//
// SEEDS=FIRST,COUNT runs other seeds.
#include <inttypes.h>

#include "tests/core/world/level_parts.h"
#include "tests/core/world/trials.h"

enum { LOOSE_BODIES = 9, CROWD = 220 };
static const double DEPTH = 4, HALF_WIDTH = 9;

static float random_size(uint64_t *seed) { return random_between(seed, 0.3f, 1.1f); }

static tum_material random_material(uint64_t *seed, const char *name) {
    tum_material material = {.friction = random_between(seed, 0.05f, 1)};
    material.restitution = random_between(seed, 0, 0.5f);
    material.name[0] = name[0];
    return material;
}

// It is within 2.3 m of its origin.
static tum_body_def random_loose_body(uint64_t *seed, bool is_simple) {
    v3 scale = v3_splat(random_size(seed));
    scale.y = random_size(seed);
    scale.z = random_size(seed) * (random_below(seed, 3) ? 1.0f : -1.0f);
    tum_body_def def;
    switch (random_below(seed, is_simple ? 4 : 6)) {
    case 0: def = scaled(box(1, 1, 1), scale); break;
    case 1: def = scaled(ball(0.5), v3_splat(scale.z)); break;
    case 2: def = scaled(capsule(0.25, 1.5), v3_splat(scale.x)); break;
    case 3: def = scaled(cylinder(0.5, 1), (v3){scale.z, scale.y, scale.z}); break;
    case 4: def = scaled(l_mesh((dv3){0.6, 0.6, 0.6}), scale); break;
    default: {
        tum_material materials[2] = {random_material(seed, "a")};
        materials[1] = random_material(seed, "b");
        const tum_body_def parts[] = {box(1.5, 0.3, 0.8),
                                      turned(at(box(0.4, 1, 0.4), 0.3, 0.3, 0), (v3){0.3f, 0, 0.5f})};
        def = scaled(joined(parts, 2, materials), scale);
    }
    }
    def.rotation = random_rotation(seed);
    def.report_contacts = true;
    def.rolling_resistance = 0.05f;
    // From air to stone, but not so near to water's that it would take minutes to rise or sink.
    return of_density(def,
                      random_below(seed, 4) ? pow(800, random_between(seed, 0, 1)) : random_between(seed, 1500, 3000));
}

static void add_basin(tum_world *world, uint64_t *seed, bool is_driven) {
    tum_material first = random_material(seed, "c");
    tum_material second = random_material(seed, "d");
    tum_body_def floor = two_material_floor(random_below(seed, 2) ? TUM_MESH : TUM_HEIGHTFIELD, first, second);
    if (is_driven) floor.surface_velocity = random_vector(seed, 2);
    add(world, at(scaled(floor, (v3){0.6f, 2, 0.8f}), 0, -DEPTH, 0));
    for (int side = 0; side < 4; side++) {
        double out = (HALF_WIDTH + 1) * (side % 2 ? 1 : -1);
        v3 size = side < 2 ? (v3){2, 60, 22} : (v3){22, 60, 2};
        add(world, fixed(at(scaled(box(1, 1, 1), size), side < 2 ? out : 0, 0, side < 2 ? 0 : out)));
    }
    for (int half = 0; half < 2; half++) { // they overlap
        tum_body_def pool = water(at(box(14, 10, 30), half ? 5 : -5, -5, 0));
        if (is_driven) pool.fluid.flow = random_vector(seed, 1);
        add(world, pool);
    }
}

static void add_machinery(tum_world *world, uint64_t *seed) {
    tum_keyframe keys[4];
    for (int i = 0; i < 4; i++) {
        keys[i] = (tum_keyframe){.time = 0.7 * i, .position = dv3_from(random_vector(seed, 2))};
        keys[i].rotation = tum_quat_from_rotation_vector(random_vector(seed, 0.4f));
    }
    tum_keyframes *path = path_of((tum_loop_mode)random_below(seed, 3), keys, 4);
    tum_body_def platform = kinematic(box(5, 0.4, 5));
    platform.path = path;
    platform.surface_velocity = random_vector(seed, 2);
    add(world, platform);
    free(path);
    for (int i = 0; i < 2; i++) steer_character(world, add(world, person(2 * i, 1, 0)), random_vector(seed, 3), 3);
}

// The loose bodies have the first ids.
static tum_world *make_level(uint64_t seed, bool is_driven, uint32_t count) {
    tum_world *world = earth();
    CONFIGURE(world, tick_rate, random_below(&seed, 2) ? 30 : 60);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t side = count > LOOSE_BODIES ? 8 : 3;
        double pitch = 16.0 / side;
        const uint32_t cell[3] = {i % side, i / side / side, i / side % side};
        add(world, at(random_loose_body(&seed, count > LOOSE_BODIES), pitch * (cell[0] + 0.5) - 8,
                      pitch * cell[1] - 1.5, pitch * (cell[2] + 0.5) - 8));
    }
    add_basin(world, &seed, is_driven);
    if (is_driven) add_machinery(world, &seed);
    return world;
}

static bool touches_the_surface(tum_world *world, tum_id id) {
    tum_body_def sheet = box(40, 0.02, 40);
    const tum_id *ids;
    uint32_t count;
    assert_true(tum_world_overlap(world, &(tum_query_filter){.mask = ~0u}, sheet.shape, (dv3){0}, QUAT_IDENTITY, &ids,
                                  &count, &(tum_error){0}));
    tum_shape_release(sheet.shape);
    bool found = false;
    for (uint32_t i = 0; i < count; i++) found |= ids[i] == id;
    return found;
}

static void settle(uint64_t seed) {
    tum_world *world = make_level(seed, false, LOOSE_BODIES);
    for (int second = 0; second < 90 && tum_world_statistics(world).awake; second++) {
        run_for(world, 1);
        assert_null(tum_world_find_fault(world));
    }
    for (tum_id id = 1; id <= LOOSE_BODIES; id++) {
        tum_body_state now = state_of(world, id);
        bool floats = describe(world, id).density < 1000;
        // One may have come to rest on another.
        bool is_placed = floats ? now.position.y > -2 && (now.position.y > 0 || touches_the_surface(world, id))
                                : now.position.y > -DEPTH - 1.5;
        if (!now.asleep || !is_placed || fabs(now.position.x) > HALF_WIDTH + 1.5 || now.position.y > 3)
            fail_msg("seed %" PRIu64 ": body %u, of density %g, ends at height %g and speed %g", seed, id,
                     describe(world, id).density, now.position.y, v3_length(now.velocity));
    }
    tum_world_destroy(world);
}

static void in_still_water_all_floats_or_sinks_and_sleeps(void **state) {
    (void)state;
    for_each_seed(settle, SEEKING_RACES ? 1 : 8);
}

// The first seed's level is large enough for its steps to be shared among threads.
static void run_twice(uint64_t seed) {
    tum_world_config config = tum_default_world_config();
    config.pool = tum_pool_create(2);
    config.simd = TUM_SIMD_BASELINE;
    uint32_t count = seed ? LOOSE_BODIES : CROWD;
    tum_world *world = make_level(seed, true, count);
    tum_world *copy = make_level(seed, true, count);
    for (int round = 0; round < (seed ? 6 : 2); round++) {
        copy = reloaded(copy, &config);
        run_validated(world, 31);
        run(copy, 31);
        if (tum_world_hash(world) != tum_world_hash(copy)) fail_msg("seed %" PRIu64 " parts in round %d", seed, round);
        for (tum_id id = 1; id <= count; id++)
            if (!(v3_length(state_of(world, id).velocity) < 40)) fail_msg("seed %" PRIu64 " flings body %u", seed, id);
    }
    tum_world_destroy(world);
    tum_world_destroy(copy);
    tum_pool_destroy(config.pool);
}

static void a_busy_level_goes_on_alike_from_a_save_on_other_threads_and_lanes(void **state) {
    (void)state;
    for_each_seed(run_twice, SEEKING_RACES ? 1 : 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_still_water_all_floats_or_sinks_and_sleeps),
        cmocka_unit_test(a_busy_level_goes_on_alike_from_a_save_on_other_threads_and_lanes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
