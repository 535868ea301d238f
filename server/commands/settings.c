#include "server/commands/settings.h"

#include <assert.h>

#include "protocol/packed.h"
#include "server/commands/avatar.h"

enum {
    GRAVITY,
    TICK_RATE,
    SUBSTEPS,
    SLEEP,
    PAUSED,
    MUTUAL_GRAVITY,
    HISTORY,
    POSITION_STEP,
    ROTATION_BITS,
    VIEW_RADIUS,
    SPAWN_POINTS,
    AVATAR,
    DATA,
    KEYS
};
static const tum_field fields[] = {
    [GRAVITY] = FIELD("gravity", VECTOR, "In m/s².", WITHIN(1e6), .fallback = "[0, -9.81, 0]"),
    [TICK_RATE] = FIELD("tick_rate", NUMBER, "Ticks a second.", RANGE(1, 1000), .fallback = "60"),
    [SUBSTEPS] = FIELD("substeps", INTEGER, "The fewest solver substeps per tick for a body in contact.", RANGE(1, 64),
                       .fallback = "4"),
    [SLEEP] = FIELD("sleep", BOOL, "Whether bodies at rest may sleep.", .fallback = "true"),
    [PAUSED] = FIELD("paused", BOOL, "A paused world moves only by `world.step`.", .fallback = "false"),
    [MUTUAL_GRAVITY] =
        FIELD("mutual_gravity", NUMBER, "The gravitational constant G of an attraction between all dynamic bodies.",
              RANGE(0, 1e12), .fallback = "0"),
    [HISTORY] = FIELD("history", NUMBER, "Seconds of past poses kept for queries.", RANGE(0, 10), .fallback = "0"),
    [POSITION_STEP] = FIELD("position_step", NUMBER, "Precision of positions in packed snapshots.",
                            RANGE(TUM_MIN_POSITION_STEP, TUM_MAX_POSITION_STEP), .fallback = "0.001953125"),
    [ROTATION_BITS] = FIELD("rotation_bits", INTEGER, "Precision of rotations in packed snapshots.",
                            RANGE(TUM_MIN_ROTATION_BITS, TUM_MAX_ROTATION_BITS), .fallback = "10"),
    [VIEW_RADIUS] = FIELD("view_radius", NUMBER, "A player reads only bodies within this distance of one that it owns.",
                          RANGE(TUM_MIN_SIZE, TUM_MAX_VIEW_RADIUS)),
    [SPAWN_POINTS] =
        FIELD("spawn_points", LIST, "Where avatars are made, in turn. By default, at the avatar's own position.",
              OF(VECTOR, WITHIN(TUM_MAX_COORDINATE)), .high = 3 * 4096),
    [AVATAR] =
        FIELD("avatar", MAP,
              "The body, or `{prefab}`, made for each player who joins and asks. It has no name, owner or repeat.",
              .schema = &tum_avatar_schema),
    [DATA] = FIELD("data", DATA, "Match state: up to 64 KiB as MessagePack, which snapshots pass on. Keys are text.",
                   .high = TUM_MAX_ADMIN_DATA_BYTES),
};
const tum_schema tum_settings_schema = {.name = "Settings", TUM_FIELDS(fields)};

// As a list of vectors, or flat like other long lists.
static bool read_spawn_points(const tum_value *list, const tum_path *path, tum_instance_settings *server,
                              tum_fault *fault) {
    bool is_flat = list->count && list->count % 3 == 0 && tum_item(list, 0)->type != MSGPACK_OBJECT_ARRAY;
    server->spawn_count = is_flat ? list->count / 3 : list->count;
    server->spawn_points = tum_alloc(server->spawn_count, sizeof(dv3));
    if (is_flat) return tum_read_floats(fields[SPAWN_POINTS].item, list, path, (double *)server->spawn_points, fault);

    for (uint32_t i = 0; i < list->count; i++) {
        tum_value point;
        if (!tum_read_value(fields[SPAWN_POINTS].item, tum_item(list, i), TUM_AT_INDEX(path, i), &point, fault))
            return false;
        server->spawn_points[i] = tum_dv3_in(&point);
    }
    return true;
}

static bool read_data(const tum_value *value, const tum_path *path, tum_instance_settings *server, tum_fault *fault) {
    size_t size = value->object ? tum_packed_size(value->object) : 0;
    if (size > TUM_MAX_ADMIN_DATA_BYTES)
        return tum_refuse_at(fault, TUM_CODE_LIMIT, path, "got %zu bytes; the limit is %d", size,
                             TUM_MAX_ADMIN_DATA_BYTES);

    tum_writer packed = {0};
    if (value->object) msgpack_pack_object(TUM_PACKER(&packed), *value->object);
    server->data = packed.data;
    server->data_size = (uint32_t)packed.size;
    return true;
}

