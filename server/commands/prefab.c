// prefab.define, prefab.remove and prefab.spawn.
#include "server/commands/prefab.h"

#include <stdio.h>

#include "server/commands/access.h"
#include "server/commands/avatar.h"
#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/commands/prefab_definition.h"
#include "server/commands/preparation.h"

#define NAME_FIELD FIELD("name", TEXT, "The prefab's name in this world.", NAME_SIZE, REQUIRED)

tum_prefab *tum_read_prefab_name(const tum_call *call, const tum_value *name, const tum_path *path) {
    tum_prefab *prefab = tum_find_prefab(&call->instance->prefabs, name->text);
    if (!prefab)
        tum_refuse_at(call->fault, TUM_CODE_NOT_FOUND, path, "there is no prefab %s", tum_quote(name->text).text);
    return prefab;
}

// ---- Defining

static bool add_prefab(tum_call *call, const char *name, const msgpack_object *keys, const tum_path *path) {
    tum_prefab *prefab = tum_read_prefab(call, name, keys, path);
    if (!prefab) return false;
    const tum_prefab *earlier = tum_find_prefab(&call->instance->prefabs, tum_text_of(name));
    if (!earlier) {
        tum_add_prefab(&call->instance->prefabs, prefab);
        call->instance->settings_are_dirty = true;
        call->instance->memory.content_bytes += prefab->definition.size;
        return true;
    }

    bool is_same = earlier->definition.size == prefab->definition.size &&
                   memcmp(earlier->definition.data, prefab->definition.data, prefab->definition.size) == 0;
    tum_prefab_release(prefab);
    return is_same || tum_refuse_at(call->fault, TUM_CODE_EXISTS, path ? path : TUM_AT_KEY(NULL, "name"),
                                    "%s is already another prefab", tum_quote(tum_text_of(name)).text);
}

bool tum_define_prefab(tum_call *call, const char *name, const msgpack_object *definition, const tum_path *path) {
    tum_value values[TUM_MAX_FIELDS];
    return tum_read_map(&tum_prefab_schema, definition, path, values, call->fault) &&
           add_prefab(call, name, definition, path);
}

static bool define(tum_call *call) { return add_prefab(call, TUM_NAME(call->values[0].text), call->params, NULL); }

static const tum_field define_fields[] = {NAME_FIELD};

const tum_method tum_prefab_define_method = {
    .name = "prefab.define",
    .about = "Names an assembly of bodies and joints. Sending the same definition again is no error; to change one, "
             "remove it first.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = &(const tum_schema){TUM_FIELDS(define_fields), .more = &tum_prefab_schema},
    .prepare = tum_prepare_bodies,
    .run = define,
};

static bool remove_prefab(tum_call *call) {
    tum_instance *instance = call->instance;
    tum_prefab *prefab = tum_read_prefab_name(call, &call->values[0], TUM_AT_KEY(NULL, "name"));
    if (!prefab) return false;
    if (tum_avatar_prefab(instance) == prefab)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "name: the world's avatar is the prefab %s",
                          tum_quote(call->values[0].text).text);
    tum_remove_prefab(&instance->prefabs, prefab);
    instance->settings_are_dirty = true;
    return true;
}

const tum_method tum_prefab_remove_method = {
    .name = "prefab.remove",
    .about = "Forgets a prefab. Groups that were spawned from it stay.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA(NAME_FIELD),
    .run = remove_prefab,
};

// ---- The parts of a group

// Twice as long as a name may be, so that one that is too long can be told.
typedef struct {
    char text[2 * TUM_MAX_NAME_BYTES + 2];
} part_name;

// NULL unless both have names.
static const char *name_part(part_name *name, const char *group, const char *part) {
    if (!group || !part) return NULL;
    snprintf(name->text, sizeof name->text, "%s.%s", group, part);
    return name->text;
}

