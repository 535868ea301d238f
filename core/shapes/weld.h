// A mesh's triangles joined up along their edges.
#pragma once
#include "core/shapes/polytope.h"

// Side 3t + e is the edge of triangle t from its corner e to the next.
typedef struct {
    tum_points vertices;
    tum_indices corners; // by side: the vertex it starts at
    uint32_t *rings;     // by side: the next side on the same edge, in a rising cycle. An open side is its own.
    dbox bounds;
} tum_welded;

static inline uint32_t side_next(uint32_t side) { return side % 3 == 2 ? side - 2 : side + 1; }
static inline uint32_t side_before(uint32_t side) { return side % 3 == 0 ? side + 2 : side - 1; }

static inline uint32_t tum_welded_count(const tum_welded *mesh) { return mesh->corners.count / 3; }
static inline dv3 tum_welded_point(const tum_welded *mesh, uint32_t side) {
    return mesh->vertices.items[mesh->corners.items[side]];
}
// At twice the area's length.
static inline dv3 tum_welded_normal(const tum_welded *mesh, uint32_t triangle) {
    return triangle_normal(tum_welded_point(mesh, 3 * triangle), tum_welded_point(mesh, 3 * triangle + 1),
                           tum_welded_point(mesh, 3 * triangle + 2));
}
// Point `index` of a sequence that covers a triangle evenly.
static inline dv3 tum_welded_spread(const tum_welded *mesh, uint32_t triangle, uint32_t index) {
    return spread_in_triangle(index, tum_welded_point(mesh, 3 * triangle), tum_welded_point(mesh, 3 * triangle + 1),
                              tum_welded_point(mesh, 3 * triangle + 2));
}
// True of exactly one side of each edge.
static inline bool tum_welded_ends_ring(const tum_welded *mesh, uint32_t side) { return mesh->rings[side] <= side; }

// 1 if a side runs from its edge's lower vertex to the higher, else -1.
static inline int tum_welded_way(const tum_welded *mesh, uint32_t side) {
    return mesh->corners.items[side] < mesh->corners.items[side_next(side)] ? 1 : -1;
}

// Lists the distinct vertices that a mesh's triangles use, and returns each one's place there. Release with free().
uint32_t *tum_join_equal_vertices(const tum_shape_def *def, tum_points *distinct, tum_repairs *repairs);
// Joins equal vertices, drops triangles with no area, and closes cracks no wider than rounding.
tum_welded tum_weld(const tum_shape_def *def, tum_repairs *repairs);
// Closes cracks up to `width` wide, and up to `fraction` of the triangles beside them: joins the vertices of open
// edges, and splits open edges at the vertices that lie on them. Returns whether it changed anything.
bool tum_stitch(tum_welded *mesh, double width, double fraction, tum_repairs *repairs);
// Finds `rings` again.
void tum_welded_link(tum_welded *mesh);
// By triangle: whether an earlier one has the same vertices, in either winding. Release with free().
bool *tum_welded_repeats(const tum_welded *mesh);
void tum_welded_free(tum_welded *mesh);

// Returns NULL if no triangle has any area in single precision.
tum_surface *tum_surface_create(const tum_welded *mesh, const bool *repeats);
