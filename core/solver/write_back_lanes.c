// The end of the solver's tick: bodies go back to their shards, and their real paths are held against the predicted.
#include "core/bodies/free_rotation.h"
#include "core/bodies/integration.h"
#include "core/bodies/motion.h"
#include "core/bodies/sleep.h"
#include "core/solver/body_bundle.h"
#include "core/solver/continuous.h"

// Eight bodies as the tick ends.
typedef struct {
    wquat rotation;
    w3 momentum, velocity, shift, turn;
    wf speed, spin; // each the greater of its value now and its mean through the tick
} final_state;

// For bodies that have not yet been rotated: a kick to the momentum of the mean spin, a free
// turn with that, and a kick to the final spin. The second kick keeps its direction in the world, except along a
// slender body's own axis: there the least leak from the other axes would be a violent spin.
LANE_INLINE void rotate_once(const tum_body_bundle *bundle, final_state *out, w3 spin, float dt) {
    wm3 before = wm3_from_quat(bundle->rotation);
    w3 per_momentum = bundle->spin_per_momentum;
    w3 mean_spin = w3_times(out->turn, 1 / dt);
    w3 start_spin = w3_of(gather_field(bundle, BODY(start_spin)));
    out->momentum =
        w3_add(out->momentum, w3_div(wm3_apply_transposed(before, w3_sub(mean_spin, start_spin)), per_momentum));
    out->momentum = clamp_by(out->momentum, w3_mul(per_momentum, out->momentum), TUM_MAX_SPIN);
    rotate_freely(&out->rotation, &out->momentum, per_momentum, dt);

    w3 kick = w3_div(wm3_apply_transposed(before, w3_sub(spin, mean_spin)), per_momentum);
    wf limit = TUNING.needle_ratio * w3_smallest(per_momentum);
    wmask light_x = wf_less(limit, per_momentum.x);
    wmask light_y = wf_less(limit, per_momentum.y);
    wmask light_z = wf_less(limit, per_momentum.z);
    w3 across = {wf_keep(~light_x, kick.x), wf_keep(~light_y, kick.y), wf_keep(~light_z, kick.z)};
    across = wquat_unrotate(out->rotation, wm3_apply(before, across));
    kick = (w3){wf_select(light_x, kick.x, across.x), wf_select(light_y, kick.y, across.y),
                wf_select(light_z, kick.z, across.z)};
    out->momentum = w3_add(out->momentum, kick);

    // After a large turn the second kick falls on other axes than the solver saw, which must not add energy.
    wmask turned_far = wf_less(wf_splat(TUNING.large_turn * TUNING.large_turn), w3_length2(out->turn));
    if (!wmask_bits(turned_far)) return;
    w3 as_solved =
        w3_add(w3_mul(per_momentum, bundle->momentum), wm3_apply_transposed(before, w3_sub(spin, start_spin)));
    wf allowed = w3_dot(as_solved, w3_div(as_solved, per_momentum));
    wf energy = w3_dot(out->momentum, w3_mul(per_momentum, out->momentum)); // both are twice the energy
    w3 reduced = w3_scale(out->momentum, wf_sqrt(allowed / energy));
    out->momentum = w3_select(turned_far & wf_less(allowed, energy), reduced, out->momentum);
}

// For bodies that were rotated at every substep. Their momentum lacks only what relaxing changed, and their rotation
// only the small turn that depenetration added.
LANE_INLINE void finish_rotating(const tum_body_bundle *bundle, final_state *out, w3 spin) {
    if (bundle->isotropic) {
        out->momentum = w3_div(wquat_unrotate(out->rotation, spin), bundle->spin_per_momentum);
    } else {
        w3 change = wquat_unrotate(out->rotation, w3_sub(spin, previous_spin_of(bundle)));
        out->momentum = w3_add(out->momentum, w3_div(change, bundle->spin_per_momentum));
    }
    wquat q = wquat_mul(w3_with(w3_times(w3_sub(out->turn, bundle->substeps_turn), 0.5f), wf_splat(1)), out->rotation);
    wf scale = 1 / wf_sqrt(w3_length2(w3_of(q)) + q.w * q.w);
    out->rotation = w3_with(w3_scale(w3_of(q), scale), q.w * scale);
}

