#include "server/commands/avatar.h"

#include "server/commands/body_definition.h"
#include "server/commands/methods.h"
#include "server/commands/shape_definition.h"

struct tum_avatar_template {
    tum_body_builder builder;
    tum_writer definition; // as MessagePack, needing no file and no named parts
};

void tum_avatar_template_free(tum_avatar_template *model) {
    if (!model) return;
    tum_body_builder_free(&model->builder);
    tum_writer_free(&model->definition);
    free(model);
}

static tum_avatar_template *read_model(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    static const char *const not_shared[] = {"name", "owner", "repeat"};
    for (uint32_t i = 0; i < TUM_COUNT_OF(not_shared); i++) {
        if (!tum_map_find(definition, not_shared[i])) continue;
        tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, not_shared[i]),
                      "each player gets one avatar and owns it, so it has no such key");
        return NULL;
    }
    const msgpack_object *shape = tum_map_find(definition, "shape");
    if (shape && shape->type == MSGPACK_OBJECT_STR && shape->via.str.size && shape->via.str.ptr[0] == '#') {
        tum_refuse_value(call->fault, TUM_AT_KEY(path, "shape"), shape, "a shape that won't go with its last body");
        return NULL;
    }
    tum_avatar_template *model = tum_alloc(1, sizeof *model);
    tum_error error;
    if (tum_read_body(call, definition, path, &model->builder) &&
        (tum_body_check(call->instance->world, &model->builder.def, &error) ||
         tum_refuse_error(call->fault, path, &error)))
        return model;
    tum_avatar_template_free(model);
    return NULL;
}

tum_avatar_template *tum_read_avatar_template(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    tum_avatar_template *model = read_model(call, definition, path);
    if (!model) return NULL;
    tum_put_map(&model->definition, definition->via.map.size);
    for (uint32_t i = 0; i < definition->via.map.size; i++) {
        const msgpack_object_kv *entry = &definition->via.map.ptr[i];
        msgpack_pack_object(TUM_PACKER(&model->definition), entry->key);
        if (tum_text_is(tum_text_in(&entry->key), "shape") && tum_shape_needs_cooking(&entry->val))
            tum_put_shape(&model->definition, model->builder.shape);
        else
            msgpack_pack_object(TUM_PACKER(&model->definition), entry->val);
    }
    return model;
}

void tum_put_avatar_template(tum_writer *writer, const tum_avatar_template *model) {
    tum_put_raw(writer, model->definition.data, model->definition.size);
}

static tum_avatar_template *load_model(tum_instance *instance, tum_writer definition) {
    tum_call call = {
        .sender = &tum_operator, .config = instance->config, .instance = instance, .fault = &(tum_fault){0}};
    msgpack_zone *zone = tum_zone_create();
    msgpack_object object;
    tum_avatar_template *model =
        tum_unpack_value(definition.data, definition.size, zone, &object) ? read_model(&call, &object, NULL) : NULL;
    msgpack_zone_free(zone);
    if (model)
        model->definition = definition;
    else
        tum_writer_free(&definition);
    return model;
}

void tum_archive_avatar_template(tum_archive *archive, tum_instance *instance) {
    tum_writer definition = instance->settings.avatar ? instance->settings.avatar->definition : (tum_writer){0};
    uint32_t size = (uint32_t)definition.size;
    tum_archive_count(archive, &size, 1);
    if (!size) return;
    if (archive->reading) definition = (tum_writer){tum_alloc(size, 1), size, size};
    tum_archive_bytes(archive, definition.data, size);
    if (archive->reading) instance->settings.avatar = load_model(instance, definition);
    tum_archive_require(archive, instance->settings.avatar, "its avatar is damaged");
}

bool tum_avatar_template_uses(const tum_avatar_template *model, const char *shape_name) {
    return model && model->builder.def.shape_name && !strcmp(model->builder.def.shape_name, shape_name);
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

// ---- Finding a free spot

enum { CELLS_TRIED = 2048, NEAREST_CELLS = 25, LIFTS = 6 };

typedef enum { FREE, IN_SCENERY, TAKEN } spot;

// The cells of a level grid, ring by ring from its middle.
static dv3 spiral_cell(uint32_t index, double pitch) {
    int32_t ring = 0;
    while ((uint32_t)((2 * ring + 1) * (2 * ring + 1)) <= index) ring++;
    if (!ring) return (dv3){0};
    int32_t around = (int32_t)index - (2 * ring - 1) * (2 * ring - 1), x = ring, z = around % (2 * ring) - ring + 1;
    for (int32_t quarter = around / (2 * ring); quarter > 0; quarter--) {
        int32_t turned = -z;
        z = x;
        x = turned;
    }
    return (dv3){x * pitch, 0, z * pitch};
}

static spot try_spot(tum_world *world, const tum_body_def *def, const tum_shape *shape, dv3 position) {
    const tum_id *ids;
    uint32_t count;
    tum_query_filter filter = {.mask = def->mask};
    if (!tum_is_in_range(position) ||
        !tum_world_overlap(world, &filter, shape, position, def->rotation, &ids, &count, &(tum_error){0}))
        return TAKEN;
    for (uint32_t i = 0; i < count; i++) {
        tum_body_entry entry;
        tum_body_identify(world, ids[i], &entry);
        if (entry.motion != TUM_STATIC) return TAKEN;
    }
    return count ? IN_SCENERY : FREE;
}

// A spawn point is often put on the ground, so a spot in the scenery is tried again higher up.
static bool settle(tum_world *world, const tum_body_def *def, const tum_shape *shape, dv3 *position) {
    double height = shape->bounds.high.y - shape->bounds.low.y, base = position->y;
    spot found = try_spot(world, def, shape, *position);
    for (uint32_t lift = 0; found == IN_SCENERY && lift < LIFTS; lift++) {
        position->y = base + height * (0.01 + 0.25 * lift);
        found = try_spot(world, def, shape, *position);
    }
    return found == FREE;
}

static bool find_free_spot(tum_instance *instance, tum_body_builder *builder, const tum_shape *shape) {
    const tum_instance_settings *settings = &instance->settings;
    uint32_t points = u32_max(settings->spawn_count, 1), crowd = instance->avatars.count / points;
    dv3 start =
        settings->spawn_count ? settings->spawn_points[instance->avatars.count % points] : builder->def.position;
    v3 half = aabb_half(aabb_transform(shape->bounds, (pose){.rotation = builder->def.rotation}));
    double pitch = 2.5 * f_max(half.x, half.z);
    for (uint32_t tried = 0; tried < CELLS_TRIED; tried++) {
        // Past the nearest cells, skip those that the crowd may have filled, so that joining doesn't get slower.
        uint32_t cell = tried < NEAREST_CELLS ? tried : tried + crowd - u32_min(crowd, NEAREST_CELLS);
        builder->def.position = dv3_add(start, spiral_cell(cell, pitch));
        if (settle(instance->world, &builder->def, shape, &builder->def.position)) return true;
    }
    return false;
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
    bool good = tum_check_body_builder(call, &builder, 0, path) &&
                (find_free_spot(instance, &builder, instance->settings.avatar->builder.shape) ||
                 tum_refuse_at(call->fault, TUM_CODE_LIMIT, path, "there is no free spot near the spawn point"));
    tum_id body = good ? tum_create_bodies(call, &builder, path) : 0;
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
