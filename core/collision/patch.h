// A contact patch: the points at which two subshapes touch, with one normal, before they become a manifold.
#pragma once
#include "core/collision/vec.h"

enum { TUM_PATCH_POINTS = 48 };

// Clipping gives a position and the separation at one moment. A linearised patch has in their place the arm from a's
// centre of mass and the separation at the start of the tick, as tum_manifold does.
typedef struct {
    vec position;           // midway between the surfaces
    float separation;       // along the normal
    float least_separation; // that is expected during the tick
} tum_patch_point;

typedef struct {
    vec normal; // unit, from b to a
    uint32_t count;
    tum_patch_point points[TUM_PATCH_POINTS];
} tum_patch;

typedef struct {
    float margin; // m; the speculative distance: anything nearer gets a contact
    float slop;   // m; anything nearer is touching
} tum_tolerances;

// As a share of the slop: separate bodies whose surfaces are this near to each other are flush.
static const float TUM_FLUSH = 0.5f;
// The cosine of 1.8 degrees. A contact whose normal is this near to a face's counts as being on that face.
static const float TUM_NEARLY_FACING = 0.9995f;

// A point whose separation is not known to change.
static inline tum_patch_point tum_make_patch_point(vec position, float separation) {
    return (tum_patch_point){.position = position, .separation = separation, .least_separation = separation};
}
