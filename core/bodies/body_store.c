#include "core/bodies/body_store.h"

_Static_assert(sizeof(tum_body) == 2 * TUM_CACHE_LINE, "a pair reads two lines of each body");
_Static_assert(offsetof(tum_body, props) == TUM_CACHE_LINE, "prefetches take `center` and `props` for the two lines");

void tum_body_store_free(tum_body_store *bodies) {
    for (uint32_t i = 0; i < bodies->shards.count; i++) {
        free(bodies->shards.items[i]->forces);
        free(bodies->shards.items[i]->bounds);
        free(bodies->shards.items[i]);
    }
    array_free(&bodies->shards);
    array_free(&bodies->all);
    array_free(&bodies->vacant);
    array_free(&bodies->changes);
    array_free(&bodies->collision_groups);
    tum_table_free(&bodies->by_id);
    tum_property_store_free(&bodies->properties);
}

bool tum_locate_body(const tum_body_store *bodies, const char *key, tum_id id, uint32_t *index, tum_error *error) {
    *index = tum_body_index(bodies, id);
    return *index != TUM_NONE || tum_fail(error, TUM_NOT_FOUND, "%s: there is no body %u", key, id);
}

tum_ranking tum_bodies_by_id(const tum_body_store *bodies) {
    tum_ranking order = {0};
    for (uint32_t i = 0; i < bodies->all.count; i++) {
        const tum_body *body = tum_body_at(bodies, i);
        if (body->props) array_push(&order, (tum_ranked){.rank = body->id, .item = i});
    }
    tum_sort_ranking(&order);
    return order;
}

void tum_note_change(tum_body_store *bodies, uint32_t index, uint32_t what) {
    if (!bodies->tracks_changes) return;
    tum_body *body = tum_body_at(bodies, index);
    if (body->change == TUM_NONE) {
        body->change = bodies->changes.count;
        array_push(&bodies->changes, (tum_change){.id = body->id, .index = index});
    }
    assert(bodies->changes.items[body->change].id == body->id);
    bodies->changes.items[body->change].what |= what;
}

// ---- Slots

tum_rigid_state tum_rigid_state_of(const tum_body_store *bodies, const tum_body *body) {
    if (!tum_is_awake(body)) return (tum_rigid_state){.center = body->center, .rotation = body->rotation};
    const tum_motion_lanes *motion = tum_motion_of(bodies, body->slot);
    uint32_t lane = body->slot % LANES;
    return (tum_rigid_state){.center = tum_center_in(motion, lane),
                             .rotation = wquat_lane(&motion->rotation, lane),
                             .velocity = w3_lane(&motion->velocity, lane),
                             .momentum = w3_lane(&motion->momentum, lane)};
}

static void write_lane(tum_motion_lanes *motion, uint32_t lane, const tum_rigid_state *state, v3 spin_per_momentum) {
    tum_set_center(motion, lane, state->center);
    wquat_set_lane(&motion->rotation, lane, state->rotation);
    w3_set_lane(&motion->velocity, lane, state->velocity);
    w3_set_lane(&motion->momentum, lane, state->momentum);
    w3_set_lane(&motion->spin_per_momentum, lane, spin_per_momentum);
}

void tum_write_rigid_state(const tum_body_store *bodies, const tum_body *body, const tum_rigid_state *state) {
    assert(tum_is_awake(body));
    write_lane(tum_motion_of(bodies, body->slot), body->slot % LANES, state, body->props->spin_per_momentum);
}

tum_force_lanes *tum_force_lanes_of(tum_body_store *bodies, uint32_t slot) {
    tum_shard *shard = tum_shard_of(bodies, slot);
    if (!shard->forces) {
        shard->forces = tum_alloc_aligned(TUM_SHARD_BUNDLES * sizeof *shard->forces);
        for (int i = 0; i < TUM_SHARD_BUNDLES; i++) shard->forces[i].gravity_scale = w3_splat(v3_splat(1));
    }
    return &shard->forces[tum_bundle_of(slot)];
}

