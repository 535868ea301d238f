#include <string.h>

#include "tests/core/cooking/checks.h"

static tum_archive written(tum_shape *shape, bool solid) {
    tum_archive archive = {0};
    tum_shape_archive(&archive, &shape, solid);
    return archive;
}

static tum_shape *read_back(const uint8_t *data, size_t size) {
    tum_archive archive = tum_archive_reader(data, size);
    tum_shape *shape = NULL;
    tum_shape_archive(&archive, &shape, true);
    assert_true(tum_archive_ok(&archive) == (shape != NULL));
    return shape;
}

static void assert_same_bytes(tum_archive a, tum_archive b) {
    assert_int_equal(a.size, b.size);
    assert_memory_equal(a.data, b.data, a.size);
    free(a.data);
    free(b.data);
}

// One of each type that may be dynamic, apart from each other, and one of them twice.
static tum_shape *make_medley(uint32_t ring_sides) {
    uint64_t seed = 11;
    model m = {0};
    model_add_torus(&m, 1, 0.3, ring_sides, ring_sides / 2 + 1);
    dv3 points[7];
    for (int i = 0; i < 7; i++) points[i] = random_point(&seed, 1);
    tum_shape *hull = make((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = 7});
    tum_shape_part inner[] = {{make_mesh(&m), POSE_IDENTITY},
                              {tum_shape_retain(hull), {{0, 4, 0}, random_rotation(&seed)}}};
    tum_shape_part parts[] = {
        {make_compound(inner, 2), {{0, 0, 0}, random_rotation(&seed)}},
        {hull, {{10, 0, 0}, {0, 0, 3, 4}}},
        {make_box(1, 2, 3), {{20, 0, 0}, QUAT_IDENTITY}},
        {make((tum_shape_def){.type = TUM_SPHERE, .radius = 1}), {{30, 0, 0}, QUAT_IDENTITY}},
        {make((tum_shape_def){.type = TUM_CAPSULE, .radius = 1, .height = 3}), {{40, 0, 0}, QUAT_IDENTITY}},
        {make((tum_shape_def){.type = TUM_CYLINDER, .radius = 1, .height = 3}), {{50, 0, 0}, QUAT_IDENTITY}}};
    return make_compound(parts, TUM_COUNT_OF(parts));
}

static tum_shape *make_ground(void) {
    const float heights[] = {0, 1, 2, 3, 4, 5};
    tum_shape_def field = {
        .type = TUM_HEIGHTFIELD, .heights = heights, .count_x = 2, .count_z = 3, .spacing_x = 1, .spacing_z = 2};
    tum_shape_part parts[] = {{make(field), POSE_IDENTITY}, {make((tum_shape_def){.type = TUM_PLANE}), POSE_IDENTITY}};
    return make_compound(parts, 2);
}

static void assert_same_measures(const tum_shape *a, const tum_shape *b) {
    assert_memory_equal(&a->mass, &b->mass, sizeof a->mass);
    assert_memory_equal(&a->bounds, &b->bounds, sizeof a->bounds);
    assert_true(a->hash == b->hash && a->outer_radius == b->outer_radius && a->thickness == b->thickness);
    if (!a->convex) return;
    assert_memory_equal(a->convex->planes, b->convex->planes, a->convex->face_count * sizeof(tum_plane));
    assert_memory_equal(a->convex->edge_faces, b->convex->edge_faces, a->convex->edge_count * sizeof(uint16_t[2]));
    assert_memory_equal(&a->convex->center, &b->convex->center, sizeof(v3));
}

static void a_shape_comes_back_with_the_same_bits(void **state) {
    (void)state;
    tum_shape *shapes[] = {make_medley(20), make_ground()};
    for (int i = 0; i < 2; i++) {
        bool solid = tum_shape_make_solid(shapes[i], &(tum_error){0});
        assert_int_equal(solid, i == 0);
        tum_archive archive = written(shapes[i], true);
        tum_shape *again = read_back(archive.data, archive.size);
        assert_true(tum_shape_is_decomposed(again));
        assert_same_measures(shapes[i], again);
        const tum_pieces *before = tum_shape_pieces(shapes[i], solid), *after = tum_shape_pieces(again, solid);
        assert_int_equal(before->count, after->count);
        for (uint32_t k = 0; k < before->count; k++) {
            assert_memory_equal(&before->items[k].pose, &after->items[k].pose, sizeof(pose));
            assert_same_measures(before->items[k].shape, after->items[k].shape);
        }
        assert_same_bytes(archive, written(again, true));
        tum_shape_release(again);
        tum_shape_release(shapes[i]);
    }
}

static void cooking_is_repeatable_and_shows_only_when_asked(void **state) {
    (void)state;
    tum_shape *first = make_medley(20), *second = make_medley(20);
    assert_true(tum_shape_make_solid(first, &(tum_error){0}));
    assert_same_bytes(written(first, false), written(second, false));
    assert_true(tum_shape_make_solid(second, &(tum_error){0}));
    assert_same_bytes(written(first, true), written(second, true));
    tum_shape_release(first);
    tum_shape_release(second);
}

static void assert_usable(tum_shape *shape) {
    assert_true(isfinite(shape->outer_radius + shape->thickness + v3_length(aabb_half(shape->bounds))));
    assert_true(isfinite(shape->mass.volume + dv3_length(shape->mass.moments)) && shape->mass.volume >= 0);
    for (uint32_t i = 0; shape->solid && i < shape->solid->count; i++) {
        const tum_convex *convex = shape->solid->items[i].shape->convex;
        if (convex) assert_in_range(tum_convex_support(convex, (v3){1, 2, 3}, 0), 0, convex->vertex_count - 1);
    }
    tum_shape_release(shape);
}

static void damaged_bytes_are_refused_or_give_a_usable_shape(void **state) {
    (void)state;
    tum_shape *shapes[] = {make_medley(4), make_ground()};
    assert_true(tum_shape_make_solid(shapes[0], &(tum_error){0}));
    uint64_t seed = 12;
    for (int i = 0; i < 2; i++) {
        tum_archive archive = written(shapes[i], true);
        uint32_t refused = 0;
        for (int trial = 0; trial < 400; trial++) {
            uint32_t at = random_below(&seed, (uint32_t)archive.size);
            if (trial % 8 == 0) assert_null(read_back(archive.data, at));
            uint8_t *damaged = tum_copy(archive.data, archive.size);
            damaged[at] ^= (uint8_t)(trial % 2 ? 1 + random_below(&seed, 255) : 1u << random_below(&seed, 8));
            tum_shape *shape = read_back(damaged, archive.size);
            refused += !shape;
            if (shape) assert_usable(shape);
            free(damaged);
        }
        assert_true(refused > 100);
        free(archive.data);
        tum_shape_release(shapes[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_comes_back_with_the_same_bits),
        cmocka_unit_test(cooking_is_repeatable_and_shows_only_when_asked),
        cmocka_unit_test(damaged_bytes_are_refused_or_give_a_usable_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
