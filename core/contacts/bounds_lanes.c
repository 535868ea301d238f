// Predicts how each colliding body would move through the tick if nothing touched it:
//     travel = (v + a dt / 2) dt,   turn = w dt.
// Contacts are made for that motion, and the fat AABB must hold it.
#include "core/bodies/integration.h"
#include "core/bodies/sleep.h"
#include "core/contacts/broad_phase.h"

LANE_INLINE wf relative(wf value, const double origin[LANES]) {
    return wf_from(wd_sub(wd_from(value), wd_load(origin)));
}

LANE_INLINE w3 seen_from_center(w3 point, const tum_motion_lanes *motion) {
    return (w3){relative(point.x, motion->x), relative(point.y, motion->y), relative(point.z, motion->z)};
}

// Returns the lanes that need refitting, and adds them to `refits`.
static uint32_t update_bundle(tum_broad_phase *broad, tum_shard *shard, uint32_t bundle, tum_refits *refits) {
    const tum_body_store *bodies = broad->bodies;
    const tum_motion_lanes *motion = &shard->motion[bundle];
    const tum_bounds_lanes *bounds = &shard->bounds[bundle];
    float dt = bodies->tick->dt;
    wm3 axes = wm3_from_quat(motion->rotation);
    w3 acceleration = acceleration_of(bodies->tick, shard, bundle);
    w3 travel = w3_times(w3_add(motion->velocity, w3_times(acceleration, dt / 2)), dt);
    w3 turn = w3_times(wm3_apply(axes, w3_mul(motion->spin_per_momentum, motion->momentum)), dt);
    wf angle = w3_length(turn);
    wf swept = wf_min(angle, wf_splat(2)) * bounds->turn_radius;
    wf motion_bound = w3_length(travel) + swept; // as tum_motion_bound

    // The room that is left on each side of the fat AABB, once the body has been swept through the tick.
    w3 half = wm3_apply(wm3_abs(axes), bounds->extent);
    w3 needed = w3_add(w3_min(w3_add(half, w3_uniform(swept)), w3_uniform(bounds->radius)), w3_uniform(bounds->margin));
    w3 below = w3_sub(w3_sub(w3_min(travel, W3_ZERO), needed), seen_from_center(bounds->low, motion));
    w3 above = w3_sub(seen_from_center(bounds->high, motion), w3_add(w3_max(travel, W3_ZERO), needed));
    wmask too_small = wf_less(w3_smallest(w3_min(below, above)), WF_ZERO);
    // One that was stretched for a speed that the body has lost. The last term allows for rounding far from the origin.
    wf most_room = 12 * bounds->radius + 2 * motion_bound + 1e-6f * w3_sum(w3_abs(bounds->low));
    wmask too_large = wf_less(most_room, w3_sum(w3_add(below, above)));
    uint32_t colliding = shard->sets[bundle].colliding;
    uint32_t refitted = colliding & wmask_bits(too_small | too_large);

    // One that was at rest when its support shot away must not be taken to be at rest when it lands.
    uint32_t moving =
        wmask_bits(wf_less(wf_splat(TUM_SLEEP_M_PER_S * TUM_SLEEP_M_PER_S), w3_length2(motion->velocity)));

    FOR_EACH_LANE(lane, colliding) {
        uint32_t index = shard->body[bundle * LANES + lane];
        tum_body *body = tum_body_at(bodies, index);
        body->center = tum_center_in(motion, lane);
        body->rotation = wquat_lane(&motion->rotation, lane);
        body->travel = w3_lane(&travel, lane);
        body->turn = w3_lane(&turn, lane);
        body->motion_bound = body->motion_changed ? INFINITY : f_max(motion_bound[lane] + body->prediction_error, 0);
        body->prediction_error = 0;
        if (moving >> lane & 1) body->sleep_time = 0;
        body->motion_changed = false;
        body->aabb_changed = false;
    }
    FOR_EACH_LANE(lane, refitted) {
        uint32_t index = shard->body[bundle * LANES + lane];
        __builtin_prefetch(&broad->proxies.items[index], 1);
        __builtin_prefetch(&broad->proxies.items[index].place);
        refits->bodies[refits->count] = index;
        refits->angles[refits->count++] = angle[lane];
    }
    return refitted;
}

PREFETCHER prefetch_ahead(const tum_body_store *bodies, uint32_t shard_index, uint32_t bundle) {
    prefetch_motion_after(bodies, shard_index, bundle);
    uint32_t first = shard_index * TUM_SHARD_SLOTS + (bundle + 2) * LANES;
    if (first + LANES > bodies->awake_count || !tum_sets_of(bodies, first)->colliding) return;
    const tum_shard *shard = tum_shard_of(bodies, first);
    UNROLLED for (size_t at = 0; at < sizeof(tum_bounds_lanes); at += TUM_CACHE_LINE)
        __builtin_prefetch((const char *)&shard->bounds[tum_bundle_of(first)] + at);
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        const tum_body *body = tum_body_at(bodies, shard->body[first % TUM_SHARD_SLOTS + lane]);
        __builtin_prefetch(&body->center, 1);
        __builtin_prefetch(&body->props, 1);
    }
}

void TUM_LANES(tum_update_shard_bounds)(void *context, uint32_t shard_index, uint32_t worker) {
    (void)worker;
    tum_broad_phase *broad = context;
    tum_shard *shard = broad->bodies->shards.items[shard_index];
    tum_refits refits;
    refits.count = 0;
    memset(shard->refitted, 0, sizeof shard->refitted);
    uint32_t slots = u32_min(broad->bodies->awake_count - shard_index * TUM_SHARD_SLOTS, TUM_SHARD_SLOTS);
    for (uint32_t bundle = 0; bundle * LANES < slots; bundle++) {
        if (!shard->sets[bundle].colliding) continue;
        prefetch_ahead(broad->bodies, shard_index, bundle);
        shard->refitted[bundle] = (uint8_t)update_bundle(broad, shard, bundle, &refits);
    }
    shard->refitted_count = refits.count;
    tum_refit_proxies(broad, &refits);
}