static tum_bounds_lanes *bounds_lanes_of(const tum_body_store *bodies, uint32_t slot) {
    tum_shard *shard = tum_shard_of(bodies, slot);
    if (!shard->bounds) shard->bounds = tum_alloc_aligned(TUM_SHARD_BUNDLES * sizeof *shard->bounds);
    return &shard->bounds[tum_bundle_of(slot)];
}

static void fill_force_lanes(tum_force_lanes *forces, uint32_t lane, const tum_body_properties *props) {
    float applies = props->def.motion == TUM_DYNAMIC ? 1.0f : 0.0f; // a character's controller makes it fall
    w3_set_lane(&forces->gravity_scale, lane, v3_scale(tum_free_axes(props->lock), applies * props->def.gravity_scale));
    forces->linear_damping[lane] = applies * props->def.linear_damping;
    forces->angular_damping[lane] = applies * props->def.angular_damping;
}

// Fills in all but the copy of its fat AABB, which the broad phase writes.
static void fill_slot(tum_body_store *bodies, uint32_t slot, uint32_t index, const tum_rigid_state *state) {
    tum_body *body = tum_body_at(bodies, index);
    const tum_body_properties *props = body->props;
    assert(slot < bodies->awake_count && props->def.motion != TUM_STATIC && !body->frozen);
    tum_shard *shard = tum_shard_of(bodies, slot);
    tum_lane_sets *sets = tum_sets_of(bodies, slot);
    uint32_t lane = slot % LANES;
    body->slot = slot;
    shard->body[slot % TUM_SHARD_SLOTS] = index;
    tum_write_rigid_state(bodies, body, state);

    tum_set_lane_bit(&sets->used, slot, true);
    tum_set_lane_bit(&sets->colliding, slot, props->collides);
    tum_set_lane_bit(&sets->jointed, slot, body->first_joint != TUM_NONE);
    tum_set_lane_bit(&sets->non_ballistic, slot, !props->ballistic);
    tum_set_lane_bit(&shard->needs_conversion[tum_bundle_of(slot)], slot, props->has_offset || props->lock);
    bodies->jointed_slots_changed |= body->first_joint != TUM_NONE;
    bodies->ghost_changes += !props->collides;

    if (!props->ballistic || shard->forces) fill_force_lanes(tum_force_lanes_of(bodies, slot), lane, props);
    if (!props->collides) return;
    tum_bounds_lanes *bounds = bounds_lanes_of(bodies, slot);
    bounds->radius[lane] = props->radius;
    bounds->turn_radius[lane] = props->turn_radius;
    bounds->margin[lane] = props->margin;
}

static void take_slot(tum_body_store *bodies, uint32_t index, const tum_rigid_state *state) {
    if (bodies->awake_count == bodies->shards.count * TUM_SHARD_SLOTS)
        array_push(&bodies->shards, tum_alloc_aligned(sizeof(tum_shard)));
    fill_slot(bodies, bodies->awake_count++, index, state);
}

static void move_slot(tum_body_store *bodies, uint32_t from, uint32_t to) {
    const tum_body *body = tum_body_in_slot(bodies, from);
    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    fill_slot(bodies, to, tum_index_in_slot(bodies, from), &state);
    if (!body->props->collides) return;
    const tum_bounds_lanes *old = bounds_lanes_of(bodies, from);
    tum_bounds_lanes *bounds = bounds_lanes_of(bodies, to);
    w3_set_lane(&bounds->low, to % LANES, w3_lane(&old->low, from % LANES));
    w3_set_lane(&bounds->high, to % LANES, w3_lane(&old->high, from % LANES));
    w3_set_lane(&bounds->extent, to % LANES, w3_lane(&old->extent, from % LANES));
}

