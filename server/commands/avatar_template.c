#include "server/commands/avatar_template.h"

#include "server/commands/prefab_definition.h"
#include "server/commands/shape_definition.h"

#define PREFAB_FIELDS                                                                                                  \
    FIELD("prefab", TEXT, "Makes each avatar a group. Of the body's keys it then takes `position` and `rotation`.",    \
          NAME_SIZE),                                                                                                  \
        FIELD("self_collide", BOOL, "With `prefab`: whether its bodies collide with each other.", .fallback = "false")

#define DISMISSIBLE_FIELD                                                                                              \
    FIELD("dismissible", BOOL, "Whether a player may remove its own, by `avatar.dismiss`.", .fallback = "false")

enum { PREFAB, SELF_COLLIDE, DISMISSIBLE, OWN_KEYS };
static const tum_field own_fields[] = {PREFAB_FIELDS, DISMISSIBLE_FIELD};
const tum_schema tum_avatar_schema = {
    .name = "AvatarKeys", TUM_FIELDS(own_fields), .more = &tum_body_keys, .partial = true};

void tum_avatar_template_free(tum_avatar_template *avatar_template) {
    if (!avatar_template) return;
    tum_body_builder_free(&avatar_template->builder);
    tum_writer_free(&avatar_template->definition);
    free(avatar_template);
}

static tum_avatar_template *read_prefab_template(tum_call *call, const msgpack_object *definition,
                                                 const tum_path *path) {
    enum { POSITION = OWN_KEYS, ROTATION, KEYS };
    static const tum_field fields[] = {
        PREFAB_FIELDS, DISMISSIBLE_FIELD, [POSITION] = FIELD("position", VECTOR, "", WITHIN(TUM_MAX_COORDINATE)),
        [ROTATION] = FIELD("rotation", ROTATION, "")};
    tum_value values[KEYS];
    if (!tum_read_map(&(tum_schema){TUM_FIELDS(fields)}, definition, path, values, call->fault)) return NULL;

    tum_avatar_template *avatar_template = tum_alloc(1, sizeof *avatar_template);
    tum_name_copy(&avatar_template->prefab, values[PREFAB].text);
    avatar_template->self_collide = values[SELF_COLLIDE].flag;
    avatar_template->is_dismissible = values[DISMISSIBLE].flag;
    tum_body_builder_begin(&avatar_template->builder, tum_default_body());
    avatar_template->builder.def.position = tum_dv3_in(&values[POSITION]);
    avatar_template->builder.def.rotation = tum_quat_in(&values[ROTATION]);
    return avatar_template;
}

static tum_avatar_template *read_template(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    if (tum_map_find(definition, "prefab")) return read_prefab_template(call, definition, path);

    static const char *const forbidden_keys[] = {"name", "owner", "repeat"};
    for (uint32_t i = 0; i < TUM_COUNT_OF(forbidden_keys); i++) {
        if (!tum_map_find(definition, forbidden_keys[i])) continue;
        tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, forbidden_keys[i]),
                      "each player gets one avatar and owns it, so it has no such key");
        return NULL;
    }

    const msgpack_object *shape = tum_map_find(definition, "shape");
    if (shape && shape->type == MSGPACK_OBJECT_STR && shape->via.str.size && shape->via.str.ptr[0] == '#') {
        tum_refuse_value(call->fault, TUM_AT_KEY(path, "shape"), shape, "a shape that won't go with its last body");
        return NULL;
    }

    tum_value values[TUM_MAX_FIELDS];
    const tum_schema with_a_shape = {TUM_FIELDS(own_fields), .more = &tum_body_keys};
    if (!tum_read_map(&with_a_shape, definition, path, values, call->fault)) return NULL;
    if (values[SELF_COLLIDE].object) {
        tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, "self_collide"), "give it only with prefab");
        return NULL;
    }

    tum_avatar_template *avatar_template = tum_alloc(1, sizeof *avatar_template);
    avatar_template->is_dismissible = values[DISMISSIBLE].flag;
    tum_body_builder_begin(&avatar_template->builder, tum_default_body());
    tum_error error;
    if (tum_edit_body(call, values + OWN_KEYS, 0, path, &avatar_template->builder) &&
        (tum_body_check(call->instance->world, &avatar_template->builder.def, &error) ||
         tum_refuse_error(call->fault, path, &error)))
        return avatar_template;
    tum_avatar_template_free(avatar_template);
    return NULL;
}

