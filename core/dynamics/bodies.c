#include "core/dynamics/bodies.h"

#include "core/dynamics/boxes.h"
#include "core/dynamics/joints.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/sleep.h"

_Static_assert(sizeof(tum_body) == 128, "two cache lines");

static v3 held_to(dv3 a, double limit) { return v3_from(dv3_clamp_length(a, limit)); }

static v3 momentum_for(const tum_traits *traits, quat rotation, v3 spin) {
    v3 own = quat_unrotate(rotation, held_to(dv3_from(v3_mul(spin, tum_free_axes(traits->lock >> 3))), TUM_MAX_SPIN));
    return (v3){own.x / traits->turning.x, own.y / traits->turning.y, own.z / traits->turning.z};
}

static v3 allowed_velocity(const tum_traits *traits, v3 velocity) {
    return held_to(dv3_from(v3_mul(velocity, tum_free_axes(traits->lock))), TUM_MAX_SPEED);
}

tum_kinetics tum_kinetics_from(const tum_traits *traits, dv3 position, quat rotation, v3 velocity, v3 spin) {
    if (traits->character)
        rotation = fabsf(rotation.y) + fabsf(rotation.w) > 1e-6f ? (quat){0, rotation.y, 0, rotation.w} : QUAT_IDENTITY;
    if (fabsf(quat_dot(rotation, rotation) - 1) > 2e-7f) rotation = quat_normalize(rotation);
    tum_kinetics kinetics = {.center = position, .rotation = rotation};
    if (traits->offset) {
        kinetics.center = dv3_offset(position, quat_rotate(rotation, traits->center));
        kinetics.rotation = quat_mul(rotation, traits->principal);
    }
    if (traits->def.motion == TUM_STATIC) return kinetics;
    kinetics.velocity = allowed_velocity(traits, velocity);
    kinetics.momentum = momentum_for(traits, kinetics.rotation, spin);
    return kinetics;
}

tum_kinetics tum_kinetics_of(const tum_sim *sim, const tum_body *body) {
    if (!tum_is_awake(body)) return (tum_kinetics){.center = body->center, .rotation = body->rotation};
    const tum_motion_lanes *motion = tum_motion_of(sim, body->slot);
    uint32_t lane = body->slot % LANES;
    return (tum_kinetics){tum_center_in(motion, lane), wquat_lane(&motion->rotation, lane),
                          w3_lane(&motion->velocity, lane), w3_lane(&motion->momentum, lane)};
}

tum_body_state tum_state_of(const tum_sim *sim, uint32_t index) {
    const tum_body *body = &sim->bodies.items[index];
    const tum_traits *traits = body->traits;
    tum_kinetics kinetics = tum_kinetics_of(sim, body);
    tum_body_state state = {.id = body->id,
                            .index = index,
                            .position = kinetics.center,
                            .rotation = tum_frame_rotation(traits, kinetics.rotation),
                            .velocity = kinetics.velocity,
                            .angular_velocity = tum_spin_of(traits, &kinetics),
                            .asleep = !tum_is_awake(body) && traits->def.motion != TUM_STATIC};
    if (traits->offset)
        state.position = dv3_offset(kinetics.center, v3_neg(quat_rotate(state.rotation, traits->center)));
    if (traits->lock) state.angular_velocity = v3_mul(state.angular_velocity, tum_free_axes(traits->lock >> 3));
    return state;
}

// ---- Slots

static void write_motion(tum_motion_lanes *motion, uint32_t lane, const tum_kinetics *kinetics, v3 turning) {
    tum_set_center(motion, lane, kinetics->center);
    wquat_set_lane(&motion->rotation, lane, kinetics->rotation);
    w3_set_lane(&motion->velocity, lane, kinetics->velocity);
    w3_set_lane(&motion->momentum, lane, kinetics->momentum);
    w3_set_lane(&motion->turning, lane, turning);
}

