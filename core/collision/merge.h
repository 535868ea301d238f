// Gathering the patches of a many-part pair into few manifolds.
#pragma once
#include "core/collision/patch.h"

enum { TUM_GROUP_POINTS = 16 };

// Patches of like normal. Here a point's position is its arm, and its separation is at the tick's start.
typedef struct {
    vec normal, offset;
    float rank; // lower matters more
    uint32_t count;
    bool mixed; // from several patches
    tum_patch_point points[TUM_GROUP_POINTS];
} tum_group;

typedef struct {
    tum_tolerances tolerances;
    float approach; // how far the pair moves in the tick, which magnifies any error in a normal
    bool b_fixed;   // b can't be turned, so that its arms, and so the offsets, don't matter
    uint32_t count;
    tum_group groups[TUM_MAX_MANIFOLDS];
} tum_merger;

// Takes a patch of at most TUM_MANIFOLD_POINTS.
void tum_merge_patch(tum_merger *merger, const tum_patch *patch, vec offset);
// Bodies made or knocked into each other may have pieces that push opposite ways, and so stay locked. If they do so
// from below `depth`, this replaces their contacts by one that parts them along `apart`.
void tum_untangle(tum_merger *merger, vec apart, float depth);
void tum_finish_merge(tum_merger *merger, tum_contacts *out);

static inline void tum_add_manifold(vec normal, vec offset, const tum_patch_point *points, uint32_t count,
                                    tum_contacts *out) {
    tum_manifold *manifold = &out->manifolds[out->count++];
    manifold->normal = vec_to_v3(normal), manifold->offset = vec_to_v3(offset), manifold->count = count;
    for (uint32_t k = 0; k < count; k++) {
        manifold->points[k].arm = vec_to_v3(points[k].position);
        manifold->points[k].separation = points[k].separation;
    }
}
