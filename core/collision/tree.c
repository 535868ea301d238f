// Keeping a tree up to date between rebuilds: removal, refitting and insertion.
#include "core/collision/tree_nodes.h"

enum {
    // An insertion or a removal counts as this many moves. A tree is rebuilt after this many moves for each item.
    MOVES_PER_CHANGE = 4,
    PARALLEL_REFIT_NODES = 512,  // a smaller tree is refitted on one thread
    USUAL_FILTER_MISSES = 64,    // up to this many in one query are not counted
    FILTER_MISSES_PER_ITEM = 16, // take about as long as a rebuild
};

// A box is coincident with another if the size of their union is at most this many times its own.
static const float COINCIDENT_SIZE = 1.25f;

static bool is_stale(const tum_tree *tree, uint32_t index) {
    return atomic_load_explicit(&tree->nodes.items[index].stale, memory_order_relaxed);
}

static void set_stale(tum_tree *tree, uint32_t index, bool stale) {
    atomic_store_explicit(&tree->nodes.items[index].stale, stale, memory_order_relaxed);
}

// Marks a node and its ancestors. The root is its own parent, which ends the loop.
static void mark_stale(tum_tree *tree, uint32_t index) {
    while (!is_stale(tree, index)) {
        set_stale(tree, index, true);
        index = tree->nodes.items[index].place / LANES;
    }
}

void tum_tree_free(tum_tree *tree) {
    array_free(&tree->nodes);
    array_free(&tree->pending);
    array_free(&tree->sorted);
    tum_tree_clear(tree);
}

void tum_tree_clear(tum_tree *tree) {
    tree->nodes.count = 0;
    tree->pending.count = 0;
    tree->count = 0;
    tree->changes = 0;
}

// Whether the tree has the item where its proxy says.
__attribute__((unused)) static bool holds(const tum_tree *tree, const tum_proxy *proxies, uint32_t item) {
    uint32_t place = proxies[item].place;
    if (place & PENDING) return place - PENDING < tree->pending.count && tree->pending.items[place - PENDING] == item;
    if (place / LANES >= tree->nodes.count) return false;
    const tum_tree_node *node = &tree->nodes.items[place / LANES];
    return node->leaves >> place % LANES & 1 && node->child[place % LANES] == item;
}

void tum_tree_add(tum_tree *tree, tum_proxy *proxies, uint32_t item) {
    assert(tree->pending.count < PENDING);
    proxies[item].place = PENDING | tree->pending.count;
    array_push(&tree->pending, item);
    tree->count++;
}

void tum_tree_remove(tum_tree *tree, tum_proxy *proxies, uint32_t item) {
    assert(tree->count > 0 && holds(tree, proxies, item));
    uint32_t place = proxies[item].place;
    tree->count--;

    if (place & PENDING) {
        uint32_t last = tree->pending.items[--tree->pending.count];
        tree->pending.items[place & ~PENDING] = last;
        proxies[last].place = place;
        return;
    }

    tum_tree_node *node = &tree->nodes.items[place / LANES];
    set_lane_box(node, place % LANES, AABB_EMPTY);
    node->leaves &= ~(1u << place % LANES);
    mark_stale(tree, place / LANES);
    tree->changes += MOVES_PER_CHANGE;
}

