// A convex polyhedron as plain lists, in doubles and of any size: the form between cooking or an archive and a
// tum_convex. A corner is one use of a vertex by a face, and also names the half-edge that leaves it.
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

void tum_polytope_free(tum_polytope *polytope);

// Its length is twice the face's area.
dv3 tum_polytope_normal(const tum_polytope *polytope, uint32_t face);
tum_moments tum_polytope_moments(const tum_polytope *polytope, dv3 origin);
// By corner: the opposite half-edge. NULL unless each has exactly one. Release with free().
uint32_t *tum_polytope_twins(const tum_polytope *polytope);
// By corner: its face. Release with free().
uint32_t *tum_polytope_corner_faces(const tum_polytope *polytope);
// Gives a polytope whose corners index `points` the ones that it uses as its vertices, in their order.
void tum_polytope_take_vertices(tum_polytope *polytope, const dv3 *points, uint32_t count);
// Drops unused vertices.
void tum_polytope_compact(tum_polytope *polytope);

// Rounds a polytope to floats. Returns NULL unless it is closed, convex, solid and within the vertex limit, so any
// lists are safe.
tum_convex *tum_convex_assemble(const tum_polytope *polytope);
tum_convex *tum_convex_box(v3 half);
// A copy under a linear map, which may mirror but not flatten.
tum_convex *tum_convex_mapped(const tum_convex *convex, dm3 map);
// The least distance from a face to the vertex farthest behind it.
float tum_convex_width(const tum_convex *convex);
void tum_convex_archive(tum_archive *archive, tum_convex **convex);
