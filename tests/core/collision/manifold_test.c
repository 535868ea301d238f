// Poses whose contacts are known in closed form, at the extremes of size and speed.
#include "tests/core/collision/reference.h"

static const v3 UP = {0, 1, 0};
static const v3 ORIGIN = {0, 0, 0};

static tum_shape *make_round(tum_shape_type type, double radius, double height) {
    return make_shape((tum_shape_def){.type = type, .radius = radius, .height = height});
}

// A square, centred on the origin, of two triangles.
static tum_shape *make_sheet(double side) {
    const dv3 points[] = {
        {-side / 2, 0, -side / 2}, {-side / 2, 0, side / 2}, {side / 2, 0, -side / 2}, {side / 2, 0, side / 2}};
    static const uint32_t TRIANGLES[] = {0, 1, 2, 2, 1, 3};
    return make_shape((tum_shape_def){
        .type = TUM_MESH, .points = points, .point_count = 4, .triangles = TRIANGLES, .triangle_count = 2});
}

static tum_shape *make_hull_slab(double side) {
    dv3 points[8];
    for (int k = 0; k < 8; k++)
        points[k] = (dv3){k & 1 ? side / 2 : -side / 2, k & 2 ? 1 : -1, k & 4 ? side / 2 : -side / 2};
    return make_shape((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = 8});
}

enum { BOX_GROUND, HULL_GROUND, CYLINDER_GROUND, MESH_GROUND, PLANE_GROUND, GROUNDS };

// Its top is at y = 0. The caller releases its shape.
static tum_collider make_ground(int which, double side) {
    const v3 below = {0, -1, 0};
    switch (which) {
    case BOX_GROUND: return place(make_box(side, 2, side), below, QUAT_IDENTITY);
    case HULL_GROUND: return place(make_hull_slab(side), below, QUAT_IDENTITY);
    case CYLINDER_GROUND: return place(make_round(TUM_CYLINDER, side / 2, 2), below, QUAT_IDENTITY);
    case MESH_GROUND: return place(make_sheet(side), ORIGIN, QUAT_IDENTITY);
    default: return place(make_shape((tum_shape_def){.type = TUM_PLANE}), ORIGIN, QUAT_IDENTITY);
    }
}

static void release(const tum_collider *collider) { tum_shape_release((tum_shape *)collider->shape); }

// One manifold that faces up, with `count` points at `separation` whose mean is under the centre. Returns how far
// the nearest is from there.
static float check_resting(const tum_contacts *contacts, uint32_t count, float separation, float tolerance) {
    assert_int_equal(contacts->count, 1);
    const tum_manifold *m = contacts->manifolds;
    assert_near(v3_length(v3_sub(m->normal, UP)), 0, 1e-5);
    assert_int_equal(m->count, count);
    v3 sum = ORIGIN;
    float nearest = INFINITY;
    for (uint32_t k = 0; k < count; k++) {
        v3 level = v3_mul(m->points[k].arm, (v3){1, 0, 1});
        assert_near(m->points[k].separation, separation, tolerance);
        sum = v3_add(sum, level);
        nearest = f_min(nearest, v3_length(level));
    }
    assert_near(v3_length(sum), 0, 4 * tolerance);
    return nearest;
}

static void a_cube_rests_on_its_corners_at_any_scale(void **state) {
    (void)state;
    static const float SIZES[][2] = {{0.001f, 200}, {0.01f, 200}, {0.01f, 1e5f}, {1, 10}, {1, 1e5f}, {1000, 1e5f}};
    uint64_t seed = 1;
    for (int round = 0; round < 6 * GROUNDS * 10; round++) {
        float size = SIZES[round % 6][0];
        float side = SIZES[round % 6][1];
        float sunk = f_min(0.01f * size, 0.002f);
        tum_shape *shape = make_box(size, size, size);
        tum_collider cube =
            place(shape, ORIGIN, tum_quat_from_rotation_vector((v3){0, random_between(&seed, 0, 3), 0}));
        v3 away = v3_mul(random_direction(&seed), (v3){0.4f * side, 0, 0.4f * side});
        tum_collider ground = shifted(make_ground(round / 6 % GROUNDS, side), v3_add_scaled(away, UP, sunk - size / 2));
        tum_contacts contacts;
        tum_collide(&cube, &ground, f_min(MARGIN, 0.2f * size), &(tum_pair_hint){0}, &contacts);
        assert_near(check_resting(&contacts, 4, -sunk, 1e-6f + 1e-6f * size), size * sqrt(0.5), 1e-3 * size);
        release(&cube);
        release(&ground);
    }
}

