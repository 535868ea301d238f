// The points at which two elements touch, and the choice of four to stand for them.
#pragma once
#include "core/collision/gap.h"

enum { TUM_PATCH_POINTS = 48 };

typedef struct {
    vec position;     // midway between the surfaces
    float separation; // along the normal
    float lowest;     // the least separation expected in the tick
} tum_patch_point;

typedef struct {
    vec normal;
    uint32_t count;
    tum_patch_point points[TUM_PATCH_POINTS];
} tum_patch;

// Lengths by which a pair is judged.
typedef struct {
    float margin; // nearer than this is a contact
    float slop;   // nearer than this is touching
} tum_tolerances;

// The corners of the overlap between the faces that meet across `gap`, as far as they are within `reach`. It reads
// the gap's normal and vertices only, and may find nothing.
void tum_clip_faces(const tum_element *a, const tum_element *b, const tum_gap *gap, float reach, float slop,
                    tum_patch *patch);

// Makes the patch exactly as deep as the gap, if need be by adding the gap's own point.
static inline void tum_add_nearest(const tum_gap *gap, float slop, tum_patch *patch) {
    float least = INFINITY;
    for (uint32_t k = 0; k < patch->count; k++) {
        patch->points[k].separation = f_max(patch->points[k].separation, gap->distance);
        least = f_min(least, patch->points[k].separation);
    }
    if (least < gap->distance + 0.1f * slop) return;
    patch->count -= patch->count == TUM_PATCH_POINTS;
    patch->points[patch->count++] =
        (tum_patch_point){gap->point + gap->normal * (0.5f * gap->distance), gap->distance, gap->distance};
}

// Moves to the front the lowest point and up to three that spread widest from it. Returns how many that is.
uint32_t tum_choose_points(tum_patch_point *points, uint32_t count, vec normal, tum_tolerances tolerances);
