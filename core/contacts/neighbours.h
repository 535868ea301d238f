// The static and kinematic bodies around the one that a dynamic body meets, for hiding the seams between them.
#pragma once
#include "core/contacts/pairs.h"

typedef struct {
    tum_neighbours neighbours;
    const tum_pair_store *pairs;
    const tum_pair *pair;
} tum_pair_neighbours;

// False if `a` stays over one face of `b` all through the step, farther than `margin` from its edges.
bool tum_may_reach_edges(const tum_body *a, const tum_body *b, float margin);

// False if no seam can bear on the pair in this step, as for most pairs.
static inline bool tum_may_meet_seam(const tum_pair_store *pairs, const tum_pair *pair, float margin) {
    return pair->with_scenery && pairs->scenery_counts.items[pair->body[0]] > 1 &&
           tum_may_reach_edges(tum_pair_body(pairs, pair, 0), tum_pair_body(pairs, pair, 1), margin);
}

// The neighbours of the pair's second body that its first can collide with. Their colliders, and the boxes that they
// are searched by, are relative to the first body's centre. For the narrow phase, while the trees are settled.
tum_pair_neighbours tum_neighbours_of(const tum_pair_store *pairs, const tum_pair *pair);
// Whether the second body touches such a neighbour near the first, and either of them is awake.
bool tum_has_moving_seam(const tum_pair_store *pairs, const tum_pair *pair);