static void round_sides_rest_on_their_ends_however_they_are_rolled(void **state) {
    (void)state;
    for (int round = 0; round < 2 * GROUNDS * 20; round++) {
        bool capsule = round & 1;
        tum_shape *shape = make_round(capsule ? TUM_CAPSULE : TUM_CYLINDER, 0.3, capsule ? 1.6 : 1);
        quat lying = quat_mul(tum_quat_from_rotation_vector((v3){TUM_PI / 2, 0, 0}),
                              tum_quat_from_rotation_vector((v3){0, 0.37f * (float)round, 0}));
        tum_collider log = place(shape, (v3){1, 0.299f, 0.8f}, lying);
        tum_collider ground = make_ground(round / 2 % GROUNDS, 10);
        log.travel = (v3){0.9f, 0, 0};
        log.turn = (v3){0, 0, -3};
        tum_contacts contacts = collide(&log, &ground);
        assert_near(check_resting(&contacts, 2, -0.001f, 1e-5f), 0.5, 1e-4);
        assert_true(tum_time_of_impact(&log, &ground, 0.001f) == 1);
        release(&log);
        release(&ground);
    }
}

static void a_cylinder_stands_on_the_same_points_as_it_trembles(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int which = 0; which < GROUNDS; which++) {
        tum_shape *shape = make_round(TUM_CYLINDER, 0.3, 1);
        tum_collider ground = make_ground(which, 10);
        for (int round = 0; round < 50; round++) {
            quat tremble = tum_quat_from_rotation_vector(v3_scale(random_direction(&seed), 2e-5f));
            tum_collider can = place(shape, (v3){1, 0.499f, 1}, tremble);
            tum_contacts contacts = collide(&can, &ground);
            assert_near(check_resting(&contacts, 4, -0.001f, 3e-5f), 0.3, 1e-4);
            for (int k = 0; k < 4; k++)
                assert_near(contacts.manifolds[0].points[k].arm.x * contacts.manifolds[0].points[k].arm.z, 0, 1e-4);
        }
        tum_shape_release(shape);
        release(&ground);
    }
}

static void equal_shapes_stack_on_their_full_width(void **state) {
    (void)state;
    tum_shape *shapes[] = {make_box(1, 1, 1), make_round(TUM_CYLINDER, 0.5, 1)};
    for (int round = 0; round < 40; round++) {
        quat twist = tum_quat_from_rotation_vector((v3){0, 0.04f * (float)(round >> 1), 0});
        tum_collider upper = place(shapes[round & 1], (v3){0, 0.999f, 0}, twist);
        tum_collider lower = place(shapes[round & 1], ORIGIN, QUAT_IDENTITY);
        tum_contacts contacts = collide(&upper, &lower);
        assert_true(check_resting(&contacts, 4, -0.001f, 0.05f) > 0.45f);
        assert_near(least_separation(&upper, &lower, &contacts, 0), -0.001, 1e-5);
    }
    tum_shape_release(shapes[0]);
    tum_shape_release(shapes[1]);
}

static void parallel_logs_touch_along_the_stretch_they_share(void **state) {
    (void)state;
    tum_shape *shapes[] = {make_round(TUM_CAPSULE, 0.3, 1.6), make_round(TUM_CYLINDER, 0.3, 1)};
    for (int round = 0; round < 4; round++) {
        tum_collider a = place(shapes[round & 1], (v3){0.599f, 0.25f, 0}, QUAT_IDENTITY);
        tum_collider b = place(shapes[round >> 1], ORIGIN, QUAT_IDENTITY);
        tum_contacts contacts = collide(&a, &b);
        const tum_manifold *m = contacts.manifolds;
        assert_true(contacts.count == 1 && m->count == 2);
        assert_near(m->normal.x, 1, 1e-6);
        assert_near(f_min(m->points[0].arm.y, m->points[1].arm.y), -0.5, 1e-5);
        assert_near(f_max(m->points[0].arm.y, m->points[1].arm.y), 0.25, 1e-5);
    }
    tum_shape_release(shapes[0]);
    tum_shape_release(shapes[1]);
}