static bool check_part_name(const tum_world *world, const char *name, bool is_joint, const tum_path *path,
                            tum_fault *fault) {
    if (!name) return true;
    if (strlen(name) > TUM_MAX_NAME_BYTES)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "a part's name would have %zu bytes; the limit is %d",
                             strlen(name), TUM_MAX_NAME_BYTES);
    tum_id holder = is_joint ? tum_joint_named(world, name) : tum_body_named(world, name);
    return !holder || tum_refuse_at(fault, TUM_CODE_EXISTS, path, "%s is already %s %u",
                                    tum_quote(tum_text_of(name)).text, is_joint ? "joint" : "body", holder);
}

bool tum_check_group_name(const tum_world *world, const tum_prefab *prefab, const char *name, const tum_path *path,
                          tum_fault *fault) {
    if (tum_group_named(world, name))
        return tum_refuse_at(fault, TUM_CODE_EXISTS, path, "there is already a group %s",
                             tum_quote(tum_text_of(name)).text);

    part_name part;
    bool ok = check_part_name(world, name, false, path, fault);
    for (uint32_t i = 1; ok && i < prefab->builder_count; i++)
        ok = check_part_name(world, name_part(&part, name, prefab->builders[i].def.name), false, path, fault);
    for (uint32_t i = 0; ok && i < prefab->joint_count; i++)
        ok = check_part_name(world, name_part(&part, name, prefab->joints[i].def.name), true, path, fault);
    return ok;
}

typedef struct {
    tum_call *call;
    const tum_prefab *prefab;
    const tum_spawn_options *options;
    const tum_path *path;
    tum_transform transform; // from the prefab's frame to the world's
    tum_body_tally tally;
    tum_group group;
} spawning;

static bool visit_bodies(spawning *spawn, bool (*visit)(spawning *spawn, const tum_body_def *def)) {
    const tum_prefab *prefab = spawn->prefab;
    const tum_spawn_options *options = spawn->options;
    tum_twist twist = {options->frame.position, options->velocity, options->angular_velocity};
    uint32_t index = 0;
    for (uint32_t i = 0; i < prefab->builder_count; i++) {
        const tum_body_builder *builder = &prefab->builders[i];
        for (uint64_t copies = tum_body_builder_count(builder); copies; copies--, index++) {
            part_name name;
            tum_body_def def = builder->def;
            def.name = index ? name_part(&name, options->name, def.name) : options->name;
            if (options->owner) def.owner = options->owner;
            def.position = prefab->poses[index].position;
            tum_transform_body(&spawn->transform, &def);
            tum_add_twist(&twist, prefab->centers_of_mass[index], &def);
            if (!visit(spawn, &def)) return false;
        }
    }
    return true;
}

static bool check_in_range(const spawning *spawn, dv3 point) {
    return tum_is_in_range(point) ||
           tum_refuse_at(spawn->call->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(spawn->path, "position"),
                         "a part would be at [%g, %g, %g]; want coordinates within %g", point.x, point.y, point.z,
                         TUM_MAX_COORDINATE);
}

static bool check_body(spawning *spawn, const tum_body_def *def) {
    tum_error error;
    tum_tally_bodies(&spawn->tally, def, 1);
    tum_body_def unnamed = *def;
    unnamed.name = NULL;
    return check_in_range(spawn, def->position) && (tum_body_check(spawn->call->instance->world, &unnamed, &error) ||
                                                    tum_refuse_error(spawn->call->fault, spawn->path, &error));
}

static bool create_body(spawning *spawn, const tum_body_def *def) {
    tum_error error;
    tum_id id = tum_body_create(spawn->call->instance->world, def, &error);
    if (!id) return tum_refuse_error(spawn->call->fault, spawn->path, &error);
    tum_note_owner(spawn->call->instance, id, def->owner);
    if (!spawn->group.body_count++) spawn->group.first_body = id;
    return true;
}