// Takes over `definition`.
static tum_avatar_template *load_template(tum_instance *instance, tum_writer definition, tum_fault *fault) {
    tum_call call = {.sender = &tum_operator, .config = instance->config, .instance = instance, .fault = fault};
    msgpack_zone *zone = tum_zone_create();
    msgpack_object object;
    tum_avatar_template *avatar_template = NULL;
    if (tum_unpack_value(definition.data, definition.size, zone, &object))
        avatar_template = read_template(&call, &object, TUM_AT_KEY(NULL, "avatar"));
    else
        tum_refuse(fault, TUM_CODE_LIMIT, "avatar: its definition is too large or too deeply nested");
    msgpack_zone_free(zone);
    if (avatar_template)
        avatar_template->definition = definition;
    else
        tum_writer_free(&definition);
    return avatar_template;
}

tum_avatar_template *tum_read_avatar_template(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    tum_avatar_template *given = read_template(call, definition, path);
    if (!given) return NULL;
    tum_text prefab = tum_text_of(given->prefab.text);
    if (prefab.size && !tum_find_prefab(&call->instance->prefabs, prefab)) {
        tum_refuse_at(call->fault, TUM_CODE_NOT_FOUND, TUM_AT_KEY(path, "prefab"), "there is no prefab %s",
                      tum_quote(prefab).text);
        tum_avatar_template_free(given);
        return NULL;
    }

    tum_writer stored = {0};
    tum_put_map(&stored, definition->via.map.size);
    for (uint32_t i = 0; i < definition->via.map.size; i++) {
        const msgpack_object_kv *entry = &definition->via.map.ptr[i];
        msgpack_pack_object(TUM_PACKER(&stored), entry->key);
        if (tum_text_is(tum_text_in(&entry->key), "shape") && tum_shape_needs_cooking(&entry->val))
            tum_put_shape(&stored, given->builder.shape);
        else
            msgpack_pack_object(TUM_PACKER(&stored), entry->val);
    }

    // A shape may come back from that with other bits, as when a part's rotation is normalised again. So the world uses
    // what a saved copy of it would. `given` keeps its cooked meshes in the shape cache until then.
    tum_avatar_template *avatar_template = load_template(call->instance, stored, call->fault);
    tum_avatar_template_free(given);
    return avatar_template;
}

void tum_put_avatar_template(tum_writer *writer, const tum_avatar_template *avatar_template) {
    tum_put_raw(writer, avatar_template->definition.data, avatar_template->definition.size);
}

void tum_archive_avatar_template(tum_archive *archive, tum_instance *instance) {
    tum_writer definition = instance->settings.avatar ? instance->settings.avatar->definition : (tum_writer){0};
    uint32_t size = (uint32_t)definition.size;
    tum_archive_count(archive, &size, 1);
    if (!size) return;
    if (archive->reading) definition = (tum_writer){.data = tum_alloc(size, 1), .size = size, .capacity = size};
    tum_archive_bytes(archive, definition.data, size);
    if (archive->reading) instance->settings.avatar = load_template(instance, definition, &(tum_fault){0});
    tum_archive_require(archive, instance->settings.avatar, "its avatar is damaged");
}

bool tum_avatar_template_uses(const tum_avatar_template *avatar_template, const char *shape_name) {
    return avatar_template && avatar_template->builder.def.shape_name &&
           !strcmp(avatar_template->builder.def.shape_name, shape_name);
}

const tum_prefab *tum_avatar_prefab(const tum_instance *instance) {
    const tum_avatar_template *avatar_template = instance->settings.avatar;
    return avatar_template ? tum_find_prefab(&instance->prefabs, tum_text_of(avatar_template->prefab.text)) : NULL;
}
