// Whether a point on one element of a shape is buried under another.
#pragma once
#include "core/collision/element.h"

// Whether a point, in the hull's frame, is no more than `slop` outside any face.
bool tum_hull_holds(const tum_convex *hull, vec point, float slop);

// Whether some element of the collider passes through `point` and rises from it along `normal`. It may leave out
// `known`, which is one of them.
bool tum_is_covered(const tum_collider *collider, const tum_element *known, vec point, vec normal, float slop);
