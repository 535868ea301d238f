#include "server/commands/avatar.h"

#include "server/commands/methods.h"
#include "server/commands/prefab.h"
#include "server/commands/prefab_definition.h"
#include "server/commands/spawn.h"

// Of players who have left while their avatars were removed. Past this, the one that left first is forgotten.
enum { MAX_REMEMBERED_PLAYERS = 4096 };

tum_avatar *tum_find_avatar(const tum_instance *instance, const char *player) {
    for (uint32_t i = 0; i < instance->avatars.count; i++)
        if (!strcmp(instance->avatars.items[i].player, player)) return &instance->avatars.items[i];
    return NULL;
}

static bool has_body(const tum_instance *instance, const tum_avatar *avatar) {
    return avatar && tum_body_identify(instance->world, avatar->body, &(tum_body_entry){0});
}

tum_id tum_avatar_body(const tum_instance *instance, const char *player) {
    const tum_avatar *avatar = tum_find_avatar(instance, player);
    return has_body(instance, avatar) ? avatar->body : 0;
}

bool tum_needs_avatar(const tum_instance *instance, const char *player) {
    const tum_avatar *avatar = tum_find_avatar(instance, player);
    return instance->settings.avatar && !has_body(instance, avatar) && !(avatar && avatar->is_removed);
}

static uint32_t count_departed(const tum_instance *instance) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < instance->avatars.count; i++) count += instance->avatars.items[i].has_left;
    return count;
}

static void note_change(tum_instance *instance, tum_avatar *avatar) {
    avatar->has_changed = true;
    instance->avatars_have_changed = true;
    instance->settings_are_dirty = true;
}

// ---- Removing

static void note_removals(tum_instance *instance, const tum_id *ids, uint32_t count) {
    tum_table removed = {0};
    for (uint32_t i = 0; i < count; i++)
        if (tum_table_find(&removed, ids[i]) == TUM_NONE) tum_table_add(&removed, ids[i], i);

    for (uint32_t i = 0; i < instance->avatars.count; i++) {
        tum_avatar *avatar = &instance->avatars.items[i];
        tum_body_state state;
        if (tum_table_find(&removed, avatar->body) == TUM_NONE || !tum_body_read(instance->world, avatar->body, &state))
            continue;
        avatar->is_removed = true;
        avatar->last_position = state.position;
        note_change(instance, avatar);
    }
    tum_table_free(&removed);
}

void tum_remove_bodies(tum_instance *instance, const tum_id *ids, uint32_t count) {
    if (instance->avatars.count) note_removals(instance, ids, count);
    for (uint32_t i = 0; i < count; i++) tum_body_remove(instance->world, ids[i], &(tum_error){0});
}

// All that is left of it: an admin may have removed any part already.
static void remove_parts(tum_instance *instance, tum_avatar *avatar) {
    for (uint32_t i = 0; i <= avatar->more_bodies; i++)
        tum_body_remove(instance->world, avatar->body + i, &(tum_error){0});
    avatar->more_bodies = 0;
}

static void forget(tum_instance *instance, tum_avatar *avatar) {
    free(avatar->player);
    *avatar = instance->avatars.items[--instance->avatars.count];
}

static void forget_first_to_leave(tum_instance *instance) {
    tum_avatar *first = NULL;
    for (uint32_t i = 0; i < instance->avatars.count; i++) {
        tum_avatar *avatar = &instance->avatars.items[i];
        if (avatar->has_left && (!first || avatar->left_tick < first->left_tick)) first = avatar;
    }
    if (first) forget(instance, first);
}

static bool expire(tum_call *call) {
    tum_instance *instance = call->instance;
    tum_avatar *avatar = tum_find_avatar(instance, TUM_NAME(call->values[0].text));
    if (!avatar) return true;
    remove_parts(instance, avatar);
    instance->settings_are_dirty = true;

    // A guest can come back under another name, so there is no use in remembering one.
    if (!avatar->is_removed || avatar->player[0] == '#') {
        forget(instance, avatar);
        return true;
    }
    avatar->has_left = true;
    avatar->left_tick = tum_world_tick(instance->world);
    avatar->expires_ns = 0;
    if (count_departed(instance) > MAX_REMEMBERED_PLAYERS) forget_first_to_leave(instance);
    return true;
}

