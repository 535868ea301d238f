// Keeping the joins inside a surface, a compound or a decomposed mesh from acting as edges.
//
// An element's own nearest normal may be one that the whole shape doesn't have there: a neighbour through the same
// point rises above the contact's plane. Such a contact is turned to a face that is really exposed, or dropped.
#pragma once
#include "core/collision/patch.h"

typedef enum {
    TUM_SEAM_NONE,   // the contact stands
    TUM_SEAM_TURNED, // the gap has a face's normal, with `point` under the other element's nearest point
    TUM_SEAM_HIDDEN, // a neighbour holds the contact
} tum_seam;

// One element of a collider, at the tick's start and at the moment of a contact.
typedef struct {
    const tum_collider *collider;
    const tum_element *start, *now;
} tum_side;

// Judges a gap whose b is `side.now` and whose a is `facing.now`. `hovers` says that it stays well open in the tick.
tum_seam tum_mend_seam(tum_side side, tum_side facing, tum_tolerances tolerances, bool hovers, tum_gap *gap);
