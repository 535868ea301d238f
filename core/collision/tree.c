// Built top down on Morton codes (Lauterbach and others, 2009), with insertion by least growth (Guttman, 1984).
#include "core/collision/tree.h"

#define PENDING 0x80000000u // marks a place in `pending`

enum {
    EVEN_SPLIT_DEPTH = 20, // from here down, ranges are halved, which bounds the depth
    MAX_DEPTH = 32,
    STACK_SIZE = LANES * (MAX_DEPTH + 1),
    NODES_AT_ONCE = 8,
    WEAR_PER_ITEM = 4,
    PARALLEL_REFIT_NODES = 512,
};

static void set_lane(tum_tree_node *node, uint32_t lane, aabb box) {
    node->low[0][lane] = box.low.x, node->low[1][lane] = box.low.y, node->low[2][lane] = box.low.z;
    node->high[0][lane] = box.high.x, node->high[1][lane] = box.high.y, node->high[2][lane] = box.high.z;
}

static aabb lane_box(const tum_tree_node *node, uint32_t lane) {
    return (aabb){{node->low[0][lane], node->low[1][lane], node->low[2][lane]},
                  {node->high[0][lane], node->high[1][lane], node->high[2][lane]}};
}

static float least(f8 a) {
    f4 m = half_min(half_of(a, 0), half_of(a, 1));
    return f_min(f_min(m[0], m[1]), f_min(m[2], m[3]));
}

static aabb node_box(const tum_tree_node *node) {
    return (aabb){{least(node->low[0]), least(node->low[1]), least(node->low[2])},
                  {-least(-node->high[0]), -least(-node->high[1]), -least(-node->high[2])}};
}

static uint32_t add_node(tum_tree *tree, uint32_t place) {
    tum_tree_node *node = array_add(&tree->nodes);
    for (int axis = 0; axis < 3; axis++) node->low[axis] = f8_splat(INFINITY), node->high[axis] = f8_splat(-INFINITY);
    node->place = place;
    node->leaves = node->branches = 0;
    atomic_init(&node->stale, false);
    return tree->nodes.count - 1;
}

static void put_leaf(tum_tree *tree, tum_proxy *proxies, uint32_t place, uint32_t item) {
    tum_tree_node *node = &tree->nodes.items[place / LANES];
    set_lane(node, place % LANES, proxies[item].box);
    node->child[place % LANES] = item;
    node->leaves |= 1u << place % LANES;
    proxies[item].place = place;
}

static void put_branch(tum_tree *tree, uint32_t child) {
    uint32_t place = tree->nodes.items[child].place, lane = place % LANES;
    tum_tree_node *node = &tree->nodes.items[place / LANES];
    set_lane(node, lane, node_box(&tree->nodes.items[child]));
    node->child[lane] = child;
    node->leaves &= ~(1u << lane);
    node->branches |= 1u << lane;
}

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

// ---- Building

static uint32_t spread_bits(float cell) {
    uint32_t v = (uint32_t)f_clamp(cell, 0, 1023);
    v = (v | v << 16) & 0x030000ff;
    v = (v | v << 8) & 0x0300f00f;
    v = (v | v << 4) & 0x030c30c3;
    return (v | v << 2) & 0x09249249;
}

static void sort_along_curve(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end) {
    tum_ranked *items = tree->sorted.items;
    aabb centers = AABB_EMPTY;
    for (uint32_t i = first; i < end; i++) centers = aabb_include(centers, aabb_center(proxies[items[i].item].box));
    float scale = 1024 / f_max(v3_largest(v3_sub(centers.high, centers.low)), 1e-6f);
    for (uint32_t i = first; i < end; i++) {
        v3 cell = v3_scale(v3_sub(aabb_center(proxies[items[i].item].box), centers.low), scale);
        items[i].rank = spread_bits(cell.x) << 2 | spread_bits(cell.z) << 1 | spread_bits(cell.y);
    }
    tum_sort_ranked(items + first, items + tree->sorted.count, end - first);
}

// Where the highest bit that varies within the range turns to 1.
static uint32_t split_point(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end, uint32_t depth) {
    const tum_ranked *items = tree->sorted.items;
    // A far outlier can crowd all the rest into one cell, so look at them again more closely.
    if (depth < EVEN_SPLIT_DEPTH && items[first].rank == items[end - 1].rank)
        sort_along_curve(tree, proxies, first, end);
    uint32_t varying = items[first].rank ^ items[end - 1].rank;
    if (!varying || depth >= EVEN_SPLIT_DEPTH) return first + (end - first) / 2;
    uint32_t bit = 0x80000000u >> __builtin_clz(varying), low = first, high = end - 1;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *(items[middle].rank & bit ? &high : &low) = middle;
    }
    return high;
}

static uint32_t build(tum_tree *tree, tum_proxy *proxies, uint32_t first, uint32_t end, uint32_t place,
                      uint32_t depth) {
    uint32_t index = add_node(tree, place);
    if (end - first <= LANES) {
        for (uint32_t i = end; i < u32_min(end + LANES, tree->sorted.count); i++)
            __builtin_prefetch(&proxies[tree->sorted.items[i].item], 1);
        for (uint32_t i = first; i < end; i++)
            put_leaf(tree, proxies, index * LANES + i - first, tree->sorted.items[i].item);
        return index;
    }
    uint32_t firsts[LANES] = {first}, ends[LANES] = {end}, count = 1;
    while (count < LANES) {
        uint32_t widest = 0;
        for (uint32_t i = 1; i < count; i++)
            if (ends[i] - firsts[i] > ends[widest] - firsts[widest]) widest = i;
        if (ends[widest] - firsts[widest] <= LANES) break;
        ends[count] = ends[widest];
        ends[widest] = firsts[count] = split_point(tree, proxies, firsts[widest], ends[widest], depth);
        count++;
    }
    for (uint32_t lane = 0; lane < count; lane++) {
        if (ends[lane] - firsts[lane] == 1)
            put_leaf(tree, proxies, index * LANES + lane, tree->sorted.items[firsts[lane]].item);
        else
            put_branch(tree, build(tree, proxies, firsts[lane], ends[lane], index * LANES + lane, depth + 1));
    }
    return index;
}