#define PLAYER_FIELD FIELD("player", TEXT, "Whose.", NAME_SIZE, REQUIRED)

const tum_method tum_avatar_remove_method = {
    .name = "avatar.remove",
    .about = "Removes the avatar of a player who has gone.",
    .role = TUM_ROLE_SERVER,
    .changes = true,
    .params = SCHEMA(PLAYER_FIELD),
    .run = expire,
};

// It is for the world to allow, since in a game it would let a player dodge a shot, or start afresh at a spawn point.
static bool dismiss(tum_call *call) {
    tum_instance *instance = call->instance;
    const tum_avatar_template *setting = instance->settings.avatar;
    if (call->sender->role < TUM_ROLE_ADMIN && !(setting && setting->is_dismissible))
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "this world's avatar setting is not dismissible");

    // The record of an admin's removal stays.
    tum_avatar *avatar = tum_find_avatar(instance, call->sender->player.text);
    if (!has_body(instance, avatar)) return true;
    remove_parts(instance, avatar);
    forget(instance, avatar);
    instance->settings_are_dirty = true;
    return true;
}

const tum_method tum_avatar_dismiss_method = {
    .name = "avatar.dismiss",
    .about = "Removes the sender's own avatar at once. Joining again gives a new one. A player may do so only if the "
             "world's `avatar` is `dismissible`.",
    .role = TUM_ROLE_PLAYER,
    .changes = true,
    .run = dismiss,
};

// ---- Spawning

enum { PLAYER, POSITION, ROTATION };

// Sets the pose of `def`, whose shape, or a box around all its parts, is `shape`.
static bool choose_pose(const tum_call *call, const tum_avatar *earlier, const tum_shape *shape, tum_body_def *def) {
    tum_instance *instance = call->instance;
    if (call->values[ROTATION].object) def->rotation = tum_quat_in(&call->values[ROTATION]);
    if (call->values[POSITION].object) {
        def->position = tum_dv3_in(&call->values[POSITION]);
        return true;
    }

    // Respawning doesn't change how many there are, so by that count all would come back at one point.
    bool respawns = earlier && earlier->is_removed && call->sender->role == TUM_ROLE_ADMIN;
    uint32_t turn =
        respawns ? (uint32_t)(earlier - instance->avatars.items) : instance->avatars.count - count_departed(instance);
    return (shape && tum_find_spawn_position(instance, turn, def, shape)) ||
           tum_refuse(call->fault, TUM_CODE_LIMIT, "avatar: there is no free spot near the spawn point");
}

// NULL if it is too large to be a shape.
static tum_shape *make_bounding_box(aabb bounds) {
    v3 size = v3_max(v3_sub(bounds.high, bounds.low), v3_splat(2 * TUM_MIN_SIZE));
    tum_shape *box = tum_shape_create(&(tum_shape_def){.type = TUM_BOX, .size = dv3_from(size)}, &(tum_error){0});
    if (!box) return NULL;
    tum_shape_part part = {.shape = box, .pose = {.position = aabb_center(bounds), .rotation = QUAT_IDENTITY}};
    tum_shape *placed =
        tum_shape_create(&(tum_shape_def){.type = TUM_COMPOUND, .parts = &part, .part_count = 1}, &(tum_error){0});
    tum_shape_release(box);
    return placed;
}

// These give the first id, or 0.
static tum_id spawn_group(tum_call *call, tum_avatar *earlier, const char *player, const tum_prefab *prefab) {
    const tum_avatar_template *avatar_template = call->instance->settings.avatar;
    tum_body_def whole = avatar_template->builder.def;
    whole.mask = prefab->mask;
    tum_shape *box = make_bounding_box(prefab->bounds);
    bool has_spot = choose_pose(call, earlier, box, &whole);
    if (box) tum_shape_release(box);
    if (!has_spot) return 0;

    const tum_path *path = TUM_AT_KEY(NULL, "avatar");
    tum_spawn_options options = {.name = player,
                                 .owner = player,
                                 .frame = {.position = whole.position, .rotation = whole.rotation},
                                 .self_collide = avatar_template->self_collide};
    if (!tum_admit_group(call, prefab, &options, path)) return 0;

    // What is left of the last one may hold the name. If anything else does, the player is not kept out for that.
    if (earlier) remove_parts(call->instance, earlier);
    if (!tum_check_group_name(call->instance->world, prefab, player, NULL, &(tum_fault){0})) options.name = NULL;
    const tum_group *group = tum_create_group(call, prefab, &options, path);
    return group ? group->first_body : 0;
}

