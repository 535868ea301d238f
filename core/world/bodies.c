// Bodies by id and name.
#include <inttypes.h>

#include "core/world/internal.h"

bool tum_locate_body(const tum_world *world, const char *key, tum_id id, uint32_t *index, tum_error *error) {
    *index = tum_body_index(world, id);
    return *index != TUM_NONE || tum_fail(error, TUM_NOT_FOUND, "%s: there is no body %u", key, id);
}

tum_id tum_body_named(const tum_world *world, const char *name) {
    FOR_EACH_MATCH(index, &world->bodies_by_name, tum_hash_text(name)) {
        const tum_body *body = &world->sim.bodies.items[index];
        if (strcmp(body->label->name, name) == 0) return body->id;
    }
    return 0;
}

void tum_free_label(tum_label *label) {
    if (!label) return;
    free(label->name);
    free(label->owner);
    free(label->data);
    free(label);
}

static tum_label label_from(const tum_body_def *def) {
    return (tum_label){tum_copy_text(def->name), tum_copy_text(def->owner),
                       def->data_size ? tum_copy(def->data, def->data_size) : NULL, def->data_size};
}

static void attach_label(tum_world *world, uint32_t index, tum_label label) {
    if (label.name || label.owner || label.data) world->sim.bodies.items[index].label = tum_copy(&label, sizeof label);
    if (label.name) tum_table_add(&world->bodies_by_name, tum_hash_text(label.name), index);
}

static void detach_label(tum_world *world, uint32_t index) {
    tum_body *body = &world->sim.bodies.items[index];
    if (body->label && body->label->name)
        tum_table_remove(&world->bodies_by_name, tum_hash_text(body->label->name), index);
    tum_free_label(body->label);
    body->label = NULL;
}

void tum_register_body(tum_world *world, uint32_t index, tum_label label) {
    tum_table_add(&world->bodies_by_id, world->sim.bodies.items[index].id, index);
    attach_label(world, index, label);
    world->body_count++;
    const tum_body *body = &world->sim.bodies.items[index];
    if (body->traits->character) tum_enlist_character(world, body->id, true);
    if (!tum_is_awake(body)) tum_note_rest(world, index);
}

// ---- Creating, changing and removing

bool tum_world_has_room(const tum_world *world, uint64_t count, tum_error *error) {
    if (count > world->config.max_bodies || world->body_count + count > world->config.max_bodies)
        return tum_fail(error, TUM_LIMIT,
                        "%" PRIu64 " more bodies don't fit: a world holds at most %u, and has %u (--max-bodies)", count,
                        world->config.max_bodies, world->body_count);
    return count < UINT32_MAX - world->last_body || tum_fail(error, TUM_LIMIT, "this world has used up its body ids");
}

// Checks `def` for the body `self`, or for a new one, and points it at its shape.
static bool resolve(const tum_world *world, tum_id self, tum_body_def *def, tum_error *error) {
    if (def->shape_name) def->shape = tum_world_find_shape(world, def->shape_name);
    if (!def->shape && def->shape_name)
        return tum_fail(error, TUM_NOT_FOUND, "shape: there is no shape \"%s\"", def->shape_name);
    if (!def->shape) return tum_fail(error, TUM_BAD_REQUEST, "shape: a body needs one");
    if (!tum_check_name("name", def->name, error) || !tum_check_name("owner", def->owner, error)) return false;
    if (def->data_size > TUM_MAX_DATA_BYTES)
        return tum_fail(error, TUM_LIMIT, "data: it has %u bytes; allowed is at most %d", def->data_size,
                        TUM_MAX_DATA_BYTES);
    tum_id holder = def->name ? tum_body_named(world, def->name) : 0;
    if (holder && holder != self)
        return tum_fail(error, TUM_EXISTS, "name: \"%s\" is already body %u", def->name, holder);
    if (def->motion == TUM_STATIC && !(v3_is_zero(def->velocity) && v3_is_zero(def->angular_velocity)))
        return tum_fail(error, TUM_BAD_REQUEST, "%s: a static body can't move; make it \"kinematic\"",
                        v3_is_zero(def->velocity) ? "angular_velocity" : "velocity");
    return tum_check_traits(def, error);
}