// An absent value restores the default.
static bool edit_key(tum_call *call, uint32_t key, const tum_value *value, const tum_path *path, tum_settings *physics,
                     tum_instance_settings *server) {
    tum_settings defaults = tum_default_settings();
    switch (key) {
    case GRAVITY: physics->gravity = value->object ? tum_v3_in(value) : defaults.gravity; break;
    case TICK_RATE: physics->tick_rate = tum_number_or(value, defaults.tick_rate); break;
    case SUBSTEPS: physics->substeps = (uint32_t)tum_number_or(value, defaults.substeps); break;
    case SLEEP: physics->sleep = value->object ? value->flag : defaults.sleep; break;
    case PAUSED: server->paused = value->flag; break;
    case MUTUAL_GRAVITY: physics->mutual_gravity = value->number; break;
    case HISTORY: physics->history = value->number; break;
    case POSITION_STEP:
        server->position_step = tum_number_or(value, TUM_DEFAULT_INSTANCE_SETTINGS.position_step);
        break;
    case ROTATION_BITS:
        server->rotation_bits = (uint32_t)tum_number_or(value, TUM_DEFAULT_INSTANCE_SETTINGS.rotation_bits);
        break;
    case VIEW_RADIUS: server->view_radius = value->number; break;
    case SPAWN_POINTS: return read_spawn_points(value, path, server, call->fault);
    case DATA: return read_data(value, path, server, call->fault);
    default:
        assert(key == AVATAR);
        server->avatar = value->object ? tum_read_avatar_template(call, value->object, path) : NULL;
        return server->avatar || !value->object;
    }
    return true;
}

static void free_what_differs(tum_instance_settings *dropped, const tum_instance_settings *kept) {
    if (dropped->avatar != kept->avatar) tum_avatar_template_free(dropped->avatar);
    if (dropped->spawn_points != kept->spawn_points) free(dropped->spawn_points);
    if (dropped->data != kept->data) free(dropped->data);
}

bool tum_edit_settings(tum_call *call, const tum_value *values, uint64_t cleared, const tum_path *path) {
    tum_instance *instance = call->instance;
    tum_settings physics = *tum_world_settings(instance->world);
    tum_instance_settings server = instance->settings;
    bool ok = true;
    for (uint32_t key = 0; ok && key < KEYS; key++)
        if (values[key].object || cleared >> key & 1)
            ok = edit_key(call, key, &values[key], TUM_AT_KEY(path, fields[key].name), &physics, &server);

    tum_error error;
    if (ok && !tum_world_configure(instance->world, &physics, &error)) ok = tum_refuse_error(call->fault, path, &error);
    if (!ok) {
        free_what_differs(&server, &instance->settings);
        return false;
    }

    free_what_differs(&instance->settings, &server);
    instance->settings = server;
    instance->settings_are_dirty = true;
    instance->reconfigurations++;
    return true;
}

void tum_put_settings(tum_writer *writer, const tum_instance *instance) {
    const tum_settings *physics = tum_world_settings(instance->world);
    const tum_instance_settings *server = &instance->settings;
    tum_open_map map = tum_begin_map(writer);
    tum_put_array(tum_key(map, "gravity"), 3);
    for (int axis = 0; axis < 3; axis++) tum_put_setting(writer, v3_at(physics->gravity, axis));
    tum_put_double(tum_key(map, "tick_rate"), physics->tick_rate);
    tum_put_uint(tum_key(map, "substeps"), physics->substeps);
    tum_put_bool(tum_key(map, "sleep"), physics->sleep);
    tum_put_bool(tum_key(map, "paused"), server->paused);
    tum_put_double(tum_key(map, "mutual_gravity"), physics->mutual_gravity);
    tum_put_double(tum_key(map, "history"), physics->history);
    tum_put_double(tum_key(map, "position_step"), server->position_step);
    tum_put_uint(tum_key(map, "rotation_bits"), server->rotation_bits);
    if (server->view_radius > 0) tum_put_double(tum_key(map, "view_radius"), server->view_radius);
    if (server->spawn_count) tum_put_array(tum_key(map, "spawn_points"), server->spawn_count);
    for (uint32_t i = 0; i < server->spawn_count; i++) tum_put_dv3(writer, server->spawn_points[i]);
    if (server->avatar) tum_put_avatar_template(tum_key(map, "avatar"), server->avatar);
    if (server->data_size) tum_put_raw(tum_key(map, "data"), server->data, server->data_size);
}