static tum_id spawn_body(tum_call *call, tum_avatar *earlier, const char *player) {
    const tum_body_builder *given = &call->instance->settings.avatar->builder;
    const tum_path *path = TUM_AT_KEY(NULL, "avatar");
    tum_body_builder builder;
    tum_body_builder_begin(&builder, given->def);
    builder.def.owner = player;
    bool ok = tum_check_body_builder(call, &builder, 0, path) && choose_pose(call, earlier, given->shape, &builder.def);
    tum_id body = ok ? tum_create_bodies(call, &builder, path) : 0;
    tum_body_builder_free(&builder);
    if (body && earlier) remove_parts(call->instance, earlier);
    return body;
}

static bool spawn(tum_call *call) {
    tum_instance *instance = call->instance;
    const char *player = TUM_NAME(call->values[PLAYER].text);
    if (!instance->settings.avatar)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "this world has no avatar setting: see world.set");

    tum_avatar *avatar = tum_find_avatar(instance, player);
    if (!has_body(instance, avatar)) {
        const tum_prefab *prefab = tum_avatar_prefab(instance);
        tum_id body = prefab ? spawn_group(call, avatar, player, prefab) : spawn_body(call, avatar, player);
        if (!body) return false;

        if (!avatar) {
            array_push(&instance->avatars, (tum_avatar){.player = tum_copy_text(player)});
            avatar = &instance->avatars.items[instance->avatars.count - 1];
        }
        *avatar = (tum_avatar){.player = avatar->player,
                               .body = body,
                               .more_bodies = prefab ? prefab->body_count - 1 : 0,
                               .former_body = avatar->body,
                               .is_unasked = call->sender->role == TUM_ROLE_ADMIN};
        note_change(instance, avatar);
    }
    tum_put_uint(tum_key(call->result, "avatar"), avatar->body);
    return true;
}

const tum_method tum_avatar_spawn_method = {
    .name = "avatar.spawn",
    .about = "Makes a player's avatar, unless it has one. This is how one that an admin has removed comes back.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params =
        SCHEMA([PLAYER] = PLAYER_FIELD,
               [POSITION] = FIELD("position", VECTOR, "Exactly where. By default, a free spot near a spawn point.",
                                  WITHIN(TUM_MAX_COORDINATE)),
               [ROTATION] = FIELD("rotation", ROTATION, "By default, that of the `avatar` setting.")),
    .result = SCHEMA(FIELD("avatar", INTEGER, "Its id; for a group, that of its first body.", REQUIRED)),
    .run = spawn,
};

// ---- Saving

bool tum_has_avatar_details(const tum_instance *instance) {
    for (uint32_t i = 0; i < instance->avatars.count; i++)
        if (instance->avatars.items[i].is_removed || instance->avatars.items[i].more_bodies) return true;
    return false;
}

void tum_archive_avatar_details(tum_archive *archive, tum_instance *instance) {
    for (uint32_t i = 0; i < instance->avatars.count; i++) {
        tum_avatar *avatar = &instance->avatars.items[i];
        tum_archive_u32(archive, &avatar->more_bodies);
        tum_archive_bool(archive, &avatar->is_removed);
        tum_archive_require(archive, avatar->more_bodies < TUM_MAX_GROUP_BODIES, "an avatar has too many bodies");
        if (!avatar->is_removed) continue;
        tum_archive_dv3(archive, &avatar->last_position);
        tum_archive_bool(archive, &avatar->has_left);
        tum_archive_u64(archive, &avatar->left_tick);
        tum_archive_require(archive,
                            !has_body(instance, avatar) && dv3_is_within(avatar->last_position, 2 * TUM_MAX_CENTER),
                            "a removed avatar is still there, or out of range");
    }
}
