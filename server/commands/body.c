// body.create, body.remove, body.set, body.get and body.info.
#include "server/commands/access.h"

#include <assert.h>

#include "server/commands/avatar.h"
#include "server/commands/body_definition.h"
#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/commands/preparation.h"
#include "server/commands/scene.h"
#include "server/commands/vehicle_definition.h"

#define BODY_FIELD FIELD("body", ID, "Its id or name.", REQUIRED)

// Reads each definition here and again to create it, so that no list of them all is held.
static bool check_all(tum_call *call, const tum_value *bodies, tum_body_tally *tally) {
    tum_name_map names = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < bodies->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "bodies"), i);
        tum_body_builder builder;
        ok = tum_read_body(call, tum_item(bodies, i), path, &builder) &&
             tum_check_body_builder(call, &builder, tally->count, path) &&
             tum_check_name_is_unique(&names, builder.def.name, path, call->fault);
        if (ok) tum_tally_bodies(tally, &builder.def, tum_body_builder_count(&builder));
        tum_body_builder_free(&builder);
    }
    tum_name_map_free(&names);
    return ok;
}

tum_id tum_add_bodies(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    tum_body_builder builder;
    bool ok = tum_read_body(call, definition, path, &builder) && tum_check_body_builder(call, &builder, 0, path);
    // body.create has claimed memory for its whole list. A scene claims for one definition at a time.
    bool claims = ok && !call->has_all_memory;
    if (claims) {
        tum_body_tally tally = {0};
        tum_tally_bodies(&tally, &builder.def, tum_body_builder_count(&builder));
        ok = tum_claim_for_bodies(call, &tally);
    }

    tum_id first = ok ? tum_create_bodies(call, &builder, path) : 0;
    tum_body_builder_free(&builder);
    if (claims) {
        tum_renew_reservation(call->instance);
        tum_release_call(call);
    }
    return first;
}

static bool create(tum_call *call) {
    const tum_value *bodies = &call->values[0];
    tum_body_tally tally = {0};
    if (!check_all(call, bodies, &tally) || !tum_claim_for_bodies(call, &tally)) return false;
    uint64_t count = tally.count;
    tum_id first = 0;
    for (uint32_t i = 0; i < bodies->count; i++) {
        tum_id id = tum_add_bodies(call, tum_item(bodies, i), TUM_AT_INDEX(TUM_AT_KEY(NULL, "bodies"), i));
        if (!id) return false;
        if (i == 0) first = id;
        assert(id >= first && id - first < count);
    }

    tum_put_array(tum_key(call->result, "ids"), count);
    for (uint64_t i = 0; i < count; i++) tum_put_uint(call->reply, first + i);
    return true;
}

const tum_method tum_body_create_method = {
    .name = "body.create",
    .about = "Makes all of the bodies, or none.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA(FIELD("bodies", LIST, "Their definitions.", OF(MAP, .schema = &tum_body_schema), REQUIRED)),
    .result = SCHEMA(FIELD("ids", LIST, "One for each body, copies included, in order.", OF(INTEGER), REQUIRED)),
    .prepare = tum_prepare_bodies,
    .run = create,
};

static bool remove_bodies(tum_call *call) {
    tum_id *ids = tum_read_body_ids(call, NULL, &call->values[0], "bodies");
    if (!ids) return false;
    tum_remove_bodies(call->instance, ids, call->values[0].count);
    free(ids);
    return true;
}

const tum_method tum_body_remove_method = {
    .name = "body.remove",
    .about = "Removes all of the bodies and their joints, or none.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA(FIELD("bodies", LIST, "Their ids or names.", OF(ID), REQUIRED)),
    .run = remove_bodies,
};

enum { SET_BODY, SET_CLEAR, SET_KEYS };
static const tum_field set_fields[] = {[SET_BODY] = BODY_FIELD, [SET_CLEAR] = CLEAR_FIELD};

