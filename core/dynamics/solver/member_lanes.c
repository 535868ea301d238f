// Bodies' side of the solver: into records, through the substeps, and back to their shards.
//
// Contacts hold their arms fixed through a tick, so a body with only contacts is turned once, at the end,
// by its mean momentum. Joints follow their bodies, so a jointed body is turned at every substep.
#include "core/dynamics/bodies.h"
#include "core/dynamics/flight.h"
#include "core/dynamics/solver/records.h"
#include "core/dynamics/solver/solver.h"
#include "core/dynamics/turning.h"

static const float MOST_RESPONSE_RATIO = 1e4f;            // a world-space tensor in floats can't hold more
static const float SLENDER_RATIO = 16, LARGE_TURN = 0.3f; // rad in a tick
static const float SLEEP_RADII_PER_S = 0.25f, ADRIFT_SLEEP_SPEED = 1e-5f; // m/s
static const float STRUCK_SHARE = 0.6f;                                   // of its thickness from its foreseen path
static const float FAST_SHARE = 0.4f; // of its thickness in a tick, past which a body is swept

typedef struct {
    void *of[LANES];
} record_list;

LANE_INLINE record_list list_records(const tum_members *members) {
    record_list records;
    UNROLLED for (int lane = 0; lane < LANES; lane++) records.of[lane] = members->records + lane;
    return records;
}

LANE_INLINE f8x4 gather_field(const tum_members *members, size_t offset) {
    record_list records = list_records(members);
    return f8_gather(records.of, offset);
}

LANE_INLINE void scatter_field(const tum_members *members, size_t offset, f8x4 field) {
    record_list records = list_records(members);
    f8_scatter(records.of, offset, field);
}

// `last` is laid out as the start of a record is.
LANE_INLINE record_list list_last(const tum_members *members) {
    record_list last;
    UNROLLED for (int lane = 0; lane < LANES; lane++) last.of[lane] = (void *)&members->last[lane];
    return last;
}

LANE_INLINE w3 last_spin_of(const tum_members *members) {
    record_list last = list_last(members);
    return w3_of(f8_gather(last.of, RECORD(spin)));
}

// All but the two numbers that ride with the velocities.
LANE_INLINE void scatter_mobility(const tum_members *members, const tum_mobility *mobility) {
    wsym inverse = mobility->inverse_inertia;
    scatter_field(members, RECORD(other_inertia), (f8x4){inverse.yy, inverse.zz, inverse.xy, inverse.xz});
    scatter_field(members, RECORD(other_inertia[4]),
                  (f8x4){inverse.yz, mobility->inverse_mass.y, mobility->inverse_mass.z, mobility->uneven});
}

// `turning`, with a needle's axis dulled.
LANE_INLINE w3 response_of(const tum_members *members) {
    return w3_min(members->turning, w3_uniform(MOST_RESPONSE_RATIO * w3_smallest(members->turning)));
}

typedef struct {
    w3 velocity, inverse_mass, acceleration, torque;
    f8 linear_damping, angular_damping, supported, size, uneven;
} arrival;

static void read_member(const tum_sim *sim, tum_members *members, uint32_t lane, arrival *in) {
    uint32_t slot = members->slots[lane], from = slot % LANES;
    const tum_motion_lanes *motion = tum_motion_of(sim, slot);
    const tum_body *body = &sim->bodies.items[tum_body_in(sim, slot)];
    wquat_set_lane(&members->rotation, lane, wquat_lane(&motion->rotation, from));
    w3_set_lane(&members->momentum, lane, w3_lane(&motion->momentum, from));
    w3_set_lane(&members->turning, lane, body->traits->turning);
    w3_set_lane(&in->velocity, lane, w3_lane(&motion->velocity, from));
    w3_set_lane(&in->inverse_mass, lane, body->traits->inverse_mass);
    if (body->traits->character) in->inverse_mass.y[lane] = 0; // nothing presses it into the floor
    in->supported[lane] = body->strain;
    in->size[lane] = body->traits->dynamic ? 2 * body->traits->radius : INFINITY;
    v3 turning = body->traits->turning;
    in->uneven[lane] = body->traits->dynamic && (body->traits->lock || body->traits->character ||
                                                 turning.x != turning.y || turning.x != turning.z)
                           ? 1.0f
                           : 0.0f;
    members->records[lane].center = tum_center_in(motion, from);
    if (!body->traits->dynamic || body->traits->lock & TUM_LOCK_ROTATION) members->steady |= 1u << lane;
    if (!is_driven(tum_sets_of(sim, slot))) return;
    const tum_drive_lanes *drive = &tum_shard_of(sim, slot)->drive[tum_bundle_of(slot)];
    v3 gravity = v3_mul(sim->settings.gravity, w3_lane(&drive->gravity_scale, from));
    w3_set_lane(&in->acceleration, lane, v3_add(gravity, w3_lane(&drive->acceleration, from)));
    w3_set_lane(&in->torque, lane, w3_lane(&drive->torque, from));
    in->linear_damping[lane] = drive->linear_damping[from];
    in->angular_damping[lane] = drive->angular_damping[from];
}

