// Contact points between two subshapes, by clipping one's supporting face against the other's.
#pragma once
#include "core/collision/closest_points.h"
#include "core/collision/patch.h"

// Fills `patch` with the corners of the overlap between the two faces, seen along the normal, that are separated by
// less than `max_separation`. It reads only the normal and the vertices of `closest`, and may find nothing.
void tum_clip_faces(const tum_subshape *a, const tum_subshape *b, const tum_closest_points *closest,
                    float max_separation, float slop, tum_patch *patch);

// The closest points as one contact point.
static inline vec tum_midpoint(const tum_closest_points *closest) {
    return closest->point + closest->normal * (0.5f * closest->distance);
}

// Makes the patch's least separation equal the true distance, if need be by adding the closest point.
static inline void tum_include_closest_point(const tum_closest_points *closest, float slop, tum_patch *patch) {
    assert(patch->count <= TUM_PATCH_POINTS);
    float least = INFINITY;
    for (uint32_t k = 0; k < patch->count; k++) {
        patch->points[k].separation = f_max(patch->points[k].separation, closest->distance);
        least = f_min(least, patch->points[k].separation);
    }
    if (least < closest->distance + 0.1f * slop) return;

    if (patch->count == TUM_PATCH_POINTS) patch->count--;
    patch->points[patch->count++] = tum_make_patch_point(tum_midpoint(closest), closest->distance);
}
