// Bodies' side of the substeps: out of their shards, and from one substep to the next.
//
// Contacts hold their arms fixed through a tick, so a batch with only contacts just sums each body's `turn` here, and
// rotates it once at the end, in write_back_lanes.c. Joints follow their bodies, so in a batch with joints each body is
// rotated at every substep.
#include "core/bodies/free_rotation.h"
#include "core/bodies/integration.h"
#include "core/solver/body_bundle.h"

static const float MOST_INERTIA_RATIO = 1e4f; // a tensor in world axes, in floats, can't hold more

// All but the two numbers that go with the velocities.
LANE_INLINE void scatter_mobility(const tum_body_bundle *bundle, const tum_mobility *mobility) {
    wsym inverse = mobility->inverse_inertia;
    w3 mass = mobility->inverse_mass;
    scatter_field(bundle, BODY(other_inertia), (f8x4){inverse.yy, inverse.zz, inverse.xy, inverse.xz});
    scatter_field(bundle, BODY(other_inertia[4]), (f8x4){inverse.yz, mass.y, mass.z, mobility->anisotropic});
}

// The inverse principal moments as constraints find them: a needle is made heavier about its own axis.
LANE_INLINE w3 solver_inverse_moments(const tum_body_bundle *bundle) {
    return w3_min(bundle->spin_per_momentum, w3_uniform(MOST_INERTIA_RATIO * w3_smallest(bundle->spin_per_momentum)));
}

// ---- Loading

// What is read of eight bodies beside the fields of their bundle.
typedef struct {
    w3 velocity, inverse_mass, acceleration, torque;
    f8 linear_damping, angular_damping, last_error, size, anisotropic;
} loaded_lanes;

static void read_body(const tum_body_store *store, tum_body_bundle *bundle, uint32_t lane, loaded_lanes *in) {
    uint32_t slot = bundle->slots[lane];
    uint32_t from = slot % LANES;
    const tum_motion_lanes *motion = tum_motion_of(store, slot);
    const tum_body *body = tum_body_in_slot(store, slot);
    const tum_body_properties *props = body->props;
    wquat_set_lane(&bundle->rotation, lane, wquat_lane(&motion->rotation, from));
    w3_set_lane(&bundle->momentum, lane, w3_lane(&motion->momentum, from));
    w3_set_lane(&bundle->spin_per_momentum, lane, props->spin_per_momentum);
    bundle->bodies[lane].center = tum_center_in(motion, from);
    if (!props->dynamic || props->lock & TUM_LOCK_ROTATION) bundle->fixed_inertia |= 1u << lane;

    w3_set_lane(&in->velocity, lane, w3_lane(&motion->velocity, from));
    w3_set_lane(&in->inverse_mass, lane, props->constraint_inverse_mass);
    in->last_error[lane] = body->constraint_error;
    in->size[lane] = props->dynamic ? 2 * props->radius : INFINITY;
    in->anisotropic[lane] = props->isotropic ? 0.0f : 1.0f;
    if (!tum_has_forces(tum_sets_of(store, slot))) return;

    const tum_force_lanes *forces = &tum_shard_of(store, slot)->forces[tum_bundle_of(slot)];
    v3 gravity = v3_mul(store->tick->settings.gravity, w3_lane(&forces->gravity_scale, from));
    w3_set_lane(&in->acceleration, lane, v3_add(gravity, w3_lane(&forces->acceleration, from)));
    w3_set_lane(&in->torque, lane, w3_lane(&forces->torque, from));
    in->linear_damping[lane] = forces->linear_damping[from];
    in->angular_damping[lane] = forces->angular_damping[from];
}

// Gives the lanes of fixed inertia their true tensors, and takes away any spin about a locked axis.
static void apply_locks(const tum_body_store *store, tum_body_bundle *bundle, wsym *inverse, w3 *spin) {
    FOR_EACH_LANE(lane, bundle->fixed_inertia) {
        const tum_body_properties *props = tum_body_in_slot(store, bundle->slots[lane])->props;
        quat rotation = wquat_lane(&bundle->rotation, lane);
        m3 m = tum_world_inverse_inertia(props, rotation);
        inverse->xx[lane] = m.x.x;
        inverse->yy[lane] = m.y.y;
        inverse->zz[lane] = m.z.z;
        inverse->xy[lane] = m.x.y;
        inverse->xz[lane] = m.x.z;
        inverse->yz[lane] = m.y.z;
        v3 allowed = v3_mul(w3_lane(spin, lane), tum_free_spin_axes(props->lock));
        w3_set_lane(spin, lane, allowed);
        w3_set_lane(&bundle->momentum, lane, quat_unrotate(rotation, allowed));
    }
}

