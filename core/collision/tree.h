// The broad phase's dynamic AABB tree. A node has eight children, which are tested together. The tree is refitted as
// boxes move, and rebuilt once enough has changed.
//
// It is only a cache: what a query finds never depends on the tree's shape, though the order does.
#pragma once
#include <stdatomic.h>

#include "core/base/lanes.h"
#include "core/base/pool.h"
#include "core/base/ranked.h"

// A collision filter. A node holds the union of those below it, so that a query can skip whole subtrees.
typedef struct {
    uint32_t layer; // the layers that it is in
    uint32_t mask;  // the layers that it collides with
    uint32_t kinds; // bits that the caller defines
} tum_filter;

static inline bool tum_same_filter(tum_filter a, tum_filter b) {
    return a.layer == b.layer && a.mask == b.mask && a.kinds == b.kinds;
}

// Whether each has a layer in the other's mask, and they share a kind.
static inline bool tum_filters_match(tum_filter a, tum_filter b) {
    return a.layer & b.mask && a.mask & b.layer && a.kinds & b.kinds;
}

// The caller keeps these in an array, which several trees may share. An item is an index into it.
typedef struct {
    aabb box;
    uint32_t order;    // unique; breaks ties in a canonical rebuild
    uint32_t place;    // set by the tree: node * LANES + lane, or where it is in `pending`
    tum_filter filter; // must not change while it is in a tree
} tum_proxy;

typedef struct {
    wf low[3], high[3];    // the children's boxes, by axis; AABB_EMPTY in an unused lane
    uint32_t child[LANES]; // an item or a node
    uint32_t place;        // in its parent: node * LANES + lane
    tum_filter filter;     // the union of all below it, and of any removed since the tree was built
    uint8_t leaves;        // a bit for each lane whose child is an item
    uint8_t branches;      // a bit for each lane whose child is a node
    atomic_bool stale;     // something below has changed, so it needs a refit
} tum_tree_node;

// Zero is an empty tree.
typedef struct {
    TUM_ARRAY(tum_tree_node) nodes; // the root is first
    tum_indices pending;            // items that are added but not yet inserted
    tum_ranking sorted;             // just after a rebuild, the items in Morton order
    uint32_t count;                 // of items, pending ones too
    bool canonical;                 // it was last built by tum_tree_rebuild_canonical
    uint32_t changes;               // since it was built: 1 for a move, more for an insertion or a removal
    _Atomic uint64_t filter_misses; // since it was built: see tum_tree_count_filter_misses
    uint64_t work;                  // items sorted by rebuilds, and nodes passed by insertions
    tum_simd simd;                  // for its queries; zero is the baseline
} tum_tree;

// ---- Changes. Queries see them only after tum_tree_update.

void tum_tree_free(tum_tree *tree);
// Empties it, and keeps its memory.
void tum_tree_clear(tum_tree *tree);
void tum_tree_add(tum_tree *tree, tum_proxy *proxies, uint32_t item);
void tum_tree_remove(tum_tree *tree, tum_proxy *proxies, uint32_t item);
// Call when some items' boxes have changed, with up to TUM_MOST_MOVED_ITEMS of them. Safe from many threads at once,
// for different items. Add the count to `changes`.
enum { TUM_MOST_MOVED_ITEMS = 256 };
void tum_tree_move(tum_tree *tree, const tum_proxy *proxies, const uint32_t *items, uint32_t count);

// Refits the tree and inserts the pending items, or rebuilds it if enough has changed.
void tum_tree_update(tum_tree *tree, tum_proxy *proxies, tum_pool *pool);
// Gives it the one shape that its boxes and their `order` determine, so that even the order of a query is fixed.
void tum_tree_rebuild_canonical(tum_tree *tree, tum_proxy *proxies);

// Whether its structure, counts, boxes and filters agree with each other and with the proxies. That holds between any
// two calls, settled or not. Takes time in proportion to its size.
bool tum_tree_is_valid(const tum_tree *tree, const tum_proxy *proxies);

// Items with different filters that move together between rebuilds come to share subtrees, which filtered queries then
// can't skip. Call this with the number of items that a query visited and its filter rejected. Returns
// tum_tree_needs_rebuild. Safe from many threads at once.
bool tum_tree_count_filter_misses(tum_tree *tree, uint32_t count);
// Whether those visits have cost more than a rebuild would. If so, the next tum_tree_update rebuilds.
bool tum_tree_needs_rebuild(const tum_tree *tree);

// ---- Queries

// Returns whether to go on.
typedef bool tum_box_visitor(void *context, uint32_t item);
// Visits the items whose boxes touch `box`, but may leave out any that don't match `filter`, unless that is NULL.
// Returns false if the visitor stopped it.
TUM_KERNEL(bool, tum_query_tree, const tum_tree *tree, aabb box, const tum_filter *filter, tum_box_visitor *visit,
           void *context);
static inline bool tum_tree_query_filtered(const tum_tree *tree, aabb box, const tum_filter *filter,
                                           tum_box_visitor *visit, void *context) {
    return TUM_PICK(tree->simd, tum_query_tree)(tree, box, filter, visit, context);
}
static inline bool tum_tree_query(const tum_tree *tree, aabb box, tum_box_visitor *visit, void *context) {
    return tum_tree_query_filtered(tree, box, NULL, visit, context);
}

// For each of its items, sets `isolated` to whether its box touches no other's. That is several times as fast as a
// query for each, since the leaves of a node share one.
void tum_tree_find_isolated(const tum_tree *tree, bool *isolated, tum_pool *pool);

// Returns the distance beyond which nothing more is wanted; a negative one stops the query.
typedef float tum_cast_visitor(void *context, uint32_t item);
// Visits, roughly nearest first, the items met by `box` as it moves `distance` along `direction`. Returns the distance
// that the visitor left, or a negative one once `work_left` is used up: see work.h. Given a filter, it may leave out
// any with no layer in its mask or none of its kinds.
float tum_tree_cast(const tum_tree *tree, aabb box, v3 direction, float distance, const tum_filter *filter,
                    uint64_t *work_left, tum_cast_visitor *visit, void *context);
