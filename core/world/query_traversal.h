// Finds the bodies near a path or in a box, now or at a past tick. queries.c tests their shapes.
#pragma once
#include "core/collision/tree.h"
#include "core/world/history.h"

// A *ghost* is an awake body that collides with nothing. The broad phase has no place for those, so they get a tree
// when a query asks.
typedef struct {
    tum_tree tree;
    TUM_ARRAY(tum_proxy) proxies;
    tum_indices bodies;           // the index of each proxy's
    uint64_t tick, ghost_changes; // the body store's, when it was made
    bool is_partial;              // it holds only what one query wanted
} tum_ghosts;

void tum_ghosts_free(tum_ghosts *ghosts);

typedef struct {
    const tum_world *world;
    const tum_frame *frame; // NULL for the present
    uint64_t frame_tick;    // that its step began at
    float fraction;         // of that step
    tum_filter filter;      // what the trees may pass over
    uint64_t *work_left;    // or NULL: see core/collision/work.h
} tum_traversal;

// Brings the trees up to date, at least within `region` of the world. `filter` may be NULL, for all bodies as they are
// now. If this uses up `work_left`, the traversal finds nothing.
bool tum_prepare_traversal(tum_world *world, const tum_query_filter *filter, aabb region, uint64_t *work_left,
                           tum_traversal *traversal, tum_error *error);

// Given a body and the pose of its principal frame. Returns the distance still wanted, or a negative one to stop.
typedef float tum_body_visitor(void *context, uint32_t index, dv3 center, quat rotation);

// Visits the bodies that `box`, relative to `origin`, may meet on its way. With no limit on work, it is safe from many
// threads at once.
void tum_traverse(const tum_traversal *traversal, dv3 origin, aabb box, v3 direction, float distance,
                  tum_body_visitor *visit, void *context);
