// Free flight: a whole tick for each awake body that the solver didn't move.
#pragma once
#include "core/dynamics/sim.h"

#define TUM_SLEEP_AFTER_S 0.5f
#define TUM_SLEEP_M_PER_S 0.02f

void tum_fly(tum_sim *sim);
TUM_KERNEL(void, tum_fly_shard, void *context, uint32_t shard_index, uint32_t worker);

// For a loop over the shards. The processor's own prefetching starts afresh at each page, and too late.
PREFETCHER prefetch_motion_after(const tum_sim *sim, uint32_t shard_index, uint32_t bundle) {
    enum { BUNDLES_AHEAD = 4 };
    uint32_t slot = shard_index * TUM_SHARD_SLOTS + (bundle + BUNDLES_AHEAD) * LANES;
    if (slot >= sim->awake) return;
    UNROLLED for (size_t at = 0; at < sizeof(tum_motion_lanes); at += TUM_CACHE_LINE)
        __builtin_prefetch((const char *)tum_motion_of(sim, slot) + at);
    __builtin_prefetch(tum_sets_of(sim, slot));
}

LANE_INLINE bool is_driven(const tum_lane_sets *sets) { return sets->special | sets->pushed; }

LANE_INLINE w3 acceleration_of(const tum_sim *sim, const tum_shard *shard, uint32_t bundle) {
    w3 gravity = w3_splat(sim->settings.gravity);
    if (!is_driven(&shard->sets[bundle])) return gravity;
    return w3_add(w3_mul(gravity, shard->drive[bundle].gravity_scale), shard->drive[bundle].acceleration);
}

// Over a time t with x = damping * t, v' = kept * v + gained * a t. `kept` is exp(-x) to third order.
typedef struct {
    f8 kept, gained;
} damping;

LANE_INLINE damping damping_over(f8 x) {
    f8 series = 1 + x * (0.5f + x * (1.0f / 6)), kept = 1 / (1 + x * series);
    return (damping){kept, kept * series};
}

// Scales `a` down in the lanes where `measure`, which is in proportion to it, is longer than `limit`.
LANE_INLINE w3 held_within(w3 a, w3 measure, float limit) {
    mask8 over = f8_less(f8_splat(limit * limit), w3_length2(measure));
    if (__builtin_expect(!mask8_bits(over), 1)) return a;
    return w3_select(over, w3_scale(a, limit / w3_length(measure)), a);
}

// Values this small are decay that would go on into denormals, which are slow.
LANE_INLINE w3 flushed(w3 a, w3 measure) {
    f8 least = f8_splat(1e-12f);
    return (w3){f8_keep(~f8_less(f8_abs(measure.x), least), a.x), f8_keep(~f8_less(f8_abs(measure.y), least), a.y),
                f8_keep(~f8_less(f8_abs(measure.z), least), a.z)};
}
