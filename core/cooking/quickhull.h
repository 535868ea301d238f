// Convex hulls of points, and the steps from one to a tum_convex.
#pragma once
#include "core/shapes/polytope.h"

// The convex hull, leaving out points that are within `tolerance` of it and, unless `max_vertices`
// is 0, the least prominent ones beyond that many. Its vertices keep the order of `points`, and coplanar triangles
// are merged. Returns false if the points are flat.
bool tum_quickhull(const dv3 *points, uint32_t count, double tolerance, uint32_t max_vertices, tum_polytope *hull);

// Picks four points that span a large tetrahedron. Returns the height of the last above the other three.
double tum_find_simplex(const dv3 *points, uint32_t count, uint32_t simplex[4]);
// Within a small factor, the width of the thinnest slab that holds the points.
double tum_rough_width(const dv3 *points, uint32_t count);

// Merges faces that are coplanar within `tolerance`. Returns false if they don't form a closed surface.
bool tum_polytope_merge_faces(const tum_polytope *polytope, double tolerance, tum_polytope *merged);

// Rounds a hull to floats, with its nearly coplanar faces merged. Returns NULL if it is too thin for floats to hold.
tum_convex *tum_convex_create(const tum_polytope *polytope);

// A piece of a mesh, in a frame of its own.
typedef struct {
    tum_convex *convex;
    pose pose;
} tum_placed_convex;
