// The broad phase, against trying every pair.
#include "core/world/internal.h"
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
        def.motion = TUM_KINEMATIC;
        def.sensor = id % 2;
        add(world, def);
    }
    uint32_t overlaps = 0;
    for (int tick = 0; tick < 100; tick++) {
        tum_id moved = 1 + random_below(&seed, COUNT);
        tum_body_def def = describe(world, moved);
        def.position = dv3_offset((dv3){1e5, 0, 0}, random_vector(&seed, 10));
        update(world, moved, &def);
        run_validated(world, 1);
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
    run_validated(world, 20);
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
    run_validated(world, 20);
    for (tum_id id = 3; id < 3 + 32 * 36; id++) assert_near(state_of(world, id).position.y, 1.4, 5e-3);
    assert_int_equal(tum_world_statistics(world).dropped_pairs, 0);
    tum_world_destroy(world);
}

// ---- Pools: many bodies at one spot

typedef struct {
    tum_motion motion;
    uint32_t layer, mask;
    bool sensor;
    float scale; // 0 for 1
} sort;

enum { MOST_SORTS = 4, ALL = -1 };

static tum_id add_sort(tum_world *world, sort what, v3 where) {
    double scale = what.scale > 0 ? what.scale : 1;
    tum_body_def def =
        at(what.motion == TUM_CHARACTER ? capsule(0.3, 1) : ball(0.5 * scale), where.x, where.y, where.z);
    def.motion = what.motion;
    def.layer = what.layer;
    def.mask = what.mask;
    def.sensor = what.sensor;
    return add(world, def);
}

static uint32_t count_sorts(const sort *sorts) {
    uint32_t count = 0;
    while (count < MOST_SORTS && sorts[count].layer) count++;
    return count;
}

static void teleport(tum_world *world, tum_id id, v3 where) {
    tum_body_def def = describe(world, id);
    def.position = dv3_from(where);
    update(world, id, &def);
}

// Since the last call.
static uint64_t take_work(tum_world *world, uint64_t *before) {
    uint64_t total = world->search.bodies_tried + world->characters.scene.bodies_tried;
    uint64_t earlier = *before;
    for (int tree = 0; tree < TUM_TREES; tree++) total += world->broad.trees[tree].work;
    *before = total;
    return total - earlier;
}

// Within a row no two bodies can pair. In the later rows the union of the filters matches what none of them does.
static const sort POOLS[][MOST_SORTS] = {
    {{.motion = TUM_DYNAMIC, .layer = 2, .mask = 1}},
    {{.motion = TUM_KINEMATIC, .layer = 1, .mask = ALL}, {.motion = TUM_STATIC, .layer = 1, .mask = ALL}},
    {{.motion = TUM_KINEMATIC, .layer = 1, .mask = ALL, .sensor = true},
     {.motion = TUM_STATIC, .layer = 1, .mask = ALL, .sensor = true},
     {.motion = TUM_STATIC, .layer = 1, .mask = ALL}},
    {{.motion = TUM_CHARACTER, .layer = 2, .mask = 1}},
    {{.motion = TUM_CHARACTER, .layer = 2, .mask = 1}, {.motion = TUM_STATIC, .layer = 4, .mask = ALL, .sensor = true}},
    {{.motion = TUM_STATIC, .layer = 2, .mask = ALL}, {.motion = TUM_DYNAMIC, .layer = 4, .mask = 1}},
    {{.motion = TUM_DYNAMIC, .layer = 2, .mask = 1 | 4},
     {.motion = TUM_DYNAMIC, .layer = 4, .mask = 1 | 8},
     {.motion = TUM_DYNAMIC, .layer = 8, .mask = 1 | 2}},
    {{.motion = TUM_CHARACTER, .layer = 2, .mask = 1 | 4},
     {.motion = TUM_CHARACTER, .layer = 4, .mask = 1 | 8},
     {.motion = TUM_DYNAMIC, .layer = 8, .mask = 1 | 2}},
    {{.motion = TUM_KINEMATIC, .layer = 2, .mask = ALL}, {.motion = TUM_DYNAMIC, .layer = 4, .mask = 1}},
};

// Trying every pair would be 1,000 for each body in each step.
static void park(const sort *sorts, float jitter) {
    enum { COUNT = 1000, MOST_WORK = 150 * COUNT };
    uint64_t seed = 3, work = 0;
    tum_world *world = earth();
    tum_id first = add_ground(world, 0.6f) + 1;
    uint32_t sort_count = count_sorts(sorts);
    for (uint32_t i = 0; i < COUNT; i++)
        add_sort(world, sorts[i % sort_count], v3_add((v3){0, 0.8f, 0}, random_vector(&seed, jitter)));
    for (int tick = 0; tick < 8; tick++) {
        run_validated(world, 1);
        assert_in_range(take_work(world, &work), 0, MOST_WORK);
    }
    // They are strewn about, and come back one by one, with the trees brought up to date for each as by a query.
    for (uint32_t i = 0; i < COUNT; i++)
        teleport(world, first + i, (v3){(float)(i % 32) * 2 - 32, 0.8f, (float)(i - i % 32) / 16 - 32});
    run_validated(world, 1);
    take_work(world, &work);
    for (uint32_t i = 0; i < COUNT; i++) {
        teleport(world, first + i, v3_add((v3){0, 0.8f, 0}, random_vector(&seed, jitter)));
        tum_update_trees(&world->broad);
    }
    assert_in_range(take_work(world, &work), COUNT, 20 * COUNT);
    run_validated(world, 1);
    assert_in_range(take_work(world, &work), 0, MOST_WORK);
    assert_int_equal(tum_world_statistics(world).dropped_pairs, 0);
    tum_world_destroy(world);
}

