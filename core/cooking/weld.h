// A mesh's triangles joined up along their edges.
#pragma once
#include "core/shapes/polytope.h"

// Half-edge 3t + e is the edge of triangle t from its corner e to the next.
typedef struct {
    tum_points vertices;
    tum_indices corners; // by half-edge: the vertex it starts at
    uint32_t *radial;    // by half-edge: the next on the same edge, in a rising cycle; itself on a boundary
    dbox bounds;
    TUM_ARRAY(uint8_t) materials; // by triangle, or empty. Only welding and stitching keep it in step.
} tum_welded_mesh;

static inline uint32_t half_edge_next(uint32_t half_edge) { return half_edge % 3 == 2 ? half_edge - 2 : half_edge + 1; }
static inline uint32_t half_edge_previous(uint32_t half_edge) {
    return half_edge % 3 == 0 ? half_edge + 2 : half_edge - 1;
}

static inline uint32_t tum_welded_count(const tum_welded_mesh *mesh) { return mesh->corners.count / 3; }
static inline dv3 tum_welded_point(const tum_welded_mesh *mesh, uint32_t half_edge) {
    return mesh->vertices.items[mesh->corners.items[half_edge]];
}
// Its length is twice the triangle's area.
static inline dv3 tum_welded_normal(const tum_welded_mesh *mesh, uint32_t triangle) {
    return triangle_normal(tum_welded_point(mesh, 3 * triangle), tum_welded_point(mesh, 3 * triangle + 1),
                           tum_welded_point(mesh, 3 * triangle + 2));
}
// Point `index` of a sequence that covers a triangle evenly.
static inline dv3 tum_welded_sample(const tum_welded_mesh *mesh, uint32_t triangle, uint32_t index) {
    return sample_triangle(index, tum_welded_point(mesh, 3 * triangle), tum_welded_point(mesh, 3 * triangle + 1),
                           tum_welded_point(mesh, 3 * triangle + 2));
}
// True of exactly one half-edge of each edge.
static inline bool tum_welded_is_last_radial(const tum_welded_mesh *mesh, uint32_t half_edge) {
    return mesh->radial[half_edge] <= half_edge;
}

// 1 if a half-edge runs from its edge's lower vertex to the higher, else -1.
static inline int tum_welded_direction(const tum_welded_mesh *mesh, uint32_t half_edge) {
    return mesh->corners.items[half_edge] < mesh->corners.items[half_edge_next(half_edge)] ? 1 : -1;
}

// Lists the distinct vertices that a mesh's triangles use, and returns each one's place there. Release with free().
uint32_t *tum_join_equal_vertices(const tum_shape_def *def, tum_points *distinct, tum_repairs *repairs);
// Joins equal vertices, drops triangles with no area, and closes cracks no wider than rounding.
tum_welded_mesh tum_weld(const tum_shape_def *def, tum_repairs *repairs);
// Closes cracks up to `width` wide, and up to `fraction` of the triangles beside them: joins the vertices of open
// edges, and splits open edges at the vertices that lie on them. Returns whether it changed anything.
bool tum_stitch(tum_welded_mesh *mesh, double width, double fraction, tum_repairs *repairs);
// Finds `radial` again.
void tum_welded_link(tum_welded_mesh *mesh);
// By triangle: whether an earlier one has the same vertices, in either winding. Release with free().
bool *tum_welded_duplicates(const tum_welded_mesh *mesh);
void tum_welded_free(tum_welded_mesh *mesh);

// Returns NULL if no triangle has any area in single precision. If the mesh has materials, `*materials` gets them in
// the surface's order; release that with free().
tum_surface *tum_surface_create(const tum_welded_mesh *mesh, const bool *duplicates, uint8_t **materials);
