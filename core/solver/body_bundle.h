// Eight solver bodies together, and moving their fields to lanes and back.
#pragma once
#include "core/contacts/pairs.h"
#include "core/solver/effort.h"

// Where a solver body comes from, and goes back to.
typedef struct {
    const tum_pair_store *pairs;
    tum_node *node;
} tum_body_home;

// Eight solver bodies, with the rest of their state, which no constraint reads.
typedef struct {
    _Alignas(64) tum_solver_body *bodies; // the first of eight
    const tum_body_home *homes;           // by lane, if they are of several worlds; otherwise NULL
    uint32_t slots[LANES];
    uint32_t count;         // lanes in use
    uint32_t fixed_inertia; // lanes whose inertia in the world doesn't turn with them: locked or kinematic
    bool isotropic;         // all are, and none has a fixed inertia, so none has a gyroscopic term
    bool damped;
    bool rotates;       // at every substep, and not once a tick
    wf previous[LANES]; // each body's first eight floats, its velocities, as the last substep left them
    wquat start_rotation, rotation;
    // If it `rotates`: its turn since the tick began, kept apart so that a substep's is not rounded away. That is in
    // the world's axes if the bundle is isotropic, and otherwise in the body's.
    wquat turned;
    w3 lost_spin;     // likewise: what rounding took from the change that warm starting repeats (Kahan, 1965)
    w3 substeps_turn; // likewise: its `turn` as the last substep left it
    w3 momentum, spin_per_momentum;
    wf mobility;                  // one over its mass scale
    wf linear_kept, angular_kept; // the share of velocity that a substep's damping leaves
} tum_body_bundle;

// From the shards, with the first substep's gravity and forces already added. `nodes` are theirs, or NULL
// for kinematic bodies. Here and in storing, a bundle's `homes` take the place of the store and the nodes.
TUM_KERNEL(void, tum_load_bodies, const tum_body_store *store, tum_body_bundle *bundles, uint32_t count,
           const tum_node *nodes, const tum_step_context *step);
// Ends a substep: moves them, and unless it is the last, warm starts the next.
TUM_KERNEL(void, tum_integrate_bodies, tum_body_bundle *bundles, uint32_t count, const tum_step_context *step,
           bool last);
// Back to the shards, with a sweep of the fast ones. `nodes` are theirs, and get the outcomes.
TUM_KERNEL(void, tum_store_bodies, const tum_pair_store *pairs, const tum_body_bundle *bundles, uint32_t count,
           tum_node *nodes, const tum_step_context *step);

// Tells a body's bundle of a change that was made to its velocities, which warm starting is not to repeat.
static inline void tum_note_kick(tum_body_bundle *bundle, uint32_t lane, v3 velocity, v3 spin) {
    bundle->previous[lane] += (wf){velocity.x, velocity.y, velocity.z, 0, spin.x, spin.y, spin.z, 0};
    if (!bundle->rotates || bundle->isotropic) return;
    v3 local = quat_unrotate(wquat_lane(&bundle->rotation, lane), spin);
    v3 per_momentum = w3_lane(&bundle->spin_per_momentum, lane);
    v3 gained = {local.x / per_momentum.x, local.y / per_momentum.y, local.z / per_momentum.z};
    w3_set_lane(&bundle->momentum, lane, v3_add(w3_lane(&bundle->momentum, lane), gained));
}

// ---- For the kernels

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
