// A quick path for a small element over a still surface. Most triangles near it are either clear of it or touched by
// its vertices alone, and both can be told from the vertices' heights, four at a time.
#pragma once
#include "core/collision/patch.h"

enum { TUM_SKIM_VERTICES = 32 };

// An element's vertices, from its centre, at the start of the tick and, to first order, at its end.
typedef struct {
    uint32_t count, groups; // no groups if it has too many, or turns too far
    float reach;            // a vertex that stays higher than this makes no contact
    struct {
        tum_f4 x, y, z;
    } start[TUM_SKIM_VERTICES / 4], end[TUM_SKIM_VERTICES / 4];
} tum_skimmer;

// `triangle` gives only the surface's motion.
void tum_start_skimming(const tum_element *e, const tum_element *triangle, float margin, tum_skimmer *skimmer);

// Returns false if it can't tell. Otherwise `patch` holds arms, and separations at the start of the tick.
bool tum_skim(const tum_skimmer *skimmer, const tum_element *e, const tum_element *triangle, tum_tolerances tolerances,
              tum_patch *patch);
