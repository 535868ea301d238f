// The broad phase, against trying every pair.
#include "tests/core/world/stage.h"

// Sensors report exactly the overlaps that the broad phase hands on, so a missed pair is a missed event.
static void finds_every_overlap(void **state) {
    (void)state;
    enum { COUNT = 400 };
    static bool inside[COUNT + 1][COUNT + 1];
    uint64_t seed = 8;
    double radius[COUNT + 1];
    tum_world *world = space();
    for (tum_id id = 1; id <= COUNT; id++) {
        radius[id] = id % 50 == 1 ? 5 : random_between(&seed, 0.1f, 1);
        v3 where = random_vector(&seed, 10);
        tum_body_def def = moving(at(ball(radius[id]), 1e5 + where.x, where.y, where.z),
                                  random_vector(&seed, id % 7 ? 3 : 30), v3_splat(0));
        def.motion = TUM_KINEMATIC, def.sensor = id % 2;
        add(world, def);
    }
    uint32_t overlaps = 0;
    for (int tick = 0; tick < 100; tick++) {
        tum_id moved = 1 + random_below(&seed, COUNT);
        tum_body_def def = describe(world, moved);
        def.position = dv3_offset((dv3){1e5, 0, 0}, random_vector(&seed, 10));
        update(world, moved, &def);
        run(world, 1);
        uint32_t count;
        const tum_event *events = tum_world_events(world, &count);
        for (uint32_t i = 0; i < count; i++) {
            assert_true(inside[events[i].a][events[i].b] == (events[i].type == TUM_SENSOR_EXIT));
            inside[events[i].a][events[i].b] ^= true;
        }
        dv3 where[COUNT + 1];
        for (tum_id id = 1; id <= COUNT; id++) where[id] = state_of(world, id).position;
        for (tum_id a = 1; a <= COUNT; a += 2) {
            for (tum_id b = 2; b <= COUNT; b += 2) {
                double gap = distance(where[a], where[b]) - radius[a] - radius[b];
                if (fabs(gap) > 1e-3) assert_true(inside[a][b] == (gap < 0));
                overlaps += gap < 0;
            }
        }
    }
    assert_true(overlaps > 1000);
    assert_int_equal(tum_world_statistics(world).dropped_pairs, 0);
    tum_world_destroy(world);
}

static void a_crowd_at_one_spot_is_capped_and_keeps_its_floor(void **state) {
    (void)state;
    enum { COUNT = 5000 };
    tum_world *world = earth();
    add_ground(world, 0.6f);
    for (int i = 0; i < COUNT; i++) add(world, at(ball(0.5), 0, 0.5, 0));
    run(world, 20);
    tum_world_stats stats = tum_world_statistics(world);
    assert_true(stats.dropped_pairs > 0 && stats.contacts < 20 * COUNT);
    for (tum_id id = 2; id < 2 + COUNT; id++) assert_true(state_of(world, id).position.y > 0);
    tum_world_destroy(world);
}

static void a_raft_carries_any_number(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    add_ground(world, 0.6f);
    add(world, at(box(50, 1, 50), 0, 0.5, 0));
    for (int i = 0; i < 32 * 36; i++) add(world, at(ball(0.4), (i & 31) - 16, 1.4, (i >> 5) - 18));
    run(world, 20);
    for (tum_id id = 3; id < 3 + 32 * 36; id++) assert_near(state_of(world, id).position.y, 1.4, 5e-3);
    assert_int_equal(tum_world_statistics(world).dropped_pairs, 0);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_every_overlap),
        cmocka_unit_test(a_crowd_at_one_spot_is_capped_and_keeps_its_floor),
        cmocka_unit_test(a_raft_carries_any_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