static tum_drive_lanes *drive_of(tum_shard *shard, uint32_t slot) {
    if (!shard->drive) {
        shard->drive = tum_alloc_aligned(TUM_SHARD_BUNDLES * sizeof *shard->drive);
        for (int i = 0; i < TUM_SHARD_BUNDLES; i++) shard->drive[i].gravity_scale = w3_splat(v3_splat(1));
    }
    return &shard->drive[tum_bundle_of(slot)];
}

static void put_in_set(uint8_t *set, uint32_t slot, bool member) {
    *set = (uint8_t)(member ? *set | tum_lane_bit(slot) : *set & ~tum_lane_bit(slot));
}

static void fill_slot(tum_sim *sim, uint32_t slot, uint32_t index, const tum_kinetics *kinetics) {
    tum_body *body = &sim->bodies.items[index];
    const tum_traits *traits = body->traits;
    tum_shard *shard = tum_shard_of(sim, slot);
    tum_lane_sets *sets = tum_sets_of(sim, slot);
    uint32_t lane = slot % LANES;
    body->slot = slot;
    shard->body[slot % TUM_SHARD_SLOTS] = index;
    write_motion(tum_motion_of(sim, slot), lane, kinetics, traits->turning);
    put_in_set(&sets->used, slot, true);
    put_in_set(&sets->colliding, slot, traits->collides);
    put_in_set(&sets->jointed, slot, body->first_joint != TUM_NONE);
    put_in_set(&sets->special, slot, !traits->plain);
    sim->awake_joints_stale |= body->first_joint != TUM_NONE;
    put_in_set(&shard->adjusted[tum_bundle_of(slot)], slot, traits->offset || traits->lock);
    if (!traits->plain || shard->drive) {
        tum_drive_lanes *drive = drive_of(shard, slot);
        float responds = traits->def.motion == TUM_DYNAMIC ? 1.0f : 0.0f; // a character falls by its own plan
        w3_set_lane(&drive->gravity_scale, lane,
                    v3_scale(tum_free_axes(traits->lock), responds * traits->def.gravity_scale));
        drive->linear_damping[lane] = responds * traits->def.linear_damping;
        drive->angular_damping[lane] = responds * traits->def.angular_damping;
    }
    sim->slot_changes += !traits->collides;
    if (!traits->collides) return;
    if (!shard->bounds) shard->bounds = tum_alloc_aligned(TUM_SHARD_BUNDLES * sizeof *shard->bounds);
    tum_bounds_lanes *bounds = &shard->bounds[tum_bundle_of(slot)];
    bounds->radius[lane] = traits->radius;
    bounds->swing[lane] = traits->swing;
    bounds->margin[lane] = traits->margin;
    if (body->tree != TUM_TREES) tum_mirror_box(sim, index);
}

static void take_slot(tum_sim *sim, uint32_t index, const tum_kinetics *kinetics) {
    if (sim->awake == sim->shards.count * TUM_SHARD_SLOTS)
        array_push(&sim->shards, tum_alloc_aligned(sizeof(tum_shard)));
    fill_slot(sim, sim->awake++, index, kinetics);
}

// The last awake body fills the hole.
static void give_up_slot(tum_sim *sim, tum_body *body) {
    sim->slot_changes += body->tree == TUM_TREES;
    sim->awake_joints_stale |= body->first_joint != TUM_NONE;
    uint32_t last = --sim->awake, mover = tum_body_in(sim, last);
    if (last != body->slot) {
        tum_kinetics kinetics = tum_kinetics_of(sim, &sim->bodies.items[mover]);
        fill_slot(sim, body->slot, mover, &kinetics);
    }
    body->slot = TUM_NONE;
    tum_lane_sets *sets = tum_sets_of(sim, last);
    uint8_t others = (uint8_t)~tum_lane_bit(last);
    sets->used &= others, sets->colliding &= others, sets->jointed &= others, sets->special &= others;
    write_motion(tum_motion_of(sim, last), last % LANES, &(tum_kinetics){0}, v3_splat(0));
}

static void rest_at(tum_body *body, const tum_kinetics *kinetics) {
    body->center = kinetics->center;
    body->rotation = kinetics->rotation;
    body->travel = body->turn = v3_splat(0);
    body->reach = body->overrun = body->rest_s = 0;
    body->moved = body->disturbed = false;
}

