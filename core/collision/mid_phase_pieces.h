// A faster mid phase for solids made of convex pieces. It culls pieces by their oriented boxes, in the shape's frame,
// and makes subshapes only of those that are left.
#pragma once
#include "core/collision/mid_phase.h"

// As tum_visit_subshape_pairs. Returns false, having done nothing, unless `a` is such a solid, `b` is another or is
// not composite, they move little, and no work is being counted.
bool tum_try_visit_piece_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_visitor *visitor);
