// Insertion is by least growth (Guttman, 1984).
#include "core/collision/tree_nodes.h"

enum {
    STACK_SIZE = LANES * (MAX_DEPTH + 1),
    NODES_AT_ONCE = 8,
    WEAR_PER_ITEM = 4,
    PARALLEL_REFIT_NODES = 512,
    NODES_IN_A_SHARE = 256,
    USUAL_REFUSALS = 64,    // in one search
    REFUSALS_PER_ITEM = 16, // take about as long as a rebuild
};

static const float SAME_SPOT_GIRTH = 1.25f; // of two boxes together, over that of one

static void mark_stale(tum_tree *tree, uint32_t index) {
    for (;;) {
        tum_tree_node *node = &tree->nodes.items[index];
        if (atomic_load_explicit(&node->stale, memory_order_relaxed)) return;
        atomic_store_explicit(&node->stale, true, memory_order_relaxed);
        index = node->place / LANES; // the root is its own parent
    }
}

void tum_tree_free(tum_tree *tree) {
    array_free(&tree->nodes);
    array_free(&tree->pending);
    array_free(&tree->sorted);
    tree->count = tree->wear = 0;
}

void tum_tree_clear(tum_tree *tree) { tree->nodes.count = tree->pending.count = tree->count = tree->wear = 0; }

void tum_tree_add(tum_tree *tree, tum_proxy *proxies, uint32_t item) {
    proxies[item].place = PENDING | tree->pending.count;
    array_push(&tree->pending, item);
    tree->count++;
}

void tum_tree_remove(tum_tree *tree, tum_proxy *proxies, uint32_t item) {
    uint32_t place = proxies[item].place;
    tree->count--;
    if (place & PENDING) {
        uint32_t last = tree->pending.items[--tree->pending.count];
        tree->pending.items[place & ~PENDING] = last;
        proxies[last].place = place;
        return;
    }
    tum_tree_node *node = &tree->nodes.items[place / LANES];
    set_lane(node, place % LANES, AABB_EMPTY);
    node->leaves &= ~(1u << place % LANES);
    mark_stale(tree, place / LANES);
    tree->wear += WEAR_PER_ITEM;
}

void tum_tree_move(tum_tree *tree, const tum_proxy *proxies, uint32_t item) {
    uint32_t place = proxies[item].place;
    if (place & PENDING) return;
    set_lane(&tree->nodes.items[place / LANES], place % LANES, proxies[item].box);
    mark_stale(tree, place / LANES);
}

void tum_tree_rebuild_canonical(tum_tree *tree, tum_proxy *proxies) {
    if (!tree->canonical || tree->wear || tree->pending.count) tum_tree_rebuild(tree, proxies, true, NULL);
}

bool tum_tree_is_wasteful(const tum_tree *tree) {
    return tree->wear &&
           atomic_load_explicit(&tree->refusals, memory_order_relaxed) > (uint64_t)tree->count * REFUSALS_PER_ITEM;
}

bool tum_tree_note_refusals(tum_tree *tree, uint32_t count) {
    if (count > USUAL_REFUSALS) atomic_fetch_add_explicit(&tree->refusals, count, memory_order_relaxed);
    return tum_tree_is_wasteful(tree);
}

// ---- Keeping it up to date

static float girth(aabb box) {
    v3 size = v3_max(v3_sub(box.high, box.low), v3_splat(0));
    return size.x + size.y + size.z;
}

// Least growth would send all that come to one spot down the same lane, and make a chain. So of the `lanes` that are at
// its spot an item takes one as if by lot, and by choice one that holds only its like.
static uint32_t draw_lane(const tum_tree *tree, const tum_proxy *proxies, const tum_tree_node *node, uint32_t lanes,
                          tum_filter own) {
    uint32_t alike = 0;
    FOR_EACH_LANE(lane, lanes) {
        uint32_t child = node->child[lane];
        tum_filter held = node->branches >> lane & 1 ? tree->nodes.items[child].filter : proxies[child].filter;
        alike |= (uint32_t)tum_same_filter(held, own) << lane;
    }
    if (alike) lanes = alike;
    uint64_t lot = tree->work * 0x9e3779b97f4a7c15u; // 2^64 over the golden ratio
    lot = (lot ^ lot >> 32) * 0x9e3779b97f4a7c15u >> 32;
    for (uint64_t skipped = lot % (uint32_t)__builtin_popcount(lanes); skipped; skipped--) lanes &= lanes - 1;
    return (uint32_t)__builtin_ctz(lanes);
}

