// Primitives and hulls.
#include "tests/core/cooking/checks.h"

static tum_shape *make_hull(model *m) {
    tum_shape_def def = model_def(m);
    def.type = TUM_HULL;
    tum_shape *shape = make(def);
    model_free(m);
    assert_sound_convex(shape->convex);
    return shape;
}

// Sums thin discs along y.
static tum_mass turned_mass(double radius, double tube, bool caps) {
    enum { DISCS = 20000 };
    tum_mass mass = {0};
    double height = tube + (caps ? 2 * radius : 0);
    for (int i = 0; i < DISCS; i++) {
        double y = ((i + 0.5) / DISCS - 0.5) * height, beyond = d_max(fabs(y) - tube / 2, 0);
        double r2 = radius * radius - beyond * beyond, volume = TUM_PI_DOUBLE * r2 * height / DISCS;
        mass.volume += volume;
        mass.inertia[4] += volume * r2 / 2;
        mass.inertia[8] = mass.inertia[0] += volume * (r2 / 4 + y * y);
    }
    return mass;
}

static void primitives_have_their_exact_mass(void **state) {
    (void)state;
    tum_mass ball = turned_mass(0.7, 0, true), pill = turned_mass(0.3, 1.4, true), can = turned_mass(0.3, 2, false);
    assert_mass(make((tum_shape_def){.type = TUM_SPHERE, .radius = 0.7}), &ball, 1e-7);
    assert_mass(make((tum_shape_def){.type = TUM_CAPSULE, .radius = 0.3, .height = 2}), &pill, 1e-7);
    assert_mass(make((tum_shape_def){.type = TUM_CYLINDER, .radius = 0.3, .height = 2}), &can, 1e-7);
    assert_mass(make_box(1, 2, 3), &(tum_mass){.volume = 6, .inertia = {6.5, 0, 0, 0, 5, 0, 0, 0, 2.5}}, 1e-14);
}

static void boxes_of_any_proportions_have_a_polyhedron(void **state) {
    (void)state;
    const double sizes[] = {1e-3, 0.7, 1e5};
    for (int i = 0; i < 27; i++) {
        tum_shape *box = make_box(sizes[i % 3], sizes[i / 3 % 3], sizes[i / 9]);
        assert_sound_convex(box->convex);
        assert_near(box->convex->planes[2].offset, sizes[i / 3 % 3] / 2, 1e-7 * sizes[i / 3 % 3]);
        tum_shape_release(box);
    }
}

static void principal_axes_rebuild_the_tensor(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int trial = 0; trial < 200; trial++) {
        quat turn = trial ? random_rotation(&seed) : QUAT_IDENTITY, axes;
        double given[3] = {3, trial % 3 ? 1e-3 : 3, 2}, tensor[9] = {0};
        for (int k = 0; k < 27; k++) {
            dv3 axis = dv3_rotate(turn, (dv3){k / 9 == 0, k / 9 == 1, k / 9 == 2});
            tensor[k % 9] += given[k / 9] * dv3_at(axis, k % 9 / 3) * dv3_at(axis, k % 3);
        }
        dv3 moments;
        tum_principal_axes(tensor, &moments, &axes);
        if (!trial) assert_true(axes.w == 1 && moments.z == 2);
        for (int k = 0; k < 3; k++) {
            dv3 axis = dv3_rotate(axes, (dv3){k == 0, k == 1, k == 2});
            for (size_t row = 0; row < 3; row++)
                assert_near(dv3_dot((dv3){tensor[3 * row], tensor[3 * row + 1], tensor[3 * row + 2]}, axis),
                            dv3_at(moments, k) * dv3_at(axis, (int)row), 2e-6);
        }
    }
}