static bool create_joint(spawning *spawn, tum_joint_def def) {
    tum_group *group = &spawn->group;
    part_name name;
    def.name = name_part(&name, spawn->options->name, def.name);
    if (spawn->options->owner) def.owner = spawn->options->owner;
    def.a += group->first_body - 1;
    if (def.b)
        def.b += group->first_body - 1;
    else
        def.local_anchor_b = tum_transform_point(&spawn->transform, def.local_anchor_b);
    def.axis = quat_rotate(spawn->transform.turn, def.axis);
    if (def.type == TUM_GEAR) {
        def.joint_a += group->first_joint - 1;
        def.joint_b += group->first_joint - 1;
    }

    tum_error error;
    tum_id id = tum_joint_create(spawn->call->instance->world, &def, &error);
    if (!id) return tum_refuse_error(spawn->call->fault, spawn->path, &error);
    if (!group->joint_count++) group->first_joint = id;
    return true;
}

static spawning begin_spawning(tum_call *call, const tum_prefab *prefab, const tum_spawn_options *options,
                               const tum_path *path) {
    return (spawning){
        .call = call,
        .prefab = prefab,
        .options = options,
        .path = path,
        .transform = {.to = options->frame.position, .turn = options->frame.rotation},
        .tally.content_bytes = prefab->body_count * sizeof(tum_frame_pose),
        .group = {.name = options->name, .self_collide = options->self_collide, .prefab_poses = prefab->poses},
    };
}

// The rest was checked when the prefab was defined.
bool tum_admit_group(tum_call *call, const tum_prefab *prefab, const tum_spawn_options *options, const tum_path *path) {
    const tum_world *world = call->instance->world;
    tum_error error;
    if (!tum_world_has_room(world, prefab->body_count, &error) ||
        !tum_world_has_joint_room(world, prefab->joint_count, &error))
        return tum_refuse_error(call->fault, path, &error);

    spawning spawn = begin_spawning(call, prefab, options, path);
    for (uint32_t i = 0; i < prefab->joint_count; i++) {
        const tum_joint_def *def = &prefab->joints[i].def;
        if (!def->b && !check_in_range(&spawn, tum_transform_point(&spawn.transform, def->local_anchor_b)))
            return false;
    }
    return visit_bodies(&spawn, check_body) && tum_claim_for_joints(call, prefab->joint_count) &&
           tum_claim_for_bodies(call, &spawn.tally);
}

const tum_group *tum_create_group(tum_call *call, const tum_prefab *prefab, const tum_spawn_options *options,
                                  const tum_path *path) {
    spawning spawn = begin_spawning(call, prefab, options, path);
    if (!visit_bodies(&spawn, create_body)) return NULL;
    for (uint32_t i = 0; i < prefab->joint_count; i++)
        if (!create_joint(&spawn, prefab->joints[i].def)) return NULL;

    tum_group_create(call->instance->world, &spawn.group);
    return tum_group_of(call->instance->world, spawn.group.first_body);
}

// ---- prefab.spawn

enum { PREFAB, NAME, POSITION, ROTATION, VELOCITY, ANGULAR_VELOCITY, OWNER, SELF_COLLIDE, KEYS };
static const tum_field spawn_fields[] = {
    [PREFAB] = FIELD("prefab", TEXT, "The prefab's name.", NAME_SIZE, REQUIRED),
    [NAME] = FIELD("name", TEXT,
                   "Of the group and its first body. Other named bodies and joints are called `NAME.PART`. Without it, "
                   "none has a name.",
                   NAME_SIZE),
    [POSITION] =
        FIELD("position", VECTOR, "Of the prefab's origin.", WITHIN(TUM_MAX_COORDINATE), .fallback = "[0, 0, 0]"),
    [ROTATION] = FIELD("rotation", ROTATION, "Of the prefab, about its origin.", .fallback = "[0, 0, 0, 1]"),
    [VELOCITY] = FIELD("velocity", VECTOR, "Of that origin, in world axes. It adds to the bodies' own.",
                       WITHIN(TUM_MAX_SPEED), .fallback = "[0, 0, 0]"),
    [ANGULAR_VELOCITY] = FIELD("angular_velocity", VECTOR, "Of the whole, about that origin, in world axes.",
                               WITHIN(TUM_MAX_SPIN), .fallback = "[0, 0, 0]"),
    [OWNER] = FIELD("owner", TEXT, "The player who may drive all its bodies and joints.", NAME_SIZE),
    [SELF_COLLIDE] = FIELD("self_collide", BOOL, "Whether its bodies collide with each other.", .fallback = "false"),
};
const tum_schema tum_group_schema = {.name = "Group", TUM_FIELDS(spawn_fields)};

