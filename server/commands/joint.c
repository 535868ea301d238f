// joint.create, joint.remove, joint.set and joint.info.
#include "server/commands/access.h"
#include "server/commands/joint_definition.h"
#include "server/commands/methods.h"
#include "server/commands/scene.h"

#define JOINT_FIELD FIELD("joint", ID, "Its id or name.", REQUIRED)

static tum_id find_joint(const tum_call *call, const tum_value *id, const tum_path *path, tum_joint_facts *facts) {
    const tum_world *world = call->instance->world;
    tum_id joint = id->text.size ? tum_joint_named(world, TUM_NAME(id->text)) : (tum_id)id->integer;
    return joint && tum_joint_examine(world, joint, facts) ? joint : tum_refuse_unknown(call, "joint", id, path);
}

static bool update(tum_call *call, tum_id id, tum_joint_builder *builder, const tum_path *path) {
    tum_joint_facts facts;
    if (builder->lacks_target && builder->def.type == TUM_DISTANCE &&
        tum_joint_examine(call->instance->world, id, &facts))
        builder->def.options.spring_target = facts.value;
    tum_error error;
    return tum_joint_update(call->instance->world, id, &builder->def, &error) ||
           tum_refuse_error(call->fault, path, &error);
}

tum_id tum_add_defined_joint(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    tum_joint_builder builder;
    if (!tum_read_joint(call, definition, path, &builder)) return 0;
    tum_error error;
    tum_id id = tum_joint_create(call->instance->world, &builder.def, &error);
    if (!id) return tum_refuse_error(call->fault, path, &error);
    if (builder.lacks_target && builder.def.type == TUM_DISTANCE) update(call, id, &builder, path);
    return id;
}

static bool check_all(tum_call *call, const tum_value *joints) {
    tum_error error;
    if (!tum_world_has_joint_room(call->instance->world, joints->count, &error))
        return tum_refuse_error(call->fault, NULL, &error);
    // A gear may name joints that come before it in the list.
    tum_name_map names = {0};
    tum_joint_type *types = tum_alloc(joints->count, sizeof *types);
    bool good = true;
    for (uint32_t i = 0; good && i < joints->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "joints"), i);
        tum_joint_builder builder;
        good = tum_read_joint_after(call, tum_item(joints, i), path, &names, &builder) &&
               (tum_joint_check_after(call->instance->world, &builder.def, types, i, &error) ||
                tum_refuse_error(call->fault, path, &error)) &&
               tum_check_name_is_unique(&names, builder.def.name, path, call->fault);
        if (good) types[i] = builder.def.type;
        if (good && builder.def.name)
            tum_name_map_set(&names, tum_text_of(builder.def.name), tum_world_next_joint_id(call->instance->world) + i);
    }
    tum_name_map_free(&names);
    free(types);
    return good;
}

static bool create(tum_call *call) {
    const tum_value *joints = &call->values[0];
    if (!check_all(call, joints)) return false;
    tum_put_array(tum_key(call->result, "ids"), joints->count);
    for (uint32_t i = 0; i < joints->count; i++) {
        tum_id id = tum_add_defined_joint(call, tum_item(joints, i), TUM_AT_INDEX(TUM_AT_KEY(NULL, "joints"), i));
        if (!id) return false;
        tum_put_uint(call->reply, id);
    }
    return true;
}

const tum_method tum_joint_create_method = {
    .name = "joint.create",
    .about = "Makes all of the joints, or none.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA(FIELD("joints", LIST, "Their definitions.", OF(MAP, .schema = &tum_joint_schema), REQUIRED)),
    .result = SCHEMA(FIELD("ids", LIST, "One for each, in order.", OF(INTEGER), REQUIRED)),
    .run = create,
};

static bool remove_joints(tum_call *call) {
    const tum_value *joints = &call->values[0];
    tum_id *ids = tum_alloc(joints->count, sizeof *ids);
    bool good = true;
    for (uint32_t i = 0; good && i < joints->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "joints"), i);
        tum_value id;
        if (tum_read_value(&(tum_field){.type = TUM_FIELD_ID}, tum_item(joints, i), path, &id, call->fault))
            ids[i] = find_joint(call, &id, path, &(tum_joint_facts){0});
        good = ids[i];
    }
    // Every one was there, so only one listed twice, or a gear of one before it, can be refused. It is gone as asked.
    for (uint32_t i = 0; good && i < joints->count; i++)
        tum_joint_remove(call->instance->world, ids[i], &(tum_error){0});
    free(ids);
    return good;
}

