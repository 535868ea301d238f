// Where the joints of a bundle of any width are anchored, as the tick begins.
#pragma once
#include "core/solver/constraint_bundle.h"

struct tum_body_store;

// TUM_IMMOVABLE is at the origin and unturned, so on a side where it stands in, anchor and frame are given in the
// world.
static inline bool tum_is_immovable(const tum_bundle_header *header, uint32_t lane, int side) {
    return tum_bodies_of(header, side)[lane] == &TUM_IMMOVABLE;
}

// For each lane in use: what a's arm starts from, less what b's does. That is its centre, or if it is immovable its
// anchor. `stores` has each lane's bodies, and `offsets` is a w3 of the bundle's width.
void tum_find_start_offsets(const struct tum_body_store *const *stores, const tum_bundle_header *header,
                            float *offsets);