// Returns false if it would make the tree too deep.
static bool insert(tum_tree *tree, tum_proxy *proxies, uint32_t item) {
    aabb box = proxies[item].box;
    float spot_girth = SAME_SPOT_GIRTH * girth(box);
    for (uint32_t index = 0, depth = 0; depth < MAX_DEPTH - 1; depth++) {
        tum_tree_node *node = &tree->nodes.items[index];
        uint32_t used = node->leaves | node->branches, best = 0, at_spot = 0;
        tree->work++;
        widen_filter(node, proxies[item].filter);
        float best_growth = INFINITY;
        FOR_EACH_LANE(lane, used) {
            float before = girth(lane_box(node, lane)), after = girth(aabb_union(lane_box(node, lane), box));
            float growth = after - 0.9f * before; // of two that hold it already, take the smaller
            if (growth < best_growth) best_growth = growth, best = lane;
            at_spot |= (uint32_t)(after <= spot_girth) << lane;
        }
        if (at_spot >> best & 1) best = draw_lane(tree, proxies, node, at_spot, proxies[item].filter);
        bool descend = node->branches >> best & 1;
        if (used != ALL_LANES && (!descend || best_growth > girth(lane_box(node, best)))) {
            put_leaf(tree, proxies, index * LANES + (uint32_t)__builtin_ctz(~used), item);
            return true;
        }
        if (descend) {
            set_lane(node, best, aabb_union(lane_box(node, best), box));
            index = node->child[best];
            continue;
        }
        uint32_t neighbour = node->child[best], fork = tree->nodes.count;
        open_node(array_add(&tree->nodes), index * LANES + best);
        put_leaf(tree, proxies, fork * LANES, neighbour);
        put_leaf(tree, proxies, fork * LANES + 1, item);
        put_branch(tree, fork);
        return true;
    }
    return false;
}

static bool is_stale(const tum_tree *tree, uint32_t index) {
    return atomic_load_explicit(&tree->nodes.items[index].stale, memory_order_relaxed);
}

static void refit(tum_tree *tree, uint32_t index) {
    tum_tree_node *node = &tree->nodes.items[index];
    FOR_EACH_LANE(lane, node->branches) __builtin_prefetch(&tree->nodes.items[node->child[lane]].stale);
    FOR_EACH_LANE(lane, node->branches) {
        uint32_t child = node->child[lane];
        if (!is_stale(tree, child)) continue;
        refit(tree, child);
        set_lane(node, lane, node_box(&tree->nodes.items[child]));
        atomic_store_explicit(&tree->nodes.items[child].stale, false, memory_order_relaxed);
    }
}

// Refits below one grandchild of the root.
static void refit_share(void *context, uint32_t share, uint32_t worker) {
    (void)worker;
    tum_tree *tree = context;
    const tum_tree_node *root = tree->nodes.items;
    if (!(root->branches >> share / LANES & 1)) return;
    const tum_tree_node *child = &tree->nodes.items[root->child[share / LANES]];
    if (child->branches >> share % LANES & 1 && is_stale(tree, child->child[share % LANES]))
        refit(tree, child->child[share % LANES]);
}

void tum_tree_settle(tum_tree *tree, tum_proxy *proxies, tum_pool *pool) {
    tree->wear += tree->pending.count * WEAR_PER_ITEM;
    if (tree->pending.count > tree->count / 8 || tree->wear > tree->count * WEAR_PER_ITEM ||
        tum_tree_is_wasteful(tree)) {
        tum_tree_rebuild(tree, proxies, false, pool);
        return;
    }
    if (tree->nodes.count && is_stale(tree, 0)) {
        if (tree->nodes.count > PARALLEL_REFIT_NODES) tum_parallel_for(pool, LANES * LANES, refit_share, tree);
        refit(tree, 0);
        atomic_store_explicit(&tree->nodes.items[0].stale, false, memory_order_relaxed);
    }
    for (; tree->pending.count; tree->pending.count--) {
        if (insert(tree, proxies, tree->pending.items[tree->pending.count - 1])) continue;
        tum_tree_rebuild(tree, proxies, false, pool);
        return;
    }
}

// ---- Searching

typedef struct {
    f4 low[3], high[3];
} spread_box;

static inline spread_box spread(aabb box) {
    const f4 ones = {1, 1, 1, 1};
    return (spread_box){{ones * box.low.x, ones * box.low.y, ones * box.low.z},
                        {ones * box.high.x, ones * box.high.y, ones * box.high.z}};
}

static inline uint32_t touching_lanes(const tum_tree_node *node, const spread_box *box) {
    uint32_t hits = 0;
    UNROLLED for (int half = 0; half < 2; half++) {
        mask4 touching = ~(mask4){0};
        UNROLLED for (int axis = 0; axis < 3; axis++) {
            touching &= (((const f4 *)&node->low[axis])[half] <= box->high[axis]) &
                        (box->low[axis] <= ((const f4 *)&node->high[axis])[half]);
        }
        hits |= half_bits((f4)touching) << 4 * half;
    }
    return hits;
}

// Appends the children in `lanes` with no branch to mispredict. There must be room for eight.
static inline uint32_t append_children(uint32_t *list, uint32_t count, const tum_tree_node *node, uint32_t lanes) {
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        list[count] = node->child[lane];
        count += lanes >> lane & 1;
    }
    return count;
}

