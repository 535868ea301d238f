// A fast path for a small convex subshape over a mesh or a height field that isn't rotating. Most triangles near it
// are either clear of it, or have only vertex-face contacts with it. Both cases can be told from the distances of its
// vertices to the triangle's planes, four at a time, with no GJK and no clipping.
#pragma once
#include "core/collision/patch.h"
#include "core/collision/subshape.h"

enum { TUM_MAX_VERTEX_PATHS = 32 };

// The core's vertices, measured from its centre: at the start of the tick and, to first order, at its end.
typedef struct {
    uint32_t count;
    uint32_t groups;  // of four; 0 if the fast path doesn't apply
    float max_height; // a vertex that stays higher than this makes no contact
    struct {
        tum_f4 x, y, z;
    } start[TUM_MAX_VERTEX_PATHS / 4], end[TUM_MAX_VERTEX_PATHS / 4];
} tum_vertex_paths;

// `triangle` gives only the surface's motion, so the result serves for all its triangles.
void tum_trace_vertex_paths(const tum_subshape *s, const tum_subshape *triangle, float margin, tum_vertex_paths *paths);

// Returns false if the general method is needed. Otherwise `patch` is linearised, and may be empty.
bool tum_try_vertex_face(const tum_vertex_paths *paths, const tum_subshape *s, const tum_subshape *triangle,
                         tum_tolerances tolerances, tum_patch *patch);
