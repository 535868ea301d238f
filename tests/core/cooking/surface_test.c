// Trees, surfaces and height fields.
#include "tests/core/cooking/checks.h"

enum { BOXES = 3000, OPEN = TUM_ACTIVE_FRONT | TUM_ACTIVE_BACK };

static bool segment_meets(aabb box, v3 origin, v3 travel) {
    double enter = 0, leave = 1;
    for (int axis = 0; axis < 3; axis++) {
        double low = (double)v3_at(box.low, axis) - v3_at(origin, axis);
        double high = (double)v3_at(box.high, axis) - v3_at(origin, axis);
        double rate = v3_at(travel, axis);
        if (rate == 0 && (low > 0 || high < 0)) return false;
        if (rate != 0) {
            enter = d_max(enter, d_min(low / rate, high / rate));
            leave = d_min(leave, d_max(low / rate, high / rate));
        }
    }
    return enter <= leave;
}

static void assert_walks_find_all(const aabb *boxes, const tum_bvh *bvh, const uint32_t *order, uint64_t *seed) {
    v3 origin = boxes[random_below(seed, BOXES)].low, travel = v3_from(random_point(seed, 8));
    if (random_below(seed, 2)) travel.y = 0;
    aabb box = aabb_around(origin, v3_splat(1));
    tum_bvh_ray ray = tum_bvh_make_ray(origin, travel, v3_splat(0));
    uint8_t in_box[BOXES] = {0}, on_ray[BOXES] = {0};
    tum_bvh_walk walk;
    tum_bvh_start(&walk, bvh);
    for (uint32_t item; tum_bvh_next_in_box(&walk, box, &item);) in_box[order[item]]++;
    tum_bvh_start(&walk, bvh);
    for (uint32_t item; tum_bvh_next_on_ray(&walk, &ray, 1, &item);) on_ray[order[item]]++;
    for (uint32_t i = 0; i < BOXES; i++) {
        assert_in_range(in_box[i], aabb_overlap(box, boxes[i]), 1);
        assert_in_range(on_ray[i], segment_meets(boxes[i], origin, travel), 1);
    }
}

// Scattered, all in one place, and ever farther apart, which would make a plain tree very deep.
static void walks_miss_nothing_and_repeat_nothing(void **state) {
    (void)state;
    static aabb boxes[BOXES];
    uint64_t seed = 8;
    for (int kind = 0; kind < 3; kind++) {
        for (uint32_t i = 0; i < BOXES; i++) {
            v3 center = v3_splat(1);
            if (kind == 0) center = v3_from(random_point(&seed, 10));
            if (kind == 2) center = v3_splat(1e7f * powf(0.97f, (float)i));
            boxes[i] = aabb_around(center, v3_abs(v3_from(random_point(&seed, kind == 2 ? 0 : 0.5f))));
        }
        uint32_t order[BOXES];
        tum_bvh bvh = tum_bvh_build(boxes, BOXES, kind ? 1 : 4, order);
        for (int trial = 0; trial < 40; trial++) assert_walks_find_all(boxes, &bvh, order, &seed);
        free(bvh.nodes);
    }
}

// Counts the edges of triangles by their active bits. With `height`, only of those that lie level there.
static void count_active_edges(const tum_surface *surface, const float *height, uint32_t counts[OPEN + 1]) {
    for (uint32_t t = 0; t < surface->triangle_count; t++) {
        tum_triangle tri = tum_surface_triangle(surface, t);
        if (height && (tri.corners[0].y != *height || tri.corners[1].y != *height || tri.corners[2].y != *height))
            continue;
        for (int e = 0; e < 3; e++) counts[tri.active_edges >> e & OPEN]++;
    }
}

static void a_box_has_active_edges_on_its_outside_whichever_way_it_is_wound(void **state) {
    (void)state;
    model m = {0};
    model_add_box(&m, (dv3){1, 2, 3}, (dv3){0, 0, 0});
    model_flip(&m, 0, 3);
    model_unweld(&m);
    tum_shape *shape = make_mesh(&m);
    uint32_t counts[OPEN + 1] = {0};
    count_active_edges(shape->surface, NULL, counts);
    assert_true(counts[0] == 12 && counts[TUM_ACTIVE_FRONT] == 18 && counts[TUM_ACTIVE_BACK] == 6);
    tum_shape_release(shape);
}

// Three blocks in a row that share no vertices. Only the middle one's seams lie wholly against a neighbour.
static void seams_between_level_blocks_are_flat(void **state) {
    (void)state;
    model m = {0};
    model_add_box(&m, (dv3){2, 1, 4}, (dv3){-2, -0.5, 0});
    model_add_box(&m, (dv3){2, 2, 2}, (dv3){0, -1, 0});
    model_add_box(&m, (dv3){3, 1, 4}, (dv3){2, -0.5, 0});
    tum_shape *shape = make_mesh(&m);
    uint32_t counts[OPEN + 1] = {0};
    count_active_edges(shape->surface, &(float){0}, counts);
    assert_true(counts[0] == 6 + 2 && counts[TUM_ACTIVE_FRONT] == 10);
    tum_shape_release(shape);
}