static void rebuild(tum_tree *tree, tum_proxy *proxies, bool canonical) {
    tum_ranking *sorted = &tree->sorted;
    sorted->count = 0;
    array_reserve(sorted, 2 * tree->count);
    array_reserve(&tree->nodes, tree->count / 4);
    for (uint32_t i = 0; i < tree->nodes.count; i++)
        FOR_EACH_LANE(lane, tree->nodes.items[i].leaves) array_add(sorted)->item = tree->nodes.items[i].child[lane];
    for (uint32_t i = 0; i < tree->pending.count; i++) array_add(sorted)->item = tree->pending.items[i];
    tree->nodes.count = tree->pending.count = tree->wear = 0;
    tree->canonical = canonical;
    if (!sorted->count) return;
    if (canonical) {
        for (uint32_t i = 0; i < sorted->count; i++) sorted->items[i].rank = proxies[sorted->items[i].item].order;
        tum_sort_ranking(sorted);
    }
    sort_along_curve(tree, proxies, 0, sorted->count);
    build(tree, proxies, 0, sorted->count, 0, 0);
}

void tum_tree_rebuild_canonical(tum_tree *tree, tum_proxy *proxies) {
    if (!tree->canonical || tree->wear || tree->pending.count) rebuild(tree, proxies, true);
}

// ---- Keeping it up to date

static float girth(aabb box) {
    v3 size = v3_max(v3_sub(box.high, box.low), v3_splat(0));
    return size.x + size.y + size.z;
}

// Returns false if it would make the tree too deep.
static bool insert(tum_tree *tree, tum_proxy *proxies, uint32_t item) {
    aabb box = proxies[item].box;
    for (uint32_t index = 0, depth = 0; depth < MAX_DEPTH - 1; depth++) {
        tum_tree_node *node = &tree->nodes.items[index];
        uint32_t used = node->leaves | node->branches, best = 0;
        float best_growth = INFINITY;
        FOR_EACH_LANE(lane, used) {
            float before = girth(lane_box(node, lane)), after = girth(aabb_union(lane_box(node, lane), box));
            float growth = after - 0.9f * before; // of two that hold it already, take the smaller
            if (growth < best_growth) best_growth = growth, best = lane;
        }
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
        uint32_t neighbour = node->child[best], fork = add_node(tree, index * LANES + best);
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
    if (tree->pending.count > tree->count / 8 || tree->wear > tree->count * WEAR_PER_ITEM) {
        rebuild(tree, proxies, false);
        return;
    }
    if (tree->nodes.count && is_stale(tree, 0)) {
        if (tree->nodes.count > PARALLEL_REFIT_NODES) tum_parallel_for(pool, LANES * LANES, refit_share, tree);
        refit(tree, 0);
        atomic_store_explicit(&tree->nodes.items[0].stale, false, memory_order_relaxed);
    }
    for (; tree->pending.count; tree->pending.count--) {
        if (insert(tree, proxies, tree->pending.items[tree->pending.count - 1])) continue;
        rebuild(tree, proxies, false);
        return;
    }
}

// ---- Searching

static inline uint32_t touching_lanes(const tum_tree_node *node, const f4 low[3], const f4 high[3]) {
    uint32_t hits = 0;
    UNROLLED for (int half = 0; half < 2; half++) {
        mask4 touching = ~(mask4){0};
        UNROLLED for (int axis = 0; axis < 3; axis++) {
            touching &= (((const f4 *)&node->low[axis])[half] <= high[axis]) &
                        (low[axis] <= ((const f4 *)&node->high[axis])[half]);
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
bool tum_tree_search(const tum_tree *tree, aabb box, tum_box_visitor *visit, void *context) {
    if (!tree->nodes.count) return true;
    const f4 ones = {1, 1, 1, 1};
    const f4 low[3] = {ones * box.low.x, ones * box.low.y, ones * box.low.z},
             high[3] = {ones * box.high.x, ones * box.high.y, ones * box.high.z};
    uint32_t stack[NODES_AT_ONCE * STACK_SIZE], depth = 1;
    stack[0] = 0;
    while (depth) {
        uint32_t taken[NODES_AT_ONCE], count = u32_min(depth, NODES_AT_ONCE), items[NODES_AT_ONCE * LANES], found = 0;
        depth -= count;
        memcpy(taken, stack + depth, sizeof taken);
        for (uint32_t i = 0; i < count; i++) {
            const tum_tree_node *node = &tree->nodes.items[taken[i]];
            uint32_t hits = touching_lanes(node, low, high);
            depth = append_children(stack, depth, node, hits & node->branches);
            if (node->leaves) found = append_children(items, found, node, hits & node->leaves);
        }
        for (uint32_t i = 0; i < found; i++)
            if (!visit(context, items[i])) return false;
    }
    return true;
}

float tum_tree_sweep(const tum_tree *tree, aabb box, v3 direction, float distance, tum_path_visitor *visit,
                     void *context) {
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