static void load_bundle(const tum_body_store *store, tum_body_bundle *bundle, const tum_step_context *step) {
    assert(bundle->count >= 1 && bundle->count <= LANES);
    loaded_lanes in = {.acceleration = w3_splat(step->gravity)};
    bundle->rotation = w3_with(W3_ZERO, f8_splat(1));
    bundle->momentum = W3_ZERO;
    bundle->spin_per_momentum = w3_splat(v3_splat(1));
    bundle->fixed_inertia = 0;
    for (uint32_t lane = 0; lane < bundle->count; lane++) read_body(store, bundle, lane, &in);

    bundle->linear_kept = f8_max(1 - in.linear_damping * step->h, F8_ZERO);
    bundle->angular_kept = f8_max(1 - in.angular_damping * step->h, F8_ZERO);
    bundle->damped = mask8_bits(f8_positive(in.linear_damping + in.angular_damping));
    bundle->isotropic = !bundle->fixed_inertia && !mask8_bits(f8_positive(in.anisotropic));

    w3 velocity = in.velocity;
    wm3 axes = wm3_from_quat(bundle->rotation);
    f8 each_way = bundle->spin_per_momentum.x;
    wsym inverse = bundle->isotropic ? (wsym){.xx = each_way, .yy = each_way, .zz = each_way}
                                     : wsym_rotated(axes, solver_inverse_moments(bundle));
    w3 spin = wm3_apply(axes, w3_mul(bundle->spin_per_momentum, bundle->momentum));
    w3 angular_acceleration = wsym_apply(inverse, in.torque);
    if (bundle->fixed_inertia) apply_locks(store, bundle, &inverse, &spin);

    // The first substep's v' = kept * v + a h. Later substeps get theirs by repeating this change.
    lane_addresses previous = addresses_of_previous(bundle);
    f8_scatter(previous.of, BODY(velocity), w3_with(velocity, F8_ZERO));
    f8_scatter(previous.of, BODY(spin), w3_with(spin, F8_ZERO));
    w3 new_velocity = w3_add_scaled(w3_times(in.acceleration, step->h), velocity, bundle->linear_kept);
    scatter_field(bundle, BODY(velocity), w3_with(new_velocity, in.inverse_mass.x));
    w3 new_spin = w3_add_scaled(w3_times(angular_acceleration, step->h), spin, bundle->angular_kept);
    scatter_field(bundle, BODY(spin), w3_with(new_spin, inverse.xx));

    scatter_field(bundle, BODY(shift), w3_with(W3_ZERO, F8_ZERO));
    scatter_field(bundle, BODY(turn), w3_with(W3_ZERO, F8_ZERO));
    scatter_field(bundle, BODY(rotation), bundle->rotation);
    scatter_mobility(
        bundle,
        &(tum_mobility){.inverse_mass = in.inverse_mass, .inverse_inertia = inverse, .anisotropic = in.anisotropic});
    mask8 was_supported = f8_positive(in.last_error);
    scatter_field(bundle, BODY(acceleration), w3_with(w3_keep(~was_supported, in.acceleration), in.size));
    scatter_field(bundle, BODY(start_velocity), w3_with(velocity, F8_ZERO));
    scatter_field(bundle, BODY(start_spin), w3_with(spin, F8_ZERO));
}

void TUM_LANES(tum_load_bodies)(const tum_body_store *store, tum_body_bundle *bundles, uint32_t count,
                                const tum_step_context *step) {
    for (uint32_t i = 0; i < count; i++) {
        if (i + 1 < count) prefetch_from_shards(store, &bundles[i + 1]);
        load_bundle(store, &bundles[i], step);
    }
}

// ---- Integrating

LANE_INLINE wsym wsym_select(mask8 when, wsym a, wsym b) {
    return (wsym){.xx = f8_select(when, a.xx, b.xx),
                  .yy = f8_select(when, a.yy, b.yy),
                  .zz = f8_select(when, a.zz, b.zz),
                  .xy = f8_select(when, a.xy, b.xy),
                  .xz = f8_select(when, a.xz, b.xz),
                  .yz = f8_select(when, a.yz, b.yz)};
}

