// Floors in many parts must act as floors in one, and real walls, ramps and ridges must still be felt.
#include <stdlib.h>

#include "tests/core/collision/reference.h"

static const v3 UP = {0, 1, 0};
static const v3 ORIGIN = {0, 0, 0};

enum { CELLS = 12, SAMPLES = CELLS + 1 };
#define CELL 0.5

typedef float profile(double x);
static float level(double x) { return (float)(0 * x); }

static tum_shape *field_floor(profile *height) {
    float heights[SAMPLES * SAMPLES];
    for (int k = 0; k < SAMPLES * SAMPLES; k++) heights[k] = height((k % SAMPLES - 0.5 * CELLS) * CELL);
    return make_shape((tum_shape_def){.type = TUM_HEIGHTFIELD,
                                      .heights = heights,
                                      .count_x = SAMPLES,
                                      .count_z = SAMPLES,
                                      .spacing_x = CELL,
                                      .spacing_z = CELL});
}

// With `staggered` rows, like bricks, the triangles meet at Ts and share no edges from row to row.
static tum_shape *mesh_floor(profile *height, bool staggered) {
    dv3 points[4 * CELLS * CELLS];
    uint32_t triangles[6 * CELLS * CELLS];
    for (uint32_t cell = 0; cell < CELLS * CELLS; cell++) {
        uint32_t row = cell / CELLS;
        for (uint32_t k = 0; k < 4; k++) {
            double x = (cell % CELLS + (k & 1) - 0.5 * CELLS + (staggered ? 0.4 * (row & 1) : 0)) * CELL;
            points[4 * cell + k] = (dv3){x, height(x), (row + (k >> 1) - 0.5 * CELLS) * CELL};
        }
        static const uint32_t CORNERS[6] = {0, 2, 1, 1, 2, 3};
        for (int k = 0; k < 6; k++) triangles[6 * cell + k] = 4 * cell + CORNERS[k];
    }
    return make_shape((tum_shape_def){.type = TUM_MESH,
                                      .points = points,
                                      .point_count = 4 * CELLS * CELLS,
                                      .triangles = triangles,
                                      .triangle_count = 2 * CELLS * CELLS});
}

// Takes the parts' references.
static tum_shape *compound_of(tum_shape_part *parts, uint32_t count) {
    tum_shape *shape = make_shape((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = count});
    for (uint32_t k = 0; k < count; k++) tum_shape_release(parts[k].shape);
    return shape;
}

static tum_shape *tiled_floor(bool as_hulls) {
    dv3 corners[8];
    for (int k = 0; k < 8; k++) corners[k] = (dv3){(k & 1) - 0.5, k & 2 ? 0.2 : -0.2, (k >> 2) - 0.5};
    tum_shape_part parts[36];
    for (int z = 0, k = 0; z < 6; z++)
        for (int x = 0; x < 6; x++, k++) {
            parts[k].shape = as_hulls
                                 ? make_shape((tum_shape_def){.type = TUM_HULL, .points = corners, .point_count = 8})
                                 : make_box(1, 0.4, 1);
            parts[k].pose = (pose){{x - 2.5f, -0.2f, z - 2.5f}, QUAT_IDENTITY};
        }
    return compound_of(parts, 36);
}

// Over (x, z), with its lowest point at `height`.
static tum_collider set_down(const tum_shape *shape, quat rotation, float x, float height, float z) {
    tum_shape *plane = make_shape((tum_shape_def){.type = TUM_PLANE});
    tum_collider body = place(shape, (v3){x, 10, z}, rotation);
    tum_collider ground = place(plane, ORIGIN, QUAT_IDENTITY);
    body = shifted(body, (v3){0, height - (float)reference_distance(&body, &ground, NULL), 0});
    tum_shape_release(plane);
    return body;
}

static tum_collider turned_about_origin(tum_collider c, quat rotation) {
    c.pose = pose_mul((pose){ORIGIN, rotation}, c.pose);
    c.center = quat_rotate(rotation, c.center);
    c.travel = quat_rotate(rotation, c.travel);
    return c;
}

