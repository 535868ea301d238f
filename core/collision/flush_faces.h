// Recognising a face that is level with one that a body already rests on.
//
// The resting contact keeps the body above their common plane through the tick. So it can only meet the second face
// from above, however far it has sunk or is predicted to fall, and whether or not there is a narrow gap between them.
#pragma once
#include "core/collision/patch.h"
#include "core/collision/subshape.h"

// `s` is a subshape of `collider`, which has neighbours. Returns the normal of a face of `s` that is flush with another
// that `body` rests on, or zero. A face whose normal is `known` already is passed over.
vec tum_find_flush_face(const tum_collider *collider, const tum_subshape *s, const tum_subshape *body, vec known,
                        tum_tolerances tolerances);

// For a triangle, which has no top of its own: whether it lies under such a face of its mesh near `point`, as the side
// of a closed block does. Then `body` can't meet it.
bool tum_is_under_flush_face(const tum_collider *collider, const tum_subshape *triangle, const tum_subshape *body,
                             vec point, tum_tolerances tolerances);