// Takes a few nodes at a time, so that their cache misses overlap.
bool tum_tree_search_for(const tum_tree *tree, aabb box, const tum_filter *filter, tum_box_visitor *visit,
                         void *context) {
    if (!tree->nodes.count || (filter && !tum_filters_match(tree->nodes.items[0].filter, *filter))) return true;
    const spread_box sought = spread(box);
    uint32_t stack[NODES_AT_ONCE * STACK_SIZE], depth = 1;
    stack[0] = 0;
    while (depth) {
        uint32_t taken[NODES_AT_ONCE], count = u32_min(depth, NODES_AT_ONCE), items[NODES_AT_ONCE * LANES], found = 0;
        depth -= count;
        memcpy(taken, stack + depth, sizeof taken);
        for (uint32_t i = 0; i < count; i++) {
            const tum_tree_node *node = &tree->nodes.items[taken[i]];
            if (filter && !tum_filters_match(node->filter, *filter)) continue;
            uint32_t hits = touching_lanes(node, &sought);
            depth = append_children(stack, depth, node, hits & node->branches);
            if (node->leaves) found = append_children(items, found, node, hits & node->leaves);
        }
        for (uint32_t i = 0; i < found; i++)
            if (!visit(context, items[i])) return false;
    }
    return true;
}

// Gives those of the leaves `lonely`, of the node `home`, that nothing else under `node` touches. `around` holds them.
static uint32_t sift(const tum_tree *tree, const tum_tree_node *node, const tum_tree_node *home,
                     const spread_box *around, uint32_t lonely) {
    uint32_t hits = touching_lanes(node, around);
    FOR_EACH_LANE(lane, hits) {
        spread_box box = spread(lane_box(node, lane));
        uint32_t touched = lonely & touching_lanes(home, &box);
        if (node->leaves >> lane & 1)
            lonely &= ~touched | (node == home ? 1u << lane : 0);
        else if (touched && node->branches >> lane & 1)
            lonely = sift(tree, &tree->nodes.items[node->child[lane]], home, around, lonely);
    }
    return lonely;
}

typedef struct {
    const tum_tree *tree;
    bool *alone;
} sifting;

static void sift_share(void *context, uint32_t share, uint32_t worker) {
    (void)worker;
    const sifting *job = context;
    const tum_tree_node *nodes = job->tree->nodes.items;
    for (uint32_t i = share * NODES_IN_A_SHARE; i < u32_min((share + 1) * NODES_IN_A_SHARE, job->tree->nodes.count);
         i++) {
        if (!nodes[i].leaves) continue;
        spread_box around = spread(node_box(&nodes[i]));
        uint32_t lonely = sift(job->tree, nodes, &nodes[i], &around, nodes[i].leaves);
        FOR_EACH_LANE(lane, nodes[i].leaves) job->alone[nodes[i].child[lane]] = lonely >> lane & 1;
    }
}

void tum_tree_find_loners(const tum_tree *tree, bool *alone, tum_pool *pool) {
    tum_parallel_for(pool, (tree->nodes.count + NODES_IN_A_SHARE - 1) / NODES_IN_A_SHARE, sift_share,
                     &(sifting){tree, alone});
}

float tum_tree_sweep_for(const tum_tree *tree, aabb box, v3 direction, float distance, const tum_filter *filter,
                         tum_path_visitor *visit, void *context) {
    struct {
        uint32_t node;
        float entry;
    } stack[STACK_SIZE];
    uint32_t depth = tree->nodes.count ? 1 : 0;
    stack[0].node = 0, stack[0].entry = 0;
    float inverse[3];
    for (int axis = 0; axis < 3; axis++)
        inverse[axis] = fabsf(v3_at(direction, axis)) > 1e-25f ? 1 / v3_at(direction, axis) : 1e25f;
    box = aabb_grow(box, 1e-6f); // a path that lies in a face still counts
    while (depth && distance >= 0) {
        if (stack[--depth].entry > distance) continue;
        const tum_tree_node *node = &tree->nodes.items[stack[depth].node];
        if (filter && !(node->filter.layer & filter->mask && node->filter.kinds & filter->kinds)) continue;
        f8 entry = F8_ZERO, leave = f8_splat(distance);
        UNROLLED for (int axis = 0; axis < 3; axis++) {
            f8 to_low = (node->low[axis] - v3_at(box.high, axis)) * inverse[axis];
            f8 to_high = (node->high[axis] - v3_at(box.low, axis)) * inverse[axis];
            entry = f8_max(entry, inverse[axis] > 0 ? to_low : to_high);
            leave = f8_min(leave, inverse[axis] > 0 ? to_high : to_low);
        }
        entry *= 0.999999f; // covers the rounding above
        uint32_t hits = mask8_bits(f8_at_most(entry, leave)), bottom = depth;
        FOR_EACH_LANE(lane, hits & node->leaves) {
            if (entry[lane] <= distance) distance = f_min(distance, visit(context, node->child[lane]));
        }
        FOR_EACH_LANE(lane, hits & node->branches) {
            uint32_t at = depth++;
            for (; at > bottom && stack[at - 1].entry < entry[lane]; at--) stack[at] = stack[at - 1];
            stack[at].node = node->child[lane], stack[at].entry = entry[lane];
        }
    }
    return distance;
}
