#include "server/journal/upgrade.h"

#include "server/commands/methods.h"

// NULL if the key is absent or nil.
static msgpack_object_kv *find_entry(const msgpack_object *map, const char *key) {
    for (uint32_t i = 0; map && map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        msgpack_object_kv *entry = &map->via.map.ptr[i];
        if (entry->key.type == MSGPACK_OBJECT_STR && tum_text_is(tum_text_in(&entry->key), key))
            return entry->val.type == MSGPACK_OBJECT_NIL ? NULL : entry;
    }
    return NULL;
}

// Executes `joint.set {joint, clear: [key]}` if the call gives that key. If this is refused, so will the call be.
static void clear_if_given(const tum_call *call, const char *key) {
    const msgpack_object_kv *joint = find_entry(call->params, "joint");
    msgpack_object_kv *given = find_entry(call->params, key);
    if (!joint || !given) return;
    msgpack_object_kv entries[] = {
        *joint,
        {.key = {.type = MSGPACK_OBJECT_STR, .via.str = {.size = sizeof "clear" - 1, .ptr = "clear"}},
         .val = {.type = MSGPACK_OBJECT_ARRAY, .via.array = {.size = 1, .ptr = &given->key}}},
    };
    msgpack_object params = {.type = MSGPACK_OBJECT_MAP, .via.map = {.size = TUM_COUNT_OF(entries), .ptr = entries}};
    tum_call clearing = *call;
    clearing.params = &params;
    tum_execute(&clearing);
}

// In 0.1.0 an admin's `motor` or `spring` replaced the whole of it. A player's speed or target had no cap and outlived
// its connection, as those of sender 0 still do.
static void upgrade_joint_set(const tum_call *call, tum_sender *sender) {
    if (sender->role < TUM_ROLE_ADMIN) {
        sender->id = 0;
        return;
    }
    clear_if_given(call, "motor");
    clear_if_given(call, "spring");
}

void tum_upgrade_command(const char *version, const tum_call *call, tum_sender *sender) {
    if (strcmp(version, "0.1.0") == 0 && call->method == &tum_joint_set_method) upgrade_joint_set(call, sender);
}
