// Searches of solids that are lists of convex pieces. They rule pieces out by their own boxes, in the shape's frame,
// and so make an element of few.
#pragma once
#include "core/collision/search.h"

// As tum_search_pairs. Returns false, having done nothing, unless both are such solids and they move little.
bool tum_search_piece_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_search *search);

// Visits the pieces of a solid that may be within `margin` of `point`. It may leave out `known`, which is one of them.
void tum_search_pieces_at(const tum_collider *solid, vec point, float margin, const tum_element *known,
                          tum_search *search);
