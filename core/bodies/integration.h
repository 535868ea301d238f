// What free flight, the broad phase and the solver share in moving a bundle of bodies.
#pragma once
#include "core/bodies/body_store.h"

// From gravity and this tick's forces.
LANE_INLINE w3 acceleration_of(const tum_tick *tick, const tum_shard *shard, uint32_t bundle) {
    w3 gravity = w3_splat(tick->settings.gravity);
    if (!tum_has_forces(&shard->sets[bundle])) return gravity;
    return w3_add(w3_mul(gravity, shard->forces[bundle].gravity_scale), shard->forces[bundle].acceleration);
}

// Scales `a` down in the lanes where `measure`, which is in proportion to it, is longer than `limit`.
LANE_INLINE w3 clamp_by(w3 a, w3 measure, float limit) {
    wmask over = wf_less(wf_splat(limit * limit), w3_length2(measure));
    if (__builtin_expect(!wmask_bits(over), 1)) return a;
    return w3_select(over, w3_scale(a, limit / w3_length(measure)), a);
}

// Zeroes the components of `a` whose `measure` is tiny: decay would take them on into denormals, which are slow.
LANE_INLINE w3 flush_to_zero(w3 a, w3 measure) {
    wf least = wf_splat(1e-12f);
    return (w3){wf_keep(~wf_less(wf_abs(measure.x), least), a.x), wf_keep(~wf_less(wf_abs(measure.y), least), a.y),
                wf_keep(~wf_less(wf_abs(measure.z), least), a.z)};
}
