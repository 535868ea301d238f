// Bodies' side of the substeps: out of their shards, and from one substep to the next.
//
// A body that turns slowly just sums its `turn` here, and is rotated once at the end, in write_back_lanes.c. One that
// has joints, which follow it, or that turns fast enough to be a gyroscope, is rotated at every substep.
#include "core/bodies/free_rotation.h"
#include "core/bodies/integration.h"
#include "core/solver/body_bundle.h"

// All but the two numbers that go with the velocities.
LANE_INLINE void scatter_mobility(const tum_body_bundle *bundle, const tum_mobility *mobility) {
    wsym inverse = mobility->inverse_inertia;
    w3 mass = mobility->inverse_mass;
    scatter_field(bundle, BODY(other_inertia), (wf4){inverse.yy, inverse.zz, inverse.xy, inverse.xz});
    scatter_field(bundle, BODY(other_inertia[4]), (wf4){inverse.yz, mass.y, mass.z, mobility->anisotropic});
}

// In world axes. An isotropic body's has no rounding, since contacts between such read only its first entry.
LANE_INLINE wsym inverse_inertia_for(wm3 axes, w3 inverse_moments, wf anisotropic) {
    wsym each_way = {.xx = inverse_moments.x, .yy = inverse_moments.x, .zz = inverse_moments.x};
    wmask is_anisotropic = wf_positive(anisotropic);
    return wmask_bits(is_anisotropic) ? wsym_select(is_anisotropic, wsym_rotated(axes, inverse_moments), each_way)
                                      : each_way;
}

// ---- Loading

// What is read of eight bodies beside the fields of their bundle.
typedef struct {
    w3 velocity, inverse_mass, acceleration, torque;
    wf linear_damping, angular_damping, size, anisotropic, cornered, borne_mass, layers, restitution;
    uint32_t substeps;
    uint32_t falling, jointed, rolling, immersed; // lanes
} loaded_lanes;

static void read_effort(const tum_body *body, const tum_node *node, tum_body_bundle *bundle, uint32_t lane,
                        loaded_lanes *in) {
    tum_solver_body *solved = &bundle->bodies[lane];
    solved->grounded = node->grounded;
    solved->supported = node->supported;
    solved->driven = node->driven;
    solved->heaviest = node->heaviest;
    in->layers[lane] = body->effort.layers;
    if (body->effort.stiffness > 1) bundle->mobility[lane] = 1 / tum_mass_scale(body->effort, in->substeps);
    float stack_kg = (float)body->props->mass * (tum_was_supported(body->effort) ? 1 : in->layers[lane] + 1);
    in->borne_mass[lane] = solved->jointed ? node->island_mass : stack_kg;
    in->rolling |= (uint32_t)(body->props->shape->type == TUM_CYLINDER && tum_was_supported(body->effort)) << lane;
    in->falling |= (uint32_t)(solved->jointed ? node->may_fall_freely : !tum_was_supported(body->effort)) << lane;
}

