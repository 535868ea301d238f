#include "server/commands/scene.h"

#include <assert.h>

#include "server/commands/body_definition.h"
#include "server/commands/joint_definition.h"
#include "server/commands/memory_needs.h"
#include "server/commands/preparation.h"
#include "server/commands/settings.h"
#include "server/commands/shape_definition.h"

enum { FORMAT, SETTINGS, SHAPES, BODIES, JOINTS, KEYS };
static const tum_field fields[] = {
    [FORMAT] = FIELD("format", INTEGER, "The version of the scene format.", RANGE(1, 1), .fallback = "1"),
    [SETTINGS] = FIELD("settings", MAP, "The world's.", .schema = &tum_settings_schema),
    [SHAPES] = FIELD("shapes", NAMED, "Shapes by name.", OF(MAP, .schema = &tum_shape_schema)),
    [BODIES] = FIELD("bodies", LIST, "Their ids count from 1, copies included.", OF(MAP, .schema = &tum_body_schema)),
    [JOINTS] = FIELD("joints", LIST, "Their ids count from 1.", OF(MAP, .schema = &tum_joint_schema)),
};
const tum_schema tum_scene_schema = {.name = "Scene", TUM_FIELDS(fields)};

bool tum_check_name_is_unique(tum_name_map *names, const char *name, const tum_path *item, tum_fault *fault) {
    if (!name || tum_name_map_set(names, tum_text_of(name), 0)) return true;
    return tum_refuse_at(fault, TUM_CODE_EXISTS, TUM_AT_KEY(item, "name"), "an earlier item has the name %s",
                         tum_quote(tum_text_of(name)).text);
}

static bool check_shape_names(const tum_value *shapes, const tum_path *path, tum_fault *fault) {
    tum_name_map names = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < shapes->count; i++) {
        tum_value name;
        ok = tum_read_value(&tum_name_or_shape[0], &shapes->object->via.map.ptr[i].key, path, &name, fault);
        if (ok && !tum_name_map_set(&names, name.text, 0))
            ok = tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "the key %s is repeated", tum_quote(name.text).text);
    }
    tum_name_map_free(&names);
    return ok;
}

// A map has no order, so a compound may come before its parts: it is tried again once they are there.
static bool define_shapes(tum_call *call, const tum_value *shapes) {
    const tum_path *path = TUM_AT_KEY(NULL, "shapes");
    if (!check_shape_names(shapes, path, call->fault)) return false;

    for (uint32_t pass = 0; pass <= TUM_MAX_COMPOUND_DEPTH + 1; pass++) {
        bool some_lack_parts = false;
        for (uint32_t i = 0; i < shapes->count; i++) {
            const msgpack_object_kv *entry = &shapes->object->via.map.ptr[i];
            const char *name = TUM_NAME(tum_text_in(&entry->key));
            const tum_path *shape_path = TUM_AT_KEY(path, name);
            if (entry->val.type == MSGPACK_OBJECT_NIL || tum_world_find_shape(call->instance->world, name)) continue;

            if (!tum_read_value(fields[SHAPES].item, &entry->val, shape_path, &(tum_value){0}, call->fault))
                return false;
            if (!tum_claim_for_shape(call)) return false;
            if (tum_define_shape(call, name, shape_path, &entry->val, shape_path)) continue;
            if (call->fault->code != TUM_CODE_NOT_FOUND) return false;
            some_lack_parts = true;
        }
        if (!some_lack_parts) return true;
    }
    return false;
}

static bool add_all(tum_call *call, const tum_value *list, const char *key,
                    tum_id (*add)(tum_call *, const msgpack_object *, const tum_path *)) {
    for (uint32_t i = 0; i < list->count; i++)
        if (!add(call, tum_item(list, i), TUM_AT_INDEX(TUM_AT_KEY(NULL, key), i))) return false;
    return true;
}

static tum_id add_joint(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    tum_id id = tum_claim_for_joints(call, 1) ? tum_add_defined_joint(call, definition, path) : 0;
    tum_renew_reservation(call->instance);
    tum_release_call(call);
    return id;
}

tum_instance *tum_build_instance(const tum_call *outer, const tum_value *scene) {
    tum_call call = {.sender = outer->sender,
                     .config = outer->config,
                     .fault = outer->fault,
                     .files = outer->files,
                     .instance = tum_instance_create(outer->config)};
    const tum_path *path = TUM_AT_KEY(NULL, "settings");
    tum_value settings[TUM_MAX_FIELDS];
    if (tum_read_map(&tum_settings_schema, scene[SETTINGS].object, path, settings, call.fault) &&
        define_shapes(&call, &scene[SHAPES]) && tum_edit_settings(&call, settings, 0, path) &&
        add_all(&call, &scene[BODIES], "bodies", tum_add_bodies) &&
        add_all(&call, &scene[JOINTS], "joints", add_joint) && tum_admit_instance(call.instance, call.fault))
        return call.instance;
    tum_instance_destroy(call.instance);
    return NULL;
}

static tum_instance *load_instance(const tum_call *call, tum_text state) {
    uint64_t bytes = tum_bytes_to_load(state.size);
    if (!tum_claim_memory(call->config->memory, bytes, TUM_MEMORY_GROWTH, call->fault)) return NULL;
    tum_instance *instance = tum_instance_load(call->config, state.data, state.size, call->fault);
    tum_release_memory(call->config->memory, bytes);
    if (!instance || tum_admit_instance(instance, call->fault)) return instance;
    tum_instance_destroy(instance);
    return NULL;
}

tum_instance *tum_make_instance(const tum_call *call) {
    tum_schema schema = tum_common_params;
    schema.more = call->method->params;
    tum_value values[TUM_MAX_FIELDS];
    if (!tum_read_map(&schema, call->params, NULL, values, call->fault)) return NULL;

    // The method's own keys end with `state`, and the scene's follow.
    const tum_value *scene = values + schema.count + schema.more->count;
    const tum_value *state = scene - 1;
    assert(strcmp(schema.more->fields[schema.more->count - 1].name, "state") == 0);
    if (!state->object) return tum_build_instance(call, scene);

    for (uint32_t key = 0; key < KEYS; key++) {
        if (!scene[key].object) continue;
        tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "%s: give a scene's keys or state, not both", fields[key].name);
        return NULL;
    }
    return load_instance(call, state->text);
}

tum_instance *tum_take_instance(const tum_call *call) {
    tum_preparation_job *order = tum_preparation_result(call->preparation, TUM_JOB_INSTANCE, call->params);
    if (!order) return tum_make_instance(call);
    if (order->fault) *call->fault = *order->fault;
    tum_instance *instance = order->instance;
    order->instance = NULL;
    return instance;
}
