// Finds the spheres near a point, at a cost that follows how many there are: a loose octree (Ulrich, 2000) whose
// leaves split and merge as spheres move, so that it is never rebuilt.
#pragma once
#include <string.h>

#include "core/base/maths.h"
#include "core/base/memory.h"

// What an item is known to lie within, and to cover, round its centre. The second is negative if the item is that
// far from the centre. Each is the upper half of a float, rounded the safe way, so that two entries fill a cache line.
typedef struct {
    uint16_t outer, inner;
} octree_radii;

octree_radii octree_radii_of(float outer, float inner);

static inline float octree_radius(uint16_t upper_half) {
    uint32_t bits = (uint32_t)upper_half << 16;
    float radius;
    memcpy(&radius, &bits, sizeof radius);
    return radius;
}

typedef struct {
    dv3 center;
    octree_radii radii;
    uint32_t item;
} octree_entry;

typedef struct {
    _Alignas(64) dv3 center;
    double half; // of its side
    TUM_ARRAY(octree_entry) entries;
    uint32_t parent;
    uint8_t occupied; // a bit for each child
    bool split;
    uint32_t children[8];
} octree_node;

typedef struct {
    uint32_t node, entry;
} octree_location;

// Zero is an empty one. Items are small numbers of the caller's.
typedef struct {
    TUM_ARRAY(octree_node) nodes; // the first is the root, which takes whatever fits nowhere else
    tum_indices free_nodes;
    TUM_ARRAY(octree_location) locations;
} octree;

typedef struct {
    uint32_t item;
    float distance2; // squared, to its centre
    octree_radii radii;
} octree_hit;
typedef TUM_ARRAY(octree_hit) octree_hits;

// How far from its centre a node's spheres may reach, in half sides.
#define OCTREE_LOOSENESS 1.25

static inline bool octree_node_holds(const octree_node *node, dv3 center, octree_radii radii) {
    dv3 offset = dv3_sub(center, node->center);
    double room = OCTREE_LOOSENESS * node->half - octree_radius(radii.outer);
    return (fabs(offset.x) <= room) & (fabs(offset.y) <= room) & (fabs(offset.z) <= room);
}

void octree_free(octree *tree);
void octree_insert(octree *tree, uint32_t item, dv3 center, octree_radii radii);
void octree_remove(octree *tree, uint32_t item);

// A move waits for two loads in turn. For many moves, start each of those for all of them first.
PREFETCHER octree_prefetch_node(const octree *tree, uint32_t item) {
    __builtin_prefetch(&tree->nodes.items[tree->locations.items[item].node]);
}

PREFETCHER octree_prefetch_entry(const octree *tree, uint32_t item) {
    octree_location location = tree->locations.items[item];
    __builtin_prefetch(&tree->nodes.items[location.node].entries.items[location.entry], 1);
}

// Safe for different items at once. If it returns false, call octree_reinsert before the next query.
static inline bool octree_move(octree *tree, uint32_t item, dv3 center) {
    octree_location location = tree->locations.items[item];
    octree_node *node = &tree->nodes.items[location.node];
    octree_entry *entry = &node->entries.items[location.entry];
    entry->center = center;
    return octree_node_holds(node, center, entry->radii) || !location.node;
}
void octree_reinsert(octree *tree, uint32_t item);

// Appends every item whose sphere touches the ball.
void octree_query(const octree *tree, dv3 center, double radius, octree_hits *hits);
