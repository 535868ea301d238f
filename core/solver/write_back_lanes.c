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

// ---- Paths

// A bundle's bodies where they are stored. Spare lanes repeat the last.
typedef struct {
    tum_body_home homes[LANES];
    uint32_t indices[LANES];
    void *bodies[LANES], *props[LANES];
    wf radius, turn_radius, thickness;
    uint32_t colliding, jointed; // lanes
} stored_lanes;

TUM_ASSERT_FOURTH(tum_body_properties, radius, margin);
_Static_assert(offsetof(tum_body_properties, thickness) + sizeof(float) == offsetof(tum_body_properties, margin),
               "they are gathered together");

static void find_stored(const tum_pair_store *pairs, const tum_body_bundle *bundle, tum_node *nodes, stored_lanes *s) {
    s->colliding = 0;
    s->jointed = 0;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        uint32_t from = u32_min(lane, bundle->count - 1);
        tum_body_home home = bundle->homes ? bundle->homes[from] : (tum_body_home){pairs, &nodes[from]};
        assert(home.node->slot == bundle->slots[from]);
        uint32_t index = tum_index_in_slot(home.pairs->bodies, bundle->slots[from]);
        tum_body *body = tum_body_at(home.pairs->bodies, index);
        s->homes[lane] = home;
        s->indices[lane] = index;
        s->bodies[lane] = body;
        s->props[lane] = (void *)body->props;
        s->colliding |= (uint32_t)body->props->collides << lane;
        s->jointed |= (uint32_t)(body->first_joint != TUM_NONE) << lane;
    }
    wf4 sizes = wf_gather(s->props, offsetof(tum_body_properties, radius));
    s->radius = sizes.x;
    s->turn_radius = sizes.y;
    s->thickness = sizes.z;
}

typedef struct {
    w3 travel, turn;
} path;

LANE_INLINE path gather_paths(const stored_lanes *s) {
    return (path){w3_of(wf_gather(s->bodies, offsetof(tum_body, travel))),
                  w3_of(wf_gather(s->bodies, offsetof(tum_body, turn)))};
}

// m: the most that a turn by this angle moves a body's surface, as in tum_motion_bound.
LANE_INLINE wf turned_by(const stored_lanes *s, wf angle) { return wf_min(angle, wf_splat(2)) * s->turn_radius; }

// Replaces the predicted motion of these lanes by their real one, and notes what follows from the difference.
static void check_paths(const stored_lanes *s, const final_state *out, uint32_t lanes, float dt) {
    path predicted = gather_paths(s);
    path real = {out->shift, out->turn};
    wf off_path = w3_length(w3_sub(real.travel, predicted.travel));
    wf strayed = off_path + turned_by(s, w3_length(w3_sub(real.turn, predicted.turn)));
    wf most_m = (out->speed + out->spin * s->turn_radius) * dt; // that its fastest point could go in a tick
    uint32_t fast = 0;
    uint32_t solid = 0;
    uint32_t stopped = 0;
    FOR_EACH_LANE(lane, lanes) {
        tum_body *body = s->bodies[lane];
        body->travel = w3_lane(&out->shift, lane);
        body->turn = w3_lane(&out->turn, lane);
        if (body->props->sensor) continue;
        solid |= 1u << lane;
        // A planned path has been swept already, so only a departure from it is unsafe.
        float unswept = body->props->plans_path ? off_path[lane] : most_m[lane];
        fast |= (uint32_t)(unswept > TUNING.fast_travel * s->thickness[lane]) << lane;
    }
    FOR_EACH_LANE(lane, fast & ~s->jointed) {
        stopped |= tum_sweep_against_unsolved(s->homes[lane].pairs, s->indices[lane], strayed[lane]);
    }
    if (stopped) {
        real = gather_paths(s);
        off_path = w3_length(w3_sub(real.travel, predicted.travel));
        strayed = off_path + turned_by(s, w3_length(w3_sub(real.turn, predicted.turn)));
    }

    wf error = (w3_length(real.travel) + turned_by(s, w3_length(real.turn))) -
               (w3_length(predicted.travel) + turned_by(s, w3_length(predicted.turn)));
    // Contacts hold their arms fixed, and so miss how a turn bends each point's path.
    wf angle = w3_length(out->turn);
    uint32_t deflected =
        solid & wmask_bits(wf_less(TUNING.deflected_travel * s->thickness, off_path + turned_by(s, angle) * angle));
    FOR_EACH_LANE(lane, fast & s->jointed & ~deflected) {
        deflected |= (uint32_t)tum_meets_unsolved(s->homes[lane].pairs, s->indices[lane], strayed[lane]) << lane;
    }
    FOR_EACH_LANE(lane, lanes) {
        tum_body_home home = s->homes[lane];
        ((tum_body *)s->bodies[lane])->prediction_error = error[lane];
        home.node->deflected = deflected >> lane & 1;
        home.node->left_aabb = strayed[lane] > TUM_AABB_TOLERANCE && has_left_aabb(home.pairs->broad, s->indices[lane]);
    }
}

// ---- Sleep