static void hold_locked_axes(const tum_sim *sim, tum_members *members, wsym *inverse, w3 *spin) {
    FOR_EACH_LANE(lane, members->steady) {
        const tum_traits *traits = sim->bodies.items[tum_body_in(sim, members->slots[lane])].traits;
        quat rotation = wquat_lane(&members->rotation, lane);
        m3 m = tum_world_inverse_inertia(traits, rotation);
        inverse->xx[lane] = m.x.x, inverse->yy[lane] = m.y.y, inverse->zz[lane] = m.z.z;
        inverse->xy[lane] = m.x.y, inverse->xz[lane] = m.x.z, inverse->yz[lane] = m.y.z;
        v3 allowed = v3_mul(w3_lane(spin, lane), tum_free_axes(traits->lock >> 3));
        w3_set_lane(spin, lane, allowed);
        w3_set_lane(&members->momentum, lane, quat_unrotate(rotation, allowed));
    }
}

// Bodies come to the solver from all over their shards, so each bundle's are fetched while the last is worked on.
PREFETCHER prefetch_members(const tum_sim *sim, const tum_members *members) {
    for (uint32_t lane = 0; lane < members->count; lane++) {
        uint32_t slot = members->slots[lane];
        const tum_body *body = &sim->bodies.items[tum_body_in(sim, slot)];
        __builtin_prefetch(&body->traits, 1);
        if (tum_sets_of(sim, slot)->colliding) __builtin_prefetch(&body->travel, 1);
        if (lane && slot / LANES == members->slots[lane - 1] / LANES) continue;
        for (size_t at = 0; at < offsetof(tum_motion_lanes, turning) + sizeof(f8); at += sizeof(tum_line))
            __builtin_prefetch((char *)tum_motion_of(sim, slot) + at, 1);
    }
}

static void load(const tum_sim *sim, tum_members *members, const tum_pace *pace) {
    arrival in = {.acceleration = w3_splat(pace->gravity)};
    members->rotation = w3_with(W3_ZERO, f8_splat(1));
    members->momentum = W3_ZERO;
    members->turning = w3_splat(v3_splat(1));
    members->steady = 0;
    for (uint32_t lane = 0; lane < members->count; lane++) read_member(sim, members, lane, &in);

    w3 velocity = in.velocity;
    members->linear_kept = f8_max(1 - in.linear_damping * pace->h, F8_ZERO);
    members->angular_kept = f8_max(1 - in.angular_damping * pace->h, F8_ZERO);
    members->damped = mask8_bits(f8_positive(in.linear_damping + in.angular_damping));
    members->round = !members->steady && !mask8_bits(f8_positive(in.uneven));
    wm3 axes = wm3_from_quat(members->rotation);
    f8 each_way = members->turning.x;
    wsym inverse = members->round ? (wsym){.xx = each_way, .yy = each_way, .zz = each_way}
                                  : wsym_rotated(axes, response_of(members));
    w3 spin = wm3_apply(axes, w3_mul(members->turning, members->momentum));
    w3 spin_rate = wsym_apply(inverse, in.torque);
    if (members->steady) hold_locked_axes(sim, members, &inverse, &spin);

    record_list last = list_last(members);
    f8_scatter(last.of, RECORD(velocity), w3_with(velocity, F8_ZERO));
    f8_scatter(last.of, RECORD(spin), w3_with(spin, F8_ZERO));
    scatter_field(
        members, RECORD(velocity),
        w3_with(w3_add_scaled(w3_times(in.acceleration, pace->h), velocity, members->linear_kept), in.inverse_mass.x));
    scatter_field(members, RECORD(spin),
                  w3_with(w3_add_scaled(w3_times(spin_rate, pace->h), spin, members->angular_kept), inverse.xx));
    scatter_field(members, RECORD(shift), w3_with(W3_ZERO, F8_ZERO));
    scatter_field(members, RECORD(turn), w3_with(W3_ZERO, F8_ZERO));
    scatter_field(members, RECORD(rotation), members->rotation);
    scatter_mobility(members, &(tum_mobility){in.inverse_mass, inverse, in.uneven});
    scatter_field(members, RECORD(acceleration),
                  w3_with(w3_keep(~f8_positive(in.supported), in.acceleration), in.size));
    scatter_field(members, RECORD(first_velocity), w3_with(velocity, F8_ZERO));
    scatter_field(members, RECORD(first_spin), w3_with(spin, F8_ZERO));
}

