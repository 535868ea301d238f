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
// The cosine of 0.8 degrees. If the normal turns by less on the way to an impact, the plane at the start will do.
static const float TUM_SAME_PLANE = 0.9999f;
// As a share of the slop. The solver stops a body at any plane that it reaches, however late in the tick, so a near
// miss must clear its plane by this much.
static const float TUM_MISS_CLEARANCE = 0.1f;
// As a share of the margin: how far rotation may bend a path from its tangent, and be ignored by lanes in making a
// contact. The solver sees only the tangent, and allowing for the bend takes a rolling body many steps of advancement.
static const float TUM_IGNORED_BEND = 0.1f;
// A face whose normal has a smaller cosine with the contact's is too steep to clip against.
static const float TUM_MIN_ALIGNMENT = 0.1f;
// The tangent of 11 degrees. Curved sides that are this near to parallel touch along a line.
static const float TUM_PARALLEL_SLOPE = 0.2f;

// At most half a millimetre, until bodies are so large that floats can't resolve that.
static inline float tum_slop_for(float margin) {
    return f_clamp(0.025f * margin, 1e-7f, f_max(5e-4f, 0.0025f * margin));
}

// A point whose separation is not known to change.
static inline tum_patch_point tum_make_patch_point(vec position, float separation) {
    return (tum_patch_point){.position = position, .separation = separation, .least_separation = separation};
}
