#include "core/dynamics/boxes.h"
#include "core/dynamics/flight.h"

LANE_INLINE f8 relative(f8 value, const double origin[LANES]) {
    return f8_from(d8_sub(d8_from(value), d8_load(origin)));
}

LANE_INLINE w3 seen_from_center(w3 point, const tum_motion_lanes *motion) {
    return (w3){relative(point.x, motion->x), relative(point.y, motion->y), relative(point.z, motion->z)};
}

static uint32_t survey_bundle(tum_sim *sim, tum_shard *shard, uint32_t bundle) {
    const tum_motion_lanes *motion = &shard->motion[bundle];
    const tum_bounds_lanes *bounds = &shard->bounds[bundle];
    float dt = sim->tick_s;
    wm3 axes = wm3_from_quat(motion->rotation);
    w3 travel = w3_times(w3_add(motion->velocity, w3_times(acceleration_of(sim, shard, bundle), dt / 2)), dt);
    w3 turn = w3_times(wm3_apply(axes, w3_mul(motion->turning, motion->momentum)), dt);
    f8 angle = w3_length(turn), swept = f8_min(angle, f8_splat(2)) * bounds->swing, reach = w3_length(travel) + swept;

    w3 half = wm3_apply(wm3_abs(axes), bounds->extent);
    w3 needed = w3_add(w3_min(w3_add(half, w3_uniform(swept)), w3_uniform(bounds->radius)), w3_uniform(bounds->margin));
    w3 below = w3_sub(w3_sub(w3_min(travel, W3_ZERO), needed), seen_from_center(bounds->low, motion));
    w3 above = w3_sub(seen_from_center(bounds->high, motion), w3_add(w3_max(travel, W3_ZERO), needed));
    mask8 outgrown = f8_less(w3_smallest(w3_min(below, above)), F8_ZERO);
    // A box stretched for a speed that the body has lost. The last term allows for rounding far from the origin.
    f8 ample = 12 * bounds->radius + 2 * reach + 1e-6f * w3_sum(w3_abs(bounds->low));
    uint32_t colliding = shard->sets[bundle].colliding;
    uint32_t escaped = colliding & mask8_bits(outgrown | f8_less(ample, w3_sum(w3_add(below, above))));

    // One that was resting when its support shot away must not be taken for resting when it lands.
    uint32_t moving =
        mask8_bits(f8_less(f8_splat(TUM_SLEEP_M_PER_S * TUM_SLEEP_M_PER_S), w3_length2(motion->velocity)));

    FOR_EACH_LANE(lane, colliding) {
        uint32_t index = shard->body[bundle * LANES + lane];
        tum_body *body = &sim->bodies.items[index];
        body->center = tum_center_in(motion, lane);
        body->rotation = wquat_lane(&motion->rotation, lane);
        body->travel = w3_lane(&travel, lane);
        body->turn = w3_lane(&turn, lane);
        body->reach = body->disturbed ? INFINITY : f_max(reach[lane] + body->overrun, 0);
        body->overrun = 0;
        if (moving >> lane & 1) body->rest_s = 0;
        body->disturbed = body->moved = false;
        if (escaped >> lane & 1) tum_renew_box(sim, index, angle[lane]);
    }
    return escaped;
}

PREFETCHER prefetch_ahead(const tum_sim *sim, uint32_t shard_index, uint32_t bundle) {
    prefetch_motion_after(sim, shard_index, bundle);
    uint32_t first = shard_index * TUM_SHARD_SLOTS + (bundle + 2) * LANES;
    if (first + LANES > sim->awake || !tum_sets_of(sim, first)->colliding) return;
    const tum_shard *shard = tum_shard_of(sim, first);
    UNROLLED for (size_t at = 0; at < sizeof(tum_bounds_lanes); at += TUM_CACHE_LINE)
        __builtin_prefetch((const char *)&shard->bounds[tum_bundle_of(first)] + at);
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        const tum_body *body = &sim->bodies.items[shard->body[first % TUM_SHARD_SLOTS + lane]];
        __builtin_prefetch(&body->center, 1), __builtin_prefetch(&body->traits, 1);
    }
}

void TUM_LANES(tum_survey_shard)(void *context, uint32_t shard_index, uint32_t worker) {
    (void)worker;
    tum_sim *sim = context;
    tum_shard *shard = sim->shards.items[shard_index];
    shard->escaped_count = 0;
    for (uint32_t bundle = 0; bundle < TUM_SHARD_BUNDLES; bundle++) {
        if (shard->sets[bundle].colliding) prefetch_ahead(sim, shard_index, bundle);
        uint32_t escaped = shard->sets[bundle].colliding ? survey_bundle(sim, shard, bundle) : 0;
        shard->escaped[bundle] = (uint8_t)escaped;
        shard->escaped_count += (uint32_t)__builtin_popcount(escaped);
    }
}
