// group.set, group.remove and group.info.
#include "server/commands/access.h"
#include "server/commands/avatar.h"
#include "server/commands/methods.h"
#include "server/commands/prefab.h"

#define GROUP_FIELD FIELD("name", ID, "The group's name, or the id of any of its bodies.", REQUIRED)

// One that is out of sight is refused just as if it didn't exist. `visibility` may be NULL.
static const tum_group *find_group(const tum_call *call, tum_visibility *visibility, const tum_value *id) {
    const tum_world *world = call->instance->world;
    tum_id body = (tum_id)id->integer;
    const tum_group *group = id->text.size ? tum_group_named(world, TUM_NAME(id->text)) : tum_group_of(world, body);
    if (group && (!visibility || (tum_is_visible(visibility, tum_group_leader(world, group)) &&
                                  (!body || tum_is_visible(visibility, body)))))
        return group;
    tum_refuse_unknown(call, id->text.size ? "group" : "group with the body", id, TUM_AT_KEY(NULL, "name"));
    return NULL;
}

// Writes the ids of its bodies that remain, and returns how many. `visibility` may be NULL.
static uint32_t list_bodies(const tum_world *world, const tum_group *group, tum_visibility *visibility, tum_id *ids) {
    uint32_t count = 0;
    for (tum_id id = group->first_body; id - group->first_body < group->body_count; id++)
        if (tum_group_of(world, id) && (!visibility || tum_is_visible(visibility, id))) ids[count++] = id;
    return count;
}

enum { NAME, POSITION, ROTATION, VELOCITY, ANGULAR_VELOCITY, OWNER, CLEAR };
static const tum_field set_fields[] = {
    [NAME] = GROUP_FIELD,
    [POSITION] =
        FIELD("position", VECTOR, "Of the prefab's origin, as for `prefab.spawn`.", WITHIN(TUM_MAX_COORDINATE)),
    [ROTATION] = FIELD("rotation", ROTATION, "Of the prefab, as for `prefab.spawn`. Velocities turn with it."),
    [VELOCITY] = FIELD("velocity", VECTOR,
                       "Of that origin. With this or the next key the group moves as one rigid body, and the other "
                       "is 0 unless given.",
                       WITHIN(TUM_MAX_SPEED)),
    [ANGULAR_VELOCITY] = FIELD("angular_velocity", VECTOR, "Of the whole, in world axes.", WITHIN(TUM_MAX_SPIN)),
    [OWNER] = FIELD("owner", TEXT, "The player who may drive all its bodies and joints.", NAME_SIZE),
    [CLEAR] = FIELD("clear", LIST, "`[\"owner\"]` leaves it with no owner.", OF(TEXT, NAME_SIZE), .high = 1),
};

static bool set(tum_call *call) {
    static const tum_schema clearable = {.fields = &set_fields[OWNER], .count = 1};
    const tum_value *values = call->values;
    const tum_group *group = find_group(call, NULL, &values[NAME]);
    uint64_t cleared;
    if (!group || !tum_read_clear(&values[CLEAR], &clearable, &values[OWNER], &cleared, call->fault)) return false;

    tum_group_change change = {
        .has_position = values[POSITION].object,
        .has_rotation = values[ROTATION].object,
        .has_velocities = values[VELOCITY].object || values[ANGULAR_VELOCITY].object,
        .has_owner = values[OWNER].object || cleared,
        .frame = {.position = tum_dv3_in(&values[POSITION]), .rotation = tum_quat_in(&values[ROTATION])},
        .velocity = tum_v3_in(&values[VELOCITY]),
        .angular_velocity = tum_v3_in(&values[ANGULAR_VELOCITY]),
        .owner = values[OWNER].object ? TUM_NAME(values[OWNER].text) : NULL,
    };
    if (!tum_check_group_velocities(change.velocity, change.angular_velocity, NULL, call->fault)) return false;
    tum_world *world = call->instance->world;
    tum_error error;
    if (!tum_group_update(world, group, &change, &error)) return tum_refuse_error(call->fault, NULL, &error);

    for (tum_id id = group->first_body; id - group->first_body < group->body_count; id++)
        if (tum_group_of(world, id)) tum_note_owner(call->instance, id, change.owner);
    return true;
}

const tum_method tum_group_set_method = {
    .name = "group.set",
    .about = "Moves or hands over all of a group's bodies and joints as one. What is not given stays.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = &(const tum_schema){TUM_FIELDS(set_fields)},
    .run = set,
};

static bool remove_group(tum_call *call) {
    const tum_group *group = find_group(call, NULL, &call->values[0]);
    if (!group) return false;
    tum_id *ids = tum_alloc(group->body_count, sizeof *ids);
    tum_remove_bodies(call->instance, ids, list_bodies(call->instance->world, group, NULL, ids));
    free(ids);
    return true;
}

const tum_method tum_group_remove_method = {
    .name = "group.remove",
    .about = "Removes all of a group's bodies, and their joints.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA(GROUP_FIELD),
    .run = remove_group,
};

static void put_group(tum_open_map map, const tum_world *world, const tum_group *group, tum_visibility *visibility) {
    tum_frame_pose frame = tum_group_frame(world, group);
    if (group->name) tum_put_string(tum_key(map, "name"), group->name);
    tum_put_dv3(tum_key(map, "position"), frame.position);
    tum_put_quat(tum_key(map, "rotation"), frame.rotation);
    tum_put_bool(tum_key(map, "self_collide"), group->self_collide);

    tum_id *ids = tum_alloc(u32_max(group->body_count, group->joint_count), sizeof *ids);
    tum_put_uints(tum_key(map, "ids"), ids, list_bodies(world, group, visibility, ids));
    uint32_t joints = 0;
    for (tum_id id = group->first_joint; id - group->first_joint < group->joint_count; id++) {
        tum_joint_facts facts;
        if (tum_joint_examine(world, id, &facts) && tum_is_visible(visibility, facts.def.a) &&
            (!facts.def.b || tum_is_visible(visibility, facts.def.b)))
            ids[joints++] = id;
    }
    tum_put_uints(tum_key(map, "joint_ids"), ids, joints);
    free(ids);
}

static bool info(tum_call *call) {
    tum_visibility visibility = tum_visibility_of(call);
    const tum_group *group = find_group(call, &visibility, &call->values[0]);
    bool ok = group && tum_spend_work(call, group->body_count + group->joint_count);
    if (ok) put_group(call->result, call->instance->world, group, &visibility);
    tum_visibility_free(&visibility);
    return ok;
}

const tum_method tum_group_info_method = {
    .name = "group.info",
    .about = "Gives where a group is, and which of its bodies and joints remain.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = SCHEMA(GROUP_FIELD),
    .result = SCHEMA(FIELD("name", TEXT, "If it has one."),
                     FIELD("position", VECTOR, "Of the prefab's origin, as its first remaining body has it.", REQUIRED),
                     FIELD("rotation", ROTATION, "Of the prefab, likewise.", REQUIRED),
                     FIELD("self_collide", BOOL, "Whether its bodies collide with each other.", REQUIRED),
                     FIELD("ids", LIST, "Of its bodies that the client may see, in order.", OF(INTEGER), REQUIRED),
                     FIELD("joint_ids", LIST, "Of its joints, likewise.", OF(INTEGER), REQUIRED)),
    .run = info,
};
