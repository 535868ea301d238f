// A mesh as a two-sided surface of triangles, for static and kinematic bodies.
#pragma once
#include "core/shapes/bvh.h"

// A triangle with what lies beyond its edges. Its front is the side from which the corners run anticlockwise;
// neighbours need not agree on that. Edge e runs from corner e to corner (e + 1) % 3.
typedef struct {
    v3 corners[3];
    // The far corner of the triangle across each edge. For an open edge it is this triangle's own far corner, as
    // though the surface folded right back.
    v3 wings[3];
    // Bit e: edge e is active, that is convex, seen from the front. Bit 3 + e: seen from the back. An open edge is
    // both. An edge that is flat or concave from one side can't be touched from there, except as part of a face.
    uint32_t active_edges;
} tum_triangle;

enum { TUM_ACTIVE_FRONT = 1, TUM_ACTIVE_BACK = 8 }; // shift left by the edge

// The sine of the least bend that makes an edge active.
#define TUM_ACTIVE_SINE 1e-3f

// TUM_ACTIVE_FRONT, TUM_ACTIVE_BACK or 0 for the edge from `a` to `b` of a triangle with this normal, of any length.
static inline uint32_t tum_edge_active_sides(v3 a, v3 b, v3 normal, v3 wing) {
    v3 unit = v3_normalize_or(normal, (v3){0, 0, 0});
    v3 along = v3_normalize_or(v3_sub(b, a), (v3){0, 0, 0});
    v3 reach = v3_sub(wing, a);
    float rise = v3_dot(reach, unit);
    float out = v3_dot(reach, v3_cross(along, unit));
    if (fabsf(rise) > TUM_ACTIVE_SINE * fabsf(out)) return rise < 0 ? TUM_ACTIVE_FRONT : TUM_ACTIVE_BACK;
    return out > 0 ? 0 : TUM_ACTIVE_FRONT | TUM_ACTIVE_BACK;
}

typedef struct {
    uint32_t vertex_count, triangle_count;
    v3 *vertices;           // welded
    uint32_t (*corners)[3]; // by triangle, in the tree's order; none is degenerate or repeated
    uint32_t (*wings)[3];
    uint8_t *active_edges;
    tum_bvh bvh;
    bool borrows_triangles; // it is a scaled copy, whose `corners` and `wings` are the original's
} tum_surface;

static inline void tum_surface_corners(const tum_surface *surface, uint32_t triangle, v3 corners[3]) {
    for (int k = 0; k < 3; k++) corners[k] = surface->vertices[surface->corners[triangle][k]];
}

static inline tum_triangle tum_surface_triangle(const tum_surface *surface, uint32_t triangle) {
    tum_triangle out;
    tum_surface_corners(surface, triangle, out.corners);
    for (int k = 0; k < 3; k++) out.wings[k] = surface->vertices[surface->wings[triangle][k]];
    out.active_edges = surface->active_edges[triangle];
    return out;
}

void tum_surface_destroy(tum_surface *surface);