static tum_shape *random_body(uint64_t *seed) {
    static const kind MOVERS[] = {SPHERE, CAPSULE, BOX, CYLINDER, HULL, COMPOUND, SOLID_MESH};
    for (;;) {
        tum_shape *shape = random_shape(MOVERS[random_below(seed, 7)], seed);
        if (shape->outer_radius < 1.5f) return shape;
        tum_shape_release(shape);
    }
}

// Bodies slide, hover and land all over a level floor. Whatever is near touching must face straight up.
static void check_level_floor(tum_shape *shape, bool two_sided) {
    const char *factor = getenv("TUMBLE_TEST_ROUNDS");
    for (uint64_t round = 0; round < 600 * (factor ? strtoul(factor, NULL, 10) : 1); round++) {
        uint64_t seed = round;
        tum_shape *mover = random_body(&seed);
        quat rotation = random_rotation(&seed);
        quat tilt = random_rotation(&seed);
        static const float HEIGHTS[] = {-0.003f, -0.0002f, 0, 0.01f};
        float x = random_between(&seed, -0.7f, 0.7f);
        float z = random_between(&seed, -0.7f, 0.7f);
        if (round % 5 == 0) { // exactly on internal edges
            x = 0;
            z = 0.5f;
        }
        float height = HEIGHTS[random_below(&seed, 4)];
        tum_collider body = set_down(mover, rotation, x, height, z);
        body.travel = v3_mul(random_direction(&seed), (v3){0.5f, 0, 0.5f});
        body.travel.y = random_below(&seed, 3) ? -0.003f : -0.2f;
        quat side = two_sided && round & 1 ? quat_mul(tilt, (quat){1, 0, 0, 0}) : tilt;
        tum_collider floor = place(shape, ORIGIN, side);
        floor.solid = false;
        body = turned_about_origin(body, tilt);
        v3 up = quat_rotate(tilt, UP);
        tum_contacts contacts = collide(&body, &floor);
        for (uint32_t m = 0; m < contacts.count; m++)
            if (v3_length(v3_sub(contacts.manifolds[m].normal, up)) > 1e-3f)
                fail_msg("round %d: a shape of type %d meets a normal %g off", (int)round, mover->type,
                         v3_length(v3_sub(contacts.manifolds[m].normal, up)));
        if (fabsf(least_separation(&body, &floor, &contacts, 0) - height) > 1e-3f)
            fail_msg("round %d: a shape of type %d at %g is at %g", (int)round, mover->type, height,
                     least_separation(&body, &floor, &contacts, 0));
        body.travel = v3_add_scaled(body.travel, up, -v3_dot(body.travel, up));
        assert_true(tum_time_of_impact(&body, &floor, 0.004f) == 1);
        tum_shape_release(mover);
    }
    tum_shape_release(shape);
}

static void a_level_mesh_has_no_bumps(void **state) {
    (void)state;
    check_level_floor(mesh_floor(level, false), true);
}

static void a_mesh_with_t_junctions_has_no_bumps(void **state) {
    (void)state;
    check_level_floor(mesh_floor(level, true), true);
}

static void a_level_height_field_has_no_bumps(void **state) {
    (void)state;
    check_level_floor(field_floor(level), true);
}

static void flush_boxes_have_no_bumps(void **state) {
    (void)state;
    check_level_floor(tiled_floor(false), false);
}

static void flush_hulls_have_no_bumps(void **state) {
    (void)state;
    check_level_floor(tiled_floor(true), false);
}

