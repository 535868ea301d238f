// Creating, changing and removing bodies by id, with their names, owners and data.
#include <inttypes.h>

#include "core/bodies/motion.h"
#include "core/contacts/edits.h"
#include "core/world/internal.h"

// ---- Labels

tum_id tum_body_named(const tum_world *world, const char *name) {
    FOR_EACH_MATCH(index, &world->bodies_by_name, tum_hash_text(name)) {
        const tum_body *body = tum_body_at(&world->bodies, index);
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
    assert(def->data_size <= TUM_MAX_DATA_BYTES);
    return (tum_label){.name = tum_copy_text(def->name),
                       .owner = tum_copy_text(def->owner),
                       .data = def->data_size ? tum_copy(def->data, def->data_size) : NULL,
                       .data_size = (uint32_t)def->data_size};
}

static void attach_label(tum_world *world, uint32_t index, tum_label label) {
    tum_body *body = tum_body_at(&world->bodies, index);
    assert(!body->label);
    if (label.name || label.owner || label.data) body->label = tum_copy(&label, sizeof label);
    if (label.name) tum_table_add(&world->bodies_by_name, tum_hash_text(label.name), index);
}

static void detach_label(tum_world *world, uint32_t index) {
    tum_body *body = tum_body_at(&world->bodies, index);
    if (body->label && body->label->name)
        tum_table_remove(&world->bodies_by_name, tum_hash_text(body->label->name), index);
    tum_free_label(body->label);
    body->label = NULL;
}

void tum_register_body(tum_world *world, uint32_t index, tum_label label) {
    const tum_body *body = tum_body_at(&world->bodies, index);
    attach_label(world, index, label);
    if (body->props->def.motion == TUM_CHARACTER) tum_reset_character(&world->characters, body->id, true);
    if (body->props->def.vehicle) tum_update_vehicle(&world->vehicles, index, true);
    if (!tum_is_awake(body)) tum_note_rest(world, index);
}

// ---- Creating and removing

bool tum_world_has_room(const tum_world *world, uint64_t count, tum_error *error) {
    if (count > world->config.max_bodies || world->bodies.count + count > world->config.max_bodies)
        return tum_fail(error, TUM_LIMIT,
                        "%" PRIu64 " more bodies don't fit: a world holds at most %u, and has %u (--max-bodies)", count,
                        world->config.max_bodies, world->bodies.count);
    return count < UINT32_MAX - world->last_body || tum_fail(error, TUM_LIMIT, "this world has used up its body ids");
}

// Checks `def` for the body `self`, or for a new one if that is 0, and points it at its shape.
static bool resolve(const tum_world *world, tum_id self, tum_body_def *def, tum_error *error) {
    if (def->shape_name) def->shape = tum_world_find_shape(world, def->shape_name);
    if (!def->shape && def->shape_name)
        return tum_fail(error, TUM_NOT_FOUND, "shape: there is no shape \"%s\"", def->shape_name);
    if (!def->shape) return tum_fail(error, TUM_BAD_REQUEST, "shape: a body needs one");
    if (!tum_check_name("name", def->name, error) || !tum_check_name("owner", def->owner, error)) return false;
    if (def->data_size > TUM_MAX_DATA_BYTES)
        return tum_fail(error, TUM_LIMIT, "data: it has %zu bytes; allowed is at most %d", def->data_size,
                        TUM_MAX_DATA_BYTES);
    tum_id holder = def->name ? tum_body_named(world, def->name) : 0;
    if (holder && holder != self)
        return tum_fail(error, TUM_EXISTS, "name: \"%s\" is already body %u", def->name, holder);
    if (def->motion == TUM_STATIC && !(v3_is_zero(def->velocity) && v3_is_zero(def->angular_velocity)))
        return tum_fail(error, TUM_BAD_REQUEST, "%s: a static body can't move; make it \"kinematic\"",
                        v3_is_zero(def->velocity) ? "angular_velocity" : "velocity");
    if (def->path && def->motion != TUM_KINEMATIC)
        return tum_fail(error, TUM_BAD_REQUEST, "path: its body must be \"kinematic\"");
    return (!def->path || tum_check_keyframes(def->path, error)) && tum_check_properties(def, error);
}

bool tum_body_check(const tum_world *world, const tum_body_def *def, tum_error *error) {
    tum_body_def resolved = *def;
    return resolve(world, 0, &resolved, error);
}

static tum_rigid_state state_from_def(const tum_body_properties *props, const tum_body_def *def) {
    return tum_rigid_state_from(props, def->position, def->rotation, def->velocity, def->angular_velocity);
}

tum_id tum_body_create(tum_world *world, const tum_body_def *def, tum_error *error) {
    tum_body_def resolved = *def;
    if (!tum_world_has_room(world, 1, error) || !resolve(world, 0, &resolved, error)) return 0;
    tum_label label = label_from(def);
    tum_catalog_use(&world->catalog, &resolved);
    const tum_body_properties *props = tum_acquire_properties(&world->bodies.properties, &resolved);
    tum_rigid_state state = state_from_def(props, def);
    tum_id id = ++world->last_body;
    uint32_t index = tum_add_body(&world->pairs, id, props, &state);
    tum_register_body(world, index, label);
    if (def->path) tum_begin_path(world, id, def);
    tum_wake_around_fluid(&world->fluids, index);
    tum_note_change(&world->bodies, index, TUM_CHANGE_CREATED);
    return id;
}

bool tum_body_remove(tum_world *world, tum_id id, tum_error *error) {
    uint32_t index;
    if (!tum_locate_body(&world->bodies, "body", id, &index, error)) return false;
    const tum_body *body = tum_body_at(&world->bodies, index);
    tum_body_def def = body->props->def; // a copy, since its properties may go with it
    while (body->first_joint != TUM_NONE) tum_discard_joint(world, tum_edge_index(body->first_joint));
    tum_forget_placement(&world->placements, id);
    tum_leave_group(world, index);
    tum_note_change(&world->bodies, index, TUM_CHANGE_REMOVED);
    detach_label(world, index);
    tum_end_path(&world->paths, id);
    tum_wake_around_fluid(&world->fluids, index);
    tum_remove_body(&world->pairs, index);
    tum_catalog_release(&world->catalog, &def);
    if (def.motion == TUM_CHARACTER) tum_reset_character(&world->characters, id, false);
    tum_forget_vehicle(&world->vehicles, id);
    tum_wake_vehicles_on(&world->vehicles, id);
    return true;
}

// ---- Changing

static bool same_v3(v3 a, v3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
static bool same_dv3(dv3 a, dv3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
static bool same_quat(quat a, quat b) { return same_v3(quat_vector(a), quat_vector(b)) && a.w == b.w; }

static bool same_pose(const tum_body_def *a, const tum_body_def *b) {
    return same_dv3(a->position, b->position) && same_quat(a->rotation, b->rotation);
}

static bool same_velocities(const tum_body_def *a, const tum_body_def *b) {
    return same_v3(a->velocity, b->velocity) && same_v3(a->angular_velocity, b->angular_velocity);
}

static bool same_label(const tum_body_def *a, const tum_body_def *b) {
    return tum_same_text(a->name, b->name) && tum_same_text(a->owner, b->owner) && a->data_size == b->data_size &&
           (!a->data_size || memcmp(a->data, b->data, a->data_size) == 0);
}

// All of its tum_body_entry but the label. Shapes' names are the catalog's own.
static bool same_looks(const tum_body_def *a, const tum_body_def *b) {
    return a->shape_name == b->shape_name && a->motion == b->motion && same_v3(a->scale, b->scale) &&
           same_v3(a->surface_velocity, b->surface_velocity) && a->has_fluid == b->has_fluid;
}

// The new state, with the exact bits of whatever has not changed: a round trip through users' terms would round them.
static tum_rigid_state updated_state(const tum_body_store *bodies, const tum_body *body,
                                     const tum_body_properties *props, const tum_body_def *before,
                                     const tum_body_def *after) {
    const tum_body_properties *old_props = body->props;
    tum_rigid_state old = tum_rigid_state_of(bodies, body);
    tum_rigid_state state = state_from_def(props, after);
    if (!same_v3(props->center, old_props->center) || !same_quat(props->principal, old_props->principal)) return state;
    if (same_pose(before, after)) state.center = old.center;
    if (!same_quat(before->rotation, after->rotation)) return state;
    state.rotation = old.rotation;
    bool has_same_inertia =
        same_v3(props->spin_per_momentum, old_props->spin_per_momentum) && props->lock == old_props->lock;
    if (has_same_inertia && same_v3(before->angular_velocity, after->angular_velocity) && after->motion != TUM_STATIC)
        state.momentum = old.momentum;
    return state;
}

// The step can take a body past what a command may give it: a tumble past the limit on spin, or its origin past the
// edge of the range. That must not stop a command that leaves those as they are.
static bool resolve_changes(const tum_world *world, tum_id id, const tum_body_def *before, tum_body_def *after,
                            tum_error *error) {
    bool keeps_velocity = same_v3(before->velocity, after->velocity);
    bool keeps_spin = same_v3(before->angular_velocity, after->angular_velocity);
    tum_body_def changes = *after;
    if (same_dv3(before->position, after->position)) changes.position = (dv3){0, 0, 0};
    if (keeps_velocity) changes.velocity = v3_splat(0);
    if (keeps_spin) changes.angular_velocity = v3_splat(0);
    if (!resolve(world, id, &changes, error)) return false;
    after->shape = changes.shape;
    // A body that becomes static stops.
    if (after->motion == TUM_STATIC && keeps_velocity) after->velocity = v3_splat(0);
    if (after->motion == TUM_STATIC && keeps_spin) after->angular_velocity = v3_splat(0);
    return true;
}

// A command that sets how a body moves overrides what its controllers were doing with it.
static void tell_controllers(tum_world *world, tum_id id, const tum_body_def *before, const tum_body_def *after) {
    bool keeps_motion = after->motion == before->motion;
    bool restarts = !keeps_motion || !same_velocities(before, after);
    if (restarts || !same_pose(before, after)) tum_cancel_moves(&world->pushes, id, keeps_motion);
    if (restarts) tum_reset_character(&world->characters, id, after->motion == TUM_CHARACTER);
    if (!same_dv3(before->position, after->position)) tum_note_character_placed(&world->characters, id);
}

// Gives the body its new properties and state. Returns whether either has changed.
static bool update_physics(tum_world *world, uint32_t index, const tum_body_def *before, const tum_body_def *after) {
    tum_body_store *bodies = &world->bodies;
    const tum_body *body = tum_body_at(bodies, index);
    const tum_body_properties *props = tum_acquire_properties(&bodies->properties, after);
    if (props == body->props && same_pose(before, after) && same_velocities(before, after)) {
        tum_release_properties(&bodies->properties, props);
        return false;
    }
    tum_rigid_state state = updated_state(bodies, body, props, before, after);
    tell_controllers(world, body->id, before, after);
    tum_note_placement(world, index, !same_pose(before, after), !same_velocities(before, after));
    if (props->radius != body->props->radius || props->shape != body->props->shape) world->history.shape_changes++;
    tum_wake_around_fluid(&world->fluids, index);
    tum_change_body(&world->pairs, index, props, &state);
    tum_wake_around_fluid(&world->fluids, index);
    tum_update_vehicle(&world->vehicles, index, !same_pose(before, after) || !same_velocities(before, after));
    tum_wake_vehicles_on(&world->vehicles, body->id);
    if (!tum_is_awake(body)) tum_note_rest(world, index);
    return true;
}

bool tum_body_update(tum_world *world, tum_id id, const tum_body_def *def, tum_error *error) {
    uint32_t index;
    if (!tum_locate_body(&world->bodies, "body", id, &index, error)) return false;
    tum_body_def before;
    tum_body_describe(world, id, &before);
    tum_body_def after = *def;
    tum_keep_path_consistent(&before, &after);
    if (!resolve_changes(world, id, &before, &after, error)) return false;
    tum_catalog_use(&world->catalog, &after);

    bool has_new_label = !same_label(&before, &after);
    uint32_t what = 0;
    if (has_new_label || !same_looks(&before, &after) || !tum_same_vehicle(before.vehicle, after.vehicle))
        what |= TUM_CHANGE_ENTRY;
    if (!same_pose(&before, &after)) what |= TUM_CHANGE_TELEPORTED;
    if (update_physics(world, index, &before, &after)) what |= TUM_CHANGE_STATE;
    if (before.path || after.path) tum_update_path(world, id, &before, &after);
    if (!tum_same_text(before.owner, after.owner)) tum_cancel_players_pushes(&world->pushes, id);
    if (has_new_label) {
        tum_label label = label_from(&after); // before the old one goes, since `after` may point into it
        detach_label(world, index);
        attach_label(world, index, label);
    }
    tum_catalog_release(&world->catalog, &before);
    if (what) tum_note_change(&world->bodies, index, what);
    return true;
}