static void prepare_set(tum_call *call) {
    const msgpack_object *body = tum_map_find(call->params, "body");
    tum_value id;
    tum_body_entry entry = {.motion = TUM_DYNAMIC};
    if (call->instance && body && tum_read_value(&set_fields[SET_BODY], body, NULL, &id, call->fault))
        tum_body_identify(call->instance->world, tum_read_body_id(call, NULL, &id, NULL), &entry);
    tum_prepare_body(call, call->params, entry.motion, entry.shape);
}

static bool set(tum_call *call) {
    const tum_value *keys = &call->values[SET_KEYS];
    tum_id id = tum_read_body_id(call, NULL, &call->values[SET_BODY], TUM_AT_KEY(NULL, "body"));
    uint64_t cleared;
    if (!id || !tum_read_clear(&call->values[SET_CLEAR], &tum_body_keys, keys, &cleared, call->fault)) return false;

    tum_body_def before;
    tum_body_describe(call->instance->world, id, &before);
    tum_body_builder builder;
    tum_body_builder_begin(&builder, before);
    tum_error error;
    bool ok = tum_edit_body(call, keys, cleared, NULL, &builder) && tum_claim_for_edit(call, &before, &builder.def) &&
              (tum_body_update(call->instance->world, id, &builder.def, &error) ||
               tum_refuse_error(call->fault, NULL, &error));
    if (ok && tum_map_find(call->params, "owner")) tum_note_owner(call->instance, id, builder.def.owner);
    tum_body_builder_free(&builder);
    return ok;
}

const tum_method tum_body_set_method = {
    .name = "body.set",
    .about = "Changes the keys that are given; the others stay. A new position or rotation is a teleport.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = &(const tum_schema){TUM_FIELDS(set_fields), .more = &tum_body_keys, .partial = true},
    .prepare = prepare_set,
    .run = set,
};

static tum_id *list_visible(const tum_world *world, tum_visibility *visibility, uint32_t *count) {
    uint32_t total = tum_world_statistics(world).bodies;
    tum_id *ids = tum_alloc(total, sizeof *ids);
    tum_world_list_bodies(world, ids);

    uint32_t kept = 0;
    for (uint32_t i = 0; i < total; i++)
        if (tum_is_visible(visibility, ids[i])) ids[kept++] = ids[i];
    *count = kept;
    return ids;
}

static void put_column(tum_open_map map, const char *key, const tum_body_state *states, uint32_t count, size_t offset,
                       size_t width) {
    tum_put_array(tum_key(map, key), width * count);
    for (uint32_t i = 0; i < count; i++)
        for (size_t part = 0; part < width; part++)
            tum_put_float(map.writer, ((const float *)((const char *)&states[i] + offset))[part]);
}

static void put_states(tum_open_map map, const tum_world *world, const tum_id *ids, uint32_t count) {
    enum { BYTES_PER_BODY = 83 };
    tum_body_state *states = tum_alloc(count, sizeof *states);
    for (uint32_t i = 0; i < count; i++) tum_body_read(world, ids[i], &states[i]);

    tum_writer_reserve(map.writer, 128 + (size_t)count * BYTES_PER_BODY);
    tum_put_uint(tum_key(map, "tick"), tum_world_tick(world));
    tum_put_uints(tum_key(map, "ids"), ids, count);
    tum_put_array(tum_key(map, "position"), 3 * (size_t)count);
    for (uint32_t i = 0; i < count; i++) {
        tum_put_double(map.writer, states[i].position.x);
        tum_put_double(map.writer, states[i].position.y);
        tum_put_double(map.writer, states[i].position.z);
    }
    put_column(map, "rotation", states, count, offsetof(tum_body_state, rotation), 4);
    put_column(map, "velocity", states, count, offsetof(tum_body_state, velocity), 3);
    put_column(map, "angular_velocity", states, count, offsetof(tum_body_state, angular_velocity), 3);
    tum_put_array(tum_key(map, "asleep"), count);
    for (uint32_t i = 0; i < count; i++) tum_put_bool(map.writer, states[i].asleep);
    free(states);
}