static void a_sunk_box_is_not_held_back(void **state) {
    (void)state;
    tum_shape *cube = make_box(0.6, 0.6, 0.6);
    tum_shape *floors[] = {mesh_floor(level, false), tiled_floor(false)};
    for (int k = 0; k < 2; k++) {
        tum_collider floor = place(floors[k], ORIGIN, QUAT_IDENTITY);
        tum_collider body = place(cube, (v3){-2, 0.28f, 0.1f}, QUAT_IDENTITY);
        body.travel = (v3){4, 0, 1};
        body.turn = (v3){0, 2, 0};
        assert_true(tum_time_of_impact(&body, &floor, 0.005f) == 1);
        body.travel.y = -0.1f;
        assert_near(tum_time_of_impact(&body, &floor, 0.005f), 0.045, 0.0051);
        tum_shape_release(floors[k]);
    }
    tum_shape_release(cube);
}

// Wherever the internal edges are, a rolling log and a sliding crate are supported at their own ends.
static void internal_edges_take_no_support_away(void **state) {
    (void)state;
    tum_shape *floors[] = {mesh_floor(level, false), field_floor(level), tiled_floor(false)};
    tum_shape *movers[] = {make_shape((tum_shape_def){.type = TUM_CYLINDER, .radius = 0.5, .height = 1.4}),
                           make_shape((tum_shape_def){.type = TUM_CAPSULE, .radius = 0.5, .height = 2.4}),
                           make_box(1, 1.4, 1)};
    for (int round = 0; round < 9 * 300; round++) {
        int mover = round % 3;
        int step = round / 9;
        float x = 0.0037f * (float)step;
        float turn = mover < 2 ? -2 * x : 0;
        quat lying = quat_mul(tum_quat_from_rotation_vector((v3){0, 0, turn}),
                              tum_quat_from_rotation_vector((v3){TUM_PI / 2, 0, 0}));
        tum_collider floor = place(floors[round / 3 % 3], ORIGIN, QUAT_IDENTITY);
        tum_collider body = place(movers[mover], (v3){x, 0.4996f, 0}, lying);
        floor.solid = false;
        body.travel = (v3){0.025f, -0.002f, 0};
        body.turn.z = mover < 2 ? -0.05f : 0;
        tum_contacts contacts = collide(&body, &floor);
        assert_int_equal(contacts.count, 1);
        aabb spread = AABB_EMPTY;
        for (uint32_t k = 0; k < contacts.manifolds[0].count; k++) {
            const v3 arm = contacts.manifolds[0].points[k].arm;
            float end = contacts.manifolds[0].points[k].separation - 0.002f + body.turn.z * arm.x;
            if (end < -0.00245f) fail_msg("round %d: a point sinks to %g", round, end);
            if (end < -0.0023f) spread = aabb_include(spread, arm);
        }
        if (spread.high.z < 0.69f || spread.low.z > -0.69f)
            fail_msg("round %d: borne from %g to %g", round, spread.low.z, spread.high.z);
    }
    for (int k = 0; k < 3; k++) {
        tum_shape_release(floors[k]);
        tum_shape_release(movers[k]);
    }
}

static void what_is_buried_at_a_join_has_one_way_out(void **state) {
    (void)state;
    tum_shape *tiles = tiled_floor(false);
    tum_shape *ball = make_shape((tum_shape_def){.type = TUM_SPHERE, .radius = 0.05});
    tum_collider floor = place(tiles, ORIGIN, QUAT_IDENTITY);
    tum_collider body = place(ball, (v3){0.01f, -0.1f, 0.4f}, QUAT_IDENTITY);
    tum_contacts contacts = collide(&body, &floor);
    assert_true(contacts.count == 1 && v3_dot(contacts.manifolds[0].normal, v3_sub(body.center, floor.center)) > 0);
    floor.solid = false;
    contacts = collide(&body, &floor);
    assert_true(contacts.count == 1 && contacts.manifolds[0].normal.y == 1);
    assert_near(least_separation(&body, &floor, &contacts, 0), -0.15, 1e-5);
    tum_shape_release(tiles);
    tum_shape_release(ball);
}

