// The convex pieces of dynamic meshes, checked against each model's own formula.
#include <pthread.h>

#include "tests/core/cooking/checks.h"

// Negative inside.
typedef double distance_to(dv3 p);

static const dv3 ORIGIN = {0, 0, 0};

static double to_ring(dv3 p) { return hypot(hypot(p.x, p.z) - 1, p.y) - 0.2; }
static double to_shell(dv3 p) { return fabs(dv3_length(p) - 0.96) - 0.04; }
static double to_bowl(dv3 p) { return d_max(to_shell(p), p.y); }

static double to_cup(dv3 p) {
    double r = hypot(p.x, p.z);
    return d_max(d_max(r - 1, fabs(p.y - 0.75) - 0.75), -d_max(r - 0.95, 0.05 - p.y));
}

static double to_washer(dv3 p) { return d_max(fabs(hypot(p.x, p.z) - 0.53) - 0.47, fabs(p.y) - 0.05); }

static double to_hollow_cube(dv3 p) { return fabs(dv3_largest_abs(p) - 0.45) - 0.05; }

static bool pieces_hold(const tum_pieces *pieces, v3 point) {
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &pieces->bvh);
    for (uint32_t i; tum_bvh_next_in_box(&walk, (aabb){point, point}, &i);) {
        const tum_convex *convex = pieces->items[i].shape->convex;
        v3 local = pose_unapply(pieces->items[i].pose, point);
        uint32_t face = 0;
        while (face < convex->face_count && tum_plane_distance(convex->planes[face], local) <= 1e-4f) face++;
        if (face == convex->face_count) return true;
    }
    return false;
}

static tum_shape *make_solid(model *m) {
    tum_shape *shape = make_mesh(m);
    tum_error error = {0};
    assert_false(tum_shape_is_decomposed(shape));
    tum_shape_make_solid(shape, &error);
    assert_string_equal(error.message, "");
    for (uint32_t i = 0; i < shape->solid->count; i++) assert_sound_convex(shape->solid->items[i].shape->convex);
    return shape;
}

// Cooks the model in a random pose. Its pieces must hold what is `inside` deep, and nothing `outside` away.
static void assert_fits(model *m, distance_to *distance, double inside, double outside, uint32_t most_pieces) {
    uint64_t seed = m->corners.count;
    quat rotation = random_rotation(&seed);
    dv3 position = random_point(&seed, 20);
    model_place(m, 0, rotation, position);
    tum_shape *shape = make_solid(m);
    assert_in_range(shape->solid->count, 2, most_pieces);
    for (int i = 0; i < 200000; i++) {
        dv3 p = random_point(&seed, 1.6f);
        bool held = pieces_hold(shape->solid, v3_from(dv3_add(position, dv3_rotate(rotation, p))));
        if (held ? distance(p) > outside : distance(p) < -inside)
            fail_msg("a point %g from the solid is %s", distance(p), held ? "held" : "missed");
    }
    tum_shape_release(shape);
}

static void a_ring_keeps_its_hole(void **state) {
    (void)state;
    for (uint32_t sides = 32; sides <= 200; sides += 84) {
        model m = {0};
        model_add_torus(&m, 1, 0.2, sides, sides / 2);
        assert_fits(&m, to_ring, 0.015, 0.027, 20);
    }
}

static void thin_walls_keep_their_inside(void **state) {
    (void)state;
    model m = {0};
    model_add_cup(&m, 0.05, 48);
    assert_fits(&m, to_cup, 0.01, 0.03, 30);
    model_add_bowl(&m, 1, 0.08, 48);
    assert_fits(&m, to_bowl, 0.012, 0.035, 110);
}

static void cavities_stay_empty(void **state) {
    (void)state;
    model m = {0};
    model_add_ball(&m, 0.92, ORIGIN, 40, 0);
    model_flip(&m, 0, model_triangles(&m));
    model_add_ball(&m, 1, ORIGIN, 40, 0);
    assert_fits(&m, to_shell, 0.018, 0.045, 200);
    model_add_box(&m, (dv3){0.8, 0.8, 0.8}, ORIGIN);
    model_flip(&m, 0, 12);
    model_add_box(&m, (dv3){1, 1, 1}, ORIGIN);
    assert_fits(&m, to_hollow_cube, 1e-3, 1e-3, 8);
}

static void a_narrow_bore_stays_open(void **state) {
    (void)state;
    model m = {0};
    model_add_lathe(&m, (const double[][2]){{0.06, -0.05}, {1, -0.05}, {1, 0.05}, {0.06, 0.05}}, 4, 48);
    assert_fits(&m, to_washer, 0.01, 0.02, 12);
}

// The caps of its outer and inner walls cancel over its mouth.
static void a_cup_that_lacks_its_rim_gets_no_lid(void **state) {
    (void)state;
    model m = {0};
    model_add_cup(&m, 0.05, 40);
    uint32_t kept = 0;
    for (uint32_t k = 0; k < m.corners.count; k++)
        if (k / 6 % 6 != 2) m.corners.items[kept++] = m.corners.items[k];
    m.corners.count = kept;
    assert_fits(&m, to_cup, 0.01, 0.03, 40);
}

