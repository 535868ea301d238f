// Hulls of awkward points, checked against every point and every face.
#include "core/cooking/quickhull.h"
#include "tests/core/cooking/checks.h"

enum { CLOUD, SPHERE, LATTICE, CYLINDER, CONE, CLUSTERS, FAMILIES };

static dv3 family_point(int family, uint32_t index, uint32_t count, uint64_t *seed) {
    double angle = 4 * TUM_PI_DOUBLE * (index >> 1) / count;
    switch (family) {
    case CLOUD: return random_point(seed, 1);
    case SPHERE: return dv3_unit(random_point(seed, 1));
    case LATTICE: {
        dv3 point = random_point(seed, 2);
        return (dv3){round(point.x) / 2, round(point.y) / 2, round(point.z) / 2};
    }
    case CYLINDER: return (dv3){cos(angle), index & 1 ? 1 : -1, sin(angle)};
    case CONE: return index & 1 ? (dv3){0, 1, 0} : (dv3){cos(angle), -1, sin(angle)};
    default: {
        // A cube's corners, each repeated with errors of every size from rounding up.
        dv3 corner = {index & 1 ? 1 : -1, index & 2 ? 1 : -1, index & 4 ? 1 : -1};
        return dv3_add_scaled(corner, random_point(seed, 1), pow(10, -6.0 - random_below(seed, 11)));
    }
    }
}

static void assert_closed(const tum_polytope *hull) {
    uint32_t *twins = tum_polytope_twins(hull);
    assert_non_null(twins);
    free(twins);
    assert_int_equal(hull->vertices.count + hull->ends.count, hull->corners.count / 2 + 2);
}

static double reach_along(const dv3 *points, uint32_t count, dv3 direction) {
    double reach = -INFINITY;
    for (uint32_t i = 0; i < count; i++) reach = d_max(reach, dv3_dot(points[i], direction));
    return reach;
}

// Along each face's normal, the hull's vertices must reach as far as the points do.
static void assert_holds(const tum_polytope *hull, const dv3 *points, uint32_t count, double tolerance) {
    for (uint32_t face = 0; face < hull->ends.count; face++) {
        dv3 normal = dv3_unit(tum_polytope_normal(hull, face));
        assert_near(reach_along(hull->vertices.items, hull->vertices.count, normal), reach_along(points, count, normal),
                    tolerance);
    }
}

static void degenerate_points_give_a_closed_hull_that_holds_them(void **state) {
    (void)state;
    uint64_t seed = 21;
    for (int trial = 0; trial < 600; trial++) {
        dv3 points[200];
        uint32_t count = 24 + 2 * random_below(&seed, 88);
        double size = pow(10, (double)random_below(&seed, 7) - 1);
        double squash = trial % 5 ? 1 : 0.02;
        quat turn = trial % 7 < 2 ? QUAT_IDENTITY : random_rotation(&seed);
        dv3 offset = dv3_scale(random_point(&seed, 20), trial % 11 < 4 ? size : 0);
        for (uint32_t i = 0; i < count; i++) {
            dv3 point = family_point(trial % FAMILIES, i, count, &seed);
            point.y *= squash;
            points[i] = dv3_add_scaled(offset, dv3_rotate(turn, point), size);
        }
        tum_polytope hull;
        assert_true(tum_quickhull(points, count, 0, 0, &hull));
        assert_closed(&hull);
        assert_holds(&hull, points, count, 1e-8 * size);
        tum_polytope_free(&hull);

        tum_shape *shape = make((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = count});
        assert_sound_convex(shape->convex);
        tum_shape_release(shape);
    }
}

static void a_turned_lattice_is_a_box(void **state) {
    (void)state;
    uint64_t seed = 22;
    for (int trial = 0; trial < 50; trial++) {
        dv3 points[216];
        quat turn = trial ? random_rotation(&seed) : QUAT_IDENTITY;
        for (int i = 0; i < 216; i++) {
            int cell = (i * 101 + trial) % 216;
            points[i] = dv3_rotate(turn, (dv3){cell % 6 * 0.2, floor(cell % 36 / 6.0) * 0.4, floor(cell / 36.0) * 0.6});
        }
        tum_polytope hull;
        assert_true(tum_quickhull(points, 216, 0, 0, &hull));
        assert_int_equal(hull.vertices.count, 8);
        assert_int_equal(hull.ends.count, 6);
        assert_near(tum_polytope_moments(&hull, points[0]).volume, 6, 1e-13);
        tum_polytope_free(&hull);
    }
}

static void a_tolerance_or_a_limit_leaves_out_the_least_prominent_points(void **state) {
    (void)state;
    enum { COUNT = 3000 };
    static dv3 points[COUNT];
    uint64_t seed = 23;
    for (uint32_t i = 0; i < COUNT; i++) points[i] = family_point(SPHERE, i, COUNT, &seed);
    tum_polytope hull;
    assert_true(tum_quickhull(points, COUNT, 0, 0, &hull));
    assert_int_equal(hull.vertices.count, COUNT);
    tum_polytope_free(&hull);

    assert_true(tum_quickhull(points, COUNT, 0.02, 0, &hull));
    assert_true(hull.vertices.count < COUNT / 10);
    assert_holds(&hull, points, COUNT, 0.021);
    tum_polytope_free(&hull);

    // With n vertices spread evenly, the faces lie about 2.4 / n inside the sphere.
    assert_true(tum_quickhull(points, COUNT, 0, 100, &hull));
    assert_int_equal(hull.vertices.count, 100);
    assert_holds(&hull, points, COUNT, 0.06);
    tum_polytope_free(&hull);
}

// Off a sharp rim, a point can be near the planes of all the faces and still far from the hull.
static void a_tolerance_holds_at_a_sharp_rim(void **state) {
    (void)state;
    enum { RIM = 400 };
    dv3 points[RIM + 2] = {[RIM] = {0, 0.02, 0}, [RIM + 1] = {0, -0.02, 0}};
    for (int i = 0; i < RIM; i++)
        points[i] = (dv3){cos(2 * TUM_PI_DOUBLE * i / RIM), 0, sin(2 * TUM_PI_DOUBLE * i / RIM)};
    tum_polytope hull;
    assert_true(tum_quickhull(points, RIM + 2, 0.004, 0, &hull));
    assert_true(hull.vertices.count < RIM / 4);
    for (int i = 0; i < RIM; i++)
        assert_near(reach_along(hull.vertices.items, hull.vertices.count, points[i]), 1, 0.004);
    tum_polytope_free(&hull);
}

static void flat_points_have_no_hull(void **state) {
    (void)state;
    uint64_t seed = 24;
    for (int dimensions = 0; dimensions < 3; dimensions++) {
        dv3 points[50];
        quat turn = random_rotation(&seed);
        for (int i = 0; i < 50; i++) {
            dv3 point = random_point(&seed, 1);
            points[i] = dv3_rotate(turn, (dv3){point.x * (dimensions > 0), point.y * (dimensions > 1), 3});
        }
        tum_polytope hull;
        assert_false(tum_quickhull(points, 50, 0, 0, &hull));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(degenerate_points_give_a_closed_hull_that_holds_them),
        cmocka_unit_test(a_turned_lattice_is_a_box),
        cmocka_unit_test(a_tolerance_or_a_limit_leaves_out_the_least_prominent_points),
        cmocka_unit_test(a_tolerance_holds_at_a_sharp_rim),
        cmocka_unit_test(flat_points_have_no_hull),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
