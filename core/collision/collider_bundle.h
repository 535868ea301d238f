// tum_collide for eight pairs of convex colliders at once, one in each lane. It takes the cases that are common in a
// pile with no branch on any one pair, and leaves the rest to tum_collide. No lane's result depends on the others.
#pragma once
#include "core/base/wide.h"
#include "core/collision/narrow.h"

// A lane's shape must be one of these. Only the second of a pair may be a plane.
static inline bool tum_fits_in_lane(const tum_shape *shape) {
    return shape->core.vertex_count - 1 < TUM_MAX_SCANNED_VERTICES;
}

// As tum_collider. Lanes that are not in use must repeat one that is.
typedef struct {
    const tum_shape *shapes[LANES];
    w3 position;
    wquat rotation;
    w3 center, travel, turn;
} tum_collider_bundle;

// As tum_contacts, with at most one manifold in a lane. Each set of lanes has a bit for each.
typedef struct {
    uint32_t unsupported; // tum_collide must take these, and all else here means nothing for them
    uint32_t crossing;    // likewise, these must be given again, with leave to advance
    uint32_t near_seam;   // what is found for these holds only if b has no neighbours
    uint32_t swept;
    wf clearance;
    wf count; // of points
    w3 normal, offset;
    wf4 points[TUM_MANIFOLD_POINTS]; // the arm and the separation; zero past `count`
} tum_manifold_bundle;

// Few pairs need advancing to their time of impact, and a bundle takes as long as its slowest lane. So a caller first
// gives each pair without `may_advance`, and then collects those that are `crossing` into bundles of their own.
TUM_KERNEL(void, tum_collide_bundle, const tum_collider_bundle *a, const tum_collider_bundle *b, const wf *margin,
           tum_pair_hint *const hints[LANES], uint32_t lanes, bool may_advance, tum_manifold_bundle *out);
