// Whether a contact on one subshape is hidden by another subshape of the same collider, or by a neighbour.
#pragma once
#include "core/collision/subshape.h"

// Whether a point, in the hull's frame, is no more than `slop` outside any face.
bool tum_hull_contains(const tum_convex *hull, vec point, float slop);

// Whether some subshape of the collider contains `point`, to within `slop`, and rises above the plane through it with
// this normal. Then that plane can't be touched there. It may skip `own`, the subshape that the point is on.
bool tum_is_occluded(const tum_collider *collider, const tum_subshape *own, vec point, vec normal, float slop);

// Whether one of the collider's neighbours does so, or stands between the point and `viewpoint`. That is the centre of
// what touches it, and tells which side of a mesh or a height field is underneath.
bool tum_is_occluded_by_neighbour(const tum_collider *collider, vec point, vec normal, vec viewpoint, float slop);

// A collider's surface is no more exact than a few roundings of its distance from the origin of its frame.
static inline float tum_rounding_at(const tum_collider *collider, vec point) {
    return 3e-7f * vec_length(point - vec_from(collider->pose.position));
}