static void a_hull_has_products_of_inertia_and_mirrors(void **state) {
    (void)state;
    const dv3 points[] = {{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    tum_mass want = {
        1, {-0.25, 0.5, 0.75}, .inertia = {0.4875, -0.025, -0.0375, -0.025, 0.375, 0.075, -0.0375, 0.075, 0.1875}};
    assert_mass(make((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = 4, .scale = {-1, 2, 3}}), &want,
                1e-13);
}

static void rounded_and_redundant_points_still_make_six_faces(void **state) {
    (void)state;
    uint64_t seed = 3;
    for (int trial = 0; trial < 100; trial++) {
        model m = {0};
        for (int i = 0; i < 125; i++)
            array_push(&m.vertices, (dv3){i % 5 * 0.25, floor(i % 25 / 5.0) * 0.5, floor(i / 25.0) * 0.75});
        quat turn = random_rotation(&seed);
        model_place(&m, 0, turn, random_point(&seed, trial % 2 ? 100 : 0));
        for (dv3 *p = m.vertices.items; p < m.vertices.items + 125; p++)
            *p = (dv3){round(p->x * 1e6) / 1e6, round(p->y * 1e6) / 1e6, round(p->z * 1e6) / 1e6};
        tum_shape *hull = make_hull(&m);
        assert_int_equal(hull->convex->face_count, 6);
        assert_int_equal(hull->convex->vertex_count, 8);
        assert_near(hull->mass.volume, 6, 1e-4);
        assert_near(hull->thickness, 1, 1e-3);
        tum_shape_release(hull);
    }
}

static void random_hulls_hold_their_points(void **state) {
    (void)state;
    uint64_t seed = 4;
    for (int trial = 0; trial < 300; trial++) {
        dv3 points[200], scale = {1, trial % 3 ? 1 : 0.02, trial % 5 ? 1 : 30};
        uint32_t count = 8 + random_below(&seed, 192);
        for (uint32_t i = 0; i < count; i++)
            points[i] = trial % 2 ? random_point(&seed, 1) : dv3_unit(random_point(&seed, 1));
        tum_shape *hull =
            make((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = count, .scale = scale});
        assert_sound_convex(hull->convex);
        for (uint32_t i = 0; i < count; i++)
            for (uint32_t f = 0; f < hull->convex->face_count; f++)
                assert_true(tum_plane_distance(hull->convex->planes[f], v3_mul(v3_from(points[i]), v3_from(scale))) <
                            1e-3);
        tum_shape_release(hull);
    }
}

static void big_hulls_keep_their_mass_and_nearly_their_size(void **state) {
    (void)state;
    model m = {0};
    model_add_ball(&m, 1, (dv3){0, 0, 0}, 200, 0);
    tum_shape *ball = make_hull(&m);
    assert_true(ball->convex->vertex_count <= TUM_MAX_CONVEX_VERTICES && ball->convex->inner_radius > 0.994);
    tum_mass want = turned_mass(1, 0, true);
    assert_mass(ball, &want, 1e-3);

    model_add_lathe(&m, (const double[][2]){{1, -0.5}, {1, 0.5}}, 2, 20000);
    tum_shape *can = make_hull(&m);
    assert_near(can->convex->inner_radius, 0.5, 1e-4);
    want = turned_mass(1, 1, false);
    assert_mass(can, &want, 2e-4);
}

static void the_table_of_kinds_agrees_with_cooked_shapes(void **state) {
    (void)state;
    model m = {0};
    model_add_box(&m, (dv3){1, 1, 1}, (dv3){0, 0, 0});
    tum_shape_part part = {.shape = make_box(1, 1, 1), .pose = POSE_IDENTITY};
    const float heights[4] = {0};
    tum_shape_def def = model_def(&m);
    def.radius = 1;
    def.height = 3;
    def.size = (dv3){1, 2, 3};
    def.heights = heights;
    def.count_x = def.count_z = 2;
    def.spacing_x = def.spacing_z = 1;
    def.parts = &part;
    def.part_count = 1;
    for (def.type = 0; def.type < TUM_SHAPE_TYPES; def.type++) {
        tum_shape_kind kind = TUM_SHAPE_KINDS[def.type];
        tum_shape *shape = make(def);
        assert_int_equal(kind.composite, shape->surface || shape->heightfield || shape->pieces);
        assert_int_equal(kind.convex, shape->convex || shape->radius > 0);
        assert_int_equal(kind.rounded, shape->outer_radius == shape->radius + shape->half_height);
        assert_int_equal(kind.static_only, shape->mass.volume == 0);
        assert_int_equal(tum_shape_make_solid(shape, &(tum_error){0}), !kind.static_only);
        assert_int_equal(kind.decomposable, shape->solid != NULL);
        tum_shape_release(shape);
    }
    tum_shape_release(part.shape);
    model_free(&m);
}

static void bad_definitions_are_refused_by_name(void **state) {
    (void)state;
    assert_refused((tum_shape_def){.type = TUM_SPHERE, .radius = NAN}, TUM_BAD_REQUEST, "radius: nan");
    assert_refused((tum_shape_def){.type = TUM_BOX, .size = {1, 0, 1}}, TUM_BAD_REQUEST, "size[1]: 0");
    assert_refused((tum_shape_def){.type = TUM_CAPSULE, .radius = 1, .height = 1}, TUM_BAD_REQUEST, "height: 1");
    const dv3 points[] = {{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {1, 1, 0}, {0, 0, 1}};
    tum_shape_def hull = {.type = TUM_HULL, .points = points, .point_count = 4};
    assert_refused(hull, TUM_BAD_REQUEST, "flat");
    hull.point_count = 3;
    assert_refused(hull, TUM_BAD_REQUEST, "at least 4");
    hull.point_count = 5;
    const dv3 scales[] = {{1, 1, 1e-5}, {1e-4, 1e-4, 1e-4}, {1, 0, 1}, {1e9, 1, 1}};
    const char *words[] = {"flat", "tiny", "scale", "point 1"};
    for (size_t i = 0; i < TUM_COUNT_OF(scales); i++) {
        hull.scale = scales[i];
        assert_refused(hull, TUM_BAD_REQUEST, words[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(primitives_have_their_exact_mass),
        cmocka_unit_test(boxes_of_any_proportions_have_a_polyhedron),
        cmocka_unit_test(principal_axes_rebuild_the_tensor),
        cmocka_unit_test(a_hull_has_products_of_inertia_and_mirrors),
        cmocka_unit_test(rounded_and_redundant_points_still_make_six_faces),
        cmocka_unit_test(random_hulls_hold_their_points),
        cmocka_unit_test(big_hulls_keep_their_mass_and_nearly_their_size),
        cmocka_unit_test(the_table_of_kinds_agrees_with_cooked_shapes),
        cmocka_unit_test(bad_definitions_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
