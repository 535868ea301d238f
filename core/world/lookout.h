// Finds the bodies near a path or in a box, now or at a past tick.
#pragma once
#include "core/collision/tree.h"
#include "core/world/history.h"

// The awake bodies that collide with nothing are in none of the simulation's trees, so they get one when a query asks.
typedef struct {
    tum_tree tree;
    TUM_ARRAY(tum_proxy) proxies;
    tum_indices bodies;
    uint64_t tick, slot_changes; // the simulation's, when it was made
    bool is_partial;             // it holds only what one query wanted
} tum_ghosts;

typedef struct {
    const tum_world *world;
    const tum_frame *frame; // NULL for the present
    uint64_t frame_tick;    // that its step began at
    float fraction;
    tum_filter filter;   // what the trees may pass over
    uint64_t *work_left; // or NULL: see core/collision/work.h
} tum_lookout;

// Brings the trees up to date, at least within `region` of the world. The filter gives only the time, and may be NULL.
// If that uses up `work_left`, the lookout finds nothing.
bool tum_post_lookout(tum_world *world, const tum_query_filter *filter, aabb region, uint64_t *work_left,
                      tum_lookout *lookout, tum_error *error);
void tum_ghosts_free(tum_ghosts *ghosts);

// Given a body and the pose of its principal frame. Returns the distance still wanted, or a negative one to stop.
typedef float tum_sighting(void *context, uint32_t index, dv3 center, quat rotation);

// Visits the bodies that `box`, relative to `origin`, may meet on its way. With no limit on work, it is safe from many
// threads at once.
void tum_look(const tum_lookout *lookout, dv3 origin, aabb box, v3 direction, float distance, tum_sighting *see,
              void *context);