void tum_seat_body(tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    sim->on_stir(sim->stir_context, index);
    take_slot(sim, index, &(tum_kinetics){.center = body->center, .rotation = body->rotation});
    tum_file_box(sim, index);
}

void tum_unseat_body(tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    tum_kinetics kinetics = tum_kinetics_of(sim, body);
    give_up_slot(sim, body);
    rest_at(body, &kinetics);
    tum_file_box(sim, index);
}

// ---- Making and changing

static uint32_t make_body(tum_sim *sim, tum_id id, const tum_traits *traits, const tum_kinetics *kinetics, bool awake) {
    uint32_t index = TAKE_INDEX(&sim->bodies, &sim->vacant_bodies);
    sim->bodies.items[index] = (tum_body){.traits = traits,
                                          .id = id,
                                          .slot = TUM_NONE,
                                          .first_pair = TUM_NONE,
                                          .first_joint = TUM_NONE,
                                          .change = TUM_NONE,
                                          .tree = TUM_TREES};
    rest_at(&sim->bodies.items[index], kinetics);
    if (awake) take_slot(sim, index, kinetics);
    return index;
}

uint32_t tum_add_body(tum_sim *sim, tum_id id, const tum_traits *traits, const tum_kinetics *kinetics) {
    uint32_t index = make_body(sim, id, traits, kinetics, traits->def.motion != TUM_STATIC);
    tum_refresh_box(sim, index);
    return index;
}

uint32_t tum_restore_body(tum_sim *sim, tum_id id, const tum_traits *traits, const tum_kinetics *kinetics, bool awake,
                          const aabb *box, bool rounded) {
    uint32_t index = make_body(sim, id, traits, kinetics, awake);
    sim->bodies.items[index].fillet = tum_fillet_for(traits, rounded);
    tum_restore_box(sim, index, box);
    return index;
}

void tum_remove_body(tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    tum_wake_neighbours(sim, index);
    while (body->first_pair != TUM_NONE) tum_remove_pair(sim, body->first_pair / 2);
    if (tum_is_awake(body)) give_up_slot(sim, body);
    tum_remove_box(sim, index);
    tum_traits_release(&sim->traits, body->traits);
    *body = (tum_body){.slot = TUM_NONE};
    array_push(&sim->vacant_bodies, index);
}

void tum_change_body(tum_sim *sim, uint32_t index, const tum_traits *traits, const tum_kinetics *kinetics) {
    tum_body *body = &sim->bodies.items[index];
    tum_kinetics before = tum_kinetics_of(sim, body);
    bool new_traits = traits != body->traits;
    bool placed = dv3_length(dv3_sub(before.center, kinetics->center)) != 0 ||
                  !v3_is_zero(v3_sub(quat_vector(before.rotation), quat_vector(kinetics->rotation))) ||
                  before.rotation.w != kinetics->rotation.w || traits->shape != body->traits->shape;
    body->frozen = false;
    tum_wake(sim, index);
    tum_wake_neighbours(sim, index);
    if (!tum_is_awake(body)) sim->on_stir(sim->stir_context, index);
    sim->slot_changes += body->tree == TUM_TREES;
    tum_traits_release(&sim->traits, body->traits);
    body->traits = traits;
    body->fresh &= traits->collides;
    if (traits->def.motion == TUM_STATIC) {
        if (tum_is_awake(body)) give_up_slot(sim, body);
    } else if (tum_is_awake(body)) {
        fill_slot(sim, body->slot, index, kinetics);
    } else {
        take_slot(sim, index, kinetics);
    }
    float overrun = body->overrun;
    rest_at(body, kinetics);
    body->overrun = overrun;
    body->disturbed = tum_is_awake(body);
    if (!new_traits && !placed) return;
    tum_refresh_box(sim, index);
    tum_review_pairs(sim, index, placed);
    FOR_EACH_JOINT(entry, sim, body) tum_refresh_joint(sim, entry / 2);
}

// ---- Pushing

