// The search of solids that are lists of convex pieces. It rules pieces out by their own boxes, in the shape's frame,
// and so makes an element of few.
#pragma once
#include "core/collision/search.h"

// As tum_search_pairs. Returns false, having done nothing, unless `a` is such a solid, `b` is another or
// a single element, and they move little.
bool tum_search_piece_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_search *search);
