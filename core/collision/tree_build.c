// Builds a tree top down on Morton codes (Lauterbach and others, 2009). Its top is built first, and then the branches
// below that side by side.
#include "core/collision/tree_nodes.h"

enum {
    EVEN_SPLIT_DEPTH = 20, // from here down, ranges are halved, which bounds the depth
    MOST_BRANCHES = 512,
    LEAST_SHARE = 2048, // items
    MOST_SHARES = 32,
    LEAST_PILE = 64, // items
    PILE_SAMPLES = 8,
    PILE_OVERLAPS = 10, // of the 28 pairs of samples; a floor among them makes 7
};

// The items from `first` to `end` along the curve, to hang from `place`.
typedef struct {
    uint32_t first, end, place, depth;
    uint32_t node; // once built
} branch;

typedef struct {
    tum_tree *tree;
    tum_proxy *proxies;
    uint32_t most_deferred; // a branch of up to this many items is left for later
    uint32_t branch_count;
    branch branches[MOST_BRANCHES];
    _Alignas(64) atomic_uint node_count;
} builder;

static uint32_t spread_bits(float cell) {
    uint32_t v = (uint32_t)f_clamp(cell, 0, 1023);
    v = (v | v << 16) & 0x030000ff;
    v = (v | v << 8) & 0x0300f00f;
    v = (v | v << 4) & 0x030c30c3;
    return (v | v << 2) & 0x09249249;
}

typedef struct {
    const tum_proxy *proxies;
    tum_ranked *items;
    uint32_t count, shares;
    aabb centers[MOST_SHARES];
} coding;

static tum_ranked *share_start(const coding *job, uint32_t share) {
    return job->items + (uint64_t)job->count * share / job->shares;
}

static void bound_share(void *context, uint32_t share, uint32_t worker) {
    (void)worker;
    coding *job = context;
    aabb centers = AABB_EMPTY;
    for (const tum_ranked *at = share_start(job, share), *end = share_start(job, share + 1); at < end; at++)
        centers = aabb_include(centers, aabb_center(job->proxies[at->item].box));
    job->centers[share] = centers;
}

static void code_share(void *context, uint32_t share, uint32_t worker) {
    (void)worker;
    const coding *job = context;
    aabb centers = job->centers[0];
    float scale = 1024 / f_max(v3_largest(v3_sub(centers.high, centers.low)), 1e-6f);
    for (tum_ranked *at = share_start(job, share), *end = share_start(job, share + 1); at < end; at++) {
        v3 cell = v3_scale(v3_sub(aabb_center(job->proxies[at->item].box), centers.low), scale);
        at->rank = spread_bits(cell.x) << 2 | spread_bits(cell.z) << 1 | spread_bits(cell.y);
    }
}

static void sort_along_curve(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end, tum_pool *pool) {
    coding job = {.proxies = proxies,
                  .items = tree->sorted.items + first,
                  .count = end - first,
                  .shares = u32_min((end - first) / LEAST_SHARE + 1, MOST_SHARES)};
    tum_parallel_for(pool, job.shares, bound_share, &job);
    for (uint32_t i = 1; i < job.shares; i++) job.centers[0] = aabb_union(job.centers[0], job.centers[i]);
    tum_parallel_for(pool, job.shares, code_share, &job);
    tum_sort_ranked(job.items, job.items + tree->sorted.count, job.count);
}

// Where the highest bit that varies within the range turns to 1.
static uint32_t split_point(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end, uint32_t depth) {
    const tum_ranked *items = tree->sorted.items;
    // A far outlier can crowd all the rest into one cell, so look at them again more closely.
    if (depth < EVEN_SPLIT_DEPTH && items[first].rank == items[end - 1].rank)
        sort_along_curve(tree, proxies, first, end, NULL);
    uint32_t varying = items[first].rank ^ items[end - 1].rank;
    if (!varying || depth >= EVEN_SPLIT_DEPTH) return first + (end - first) / 2;
    uint32_t bit = 0x80000000u >> __builtin_clz(varying), low = first, high = end - 1;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *(items[middle].rank & bit ? &high : &low) = middle;
    }
    return high;
}

// Whether so many of the boxes overlap that dividing them by place would spare a search little.
static bool is_pile(const tum_proxy *proxies, const tum_ranked *items, uint32_t count) {
    aabb samples[PILE_SAMPLES];
    uint32_t overlaps = 0;
    for (uint32_t i = 0; i < PILE_SAMPLES; i++) {
        samples[i] = proxies[items[(uint64_t)(count - 1) * i / (PILE_SAMPLES - 1)].item].box;
        for (uint32_t k = 0; k < i; k++) overlaps += aabb_overlap(samples[i], samples[k]);
    }
    return overlaps >= PILE_OVERLAPS;
}

static bool are_alike(const tum_proxy *proxies, const tum_ranked *items, uint32_t count) {
    for (uint32_t i = 1; i < count; i++)
        if (!tum_same_filter(proxies[items[i].item].filter, proxies[items[0].item].filter)) return false;
    return true;
}