void TUM_LANES(tum_load_members)(const tum_sim *sim, tum_members *members, uint32_t count, const tum_pace *pace) {
    for (uint32_t i = 0; i < count; i++) {
        if (i + 1 < count) prefetch_members(sim, &members[i + 1]);
        load(sim, &members[i], pace);
    }
}

// Turns jointed bodies through a substep. Their spin becomes what it then is, and their `last` falls short of that by
// what the same impulse would add to it.
static void turn_with_joints(tum_members *members, float h) {
    f8x4 before = gather_field(members, RECORD(spin));
    wm3 axes = wm3_from_quat(members->rotation);
    w3 response = response_of(members);
    w3 gained = w3_div(wm3_apply_transposed(axes, w3_sub(w3_of(before), last_spin_of(members))), members->turning);
    w3 impulse = wm3_apply(axes, w3_mul(gained, w3_div(members->turning, response)));
    members->momentum = w3_add(members->momentum, gained);
    members->momentum = held_within(members->momentum, w3_mul(members->turning, members->momentum), TUM_MAX_SPIN);
    turn_freely(&members->rotation, &members->momentum, members->turning, h);
    axes = wm3_from_quat(members->rotation);
    w3 spin = wm3_apply(axes, w3_mul(members->turning, members->momentum));
    wsym inverse = wsym_rotated(axes, response);
    record_list records = list_records(members), last = list_last(members);
    f8_scatter(last.of, RECORD(spin), w3_with(w3_sub(spin, wsym_apply(inverse, impulse)), F8_ZERO));

    tum_mobility mobility = gather_mobility(records.of, F8_ZERO, before.w);
    if (members->steady) {
        mask8 steady = mask8_from_bits(members->steady);
        wsym held = mobility.inverse_inertia;
        inverse = (wsym){f8_select(steady, held.xx, inverse.xx), f8_select(steady, held.yy, inverse.yy),
                         f8_select(steady, held.zz, inverse.zz), f8_select(steady, held.xy, inverse.xy),
                         f8_select(steady, held.xz, inverse.xz), f8_select(steady, held.yz, inverse.yz)};
    }
    mobility.inverse_inertia = inverse;
    scatter_mobility(members, &mobility);
    scatter_field(members, RECORD(spin), w3_with(spin, inverse.xx));
    scatter_field(members, RECORD(rotation), members->rotation);
}

// A round body simply turns about its spin. A large turn is made of a small one, doubled.
LANE_INLINE void turn_round(tum_members *members, float h) {
    w3 half = w3_times(w3_of(gather_field(members, RECORD(spin))), h / 2);
    int doublings = 0;
    for (; doublings < 16 && mask8_bits(f8_less(f8_splat(TURNING_MAX_ANGLE * TURNING_MAX_ANGLE / 4), w3_length2(half)));
         doublings++)
        half = w3_times(half, 0.5f);
    half_angle series = half_angle_series(w3_length2(half));
    wquat turn = w3_with(w3_scale(half, series.sinc), series.cosine);
    while (doublings--) turn = wquat_renormalize(wquat_mul(turn, turn));
    members->rotation = wquat_renormalize(wquat_mul(turn, members->rotation));
    scatter_field(members, RECORD(rotation), members->rotation);
}

// These two work on a record's linear and angular halves as one vector, so nothing is transposed.
LANE_INLINE f8 by_halves(float linear, float angular) {
    return (f8){linear, linear, linear, 0, angular, angular, angular, 0};
}

LANE_INLINE void move_on(const tum_members *members, float h) {
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        tum_record *record = &members->records[lane];
        *(f8_in_place *)&record->shift += *(const f8_in_place *)&record->velocity * by_halves(h, h);
    }
}

LANE_INLINE void repeat_gains(tum_members *members, bool damped, bool last) {
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        f8_in_place *motion = (f8_in_place *)&members->records[lane].velocity;
        f8 now = *motion,
           kept = damped ? by_halves(members->linear_kept[lane], members->angular_kept[lane]) : by_halves(1, 1);
        if (!last) *motion = now + (now - members->last[lane]) * kept;
        members->last[lane] = now;
    }
}