// m/s: a bound on the speed of any of a body's points. A plank that rocks about its length moves far more slowly than
// its radius suggests. That matters only near the speed of sleep.
LANE_INLINE wf fastest_speed(const stored_lanes *s, const final_state *out, w3 spin_per_momentum) {
    wf by_radius = out->spin * s->radius;
    w3 w = w3_abs(w3_mul(spin_per_momentum, out->momentum));
    w3 r = w3_of(wf_gather(s->props, offsetof(tum_body_properties, extent)));
    wf by_box = w3_length((w3){w.y * r.z + w.z * r.y, w.z * r.x + w.x * r.z, w.x * r.y + w.y * r.x});
    wmask is_quick = wf_less(wf_splat(2 * TUM_SLEEP_M_PER_S), out->spin * s->thickness);
    return out->speed + wf_select(is_quick, by_radius, wf_min(by_radius, by_box));
}

static void update_sleep_time(tum_body *body, const tum_node *node, float fastest_m_per_s, float dt) {
    float still = node->grounded ? f_min(TUM_SLEEP_M_PER_S, TUNING.sleep_speed * body->props->radius)
                                 : TUNING.floating_sleep_speed;
    bool dangles = node->supported && body->first_joint != TUM_NONE && !tum_was_supported(body->effort);
    if (dangles) still *= TUNING.dangling_sleep_factor;
    bool is_still = !node->driven && !node->swinging && fastest_m_per_s < still;
    body->sleep_time = is_still ? f_min(body->sleep_time + dt, TUM_SLEEP_AFTER_S) : 0;
}

// ---- States

// The lanes whose solve has not diverged.
LANE_INLINE uint32_t sound_lanes(const final_state *out) {
    wf magnitude = out->speed + out->spin + w3_sum(w3_abs(out->velocity)) + w3_sum(w3_abs(out->momentum)) +
                   w3_sum(w3_abs(out->turn));
    wf length2 = w3_length2(w3_of(out->rotation)) + out->rotation.w * out->rotation.w;
    return wmask_bits(wf_less(magnitude, wf_splat(INFINITY)) & wf_less(wf_abs(length2 - 1), wf_splat(1e-3f)));
}

// Returns the lanes that it wrote. A body that is out of bounds, or whose solve has diverged, keeps the state that it
// had.
static uint32_t write_states(const tum_body_bundle *bundle, const stored_lanes *s, const final_state *out) {
    uint32_t written = sound_lanes(out) & ((1u << bundle->count) - 1);
    for (uint32_t lane = 0; lane < bundle->count; lane++) {
        tum_motion_lanes *motion = tum_motion_of(s->homes[lane].pairs->bodies, bundle->slots[lane]);
        uint32_t to = bundle->slots[lane] % LANES;
        dv3 start = tum_center_in(motion, to);
        dv3 center = dv3_offset(start, w3_lane(&out->shift, lane));
        if (!(written >> lane & 1 && dv3_is_within(center, TUM_MAX_COORDINATE))) {
            s->homes[lane].node->out_of_bounds = true;
            written &= ~(1u << lane);
            continue;
        }
        if ((s->jointed & ~s->colliding) >> lane & 1) { // continuous collision may stop it along with another
            tum_body *body = s->bodies[lane];
            body->center = start;
            body->rotation = wquat_lane(&motion->rotation, to);
            body->travel = w3_lane(&out->shift, lane);
            body->turn = w3_lane(&out->turn, lane);
        }
        tum_set_center(motion, to, center);
        wquat_set_lane(&motion->rotation, to, wquat_lane(&out->rotation, lane));
        w3_set_lane(&motion->velocity, to, w3_lane(&out->velocity, lane));
        w3_set_lane(&motion->momentum, to, w3_lane(&out->momentum, lane));
    }
    return written;
}

void TUM_LANES(tum_store_bodies)(const tum_pair_store *pairs, const tum_body_bundle *bundles, uint32_t count,
                                 tum_node *nodes, const tum_step_context *step) {
    for (uint32_t i = 0; i < count; i++) {
        const tum_body_bundle *bundle = &bundles[i];
        if (i + 1 < count) prefetch_from_shards(pairs->bodies, bundle + 1);
        stored_lanes stored;
        find_stored(pairs, bundle, bundle->homes ? NULL : nodes + (size_t)i * LANES, &stored);
        final_state out = finish_bundle(bundle, step->dt);
        uint32_t written = write_states(bundle, &stored, &out);
        if (written & stored.colliding) check_paths(&stored, &out, written & stored.colliding, step->dt);
        wf fastest = fastest_speed(&stored, &out, bundle->spin_per_momentum);
        wf speed = out.speed + out.spin * stored.radius;
        for (uint32_t lane = 0; lane < bundle->count; lane++) {
            tum_body_home home = stored.homes[lane];
            if (written >> lane & 1) update_sleep_time(stored.bodies[lane], home.node, fastest[lane], step->dt);
            tum_update_effort(home.pairs->bodies->tick, stored.bodies[lane], home.node, bundle->bodies[lane].strain,
                              speed[lane], step);
        }
    }
}