static void the_fastest_shot_meets_the_thinnest_wall(void **state) {
    (void)state;
    tum_shape *shots[] = {make_round(TUM_SPHERE, 0.005, 0), make_box(0.01, 0.01, 0.01),
                          make_round(TUM_CAPSULE, 0.002, 0.01), make_round(TUM_CYLINDER, 0.004, 0.01)};
    tum_shape *walls[] = {make_box(400, 0.001, 400), make_sheet(400)};
    for (int round = 0; round < 16; round++) {
        float side = round & 8 ? -1 : 1;
        tum_collider shot = place(shots[round & 3], ORIGIN, QUAT_IDENTITY);
        tum_collider wall = place(walls[round >> 2 & 1], (v3){3, -50 * side, 3}, QUAT_IDENTITY);
        shot.travel = (v3){40, -160 * side, 40};
        float gap = 50 - 0.005f - (round & 4 ? 0 : 0.0005f);
        tum_contacts contacts;
        tum_collide(&shot, &wall, 0.002f, &(tum_pair_hint){0}, &contacts);
        assert_true(contacts.count == 1 && contacts.swept);
        assert_near(contacts.manifolds[0].normal.y, side, 1e-6);
        assert_near(least_separation(&shot, &wall, &contacts, 0), gap, 1e-4);
        assert_near(160 * tum_time_of_impact(&shot, &wall, 0.001f), gap + 0.001, 2e-4);
    }
    for (int k = 0; k < 4; k++) tum_shape_release(shots[k]);
    tum_shape_release(walls[0]);
    tum_shape_release(walls[1]);
}

// A rod makes two whole turns in the tick, so it ends where it began, clear of the floor.
static void a_whirling_rod_is_stopped_at_the_floor(void **state) {
    (void)state;
    tum_shape *shape = make_round(TUM_CAPSULE, 0.01, 2.02);
    for (int which = 0; which < GROUNDS; which++) {
        tum_collider rod = place(shape, (v3){0, 0.51f, 0}, tum_quat_from_rotation_vector((v3){0, 0, TUM_PI / 2}));
        tum_collider ground = make_ground(which, 10);
        rod.turn = (v3){0, 0, 4 * TUM_PI};
        assert_near(4 * TUM_PI * tum_time_of_impact(&rod, &ground, 0.002f), asin(0.502), 4e-4);
        tum_contacts contacts = collide(&rod, &ground);
        assert_near(least_separation(&rod, &ground, &contacts, (float)asin(0.5) / (4 * TUM_PI)), 0, 1e-3);
        rod = shifted(rod, (v3){0, 0.502f, 0});
        contacts = collide(&rod, &ground);
        assert_true(tum_time_of_impact(&rod, &ground, 0.002f) == 1 &&
                    least_separation(&rod, &ground, &contacts, 1) >= 0);
        release(&ground);
    }
    tum_shape_release(shape);
}

// It swings flat against the wall as it goes, so that its tip is never deeper than at the start.
static void a_rod_is_not_drawn_through_a_wall_that_it_has_pierced(void **state) {
    (void)state;
    tum_shape *shape = make_round(TUM_CAPSULE, 0.01, 1);
    tum_shape *walls[] = {make_box(20, 0.02, 20), make_sheet(20)};
    for (int k = 0; k < 2; k++) {
        tum_collider rod =
            place(shape, (v3){1, 0.05f, 2}, tum_quat_from_rotation_vector((v3){0, 0, TUM_PI / 2 - 0.4f}));
        tum_collider wall = place(walls[k], ORIGIN, QUAT_IDENTITY);
        rod.travel.y = -0.1f;
        rod.turn.z = 0.4f;
        assert_near(0.1 * tum_time_of_impact(&rod, &wall, 0.004f), k ? 0.0404 : 0.0304, 1e-4);
        tum_shape_release(walls[k]);
    }
    tum_shape_release(shape);
}

