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
    tum_tree_settle(&tree, proxies, pool);
    return tree;
}

static bool add_up(void *sum, uint32_t item) { return *(uint64_t *)sum += (1ull << 32) + item; }

static void searches_and_loners_are_those_of_brute_force(void **state) {
    (void)state;
    tum_pool *pool = tum_pool_create(2);
    for (uint32_t clump = 1; clump <= 3; clump++) {
        tum_tree tree = scattered(clump, clump == 3 ? NULL : pool);
        static bool alone[COUNT];
        tum_tree_find_loners(&tree, alone, pool);
        uint32_t loners = 0;
        for (uint32_t i = 0; i < COUNT; i += 3) {
            uint64_t found = 0, expected = 0;
            tum_tree_search(&tree, proxies[i].box, add_up, &found);
            for (uint32_t other = 0; other < COUNT; other++)
                if (aabb_overlap(proxies[i].box, proxies[other].box)) add_up(&expected, other);
            assert_int_equal(found, expected);
            assert_int_equal(alone[i], expected >> 32 == 1);
            loners += alone[i];
        }
        assert_in_range(loners, 100, COUNT / 3 - 100);
        tum_tree_free(&tree);
    }
    tum_pool_destroy(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(searches_and_loners_are_those_of_brute_force),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
