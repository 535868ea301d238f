// An immutable four-wide bounding volume hierarchy over a list of items, which its owner keeps in the tree's order.
//
//     tum_bvh_walk walk;
//     tum_bvh_start(&walk, bvh);
//     for (uint32_t item; tum_bvh_next_in_box(&walk, box, &item);) ...
//
// A walk gives every item of each leaf that it meets, so it may give some whose own boxes miss.
#pragma once
#include <assert.h>

#include "core/base/maths.h"

typedef float tum_f4 __attribute__((vector_size(16)));
typedef int32_t tum_i4 __attribute__((vector_size(16)));

enum { TUM_BVH_MAX_DEPTH = 32, TUM_BVH_COUNT_BITS = 3, TUM_BVH_COUNT_MASK = (1 << TUM_BVH_COUNT_BITS) - 1 };

// A child is `index << TUM_BVH_COUNT_BITS | count`: `count` items from `index`, or node `index` if `count` is 0.
// An unused child is 0, and its box is AABB_EMPTY.
typedef struct {
    tum_f4 low[3], high[3];
    uint32_t children[4];
} tum_bvh_node;

typedef struct {
    tum_bvh_node *nodes; // the root is the first, and is always there
    uint32_t node_count;
} tum_bvh;

// `order[i]` becomes the index in `boxes` of the item that belongs at i. Release `nodes` with free().
tum_bvh tum_bvh_build(const aabb *boxes, uint32_t count, uint32_t leaf_size, uint32_t *order);

static inline aabb tum_bvh_child_box(const tum_bvh_node *node, int child) {
    return (aabb){{node->low[0][child], node->low[1][child], node->low[2][child]},
                  {node->high[0][child], node->high[1][child], node->high[2][child]}};
}

// All ones in the lanes of the children whose boxes meet `box`.
static inline tum_i4 tum_bvh_overlaps(const tum_bvh_node *node, aabb box) {
    return (node->low[0] <= box.high.x) & (node->high[0] >= box.low.x) & (node->low[1] <= box.high.y) &
           (node->high[1] >= box.low.y) & (node->low[2] <= box.high.z) & (node->high[2] >= box.low.z);
}

typedef struct {
    const tum_bvh_node *nodes;
    uint32_t item, end, pending;
    uint32_t nodes_on_ray; // that tum_bvh_next_on_ray has opened; the caller may reset it
    uint32_t stack[3 * TUM_BVH_MAX_DEPTH + 4];
    float entries[3 * TUM_BVH_MAX_DEPTH + 4]; // how far along the ray each pending child begins
} tum_bvh_walk;

static inline void tum_bvh_start(tum_bvh_walk *walk, const tum_bvh *bvh) {
    walk->nodes = bvh->nodes;
    walk->item = 0;
    walk->end = 0;
    walk->stack[0] = 0;
    walk->entries[0] = 0;
    walk->pending = 1;
    walk->nodes_on_ray = 0;
}

// Takes the next pending child: returns it if it is a node, or makes it the current leaf.
static inline const tum_bvh_node *tum_bvh_pop(tum_bvh_walk *walk) {
    assert(walk->pending > 0);
    uint32_t child = walk->stack[--walk->pending];
    walk->item = child >> TUM_BVH_COUNT_BITS;
    walk->end = walk->item + (child & TUM_BVH_COUNT_MASK);
    return walk->item == walk->end ? &walk->nodes[walk->item] : (const tum_bvh_node *)0;
}

static inline bool tum_bvh_next_in_box(tum_bvh_walk *walk, aabb box, uint32_t *item) {
    while (walk->item == walk->end) {
        if (!walk->pending) return false;
        const tum_bvh_node *node = tum_bvh_pop(walk);
        if (!node) break;
        tum_i4 hits = tum_bvh_overlaps(node, box);
        for (int k = 3; k >= 0; k--) {
            walk->stack[walk->pending] = node->children[k];
            walk->pending += (uint32_t)hits[k] & (node->children[k] != 0);
        }
    }
    *item = walk->item++;
    return true;
}

// A box of half-size `half`, zero for a plain ray, whose centre moves from `origin` along a direction.
typedef struct {
    v3 origin, half, inverse_direction;
} tum_bvh_ray;

// Distances along the ray are in multiples of `direction`, which may be any length or zero.
static inline tum_bvh_ray tum_bvh_make_ray(v3 origin, v3 direction, v3 half) {
    const float tiny = 1e-20f;
    // The padding covers rounding, and keeps a ray that lies in a box's face inside it.
    v3 padded = v3_add_scaled(v3_add(half, v3_splat(1e-6f)), v3_abs(origin), 4e-7f);
    return (tum_bvh_ray){.origin = origin,
                         .half = padded,
                         .inverse_direction = {1 / (fabsf(direction.x) > tiny ? direction.x : tiny),
                                               1 / (fabsf(direction.y) > tiny ? direction.y : tiny),
                                               1 / (fabsf(direction.z) > tiny ? direction.z : tiny)}};
}

static inline tum_f4 tum_f4_select(tum_i4 mask, tum_f4 yes, tum_f4 no) {
    return (tum_f4)((mask & (tum_i4)yes) | (~mask & (tum_i4)no));
}

// Puts a child among those pending from `base` up, so that the least `entry` is on top.
static inline void tum_bvh_queue(tum_bvh_walk *walk, uint32_t base, uint32_t child, float entry) {
    assert(walk->pending < sizeof walk->stack / sizeof *walk->stack);
    uint32_t at = walk->pending++;
    for (; at > base && walk->entries[at - 1] < entry; at--) {
        walk->entries[at] = walk->entries[at - 1];
        walk->stack[at] = walk->stack[at - 1];
    }
    walk->entries[at] = entry;
    walk->stack[at] = child;
}

// Gives near leaves first. Lower `reach` between calls, as hits are found, to skip what lies beyond.
static inline bool tum_bvh_next_on_ray(tum_bvh_walk *walk, const tum_bvh_ray *ray, float reach, uint32_t *item) {
    while (walk->item == walk->end) {
        while (walk->pending && walk->entries[walk->pending - 1] > reach) walk->pending--;
        if (!walk->pending) return false;
        const tum_bvh_node *node = tum_bvh_pop(walk);
        if (!node) break;
        walk->nodes_on_ray++;
        tum_f4 enter = {0, 0, 0, 0};
        tum_f4 leave = {reach, reach, reach, reach};
        for (int axis = 0; axis < 3; axis++) {
            float origin = v3_at(ray->origin, axis);
            float half = v3_at(ray->half, axis);
            float inverse = v3_at(ray->inverse_direction, axis);
            tum_f4 low = (node->low[axis] - origin - half) * inverse;
            tum_f4 high = (node->high[axis] - origin + half) * inverse;
            tum_f4 near = (inverse < 0 ? high : low) * 0.999999f;
            tum_f4 far = inverse < 0 ? low : high;
            enter = tum_f4_select(near > enter, near, enter);
            leave = tum_f4_select(far < leave, far, leave);
        }
        uint32_t base = walk->pending;
        for (int k = 0; k < 4; k++)
            if (enter[k] <= leave[k] && node->children[k]) tum_bvh_queue(walk, base, node->children[k], enter[k]);
    }
    *item = walk->item++;
    return true;
}