static void read_body(const tum_body_store *store, tum_body_bundle *bundle, uint32_t lane, const tum_node *node,
                      loaded_lanes *in) {
    uint32_t slot = bundle->slots[lane];
    uint32_t from = slot % LANES;
    const tum_motion_lanes *motion = tum_motion_of(store, slot);
    const tum_body *body = tum_body_in_slot(store, slot);
    const tum_body_properties *props = body->props;
    wquat_set_lane(&bundle->rotation, lane, wquat_lane(&motion->rotation, from));
    w3_set_lane(&bundle->momentum, lane, w3_lane(&motion->momentum, from));
    w3_set_lane(&bundle->spin_per_momentum, lane, props->spin_per_momentum);
    bundle->bodies[lane].slot = slot;
    bundle->bodies[lane].jointed = body->first_joint != TUM_NONE;
    in->jointed |= (uint32_t)(body->first_joint != TUM_NONE) << lane;
    if (node) read_effort(body, node, bundle, lane, in);
    if (!props->dynamic || props->lock & TUM_LOCK_ROTATION) bundle->fixed_inertia |= 1u << lane;

    w3_set_lane(&in->velocity, lane, w3_lane(&motion->velocity, from));
    w3_set_lane(&in->inverse_mass, lane, props->constraint_inverse_mass);
    in->restitution[lane] = props->restitution;
    in->cornered[lane] = props->turn_radius > 0 ? 1.0f : 0.0f;
    in->size[lane] = props->dynamic ? 2 * props->radius : INFINITY;
    in->anisotropic[lane] = props->isotropic ? 0.0f : 1.0f;
    if (!tum_has_forces(tum_sets_of(store, slot))) return;

    const tum_force_lanes *forces = &tum_shard_of(store, slot)->forces[tum_bundle_of(slot)];
    v3 gravity = v3_mul(store->tick->settings.gravity, w3_lane(&forces->gravity_scale, from));
    w3_set_lane(&in->acceleration, lane, v3_add(gravity, w3_lane(&forces->acceleration, from)));
    w3_set_lane(&in->torque, lane, w3_lane(&forces->torque, from));
    in->linear_damping[lane] = forces->linear_damping[from];
    in->angular_damping[lane] = forces->angular_damping[from];
    in->immersed |= (uint32_t)(forces->immersed >> from & 1) << lane;
}

// Gives the lanes of fixed inertia their true tensors, and takes away any spin about a locked axis.
static void apply_locks(const tum_body_store *store, tum_body_bundle *bundle, wsym *inverse, w3 *spin) {
    FOR_EACH_LANE(lane, bundle->fixed_inertia) {
        const tum_body_properties *props =
            tum_body_in_slot(store_of_lane(store, bundle, lane), bundle->slots[lane])->props;
        quat rotation = wquat_lane(&bundle->rotation, lane);
        float mobility = bundle->mobility[lane];
        m3 m = tum_world_inverse_inertia(props, rotation);
        inverse->xx[lane] = m.x.x * mobility;
        inverse->yy[lane] = m.y.y * mobility;
        inverse->zz[lane] = m.z.z * mobility;
        inverse->xy[lane] = m.x.y * mobility;
        inverse->xz[lane] = m.x.z * mobility;
        inverse->yz[lane] = m.y.z * mobility;
        v3 allowed = v3_mul(w3_lane(spin, lane), tum_free_spin_axes(props->lock));
        w3_set_lane(spin, lane, allowed);
        w3_set_lane(&bundle->momentum, lane, quat_unrotate(rotation, allowed));
    }
}

// An implicit step of a damping c is an explicit one of a body that is heavier by 1 + c h. So a body whose drag would
// be too fast for a substep is made as much heavier as that needs, with the same forces and the same drag on it.
static void scale_immersed(tum_body_bundle *bundle, loaded_lanes *in, float h) {
    const float most_in_a_substep = 0.5f;
    FOR_EACH_LANE(lane, in->immersed) {
        float fastest = f_max(in->linear_damping[lane], in->angular_damping[lane]);
        bundle->mobility[lane] =
            f_min(bundle->mobility[lane], most_in_a_substep / f_max(fastest * h, most_in_a_substep));
        in->linear_damping[lane] *= bundle->mobility[lane];
        in->angular_damping[lane] *= bundle->mobility[lane];
    }
    in->falling &= ~in->immersed; // its weight is borne
}

