// Removing ghost collisions with the internal edges of a mesh, a height field, a compound or a decomposed mesh, and
// with the seams between a collider and its neighbours.
//
// The normal between two subshapes may be one that the whole shape doesn't have at that point, because a neighbouring
// subshape passes through the point and rises above the contact's plane. Such a contact gets the normal of a face that
// is exposed there, or is discarded.
#pragma once
#include "core/collision/closest_points.h"
#include "core/collision/patch.h"

typedef enum {
    TUM_CONTACT_KEPT,
    TUM_CONTACT_REORIENTED, // it has a face's normal now, with `point` under the other subshape's closest point
    TUM_CONTACT_DISCARDED,  // a neighbour makes the contact instead
} tum_edge_fix;

// One of the two subshapes in a contact.
typedef struct {
    const tum_collider *collider;
    const tum_subshape *start; // at the start of the tick
    const tum_subshape *now;   // at the time of the contact
} tum_contact_side;

// Measures the other's closest point from the supporting plane of `s` with a new normal. `s` is the b of `closest`.
void tum_reorient(const tum_subshape *s, const tum_subshape *other, vec normal, tum_closest_points *closest);

// Checks a contact against the internal edges of `side`, which is the b of `closest`. `stays_clear` says that the two
// don't come near to touching in the tick.
tum_edge_fix tum_fix_internal_edge(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                                   bool stays_clear, tum_closest_points *closest);
// The same against the seams of `side`, whose collider has neighbours.
tum_edge_fix tum_fix_seam(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                          tum_closest_points *closest);
// Whether a neighbour of the side's collider hides a point of its surface, which has this normal.
bool tum_is_hidden_at_seam(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances, vec point,
                           vec normal);
