// Finds the spheres near a point, at a cost that follows how many there are: a loose octree (Ulrich, 2000) whose
// leaves split and merge as spheres move, so that it is never rebuilt.
#pragma once
#include "core/base/maths.h"
#include "core/base/memory.h"

typedef struct {
    dv3 center;
    float radius;
    uint32_t item;
} octree_entry;

typedef struct {
    dv3 center;
    double half;
    TUM_ARRAY(octree_entry) entries;
    uint32_t parent;
    uint8_t occupied; // a bit for each child
    bool split;
    uint32_t children[8];
} octree_node;

typedef struct {
    uint32_t node, entry;
} octree_place;

// Zero is an empty one. Items are small numbers of the caller's.
typedef struct {
    TUM_ARRAY(octree_node) nodes; // the first is the root, which takes whatever fits nowhere else
    tum_indices spare_nodes;
    TUM_ARRAY(octree_place) places;
} octree;

typedef struct {
    uint32_t item;
    float distance2, radius; // squared, to its centre
} octree_hit;
typedef TUM_ARRAY(octree_hit) octree_hits;

// How far from its centre a node's spheres may reach, in half sides.
#define OCTREE_LOOSENESS 1.25

static inline bool octree_node_holds(const octree_node *node, dv3 center, float radius) {
    dv3 offset = dv3_sub(center, node->center);
    double room = OCTREE_LOOSENESS * node->half - radius;
    return (fabs(offset.x) <= room) & (fabs(offset.y) <= room) & (fabs(offset.z) <= room);
}

void octree_free(octree *tree);
void octree_insert(octree *tree, uint32_t item, dv3 center, float radius);
void octree_remove(octree *tree, uint32_t item);

// Safe for different items at once. If it returns false, call octree_refile before the next query.
static inline bool octree_move(octree *tree, uint32_t item, dv3 center) {
    octree_place place = tree->places.items[item];
    octree_node *node = &tree->nodes.items[place.node];
    octree_entry *entry = &node->entries.items[place.entry];
    entry->center = center;
    return octree_node_holds(node, center, entry->radius) || !place.node;
}
void octree_refile(octree *tree, uint32_t item);

// Appends every item whose sphere touches the ball.
void octree_query(const octree *tree, dv3 center, double radius, octree_hits *hits);