const tum_method tum_joint_remove_method = {
    .name = "joint.remove",
    .about = "Removes all of the joints and their gears, or none.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA(FIELD("joints", LIST, "Their ids or names.", OF(ID), REQUIRED)),
    .run = remove_joints,
};

enum { SET_JOINT, SET_CLEAR, SET_KEYS };
static const tum_field set_fields[] = {[SET_JOINT] = JOINT_FIELD, [SET_CLEAR] = CLEAR_FIELD};

static bool set(tum_call *call) {
    const tum_value *keys = &call->values[SET_KEYS];
    tum_joint_facts facts;
    tum_id id = find_joint(call, &call->values[SET_JOINT], TUM_AT_KEY(NULL, "joint"), &facts);
    if (!id) return false;
    if (!tum_may_control(call, facts.def.owner, "joint"))
        return !tum_is_visible_to_sender(call, facts.def.a, facts.def.b) &&
               tum_refuse_unknown(call, "joint", &call->values[SET_JOINT], TUM_AT_KEY(NULL, "joint"));
    uint64_t cleared;
    if (!tum_read_clear(&call->values[SET_CLEAR], &tum_joint_keys, keys, &cleared, call->fault)) return false;
    bool is_admin = call->sender->role >= TUM_ROLE_ADMIN;
    if (cleared && !is_admin)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "clear: only an admin may clear a joint's keys");
    tum_joint_builder builder;
    tum_joint_builder_begin(&builder, facts.def);
    bool good = is_admin
                    ? tum_edit_joint(keys, cleared, NULL, &builder, call->fault) && update(call, id, &builder, NULL)
                    : tum_read_joint_order(keys, &builder, call->fault);
    if (!good) return false;
    // An admin's order is in the joint by now, but it must also take over from a player's of the same value.
    builder.order.joint = id;
    builder.order.player_sender = is_admin ? 0 : call->sender->id;
    tum_error error;
    if (!tum_joint_drive(call->instance->world, &builder.order, &error))
        return tum_refuse_error(call->fault, NULL, &error);
    call->may_last = !is_admin && builder.order.has_speed;
    return true;
}

const tum_method tum_joint_set_method = {
    .name = "joint.set",
    .about = "Changes the keys that are given; the others stay, within `motor` and `spring` too. A player may give "
             "only the `speed` of the `motor` and the `target` of the `spring` of a joint that it owns. A player's "
             "speed lasts until the connection that last set it closes or leaves the world.",
    .role = TUM_ROLE_PLAYER,
    .changes = true,
    .params = &(const tum_schema){TUM_FIELDS(set_fields), .more = &tum_joint_keys},
    .run = set,
};

static bool info(tum_call *call) {
    const tum_path *path = TUM_AT_KEY(NULL, "joint");
    tum_joint_facts facts;
    tum_id id = find_joint(call, &call->values[0], path, &facts);
    if (!id) return false;
    if (!tum_is_visible_to_sender(call, facts.def.a, facts.def.b))
        return tum_refuse_unknown(call, "joint", &call->values[0], path);
    tum_put_uint(tum_key(call->result, "id"), id);
    tum_put_joint(call->result, &facts.def);
    tum_put_float(tum_key(call->result, "value"), facts.value);
    tum_put_v3(tum_key(call->result, "force"), facts.force);
    tum_put_v3(tum_key(call->result, "torque"), facts.torque);
    return true;
}

static const tum_field info_fields[] = {
    FIELD("id", INTEGER, "The joint's.", REQUIRED),
    FIELD("value", NUMBER, "Its coordinate: `start_value` at creation, or a distance joint's length.", REQUIRED),
    FIELD("force", VECTOR, "The force that it applies to `a`.", REQUIRED),
    FIELD("torque", VECTOR, "On `a`, about its anchor.", REQUIRED),
};

const tum_method tum_joint_info_method = {
    .name = "joint.info",
    .about = "Gives a joint's keys as they are now, its coordinate and its load, which can be read while it sleeps.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = SCHEMA(JOINT_FIELD),
    .result = &(const tum_schema){TUM_FIELDS(info_fields), .more = &tum_joint_schema},
    .run = info,
};
