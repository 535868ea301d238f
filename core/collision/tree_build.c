// Builds a tree top down from its items in Morton order (Lauterbach and others, 2009). The top levels are built first,
// and then the subtrees below them in parallel.
#include "core/collision/tree_nodes.h"

enum {
    MEDIAN_SPLIT_DEPTH = 20, // from here down, ranges are halved, which bounds the depth
    MAX_SUBTREES = 512,      // that are built in parallel
    MIN_TASK_ITEMS = 512,
    MAX_TASKS = 32,

    // See is_crowded.
    MIN_CROWD_ITEMS = 64,
    CROWD_SAMPLES = 8,
    CROWD_OVERLAPS = 10, // of the 28 pairs of samples; one floor among them makes 7
};

// ---- Morton order

// Clamps a cell coordinate to 10 bits, and puts two zero bits between each two.
static uint32_t interleave_zeros(float cell) {
    uint32_t v = (uint32_t)f_clamp(cell, 0, 1023);
    v = (v | v << 16) & 0x030000ff;
    v = (v | v << 8) & 0x0300f00f;
    v = (v | v << 4) & 0x030c30c3;
    return (v | v << 2) & 0x09249249;
}

typedef struct {
    const tum_proxy *proxies;
    tum_ranked *items;
    uint32_t count, task_count;
    aabb centers[MAX_TASKS]; // bounds on the boxes' centres, by task; then the first bounds them all
} morton_job;

static tum_ranked *task_start(const morton_job *job, uint32_t task) {
    return job->items + (uint64_t)job->count * task / job->task_count;
}

static void bound_centers(void *context, uint32_t task, uint32_t worker) {
    (void)worker;
    morton_job *job = context;
    const tum_ranked *end = task_start(job, task + 1);
    aabb centers = AABB_EMPTY;
    for (const tum_ranked *at = task_start(job, task); at < end; at++)
        centers = aabb_include(centers, aabb_center(job->proxies[at->item].box));
    job->centers[task] = centers;
}

static void assign_morton_codes(void *context, uint32_t task, uint32_t worker) {
    (void)worker;
    const morton_job *job = context;
    const tum_ranked *end = task_start(job, task + 1);
    aabb centers = job->centers[0];
    float scale = 1024 / f_max(v3_largest(v3_sub(centers.high, centers.low)), 1e-6f);
    for (tum_ranked *at = task_start(job, task); at < end; at++) {
        v3 cell = v3_scale(v3_sub(aabb_center(job->proxies[at->item].box), centers.low), scale);
        at->rank = interleave_zeros(cell.x) << 2 | interleave_zeros(cell.z) << 1 | interleave_zeros(cell.y);
    }
}

// Sorts a range of `tree->sorted` on a grid fitted to that range. The second half of its capacity is scratch space.
static void sort_by_morton_code(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end,
                                tum_pool *pool) {
    assert(first < end && end <= tree->sorted.count && 2 * tree->sorted.count <= tree->sorted.capacity);
    morton_job job = {.proxies = proxies,
                      .items = tree->sorted.items + first,
                      .count = end - first,
                      .task_count = u32_min((end - first) / MIN_TASK_ITEMS + 1, MAX_TASKS)};
    tum_parallel_for(pool, job.task_count, bound_centers, &job);
    for (uint32_t i = 1; i < job.task_count; i++) job.centers[0] = aabb_union(job.centers[0], job.centers[i]);

    tum_parallel_for(pool, job.task_count, assign_morton_codes, &job);
    tum_sort_ranked(job.items, job.items + tree->sorted.count, job.count);
}

