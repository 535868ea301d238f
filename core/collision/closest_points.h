// The signed distance between two subshapes, with their closest points. For an overlap, those are the deepest points,
// and the distance is minus the penetration depth.
#pragma once
#include "core/collision/subshape.h"

enum { TUM_NO_VERTEX = 0xffff };

typedef struct {
    vec normal;                  // unit, from b to a
    float distance;              // negative where they overlap
    vec point;                   // on b's surface; a's is `distance` along the normal
    uint32_t vertex_a, vertex_b; // of the closest features, or TUM_NO_VERTEX
    uint32_t iterations;         // the cost of finding it, in steps of GJK; 0 for a closed form
} tum_closest_points;

// If the distance is over `cutoff`, it may give only a lower bound that is over `cutoff` too. Two planes are taken
// to be infinitely far apart. `hint` caches GJK's simplex.
void tum_find_closest_points(const tum_subshape *a, const tum_subshape *b, float cutoff, tum_pair_hint *hint,
                             tum_closest_points *closest);

// The general method behind that, for anything but planes: GJK, and then EPA if the cores overlap.
void tum_gjk(const tum_subshape *a, const tum_subshape *b, float cutoff, tum_pair_hint *hint,
             tum_closest_points *closest);

// A hint that starts GJK from a vertex of a, and three vertices of b.
tum_pair_hint tum_hint_from_triangle(uint32_t vertex_a, const uint32_t corners[3]);

// From a point to a subshape: `point` is the nearest of its surface, and the normal points out of it.
static inline tum_closest_points tum_closest_to_point(vec point, const tum_subshape *s, float cutoff) {
    tum_subshape probe = tum_sphere_subshape(point, 0);
    tum_closest_points closest;
    tum_find_closest_points(&probe, s, cutoff, &(tum_pair_hint){0}, &closest);
    return closest;
}

static inline vec tum_point_on_a(const tum_closest_points *closest) {
    return closest->point + closest->normal * closest->distance;
}

// Exchanges the roles of a and b.
static inline void tum_flip_closest_points(tum_closest_points *closest) {
    *closest = (tum_closest_points){.normal = -closest->normal,
                                    .distance = closest->distance,
                                    .point = tum_point_on_a(closest),
                                    .vertex_a = closest->vertex_b,
                                    .vertex_b = closest->vertex_a,
                                    .iterations = closest->iterations};
}
