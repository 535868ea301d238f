// Top-down building by the binned surface area heuristic (Wald, 2007), judged on a sample of each range.
#include "core/shapes/bvh.h"

#include "core/base/memory.h"

enum {
    BINS = 8,
    SAMPLES = 96,
    EVEN_DEPTH = TUM_BVH_MAX_DEPTH - 14, // from here ranges are quartered, which ends any list within the depth limit
};

typedef struct {
    aabb box;
    uint32_t index;
} entry;

typedef struct {
    uint32_t first, count;
} range;

typedef struct {
    entry *entries;
    uint32_t leaf_size;
    TUM_ARRAY(tum_bvh_node) nodes;
} builder;

typedef struct {
    int axis;
    float start, scale;
} binning;

static float half_area(aabb box) {
    v3 size = v3_sub(box.high, box.low);
    return size.x * size.y + size.y * size.z + size.z * size.x;
}

static int bin_of(binning bins, const entry *item) {
    float center = 0.5f * (v3_at(item->box.low, bins.axis) + v3_at(item->box.high, bins.axis));
    return (int)f_clamp((center - bins.start) * bins.scale, 0, BINS - 1);
}

// The split with the least sum of count times area over its two sides: the first bin of the second side, or 0 if
// all the items are in one bin.
static int best_split(const entry *items, uint32_t count, uint32_t stride, binning bins) {
    aabb boxes[BINS];
    float counts[BINS] = {0};
    float far_cost[BINS];
    for (int bin = 0; bin < BINS; bin++) boxes[bin] = AABB_EMPTY;
    for (uint32_t i = 0; i < count; i += stride) {
        int bin = bin_of(bins, &items[i]);
        boxes[bin] = aabb_union(boxes[bin], items[i].box);
        counts[bin]++;
    }
    aabb box = AABB_EMPTY;
    float total = 0;
    float least = INFINITY;
    for (int bin = BINS - 1; bin > 0; bin--) {
        box = aabb_union(box, boxes[bin]);
        total += counts[bin];
        far_cost[bin] = total > 0 ? total * half_area(box) : INFINITY;
    }
    int best = 0;
    box = AABB_EMPTY;
    total = 0;
    for (int bin = 1; bin < BINS; bin++) {
        box = aabb_union(box, boxes[bin - 1]);
        total += counts[bin - 1];
        float cost = total > 0 ? total * half_area(box) + far_cost[bin] : INFINITY;
        // Items along a line have no area at all; then the middle is best.
        if (cost < least || (cost == 0 && bin <= BINS / 2)) {
            least = cost;
            best = bin;
        }
    }
    return best;
}

// Reorders the items into two runs, and returns the length of the first.
static uint32_t split(entry *items, uint32_t count) {
    uint32_t stride = count / SAMPLES | 1;
    aabb centers = AABB_EMPTY;
    for (uint32_t i = 0; i < count; i += stride) centers = aabb_include(centers, aabb_center(items[i].box));
    v3 size = v3_sub(centers.high, centers.low);
    float longest = v3_largest(size);
    if (longest < 1e-30f) return count / 2;
    int axis = 0;
    while (axis < 2 && v3_at(size, axis) != longest) axis++;
    binning bins = {.axis = axis, .start = v3_at(centers.low, axis), .scale = BINS / longest};
    int split_bin = best_split(items, count, stride, bins);
    if (!split_bin) return count / 2;
    uint32_t near = 0;
    for (uint32_t i = 0; i < count; i++) {
        entry item = items[i];
        items[i] = items[near];
        items[near] = item;
        near += bin_of(bins, &item) < split_bin;
    }
    return near;
}

static int split_in_four(builder *b, range whole, uint32_t depth, range parts[4]) {
    int count = 1;
    for (parts[0] = whole; count < 4; count++) {
        range *largest = parts;
        for (int k = 1; k < count; k++)
            if (parts[k].count > largest->count) largest = &parts[k];
        if (largest->count <= b->leaf_size) break;
        uint32_t near = depth < EVEN_DEPTH ? split(b->entries + largest->first, largest->count) : largest->count / 2;
        parts[count] = (range){largest->first + near, largest->count - near};
        largest->count = near;
    }
    return count;
}

// Appends a node and its descendants. Returns their bounds.
static aabb build_node(builder *b, range whole, uint32_t depth) { // NOLINT(misc-no-recursion): the depth is bounded
    assert(depth < TUM_BVH_MAX_DEPTH);
    range parts[4] = {0};
    int count = split_in_four(b, whole, depth, parts);
    uint32_t index = b->nodes.count;
    tum_bvh_node node = {0};
    array_push(&b->nodes, node);
    aabb bounds = AABB_EMPTY;
    for (int k = 0; k < 4; k++) {
        aabb box = AABB_EMPTY;
        if (k < count && parts[k].count > b->leaf_size) {
            node.children[k] = b->nodes.count << TUM_BVH_COUNT_BITS;
            box = build_node(b, parts[k], depth + 1);
        } else if (parts[k].count) {
            node.children[k] = parts[k].first << TUM_BVH_COUNT_BITS | parts[k].count;
            for (uint32_t i = 0; i < parts[k].count; i++) box = aabb_union(box, b->entries[parts[k].first + i].box);
        }
        for (int axis = 0; axis < 3; axis++) {
            node.low[axis][k] = v3_at(box.low, axis);
            node.high[axis][k] = v3_at(box.high, axis);
        }
        bounds = aabb_union(bounds, box);
    }
    b->nodes.items[index] = node;
    return bounds;
}

tum_bvh tum_bvh_build(const aabb *boxes, uint32_t count, uint32_t leaf_size, uint32_t *order) {
    assert(leaf_size >= 1 && leaf_size <= TUM_BVH_COUNT_MASK);
    builder b = {.entries = tum_alloc(count, sizeof(entry)), .leaf_size = leaf_size};
    for (uint32_t i = 0; i < count; i++) b.entries[i] = (entry){.box = boxes[i], .index = i};
    array_reserve(&b.nodes, count / leaf_size / 2 + 1);
    build_node(&b, (range){0, count}, 0);
    for (uint32_t i = 0; i < count; i++) order[i] = b.entries[i].index;
    free(b.entries);
    return (tum_bvh){.nodes = b.nodes.items, .node_count = b.nodes.count};
}
