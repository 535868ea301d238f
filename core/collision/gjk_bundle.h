// GJK on eight pairs of hulls at once, for the pieces of composite shapes. Those are too many to keep a simplex for
// each, so every tick they start afresh, and most turn out to be too far apart to matter.
#pragma once
#include "core/base/lanes.h"
#include "core/collision/closest_points.h"

typedef struct {
    uint32_t count;
    tum_subshape a[LANES], b[LANES];
    // What tum_gjk_bundle finds.
    uint32_t near;    // a bit for each pair that may come within the margin during the tick
    uint32_t settled; // of those, the ones that have their `closest`; the others need doubles, mostly as they touch
    tum_closest_points closest[LANES];
    tum_pair_hint hints[LANES]; // the last simplex of each that is near
} tum_hull_pairs;

// A bundle scans every vertex, and a large hull is quicker to climb.
static inline bool tum_may_bundle(const tum_subshape *a, const tum_subshape *b) {
    return a->type == TUM_HULL && b->type == TUM_HULL &&
           u32_max(a->hull->vertex_count, b->hull->vertex_count) <= TUM_MAX_SCANNED_VERTICES;
}

// Returns whether the bundle is full.
static inline bool tum_add_hull_pair(tum_hull_pairs *pairs, const tum_subshape *a, const tum_subshape *b) {
    assert(pairs->count < LANES && tum_may_bundle(a, b));
    pairs->a[pairs->count] = *a;
    pairs->b[pairs->count] = *b;
    return ++pairs->count == LANES;
}

// NULL unless the pair is settled.
static inline const tum_closest_points *tum_settled_points(const tum_hull_pairs *pairs, uint32_t lane) {
    return pairs->settled >> lane & 1 ? &pairs->closest[lane] : NULL;
}

// Leaves `count` at 0, for the next bundle. `guess` is a likely normal, or zero.
TUM_KERNEL(void, tum_gjk_bundle, tum_hull_pairs *pairs, const vec *guess, float margin);
