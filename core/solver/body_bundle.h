// Moving fields between a tum_body_bundle's eight solver bodies and lanes.
#pragma once
#include "core/solver/solver_body.h"

// Eight addresses, as wf_gather takes them.
typedef struct {
    void *of[LANES];
} lane_addresses;

LANE_INLINE lane_addresses addresses_of_bodies(const tum_body_bundle *bundle) {
    lane_addresses bodies;
    UNROLLED for (int lane = 0; lane < LANES; lane++) bodies.of[lane] = bundle->bodies + lane;
    return bodies;
}

// Each is laid out as the start of a solver body is.
LANE_INLINE lane_addresses addresses_of_previous(const tum_body_bundle *bundle) {
    lane_addresses previous;
    UNROLLED for (int lane = 0; lane < LANES; lane++) previous.of[lane] = (void *)&bundle->previous[lane];
    return previous;
}

LANE_INLINE wf4 gather_field(const tum_body_bundle *bundle, size_t offset) {
    lane_addresses bodies = addresses_of_bodies(bundle);
    return wf_gather(bodies.of, offset);
}

LANE_INLINE void scatter_field(const tum_body_bundle *bundle, size_t offset, wf4 field) {
    lane_addresses bodies = addresses_of_bodies(bundle);
    wf_scatter(bodies.of, offset, field);
}

LANE_INLINE w3 previous_spin_of(const tum_body_bundle *bundle) {
    lane_addresses previous = addresses_of_previous(bundle);
    return w3_of(wf_gather(previous.of, BODY(spin)));
}

// `store` is the batch's.
LANE_INLINE const tum_body_store *store_of_lane(const tum_body_store *store, const tum_body_bundle *bundle,
                                                uint32_t lane) {
    return bundle->homes ? bundle->homes[lane].pairs->bodies : store;
}

// Bodies come to the solver from all over their shards, so each bundle's are fetched while the last is worked on.
PREFETCHER prefetch_from_shards(const tum_body_store *store, const tum_body_bundle *bundle) {
    if (bundle->homes) return;
    for (uint32_t lane = 0; lane < bundle->count; lane++) {
        uint32_t slot = bundle->slots[lane];
        const tum_body *body = tum_body_in_slot(store, slot);
        __builtin_prefetch(&body->props, 1);
        if (tum_sets_of(store, slot)->colliding) __builtin_prefetch(&body->travel, 1);
        if (lane && slot / LANES == bundle->slots[lane - 1] / LANES) continue;
        for (size_t at = 0; at < offsetof(tum_motion_lanes, spin_per_momentum) + sizeof(wf); at += TUM_CACHE_LINE)
            __builtin_prefetch((char *)tum_motion_of(store, slot) + at, 1);
    }
}
