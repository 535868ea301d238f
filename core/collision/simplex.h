// Simplices in the set of differences a - b between two cores. That set holds the origin where they overlap, and its
// nearest point to the origin gives their gap. The arithmetic is in doubles, as thin simplices are common.
#pragma once
#include "core/collision/gap.h"

typedef struct {
    dv3 at;
    vec on_b;
    uint16_t vertex_a, vertex_b;
} tum_difference;

typedef struct {
    tum_difference corners[4];
    double weights[4]; // of its nearest point to the origin
    uint32_t count;
    uint32_t iterations; // so far, in steps of GJK
} tum_simplex;

static inline tum_difference tum_make_difference(vec on_a, vec on_b, uint32_t vertex_a, uint32_t vertex_b) {
    return (tum_difference){dv3_sub(vec_widen(on_a), vec_widen(on_b)), on_b, (uint16_t)vertex_a, (uint16_t)vertex_b};
}

// The difference that is least along `normal`. A search of a large hull starts from `near`.
static inline tum_difference tum_least_difference(const tum_element *a, const tum_element *b, dv3 normal,
                                                  const tum_difference *near) {
    uint32_t vertex_a = near->vertex_a, vertex_b = near->vertex_b;
    vec on_a = tum_support(a, -vec_narrow(normal), &vertex_a), on_b = tum_support(b, vec_narrow(normal), &vertex_b);
    return tum_make_difference(on_a, on_b, vertex_a, vertex_b);
}

// Not of unit length.
static inline dv3 tum_triangle_normal(dv3 p, dv3 q, dv3 r) { return dv3_cross(dv3_sub(q, p), dv3_sub(r, p)); }

// The weights, scaled by normal . normal, of the origin's projection on a triangle.
static inline void tum_triangle_weights(dv3 p, dv3 q, dv3 r, dv3 normal, double weights[3]) {
    dv3 lever = dv3_cross(normal, p);
    weights[1] = -dv3_dot(lever, dv3_sub(r, p));
    weights[2] = dv3_dot(lever, dv3_sub(q, p));
    weights[0] = dv3_dot(normal, normal) - weights[1] - weights[2];
}

// From a simplex that holds or touches the origin, finds the shortest way out to within `tolerance`. Returns minus
// its length, sets `normal` (a guess on entry), and leaves in `simplex` the nearest part of the boundary.
double tum_find_depth(const tum_element *a, const tum_element *b, double tolerance, tum_simplex *simplex, dv3 *normal);
