// An 8-wide tree of boxes that is refitted as they move and rebuilt as it wears.
//
// It is only a cache: what a search finds never depends on the tree's shape, though the order does.
#pragma once
#include <stdatomic.h>

#include "core/base/lanes.h"
#include "core/base/pool.h"
#include "core/base/ranked.h"

// Three sets of bits, by which a search passes over whole branches that hold nothing for it.
typedef struct {
    uint32_t layer, mask, kinds;
} tum_filter;

static inline bool tum_same_filter(tum_filter a, tum_filter b) {
    return a.layer == b.layer && a.mask == b.mask && a.kinds == b.kinds;
}

// Whether each has a layer in the other's mask, and they share a kind.
static inline bool tum_filters_match(tum_filter a, tum_filter b) {
    return a.layer & b.mask && a.mask & b.layer && a.kinds & b.kinds;
}

// The caller keeps these in an array, by item, which several trees may share.
typedef struct {
    aabb box;
    uint32_t order;    // unique; breaks ties in a canonical rebuild
    uint32_t place;    // the tree's own
    tum_filter filter; // must not change while it is in a tree
} tum_proxy;

typedef struct {
    f8 low[3], high[3];
    uint32_t child[LANES]; // an item or a node
    uint32_t place;        // in its parent: node * 8 + lane
    tum_filter filter;     // the union of all below it, and of any removed since the tree was built
    uint8_t leaves, branches;
    atomic_bool stale;
} tum_tree_node;

// Zero is an empty tree.
typedef struct {
    TUM_ARRAY(tum_tree_node) nodes; // the root is first
    tum_indices pending;
    tum_ranking sorted;        // just after a rebuild, the items along the curve
    uint32_t count;            // pending ones too
    bool canonical;            // how it was built
    uint32_t wear;             // changes since it was built
    _Atomic uint64_t refusals; // likewise: see tum_tree_note_refusals
    uint64_t work;             // items sorted by rebuilds, and nodes passed by insertions
} tum_tree;

void tum_tree_free(tum_tree *tree);
// Empties it, and keeps its memory.
void tum_tree_clear(tum_tree *tree);
void tum_tree_add(tum_tree *tree, tum_proxy *proxies, uint32_t item);
void tum_tree_remove(tum_tree *tree, tum_proxy *proxies, uint32_t item);
// Call when an item's box has changed. Safe from many threads at once, for different items. Add their count to `wear`.
void tum_tree_move(tum_tree *tree, const tum_proxy *proxies, uint32_t item);
// Makes the changes above visible to searches.
void tum_tree_settle(tum_tree *tree, tum_proxy *proxies, tum_pool *pool);
// Settles it into the one shape that its boxes and their `order` give, so that even the order of a search is fixed.
void tum_tree_rebuild_canonical(tum_tree *tree, tum_proxy *proxies);
// Whether its structure, counts, boxes and filters agree with each other and with the proxies. That holds between any
// two calls, settled or not. Takes time in proportion to its size.
bool tum_tree_is_valid(const tum_tree *tree, const tum_proxy *proxies);

// Items with unlike filters that come together between rebuilds share branches, which searches then enter in vain.
// Call this with the number of items that a search was offered and had no use for. Returns tum_tree_is_wasteful.
// Safe from many threads at once.
bool tum_tree_note_refusals(tum_tree *tree, uint32_t count);
// Whether those have cost more than a rebuild, which the next settling will then make.
bool tum_tree_is_wasteful(const tum_tree *tree);

// Returns whether to go on.
typedef bool tum_box_visitor(void *context, uint32_t item);
// Visits the items whose boxes touch `box`, but may leave out any that don't match `filter`, unless that is NULL.
// Returns false if the visitor stopped it.
bool tum_tree_search_for(const tum_tree *tree, aabb box, const tum_filter *filter, tum_box_visitor *visit,
                         void *context);
static inline bool tum_tree_search(const tum_tree *tree, aabb box, tum_box_visitor *visit, void *context) {
    return tum_tree_search_for(tree, box, NULL, visit, context);
}

// For each of its items, sets `alone` to whether its box touches no other's. That is several times as fast as a search
// for each, since neighbours share one.
void tum_tree_find_loners(const tum_tree *tree, bool *alone, tum_pool *pool);

// Returns the distance beyond which nothing more is wanted; a negative one stops the search.
typedef float tum_path_visitor(void *context, uint32_t item);
// Visits, roughly nearest first, the items met by `box` as it moves `distance` along `direction`. Returns the distance
// that the visitor left. Given a filter, it may leave out any with no layer in its mask or none of its kinds.
float tum_tree_sweep_for(const tum_tree *tree, aabb box, v3 direction, float distance, const tum_filter *filter,
                         tum_path_visitor *visit, void *context);
static inline float tum_tree_sweep(const tum_tree *tree, aabb box, v3 direction, float distance,
                                   tum_path_visitor *visit, void *context) {
    return tum_tree_sweep_for(tree, box, direction, distance, NULL, visit, context);
}
