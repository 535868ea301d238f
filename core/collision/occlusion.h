// Whether a contact on one subshape is hidden by another subshape of the same collider.
#pragma once
#include "core/collision/subshape.h"

// Whether a point, in the hull's frame, is no more than `slop` outside any face.
bool tum_hull_contains(const tum_convex *hull, vec point, float slop);

// Whether some subshape of the collider contains `point`, to within `slop`, and rises above the plane through it with
// this normal. Then that plane can't be touched there. It may skip `own`, the subshape that the point is on.
bool tum_is_occluded(const tum_collider *collider, const tum_subshape *own, vec point, vec normal, float slop);
