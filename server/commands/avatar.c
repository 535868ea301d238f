#include "server/commands/avatar.h"

#include "server/commands/body_definition.h"
#include "server/commands/methods.h"
#include "server/commands/shape_definition.h"
#include "server/commands/spawn.h"

struct tum_avatar_template {
    tum_body_builder builder;
    tum_writer definition; // as MessagePack, needing no file and no named parts
};

void tum_avatar_template_free(tum_avatar_template *avatar_template) {
    if (!avatar_template) return;
    tum_body_builder_free(&avatar_template->builder);
    tum_writer_free(&avatar_template->definition);
    free(avatar_template);
}

static tum_avatar_template *read_template(tum_call *call, const msgpack_object *definition, const tum_path *path) {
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

    tum_avatar_template *avatar_template = tum_alloc(1, sizeof *avatar_template);
    tum_error error;
    if (tum_read_body(call, definition, path, &avatar_template->builder) &&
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

tum_avatar *tum_find_avatar(const tum_instance *instance, const char *player) {
    for (uint32_t i = 0; i < instance->avatars.count; i++)
        if (!strcmp(instance->avatars.items[i].player, player)) return &instance->avatars.items[i];
    return NULL;
}

tum_id tum_avatar_body(const tum_instance *instance, const char *player) {
    const tum_avatar *avatar = tum_find_avatar(instance, player);
    return avatar && tum_body_identify(instance->world, avatar->body, &(tum_body_entry){0}) ? avatar->body : 0;
}

// ---- The server's own commands

static bool spawn(tum_call *call) {
    tum_instance *instance = call->instance;
    const char *player = TUM_NAME(call->values[0].text);
    if (!instance->settings.avatar || tum_avatar_body(instance, player)) return true;

    const tum_path *path = TUM_AT_KEY(NULL, "avatar");
    tum_body_builder builder;
    tum_body_builder_begin(&builder, instance->settings.avatar->builder.def);
    builder.def.owner = player;
    bool ok = tum_check_body_builder(call, &builder, 0, path);
    if (ok && !tum_find_spawn_position(instance, &builder.def, instance->settings.avatar->builder.shape))
        ok = tum_refuse_at(call->fault, TUM_CODE_LIMIT, path, "there is no free spot near the spawn point");
    tum_id body = ok ? tum_create_bodies(call, &builder, path) : 0;
    tum_body_builder_free(&builder);
    if (!body) return false;

    if (!tum_find_avatar(instance, player))
        array_push(&instance->avatars, (tum_avatar){.player = tum_copy(player, strlen(player) + 1)});
    tum_find_avatar(instance, player)->body = body;
    instance->settings_are_dirty = true;
    return true;
}

static bool remove_avatar(tum_call *call) {
    tum_instance *instance = call->instance;
    tum_avatar *avatar = tum_find_avatar(instance, TUM_NAME(call->values[0].text));
    if (!avatar) return true;
    tum_body_remove(instance->world, avatar->body, &(tum_error){0}); // an admin may have done so already
    free(avatar->player);
    *avatar = instance->avatars.items[--instance->avatars.count];
    instance->settings_are_dirty = true;
    return true;
}

#define PLAYER_PARAMS SCHEMA(FIELD("player", TEXT, "Whose.", NAME_SIZE, REQUIRED))

const tum_method tum_avatar_spawn_method = {
    .name = "avatar.spawn",
    .about = "Makes a player's avatar, unless it has one or the world has none.",
    .role = TUM_ROLE_SERVER,
    .changes = true,
    .params = PLAYER_PARAMS,
    .run = spawn,
};

const tum_method tum_avatar_remove_method = {
    .name = "avatar.remove",
    .about = "Removes the avatar of a player who has gone.",
    .role = TUM_ROLE_SERVER,
    .changes = true,
    .params = PLAYER_PARAMS,
    .run = remove_avatar,
};
