// A convex polyhedron while it is being cooked: in doubles, of any size.
#pragma once
#include "core/base/memory.h"
#include "core/shapes/moments.h"

typedef TUM_ARRAY(dv3) tum_points;

// Zero is an empty one.
typedef struct {
    tum_points vertices;
    tum_indices corners; // face after face, anticlockwise from outside
    tum_indices ends;    // where each face's corners end
} tum_polytope;

static inline uint32_t tum_polytope_first(const tum_polytope *polytope, uint32_t face) {
    return face ? polytope->ends.items[face - 1] : 0;
}
static inline dv3 tum_polytope_corner(const tum_polytope *polytope, uint32_t corner) {
    return polytope->vertices.items[polytope->corners.items[corner]];
}
// The corner after this one in its face.
static inline uint32_t tum_polytope_next(const tum_polytope *polytope, uint32_t face, uint32_t corner) {
    return corner + 1 < polytope->ends.items[face] ? corner + 1 : tum_polytope_first(polytope, face);
}

// Picks four points that span a large tetrahedron. Returns the height of the last above the other three.
double tum_find_simplex(const dv3 *points, uint32_t count, uint32_t simplex[4]);
// Within a small factor, the width of the thinnest slab that holds the points.
double tum_rough_width(const dv3 *points, uint32_t count);
void tum_polytope_free(tum_polytope *polytope);

// At twice the area's length.
dv3 tum_polytope_normal(const tum_polytope *polytope, uint32_t face);
tum_moments tum_polytope_moments(const tum_polytope *polytope, dv3 origin);
// By corner: the corner of the next face that runs back along the same edge. NULL unless each has exactly one.
uint32_t *tum_polytope_twins(const tum_polytope *polytope);
// By corner: its face.
uint32_t *tum_polytope_owners(const tum_polytope *polytope);
// Gives a polytope whose corners index `points` the ones that it uses as its vertices, in their order.
void tum_polytope_take_vertices(tum_polytope *polytope, const dv3 *points, uint32_t count);
// Drops unused vertices.
void tum_polytope_compact(tum_polytope *polytope);

// Merges faces that are coplanar within `tolerance`. Returns false if they don't form a closed surface.
bool tum_polytope_merge_faces(const tum_polytope *polytope, double tolerance, tum_polytope *merged);

// A piece of a mesh, in a frame of its own.
typedef struct {
    tum_convex *convex;
    pose pose;
} tum_placed_convex;

// Rounds a polytope to floats. Returns NULL unless it is closed, convex, solid and within the vertex limit, so any
// lists are safe.
tum_convex *tum_convex_assemble(const tum_polytope *polytope);
// The same, with its nearly coplanar faces merged first.
tum_convex *tum_convex_create(const tum_polytope *polytope);
tum_convex *tum_convex_box(v3 half);
// The least distance from a face to the vertex farthest behind it.
float tum_convex_width(const tum_convex *convex);
void tum_convex_archive(tum_archive *archive, tum_convex **convex);
