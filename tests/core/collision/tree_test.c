// The box tree, against trying every box.
#include "core/collision/tree.h"
#include "tests/testing.h"

enum { COUNT = 6000 }; // enough for its branches to be built side by side

static tum_proxy proxies[COUNT];

// `clump` boxes in a row share about one place, which is what makes the most nodes.
static tum_tree scattered(uint32_t clump, tum_pool *pool) {
    uint64_t seed = clump;
    tum_tree tree = {0};
    v3 center = v3_splat(0);
    for (uint32_t i = 0; i < COUNT; i++) {
        if (i % clump == 0)
            center = (v3){random_between(&seed, 0, 60), random_between(&seed, 0, 60), random_between(&seed, 0, 60)};
        center.x += random_between(&seed, 0, 1);
        proxies[i] = (tum_proxy){.box = aabb_around(center, v3_splat(i == 7 ? 9 : random_between(&seed, 0.05f, 0.6f))),
                                 .order = i};
        tum_tree_add(&tree, proxies, i);
    }
    assert_true(tum_tree_is_valid(&tree, proxies));
    tum_tree_update(&tree, proxies, pool);
    assert_true(tum_tree_is_valid(&tree, proxies));
    return tree;
}

// Counts items in the high half of `sum`, and adds their numbers in the low half.
static bool add_up(void *sum, uint32_t item) {
    *(uint64_t *)sum += (1ull << 32) + item;
    return true;
}

static void queries_match_brute_force(void **state) {
    (void)state;
    tum_pool *pool = tum_pool_create(2);
    for (uint32_t clump = 1; clump <= 3; clump++) {
        tum_tree tree = scattered(clump, clump == 3 ? NULL : pool);
        static bool isolated[COUNT];
        tum_tree_find_isolated(&tree, isolated, pool);
        uint32_t isolated_count = 0;
        for (uint32_t i = 0; i < COUNT; i += 3) {
            uint64_t found = 0;
            uint64_t expected = 0;
            tum_tree_query(&tree, proxies[i].box, add_up, &found);
            for (uint32_t other = 0; other < COUNT; other++)
                if (aabb_overlap(proxies[i].box, proxies[other].box)) add_up(&expected, other);
            assert_int_equal(found, expected);
            assert_int_equal(isolated[i], expected >> 32 == 1);
            isolated_count += isolated[i];
        }
        assert_in_range(isolated_count, 100, COUNT / 3 - 100);
        tum_tree_free(&tree);
    }
    tum_pool_destroy(pool);
}

static aabb random_box(uint64_t *seed) {
    v3 center = {random_between(seed, 0, 60), random_between(seed, 0, 60), random_between(seed, 0, 60)};
    return aabb_around(center, v3_splat(random_between(seed, 0.05f, 2)));
}

// Enough changes for refits, insertions and rebuilds all to come up.
static void stays_valid_through_random_changes(void **state) {
    (void)state;
    uint64_t seed = 1;
    tum_tree tree = scattered(1, NULL);
    static bool removed[COUNT];

    for (int round = 0; round < 60; round++) {
        for (int change = 0; change < 200; change++) {
            uint32_t item = (uint32_t)random_between(&seed, 0, COUNT - 1);
            if (removed[item]) {
                proxies[item].box = random_box(&seed);
                proxies[item].filter = (tum_filter){.layer = 1u << item % 32, .mask = item, .kinds = 1u << round % 3};
                tum_tree_add(&tree, proxies, item);
                removed[item] = false;
            } else if (change % 2) {
                tum_tree_remove(&tree, proxies, item);
                removed[item] = true;
            } else {
                proxies[item].box = random_box(&seed);
                tum_tree_move(&tree, proxies, &item, 1);
                tree.changes++;
            }
        }
        assert_true(tum_tree_is_valid(&tree, proxies));

        if (round % 3 == 0) continue;
        tum_tree_update(&tree, proxies, NULL);
        assert_true(tum_tree_is_valid(&tree, proxies));
    }
    tum_tree_free(&tree);
}

static void validator_sees_each_kind_of_damage(void **state) {
    (void)state;
    tum_tree tree = scattered(1, NULL);
    const tum_proxy sound = proxies[0];

    proxies[0].box.high.x += 1; // with no call to tum_tree_move
    assert_false(tum_tree_is_valid(&tree, proxies));
    proxies[0] = sound;
    proxies[0].filter.layer = 1;
    assert_false(tum_tree_is_valid(&tree, proxies));
    proxies[0] = sound;
    proxies[0].place++;
    assert_false(tum_tree_is_valid(&tree, proxies));
    proxies[0] = sound;

    tree.count++;
    assert_false(tum_tree_is_valid(&tree, proxies));
    tree.count--;

    assert_true(tum_tree_is_valid(&tree, proxies));
    tree.nodes.items[0].high[0] -= 1; // the root's children stick out of their boxes
    assert_false(tum_tree_is_valid(&tree, proxies));
    tum_tree_free(&tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queries_match_brute_force),
        cmocka_unit_test(stays_valid_through_random_changes),
        cmocka_unit_test(validator_sees_each_kind_of_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