static final_state finish_bundle(const tum_body_bundle *bundle, float dt) {
    w3 spin = w3_of(gather_field(bundle, BODY(spin)));
    final_state out = {.rotation = bundle->rotation,
                       .momentum = bundle->momentum,
                       .velocity = w3_of(gather_field(bundle, BODY(velocity))),
                       .shift = w3_of(gather_field(bundle, BODY(shift))),
                       .turn = w3_of(gather_field(bundle, BODY(turn)))};
    if (bundle->rotates)
        finish_rotating(bundle, &out, spin);
    else
        rotate_once(bundle, &out, spin, dt);

    w3 local_spin = w3_mul(bundle->spin_per_momentum, out.momentum);
    out.momentum = clamp_by(flush_to_zero(out.momentum, local_spin), local_spin, TUM_MAX_SPIN);
    out.velocity = clamp_by(flush_to_zero(out.velocity, out.velocity), out.velocity, TUM_MAX_SPEED);
    out.shift = clamp_by(out.shift, out.shift, (float)TUM_MAX_SPEED * dt);
    out.speed = wf_max(w3_length(out.velocity), w3_length(out.shift) * (1 / dt));
    out.spin = wf_max(w3_length(local_spin), w3_length(out.turn) * (1 / dt));
    return out;
}

static bool has_left_aabb(const tum_broad_phase *broad, uint32_t index) {
    const tum_body *body = tum_body_at(broad->bodies, index);
    tum_rigid_state now = tum_rigid_state_of(broad->bodies, body);
    v3 half = v3_min(m3_apply(m3_abs(m3_from_quat(now.rotation)), body->props->extent), v3_splat(body->props->radius));
    aabb box = tum_fat_aabb(broad, index);
    v3 room = v3_min(dv3_relative(now.center, dv3_from(box.low)), dv3_relative(dv3_from(box.high), now.center));
    return v3_largest(v3_sub(half, room)) > TUM_AABB_TOLERANCE;
}

// Replaces a body's predicted motion by its real one, and notes what follows from the difference. `most_m` is how far
// its fastest point could go in a tick.
static void check_path(const tum_pair_store *pairs, tum_body *body, uint32_t index, tum_node *node, v3 travel, v3 turn,
                       float most_m) {
    const tum_body_properties *props = body->props;
    v3 predicted_travel = body->travel;
    v3 predicted_turn = body->turn;
    body->travel = travel;
    body->turn = turn;
    float off_path = v3_length(v3_sub(travel, predicted_travel));
    float strayed = tum_motion_bound(props, v3_sub(travel, predicted_travel), v3_sub(turn, predicted_turn));

    // A planned path has been swept already, so only a departure from it is unsafe.
    float unswept = props->plans_path ? off_path : most_m;
    bool is_fast = unswept > TUNING.fast_travel * props->thickness && !props->sensor;
    bool is_jointed = body->first_joint != TUM_NONE;
    if (is_fast && !is_jointed && tum_sweep_against_unsolved(pairs, index, strayed)) {
        off_path = v3_length(v3_sub(body->travel, predicted_travel));
        strayed = tum_motion_bound(props, v3_sub(body->travel, predicted_travel), v3_sub(body->turn, predicted_turn));
    }

    body->prediction_error =
        tum_motion_bound(props, body->travel, body->turn) - tum_motion_bound(props, predicted_travel, predicted_turn);
    node->left_aabb = strayed > TUM_AABB_TOLERANCE && has_left_aabb(pairs->broad, index);
    // Contacts hold their arms fixed, and so miss how a turn bends each point's path.
    float bend = tum_motion_bound(props, v3_splat(0), turn) * v3_length(turn);
    node->deflected = off_path + bend > TUNING.deflected_travel * props->thickness && !props->sensor;
    if (is_fast && is_jointed && !node->deflected) node->deflected = tum_meets_unsolved(pairs, index, strayed);
}