// ---- Open meshes. Each formula is the distance from a wall just behind the surface.

static const double OPEN_CUP[][2] = {{0, 0}, {1, 0}, {1, 1.5}};

static double to_open_cup(dv3 p) {
    double r = hypot(p.x, p.z);
    return d_max(d_max(r - 1, fabs(p.y - 0.75) - 0.75), -d_max(r - 0.99, 0.01 - p.y));
}

static double to_open_bowl(dv3 p) { return d_max(fabs(dv3_length(p) - 0.995) - 0.005, p.y); }
static double to_pipe(dv3 p) { return d_max(fabs(hypot(p.x, p.z) - 0.0955) - 0.0045, fabs(p.y) - 1.5); }

static double to_lidless_box(dv3 p) {
    double inside = d_max(d_max(fabs(p.x), fabs(p.z)), -p.y) - 0.99;
    return d_max(dv3_largest_abs(p) - 1, -inside);
}

static double to_cup_with_ball(dv3 p) { return d_min(to_open_cup(p), dv3_distance(p, (dv3){0, 0.6, 0}) - 0.4); }

static void add_open_bowl(model *m, uint32_t sides) {
    double(*profile)[2] = tum_alloc(sides / 4 + 1, sizeof *profile);
    for (uint32_t i = 0; i <= sides / 4; i++) {
        profile[i][0] = sin(2 * M_PI * i / sides);
        profile[i][1] = -cos(2 * M_PI * i / sides);
    }
    model_add_open_lathe(m, profile, sides / 4 + 1, sides);
    free(profile);
}

static void open_meshes_get_walls_and_no_lid(void **state) {
    (void)state;
    model m = {0};
    model_add_open_lathe(&m, OPEN_CUP, 3, 48);
    assert_fits(&m, to_open_cup, 0.0045, 0.03, 40);
    add_open_bowl(&m, 64);
    assert_fits(&m, to_open_bowl, 0.0045, 0.03, 180);
    model_add_open_lathe(&m, (const double[][2]){{0.1, -1.5}, {0.1, 1.5}}, 2, 24);
    assert_fits(&m, to_pipe, 0.003, 0.012, 20);
    model_add_box(&m, (dv3){2, 2, 2}, ORIGIN);
    m.corners.count -= 6;
    assert_fits(&m, to_lidless_box, 1e-3, 5e-3, 6);
}

static void an_open_mesh_may_be_wound_any_way_or_both(void **state) {
    (void)state;
    for (int flaw = 0; flaw < 4; flaw++) {
        model m = {0};
        model_add_open_lathe(&m, OPEN_CUP, 3, 48);
        uint32_t count = model_triangles(&m);
        if (flaw == 0) model_add_open_lathe(&m, OPEN_CUP, 3, 48);
        if (flaw < 3) model_flip(&m, 0, flaw == 2 ? count / 3 : count);
        if (flaw == 3) model_unweld(&m);
        assert_fits(&m, to_open_cup, 0.0045, 0.03, 40);
    }
}

static void an_open_mesh_keeps_its_other_shells(void **state) {
    (void)state;
    model m = {0};
    model_add_open_lathe(&m, OPEN_CUP, 3, 48);
    model_add_ball(&m, 0.4, (dv3){0, 0.6, 0}, 32, 0);
    assert_fits(&m, to_cup_with_ball, 0.01, 0.03, 40);

    // A tube with a loose disc across it, and a smaller cup inside.
    model_add_open_lathe(&m, OPEN_CUP + 1, 2, 48);
    model_add_open_lathe(&m, (const double[][2]){{0, 0.2}, {0.98, 0.2}}, 2, 19);
    model_add_open_lathe(&m, (const double[][2]){{0, 0.5}, {0.3, 0.5}, {0.3, 1}}, 3, 16);
    tum_shape *shape = make_solid(&m);
    const tum_pieces *pieces = shape->solid;
    assert_true(pieces_hold(pieces, (v3){0.6f, 0.196f, 0}) || pieces_hold(pieces, (v3){0.6f, 0.204f, 0}));
    assert_true(pieces_hold(pieces, (v3){0, 0.504f, 0}));
    assert_false(pieces_hold(pieces, (v3){0, 0.8f, 0}) || pieces_hold(pieces, (v3){0.6f, 1, 0}));
    tum_shape_release(shape);
}

static void a_small_hole_or_a_missing_triangle_leaves_a_solid(void **state) {
    (void)state;
    for (int kind = 0; kind < 3; kind++) {
        model m = {0};
        if (kind == 0) model_add_box(&m, (dv3){2, 2, 2}, ORIGIN);
        if (kind == 0) m.corners.count -= 3;
        if (kind == 1) model_add_open_lathe(&m, (const double[][2]){{0, -1}, {1, -1}, {1, 1}, {0.1, 1}}, 4, 24);
        if (kind == 2) model_add_ball(&m, 1, ORIGIN, 32, 0);
        for (uint32_t k = 0; kind == 2 && k < 6; k++) m.corners.items[6 * 8 + k] = 0; // a quad on its equator
        tum_shape *shape = make_solid(&m);
        assert_int_equal(shape->repairs.capped_holes, 1);
        assert_true(shape->solid->count == 1 && pieces_hold(shape->solid, (v3){0, 0, 0}));
        tum_shape_release(shape);
    }
}