static void a_height_field_has_the_triangles_of_its_mesh(void **state) {
    (void)state;
    enum { CELLS = 13, ROW = CELLS + 1 };
    model m = {0};
    model_add_terrain(&m, CELLS, 2);
    float heights[ROW * ROW];
    for (uint32_t i = 0; i < ROW * ROW; i++) heights[i] = (float)m.vertices.items[i].y;
    tum_shape *mesh = make_mesh(&m);
    tum_shape *field = make((tum_shape_def){
        .type = TUM_HEIGHTFIELD, .heights = heights, .count_x = ROW, .count_z = ROW, .spacing_x = 1, .spacing_z = 1});
    assert_true(tum_shape_is_static_only(field) && mesh->surface->triangle_count == 2 * CELLS * CELLS);
    for (uint32_t t = 0; t < mesh->surface->triangle_count; t++) {
        tum_triangle want = tum_surface_triangle(mesh->surface, t);
        v3 at = v3_add(v3_scale(v3_add(v3_add(want.corners[0], want.corners[1]), want.corners[2]), 1.0f / 3),
                       v3_splat(CELLS / 2.0f));
        tum_triangle got =
            tum_heightfield_triangle(field->heightfield, (uint32_t)at.x, (uint32_t)at.z, at.x - floorf(at.x) > 0.5f);
        int turn = 0;
        while (turn < 2 && !v3_is_zero(v3_sub(got.corners[turn], want.corners[0]))) turn++;
        for (int k = 0; k < 3; k++) {
            assert_true(v3_is_zero(v3_sub(got.corners[(k + turn) % 3], want.corners[k])));
            assert_true(v3_is_zero(v3_sub(got.wings[(k + turn) % 3], want.wings[k])));
            assert_int_equal(got.active_edges >> (k + turn) % 3 & OPEN, want.active_edges >> k & OPEN);
        }
    }
    tum_shape_release(mesh);
    tum_shape_release(field);
}

static void a_height_field_finds_every_cell_that_a_box_meets(void **state) {
    (void)state;
    enum { NX = 70, NZ = 9 };
    uint64_t seed = 9;
    float heights[NX * NZ];
    for (uint32_t i = 0; i < NX * NZ; i++) heights[i] = (float)(i % NX) * 0.2f + random_between(&seed, -8, -7);
    tum_heightfield *field = tum_heightfield_create(heights, NX, NZ, 0.3, 2);
    uint32_t misses = 0;
    for (int trial = 0; trial < 500; trial++) {
        v3 center = v3_from(random_point(&seed, 12));
        aabb box = aabb_around(center, v3_abs(v3_from(random_point(&seed, trial % 2 ? 1 : 9))));
        tum_cells cells;
        bool found = tum_heightfield_cells(field, box, &cells);
        misses += !found;
        for (uint32_t i = 0; i < (NX - 1) * (NZ - 1); i++) {
            uint32_t x = i % (NX - 1), z = i / (NX - 1);
            aabb cell = AABB_EMPTY;
            for (uint32_t k = 0; k < 4; k++)
                cell = aabb_include(cell, tum_heightfield_point(field, x + k % 2, z + k / 2));
            if (aabb_overlap(cell, box))
                assert_true(found && x >= cells.x && x < cells.end_x && z >= cells.z && z < cells.end_z);
        }
    }
    assert_true(misses > 200);
    tum_heightfield_destroy(field);
}

static void input_past_a_limit_is_refused_before_it_is_read(void **state) {
    (void)state;
    const dv3 points[] = {{0, 0, 0}, {1, 0, 0}, {2, 0, 0}};
    tum_shape_def mesh = {
        .type = TUM_MESH, .points = points, .point_count = 3, .triangle_count = TUM_MAX_TRIANGLES + 1};
    assert_refused(mesh, TUM_LIMIT, "triangles: 8000001");
    mesh.triangle_count = 1;
    mesh.triangles = (const uint32_t[]){0, 1, 3};
    assert_refused(mesh, TUM_BAD_REQUEST, "triangles[2]: index 3");
    mesh.triangles = (const uint32_t[]){0, 1, 2};
    assert_refused(mesh, TUM_BAD_REQUEST, "no surface");
    assert_refused((tum_shape_def){.type = TUM_HEIGHTFIELD, .count_x = 65536, .count_z = 65536}, TUM_LIMIT, "heights");
}

static void compounds_are_bounded_in_depth_and_in_pieces(void **state) {
    (void)state;
    for (uint32_t width = 1; width <= 41; width += 40) {
        tum_shape *shape = make_box(1, 1, 1);
        tum_shape_part parts[41];
        for (uint32_t level = 0;; level++) {
            for (uint32_t i = 0; i < width; i++)
                parts[i] = (tum_shape_part){shape, {{(float)i * powf(41, (float)level), 0, 0}, QUAT_IDENTITY}};
            if (level == (width == 1 ? TUM_MAX_COMPOUND_DEPTH : 2)) break;
            for (uint32_t i = 1; i < width; i++) tum_shape_retain(shape);
            shape = make_compound(parts, width);
        }
        assert_refused((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = width}, TUM_LIMIT,
                       width == 1 ? "8 deep" : "68921");
        tum_shape_release(shape);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(walks_miss_nothing_and_repeat_nothing),
        cmocka_unit_test(a_box_has_active_edges_on_its_outside_whichever_way_it_is_wound),
        cmocka_unit_test(seams_between_level_blocks_are_flat),
        cmocka_unit_test(a_height_field_has_the_triangles_of_its_mesh),
        cmocka_unit_test(a_height_field_finds_every_cell_that_a_box_meets),
        cmocka_unit_test(input_past_a_limit_is_refused_before_it_is_read),
        cmocka_unit_test(compounds_are_bounded_in_depth_and_in_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
