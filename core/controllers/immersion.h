// How much of a body is in fluids.
#pragma once
#include "core/contacts/pairs.h"
#include "core/shapes/soup.h"

typedef struct {
    double mass;    // kg of fluid that it displaces; if this is 0, so is the rest
    v3 arm;         // from its centre of mass to the centre of that
    float share;    // of its volume
    float drag;     // per s: the fluids', weighted by mass
    v3 flow;        // m/s: likewise, with their own bodies' motion
    double surface; // kg/m: about how fast `mass` changes as it rises or sinks
    v3 extent; // half lengths of a box round the wet part, in its principal frame; 0 for a ball, which rolls freely
} tum_immersion;

// Zero is an empty one.
typedef struct {
    TUM_ARRAY(const tum_body *) fluids;
    tum_soup dry; // what is left of the body for the fluids that come later
    tum_soup_clipper clipper;
} tum_immersion_scratch;

// Of a body that has mass, as it and the fluids will be after `ahead` seconds at their present speeds. The fluids are
// those that it has pairs with. Where two overlap, the denser fills the space. Safe from many threads at once, each
// with its own `scratch`.
tum_immersion tum_measure_immersion(const tum_pair_store *pairs, uint32_t index, float ahead,
                                    tum_immersion_scratch *scratch);
void tum_immersion_scratch_free(tum_immersion_scratch *scratch);
