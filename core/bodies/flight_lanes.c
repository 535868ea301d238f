// With a the acceleration and c the damping, both constant through a tick of length dt,
//     v' = v exp(-c dt) + a (1 - exp(-c dt)) / c
//     x' = x + (v + v') dt / 2,
// which with no damping is the exact parabola. Rotation is a Strang splitting: half of the tick's torque and damping,
// a torque-free turn, and the other half.
#include "core/bodies/flight.h"
#include "core/bodies/free_rotation.h"
#include "core/bodies/integration.h"
#include "core/bodies/sleep.h"

// Over a time t, v' = kept * v + gained * a t.
typedef struct {
    wf kept, gained;
} damping;

// For x = c t. With exp(x) = 1 + x * series to third order, kept = exp(-x) and gained = (1 - exp(-x)) / x.
LANE_INLINE damping damping_over(wf x) {
    wf series = 1 + x * (0.5f + x * (1.0f / 6));
    wf kept = 1 / (1 + x * series);
    return (damping){.kept = kept, .gained = kept * series};
}

LANE_INLINE w3 half_kick(w3 momentum, wquat rotation, w3 spin_per_momentum, const tum_force_lanes *forces, float dt) {
    damping fade = damping_over(forces->angular_damping * (dt / 2));
    w3 torque = wquat_unrotate(rotation, forces->torque);
    momentum = w3_add_scaled(w3_scale(momentum, fade.kept), torque, fade.gained * (dt / 2));
    w3 spin = w3_mul(spin_per_momentum, momentum);
    return clamp_by(flush_to_zero(momentum, spin), spin, TUM_MAX_SPIN);
}

static void advance_sleep_timers(tum_body_store *bodies, tum_shard *shard, uint32_t bundle, uint32_t still) {
    FOR_EACH_LANE(lane, still) {
        tum_body *body = tum_body_at(bodies, shard->body[bundle * LANES + lane]);
        body->sleep_time += bodies->tick->dt;
        if (body->sleep_time < TUM_SLEEP_AFTER_S) continue;
        shard->sets[bundle].sleepy |= (uint8_t)(1u << lane);
        tum_request_deactivation(bodies);
    }
}

// `has_forces` is a constant, so that a ballistic bundle gets code of its own.
LANE_INLINE void fly_bundle(tum_body_store *bodies, const tum_tick *tick, tum_shard *shard, uint32_t bundle,
                            uint32_t flying, bool has_forces) {
    tum_motion_lanes *motion = &shard->motion[bundle];
    const tum_force_lanes *forces = has_forces ? &shard->forces[bundle] : NULL;
    float dt = tick->dt;
    w3 gain = w3_times(has_forces ? acceleration_of(tick, shard, bundle) : w3_splat(tick->settings.gravity), dt);
    w3 velocity = motion->velocity;
    w3 momentum = motion->momentum;
    wquat rotation = motion->rotation;

    if (has_forces) {
        damping fade = damping_over(forces->linear_damping * dt);
        velocity = w3_add_scaled(w3_scale(velocity, fade.kept), gain, fade.gained);
        velocity = flush_to_zero(velocity, velocity);
        momentum = half_kick(momentum, rotation, motion->spin_per_momentum, forces, dt);
    } else {
        velocity = w3_add(velocity, gain);
    }
    velocity = clamp_by(velocity, velocity, TUM_MAX_SPEED);
    w3 travel = w3_times(w3_add(motion->velocity, velocity), dt / 2);
    wd x = wd_add(wd_load(motion->x), wd_from(travel.x));
    wd y = wd_add(wd_load(motion->y), wd_from(travel.y));
    wd z = wd_add(wd_load(motion->z), wd_from(travel.z));
    w3 distance = w3_abs((w3){wf_from(x), wf_from(y), wf_from(z)});

    rotate_freely(&rotation, &momentum, motion->spin_per_momentum, dt);
    if (has_forces) momentum = half_kick(momentum, rotation, motion->spin_per_momentum, forces, dt);

    // NaN fails these tests too. A body that fails keeps the state that it had.
    wf activity = w3_sum(w3_abs(travel)) + w3_sum(w3_abs(momentum));
    uint32_t in_range = wmask_bits(wf_at_most(w3_largest(distance), wf_splat(TUM_MAX_COORDINATE)) &
                                   wf_less(activity + rotation.w, wf_splat(INFINITY)));
    if (__builtin_expect((flying & in_range) == ALL_LANES, 1)) {
        wd_store(motion->x, x);
        wd_store(motion->y, y);
        wd_store(motion->z, z);
        motion->rotation = rotation;
        motion->velocity = velocity;
        motion->momentum = momentum;
    } else {
        FOR_EACH_LANE(lane, flying & in_range) {
            tum_set_center(motion, lane, dv3_offset(tum_center_in(motion, lane), w3_lane(&travel, lane)));
        }
        wmask moving = wmask_from_bits(flying & in_range);
        motion->rotation = wquat_select(moving, rotation, motion->rotation);
        motion->velocity = w3_select(moving, velocity, motion->velocity);
        motion->momentum = w3_select(moving, momentum, motion->momentum);
        shard->sets[bundle].out_of_bounds |= (uint8_t)(flying & ~in_range);
        if (flying & ~in_range) tum_request_deactivation(bodies);
    }

    // What floats free keeps its momentum, however small, so it sleeps only if it is exactly still.
    uint32_t still = flying & wmask_bits(wf_at_most(activity + w3_sum(w3_abs(gain)), WF_ZERO));
    if (still && tick->settings.sleep) advance_sleep_timers(bodies, shard, bundle, still);
}

void TUM_LANES(tum_fly_shard)(void *context, uint32_t shard_index, uint32_t worker) {
    (void)worker;
    tum_body_store *bodies = context;
    const tum_tick *tick = bodies->tick;
    tum_shard *shard = bodies->shards.items[shard_index];
    uint32_t slots = u32_min(bodies->awake_count - shard_index * TUM_SHARD_SLOTS, TUM_SHARD_SLOTS);
    for (uint32_t bundle = 0; bundle * LANES < slots; bundle++) {
        tum_lane_sets *sets = &shard->sets[bundle];
        assert(!(sets->solved & ~sets->used) && !(sets->forced & ~sets->used));
        uint32_t flying = sets->used & ~sets->solved;
        if (flying) prefetch_motion_after(bodies, shard_index, bundle);
        if (flying && tum_has_forces(sets))
            fly_bundle(bodies, tick, shard, bundle, flying, true);
        else if (flying)
            fly_bundle(bodies, tick, shard, bundle, flying, false);

        if (sets->forced) {
            shard->forces[bundle].acceleration = W3_ZERO;
            shard->forces[bundle].torque = W3_ZERO;
        }
        if (sets->forced | sets->solved) { // tested first, so that an untouched cache line stays clean
            sets->forced = 0;
            sets->solved = 0;
        }
    }
}