static void load_bundle(const tum_body_store *store, tum_body_bundle *bundle, const tum_node *nodes,
                        const tum_step_context *step) {
    assert(bundle->count >= 1 && bundle->count <= LANES);
    loaded_lanes in = {.acceleration = w3_splat(step->gravity), .substeps = step->substeps};
    bundle->rotation = w3_with(W3_ZERO, wf_splat(1));
    bundle->momentum = W3_ZERO;
    bundle->spin_per_momentum = w3_splat(v3_splat(1));
    bundle->fixed_inertia = 0;
    bundle->mobility = wf_splat(1);
    for (uint32_t lane = 0; lane < LANES; lane++) {
        bundle->bodies[lane].strain = (tum_strain){0};
        bundle->bodies[lane].jointed = false;
    }
    for (uint32_t lane = 0; lane < bundle->count; lane++) {
        const tum_node *node = nodes ? &nodes[lane] : NULL;
        read_body(store_of_lane(store, bundle, lane), bundle, lane, bundle->homes ? bundle->homes[lane].node : node,
                  &in);
    }
    if (in.immersed) scale_immersed(bundle, &in, step->h);
    // A body whose mass is scaled keeps its true weight.
    in.inverse_mass = w3_scale(in.inverse_mass, bundle->mobility);
    in.acceleration = w3_scale(in.acceleration, bundle->mobility);

    bundle->linear_kept = wf_max(1 - in.linear_damping * step->h, WF_ZERO);
    bundle->angular_kept = wf_max(1 - in.angular_damping * step->h, WF_ZERO);
    bundle->damped = wmask_bits(wf_positive(in.linear_damping + in.angular_damping));
    bundle->isotropic = !bundle->fixed_inertia && !wmask_bits(wf_positive(in.anisotropic));

    w3 falling = w3_keep(wmask_from_bits(in.falling), in.acceleration);
    w3 velocity = w3_sub(in.velocity, w3_times(falling, step->h / 2));
    wm3 axes = wm3_from_quat(bundle->rotation);
    w3 inverse_moments = w3_scale(limit_inverse_moments(bundle->spin_per_momentum), bundle->mobility);
    wsym inverse = inverse_inertia_for(axes, inverse_moments, in.anisotropic);
    w3 spin = wm3_apply(axes, w3_mul(bundle->spin_per_momentum, bundle->momentum));
    w3 angular_acceleration = wsym_apply(inverse, in.torque);
    if (bundle->fixed_inertia) apply_locks(store, bundle, &inverse, &spin);

    // The less that a body's bounces lose, the more an error in its inertia shows.
    wf gyroscopic_spin = (1 - 0.9f * in.restitution) * (TUNING.gyroscopic_turn / step->dt);
    wmask is_gyroscope = wf_less(gyroscopic_spin * gyroscopic_spin, w3_length2(spin) * in.anisotropic);
    // The least knock sets a needle spinning about its own axis.
    wmask is_needle =
        wf_less(TUNING.needle_ratio * w3_smallest(bundle->spin_per_momentum), w3_largest(bundle->spin_per_momentum));
    is_gyroscope |= is_needle & wmask_from_bits(in.falling);
    w3 precession = w3_mul(bundle->spin_per_momentum,
                           w3_cross(bundle->momentum, w3_mul(bundle->spin_per_momentum, bundle->momentum)));
    float least_precession = TUNING.rolling_precession / (step->dt * step->dt);
    uint32_t wobbling =
        in.rolling & wmask_bits(wf_less(wf_splat(least_precession * least_precession), w3_length2(precession)));
    bundle->rotates = in.jointed || wobbling || wmask_bits(is_gyroscope);
    if (bundle->rotates) {
        bundle->lost_spin = W3_ZERO;
        bundle->start_rotation = bundle->rotation;
        bundle->turned = w3_with(W3_ZERO, wf_splat(1));
        wf ratio = w3_largest(bundle->spin_per_momentum) / w3_smallest(bundle->spin_per_momentum);
        wmask is_slender = wf_less(wf_splat(2), ratio);
        in.anisotropic = wf_select((is_gyroscope | wmask_from_bits(in.jointed)) & is_slender, ratio, in.anisotropic);
    }

    // The first substep's v' = kept * v + a h. Later substeps get theirs by repeating this change.
    lane_addresses previous = addresses_of_previous(bundle);
    wf_scatter(previous.of, BODY(velocity), w3_with(velocity, WF_ZERO));
    wf_scatter(previous.of, BODY(spin), w3_with(spin, WF_ZERO));
    w3 new_velocity = w3_add_scaled(w3_times(in.acceleration, step->h), velocity, bundle->linear_kept);
    scatter_field(bundle, BODY(velocity), w3_with(new_velocity, in.inverse_mass.x));
    w3 new_spin = w3_add_scaled(w3_times(angular_acceleration, step->h), spin, bundle->angular_kept);
    scatter_field(bundle, BODY(spin), w3_with(new_spin, inverse.xx));

    scatter_field(bundle, BODY(shift), w3_with(W3_ZERO, WF_ZERO));
    scatter_field(bundle, BODY(turn), w3_with(W3_ZERO, in.cornered));
    scatter_field(bundle, BODY(rotation), bundle->rotation);
    scatter_mobility(
        bundle,
        &(tum_mobility){.inverse_mass = in.inverse_mass, .inverse_inertia = inverse, .anisotropic = in.anisotropic});
    scatter_field(bundle, BODY(acceleration), w3_with(falling, in.size));
    scatter_field(bundle, BODY(start_velocity), w3_with(in.velocity, in.borne_mass));
    scatter_field(bundle, BODY(start_spin), w3_with(spin, in.layers));
}