// Where the highest bit that varies within the range turns to 1. Both parts have items.
static uint32_t split_point(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end, uint32_t depth) {
    assert(end - first >= 2);
    const tum_ranked *items = tree->sorted.items;
    // A far outlier can put all the rest into one cell, so sort those again on a finer grid.
    if (depth < MEDIAN_SPLIT_DEPTH && items[first].rank == items[end - 1].rank)
        sort_by_morton_code(tree, proxies, first, end, NULL);

    uint32_t varying = items[first].rank ^ items[end - 1].rank;
    if (!varying || depth >= MEDIAN_SPLIT_DEPTH) return first + (end - first) / 2;

    uint32_t bit = 0x80000000u >> __builtin_clz(varying);
    uint32_t low = first;
    uint32_t high = end - 1;
    assert(!(items[low].rank & bit) && items[high].rank & bit);
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (items[middle].rank & bit)
            high = middle;
        else
            low = middle;
    }
    return high;
}

// ---- Splitting by filter

// Whether so many of the boxes overlap that splitting them by position would save a query little.
static bool is_crowded(const tum_proxy *proxies, const tum_ranked *items, uint32_t count) {
    aabb samples[CROWD_SAMPLES];
    uint32_t overlaps = 0;
    for (uint32_t i = 0; i < CROWD_SAMPLES; i++) {
        samples[i] = proxies[items[(uint64_t)(count - 1) * i / (CROWD_SAMPLES - 1)].item].box;
        for (uint32_t k = 0; k < i; k++) overlaps += aabb_overlap(samples[i], samples[k]);
    }
    return overlaps >= CROWD_OVERLAPS;
}

static bool have_one_filter(const tum_proxy *proxies, const tum_ranked *items, uint32_t count) {
    for (uint32_t i = 1; i < count; i++)
        if (!tum_same_filter(proxies[items[i].item].filter, proxies[items[0].item].filter)) return false;
    return true;
}

// Replaces the Morton codes by a rank for each distinct filter, so that the next splits separate the filters. That
// matters because the union of different filters can match a query that none of them does.
static void sort_by_filter(const tum_proxy *proxies, tum_ranked *items, tum_ranked *spare, uint32_t count) {
    for (int key = 0; key < 3; key++) {
        for (uint32_t i = 0; i < count; i++) {
            tum_filter filter = proxies[items[i].item].filter;
            const uint32_t keys[3] = {filter.mask, filter.layer, filter.kinds}; // least significant first
            items[i].rank = keys[key];
        }
        tum_sort_ranked(items, spare, count);
    }

    items[0].rank = 0;
    for (uint32_t i = 1; i < count; i++)
        items[i].rank = items[i - 1].rank + !have_one_filter(proxies, items + i - 1, 2);
}

static void sort_by_filter_if_crowded(tum_tree *tree, const tum_proxy *proxies, uint32_t first, uint32_t end) {
    tum_ranked *items = tree->sorted.items + first;
    uint32_t count = end - first;
    if (count > MIN_CROWD_ITEMS && is_crowded(proxies, items, count) && !have_one_filter(proxies, items, count))
        sort_by_filter(proxies, items, items + tree->sorted.count, count);
}

// ---- Nodes

// A range of `tree->sorted`, whose node is to go at `place`.
typedef struct {
    uint32_t first, end, place, depth;
    uint32_t node; // once built
} subtree;

typedef struct {
    tum_tree *tree;
    tum_proxy *proxies;
    uint32_t max_deferred; // a subtree of up to this many items is left for the parallel pass
    uint32_t deferred_count;
    subtree deferred[MAX_SUBTREES];
    _Alignas(64) atomic_uint node_count;
} builder;

