// The inside of a tree, for the tree*.c files alone.
#pragma once
#include <assert.h>

#include "core/collision/tree_overlap.h"

#define PENDING 0x80000000u // in a proxy's `place`: the other bits are an index into `pending`

_Static_assert(sizeof(tum_tree_node) == 256, "four cache lines");

// Builds it afresh from all of its items, pending ones too.
void tum_tree_rebuild(tum_tree *tree, tum_proxy *proxies, bool canonical, tum_pool *pool);

static inline void set_lane_box(tum_tree_node *node, uint32_t lane, aabb box) {
    assert(lane < LANES);
    node->low[0][lane] = box.low.x;
    node->low[1][lane] = box.low.y;
    node->low[2][lane] = box.low.z;
    node->high[0][lane] = box.high.x;
    node->high[1][lane] = box.high.y;
    node->high[2][lane] = box.high.z;
}

static inline aabb lane_box(const tum_tree_node *node, uint32_t lane) {
    assert(lane < LANES);
    return (aabb){{node->low[0][lane], node->low[1][lane], node->low[2][lane]},
                  {node->high[0][lane], node->high[1][lane], node->high[2][lane]}};
}

static inline float least_lane(wf a) {
    f4 m = half_min(half_of(a, 0), half_of(a, 1));
    return f_min(f_min(m[0], m[1]), f_min(m[2], m[3]));
}

// The union of its children's boxes.
static inline aabb node_box(const tum_tree_node *node) {
    return (aabb){{least_lane(node->low[0]), least_lane(node->low[1]), least_lane(node->low[2])},
                  {-least_lane(-node->high[0]), -least_lane(-node->high[1]), -least_lane(-node->high[2])}};
}

static inline void include_filter(tum_tree_node *node, tum_filter filter) {
    node->filter.layer |= filter.layer;
    node->filter.mask |= filter.mask;
    node->filter.kinds |= filter.kinds;
}

static inline void init_node(tum_tree_node *node, uint32_t place) {
    for (int axis = 0; axis < 3; axis++) {
        node->low[axis] = wf_splat(INFINITY);
        node->high[axis] = wf_splat(-INFINITY);
    }
    node->place = place;
    node->filter = (tum_filter){0};
    node->leaves = 0;
    node->branches = 0;
    atomic_init(&node->stale, false);
}

// Puts an item in an unused lane.
static inline void attach_leaf(tum_tree *tree, tum_proxy *proxies, uint32_t place, uint32_t item) {
    assert(place / LANES < tree->nodes.capacity);
    tum_tree_node *node = &tree->nodes.items[place / LANES];
    uint32_t lane = place % LANES;
    assert(!((node->leaves | node->branches) >> lane & 1));

    set_lane_box(node, lane, proxies[item].box);
    include_filter(node, proxies[item].filter);
    node->child[lane] = item;
    node->leaves |= 1u << lane;
    proxies[item].place = place;
}

// Puts a finished node at its own `place`, over whatever was there.
static inline void attach_branch(tum_tree *tree, uint32_t child) {
    uint32_t place = tree->nodes.items[child].place;
    assert(place / LANES < child); // a parent is made before its children
    tum_tree_node *node = &tree->nodes.items[place / LANES];
    uint32_t lane = place % LANES;

    set_lane_box(node, lane, node_box(&tree->nodes.items[child]));
    include_filter(node, tree->nodes.items[child].filter);
    node->child[lane] = child;
    node->leaves &= ~(1u << lane);
    node->branches |= 1u << lane;
}