void tum_nudge_body(tum_sim *sim, uint32_t index, v3 by) {
    tum_body *body = &sim->bodies.items[index];
    tum_kinetics kinetics = tum_kinetics_of(sim, body);
    kinetics.center = dv3_offset(kinetics.center, v3_mul(by, tum_free_axes(body->traits->lock)));
    if (!dv3_is_within(kinetics.center, TUM_MAX_COORDINATE)) return;
    write_motion(tum_motion_of(sim, body->slot), body->slot % LANES, &kinetics, body->traits->turning);
}

void tum_set_motion(tum_sim *sim, tum_body *body, v3 velocity, v3 spin) {
    tum_motion_lanes *motion = tum_motion_of(sim, body->slot);
    uint32_t lane = body->slot % LANES;
    w3_set_lane(&motion->velocity, lane, allowed_velocity(body->traits, velocity));
    w3_set_lane(&motion->momentum, lane, momentum_for(body->traits, wquat_lane(&motion->rotation, lane), spin));
    body->disturbed = true;
    body->rest_s = 0;
}

// The change in stored momentum that an angular impulse makes, in world axes.
static v3 stored_momentum(const tum_traits *traits, quat rotation, v3 angular_impulse) {
    if (!(traits->lock & TUM_LOCK_ROTATION)) return angular_impulse;
    return v3_min(v3_max(m3_apply(tum_world_inverse_inertia(traits, rotation), angular_impulse), v3_splat(-1e15f)),
                  v3_splat(1e15f));
}

void tum_apply_impulse(tum_sim *sim, tum_body *body, v3 impulse, v3 angular_impulse) {
    const tum_traits *traits = body->traits;
    if (!traits->dynamic) return;
    tum_kinetics kinetics = tum_kinetics_of(sim, body);
    kinetics.velocity = allowed_velocity(traits, v3_add(kinetics.velocity, v3_mul(impulse, traits->inverse_mass)));
    v3 gained = quat_unrotate(kinetics.rotation, stored_momentum(traits, kinetics.rotation, angular_impulse));
    v3 momentum = v3_add(kinetics.momentum, gained), turning = traits->turning;
    double spin = dv3_length(
        (dv3){(double)momentum.x * turning.x, (double)momentum.y * turning.y, (double)momentum.z * turning.z});
    kinetics.momentum = spin > TUM_MAX_SPIN ? v3_from(dv3_scale(dv3_from(momentum), TUM_MAX_SPIN / spin)) : momentum;
    write_motion(tum_motion_of(sim, body->slot), body->slot % LANES, &kinetics, turning);
    body->disturbed = true;
    body->rest_s = 0;
}

// Forces add up to no more than would take a body from one speed limit to the other within the tick, so nothing
// overflows.
void tum_accelerate(tum_sim *sim, tum_body *body, v3 acceleration) {
    uint32_t lane = body->slot % LANES;
    tum_drive_lanes *drive = drive_of(tum_shard_of(sim, body->slot), body->slot);
    v3 total = v3_add(w3_lane(&drive->acceleration, lane), v3_mul(acceleration, tum_free_axes(body->traits->lock)));
    w3_set_lane(&drive->acceleration, lane, held_to(dv3_from(total), 2 * TUM_MAX_SPEED / sim->tick_s));
    tum_sets_of(sim, body->slot)->pushed |= tum_lane_bit(body->slot);
    body->rest_s = 0;
}

void tum_apply_force(tum_sim *sim, tum_body *body, v3 force, v3 torque) {
    const tum_traits *traits = body->traits;
    if (!traits->dynamic) return;
    tum_accelerate(sim, body, v3_mul(force, traits->inverse_mass));
    uint32_t lane = body->slot % LANES;
    tum_drive_lanes *drive = drive_of(tum_shard_of(sim, body->slot), body->slot);
    quat rotation = wquat_lane(&tum_motion_of(sim, body->slot)->rotation, lane);
    v3 rate = v3_add(w3_lane(&drive->torque, lane), stored_momentum(traits, rotation, torque));
    w3_set_lane(&drive->torque, lane,
                held_to(dv3_from(rate), 2 * TUM_MAX_SPIN / sim->tick_s / v3_smallest(traits->turning)));
}
