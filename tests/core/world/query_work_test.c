// A limit on a query's work stops every costly kind, spares ordinary ones, and changes no answer.
#include "tests/core/world/scenery.h"

enum { DEFAULT_WORK = 200000, SIDE = 257 };

static tum_query_filter within(uint64_t *work_left) {
    return (tum_query_filter){.mask = UINT32_MAX, .work_left = work_left};
}

// Gives the work that a ray takes, having checked that half of that is refused and that the limit changes nothing.
static uint64_t work_of_ray(tum_world *world, tum_query_filter filter, tum_ray ray) {
    tum_hit limited, unlimited;
    tum_error error;
    assert_true(tum_world_cast_rays(world, &filter, &ray, 1, &unlimited, &error));
    uint64_t left = DEFAULT_WORK;
    filter.work_left = &left;
    assert_true(tum_world_cast_rays(world, &filter, &ray, 1, &limited, &error));
    assert_int_equal(limited.body, unlimited.body);
    assert_near(limited.distance, unlimited.distance, 0);
    uint64_t work = DEFAULT_WORK - left;
    left = work / 2;
    assert_false(tum_world_cast_rays(world, &filter, &ray, 1, &limited, &error));
    assert_int_equal(error.status, TUM_LIMIT);
    assert_int_equal(left, 0);
    return work;
}

// Rough ground from 0 to `roughness` high, with cells of 1 m: as a height field, or as a mesh of the same triangles.
static tum_world *rough_ground(tum_shape_type type, float roughness) {
    static float heights[SIDE * SIDE];
    static dv3 points[SIDE * SIDE];
    static uint32_t corners[6 * SIDE * SIDE];
    uint64_t seed = 1;
    uint32_t count = 0;
    for (uint32_t i = 0; i < SIDE * SIDE; i++) {
        uint32_t x = i % SIDE, z = i / SIDE;
        heights[i] = roughness * fabsf(random_vector(&seed, 1).x);
        points[i] = (dv3){x - 0.5 * (SIDE - 1), heights[i], z - 0.5 * (SIDE - 1)};
        const uint32_t cell[6] = {i, i + SIDE, i + 1, i + SIDE + 1, i + 1, i + SIDE};
        for (int k = 0; x + 1 < SIDE && z + 1 < SIDE && k < 6; k++) corners[count++] = cell[k];
    }
    tum_world *world = space();
    tum_shape_def ground = {.type = type,
                            .points = points,
                            .point_count = SIDE * SIDE,
                            .triangles = corners,
                            .triangle_count = count / 3,
                            .heights = heights,
                            .count_x = SIDE,
                            .count_z = SIDE,
                            .spacing_x = 1,
                            .spacing_z = 1};
    add(world, fixed(shaped(ground)));
    return world;
}

static void graze(tum_shape_type type) {
    tum_world *world = rough_ground(type, 0.05f);
    tum_ray ray = {{-127, 0.0497, -127.3}, {1, 0, 1}, 20};
    uint64_t short_work = work_of_ray(world, within(NULL), ray);
    ray.distance = 350;
    assert_true(work_of_ray(world, within(NULL), ray) > 4 * short_work);
    tum_world_destroy(world);
}

static void a_grazing_ray_pays_for_its_length(void **state) {
    (void)state;
    graze(TUM_HEIGHTFIELD);
    graze(TUM_MESH);
}

static void a_ray_between_two_rows_pays_for_the_nodes_that_it_opens(void **state) {
    (void)state;
    tum_world *world = space();
    for (int i = 0; i < 1000; i++)
        for (int row = 0; row < 2; row++) add(world, fixed(at(ball(0.1), i, row, 0)));
    assert_true(work_of_ray(world, within(NULL), (tum_ray){{-5, 0.5, 0}, {1, 0, 0}, 2000}) > 20);
    tum_world_destroy(world);
}

// The mesh's tree is an independent way to the same triangles.
static void a_thousand_rays_fit_and_meet_a_height_field_where_they_meet_its_mesh(void **state) {
    (void)state;
    enum { RAYS = 1000 };
    static tum_ray rays[RAYS];
    static tum_hit hits[2][RAYS];
    uint64_t seed = 2;
    for (int i = 0; i < RAYS; i++) {
        v3 from = random_vector(&seed, 100), direction = random_vector(&seed, 1);
        rays[i] = (tum_ray){{from.x, 1.1, from.z}, {direction.x, -0.02f - 0.1f * fabsf(direction.y), direction.z}, 50};
        if (i % 2) { // along the lines of the grid
            rays[i].origin.z = roundf(from.z);
            rays[i].direction.z = 0;
        }
    }
    for (int is_mesh = 0; is_mesh < 2; is_mesh++) {
        tum_world *world = rough_ground(is_mesh ? TUM_MESH : TUM_HEIGHTFIELD, 1);
        uint64_t left = DEFAULT_WORK / 4;
        tum_query_filter filter = within(&left);
        assert_true(tum_world_cast_rays(world, &filter, rays, RAYS, hits[is_mesh], &(tum_error){0}));
        tum_world_destroy(world);
    }
    int hit_count = 0;
    for (int i = 0; i < RAYS; i++) {
        assert_int_equal(hits[0][i].body, hits[1][i].body);
        assert_near(hits[0][i].distance, hits[1][i].distance, 1e-2);
        hit_count += hits[0][i].body != 0;
    }
    assert_true(hit_count > RAYS * 0.9);
}

