// How far a body that flies over a mesh or a height field is from it, so that the pair can be left alone for a while.
#pragma once
#include "core/collision/narrow.h"

// A lower bound on the distance from a point to the triangles of `surface`, by their tree's boxes or their heights. It
// is at most `most`, and 0 unless it is over `least`.
float tum_surface_clearance(const tum_collider *surface, v3 point, float least, float most);