// The items go up the tree together, a level at a time, so that their cache misses overlap.
void tum_tree_move(tum_tree *tree, const tum_proxy *proxies, const uint32_t *items, uint32_t count) {
    assert(count <= TUM_MOST_MOVED_ITEMS);
    tum_tree_node *nodes = tree->nodes.items;
    uint32_t moved[TUM_MOST_MOVED_ITEMS]; // items, and then nodes
    uint32_t left = 0;
    for (uint32_t i = 0; i < count; i++) {
        assert(holds(tree, proxies, items[i]));
        uint32_t place = proxies[items[i]].place;
        if (place & PENDING) continue;
        for (size_t at = 0; at < sizeof *nodes; at += TUM_CACHE_LINE)
            __builtin_prefetch((const char *)&nodes[place / LANES] + at, 1);
        moved[left++] = items[i];
    }
    for (uint32_t i = 0; i < left; i++) {
        const tum_proxy *proxy = &proxies[moved[i]];
        set_lane_box(&nodes[proxy->place / LANES], proxy->place % LANES, proxy->box);
        moved[i] = proxy->place / LANES;
    }

    // As mark_stale.
    while (left) {
        uint32_t parents = 0;
        for (uint32_t i = 0; i < left; i++) {
            if (is_stale(tree, moved[i])) continue;
            set_stale(tree, moved[i], true);
            uint32_t parent = nodes[moved[i]].place / LANES;
            __builtin_prefetch(&nodes[parent].stale, 1);
            moved[parents++] = parent;
        }
        left = parents;
    }
}

void tum_tree_rebuild_canonical(tum_tree *tree, tum_proxy *proxies) {
    if (!tree->canonical || tree->changes || tree->pending.count) tum_tree_rebuild(tree, proxies, true, NULL);
}

bool tum_tree_needs_rebuild(const tum_tree *tree) {
    return tree->changes && atomic_load_explicit(&tree->filter_misses, memory_order_relaxed) >
                                (uint64_t)tree->count * FILTER_MISSES_PER_ITEM;
}

bool tum_tree_count_filter_misses(tum_tree *tree, uint32_t count) {
    if (count > USUAL_FILTER_MISSES) atomic_fetch_add_explicit(&tree->filter_misses, count, memory_order_relaxed);
    return tum_tree_needs_rebuild(tree);
}

// ---- Insertion

// The sum of its three side lengths, or 0 if it is empty.
static float box_size(aabb box) {
    v3 sides = v3_max(v3_sub(box.high, box.low), v3_splat(0));
    return sides.x + sides.y + sides.z;
}

// Least enlargement would send all the items at one position down the same lane, and make a linked list of the tree.
// So among coincident `lanes`, pick pseudo-randomly, preferring those whose filter is the item's `own`.
static uint32_t pick_coincident_lane(const tum_tree *tree, const tum_proxy *proxies, const tum_tree_node *node,
                                     uint32_t lanes, tum_filter own) {
    assert(lanes != 0);
    uint32_t same_filter = 0;
    FOR_EACH_LANE(lane, lanes) {
        uint32_t child = node->child[lane];
        tum_filter filter = node->branches >> lane & 1 ? tree->nodes.items[child].filter : proxies[child].filter;
        same_filter |= (uint32_t)tum_same_filter(filter, own) << lane;
    }
    if (same_filter) lanes = same_filter;

    uint64_t hash = tree->work * 0x9e3779b97f4a7c15u; // 2^64 over the golden ratio
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u >> 32;
    for (uint64_t skipped = hash % (uint32_t)__builtin_popcount(lanes); skipped; skipped--) lanes &= lanes - 1;
    return (uint32_t)__builtin_ctz(lanes);
}

// Replaces the leaf at `place` by a new node that holds it and `item`.
static void split_leaf(tum_tree *tree, tum_proxy *proxies, uint32_t place, uint32_t item) {
    assert(tree->nodes.items[place / LANES].leaves >> place % LANES & 1);
    uint32_t sibling = tree->nodes.items[place / LANES].child[place % LANES];
    uint32_t parent = tree->nodes.count;
    init_node(array_add(&tree->nodes), place);
    attach_leaf(tree, proxies, parent * LANES, sibling);
    attach_leaf(tree, proxies, parent * LANES + 1, item);
    attach_branch(tree, parent);
}

