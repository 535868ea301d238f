// The mid phase: finding the subshapes of a collider that something may meet during the tick.
#pragma once
#include "core/collision/subshape.h"

#define TUM_STOP (-1.0f) // as a visitor's `max_fraction`

// Put first in a struct that holds the rest of what `visit` needs.
typedef struct tum_subshape_visitor {
    void (*visit)(struct tum_subshape_visitor *visitor, const tum_subshape *found);
    float max_fraction; // how much of the tick still matters; `visit` may lower it, and ends the traversal below 0
} tum_subshape_visitor;

// Visits every subshape of `target` that may come within `margin` of `probe`, in an order fixed by their poses.
void tum_visit_subshapes(const tum_collider *target, const tum_subshape *probe, float margin,
                         tum_subshape_visitor *visitor);

typedef struct tum_pair_visitor {
    void (*visit)(struct tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b);
    float max_fraction;
    uint32_t a_serial; // starts at 0, and rises whenever `a` is another subshape, so that `visit` can cache by it
} tum_pair_visitor;

// Likewise, for every pair of subshapes. It is quickest in the order that tum_should_swap gives.
void tum_visit_subshape_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_visitor *visitor);

// A plane, a height field, or a mesh as its triangles.
static inline bool tum_is_surface(const tum_collider *collider) {
    tum_shape_type type = collider->shape->type;
    return TUM_SHAPE_KINDS[type].static_only || (type == TUM_MESH && !collider->solid);
}

// Whether a pair is better taken in the other order. A surface goes second, a plane above all, or else the larger.
static inline bool tum_should_swap(const tum_collider *a, const tum_collider *b) {
    if (tum_is_surface(a) != tum_is_surface(b)) return tum_is_surface(a);
    if (b->shape->type == TUM_PLANE) return false;
    return a->shape->type == TUM_PLANE || a->shape->outer_radius > b->shape->outer_radius;
}

static inline mat tum_piece_inverse_axes(const tum_piece *piece) {
    return (mat){piece->rows[0], piece->rows[1], piece->rows[2]};
}