// Returns the index of the range's node.
static uint32_t build_node(builder *b, uint32_t first, uint32_t end, uint32_t place, uint32_t depth) {
    tum_tree *tree = b->tree;
    const tum_ranked *items = tree->sorted.items;
    uint32_t index = atomic_fetch_add_explicit(&b->node_count, 1, memory_order_relaxed);
    assert(first < end && depth <= MAX_DEPTH && index < tree->nodes.capacity);
    init_node(&tree->nodes.items[index], place);

    if (end - first <= LANES) {
        for (uint32_t i = first; i < end; i++) attach_leaf(tree, b->proxies, index * LANES + i - first, items[i].item);
        return index;
    }
    if (end - first <= LANES * LANES)
        for (uint32_t i = first; i < end; i++) __builtin_prefetch(&b->proxies[items[i].item], 1);
    sort_by_filter_if_crowded(tree, b->proxies, first, end);

    // Split the largest range, until there are eight or each fits in one node.
    uint32_t firsts[LANES] = {first};
    uint32_t ends[LANES] = {end};
    uint32_t count = 1;
    for (; count < LANES; count++) {
        uint32_t largest = 0;
        for (uint32_t i = 1; i < count; i++)
            if (ends[i] - firsts[i] > ends[largest] - firsts[largest]) largest = i;
        if (ends[largest] - firsts[largest] <= LANES) break;

        uint32_t split = split_point(tree, b->proxies, firsts[largest], ends[largest], depth);
        assert(firsts[largest] < split && split < ends[largest]);
        firsts[count] = split;
        ends[count] = ends[largest];
        ends[largest] = split;
    }

    for (uint32_t lane = 0; lane < count; lane++) {
        uint32_t size = ends[lane] - firsts[lane];
        uint32_t child_place = index * LANES + lane;
        if (size == 1)
            attach_leaf(tree, b->proxies, child_place, items[firsts[lane]].item);
        else if (size <= b->max_deferred && b->deferred_count < MAX_SUBTREES)
            b->deferred[b->deferred_count++] =
                (subtree){.first = firsts[lane], .end = ends[lane], .place = child_place, .depth = depth + 1};
        else
            attach_branch(tree, build_node(b, firsts[lane], ends[lane], child_place, depth + 1));
    }
    return index;
}

static void build_deferred(void *context, uint32_t item, uint32_t worker) {
    (void)worker;
    builder *b = context;
    subtree *own = &b->deferred[item];
    own->node = build_node(b, own->first, own->end, own->place, own->depth);
}

static void build_nodes(tum_tree *tree, tum_proxy *proxies, tum_pool *pool) {
    builder b = {
        .tree = tree, .proxies = proxies, .max_deferred = pool ? u32_max(tree->count / MAX_TASKS, MIN_TASK_ITEMS) : 0};
    build_node(&b, 0, tree->count, 0, 0);
    uint32_t top_count = b.node_count;

    b.max_deferred = 0;
    tum_parallel_for(pool, b.deferred_count, build_deferred, &b);
    tree->nodes.count = b.node_count;
    if (!b.deferred_count) return;

    // The top's boxes lack the deferred subtrees. A node comes after its parent, so go backwards.
    for (uint32_t i = 0; i < b.deferred_count; i++) attach_branch(tree, b.deferred[i].node);
    for (uint32_t i = top_count - 1; i > 0; i--) attach_branch(tree, i);
}

void tum_tree_rebuild(tum_tree *tree, tum_proxy *proxies, bool canonical, tum_pool *pool) {
    tum_ranking *sorted = &tree->sorted;
    sorted->count = 0;
    array_reserve(sorted, 2 * tree->count);
    for (uint32_t i = 0; i < tree->nodes.count; i++)
        FOR_EACH_LANE(lane, tree->nodes.items[i].leaves) array_add(sorted)->item = tree->nodes.items[i].child[lane];
    for (uint32_t i = 0; i < tree->pending.count; i++) array_add(sorted)->item = tree->pending.items[i];
    assert(sorted->count == tree->count);

    tree->nodes.count = 0;
    tree->pending.count = 0;
    tree->changes = 0;
    atomic_store_explicit(&tree->filter_misses, 0, memory_order_relaxed);
    tree->work += sorted->count;
    tree->canonical = canonical;
    if (!sorted->count) return;

    // The sorts are stable, so this order breaks their ties.
    if (canonical) {
        for (uint32_t i = 0; i < sorted->count; i++) sorted->items[i].rank = proxies[sorted->items[i].item].order;
        tum_sort_ranking(sorted);
    }
    sort_by_morton_code(tree, proxies, 0, sorted->count, pool);

    // At worst every two items have a node of their own, under full nodes: 4/7 of a node for each.
    array_reserve(&tree->nodes, tree->count / 2 + tree->count / 6 + 1);
    build_nodes(tree, proxies, pool);
}
