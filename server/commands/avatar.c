#include "server/commands/avatar.h"

#include "server/commands/body_definition.h"
#include "server/commands/methods.h"
#include "server/commands/shape_definition.h"

struct tum_avatar_model {
    tum_body_draft draft;
    tum_writer definition; // as MessagePack, needing no file and no named parts
};

void tum_avatar_model_free(tum_avatar_model *model) {
    if (!model) return;
    tum_body_draft_free(&model->draft);
    tum_writer_free(&model->definition);
    free(model);
}

static tum_avatar_model *read_model(tum_call *call, const msgpack_object *definition, const tum_path *path) {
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
    tum_avatar_model *model = tum_alloc(1, sizeof *model);
    tum_error error;
    if (tum_read_body(call, definition, path, &model->draft) &&
        (tum_body_check(call->stage->world, &model->draft.def, &error) || tum_refuse_error(call->fault, path, &error)))
        return model;
    tum_avatar_model_free(model);
    return NULL;
}

tum_avatar_model *tum_read_avatar_model(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    tum_avatar_model *model = read_model(call, definition, path);
    if (!model) return NULL;
    tum_put_map(&model->definition, definition->via.map.size);
    for (uint32_t i = 0; i < definition->via.map.size; i++) {
        const msgpack_object_kv *entry = &definition->via.map.ptr[i];
        msgpack_pack_object(TUM_PACKER(&model->definition), entry->key);
        if (tum_text_is(tum_text_in(&entry->key), "shape") && tum_shape_needs_cooking(&entry->val))
            tum_put_shape(&model->definition, model->draft.shape);
        else
            msgpack_pack_object(TUM_PACKER(&model->definition), entry->val);
    }
    return model;
}

void tum_put_avatar_model(tum_writer *writer, const tum_avatar_model *model) {
    tum_put_raw(writer, model->definition.data, model->definition.size);
}

static tum_avatar_model *load_model(tum_stage *stage, tum_writer definition) {
    tum_call call = {.sender = &tum_operator, .config = stage->config, .stage = stage, .fault = &(tum_fault){0}};
    msgpack_zone *zone = tum_zone_create();
    msgpack_object object;
    tum_avatar_model *model =
        tum_unpack_value(definition.data, definition.size, zone, &object) ? read_model(&call, &object, NULL) : NULL;
    msgpack_zone_free(zone);
    if (model)
        model->definition = definition;
    else
        tum_writer_free(&definition);
    return model;
}

void tum_archive_avatar_model(tum_archive *archive, tum_stage *stage) {
    tum_writer definition = stage->rules.avatar ? stage->rules.avatar->definition : (tum_writer){0};
    uint32_t size = (uint32_t)definition.size;
    tum_archive_count(archive, &size, 1);
    if (!size) return;
    if (archive->reading) definition = (tum_writer){tum_alloc(size, 1), size, size};
    tum_archive_bytes(archive, definition.data, size);
    if (archive->reading) stage->rules.avatar = load_model(stage, definition);
    tum_archive_require(archive, stage->rules.avatar, "its avatar is damaged");
}

bool tum_avatar_model_uses(const tum_avatar_model *model, const char *shape_name) {
    return model && model->draft.def.shape_name && !strcmp(model->draft.def.shape_name, shape_name);
}

tum_avatar *tum_find_avatar(const tum_stage *stage, const char *player) {
    for (uint32_t i = 0; i < stage->avatars.count; i++)
        if (!strcmp(stage->avatars.items[i].player, player)) return &stage->avatars.items[i];
    return NULL;
}

tum_id tum_avatar_body(const tum_stage *stage, const char *player) {
    const tum_avatar *avatar = tum_find_avatar(stage, player);
    return avatar && tum_body_identify(stage->world, avatar->body, &(tum_body_entry){0}) ? avatar->body : 0;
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

static bool find_free_spot(tum_stage *stage, tum_body_draft *draft, const tum_shape *shape) {
    const tum_rules *rules = &stage->rules;
    uint32_t points = u32_max(rules->spawn_count, 1), crowd = stage->avatars.count / points;
    dv3 start = rules->spawn_count ? rules->spawn_points[stage->avatars.count % points] : draft->def.position;
    v3 half = aabb_half(aabb_transform(shape->bounds, (pose){.rotation = draft->def.rotation}));
    double pitch = 2.5 * f_max(half.x, half.z);
    for (uint32_t tried = 0; tried < CELLS_TRIED; tried++) {
        // Past the nearest cells, skip those that the crowd may have filled, so that joining doesn't get slower.
        uint32_t cell = tried < NEAREST_CELLS ? tried : tried + crowd - u32_min(crowd, NEAREST_CELLS);
        draft->def.position = dv3_add(start, spiral_cell(cell, pitch));
        if (settle(stage->world, &draft->def, shape, &draft->def.position)) return true;
    }
    return false;
}

// ---- The server's own commands

static bool spawn(tum_call *call) {
    tum_stage *stage = call->stage;
    const char *player = TUM_NAME(call->values[0].text);
    if (!stage->rules.avatar || tum_avatar_body(stage, player)) return true;
    const tum_path *path = TUM_AT_KEY(NULL, "avatar");
    tum_body_draft draft;
    tum_body_draft_begin(&draft, stage->rules.avatar->draft.def);
    draft.def.owner = player;
    bool good = tum_check_body_draft(call, &draft, 0, path) &&
                (find_free_spot(stage, &draft, stage->rules.avatar->draft.shape) ||
                 tum_refuse_at(call->fault, TUM_CODE_LIMIT, path, "there is no free spot near the spawn point"));
    tum_id body = good ? tum_create_bodies(call, &draft, path) : 0;
    tum_body_draft_free(&draft);
    if (!body) return false;
    if (!tum_find_avatar(stage, player))
        array_push(&stage->avatars, (tum_avatar){.player = tum_copy(player, strlen(player) + 1)});
    tum_find_avatar(stage, player)->body = body;
    stage->annex_is_stale = true;
    return true;
}

static bool remove_avatar(tum_call *call) {
    tum_stage *stage = call->stage;
    tum_avatar *avatar = tum_find_avatar(stage, TUM_NAME(call->values[0].text));
    if (!avatar) return true;
    tum_body_remove(stage->world, avatar->body, &(tum_error){0}); // an admin may have done so already
    free(avatar->player);
    *avatar = stage->avatars.items[--stage->avatars.count];
    stage->annex_is_stale = true;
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