// Adds the substep's angular impulse to the momentum, and rotates freely with that, gyroscopic term and all. Spin and
// inertia then become what they are at the new rotation. `previous` is set short of that spin by what the same impulse
// would now add, so that warm starting repeats the impulse and not the change of spin.
static void rotate_anisotropic(tum_body_bundle *bundle, float h) {
    f8x4 before = gather_field(bundle, BODY(spin));
    wm3 axes = wm3_from_quat(bundle->rotation);
    w3 per_momentum = bundle->spin_per_momentum;
    w3 inverse_moments = solver_inverse_moments(bundle);
    w3 gained = w3_div(wm3_apply_transposed(axes, w3_sub(w3_of(before), previous_spin_of(bundle))), per_momentum);
    w3 impulse = wm3_apply(axes, w3_mul(gained, w3_div(per_momentum, inverse_moments)));
    bundle->momentum = w3_add(bundle->momentum, gained);
    bundle->momentum = clamp_by(bundle->momentum, w3_mul(per_momentum, bundle->momentum), TUM_MAX_SPIN);
    rotate_freely(&bundle->rotation, &bundle->momentum, per_momentum, h);

    axes = wm3_from_quat(bundle->rotation);
    w3 spin = wm3_apply(axes, w3_mul(per_momentum, bundle->momentum));
    wsym inverse = wsym_rotated(axes, inverse_moments);
    lane_addresses previous = addresses_of_previous(bundle);
    f8_scatter(previous.of, BODY(spin), w3_with(w3_sub(spin, wsym_apply(inverse, impulse)), F8_ZERO));

    lane_addresses bodies = addresses_of_bodies(bundle);
    tum_mobility mobility = gather_mobility(bodies.of, F8_ZERO, before.w);
    if (bundle->fixed_inertia)
        inverse = wsym_select(mask8_from_bits(bundle->fixed_inertia), mobility.inverse_inertia, inverse);
    mobility.inverse_inertia = inverse;
    scatter_mobility(bundle, &mobility);
    scatter_field(bundle, BODY(spin), w3_with(spin, inverse.xx));
    scatter_field(bundle, BODY(rotation), bundle->rotation);
}

// An isotropic body simply turns about its spin. A turn too large for the series is made of a small one, doubled.
LANE_INLINE void rotate_isotropic(tum_body_bundle *bundle, float h) {
    enum { MOST_DOUBLINGS = 16 };
    const f8 largest2 = f8_splat(ROTATION_MAX_ANGLE * ROTATION_MAX_ANGLE / 4);
    w3 half = w3_times(w3_of(gather_field(bundle, BODY(spin))), h / 2);
    int doublings = 0;
    for (; doublings < MOST_DOUBLINGS && mask8_bits(f8_less(largest2, w3_length2(half))); doublings++)
        half = w3_times(half, 0.5f);
    half_angle series = half_angle_series(w3_length2(half));
    wquat turn = w3_with(w3_scale(half, series.sinc), series.cosine);
    for (; doublings > 0; doublings--) turn = wquat_renormalize(wquat_mul(turn, turn));
    bundle->rotation = wquat_renormalize(wquat_mul(turn, bundle->rotation));
    scatter_field(bundle, BODY(rotation), bundle->rotation);
}

// The two functions after this take one body's linear and angular vectors as one f8, so nothing is transposed. The
// zeros leave alone the scalars that lie between.
LANE_INLINE f8 for_both_vectors(float linear, float angular) {
    return (f8){linear, linear, linear, 0, angular, angular, angular, 0};
}

// shift += velocity * h, and turn += spin * h.
LANE_INLINE void integrate_positions(const tum_body_bundle *bundle, float h) {
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        tum_solver_body *body = &bundle->bodies[lane];
        *(f8_in_place *)&body->shift += *(const f8_in_place *)&body->velocity * for_both_vectors(h, h);
    }
}

// v' = v + kept * (v - previous): the same gravity, forces and impulses again, less damping.
LANE_INLINE void warm_start_next_substep(tum_body_bundle *bundle, bool damped, bool last) {
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        f8_in_place *velocities = (f8_in_place *)&bundle->bodies[lane].velocity;
        f8 now = *velocities;
        f8 kept =
            damped ? for_both_vectors(bundle->linear_kept[lane], bundle->angular_kept[lane]) : for_both_vectors(1, 1);
        if (!last) *velocities = now + (now - bundle->previous[lane]) * kept;
        bundle->previous[lane] = now;
    }
}

void TUM_LANES(tum_integrate_bodies)(tum_body_bundle *bundles, uint32_t count, const tum_step_context *step,
                                     bool last) {
    float h = step->h;
    bool articulated = step->articulated;
    for (tum_body_bundle *bundle = bundles; bundle < bundles + count; bundle++) {
        integrate_positions(bundle, h);
        if (articulated && bundle->isotropic)
            rotate_isotropic(bundle, h);
        else if (articulated)
            rotate_anisotropic(bundle, h);

        // With constant arguments, so that the usual case gets code of its own.
        if (bundle->damped || last)
            warm_start_next_substep(bundle, true, last);
        else
            warm_start_next_substep(bundle, false, false);
    }
}
