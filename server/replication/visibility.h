// Which bodies an area and view_radius let a client see, with hysteresis so that none flickers at the edge.
//
// An area lets a body in at its radius, and out a tenth farther. view_radius is a promise about what a player can
// learn, so there a body leaves at the radius itself, and the hysteresis lies inside it: see update_hidden in view.c.
#pragma once
#include "server/replication/replication.h"
#include "server/replication/state_cache.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;

// What a subscription can see at one moment: its area, cut to the balls round the bodies that it owns.
typedef struct {
    dv3 center;
    double radius;        // 0: no area
    double view_radius;   // 0: not confined
    TUM_ARRAY(dv3) owned; // positions
} view_volume;

// The flags that a test gives for a body.
enum {
    VISIBILITY_STAYS = 1,   // if it is in view
    VISIBILITY_ENTERS = 2,  // if it isn't
    VISIBILITY_NEARBY = 4,  // near enough to view_radius to keep a hidden slot
    VISIBILITY_RETURNS = 8, // far enough inside view_radius to come back at once
    VISIBILITY_LISTED = 16, // only in marks: it is among the hits already
};

// Reads where the followed and the owned bodies are now.
void visibility_update_volume(view_volume *volume, const tum_replicator *replicator, subscription *sub);
uint32_t visibility_test(const view_volume *volume, const body_bounds *bounds, const tum_body_state *state);
void visibility_add_interest(const view_volume *volume, interest_grid *grid);
// All in a tree that may be visible, some more than once.
void visibility_query(const view_volume *volume, const octree *tree, octree_hits *hits);
// Leaves in the scratch's `hits` the bodies that may be in its `volume`, and in its `marks` the flags of each.
void visibility_mark_bodies(const state_cache *cache, worker_scratch *scratch);
// Whether the body exists, and view_radius lets the client know of it.
bool visibility_allows(const tum_replicator *replicator, const tum_subscriber *client, uint32_t owner, tum_id id);
