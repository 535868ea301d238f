// The tree's invariants, for tests and assertions.
#include "core/collision/tree_nodes.h"

typedef struct {
    const tum_tree *tree;
    const tum_proxy *proxies;
    uint32_t node_count, leaf_count; // reached so far
} validation;

static bool box_contains(aabb outer, aabb inner) {
    return outer.low.x <= inner.low.x && outer.low.y <= inner.low.y && outer.low.z <= inner.low.z &&
           outer.high.x >= inner.high.x && outer.high.y >= inner.high.y && outer.high.z >= inner.high.z;
}

static bool boxes_equal(aabb a, aabb b) { return box_contains(a, b) && box_contains(b, a); }

static bool filter_contains(tum_filter outer, tum_filter inner) {
    return !(inner.layer & ~outer.layer) && !(inner.mask & ~outer.mask) && !(inner.kinds & ~outer.kinds);
}

static bool leaf_is_valid(const validation *v, uint32_t index, uint32_t lane) {
    const tum_tree_node *node = &v->tree->nodes.items[index];
    const tum_proxy *proxy = &v->proxies[node->child[lane]];
    return proxy->place == index * LANES + lane && boxes_equal(lane_box(node, lane), proxy->box) &&
           filter_contains(node->filter, proxy->filter);
}

// Checks a child against its parent, and not what is below it.
static bool branch_is_valid(const validation *v, uint32_t index, uint32_t lane) {
    const tum_tree_node *node = &v->tree->nodes.items[index];
    if (node->child[lane] == 0 || node->child[lane] >= v->tree->nodes.count) return false;

    const tum_tree_node *child = &v->tree->nodes.items[node->child[lane]];
    if (child->place != index * LANES + lane || !filter_contains(node->filter, child->filter)) return false;

    // A stale node's box is out of date until the next refit, which finds it by way of stale parents.
    if (atomic_load(&child->stale)) return atomic_load(&node->stale);
    return box_contains(lane_box(node, lane), node_box(child));
}

static bool subtree_is_valid(validation *v, uint32_t index, uint32_t depth) {
    const tum_tree_node *node = &v->tree->nodes.items[index];
    if (depth > MAX_DEPTH || node->leaves & node->branches) return false;
    v->node_count++;

    for (uint32_t lane = 0; lane < LANES; lane++) {
        if (node->leaves >> lane & 1) {
            if (!leaf_is_valid(v, index, lane)) return false;
            v->leaf_count++;
        } else if (node->branches >> lane & 1) {
            if (!branch_is_valid(v, index, lane) || !subtree_is_valid(v, node->child[lane], depth + 1)) return false;
        } else if (!boxes_equal(lane_box(node, lane), AABB_EMPTY)) {
            return false;
        }
    }
    return true;
}

bool tum_tree_is_valid(const tum_tree *tree, const tum_proxy *proxies) {
    for (uint32_t i = 0; i < tree->pending.count; i++)
        if (proxies[tree->pending.items[i]].place != (PENDING | i)) return false;

    validation v = {.tree = tree, .proxies = proxies};
    if (tree->nodes.count && (tree->nodes.items[0].place != 0 || !subtree_is_valid(&v, 0, 0))) return false;
    return v.node_count == tree->nodes.count && v.leaf_count + tree->pending.count == tree->count;
}