static tum_body_def round_hull(uint32_t count) {
    static dv3 points[1000];
    uint64_t seed = 3;
    for (uint32_t i = 0; i < count; i++) points[i] = dv3_from(v3_normalize_or(random_vector(&seed, 1), (v3){0, 1, 0}));
    return shaped((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = count});
}

static void a_fine_hull_costs_more_than_a_coarse_one(void **state) {
    (void)state;
    uint64_t work[2][3];
    tum_shape *probe = box(1, 1, 1).shape;
    for (int is_fine = 0; is_fine < 2; is_fine++) {
        tum_world *world = space();
        add(world, round_hull(is_fine ? 1000 : 20));
        tum_ray path = {{-5, 0, 0}, {1, 0, 0}, 10};
        work[is_fine][0] = work_of_ray(world, within(NULL), path);
        uint64_t left = DEFAULT_WORK;
        tum_query_filter filter = within(&left);
        assert_true(tum_world_sweep(world, &filter, probe, QUAT_IDENTITY, &path, &(tum_hit){0}, &(tum_error){0}));
        work[is_fine][1] = DEFAULT_WORK - left;
        left = DEFAULT_WORK;
        const tum_id *ids;
        assert_true(tum_world_overlap(world, &filter, probe, (dv3){0.5, 0, 0}, QUAT_IDENTITY, &ids, &(uint32_t){0},
                                      &(tum_error){0}));
        work[is_fine][2] = DEFAULT_WORK - left;
        tum_world_destroy(world);
    }
    for (int kind = 0; kind < 3; kind++) assert_true(work[1][kind] > 3 * work[0][kind]);
    tum_shape_release(probe);
}

static bool is_hidden_at_a_cost(void *context, tum_id id, uint64_t *work) {
    (void)context;
    (void)id;
    *work = 800;
    return false;
}

static void bodies_that_are_passed_over_count(void **state) {
    (void)state;
    tum_world *world = space();
    for (int i = 0; i < 100; i++) add(world, fixed(at(ball(1), 3 * i, 0, 0)));
    tum_ray ray = {{-5, 0, 0}, {1, 0, 0}, 1000};
    assert_in_range(work_of_ray(world, (tum_query_filter){.mask = UINT32_MAX, .visible = is_hidden_at_a_cost}, ray),
                    10000, 11000);
    tum_world_destroy(world);
}

// With little work to spend, only the bodies near the query are indexed, and that must not show in later ones.
static void a_query_indexes_what_it_can_afford(void **state) {
    (void)state;
    enum { BODIES = 2000 };
    tum_world *world = space();
    CONFIGURE(world, history, 1);
    tum_body_def ghost = ball(0.4);
    ghost.mask = 0;
    ghost.velocity.z = 0.01f;
    for (int i = 0; i < BODIES; i++) {
        ghost.position.x = i;
        assert_true(tum_body_create(world, &ghost, &(tum_error){0}));
    }
    tum_shape_release(ghost.shape);
    for (int is_past = 0; is_past < 2; is_past++) {
        run(world, 2);
        static const uint64_t ALLOWED[] = {BODIES / 10, 2 * BODIES, BODIES * 17 / 10, DEFAULT_WORK, 20};
        for (uint32_t i = 0; i < 5; i++) {
            uint64_t left = ALLOWED[i];
            tum_query_filter filter = within(&left);
            filter.has_past_tick = is_past;
            filter.past_tick = (double)tum_world_tick(world) - 0.5;
            tum_hit hit;
            tum_ray ray = {{400.0 * i, 5, 0}, {0, -1, 0}, 10};
            assert_int_equal(tum_world_cast_rays(world, &filter, &ray, 1, &hit, &(tum_error){0}), i > 0);
            if (i > 0) assert_int_equal(hit.body, 400 * i + 1);
        }
    }
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grazing_ray_pays_for_its_length),
        cmocka_unit_test(a_ray_between_two_rows_pays_for_the_nodes_that_it_opens),
        cmocka_unit_test(a_thousand_rays_fit_and_meet_a_height_field_where_they_meet_its_mesh),
        cmocka_unit_test(a_fine_hull_costs_more_than_a_coarse_one),
        cmocka_unit_test(bodies_that_are_passed_over_count),
        cmocka_unit_test(a_query_indexes_what_it_can_afford),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
