// Manifold reduction: at most four points for a patch, and a few manifolds for all the patches of a pair.
#pragma once
#include <assert.h>

#include "core/collision/narrow.h"
#include "core/collision/patch.h"

// Moves to the front the deepest point, and up to three that span the largest area with it. Returns how many that is.
uint32_t tum_reduce_points(tum_patch_point *points, uint32_t count, vec normal, tum_tolerances tolerances);

enum { TUM_CLUSTER_POINTS = 16 };

// The points of linearised patches with nearly the same normal. It becomes one manifold.
typedef struct {
    vec normal, offset; // of its most urgent patch: see tum_manifold
    float rank;         // likewise; lower is more urgent, and a negative one is an overlap's separation
    uint32_t count;
    bool merged; // it has points from several patches
    tum_patch_point points[TUM_CLUSTER_POINTS];
} tum_patch_cluster;

// Collects the patches of a pair in which either collider is composite.
typedef struct {
    tum_tolerances tolerances;
    float relative_travel; // how far the pair moves in the tick, which magnifies any error in a normal
    bool b_is_fixed;       // b can't be rotated, so that its arms, and so the offsets, don't matter
    uint32_t count;
    tum_patch_cluster clusters[TUM_MAX_MANIFOLDS];
} tum_reducer;

// Takes a linearised patch of 1 to TUM_MANIFOLD_POINTS points.
void tum_reducer_add(tum_reducer *reducer, const tum_patch *patch, vec offset);
// Concave bodies that are made or knocked into each other may have pieces that push opposite ways, and so stay locked.
// If those are deeper than `depth`, this replaces all the contacts by one that separates the bodies along `apart`,
// and returns true.
bool tum_reducer_resolve_interlock(tum_reducer *reducer, vec apart, float depth);
// Appends a manifold for each cluster.
void tum_reducer_finish(tum_reducer *reducer, tum_contacts *out);

// `points` are linearised.
static inline void tum_add_manifold(vec normal, vec offset, const tum_patch_point *points, uint32_t count,
                                    tum_contacts *out) {
    assert(out->count < TUM_MAX_MANIFOLDS && count >= 1 && count <= TUM_MANIFOLD_POINTS);
    tum_manifold *manifold = &out->manifolds[out->count++];
    manifold->normal = vec_to_v3(normal);
    manifold->offset = vec_to_v3(offset);
    manifold->count = count;
    for (uint32_t k = 0; k < count; k++) {
        manifold->points[k].arm = vec_to_v3(points[k].position);
        manifold->points[k].separation = points[k].separation;
    }
}
