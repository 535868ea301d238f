// What GJK and EPA share: simplices in the Minkowski difference A - B of two cores. That set contains the origin if
// they overlap. Otherwise its closest point to the origin is the shortest vector from B to A. The arithmetic is in
// doubles, as thin simplices are common.
#pragma once
#include "core/collision/closest_points.h"

// A point of A - B.
typedef struct {
    dv3 point;
    vec on_b;                    // the point of B that it came from
    uint16_t vertex_a, vertex_b; // as tum_support numbers them
} tum_simplex_vertex;

typedef struct {
    tum_simplex_vertex vertices[4];
    double weights[4]; // the barycentric coordinates of its closest point to the origin
    uint32_t count;
    uint32_t iterations; // so far, in steps of GJK
} tum_simplex;

static inline tum_simplex_vertex tum_make_simplex_vertex(vec on_a, vec on_b, uint32_t vertex_a, uint32_t vertex_b) {
    assert(vertex_a < TUM_MAX_CONVEX_VERTICES && vertex_b < TUM_MAX_CONVEX_VERTICES);
    return (tum_simplex_vertex){.point = dv3_sub(vec_widen(on_a), vec_widen(on_b)),
                                .on_b = on_b,
                                .vertex_a = (uint16_t)vertex_a,
                                .vertex_b = (uint16_t)vertex_b};
}

// The support point of A - B against `direction`: support_A(-direction) - support_B(direction). A large hull is
// climbed from the vertex in `start`.
TUM_FORCE_INLINE tum_simplex_vertex tum_minkowski_support(const tum_subshape *a, const tum_subshape *b, dv3 direction,
                                                          const tum_simplex_vertex *start) {
    uint32_t vertex_a = start->vertex_a;
    uint32_t vertex_b = start->vertex_b;
    vec on_a = tum_support(a, -vec_narrow(direction), &vertex_a);
    vec on_b = tum_support(b, vec_narrow(direction), &vertex_b);
    return tum_make_simplex_vertex(on_a, on_b, vertex_a, vertex_b);
}

// Not of unit length.
static inline dv3 tum_triangle_normal(dv3 p, dv3 q, dv3 r) { return dv3_cross(dv3_sub(q, p), dv3_sub(r, p)); }

// The normal of the triangle of a simplex's first three vertices.
static inline dv3 tum_simplex_normal(const tum_simplex *s) {
    assert(s->count >= 3);
    return tum_triangle_normal(s->vertices[0].point, s->vertices[1].point, s->vertices[2].point);
}

// Six times a tetrahedron's signed volume: positive if the last vertex is in front of the first three.
static inline double tum_simplex_volume(const tum_simplex *s) {
    assert(s->count == 4);
    return dv3_dot(tum_simplex_normal(s), dv3_sub(s->vertices[3].point, s->vertices[0].point));
}

// The barycentric coordinates of the origin's projection on a triangle, times n . n, where n is tum_triangle_normal:
//     w_q = -(n x p) . (r - p),  w_r = (n x p) . (q - p),  w_p = n . n - w_q - w_r
static inline void tum_triangle_weights(dv3 p, dv3 q, dv3 r, dv3 normal, double weights[3]) {
    dv3 n_cross_p = dv3_cross(normal, p);
    weights[1] = -dv3_dot(n_cross_p, dv3_sub(r, p));
    weights[2] = dv3_dot(n_cross_p, dv3_sub(q, p));
    weights[0] = dv3_dot(normal, normal) - weights[1] - weights[2];
}

// From a simplex that contains or touches the origin, finds the penetration depth to within `tolerance`, and returns
// minus that. Sets `normal`, which is a guess on entry, and leaves in `simplex` the closest face of A - B.
double tum_epa(const tum_subshape *a, const tum_subshape *b, double tolerance, tum_simplex *simplex, dv3 *normal);
