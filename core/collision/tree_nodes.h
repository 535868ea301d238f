// The inside of a tree, for the files that build and keep it.
#pragma once
#include "core/collision/tree.h"

#define PENDING 0x80000000u // marks a place in `pending`

enum { MAX_DEPTH = 32 };

_Static_assert(sizeof(tum_tree_node) == 256, "four cache lines");

void tum_tree_rebuild(tum_tree *tree, tum_proxy *proxies, bool canonical, tum_pool *pool);

static inline void set_lane(tum_tree_node *node, uint32_t lane, aabb box) {
    node->low[0][lane] = box.low.x, node->low[1][lane] = box.low.y, node->low[2][lane] = box.low.z;
    node->high[0][lane] = box.high.x, node->high[1][lane] = box.high.y, node->high[2][lane] = box.high.z;
}

static inline aabb lane_box(const tum_tree_node *node, uint32_t lane) {
    return (aabb){{node->low[0][lane], node->low[1][lane], node->low[2][lane]},
                  {node->high[0][lane], node->high[1][lane], node->high[2][lane]}};
}

static inline float least(f8 a) {
    f4 m = half_min(half_of(a, 0), half_of(a, 1));
    return f_min(f_min(m[0], m[1]), f_min(m[2], m[3]));
}

static inline aabb node_box(const tum_tree_node *node) {
    return (aabb){{least(node->low[0]), least(node->low[1]), least(node->low[2])},
                  {-least(-node->high[0]), -least(-node->high[1]), -least(-node->high[2])}};
}

static inline void widen_filter(tum_tree_node *node, tum_filter by) {
    node->filter.layer |= by.layer;
    node->filter.mask |= by.mask;
    node->filter.kinds |= by.kinds;
}

static inline void open_node(tum_tree_node *node, uint32_t place) {
    for (int axis = 0; axis < 3; axis++) node->low[axis] = f8_splat(INFINITY), node->high[axis] = f8_splat(-INFINITY);
    node->place = place;
    node->filter = (tum_filter){0};
    node->leaves = node->branches = 0;
    atomic_init(&node->stale, false);
}

static inline void put_leaf(tum_tree *tree, tum_proxy *proxies, uint32_t place, uint32_t item) {
    tum_tree_node *node = &tree->nodes.items[place / LANES];
    set_lane(node, place % LANES, proxies[item].box);
    widen_filter(node, proxies[item].filter);
    node->child[place % LANES] = item;
    node->leaves |= 1u << place % LANES;
    proxies[item].place = place;
}

static inline void put_branch(tum_tree *tree, uint32_t child) {
    uint32_t place = tree->nodes.items[child].place, lane = place % LANES;
    tum_tree_node *node = &tree->nodes.items[place / LANES];
    set_lane(node, lane, node_box(&tree->nodes.items[child]));
    widen_filter(node, tree->nodes.items[child].filter);
    node->child[lane] = child;
    node->leaves &= ~(1u << lane);
    node->branches |= 1u << lane;
}
