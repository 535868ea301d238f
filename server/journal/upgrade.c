#include "server/journal/upgrade.h"

#include "server/commands/methods.h"

static msgpack_object text_object(const char *text) {
    return (msgpack_object){.type = MSGPACK_OBJECT_STR, .via.str = {.size = (uint32_t)strlen(text), .ptr = text}};
}

// Executes `joint.set {joint, clear: [key]}` if the call gives that key. If this is refused, so will the call be.
static void clear_if_given(const tum_call *call, const msgpack_object *joint, const char *key) {
    if (!tum_map_find(call->params, key)) return;
    msgpack_object cleared = text_object(key);
    msgpack_object_kv entries[] = {
        {.key = text_object("joint"), .val = *joint},
        {.key = text_object("clear"), .val = {.type = MSGPACK_OBJECT_ARRAY, .via.array = {.size = 1, .ptr = &cleared}}},
    };
    msgpack_object params = {.type = MSGPACK_OBJECT_MAP, .via.map = {.size = TUM_COUNT_OF(entries), .ptr = entries}};
    tum_call clearing = *call;
    clearing.params = &params;
    tum_execute(&clearing);
}

// In 0.1.0, a target of 0 on a distance joint meant its length as made. Gives such a target in a joint's keys, to be
// changed in place, or NULL.
static msgpack_object *find_zero_target(const msgpack_object *keys) {
    const msgpack_object *target = tum_map_find(tum_map_find(keys, "spring"), "target");
    const tum_field number = {.type = TUM_FIELD_NUMBER, WITHIN(TUM_MAX_COORDINATE)};
    tum_value value;
    if (!target || !tum_read_value(&number, target, NULL, &value, &(tum_fault){0})) return NULL;
    return (float)value.number == 0 ? (msgpack_object *)target : NULL;
}

// For the `joints` of joint.create or world.reset. A new spring with no target holds the length as made.
static void upgrade_new_joints(const msgpack_object *joints) {
    for (uint32_t i = 0; joints && joints->type == MSGPACK_OBJECT_ARRAY && i < joints->via.array.size; i++) {
        const msgpack_object *type = tum_map_find(&joints->via.array.ptr[i], "type");
        msgpack_object *target = find_zero_target(&joints->via.array.ptr[i]);
        if (target && type && msgpack_object_equal(*type, text_object("distance"))) target->type = MSGPACK_OBJECT_NIL;
    }
}

static bool examine_joint(const tum_world *world, const msgpack_object *joint, tum_joint_facts *facts) {
    const tum_field id_or_name = {.type = TUM_FIELD_ID};
    tum_value value;
    if (!joint || !tum_read_value(&id_or_name, joint, NULL, &value, &(tum_fault){0})) return false;
    tum_id id = value.text.size ? tum_joint_named(world, TUM_NAME(value.text)) : (tum_id)value.integer;
    return tum_joint_examine(world, id, facts);
}

// In 0.1.0 an admin's `motor` or `spring` replaced the whole of it. A player's speed or target had no cap and outlived
// its connection, as those of sender 0 still do.
static void upgrade_joint_set(const tum_call *call, tum_sender *sender) {
    const msgpack_object *joint = tum_map_find(call->params, "joint");
    tum_joint_facts facts;
    if (!examine_joint(call->instance->world, joint, &facts)) return;
    msgpack_object *target = find_zero_target(call->params);
    if (target && facts.def.type == TUM_DISTANCE)
        *target = (msgpack_object){.type = MSGPACK_OBJECT_FLOAT64, .via.f64 = facts.made_length};

    if (sender->role < TUM_ROLE_ADMIN) {
        sender->id = 0;
        return;
    }
    clear_if_given(call, joint, "motor");
    clear_if_given(call, joint, "spring");
}

void tum_upgrade_command(const char *version, const tum_call *call, tum_sender *sender) {
    if (strcmp(version, "0.1.0") != 0) return;
    if (call->method == &tum_joint_set_method) upgrade_joint_set(call, sender);
    if (call->method == &tum_joint_create_method || call->method == &tum_world_reset_method)
        upgrade_new_joints(tum_map_find(call->params, "joints"));
}
