#include "core/dynamics/flight.h"
#include "core/dynamics/turning.h"

// Half of the tick's torque and damping comes before the free turn, and half after.
LANE_INLINE w3 half_kick(w3 momentum, wquat rotation, w3 turning, const tum_drive_lanes *drive, float dt) {
    damping fade = damping_over(drive->angular_damping * (dt / 2));
    momentum =
        w3_add_scaled(w3_scale(momentum, fade.kept), wquat_unrotate(rotation, drive->torque), fade.gained * (dt / 2));
    w3 spin = w3_mul(turning, momentum);
    return held_within(flushed(momentum, spin), spin, TUM_MAX_SPIN);
}

static void keep_still_bodies(tum_sim *sim, tum_shard *shard, uint32_t bundle, uint32_t still) {
    FOR_EACH_LANE(lane, still) {
        tum_body *body = &sim->bodies.items[shard->body[bundle * LANES + lane]];
        body->rest_s += sim->tick_s;
        if (body->rest_s < TUM_SLEEP_AFTER_S) continue;
        shard->sets[bundle].drowsy |= (uint8_t)(1u << lane);
        atomic_store_explicit(&sim->unsettled, true, memory_order_relaxed);
    }
}

LANE_INLINE void fly_bundle(tum_sim *sim, tum_shard *shard, uint32_t bundle, uint32_t flying, bool driven) {
    tum_motion_lanes *motion = &shard->motion[bundle];
    const tum_drive_lanes *drive = driven ? &shard->drive[bundle] : NULL;
    float dt = sim->tick_s;
    w3 gain = w3_times(driven ? acceleration_of(sim, shard, bundle) : w3_splat(sim->settings.gravity), dt);
    w3 velocity = motion->velocity, momentum = motion->momentum;
    wquat rotation = motion->rotation;
    if (driven) {
        damping fade = damping_over(drive->linear_damping * dt);
        velocity = w3_add_scaled(w3_scale(velocity, fade.kept), gain, fade.gained);
        velocity = flushed(velocity, velocity);
        momentum = half_kick(momentum, rotation, motion->turning, drive, dt);
    } else {
        velocity = w3_add(velocity, gain);
    }
    velocity = held_within(velocity, velocity, TUM_MAX_SPEED);
    w3 travel = w3_times(w3_add(motion->velocity, velocity), dt / 2);
    d8 x = d8_add(d8_load(motion->x), d8_from(travel.x)), y = d8_add(d8_load(motion->y), d8_from(travel.y)),
       z = d8_add(d8_load(motion->z), d8_from(travel.z));
    w3 where = w3_abs((w3){f8_from(x), f8_from(y), f8_from(z)});

    turn_freely(&rotation, &momentum, motion->turning, dt);
    if (driven) momentum = half_kick(momentum, rotation, motion->turning, drive, dt);

    // NaN fails this too.
    f8 activity = w3_sum(w3_abs(travel)) + w3_sum(w3_abs(momentum));
    uint32_t sound = mask8_bits(f8_at_most(w3_largest(where), f8_splat(TUM_MAX_COORDINATE)) &
                                f8_less(activity + rotation.w, f8_splat(INFINITY)));
    if (__builtin_expect((flying & sound) == ALL_LANES, 1)) {
        d8_store(motion->x, x), d8_store(motion->y, y), d8_store(motion->z, z);
        motion->rotation = rotation, motion->velocity = velocity, motion->momentum = momentum;
    } else {
        mask8 moving = mask8_from_bits(flying & sound);
        FOR_EACH_LANE(lane, flying & sound)
        tum_set_center(motion, lane, dv3_offset(tum_center_in(motion, lane), w3_lane(&travel, lane)));
        motion->rotation = wquat_select(moving, rotation, motion->rotation);
        motion->velocity = w3_select(moving, velocity, motion->velocity);
        motion->momentum = w3_select(moving, momentum, motion->momentum);
        shard->sets[bundle].lost |= (uint8_t)(flying & ~sound);
        if (flying & ~sound) atomic_store_explicit(&sim->unsettled, true, memory_order_relaxed);
    }
    uint32_t still = flying & mask8_bits(f8_at_most(activity + w3_sum(w3_abs(gain)), F8_ZERO));
    if (still && sim->settings.sleep) keep_still_bodies(sim, shard, bundle, still);
}

void TUM_LANES(tum_fly_shard)(void *context, uint32_t shard_index, uint32_t worker) {
    (void)worker;
    tum_sim *sim = context;
    tum_shard *shard = sim->shards.items[shard_index];
    for (uint32_t bundle = 0; bundle < TUM_SHARD_BUNDLES; bundle++) {
        tum_lane_sets *sets = &shard->sets[bundle];
        uint32_t flying = sets->used & ~sets->solved;
        if (flying) prefetch_motion_after(sim, shard_index, bundle);
        if (flying && is_driven(sets))
            fly_bundle(sim, shard, bundle, flying, true);
        else if (flying)
            fly_bundle(sim, shard, bundle, flying, false);
        if (sets->pushed) shard->drive[bundle].acceleration = shard->drive[bundle].torque = W3_ZERO;
        if (sets->pushed | sets->solved) sets->pushed = sets->solved = 0;
    }
}
