// GJK in lanes, on the pieces of two solids, against the reference.
#include "core/collision/gjk_bundle.h"
#include "tests/core/collision/reference.h"

// Hulls at a range of distances, which share their colliders' motions as the pieces of a shape do.
typedef struct {
    tum_shape *shapes[2 * LANES];
    tum_collider a[LANES], b[LANES];
    tum_hull_pairs pairs;
} sample;

static tum_shape *small_hull(uint64_t *seed) {
    for (;;) {
        tum_shape *hull = random_shape(HULL, seed);
        if (hull->convex->vertex_count <= TUM_MAX_SCANNED_VERTICES) return hull;
        tum_shape_release(hull);
    }
}

static void fill_sample(uint32_t count, uint64_t *seed, sample *s) {
    v3 travel = v3_scale(random_direction(seed), random_between(seed, 0, 0.1f));
    v3 turn = v3_scale(random_direction(seed), random_between(seed, 0, 0.1f));
    s->pairs.count = 0;
    for (size_t i = 0; i < count; i++) {
        s->shapes[2 * i] = small_hull(seed);
        s->shapes[2 * i + 1] = small_hull(seed);
        v3 direction = random_direction(seed);
        s->b[i] = place(s->shapes[2 * i], random_direction(seed), random_rotation(seed));
        s->a[i] = place(s->shapes[2 * i + 1], v3_add_scaled(s->b[i].center, direction, -10), random_rotation(seed));
        tum_cast_hit hit = {.distance = 10};
        tum_cast_shape(&s->b[i], &s->a[i], direction, 20, &hit);
        s->a[i] = shifted(s->a[i], v3_scale(direction, hit.distance - random_between(seed, -0.03f, 0.2f)));
        s->a[i].center = s->a[0].center;
        s->a[i].travel = travel;
        s->a[i].turn = turn;

        tum_subshape of_a, of_b;
        tum_make_subshape(&s->a[i], s->a[i].shape, &s->a[i].pose, &of_a);
        tum_make_subshape(&s->b[i], s->b[i].shape, &s->b[i].pose, &of_b);
        assert_int_equal(tum_add_hull_pair(&s->pairs, &of_a, &of_b), i + 1 == LANES);
    }
}

static void check_stays_apart(const tum_collider *a, const tum_collider *b) {
    for (int step = 0; step <= 4; step++) {
        tum_collider later = moved(*a, 0.25f * (float)step);
        assert_true(reference_distance(&later, b, NULL) > MARGIN - 1e-5);
    }
}

static void check_closest_points(const tum_collider *a, const tum_collider *b, const tum_closest_points *closest) {
    assert_near(closest->distance, reference_distance(a, b, NULL), 3e-5);
    assert_near(closest->distance, reference_separation(a, b, vec_to_v3(closest->normal)), 3e-5);
    assert_near(reference_point_distance(vec_to_v3(closest->point), b), 0, 3e-5);
    assert_near(reference_point_distance(vec_to_v3(tum_point_on_a(closest)), a), 0, 3e-5);
}

static void each_pair_is_culled_settled_or_left_rightly(void **state) {
    (void)state;
    uint32_t culled = 0, settled = 0, left_apart = 0;
    for (uint64_t round = 0; round < 60; round++) {
        uint64_t seed = round;
        uint32_t count = round % 2 ? LANES : 1 + round / 2 % LANES;
        sample s;
        fill_sample(count, &seed, &s);
        vec guess = round % 3 ? vec_from(random_direction(&seed)) : f4_splat(0);
        TUM_PICK(round % 4 ? tum_best_simd() : TUM_SIMD_BASELINE, tum_gjk_bundle)(&s.pairs, &guess, MARGIN);
        assert_int_equal(s.pairs.near >> count, 0);

        for (uint32_t i = 0; i < count; i++) {
            const tum_closest_points *closest = tum_settled_points(&s.pairs, i);
            bool is_near = s.pairs.near >> i & 1;
            if (!is_near) check_stays_apart(&s.a[i], &s.b[i]);
            if (closest) check_closest_points(&s.a[i], &s.b[i], closest);
            culled += !is_near;
            settled += closest != NULL;
            left_apart += is_near && !closest && reference_distance(&s.a[i], &s.b[i], NULL) > 0.01;
        }
        for (uint32_t i = 0; i < 2 * count; i++) tum_shape_release(s.shapes[i]);
    }
    assert_true(culled > 30 && settled > 100 && left_apart < settled / 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_pair_is_culled_settled_or_left_rightly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