// The slack lets a clamped speed be sent back.
static bool check_rate(v3 rate, double most, const tum_path *path, tum_fault *fault) {
    double length = dv3_length(dv3_from(rate));
    return length <= most * (1 + 1e-6) ||
           tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "got a length of %g; want at most %g", length, most);
}

bool tum_check_group_velocities(v3 velocity, v3 angular_velocity, const tum_path *path, tum_fault *fault) {
    return check_rate(velocity, TUM_MAX_SPEED, TUM_AT_KEY(path, "velocity"), fault) &&
           check_rate(angular_velocity, TUM_MAX_SPIN, TUM_AT_KEY(path, "angular_velocity"), fault);
}

static const tum_group *spawn_values(tum_call *call, const tum_value *values, const tum_path *path) {
    tum_spawn_options options = {
        .name = values[NAME].object ? TUM_NAME(values[NAME].text) : NULL,
        .owner = values[OWNER].object ? TUM_NAME(values[OWNER].text) : NULL,
        .frame = {.position = tum_dv3_in(&values[POSITION]), .rotation = tum_quat_in(&values[ROTATION])},
        .velocity = tum_v3_in(&values[VELOCITY]),
        .angular_velocity = tum_v3_in(&values[ANGULAR_VELOCITY]),
        .self_collide = values[SELF_COLLIDE].flag,
    };
    const tum_prefab *prefab = tum_read_prefab_name(call, &values[PREFAB], TUM_AT_KEY(path, "prefab"));
    if (!prefab || !tum_check_group_velocities(options.velocity, options.angular_velocity, path, call->fault))
        return NULL;
    if (options.name &&
        !tum_check_group_name(call->instance->world, prefab, options.name, TUM_AT_KEY(path, "name"), call->fault))
        return NULL;
    return tum_admit_group(call, prefab, &options, path) ? tum_create_group(call, prefab, &options, path) : NULL;
}

tum_id tum_add_group(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    tum_value values[KEYS];
    const tum_group *group = tum_read_map(&tum_group_schema, definition, path, values, call->fault)
                                 ? spawn_values(call, values, path)
                                 : NULL;
    tum_renew_reservation(call->instance);
    tum_release_call(call);
    return group ? group->first_body : 0;
}

static void put_ids(tum_writer *writer, tum_id first, uint32_t count) {
    tum_put_array(writer, count);
    for (uint32_t i = 0; i < count; i++) tum_put_uint(writer, first + i);
}

static bool spawn(tum_call *call) {
    const tum_group *group = spawn_values(call, call->values, NULL);
    if (!group) return false;
    put_ids(tum_key(call->result, "ids"), group->first_body, group->body_count);
    put_ids(tum_key(call->result, "joint_ids"), group->first_joint, group->joint_count);
    return true;
}

const tum_method tum_prefab_spawn_method = {
    .name = "prefab.spawn",
    .about = "Makes a copy of a prefab, which is called a group: all of it, or none.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = &tum_group_schema,
    .result = SCHEMA(FIELD("ids", LIST, "Of its bodies, in the prefab's order.", OF(INTEGER), REQUIRED),
                     FIELD("joint_ids", LIST, "Of its joints, likewise.", OF(INTEGER), REQUIRED)),
    .run = spawn,
};
