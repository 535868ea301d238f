// The signed distance between two elements, and where it is least.
#pragma once
#include "core/collision/element.h"

enum { TUM_NO_VERTEX = 0xffff };

typedef struct {
    vec normal;                  // unit, from b to a
    float distance;              // negative where they overlap
    vec point;                   // on b's surface; a's is `distance` along the normal
    uint32_t vertex_a, vertex_b; // of the nearest features, or TUM_NO_VERTEX
    uint32_t iterations;         // that finding it took, in steps of GJK; 0 for a closed form
} tum_gap;

// If the distance is over `cutoff`, it may give only a lower bound that is over `cutoff` too. Two planes are taken
// to be infinitely far apart.
void tum_find_gap(const tum_element *a, const tum_element *b, float cutoff, tum_pair_hint *hint, tum_gap *gap);

// The general method behind tum_find_gap, for anything but planes.
void tum_search_gap(const tum_element *a, const tum_element *b, float cutoff, tum_pair_hint *hint, tum_gap *gap);

// A hint that starts that search from a vertex of each.
tum_pair_hint tum_hint_from_vertices(uint32_t vertex_a, uint32_t vertex_b);

// From a point to an element: `point` is the nearest of its surface, and the normal points out of it.
static inline tum_gap tum_point_gap(vec point, const tum_element *e, float cutoff) {
    tum_element probe = tum_ball_element(point, 0);
    tum_gap gap;
    tum_find_gap(&probe, e, cutoff, &(tum_pair_hint){0}, &gap);
    return gap;
}

static inline void tum_flip_gap(tum_gap *gap) {
    *gap = (tum_gap){-gap->normal,  gap->distance, gap->point + gap->normal * gap->distance,
                     gap->vertex_b, gap->vertex_a, gap->iterations};
}
