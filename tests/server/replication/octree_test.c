// The octree, against a look at every sphere.
#include "server/replication/octree.h"
#include "tests/testing.h"

enum { SPHERES = 3000 };

static dv3 near_to(dv3 center, double scale, uint64_t *seed) {
    double x = random_between(seed, -1, 1);
    double y = random_between(seed, -1, 1);
    double z = random_between(seed, -1, 1);
    return dv3_add(center, dv3_scale((dv3){x, y, z}, scale));
}

static void check_query(const octree *tree, const octree_entry *spheres, dv3 center, double radius) {
    octree_hits hits = {0};
    uint8_t found[SPHERES] = {0};
    octree_query(tree, center, radius, &hits);
    for (uint32_t i = 0; i < hits.count; i++) found[hits.items[i].item]++;
    for (uint32_t i = 0; i < SPHERES; i++) {
        double distance = dv3_length(dv3_sub(spheres[i].center, center));
        assert_int_equal(found[i], spheres[i].item && distance <= radius + octree_radius(spheres[i].radii.outer));
    }
    array_free(&hits);
}

// Clusters of every density, one of them a single point; spheres that creep, leap, and leave the coordinate range.
static void finds_what_touches_a_ball(void **state) {
    (void)state;
    static octree_entry spheres[SPHERES]; // `item` says whether it is in the tree
    const double scales[] = {0, 0.01, 3, 100, 1e5, 3e7};
    octree tree = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        for (int change = 0; change < 400; change++) {
            uint32_t i = random_below(&seed, SPHERES);
            uint32_t cluster = random_below(&seed, 6);
            bool emptying = round % 100 > 70;
            if (!spheres[i].item && !emptying) {
                dv3 center = near_to((dv3){cluster * 50, 0, 0}, scales[cluster], &seed);
                float radius = powf(10, random_between(&seed, -3, i % 50 ? 0 : 7));
                spheres[i] = (octree_entry){center, octree_radii_of(radius, -radius), 1};
                assert_true(octree_radius(spheres[i].radii.outer) >= radius &&
                            octree_radius(spheres[i].radii.inner) <= -radius);
                octree_insert(&tree, i, center, spheres[i].radii);
            } else if (spheres[i].item && (emptying || !random_below(&seed, 8))) {
                spheres[i].item = 0;
                octree_remove(&tree, i);
            } else if (spheres[i].item) {
                spheres[i].center = near_to(spheres[i].center, scales[cluster % 5], &seed);
                if (!octree_move(&tree, i, spheres[i].center)) octree_reinsert(&tree, i);
            }
        }
        for (int query = 0; query < 4; query++) {
            dv3 center = near_to(spheres[random_below(&seed, SPHERES)].center, 1, &seed);
            check_query(&tree, spheres, center, pow(10, random_between(&seed, -2, 4)));
        }
    }
    for (uint32_t i = 0; i < SPHERES; i++)
        if (spheres[i].item) octree_remove(&tree, i);
    assert_int_equal(tree.nodes.count - tree.free_nodes.count, 1);
    octree_free(&tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_what_touches_a_ball)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