// The last awake body fills the hole.
static void give_up_slot(tum_body_store *bodies, tum_body *body) {
    assert(body->slot < bodies->awake_count);
    uint32_t last = bodies->awake_count - 1;
    bodies->ghost_changes += !(tum_sets_of(bodies, body->slot)->colliding & tum_lane_bit(body->slot));
    bodies->jointed_slots_changed |= body->first_joint != TUM_NONE;
    if (last != body->slot) move_slot(bodies, last, body->slot);
    body->slot = TUM_NONE;
    bodies->awake_count--;

    tum_lane_sets *sets = tum_sets_of(bodies, last);
    tum_set_lane_bit(&sets->used, last, false);
    tum_set_lane_bit(&sets->colliding, last, false);
    tum_set_lane_bit(&sets->jointed, last, false);
    tum_set_lane_bit(&sets->non_ballistic, last, false);
    write_lane(tum_motion_of(bodies, last), last % LANES, &(tum_rigid_state){0}, v3_splat(0));
}

static void rest_at(tum_body *body, const tum_rigid_state *state) {
    body->center = state->center;
    body->rotation = state->rotation;
    body->travel = v3_splat(0);
    body->turn = v3_splat(0);
    body->motion_bound = 0;
    body->prediction_error = 0;
    body->sleep_time = 0;
    body->aabb_changed = false;
    body->motion_changed = false;
}

void tum_activate_body(tum_body_store *bodies, uint32_t index) {
    const tum_body *body = tum_body_at(bodies, index);
    assert(!tum_is_awake(body));
    bodies->before_rest_ends(bodies->rest_context, index);
    take_slot(bodies, index, &(tum_rigid_state){.center = body->center, .rotation = body->rotation});
}

void tum_deactivate_body(tum_body_store *bodies, uint32_t index) {
    tum_body *body = tum_body_at(bodies, index);
    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    give_up_slot(bodies, body);
    rest_at(body, &state);
}

// ---- Making and changing

uint32_t tum_insert_body(tum_body_store *bodies, tum_id id, const tum_body_properties *props,
                         const tum_rigid_state *state, bool awake) {
    assert(id && tum_body_index(bodies, id) == TUM_NONE);
    uint32_t index = array_take_index(&bodies->all, &bodies->vacant);
    tum_body *body = tum_body_at(bodies, index);
    *body = (tum_body){.props = props,
                       .id = id,
                       .slot = TUM_NONE,
                       .first_pair = TUM_NONE,
                       .first_joint = TUM_NONE,
                       .change = TUM_NONE,
                       .tree = TUM_NO_TREE};
    rest_at(body, state);
    if (awake) take_slot(bodies, index, state);
    tum_table_add(&bodies->by_id, id, index);
    bodies->count++;
    return index;
}

void tum_erase_body(tum_body_store *bodies, uint32_t index) {
    tum_body *body = tum_body_at(bodies, index);
    assert(body->first_pair == TUM_NONE && body->first_joint == TUM_NONE);
    assert(body->tree == TUM_NO_TREE && !body->label);
    if (tum_is_awake(body)) give_up_slot(bodies, body);
    tum_table_remove(&bodies->by_id, body->id, index);
    tum_release_properties(&bodies->properties, body->props);
    *body = (tum_body){.slot = TUM_NONE};
    array_push(&bodies->vacant, index);
    bodies->count--;
}

void tum_replace_body(tum_body_store *bodies, uint32_t index, const tum_body_properties *props,
                      const tum_rigid_state *state) {
    tum_body *body = tum_body_at(bodies, index);
    assert(!body->frozen);
    if (!tum_is_awake(body)) bodies->before_rest_ends(bodies->rest_context, index);
    bodies->ghost_changes += !body->props->collides;
    tum_release_properties(&bodies->properties, body->props);
    body->props = props;
    body->needs_search &= props->collides;

    bool is_static = props->def.motion == TUM_STATIC;
    if (is_static && tum_is_awake(body))
        give_up_slot(bodies, body);
    else if (tum_is_awake(body))
        fill_slot(bodies, body->slot, index, state);
    else if (!is_static)
        take_slot(bodies, index, state);

    float prediction_error = body->prediction_error; // its pairs' gaps have yet to be charged for that
    rest_at(body, state);
    if (!is_static) body->prediction_error = prediction_error;
    body->motion_changed = !is_static;
}