// Gives each filter a rank of its own in place of the curve's, so that the next splits part unlike items: the union of
// unlike filters can match a search that none of them does.
static void sort_by_filter(const tum_proxy *proxies, tum_ranked *items, tum_ranked *spare, uint32_t count) {
    for (int key = 0; key < 3; key++) {
        for (uint32_t i = 0; i < count; i++) {
            tum_filter filter = proxies[items[i].item].filter;
            items[i].rank = (uint32_t[]){filter.mask, filter.layer, filter.kinds}[key];
        }
        tum_sort_ranked(items, spare, count);
    }
    items[0].rank = 0;
    for (uint32_t i = 1; i < count; i++) items[i].rank = items[i - 1].rank + !are_alike(proxies, items + i - 1, 2);
}

static void part_unlike_in_pile(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end) {
    tum_ranked *items = tree->sorted.items + first;
    uint32_t count = end - first;
    if (count > LEAST_PILE && is_pile(proxies, items, count) && !are_alike(proxies, items, count))
        sort_by_filter(proxies, items, items + tree->sorted.count, count);
}

static uint32_t build(builder *b, uint32_t first, uint32_t end, uint32_t place, uint32_t depth) {
    tum_tree *tree = b->tree;
    const tum_ranked *items = tree->sorted.items;
    uint32_t index = atomic_fetch_add_explicit(&b->node_count, 1, memory_order_relaxed);
    open_node(&tree->nodes.items[index], place);
    if (end - first <= LANES) {
        for (uint32_t i = first; i < end; i++) put_leaf(tree, b->proxies, index * LANES + i - first, items[i].item);
        return index;
    }
    for (uint32_t i = first; end - first <= LANES * LANES && i < end; i++)
        __builtin_prefetch(&b->proxies[items[i].item], 1);
    part_unlike_in_pile(tree, b->proxies, first, end);
    uint32_t firsts[LANES] = {first}, ends[LANES] = {end}, count = 1;
    while (count < LANES) {
        uint32_t widest = 0;
        for (uint32_t i = 1; i < count; i++)
            if (ends[i] - firsts[i] > ends[widest] - firsts[widest]) widest = i;
        if (ends[widest] - firsts[widest] <= LANES) break;
        ends[count] = ends[widest];
        ends[widest] = firsts[count] = split_point(tree, b->proxies, firsts[widest], ends[widest], depth);
        count++;
    }
    for (uint32_t lane = 0; lane < count; lane++) {
        uint32_t size = ends[lane] - firsts[lane], below = index * LANES + lane;
        if (size == 1)
            put_leaf(tree, b->proxies, below, items[firsts[lane]].item);
        else if (size <= b->most_deferred && b->branch_count < MOST_BRANCHES)
            b->branches[b->branch_count++] = (branch){firsts[lane], ends[lane], below, depth + 1, 0};
        else
            put_branch(tree, build(b, firsts[lane], ends[lane], below, depth + 1));
    }
    return index;
}

static void build_branch(void *context, uint32_t item, uint32_t worker) {
    (void)worker;
    builder *b = context;
    branch *own = &b->branches[item];
    own->node = build(b, own->first, own->end, own->place, own->depth);
}

static void build_all(tum_tree *tree, tum_proxy *proxies, tum_pool *pool) {
    builder b = {
        .tree = tree, .proxies = proxies, .most_deferred = pool ? u32_max(tree->count / MOST_SHARES, LEAST_SHARE) : 0};
    build(&b, 0, tree->count, 0, 0);
    uint32_t top_count = b.node_count;
    b.most_deferred = 0;
    tum_parallel_for(pool, b.branch_count, build_branch, &b);
    tree->nodes.count = b.node_count;
    for (uint32_t i = 0; i < b.branch_count; i++) put_branch(tree, b.branches[i].node);
    for (uint32_t i = top_count - 1; b.branch_count && i > 0; i--) put_branch(tree, i); // each comes after its parent
}

void tum_tree_rebuild(tum_tree *tree, tum_proxy *proxies, bool canonical, tum_pool *pool) {
    tum_ranking *sorted = &tree->sorted;
    sorted->count = 0;
    array_reserve(sorted, 2 * tree->count);
    for (uint32_t i = 0; i < tree->nodes.count; i++)
        FOR_EACH_LANE(lane, tree->nodes.items[i].leaves) array_add(sorted)->item = tree->nodes.items[i].child[lane];
    for (uint32_t i = 0; i < tree->pending.count; i++) array_add(sorted)->item = tree->pending.items[i];
    tree->nodes.count = tree->pending.count = tree->wear = 0;
    atomic_store_explicit(&tree->refusals, 0, memory_order_relaxed);
    tree->work += sorted->count;
    tree->canonical = canonical;
    if (!sorted->count) return;
    if (canonical) {
        for (uint32_t i = 0; i < sorted->count; i++) sorted->items[i].rank = proxies[sorted->items[i].item].order;
        tum_sort_ranking(sorted);
    }
    sort_along_curve(tree, proxies, 0, sorted->count, pool);
    // At worst every two items have a node of their own, under full nodes: 4/7 of a node for each.
    array_reserve(&tree->nodes, tree->count / 2 + tree->count / 6 + 1);
    build_all(tree, proxies, pool);
}