static void long_rays_and_casts_find_a_cell_of_a_large_field(void **state) {
    (void)state;
    enum { SIDE = 301 };
    static float heights[SIDE * SIDE];
    for (int k = 0; k < SIDE * SIDE; k++) heights[k] = 0.1f * (float)(k % SIDE - 150); // the plane y = x / 10
    tum_shape *shape = make_shape((tum_shape_def){
        .type = TUM_HEIGHTFIELD, .heights = heights, .count_x = SIDE, .count_z = SIDE, .spacing_x = 1, .spacing_z = 1});
    tum_shape *ball = make_round(TUM_SPHERE, 0.5, 0);
    v3 normal = v3_normalize_or((v3){-0.1f, 1, 0}, UP);
    uint64_t seed = 3;
    for (int round = 0; round < 300; round++) {
        float x = (float)random_below(&seed, 200) - 100;
        float z = (float)random_below(&seed, 200) - 100; // on a vertex
        v3 way = round % 3 ? random_direction(&seed) : (v3){0, -1, 0};
        if (fabsf(v3_dot(way, normal)) < 0.05f) continue;
        v3 origin = v3_add_scaled((v3){x, 0.1f * x, z}, way, -200);
        tum_collider field = place(shape, v3_neg(origin), QUAT_IDENTITY);
        tum_collider mover = place(ball, ORIGIN, QUAT_IDENTITY);
        tum_cast_hit hit;
        assert_true(tum_cast_ray(&field, ORIGIN, way, 1e7f, &hit));
        assert_near(hit.distance, 200, 1e-3);
        assert_near(fabsf(v3_dot(hit.normal, normal)), 1, 1e-5);
        assert_false(tum_cast_ray(&field, ORIGIN, way, 199.9f, &hit));
        assert_true(tum_cast_shape(&field, &mover, way, 1e7f, &hit));
        assert_near(hit.distance, 200 - 0.5f / fabsf(v3_dot(way, normal)), 2e-3);
    }
    tum_shape_release(shape);
    tum_shape_release(ball);
}

static void casts_reach_as_far_as_the_coordinates_go(void **state) {
    (void)state;
    tum_shape *cube = make_box(1, 1, 1);
    for (int which = 0; which < GROUNDS; which++) {
        tum_collider ground = shifted(make_ground(which, 200), (v3){7, -10, 3});
        tum_collider mover = place(cube, ORIGIN, QUAT_IDENTITY);
        tum_cast_hit hit;
        assert_true(tum_cast_shape(&ground, &mover, (v3){0.6f, -0.8f, 0}, 1e7f, &hit));
        assert_near(hit.distance, 9.5 / 0.8, 1e-3);
        assert_near(hit.point.y, -10, 1e-3);
        assert_false(tum_cast_shape(&ground, &mover, (v3){0.6f, 0.8f, 0}, 1e7f, &hit));
        mover = shifted(mover, (v3){0, -9.6f, 0});
        assert_true(tum_cast_shape(&ground, &mover, UP, 1, &hit) && hit.distance == 0);
        // A surface has no inside.
        assert_int_equal(tum_cast_ray(&ground, (v3){0, -10.5f, 0}, (v3){1, 0, 0}, 1, &hit), which != MESH_GROUND);
        release(&ground);
    }
    tum_shape_release(cube);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cube_rests_on_its_corners_at_any_scale),
        cmocka_unit_test(round_sides_rest_on_their_ends_however_they_are_rolled),
        cmocka_unit_test(a_cylinder_stands_on_the_same_points_as_it_trembles),
        cmocka_unit_test(equal_shapes_stack_on_their_full_width),
        cmocka_unit_test(parallel_logs_touch_along_the_stretch_they_share),
        cmocka_unit_test(the_fastest_shot_meets_the_thinnest_wall),
        cmocka_unit_test(a_whirling_rod_is_stopped_at_the_floor),
        cmocka_unit_test(a_rod_is_not_drawn_through_a_wall_that_it_has_pierced),
        cmocka_unit_test(long_rays_and_casts_find_a_cell_of_a_large_field),
        cmocka_unit_test(casts_reach_as_far_as_the_coordinates_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