void TUM_LANES(tum_load_bodies)(const tum_body_store *store, tum_body_bundle *bundles, uint32_t count,
                                const tum_node *nodes, const tum_step_context *step) {
    for (uint32_t i = 0; i < count; i++) {
        if (i + 1 < count) prefetch_from_shards(store, &bundles[i + 1]);
        load_bundle(store, &bundles[i], nodes ? nodes + (size_t)i * LANES : NULL, step);
    }
}

// ---- Integrating

// Adds the substep's angular impulse to the momentum, and rotates freely with that, gyroscopic term and all. Spin and
// inertia then become what they are at the new rotation. `previous` is set short of that spin by what the same impulse
// would now add, so that warm starting repeats the impulse and not the change of spin.
static void rotate_anisotropic(tum_body_bundle *bundle, float h) {
    wf4 before = gather_field(bundle, BODY(spin));
    wm3 axes = wm3_from_quat(bundle->rotation);
    w3 per_momentum = bundle->spin_per_momentum;
    w3 inverse_moments = w3_scale(limit_inverse_moments(per_momentum), bundle->mobility);
    w3 change = w3_add(w3_sub(w3_of(before), previous_spin_of(bundle)), bundle->lost_spin);
    w3 gained = w3_div(wm3_apply_transposed(axes, change), per_momentum);
    w3 impulse = wm3_apply(axes, w3_mul(gained, w3_div(per_momentum, inverse_moments)));
    bundle->momentum = w3_add(bundle->momentum, gained);
    bundle->momentum = clamp_by(bundle->momentum, w3_mul(per_momentum, bundle->momentum), TUM_MAX_SPIN);
    rotate_freely(&bundle->turned, &bundle->momentum, per_momentum, h);
    bundle->rotation = wquat_renormalize(wquat_mul(bundle->start_rotation, bundle->turned));

    axes = wm3_from_quat(bundle->rotation);
    w3 spin = wm3_apply(axes, w3_mul(per_momentum, bundle->momentum));
    lane_addresses bodies = addresses_of_bodies(bundle);
    tum_mobility mobility = gather_mobility(bodies.of, WF_ZERO, before.w);
    wsym inverse = inverse_inertia_for(axes, inverse_moments, mobility.anisotropic);
    lane_addresses previous = addresses_of_previous(bundle);
    w3 repeated = wsym_apply(inverse, impulse);
    w3 short_of_spin = w3_sub(spin, repeated);
    bundle->lost_spin = w3_sub(repeated, w3_sub(spin, short_of_spin));
    wf_scatter(previous.of, BODY(spin), w3_with(short_of_spin, WF_ZERO));

    if (bundle->fixed_inertia)
        inverse = wsym_select(wmask_from_bits(bundle->fixed_inertia), mobility.inverse_inertia, inverse);
    mobility.inverse_inertia = inverse;
    scatter_mobility(bundle, &mobility);
    scatter_field(bundle, BODY(spin), w3_with(spin, inverse.xx));
    scatter_field(bundle, BODY(rotation), bundle->rotation);
}

