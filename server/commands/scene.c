#include "server/commands/scene.h"

#include <assert.h>

#include "core/world/copying.h"
#include "server/commands/body_definition.h"
#include "server/commands/joint_definition.h"
#include "server/commands/memory_needs.h"
#include "server/commands/prefab.h"
#include "server/commands/prefab_definition.h"
#include "server/commands/preparation.h"
#include "server/commands/settings.h"
#include "server/commands/shape_definition.h"

enum { FORMAT, SETTINGS, SHAPES, PREFABS, BODIES, GROUPS, JOINTS, KEYS };
static const tum_field fields[] = {
    [FORMAT] = FIELD("format", INTEGER, "The version of the scene format.", RANGE(1, 1), .fallback = "1"),
    [SETTINGS] = FIELD("settings", MAP, "The world's.", .schema = &tum_settings_schema),
    [SHAPES] = FIELD("shapes", NAMED, "Shapes by name.", OF(MAP, .schema = &tum_shape_schema)),
    [PREFABS] = FIELD("prefabs", NAMED, "Prefabs by name.", OF(MAP, .schema = &tum_prefab_schema)),
    [BODIES] = FIELD("bodies", LIST, "Their ids count from 1, copies included.", OF(MAP, .schema = &tum_body_schema)),
    [GROUPS] = FIELD("groups", LIST, "Prefabs to spawn, after the bodies and before the joints.",
                     OF(MAP, .schema = &tum_group_schema)),
    [JOINTS] = FIELD("joints", LIST, "Their ids count from 1, or on from those of the groups.",
                     OF(MAP, .schema = &tum_joint_schema)),
};
const tum_schema tum_scene_schema = {.name = "Scene", TUM_FIELDS(fields)};

bool tum_check_name_is_unique(tum_name_map *names, const char *name, const tum_path *item, tum_fault *fault) {
    if (!name || tum_name_map_set(names, tum_text_of(name), 0)) return true;
    return tum_refuse_at(fault, TUM_CODE_EXISTS, TUM_AT_KEY(item, "name"), "an earlier item has the name %s",
                         tum_quote(tum_text_of(name)).text);
}

static bool check_keys_are_names(const tum_value *map, const tum_path *path, tum_fault *fault) {
    tum_name_map names = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < map->count; i++) {
        tum_value name;
        ok = tum_read_value(&tum_name_or_shape[0], &map->object->via.map.ptr[i].key, path, &name, fault);
        if (ok && !tum_name_map_set(&names, name.text, 0))
            ok = tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "the key %s is repeated", tum_quote(name.text).text);
    }
    tum_name_map_free(&names);
    return ok;
}

// A map has no order, so a compound may come before its parts: it is tried again once they are there.
static bool define_shapes(tum_call *call, const tum_value *shapes) {
    const tum_path *path = TUM_AT_KEY(NULL, "shapes");
    if (!check_keys_are_names(shapes, path, call->fault)) return false;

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

static bool define_prefabs(tum_call *call, const tum_value *prefabs) {
    const tum_path *path = TUM_AT_KEY(NULL, "prefabs");
    bool ok = check_keys_are_names(prefabs, path, call->fault);
    for (uint32_t i = 0; ok && i < prefabs->count; i++) {
        const msgpack_object_kv *entry = &prefabs->object->via.map.ptr[i];
        const char *name = TUM_NAME(tum_text_in(&entry->key));
        if (entry->val.type != MSGPACK_OBJECT_NIL)
            ok = tum_define_prefab(call, name, &entry->val, TUM_AT_KEY(path, name));
        tum_release_call(call);
    }
    return ok;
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
        define_shapes(&call, &scene[SHAPES]) && define_prefabs(&call, &scene[PREFABS]) &&
        tum_edit_settings(&call, settings, 0, path) && add_all(&call, &scene[BODIES], "bodies", tum_add_bodies) &&
        add_all(&call, &scene[GROUPS], "groups", tum_add_group) &&
        add_all(&call, &scene[JOINTS], "joints", add_joint) && tum_admit_instance(call.instance, call.fault))
        return call.instance;
    tum_instance_destroy(call.instance);
    return NULL;
}

// From `image` if that is not NULL.
static tum_instance *load_instance(const tum_call *call, const tum_instance_image *image, const void *state,
                                   size_t size) {
    uint64_t bytes = tum_bytes_to_load(image ? tum_instance_image_bytes(image) : size);
    if (!tum_claim_memory(call->config->memory, bytes, TUM_MEMORY_GROWTH, call->fault)) return NULL;
    tum_instance *instance = image ? tum_instance_from_image(call->config, image, call->fault)
                                   : tum_instance_load(call->config, state, size, call->fault);
    tum_release_memory(call->config->memory, bytes);
    if (!instance || tum_admit_instance(instance, call->fault)) return instance;
    tum_instance_destroy(instance);
    return NULL;
}

static tum_instance *copy_instance(const tum_call *call, tum_text name, const tum_copy_source *source) {
    if (!source || !(source->image || source->state)) {
        tum_refuse(call->fault, TUM_CODE_NOT_FOUND, "from: there is no world %s", tum_quote(name).text);
        return NULL;
    }
    tum_instance *instance = load_instance(call, source->image, source->state, source->state_size);
    if (instance) tum_world_end_held_inputs(instance->world);
    return instance;
}

tum_instance *tum_make_instance(const tum_call *call, const tum_copy_source *source) {
    tum_schema schema = tum_common_params;
    schema.more = call->method->params;
    tum_value values[TUM_MAX_FIELDS];
    if (!tum_read_map(&schema, call->params, NULL, values, call->fault)) return NULL;

    // The method's own keys end with `from` and `state`, and the scene's follow.
    const tum_value *scene = values + schema.count + schema.more->count;
    const tum_value *state = scene - 1;
    const tum_value *from = scene - 2;
    assert(strcmp(schema.more->fields[schema.more->count - 1].name, "state") == 0);
    if (!state->object && !from->object) return tum_build_instance(call, scene);
    if (state->object && from->object) {
        tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "from: give this or state, not both");
        return NULL;
    }

    for (uint32_t key = 0; key < KEYS; key++) {
        if (!scene[key].object) continue;
        tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "%s: give a scene's keys or %s, not both", fields[key].name,
                   from->object ? "from" : "state");
        return NULL;
    }
    return from->object ? copy_instance(call, from->text, source)
                        : load_instance(call, NULL, state->text.data, state->text.size);
}

tum_instance *tum_take_instance(const tum_call *call) {
    tum_preparation_job *order = tum_preparation_result(call->preparation, TUM_JOB_INSTANCE, call->params);
    if (!order) return tum_make_instance(call, NULL);
    if (order->fault) *call->fault = *order->fault;
    tum_instance *instance = order->instance;
    order->instance = NULL;
    return instance;
}