// Of the many edges within the margin, those that it will roll on to next must be kept, or it rocks for ever.
static void a_many_sided_wheel_keeps_its_nearest_edges(void **state) {
    (void)state;
    enum { SIDES = 120 };
    tum_shape_part parts[SIDES];
    for (int k = 0; k < SIDES; k++) {
        quat turn = tum_quat_from_rotation_vector((v3){0, 0, 2 * TUM_PI * (float)k / SIDES});
        parts[k] =
            (tum_shape_part){.shape = make_shape((tum_shape_def){.type = TUM_CAPSULE, .radius = 0.002, .height = 0.5}),
                             .pose = {quat_rotate(turn, (v3){0, -0.5f, 0}), {0.70710678f, 0, 0, 0.70710678f}}};
    }
    tum_shape *shape = compound_of(parts, SIDES);
    tum_shape *slab = make_box(9, 1, 9);
    tum_collider wheel = place(shape, (v3){0, 1.002f, 0}, QUAT_IDENTITY);
    tum_collider floor = place(slab, ORIGIN, QUAT_IDENTITY);
    tum_contacts contacts = collide(&wheel, &floor);
    assert_int_equal(contacts.count, 1);
    for (uint32_t k = 0; k < contacts.manifolds[0].count; k++)
        assert_near(contacts.manifolds[0].points[k].arm.x, 0, 0.03);
    tum_shape_release(shape);
    tum_shape_release(slab);
}

static bool has_normal(const tum_contacts *contacts, v3 normal) {
    for (uint32_t m = 0; m < contacts->count; m++)
        if (v3_length(v3_sub(contacts->manifolds[m].normal, normal)) < 1e-3f) return true;
    return false;
}

// A slightly sunk cube slides along x, and in the tick its front passes x = 0, where something faces it.
static void check_obstacle(tum_shape *shape, v3 normal) {
    tum_shape *cube = make_box(0.6, 0.6, 0.6);
    tum_collider ground = place(shape, ORIGIN, QUAT_IDENTITY);
    ground.solid = false;
    for (int k = 0; k < 10; k++) {
        tum_collider body = place(cube, (v3){-0.3f - 0.013f * (float)k, 0.2998f, 0.1f * (float)k}, QUAT_IDENTITY);
        body.travel = (v3){0.15f, -0.003f, 0};
        tum_contacts contacts = collide(&body, &ground);
        if (!has_normal(&contacts, UP) || !has_normal(&contacts, normal))
            fail_msg("step %d, shape type %d: a normal is missing", k, shape->type);
        assert_int_equal(contacts.count, 2);
    }
    tum_shape_release(cube);
    tum_shape_release(shape);
}

static float ramp(double x) { return x > 0 ? 0.25f * (float)x : 0; }

static void the_foot_of_a_ramp_has_the_ramps_normal(void **state) {
    (void)state;
    v3 normal = v3_normalize_or((v3){-0.25f, 1, 0}, UP);
    check_obstacle(mesh_floor(ramp, false), normal);
    check_obstacle(field_floor(ramp), normal);
    static const dv3 WEDGE[] = {{0, 0, -3}, {0, 0, 3}, {2, 0, -3}, {2, 0, 3}, {2, 0.5, -3}, {2, 0.5, 3}};
    tum_shape_part parts[] = {
        {.shape = make_box(8, 1, 8), .pose = {{0, -0.5f, 0}, QUAT_IDENTITY}},
        {.shape = make_shape((tum_shape_def){.type = TUM_HULL, .points = WEDGE, .point_count = 6}),
         .pose = POSE_IDENTITY}};
    check_obstacle(compound_of(parts, 2), normal);
}

static void a_kerb_in_a_compound_is_a_wall(void **state) {
    (void)state;
    tum_shape_part parts[] = {{.shape = make_box(4, 1, 8), .pose = {{-2, -0.5f, 0}, QUAT_IDENTITY}},
                              {.shape = make_box(4, 1, 8), .pose = {{2, -0.47f, 0}, QUAT_IDENTITY}}};
    check_obstacle(compound_of(parts, 2), (v3){-1, 0, 0});
}