static void put_contact_forces(tum_open_map map, const tum_world *world, const tum_id *ids, uint32_t count) {
    tum_put_array(tum_key(map, "contact_force"), 3 * (size_t)count);
    for (uint32_t i = 0; i < count; i++) {
        v3 force;
        tum_body_contact_force(world, ids[i], &force);
        for (int axis = 0; axis < 3; axis++) tum_put_float(map.writer, v3_at(force, axis));
    }
}

static bool get(tum_call *call) {
    const tum_value *bodies = &call->values[0];
    if (!tum_spend_work(call, bodies->object ? bodies->count : tum_world_statistics(call->instance->world).bodies))
        return false;

    tum_visibility visibility = tum_visibility_of(call);
    uint32_t count = bodies->count;
    tum_id *ids = bodies->object ? tum_read_body_ids(call, &visibility, bodies, "bodies")
                                 : list_visible(call->instance->world, &visibility, &count);
    tum_visibility_free(&visibility);
    if (!ids) return false;
    put_states(call->result, call->instance->world, ids, count);
    if (call->values[1].flag) put_contact_forces(call->result, call->instance->world, ids, count);
    free(ids);
    return true;
}

const tum_method tum_body_get_method = {
    .name = "body.get",
    .about = "Reads the state of bodies as flat columns at full precision, in the order asked.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params =
        SCHEMA(FIELD("bodies", LIST, "Their ids or names. Without it, all that the client may see, by id.", OF(ID)),
               FIELD("contact_force", BOOL, "Adds that column.", .fallback = "false")),
    .result = SCHEMA(
        FIELD("tick", INTEGER, "Finished steps.", REQUIRED),
        FIELD("ids", LIST, "One for each body.", OF(INTEGER), REQUIRED),
        FIELD("position", LIST, "3 for each.", OF(NUMBER), REQUIRED),
        FIELD("rotation", LIST, "4 for each.", OF(NUMBER), REQUIRED),
        FIELD("velocity", LIST, "3 for each.", OF(NUMBER), REQUIRED),
        FIELD("angular_velocity", LIST, "3 for each.", OF(NUMBER), REQUIRED),
        FIELD("asleep", LIST, "One for each.", OF(BOOL), REQUIRED),
        FIELD("contact_force", LIST, "3 for each: the net force of its contacts in the last tick, in N.", OF(NUMBER))),
    .run = get,
};

static bool info(tum_call *call) {
    tum_visibility visibility = tum_visibility_of(call);
    tum_id id = tum_read_body_id(call, &visibility, &call->values[0], TUM_AT_KEY(NULL, "body"));
    tum_visibility_free(&visibility);
    if (!id) return false;
    tum_put_uint(tum_key(call->result, "id"), id);
    tum_put_body(call->result, call->instance->world, id);
    return true;
}

static const tum_field info_fields[] = {
    FIELD("id", INTEGER, "The body's.", REQUIRED),
    FIELD("world_inertia", LIST, "The tensor in world axes, row by row.", OF(NUMBER), REQUIRED),
    FIELD("grounded", BOOL, "For a character: whether it stands on something."),
    FIELD("wheels", LIST, "For a vehicle: what each did in the last step.", OF(MAP, .schema = &tum_wheel_state_schema)),
};

const tum_method tum_body_info_method = {
    .name = "body.info",
    .about =
        "Gives a body's keys as they are now, which `body.create` and `body.set` accept once `id`, "
        "`world_inertia`, `grounded` and `wheels` are removed. `center_of_mass` and the `max_` keys are the values in "
        "effect, as are `mass` and `inertia` unless it is static or kinematic.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = SCHEMA(BODY_FIELD),
    .result = &(const tum_schema){TUM_FIELDS(info_fields), .more = &tum_body_keys},
    .run = info,
};
