// Convex hulls of points.
#pragma once
#include "core/shapes/polytope.h"

// The convex hull, leaving out points that are within `tolerance` of it and, unless `max_vertices`
// is 0, the least prominent ones beyond that many. Its vertices keep the order of `points`, and coplanar triangles
// are merged. Returns false if the points are flat.
bool tum_quickhull(const dv3 *points, uint32_t count, double tolerance, uint32_t max_vertices, tum_polytope *hull);