bool tum_body_check(const tum_world *world, const tum_body_def *def, tum_error *error) {
    tum_body_def resolved = *def;
    return resolve(world, 0, &resolved, error);
}

tum_id tum_body_create(tum_world *world, const tum_body_def *def, tum_error *error) {
    tum_body_def resolved = *def;
    if (!tum_world_has_room(world, 1, error) || !resolve(world, 0, &resolved, error)) return 0;
    tum_label label = label_from(def);
    tum_catalog_use(&world->catalog, &resolved);
    const tum_traits *traits = tum_traits_acquire(&world->sim.traits, &resolved);
    tum_kinetics kinetics =
        tum_kinetics_from(traits, def->position, def->rotation, def->velocity, def->angular_velocity);
    uint32_t index = tum_add_body(&world->sim, ++world->last_body, traits, &kinetics);
    tum_register_body(world, index, label);
    tum_note_change(world, index, TUM_CHANGE_CREATED);
    return world->last_body;
}

bool tum_body_remove(tum_world *world, tum_id id, tum_error *error) {
    uint32_t index;
    if (!tum_locate_body(world, "body", id, &index, error)) return false;
    tum_body *body = &world->sim.bodies.items[index];
    tum_body_def def = body->traits->def;
    while (body->first_joint != TUM_NONE) tum_discard_joint(world, body->first_joint / 2);
    tum_note_change(world, index, TUM_CHANGE_REMOVED);
    detach_label(world, index);
    tum_table_remove(&world->bodies_by_id, id, index);
    tum_remove_body(&world->sim, index);
    tum_catalog_release(&world->catalog, &def);
    world->body_count--;
    if (def.motion == TUM_CHARACTER) tum_enlist_character(world, id, false);
    return true;
}

