#include "server/replication/octree.h"

#include <assert.h>

enum { SPLIT_ABOVE = 48, MERGE_AT = 20, MAX_DEPTH = 34 };

// The root covers the coordinate range. Its centre is a third of the way out, so that the origin, where most worlds
// are, lies well inside one cube of every size, and a search comes down a single branch.
#define ROOT_HALF 0x1p24
#define ROOT_CENTER (ROOT_HALF / 3)
#define SMALLEST_HALF (ROOT_HALF / (double)((uint64_t)1 << MAX_DEPTH))

#define FOR_EACH_OCTANT(octant, mask)                                                                                  \
    for (uint32_t rest_ = (mask), octant; rest_ && (octant = (uint32_t)__builtin_ctz(rest_), true); rest_ &= rest_ - 1)

octree_radii octree_radii_of(float outer, float inner) {
    uint32_t bits[2];
    memcpy(bits, (float[]){outer, inner}, sizeof bits);
    // Adding 0xffff before the shift rounds away from zero.
    return (octree_radii){.outer = (bits[0] + 0xffff) >> 16, .inner = (bits[1] + (inner < 0 ? 0xffff : 0)) >> 16};
}

void octree_free(octree *tree) {
    for (uint32_t i = 0; i < tree->nodes.count; i++) array_free(&tree->nodes.items[i].entries);
    array_free(&tree->nodes);
    array_free(&tree->free_nodes);
    array_free(&tree->locations);
}

static uint32_t octant_of(const octree_node *node, dv3 point) {
    return (point.x >= node->center.x) | (point.y >= node->center.y) << 1 | (point.z >= node->center.z) << 2;
}

static octree_node child_cube(const octree_node *node, uint32_t octant) {
    double half = node->half / 2;
    dv3 offset = {octant & 1 ? half : -half, octant & 2 ? half : -half, octant & 4 ? half : -half};
    return (octree_node){.center = dv3_add(node->center, offset), .half = half};
}

static bool cube_contains(const octree_node *node, dv3 point) {
    dv3 offset = dv3_sub(point, node->center);
    return (fabs(offset.x) <= node->half) & (fabs(offset.y) <= node->half) & (fabs(offset.z) <= node->half);
}

// Whether it is small enough to lie anywhere in a child, and is in one.
static bool belongs_below(const octree_node *node, const octree_entry *entry) {
    return node->split && octree_radius(entry->radii.outer) <= (OCTREE_LOOSENESS - 1) * node->half / 2 &&
           cube_contains(node, entry->center);
}

// The child whose cube holds the point, which is made if need be. That may move the nodes.
static uint32_t child_for(octree *tree, uint32_t parent, dv3 point) {
    octree_node *node = &tree->nodes.items[parent];
    uint32_t octant = octant_of(node, point);
    if (node->occupied >> octant & 1) return node->children[octant];

    octree_node child = child_cube(node, octant);
    child.parent = parent;
    uint32_t number = tree->nodes.count;
    if (tree->free_nodes.count) {
        number = tree->free_nodes.items[--tree->free_nodes.count];
        child.entries = tree->nodes.items[number].entries;
    }

    node->children[octant] = number;
    node->occupied |= 1 << octant;
    if (number == tree->nodes.count) (void)array_add(&tree->nodes);
    tree->nodes.items[number] = child;
    return number;
}

static void attach(octree *tree, uint32_t number, octree_entry entry) {
    octree_node *node = &tree->nodes.items[number];
    tree->locations.items[entry.item] = (octree_location){.node = number, .entry = node->entries.count};
    array_push(&node->entries, entry);
}

static octree_entry detach(octree *tree, octree_location location) {
    assert(location.entry < tree->nodes.items[location.node].entries.count);
    octree_node *node = &tree->nodes.items[location.node];
    octree_entry entry = node->entries.items[location.entry];
    octree_entry last = node->entries.items[--node->entries.count];
    node->entries.items[location.entry] = last;
    tree->locations.items[last.item] = location;
    return entry;
}

static void insert_under(octree *tree, uint32_t number, octree_entry entry) {
    while (belongs_below(&tree->nodes.items[number], &entry)) number = child_for(tree, number, entry.center);
    attach(tree, number, entry);

    octree_node *node = &tree->nodes.items[number];
    if (node->split || node->entries.count <= SPLIT_ABOVE || node->half <= SMALLEST_HALF) return;
    node->split = true;
    for (uint32_t i = node->entries.count; i-- > 0;) {
        node = &tree->nodes.items[number];
        if (belongs_below(node, &node->entries.items[i]))
            insert_under(tree, number, detach(tree, (octree_location){.node = number, .entry = i}));
    }
}

