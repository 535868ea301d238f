// Finding the elements of a collider that something may meet during the tick.
#pragma once
#include "core/collision/element.h"

// Put first in a struct that holds the rest of what `visit` needs.
typedef struct tum_search {
    void (*visit)(struct tum_search *search, const tum_element *found);
    float until; // the fraction of the tick that still matters; `visit` may lower it, and ends the search below 0
} tum_search;

// Visits every element of `target` that may come within `margin` of `probe`, in an order fixed by their poses.
void tum_search_elements(const tum_collider *target, const tum_element *probe, float margin, tum_search *search);

typedef struct tum_pair_search {
    void (*visit)(struct tum_pair_search *search, const tum_element *a, const tum_element *b);
    float until;
    uint32_t firsts; // how many elements have been `a`, this one included
} tum_pair_search;

// Likewise, for every pair of elements. It is quickest with the smaller collider as `a`.
void tum_search_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_search *search);

// Whether a pair is better taken in the other order: surfaces second, and otherwise the larger.
static inline bool tum_should_swap(const tum_collider *a, const tum_collider *b) {
    const tum_shape *s = a->shape, *t = b->shape;
    bool a_wide = s->type == TUM_PLANE || s->type == TUM_HEIGHTFIELD || (s->type == TUM_MESH && !a->solid);
    bool b_wide = t->type == TUM_PLANE || t->type == TUM_HEIGHTFIELD || (t->type == TUM_MESH && !b->solid);
    if (a_wide != b_wide) return a_wide;
    return t->type != TUM_PLANE && (s->type == TUM_PLANE || s->outer_radius > t->outer_radius);
}

// As in tum_triangle.
uint32_t tum_facet_active_edges(const tum_facet *facet);
// The triangle with its neighbours, in the shape's frame.
tum_triangle tum_facet_surroundings(const tum_facet *facet);