static bool same_v3(v3 a, v3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
static bool same_dv3(dv3 a, dv3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
static bool same_quat(quat a, quat b) { return same_v3(quat_vector(a), quat_vector(b)) && a.w == b.w; }

static bool same_pose(const tum_body_def *a, const tum_body_def *b) {
    return same_dv3(a->position, b->position) && same_quat(a->rotation, b->rotation);
}

static bool same_label(const tum_body_def *a, const tum_body_def *b) {
    return tum_same_text(a->name, b->name) && tum_same_text(a->owner, b->owner) && a->data_size == b->data_size &&
           (!a->data_size || memcmp(a->data, b->data, a->data_size) == 0);
}

// The new state, with the bits of whatever has not changed.
static tum_kinetics updated_kinetics(const tum_sim *sim, const tum_body *body, const tum_traits *traits,
                                     const tum_body_def *before, const tum_body_def *after) {
    tum_kinetics old = tum_kinetics_of(sim, body);
    tum_kinetics fresh =
        tum_kinetics_from(traits, after->position, after->rotation, after->velocity, after->angular_velocity);
    if (!same_v3(traits->center, body->traits->center) || !same_quat(traits->principal, body->traits->principal))
        return fresh;
    if (same_pose(before, after)) fresh.center = old.center;
    if (!same_quat(before->rotation, after->rotation)) return fresh;
    fresh.rotation = old.rotation;
    if (same_v3(before->angular_velocity, after->angular_velocity) && same_v3(traits->turning, body->traits->turning) &&
        traits->lock == body->traits->lock && after->motion != TUM_STATIC)
        fresh.momentum = old.momentum;
    return fresh;
}

// The step can take a body past what a command may give it: a tumble past the limit on spin, or its origin past the
// edge of the range. That must not stop a command that leaves those as they are.
static bool resolve_changes(const tum_world *world, tum_id id, const tum_body_def *before, tum_body_def *after,
                            tum_error *error) {
    tum_body_def changes = *after;
    if (same_dv3(before->position, after->position)) changes.position = (dv3){0, 0, 0};
    if (same_v3(before->velocity, after->velocity)) changes.velocity = v3_splat(0);
    if (same_v3(before->angular_velocity, after->angular_velocity)) changes.angular_velocity = v3_splat(0);
    bool is_sound = resolve(world, id, &changes, error);
    after->shape = changes.shape;
    return is_sound;
}

bool tum_body_update(tum_world *world, tum_id id, const tum_body_def *def, tum_error *error) {
    tum_sim *sim = &world->sim;
    uint32_t index;
    tum_body_def before, after = *def;
    if (!tum_locate_body(world, "body", id, &index, error) || !tum_body_describe(world, id, &before)) return false;
    if (after.motion == TUM_STATIC && same_v3(after.velocity, before.velocity)) after.velocity = v3_splat(0);
    if (after.motion == TUM_STATIC && same_v3(after.angular_velocity, before.angular_velocity))
        after.angular_velocity = v3_splat(0);
    if (!resolve_changes(world, id, &before, &after, error)) return false;
    tum_body *body = &sim->bodies.items[index];
    tum_catalog_use(&world->catalog, &after);
    const tum_traits *traits = tum_traits_acquire(&sim->traits, &after);
    bool relabelled = !same_label(&before, &after), placed = !same_pose(&before, &after);
    bool redirected =
        !same_v3(before.velocity, after.velocity) || !same_v3(before.angular_velocity, after.angular_velocity);
    uint32_t what =
        (relabelled || after.shape_name != before.shape_name || after.motion != before.motion ? TUM_CHANGE_ENTRY : 0) |
        (placed ? TUM_CHANGE_TELEPORTED : 0);
    if (placed || redirected || traits != body->traits) {
        tum_kinetics kinetics = updated_kinetics(sim, body, traits, &before, &after);
        if (placed || redirected || after.motion != before.motion)
            tum_cancel_steering(world, id, after.motion == before.motion);
        if (redirected || after.motion != before.motion) tum_enlist_character(world, id, traits->character);
        if (!same_dv3(before.position, after.position)) tum_lift_character(world, id);
        world->history.reshapings += traits->radius != body->traits->radius || traits->shape != body->traits->shape;
        tum_change_body(sim, index, traits, &kinetics);
        if (!tum_is_awake(body)) tum_note_rest(world, index);
        what |= TUM_CHANGE_STATE;
    } else {
        tum_traits_release(&sim->traits, traits);
    }
    if (!tum_same_text(before.owner, after.owner)) tum_cancel_players_pushes(world, id);
    if (relabelled) {
        tum_label label = label_from(&after); // before the old one goes, since `after` may point into it
        detach_label(world, index);
        attach_label(world, index, label);
    }
    tum_catalog_release(&world->catalog, &before);
    if (what) tum_note_change(world, index, what);
    return true;
}

// ---- Reading

bool tum_body_read(const tum_world *world, tum_id id, tum_body_state *state) {
    uint32_t index = tum_body_index(world, id);
    if (index != TUM_NONE) *state = tum_state_of(&world->sim, index);
    return index != TUM_NONE;
}

bool tum_body_identify(const tum_world *world, tum_id id, tum_body_entry *entry) {
    uint32_t index = tum_body_index(world, id);
    if (index == TUM_NONE) return false;
    const tum_body *body = &world->sim.bodies.items[index];
    tum_label label = body->label ? *body->label : (tum_label){0};
    *entry =
        (tum_body_entry){body->traits->def.shape_name, label.name,         label.owner, label.data, label.data_size,
                         body->traits->def.motion,     body->traits->shape};
    return true;
}

bool tum_body_describe(const tum_world *world, tum_id id, tum_body_def *def) {
    tum_body_state state;
    if (!tum_body_read(world, id, &state)) return false;
    const tum_body *body = &world->sim.bodies.items[state.index];
    tum_label label = body->label ? *body->label : (tum_label){0};
    *def = body->traits->def;
    def->name = label.name, def->owner = label.owner, def->data = label.data, def->data_size = label.data_size;
    def->position = state.position, def->rotation = state.rotation;
    def->velocity = state.velocity, def->angular_velocity = state.angular_velocity;
    return true;
}

bool tum_body_examine(const tum_world *world, tum_id id, tum_body_facts *facts) {
    tum_body_state state;
    if (!tum_body_read(world, id, &state)) return false;
    const tum_traits *traits = world->sim.bodies.items[state.index].traits;
    const tum_body_def *def = &traits->def;
    *facts = (tum_body_facts){.mass = traits->mass,
                              .max_force = traits->max_force,
                              .max_impulse = traits->max_impulse,
                              .center_of_mass =
                                  def->has_center_of_mass ? def->center_of_mass : v3_from(def->shape->mass.center)};
    facts->grounded = traits->character && tum_find_walker(world, id)->grounded;
    memcpy(facts->inertia, traits->inertia, sizeof facts->inertia);
    m3 r = m3_transpose(m3_from_quat(state.rotation));
    v3 rows[3] = {r.x, r.y, r.z};
    for (int out = 0; out < 9; out++)
        for (int in = 0; in < 9; in++)
            facts->world_inertia[out] +=
                (double)v3_at(rows[out / 3], in / 3) * traits->inertia[in] * v3_at(rows[out % 3], in % 3);
    return true;
}

tum_ranking tum_bodies_in_order(const tum_world *world) {
    tum_ranking order = {0};
    for (uint32_t i = 0; i < world->sim.bodies.count; i++)
        if (world->sim.bodies.items[i].traits) array_push(&order, (tum_ranked){world->sim.bodies.items[i].id, i});
    tum_sort_ranking(&order);
    return order;
}

void tum_world_list_bodies(const tum_world *world, tum_id *ids) {
    tum_ranking order = tum_bodies_in_order(world);
    for (uint32_t i = 0; i < order.count; i++) ids[i] = order.items[i].rank;
    array_free(&order);
}

static bool is_adjusted(const tum_sim *sim, uint32_t slot) {
    return tum_shard_of(sim, slot)->adjusted[tum_bundle_of(slot)] & tum_lane_bit(slot);
}

// As tum_state_of, but from the columns alone and a bundle at a time: snapshots read every awake body.
void tum_world_read_awake(const tum_world *world, uint32_t first, uint32_t count, tum_body_state *states) {
    const tum_sim *sim = &world->sim;
    for (uint32_t slot = first; slot < first + count;) {
        const tum_motion_lanes *motion = tum_motion_of(sim, slot);
        w3 spin = wquat_rotate(motion->rotation, w3_mul(motion->turning, motion->momentum));
        for (uint32_t lane = slot % LANES; lane < LANES && slot < first + count; lane++, slot++, states++) {
            states->index = tum_body_in(sim, slot);
            states->position = tum_center_in(motion, lane);
            states->rotation = wquat_lane(&motion->rotation, lane);
            states->velocity = w3_lane(&motion->velocity, lane);
            states->angular_velocity = w3_lane(&spin, lane);
            states->asleep = false;
            if (is_adjusted(sim, slot)) *states = tum_state_of(sim, states->index);
            states->id = 0;
        }
    }
}

void tum_world_locate_awake(const tum_world *world, uint32_t first, uint32_t count, uint32_t *indices, dv3 *positions) {
    const tum_sim *sim = &world->sim;
    for (uint32_t slot = first; slot < first + count; slot += LANES) { // too sparse for the processor to foresee
        const tum_motion_lanes *motion = tum_motion_of(sim, slot);
        __builtin_prefetch(motion->x), __builtin_prefetch(motion->y), __builtin_prefetch(motion->z);
    }
    for (uint32_t i = 0, slot = first; i < count;) {
        const tum_motion_lanes *motion = tum_motion_of(sim, slot);
        const uint32_t *bodies = &tum_shard_of(sim, slot)->body[tum_bundle_of(slot) * LANES];
        uint32_t adjusted = tum_shard_of(sim, slot)->adjusted[tum_bundle_of(slot)];
        for (uint32_t lane = slot % LANES; lane < LANES && i < count; lane++, slot++, i++) {
            indices[i] = bodies[lane];
            positions[i] = tum_center_in(motion, lane);
            if (adjusted >> lane & 1) positions[i] = tum_state_of(sim, bodies[lane]).position;
        }
    }
}