static void pools_that_cannot_pair_cost_little(void **state) {
    (void)state;
    for (size_t i = 0; i < TUM_COUNT_OF(POOLS); i++) {
        park(POOLS[i], 0);
        park(POOLS[i], 0.2f);
    }
}

static void find_pairs(tum_world *world) {
    tum_find_pairs(&world->search);
    tum_end_pair_search(&world->search);
}

static bool are_paired(const tum_world *world, uint32_t a, uint32_t b) {
    uint32_t count = 0;
    FOR_EACH_PAIR(key, &world->pairs, tum_body_at(&world->bodies, a)) {
        count += EDGE_OTHER_BODY(world->pairs.all.items, key) == b;
    }
    assert_in_range(count, 0, 1);
    return count;
}

// Among a pool at one spot and all round it are bodies of every kind and filter, which keep changing.
static void filters_hide_no_pair(void **state) {
    (void)state;
    enum { COUNT = 500 };
    uint64_t seed = 5;
    tum_world *world = space();
    for (uint32_t i = 0; i < COUNT; i++) {
        if (i % 5 < 3)
            add_sort(world, POOLS[6][i % 5], random_vector(&seed, 0.1f));
        else
            add_sort(world, (sort){.motion = TUM_STATIC, .layer = 16, .mask = 16, .scale = 4}, random_vector(&seed, 7));
    }
    uint32_t pairs = 0;
    for (int round = 0; round < 20; round++) {
        for (int change = 0; change < 12; change++) {
            tum_id id = 5 * (1 + random_below(&seed, COUNT / 5));
            tum_body_def def = describe(world, id);
            def.motion = (tum_motion[]){TUM_STATIC, TUM_KINEMATIC, TUM_DYNAMIC}[random_below(&seed, 3)];
            def.sensor = def.motion != TUM_DYNAMIC && random_below(&seed, 3) == 0;
            def.layer = 1u << random_below(&seed, 5);
            def.mask = 1 + random_below(&seed, 31);
            def.position = dv3_from(random_vector(&seed, 7));
            update(world, id, &def);
        }
        find_pairs(world);
        for (uint32_t a = 0; a < COUNT; a++) {
            for (uint32_t b = 0; b < a; b++) {
                if (!tum_may_pair(&world->joints, a, b) || !tum_bodies_are_near(&world->broad, a, b)) continue;
                assert_true(are_paired(world, a, b));
                pairs++;
            }
        }
    }
    assert_true(pairs > 2000);
    assert_int_equal(world->pairs.dropped, 0);
    tum_world_destroy(world);
}

static void characters_made_at_one_spot_part_cheaply(void **state) {
    (void)state;
    enum { COUNT = 1000 };
    for (uint32_t teams = 1; teams <= 3; teams += 2) {
        uint64_t work = 0;
        tum_world *world = earth();
        tum_id first = add_ground(world, 0.6f) + 1;
        for (uint32_t i = 0; i < COUNT; i++)
            add_sort(world, (sort){.motion = TUM_CHARACTER, .layer = 2u << i % teams, .mask = ALL}, (v3){0, 0.5f, 0});
        run_validated(world, 1);
        assert_in_range(take_work(world, &work), COUNT, 50 * COUNT);
        static dv3 where[COUNT];
        for (uint32_t i = 0; i < COUNT; i++) {
            where[i] = state_of(world, first + i).position;
            assert_true(distance(where[i], (dv3){0, 0.5, 0}) < 15);
            for (uint32_t k = 0; k < i; k++) assert_true(distance(where[i], where[k]) > 0.59);
        }
        tum_world_destroy(world);
    }
}

// These bodies would have any number of partners, were it not for the partners' caps.
static void stacks_of_floors_and_sensors_are_capped(void **state) {
    (void)state;
    enum { COUNT = 1500 };
    static const sort stacked[] = {{.motion = TUM_STATIC, .layer = 1, .mask = 2},
                                   {.motion = TUM_KINEMATIC, .layer = 1, .mask = 2, .sensor = true},
                                   {.motion = TUM_KINEMATIC, .layer = 1, .mask = 2, .scale = 4}};
    for (size_t k = 0; k < TUM_COUNT_OF(stacked); k++) {
        tum_world *world = space();
        for (uint32_t i = 0; i < COUNT; i++)
            add_sort(world, (sort){.motion = TUM_DYNAMIC, .layer = 2, .mask = 1}, v3_splat(0));
        find_pairs(world);
        uint64_t work = 0;
        take_work(world, &work);
        for (uint32_t i = 0; i < COUNT; i++) add_sort(world, stacked[k], v3_splat(0));
        find_pairs(world);
        assert_in_range(take_work(world, &work), COUNT, 200 * COUNT);
        assert_true(world->pairs.dropped > 0);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_every_overlap),
        cmocka_unit_test(a_crowd_at_one_spot_is_capped_and_keeps_its_floor),
        cmocka_unit_test(a_raft_carries_any_number),
        cmocka_unit_test(pools_that_cannot_pair_cost_little),
        cmocka_unit_test(filters_hide_no_pair),
        cmocka_unit_test(characters_made_at_one_spot_part_cheaply),
        cmocka_unit_test(stacks_of_floors_and_sensors_are_capped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
