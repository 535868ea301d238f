// Dynamic meshes with no thickness and no lid hold what is dropped in them.
#include "core/cooking/cooking.h"
#include "tests/core/world/scenery.h"

enum { MOST_POINTS = 9, MOST_SIDES = 32 };

// Turns a profile of (radius, y) points about the y axis.
static tum_body_def lathe(const double (*profile)[2], uint32_t points, uint32_t sides, double scale) {
    dv3 vertices[MOST_POINTS * MOST_SIDES];
    uint32_t corners[6 * MOST_POINTS * MOST_SIDES];
    uint32_t count = 0;
    for (uint32_t i = 0; i < sides; i++) {
        for (uint32_t j = 0; j < points; j++) {
            double angle = 2 * M_PI * i / sides;
            uint32_t here = i * points + j;
            uint32_t next = (i + 1) % sides * points + j;
            vertices[here] =
                dv3_scale((dv3){profile[j][0] * cos(angle), profile[j][1], profile[j][0] * sin(angle)}, scale);
            const uint32_t quad[6] = {here, here + 1, next + 1, here, next + 1, next};
            for (int k = 0; k < 6 && j + 1 < points; k++) corners[count++] = quad[k];
        }
    }
    tum_body_def def = shaped((tum_shape_def){.type = TUM_MESH,
                                              .points = vertices,
                                              .point_count = points * sides,
                                              .triangles = corners,
                                              .triangle_count = count / 3});
    assert_true(tum_shape_make_solid(def.shape, &(tum_error){0}));
    return def;
}

static const double CUP[][2] = {{0, 0}, {1, 0}, {1, 1.5}};
static const double BOWL[][2] = {{0, 0}, {0.4, 0}, {0.7, 0.15}, {0.9, 0.45}, {1, 0.9}};

// The vessel rests on a narrow ring of posts, so that only its own floor holds what is in it.
static void a_vessel_holds_what_is_dropped_in(void **state) {
    (void)state;
    for (int trial = 0; trial < 18; trial++) {
        const double scales[] = {0.05, 1, 4};
        double scale = scales[trial / 3 % 3];
        tum_world *world = earth();
        if (trial >= 9) CONFIGURE(world, tick_rate, 30);
        for (int post = 0; post < 4; post++) {
            double x = (post % 2 ? 0.25 : -0.25) * scale;
            double z = (post / 2 ? 0.25 : -0.25) * scale;
            add(world, fixed(at(box(0.05 * scale, scale, 0.05 * scale), x, -0.5 * scale, z)));
        }
        tum_body_def vessel = trial % 3 == 2 ? lathe(BOWL, 5, 32, scale) : lathe(CUP, 3, trial % 3 ? 4 : 32, scale);
        tum_id cup = add(world, vessel);
        double size = 0.1 * scale;
        tum_body_def load = ONE_OF(trial % 2 && trial % 3 != 2, ball(size), box(2 * size, 2 * size, 2 * size));
        load.density = trial >= 9 ? 19000 : 500;
        tum_id dropped = add(world, at(load, 0, 5 * scale, 0));
        if (trial == 1) world = reloaded(world, NULL);
        run_for(world, 2 + sqrt(scale));
        assert_near(state_of(world, cup).position.y, 0, 0.0005 + 0.005 * scale);
        assert_near(state_of(world, dropped).position.y, size + 0.015 * scale, 0.02 * scale);
        tum_world_destroy(world);
    }
}

static void a_ball_falls_through_a_tube_that_weighs_as_a_rod(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    tum_id tube = add(world, lathe(CUP + 1, 2, 32, 1));
    tum_id dropped = add(world, at(ball(0.9), 0, 3, 0));
    run_for(world, 2);
    assert_near(state_of(world, dropped).position.y, 0.9, 0.005);
    tum_body_facts facts;
    assert_true(tum_body_examine(world, tube, &facts));
    assert_near(facts.mass, 1000 * 1.5 * 16 * sin(M_PI / 16), 0.01);
    tum_world_destroy(world);
}

static void queries_reach_into_a_cup(void **state) {
    (void)state;
    tum_world *world = space();
    add(world, lathe(CUP, 3, 32, 1));
    tum_shape *probe = ball(0.2).shape;
    const tum_query_filter filter = {.mask = UINT32_MAX};
    for (int in_wall = 0; in_wall < 2; in_wall++) {
        const tum_id *ids;
        uint32_t count;
        assert_true(tum_world_overlap(world, &filter, probe, (dv3){in_wall ? 0.9 : 0, 0.7, 0}, QUAT_IDENTITY, &ids,
                                      &count, &(tum_error){0}));
        assert_int_equal(count, in_wall);
    }
    tum_shape_release(probe);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vessel_holds_what_is_dropped_in),
        cmocka_unit_test(a_ball_falls_through_a_tube_that_weighs_as_a_rod),
        cmocka_unit_test(queries_reach_into_a_cup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