// m/s: a bound on what a body's spin adds to the speed of any of its points. A plank that rocks about its length moves
// far more slowly than its radius suggests. That matters only near the speed of sleep.
static float spinning_speed(const tum_body_properties *props, v3 momentum, float spin) {
    float by_radius = spin * props->radius;
    if (spin * props->thickness > 2 * TUM_SLEEP_M_PER_S) return by_radius;
    v3 w = v3_abs(v3_mul(props->spin_per_momentum, momentum));
    v3 r = props->extent;
    return f_min(by_radius, v3_length((v3){w.y * r.z + w.z * r.y, w.z * r.x + w.x * r.z, w.x * r.y + w.y * r.x}));
}

static void update_sleep_time(tum_body *body, const tum_node *node, float fastest_m_per_s, float dt) {
    float still = node->grounded ? f_min(TUM_SLEEP_M_PER_S, TUNING.sleep_speed * body->props->radius)
                                 : TUNING.floating_sleep_speed;
    bool dangles = node->supported && body->first_joint != TUM_NONE && !tum_was_supported(body->effort);
    if (dangles) still *= TUNING.dangling_sleep_factor;
    bool is_still = !node->driven && !node->swinging && fastest_m_per_s < still;
    body->sleep_time = is_still ? f_min(body->sleep_time + dt, TUM_SLEEP_AFTER_S) : 0;
}

// A body that is out of bounds, or whose solve has diverged, keeps the state that it had.
static void write_body(const tum_pair_store *pairs, const tum_body_store *store, tum_node *node, const final_state *out,
                       uint32_t lane, float dt) {
    uint32_t index = tum_index_in_slot(store, node->slot);
    tum_body *body = tum_body_at(store, index);
    const tum_body_properties *props = body->props;
    tum_motion_lanes *motion = tum_motion_of(store, node->slot);
    uint32_t to = node->slot % LANES;
    quat rotation = wquat_lane(&out->rotation, lane);
    v3 velocity = w3_lane(&out->velocity, lane);
    v3 momentum = w3_lane(&out->momentum, lane);
    v3 shift = w3_lane(&out->shift, lane);
    v3 turn = w3_lane(&out->turn, lane);
    dv3 start = tum_center_in(motion, to);
    quat start_rotation = wquat_lane(&motion->rotation, to);
    dv3 center = dv3_offset(start, shift);
    float speed = out->speed[lane];
    float spin = out->spin[lane];
    bool is_finite = isfinite(speed + spin + v3_norm1(velocity) + v3_norm1(momentum) + v3_norm1(turn));
    node->out_of_bounds = !is_finite || !quat_is_unit(rotation) || !dv3_is_within(center, TUM_MAX_COORDINATE);
    if (node->out_of_bounds) return;

    tum_set_center(motion, to, center);
    wquat_set_lane(&motion->rotation, to, rotation);
    w3_set_lane(&motion->velocity, to, velocity);
    w3_set_lane(&motion->momentum, to, momentum);
    if (body->first_joint != TUM_NONE && !props->collides) { // continuous collision may stop it along with another
        body->center = start;
        body->rotation = start_rotation;
        body->travel = shift;
        body->turn = turn;
    }
    if (props->collides) check_path(pairs, body, index, node, shift, turn, (speed + spin * props->turn_radius) * dt);
    update_sleep_time(body, node, speed + spinning_speed(props, momentum, spin), dt);
}

void TUM_LANES(tum_store_bodies)(const tum_pair_store *pairs, const tum_body_bundle *bundles, uint32_t count,
                                 tum_node *nodes, const tum_step_context *step) {
    for (uint32_t i = 0; i < count; i++) {
        if (i + 1 < count) prefetch_from_shards(pairs->bodies, &bundles[i + 1]);
        final_state out = finish_bundle(&bundles[i], step->dt);
        for (uint32_t lane = 0; lane < bundles[i].count; lane++) {
            tum_body_home home =
                bundles[i].homes ? bundles[i].homes[lane] : (tum_body_home){pairs, &nodes[i * LANES + lane]};
            const tum_body_store *store = home.pairs->bodies;
            tum_node *node = home.node;
            assert(node->slot == bundles[i].slots[lane]);
            write_body(home.pairs, store, node, &out, lane, step->dt);
            tum_body *body = tum_body_in_slot(store, node->slot);
            float speed = out.speed[lane] + out.spin[lane] * body->props->radius;
            tum_update_effort(store->tick, body, node, bundles[i].bodies[lane].strain, speed, step);
        }
    }
}
