// What manifolds.c shares with the kernel that does its work for eight pairs at once.
#pragma once
#include "core/base/lanes.h"
#include "core/contacts/pairs.h"

static const float TUM_CACHE_ERROR_ALLOWED = 0.1f; // as a share of the margin
static const float TUM_SAME_NORMAL = 0.8f;         // the least cosine at which forces carry over

// The lanes whose pairs are left as they were, but for their hints: see tum_manifold_bundle.
typedef struct {
    uint32_t unsupported, crossing;
} tum_lanes_left;

// For pairs with no contacts. Sets their slack by their bounding spheres, and returns the lanes in which those meet.
TUM_KERNEL(uint32_t, tum_cull_pair_bundle, const tum_pair_store *pairs, tum_pair *const bundle[LANES]);

// Each pair has at most one contact, and shapes that fit in a lane. Those outside `lanes` repeat one of the others.
TUM_KERNEL(tum_lanes_left, tum_update_manifold_bundle, const tum_pair_store *pairs, tum_pair *const bundle[LANES],
           uint32_t lanes, bool may_advance, uint32_t worker);

static inline void tum_drop_contacts(const tum_pair_store *pairs, tum_pair *pair, uint32_t worker) {
    if (pair->contacts) tum_free_contacts(pairs->contact_pool, pair->contacts, worker);
    pair->contacts = NULL;
    pair->contact_count = 0;
}