// Descends by least enlargement, as in an R-tree (Guttman, 1984). The cost of a lane is
//     size(lane + box) - 0.9 size(lane),
// where the 0.9 favours the smaller of two that contain the box already. Returns false if the tree would get too deep.
static bool insert(tum_tree *tree, tum_proxy *proxies, uint32_t item) {
    aabb box = proxies[item].box;
    float coincident_size = COINCIDENT_SIZE * box_size(box);
    uint32_t index = 0;
    for (uint32_t depth = 0; depth < MAX_DEPTH - 1; depth++) {
        assert(index < tree->nodes.count);
        tum_tree_node *node = &tree->nodes.items[index];
        tree->work++;
        include_filter(node, proxies[item].filter);

        uint32_t used = node->leaves | node->branches;
        uint32_t coincident = 0;
        uint32_t best = 0;
        float best_cost = INFINITY;
        FOR_EACH_LANE(lane, used) {
            float before = box_size(lane_box(node, lane));
            float after = box_size(aabb_union(lane_box(node, lane), box));
            float cost = after - 0.9f * before;
            if (cost < best_cost) {
                best_cost = cost;
                best = lane;
            }
            coincident |= (uint32_t)(after <= coincident_size) << lane;
        }
        if (coincident >> best & 1) best = pick_coincident_lane(tree, proxies, node, coincident, proxies[item].filter);

        // Take a free lane, unless the item fits well in a subtree.
        bool is_branch = node->branches >> best & 1;
        if (used != ALL_LANES && (!is_branch || best_cost > box_size(lane_box(node, best)))) {
            attach_leaf(tree, proxies, index * LANES + (uint32_t)__builtin_ctz(~used), item);
            return true;
        }
        if (!is_branch) {
            split_leaf(tree, proxies, index * LANES + best, item);
            return true;
        }

        set_lane_box(node, best, aabb_union(lane_box(node, best), box));
        index = node->child[best];
    }
    return false;
}

// ---- Refitting

// Recomputes the boxes of a node's stale children. The node itself stays marked, for its parent to see.
static void refit(tum_tree *tree, uint32_t index) {
    assert(is_stale(tree, index));
    tum_tree_node *node = &tree->nodes.items[index];
    FOR_EACH_LANE(lane, node->branches) __builtin_prefetch(&tree->nodes.items[node->child[lane]].stale);
    FOR_EACH_LANE(lane, node->branches) {
        uint32_t child = node->child[lane];
        if (!is_stale(tree, child)) continue;
        refit(tree, child);
        set_lane_box(node, lane, node_box(&tree->nodes.items[child]));
        set_stale(tree, child, false);
    }
}

// `path` is the lane in the root * LANES + the lane in that child.
static void refit_grandchild(void *context, uint32_t path, uint32_t worker) {
    (void)worker;
    tum_tree *tree = context;
    const tum_tree_node *root = tree->nodes.items;
    if (!(root->branches >> path / LANES & 1)) return;

    const tum_tree_node *child = &tree->nodes.items[root->child[path / LANES]];
    if (!(child->branches >> path % LANES & 1)) return;

    uint32_t grandchild = child->child[path % LANES];
    if (is_stale(tree, grandchild)) refit(tree, grandchild);
}

void tum_tree_update(tum_tree *tree, tum_proxy *proxies, tum_pool *pool) {
    assert(tree->pending.count <= tree->count);
    tree->changes += tree->pending.count * MOVES_PER_CHANGE;
    if (tree->pending.count > tree->count / 8 || tree->changes > tree->count * MOVES_PER_CHANGE ||
        tum_tree_needs_rebuild(tree)) {
        tum_tree_rebuild(tree, proxies, false, pool);
        return;
    }

    if (tree->nodes.count && is_stale(tree, 0)) {
        if (tree->nodes.count > PARALLEL_REFIT_NODES) tum_parallel_for(pool, LANES * LANES, refit_grandchild, tree);
        refit(tree, 0);
        set_stale(tree, 0, false);
    }

    for (; tree->pending.count; tree->pending.count--) {
        if (insert(tree, proxies, tree->pending.items[tree->pending.count - 1])) continue;
        tum_tree_rebuild(tree, proxies, false, pool);
        return;
    }
}