static float roof(double x) { return -0.25f * fabsf((float)x); }

static void a_ridge_bears_a_level_plank(void **state) {
    (void)state;
    tum_shape *shape = mesh_floor(roof, false);
    tum_shape *plank = make_box(2, 0.2, 1.2);
    tum_collider ridge = place(shape, ORIGIN, QUAT_IDENTITY);
    tum_collider body = place(plank, (v3){0.1f, 0.099f, 0.1f}, QUAT_IDENTITY);
    tum_contacts contacts = collide(&body, &ridge);
    assert_int_equal(contacts.count, 1);
    assert_true(has_normal(&contacts, UP));
    aabb spread = AABB_EMPTY;
    for (uint32_t k = 0; k < contacts.manifolds[0].count; k++)
        spread = aabb_include(spread, contacts.manifolds[0].points[k].arm);
    assert_near(spread.high.z - spread.low.z, 1.2, 0.01);
    assert_near(least_separation(&body, &ridge, &contacts, 0), -0.001, 1e-5);
    tum_shape_release(shape);
    tum_shape_release(plank);
}

// A ridge along x, bent upwards each way from the origin with a slope of 0.1, like the inside of a ring. A beam lies
// across it there, edge down.
static void a_saddle_bears_what_lies_across_it(void **state) {
    (void)state;
    float heights[25];
    for (int k = 0; k < 25; k++) heights[k] = 0.1f * (0.5f * (float)abs(k % 5 - 2) - 1.5f * (float)abs(k / 5 - 2));
    tum_shape *saddle = make_shape((tum_shape_def){
        .type = TUM_HEIGHTFIELD, .heights = heights, .count_x = 5, .count_z = 5, .spacing_x = 0.5, .spacing_z = 0.5});
    // Its underside is a blunt wedge, with a slope of 0.25.
    dv3 corners[6];
    for (int k = 0; k < 6; k++) corners[k] = (dv3){0.2 * (k % 3 - 1), k % 3 == 1 ? 0 : 0.05, k < 3 ? -0.3 : 0.3};
    tum_shape *wedge = make_shape((tum_shape_def){.type = TUM_HULL, .points = corners, .point_count = 6});
    tum_collider floor = place(saddle, ORIGIN, QUAT_IDENTITY);
    for (int step = 0; step < 40; step++) {
        float height = 0.003f - 0.0004f * (float)step;
        tum_collider beam = place(wedge, (v3){0, height, 0}, QUAT_IDENTITY);
        tum_contacts contacts = collide(&beam, &floor);
        assert_near(least_separation(&beam, &floor, &contacts, 0), height / sqrt(1.01), 1e-4);
        for (uint32_t m = 0; m < contacts.count; m++) assert_near(contacts.manifolds[m].normal.y, 1 / sqrt(1.01), 1e-3);
    }
    tum_shape_release(saddle);
    tum_shape_release(wedge);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_level_mesh_has_no_bumps),
        cmocka_unit_test(a_mesh_with_t_junctions_has_no_bumps),
        cmocka_unit_test(a_level_height_field_has_no_bumps),
        cmocka_unit_test(flush_boxes_have_no_bumps),
        cmocka_unit_test(flush_hulls_have_no_bumps),
        cmocka_unit_test(the_foot_of_a_ramp_has_the_ramps_normal),
        cmocka_unit_test(a_sunk_box_is_not_held_back),
        cmocka_unit_test(internal_edges_take_no_support_away),
        cmocka_unit_test(what_is_buried_at_a_join_has_one_way_out),
        cmocka_unit_test(a_many_sided_wheel_keeps_its_nearest_edges),
        cmocka_unit_test(a_kerb_in_a_compound_is_a_wall),
        cmocka_unit_test(a_ridge_bears_a_level_plank),
        cmocka_unit_test(a_saddle_bears_what_lies_across_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
