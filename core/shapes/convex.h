// A convex polyhedron: a box, a hull, or one piece of a mesh's solid.
#pragma once
#include "core/base/maths.h"

enum {
    TUM_MAX_CONVEX_VERTICES = 1024,
    TUM_CONVEX_PADDING = 8,         // the columns' length is a multiple of this
    TUM_MAX_SCANNED_VERTICES = 128, // a larger hull's support function climbs its edges instead
};

// Points with dot(normal, point) > offset are outside.
typedef struct {
    v3 normal;
    float offset;
} tum_plane;

// A range of `corners`, anticlockwise from outside. Coplanar triangles are merged, so a face may be any size.
typedef struct {
    uint16_t first, count;
} tum_face;

// One allocation, lists included. Release with free().
typedef struct {
    uint32_t vertex_count, padded_count, face_count, edge_count;
    const float *x, *y, *z; // the vertices again, 32-byte aligned, and padded with copies of vertex 0
    const v3 *vertices;
    const tum_plane *planes; // by face; no vertex is outside one
    const tum_face *faces;
    const uint16_t *corners; // vertex indices
    // The edges at vertex v run from first_edge[v] up to first_edge[v + 1]. Each has its far end, and one of its
    // faces, so that every face at v comes once.
    const uint16_t *first_edge, *edge_vertices, *edge_faces;
    v3 center;          // well inside
    float inner_radius; // from `center` to the nearest face
    float outer_radius; // from `center` to the farthest vertex
} tum_convex;

static inline float tum_plane_distance(tum_plane plane, v3 point) { return v3_dot(plane.normal, point) - plane.offset; }

// The vertex farthest along `direction`, by hill climbing from `start`. Beyond about 100 vertices this beats a scan
// of the columns.
static inline uint32_t tum_convex_support(const tum_convex *convex, v3 direction, uint32_t start) {
    uint32_t best = start;
    uint32_t from;
    float height = v3_dot(convex->vertices[best], direction);
    do {
        from = best;
        for (uint32_t edge = convex->first_edge[from]; edge < convex->first_edge[from + 1]; edge++) {
            float next = v3_dot(convex->vertices[convex->edge_vertices[edge]], direction);
            if (next > height) {
                height = next;
                best = convex->edge_vertices[edge];
            }
        }
    } while (best != from);
    return best;
}