static void convex_parts_stay_whole(void **state) {
    (void)state;
    model m = {0};
    model_add_ball(&m, 1, ORIGIN, 24, 0);
    tum_shape *ball = make_solid(&m);
    model_add_box(&m, (dv3){2, 0.2, 0.2}, ORIGIN);
    model_add_box(&m, (dv3){0.2, 1, 0.2}, (dv3){0, -0.6, 0});
    m.corners.count -= 6; // its open end is against the bar
    tum_shape *tee = make_solid(&m);
    assert_true(ball->solid->count == 1 && tee->solid->count == 2);
    assert_true(tee->solid->items[0].shape->convex->face_count == 6 &&
                tee->solid->items[1].shape->convex->face_count == 6);
    tum_shape_release(ball);
    tum_shape_release(tee);
}

// Random heaps of lattice cubes have every kind of notch, tunnel and touching edge, and an exact answer.
static void heaps_of_cubes_are_matched_cell_by_cell(void **state) {
    (void)state;
    uint64_t seed = 10;
    for (int trial = 0; trial < 12; trial++) {
        model m = {0};
        uint64_t cells = random_bits(&seed);
        // Some have a closed room at (1, 1, 1).
        if (trial % 3 == 0) cells = (cells | 0x2002520020u) & ~(UINT64_C(1) << 21);
        for (int i = 0; i < 64; i++)
            if (cells >> i & 1) model_add_box(&m, (dv3){1, 1, 1}, (dv3){i & 3, i >> 2 & 3, i >> 4});
        tum_shape *shape = make_solid(&m);
        for (int i = 0; i < 64 * 20; i++) {
            dv3 p = dv3_add((dv3){i & 3, i >> 2 & 3, i >> 4 & 3}, random_point(&seed, 0.42f));
            assert_int_equal(pieces_hold(shape->solid, v3_from(p)), cells >> (i & 63) & 1);
        }
        tum_shape_release(shape);
    }
}

static void *cook(void *shape) { return tum_shape_make_solid(shape, &(tum_error){0}) ? shape : NULL; }

static void threads_may_cook_one_mesh_through_several_shapes(void **state) {
    (void)state;
    model m = {0};
    model_add_torus(&m, 1, 0.2, 16, 6);
    tum_shape *ring = make_mesh(&m);
    tum_shape_part parts[] = {{tum_shape_retain(ring), POSE_IDENTITY},
                              {tum_shape_retain(ring), {{5, 0, 0}, QUAT_IDENTITY}}};
    tum_shape *pair = make_compound(parts, 2);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) assert_int_equal(pthread_create(&threads[i], NULL, cook, i % 2 ? ring : pair), 0);
    for (int i = 0; i < 4; i++) {
        void *cooked;
        pthread_join(threads[i], &cooked);
        assert_non_null(cooked);
    }
    assert_true(pair->pieces->count == 2 && pair->solid->count == 2 * ring->solid->count);
    assert_true(pieces_hold(pair->solid, (v3){6, 0, 0}) && !pieces_hold(pair->solid, (v3){5, 0, 0}));
    tum_shape_release(ring);
    tum_shape_release(pair);
}

static void too_many_triangles_can_be_static_but_not_dynamic(void **state) {
    (void)state;
    model m = {0};
    model_add_box(&m, (dv3){1, 1, 1}, ORIGIN);
    while (model_triangles(&m) <= TUM_MAX_DYNAMIC_TRIANGLES) model_add_triangle(&m, 0, 0, 1);
    tum_shape *shape = make_mesh(&m);
    tum_error error;
    assert_true(tum_shape_is_decomposed(shape) && !tum_shape_make_solid(shape, &error) && error.status == TUM_LIMIT);
    tum_shape_release(shape);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_keeps_its_hole),
        cmocka_unit_test(thin_walls_keep_their_inside),
        cmocka_unit_test(cavities_stay_empty),
        cmocka_unit_test(a_narrow_bore_stays_open),
        cmocka_unit_test(a_cup_that_lacks_its_rim_gets_no_lid),
        cmocka_unit_test(open_meshes_get_walls_and_no_lid),
        cmocka_unit_test(an_open_mesh_may_be_wound_any_way_or_both),
        cmocka_unit_test(an_open_mesh_keeps_its_other_shells),
        cmocka_unit_test(a_small_hole_or_a_missing_triangle_leaves_a_solid),
        cmocka_unit_test(convex_parts_stay_whole),
        cmocka_unit_test(heaps_of_cubes_are_matched_cell_by_cell),
        cmocka_unit_test(threads_may_cook_one_mesh_through_several_shapes),
        cmocka_unit_test(too_many_triangles_can_be_static_but_not_dynamic),
    };
    if (SEEKING_RACES) cmocka_set_test_filter("threads_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