void TUM_LANES(tum_advance_members)(tum_members *members, uint32_t count, const tum_pace *pace, bool last) {
    float h = pace->h;
    bool articulated = pace->articulated;
    for (const tum_members *end = members + count; members < end; members++) {
        move_on(members, h);
        if (articulated && members->round)
            turn_round(members, h);
        else if (articulated)
            turn_with_joints(members, h);
        if (members->damped || last)
            repeat_gains(members, true, last);
        else
            repeat_gains(members, false, false);
    }
}

typedef struct {
    wquat rotation;
    w3 momentum, velocity, shift, turn;
    f8 strain, speed, spin;
} departure;

// A kick to the mean momentum, a free turn, and a kick to the final momentum. The second kick keeps its direction in
// the world, except along a slender body's axis: there the least leak from the other axes would be a violent spin.
LANE_INLINE void turn_once(const tum_members *members, departure *out, w3 spin, float dt) {
    wm3 before = wm3_from_quat(members->rotation);
    w3 turning = members->turning, mean = w3_times(out->turn, 1 / dt);
    w3 first_spin = w3_of(gather_field(members, RECORD(first_spin)));
    out->momentum = w3_add(out->momentum, w3_div(wm3_apply_transposed(before, w3_sub(mean, first_spin)), turning));
    out->momentum = held_within(out->momentum, w3_mul(turning, out->momentum), TUM_MAX_SPIN);
    turn_freely(&out->rotation, &out->momentum, turning, dt);
    w3 kick = w3_div(wm3_apply_transposed(before, w3_sub(spin, mean)), turning);
    f8 limit = SLENDER_RATIO * w3_smallest(turning);
    mask8 x = f8_less(limit, turning.x), y = f8_less(limit, turning.y), z = f8_less(limit, turning.z);
    w3 across = {f8_keep(~x, kick.x), f8_keep(~y, kick.y), f8_keep(~z, kick.z)};
    across = wquat_unrotate(out->rotation, wm3_apply(before, across));
    kick = (w3){f8_select(x, kick.x, across.x), f8_select(y, kick.y, across.y), f8_select(z, kick.z, across.z)};
    out->momentum = w3_add(out->momentum, kick);

    // After a large turn the second kick falls on other axes than the solver saw, which must not add energy.
    mask8 far = f8_less(f8_splat(LARGE_TURN * LARGE_TURN), w3_length2(out->turn));
    if (!mask8_bits(far)) return;
    w3 as_solved = w3_add(w3_mul(turning, members->momentum), wm3_apply_transposed(before, w3_sub(spin, first_spin)));
    f8 allowed = w3_dot(as_solved, w3_div(as_solved, turning)),
       energy = w3_dot(out->momentum, w3_mul(turning, out->momentum));
    out->momentum =
        w3_select(far & f8_less(allowed, energy), w3_scale(out->momentum, f8_sqrt(allowed / energy)), out->momentum);
}

static departure depart(const tum_members *members, float dt, bool articulated) {
    f8x4 turned = gather_field(members, RECORD(turn));
    w3 spin = w3_of(gather_field(members, RECORD(spin)));
    departure out = {.rotation = members->rotation,
                     .momentum = members->momentum,
                     .velocity = w3_of(gather_field(members, RECORD(velocity))),
                     .strain = turned.w,
                     .shift = w3_of(gather_field(members, RECORD(shift))),
                     .turn = w3_of(turned)};
    if (articulated && members->round)
        out.momentum = w3_div(wquat_unrotate(out.rotation, spin), members->turning);
    else if (articulated)
        out.momentum = w3_add(
            out.momentum, w3_div(wquat_unrotate(out.rotation, w3_sub(spin, last_spin_of(members))), members->turning));
    else
        turn_once(members, &out, spin, dt);
    w3 own_spin = w3_mul(members->turning, out.momentum);
    out.momentum = held_within(flushed(out.momentum, own_spin), own_spin, TUM_MAX_SPIN);
    out.velocity = held_within(flushed(out.velocity, out.velocity), out.velocity, TUM_MAX_SPEED);
    out.shift = held_within(out.shift, out.shift, (float)TUM_MAX_SPEED * dt);
    out.speed = f8_max(w3_length(out.velocity), w3_length(out.shift) * (1 / dt));
    out.spin = f8_max(w3_length(own_spin), w3_length(out.turn) * (1 / dt));
    return out;
}

static bool has_left_box(const tum_sim *sim, uint32_t index) {
    const tum_traits *traits = sim->bodies.items[index].traits;
    tum_kinetics now = tum_kinetics_of(sim, &sim->bodies.items[index]);
    v3 half = v3_min(m3_apply(m3_abs(m3_from_quat(now.rotation)), traits->extent), v3_splat(traits->radius));
    aabb box = sim->proxies.items[index].box;
    v3 room = v3_min(dv3_relative(now.center, dv3_from(box.low)), dv3_relative(dv3_from(box.high), now.center));
    return v3_largest(v3_sub(half, room)) > TUM_BOX_SLACK;
}

