// Concave bodies that land hard on each other don't stay sunk in each other.
#include "tests/core/cooking/models.h"
#include "tests/core/world/trials.h"

enum { LAYERS = IS_SANITIZED ? 3 : 8, COLUMNS = IS_SANITIZED ? 2 : 16, GEARS = LAYERS * COLUMNS };

// m: how far a point, in a gear's frame, is inside the ring between its bore and the roots of its teeth.
static double depth_in_gear(dv3 point) {
    double radius = hypot(point.x, point.z);
    return fmin(0.15 - fabs(point.y), fmin(radius - 0.3, 0.8 - radius));
}

static double deepest_vertex(const model *gear, const tum_body_state *of, const tum_body_state *in) {
    double deepest = 0;
    for (uint32_t i = 0; i < gear->vertices.count && dv3_distance(of->position, in->position) < 1.1; i++) {
        dv3 world = dv3_add(of->position, dv3_rotate(of->rotation, dv3_scale(gear->vertices.items[i], 0.5)));
        dv3 local = dv3_rotate(quat_conjugate(in->rotation), dv3_sub(world, in->position));
        deepest = worse(deepest, 0.5 * depth_in_gear(dv3_scale(local, 2)));
    }
    return deepest;
}

// They are 1 m across and 15 cm thick, and fall up to 12 m. What is interlocked stays deep for seconds.
static void try_dropping_gears(uint64_t seed) {
    model gear = {0};
    model_add_gear(&gear, 16);
    tum_shape_def shape = model_def(&gear);
    shape.scale = (dv3){0.5, 0.5, 0.5};
    tum_body_def def = shaped(shape);
    tum_world *world = earth();
    uint64_t random = seed;
    for (int i = 0; i < GEARS; i++) {
        int column = i % COLUMNS;
        int row = column / 4;
        int layer = i / COLUMNS;
        def.rotation = random_rotation(&random);
        tum_shape_retain(def.shape);
        add(world, at(def, 1.5 * (column % 4), 1.5 * (layer + 1), 1.5 * row));
    }
    tum_shape_release(def.shape);
    add_ground(world, 0.6f);
    run(world, 180);

    tum_body_state states[GEARS];
    for (tum_id id = 1; id <= GEARS; id++) states[id - 1] = state_of(world, id);
    double deepest = 0;
    for (int a = 0; a < GEARS; a++)
        for (int b = 0; b < GEARS; b++)
            if (a != b) deepest = worse(deepest, deepest_vertex(&gear, &states[a], &states[b]));
    expect_at_most(deepest, 0.02, "m sunk; seed %d", (int)seed);
    tum_world_destroy(world);
    model_free(&gear);
}

static void dropped_gears_come_apart(void **state) {
    (void)state;
    for_each_seed(try_dropping_gears, IS_SANITIZED ? 1 : 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {trial_test(dropped_gears_come_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