// An isotropic body simply turns about its spin. A turn too large for the series is made of a small one, doubled.
LANE_INLINE void rotate_isotropic(tum_body_bundle *bundle, float h) {
    enum { MOST_DOUBLINGS = 16 };
    const wf largest2 = wf_splat(ROTATION_MAX_ANGLE * ROTATION_MAX_ANGLE / 4);
    w3 half = w3_times(w3_of(gather_field(bundle, BODY(spin))), h / 2);
    int doublings = 0;
    for (; doublings < MOST_DOUBLINGS && wmask_bits(wf_less(largest2, w3_length2(half))); doublings++)
        half = w3_times(half, 0.5f);
    half_angle series = half_angle_series(w3_length2(half));
    wquat turn = w3_with(w3_scale(half, series.sinc), series.cosine);
    for (; doublings > 0; doublings--) turn = wquat_renormalize(wquat_mul(turn, turn));
    bundle->turned = wquat_renormalize(wquat_mul(turn, bundle->turned));
    bundle->rotation = wquat_mul(bundle->turned, bundle->start_rotation);
    scatter_field(bundle, BODY(rotation), bundle->rotation);
}

// The two functions after this take one body's linear and angular vectors as one wf, so nothing is transposed. The
// zeros leave alone the scalars that lie between.
LANE_INLINE wf for_both_vectors(float linear, float angular) {
    return (wf){linear, linear, linear, 0, angular, angular, angular, 0};
}

// shift += velocity * h, and turn += spin * h.
LANE_INLINE void integrate_positions(const tum_body_bundle *bundle, float h) {
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        tum_solver_body *body = &bundle->bodies[lane];
        *(wf_in_place *)&body->shift += *(const wf_in_place *)&body->velocity * for_both_vectors(h, h);
    }
}

// v' = v + kept * (v - previous): the same gravity, forces and impulses again, less damping.
LANE_INLINE void warm_start_next_substep(tum_body_bundle *bundle, bool damped, bool last) {
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        wf_in_place *velocities = (wf_in_place *)&bundle->bodies[lane].velocity;
        wf now = *velocities;
        wf kept =
            damped ? for_both_vectors(bundle->linear_kept[lane], bundle->angular_kept[lane]) : for_both_vectors(1, 1);
        if (!last) *velocities = now + (now - bundle->previous[lane]) * kept;
        bundle->previous[lane] = now;
    }
}

// Brings the velocities on from the middle of the last substep to its end: see `acceleration` in tum_solver_body.
static void end_substeps(tum_body_bundle *bundle, float h) {
    wf4 velocity = gather_field(bundle, BODY(velocity));
    w3 gain = w3_times(w3_of(gather_field(bundle, BODY(acceleration))), h / 2);
    scatter_field(bundle, BODY(velocity), w3_with(w3_add(w3_of(velocity), gain), velocity.w));
    if (bundle->rotates) bundle->substeps_turn = w3_of(gather_field(bundle, BODY(turn)));
}

void TUM_LANES(tum_integrate_bodies)(tum_body_bundle *bundles, uint32_t count, const tum_step_context *step,
                                     bool last) {
    float h = step->h;
    for (tum_body_bundle *bundle = bundles; bundle < bundles + count; bundle++) {
        integrate_positions(bundle, h);
        if (bundle->rotates && bundle->isotropic)
            rotate_isotropic(bundle, h);
        else if (bundle->rotates)
            rotate_anisotropic(bundle, h);

        // With constant arguments, so that the usual case gets code of its own.
        if (bundle->damped || last)
            warm_start_next_substep(bundle, true, last);
        else
            warm_start_next_substep(bundle, false, false);
        if (last) end_substeps(bundle, h);
    }
}