// Compares where a body went with where it was foreseen to go. `speed` is that of its fastest point.
static void review_path(tum_sim *sim, uint32_t index, tum_node *node, v3 travel, v3 turn, float speed) {
    tum_body *body = &sim->bodies.items[index];
    const tum_traits *traits = body->traits;
    v3 foreseen_travel = body->travel, foreseen_turn = body->turn;
    body->travel = travel, body->turn = turn;
    float astray = v3_length(v3_sub(travel, foreseen_travel));
    // A character's planned path may cut a step's corner, and is safe.
    bool fast = (traits->character ? astray : speed * sim->tick_s) > FAST_SHARE * traits->thickness;
    if (fast && !traits->sensor && tum_cut_short(sim, index)) astray = v3_length(v3_sub(body->travel, foreseen_travel));
    body->overrun =
        tum_reach_of(traits, body->travel, body->turn) - tum_reach_of(traits, foreseen_travel, foreseen_turn);
    node->wayward = astray + tum_reach_of(traits, v3_splat(0), v3_sub(body->turn, foreseen_turn)) > TUM_BOX_SLACK &&
                    has_left_box(sim, index);
    // Contacts hold their arms fixed, and so miss how a turn bends each point's path.
    float bend = tum_reach_of(traits, v3_splat(0), turn) * v3_length(turn);
    node->struck = astray + bend > STRUCK_SHARE * traits->thickness && !traits->sensor;
}

static void write_member(tum_sim *sim, tum_node *node, const departure *out, uint32_t lane) {
    uint32_t index = tum_body_in(sim, node->slot), to = node->slot % LANES;
    tum_body *body = &sim->bodies.items[index];
    const tum_traits *traits = body->traits;
    tum_motion_lanes *motion = tum_motion_of(sim, node->slot);
    quat rotation = wquat_lane(&out->rotation, lane);
    v3 momentum = w3_lane(&out->momentum, lane), shift = w3_lane(&out->shift, lane);
    dv3 center = tum_center_in(motion, to);
    bool is_finite = isfinite(out->speed[lane] + out->spin[lane] + v3_norm1(w3_lane(&out->velocity, lane)) +
                              v3_norm1(momentum) + v3_norm1(w3_lane(&out->turn, lane)));
    node->lost = !is_finite || !quat_is_unit(rotation) || !dv3_is_within(dv3_offset(center, shift), TUM_MAX_COORDINATE);
    if (node->lost) return;
    center = dv3_offset(center, shift);
    tum_set_center(motion, to, center);
    wquat_set_lane(&motion->rotation, to, rotation);
    w3_set_lane(&motion->velocity, to, w3_lane(&out->velocity, lane));
    w3_set_lane(&motion->momentum, to, momentum);
    if (traits->collides)
        review_path(sim, index, node, shift, w3_lane(&out->turn, lane),
                    out->speed[lane] + out->spin[lane] * traits->swing);

    // What floats free keeps its momentum, however small.
    float still = node->grounded ? f_min(TUM_SLEEP_M_PER_S, SLEEP_RADII_PER_S * traits->radius) : ADRIFT_SLEEP_SPEED;
    bool resting = !node->carried && out->speed[lane] + out->spin[lane] * traits->radius < still;
    body->rest_s = resting ? f_min(body->rest_s + sim->tick_s, TUM_SLEEP_AFTER_S) : 0;
    // A blow that lasts one tick is no reason for more substeps, but a joint's load comes all at once.
    body->strain = body->first_joint == TUM_NONE && body->substeps
                       ? f_min(out->strain[lane], 1.5f * body->strain + 0.01f)
                       : out->strain[lane];
}

void TUM_LANES(tum_store_members)(tum_sim *sim, const tum_members *members, const tum_part *part, tum_node *nodes,
                                  const tum_pace *pace) {
    for (uint32_t first = 0; first < part->node_count; first += LANES, members++) {
        if (first + LANES < part->node_count) prefetch_members(sim, members + 1);
        departure out = depart(members, pace->dt, part->articulated);
        for (uint32_t lane = 0; lane < members->count; lane++) {
            write_member(sim, &nodes[first + lane], &out, lane);
            sim->bodies.items[tum_body_in(sim, nodes[first + lane].slot)].substeps = (uint8_t)part->effort.substeps;
        }
    }
}