// Makes a node a leaf again, if it and its children hold few enough. Returns whether it did.
static bool merge_children(octree *tree, uint32_t number) {
    octree_node *node = &tree->nodes.items[number];
    uint32_t total = node->entries.count;
    FOR_EACH_OCTANT(octant, node->occupied) {
        const octree_node *child = &tree->nodes.items[node->children[octant]];
        total += child->split ? MERGE_AT + 1 : child->entries.count;
    }
    if (total > MERGE_AT) return false;

    FOR_EACH_OCTANT(octant, node->occupied) {
        octree_node *child = &tree->nodes.items[node->children[octant]];
        while (child->entries.count) attach(tree, number, child->entries.items[--child->entries.count]);
        array_push(&tree->free_nodes, node->children[octant]);
    }
    node->occupied = 0;
    node->split = false;
    return true;
}

// Frees empty leaves and merges sparse ones, upward from a node that has lost an entry.
static void prune(octree *tree, uint32_t number) {
    if (tree->nodes.items[number].split && !merge_children(tree, number)) return;
    while (number && tree->nodes.items[number].entries.count <= MERGE_AT) {
        const octree_node *node = &tree->nodes.items[number];
        octree_node *parent = &tree->nodes.items[node->parent];
        if (!node->entries.count) {
            parent->occupied &= ~(1 << octant_of(parent, node->center));
            array_push(&tree->free_nodes, number);
        }
        number = node->parent;
        if (!merge_children(tree, number)) return;
    }
}

void octree_insert(octree *tree, uint32_t item, dv3 center, octree_radii radii) {
    if (!tree->nodes.count)
        array_push(&tree->nodes, (octree_node){.center = {ROOT_CENTER, ROOT_CENTER, ROOT_CENTER}, .half = ROOT_HALF});
    if (item >= tree->locations.count) array_resize(&tree->locations, item + 1);
    insert_under(tree, 0, (octree_entry){.center = center, .radii = radii, .item = item});
}

void octree_remove(octree *tree, uint32_t item) {
    assert(item < tree->locations.count);
    octree_location location = tree->locations.items[item];
    detach(tree, location);
    prune(tree, location.node);
}

void octree_reinsert(octree *tree, uint32_t item) {
    assert(item < tree->locations.count);
    octree_location location = tree->locations.items[item];
    octree_entry entry = detach(tree, location);
    uint32_t number = location.node;
    while (number && !(cube_contains(&tree->nodes.items[number], entry.center) &&
                       octree_node_holds(&tree->nodes.items[number], entry.center, entry.radii)))
        number = tree->nodes.items[number].parent;
    insert_under(tree, number, entry);
    prune(tree, location.node);
}

// Appends the hits among one node's entries. Each is written, then kept or not, so that the loop has no branch.
static void collect(const octree_node *node, dv3 center, double radius, octree_hits *hits) {
    array_reserve(hits, hits->count + node->entries.count);
    octree_hit *next = hits->items + hits->count;
    for (const octree_entry *entry = node->entries.items, *end = entry + node->entries.count; entry < end; entry++) {
        dv3 offset = dv3_sub(entry->center, center);
        double distance2 = dv3_dot(offset, offset);
        double reach = radius + octree_radius(entry->radii.outer);
        *next = (octree_hit){.item = entry->item, .distance2 = (float)distance2, .radii = entry->radii};
        next += distance2 <= reach * reach;
    }
    hits->count = (uint32_t)(next - hits->items);
}

// The squared gaps along one axis to the loose cubes of the lower and the upper children.
static inline void child_gaps(double offset, double half, double gaps2[2]) {
    for (int side = 0; side < 2; side++) {
        double gap = fabs(offset + (side ? -half : half) / 2) - OCTREE_LOOSENESS * half / 2;
        gaps2[side] = gap > 0 ? gap * gap : 0;
    }
}

// In a large world each node and each list is a cache miss, so they are prefetched, and lists are read in batches.
void octree_query(const octree *tree, dv3 center, double radius, octree_hits *hits) {
    enum { DEFERRED = 64, ENTRIES_PER_LINE = 2 };
    const octree_node *deferred[DEFERRED];
    uint32_t stack[8 * (MAX_DEPTH + 1)], depth = tree->nodes.count > 0, waiting = 0;
    stack[0] = 0;
    while (depth) {
        const octree_node *node = &tree->nodes.items[stack[--depth]];
        for (uint32_t i = 0; i < u32_min(node->entries.count, SPLIT_ABOVE); i += ENTRIES_PER_LINE)
            __builtin_prefetch(&node->entries.items[i]);
        deferred[waiting] = node;
        waiting += node->entries.count > 0;

        if (node->occupied) {
            double x2[2], y2[2], z2[2];
            child_gaps(center.x - node->center.x, node->half, x2);
            child_gaps(center.y - node->center.y, node->half, y2);
            child_gaps(center.z - node->center.z, node->half, z2);
            FOR_EACH_OCTANT(octant, node->occupied) {
                assert(depth < TUM_COUNT_OF(stack));
                stack[depth] = node->children[octant];
                __builtin_prefetch(&tree->nodes.items[stack[depth]]);
                depth += x2[octant & 1] + y2[octant >> 1 & 1] + z2[octant >> 2] <= radius * radius;
            }
        }

        if (depth && waiting < DEFERRED) continue;
        for (uint32_t i = 0; i < waiting; i++) collect(deferred[i], center, radius, hits);
        waiting = 0;
    }
}
