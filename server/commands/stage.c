#include "server/commands/stage.h"

#include <inttypes.h>
#include <stdio.h>

#include "protocol/packed.h"
#include "server/commands/avatar.h"
#include "server/commands/settings.h"
#include "server/commands/sight.h"

enum { ANNEX_VERSION = 1 };

static tum_world_config world_config(const tum_stage_config *config) {
    tum_world_config world = tum_default_world_config();
    world.pool = config->pool;
    world.simd = config->simd;
    world.now_ns = config->now_ns;
    world.max_bodies = config->limits.max_bodies;
    world.max_joints = config->limits.max_joints;
    world.max_shapes = config->limits.max_shapes;
    world.max_pushes = config->limits.max_forces;
    world.max_pushes_per_sender = config->limits.max_player_forces;
    return world;
}

static tum_stage *stage_around(const tum_stage_config *config, tum_world *world) {
    tum_stage *stage = tum_alloc(1, sizeof *stage);
    *stage = (tum_stage){.config = config, .world = world, .rules = TUM_DEFAULT_RULES, .annex_is_stale = true};
    return stage;
}

tum_stage *tum_stage_create(const tum_stage_config *config) {
    tum_world_config settings = world_config(config);
    return stage_around(config, tum_world_create(&settings));
}

void tum_stage_destroy(tum_stage *stage) {
    if (!stage) return;
    if (stage->journal && stage->journal->close) stage->journal->close(stage->journal);
    tum_world_destroy(stage->world);
    tum_set_reservation(stage->config->memory, &stage->memory.reserved, 0);
    tum_avatar_model_free(stage->rules.avatar);
    free(stage->rules.spawn_points);
    for (uint32_t i = 0; i < stage->avatars.count; i++) free(stage->avatars.items[i].player);
    array_free(&stage->avatars);
    array_free(&stage->owned);
    free(stage);
}

void tum_stage_replace(tum_stage *stage, tum_stage *fresh) {
    tum_stage old = *stage;
    *stage = *fresh;
    stage->journal = old.journal;
    stage->resets = old.resets + 1;
    stage->reconfigurations = old.reconfigurations;
    stage->memory.is_watched = old.memory.is_watched;
    *fresh = old;
    fresh->journal = NULL;
    tum_stage_destroy(fresh);
}

static void archive_rules(tum_archive *archive, tum_rules *rules) {
    tum_archive_bool(archive, &rules->paused);
    tum_archive_f64(archive, &rules->position_step);
    tum_archive_u32(archive, &rules->rotation_bits);
    tum_archive_f64(archive, &rules->view_radius);
    tum_archive_require(
        archive,
        rules->position_step >= TUM_MIN_POSITION_STEP && rules->position_step <= TUM_MAX_POSITION_STEP &&
            rules->rotation_bits >= TUM_MIN_ROTATION_BITS && rules->rotation_bits <= TUM_MAX_ROTATION_BITS &&
            rules->view_radius >= 0 && rules->view_radius <= TUM_MAX_VIEW_RADIUS,
        "a setting is out of range");
    tum_archive_count(archive, &rules->spawn_count, sizeof(dv3));
    if (archive->reading) rules->spawn_points = tum_alloc(rules->spawn_count, sizeof(dv3));
    for (uint32_t i = 0; i < rules->spawn_count; i++) {
        tum_archive_dv3(archive, &rules->spawn_points[i]);
        tum_archive_require(archive, tum_is_in_range(rules->spawn_points[i]), "a spawn point is out of range");
    }
}

static void archive_annex(tum_archive *archive, tum_stage *stage) {
    uint32_t version = ANNEX_VERSION, avatars = stage->avatars.count;
    tum_archive_u32(archive, &version);
    tum_archive_require(archive, version == ANNEX_VERSION, "its settings are from a later version");
    archive_rules(archive, &stage->rules);
    tum_archive_avatar_model(archive, stage);
    tum_archive_count(archive, &avatars, sizeof(tum_id));
    for (uint32_t i = 0; i < avatars && tum_archive_ok(archive); i++) {
        if (archive->reading) array_push(&stage->avatars, (tum_avatar){0});
        tum_avatar *avatar = &stage->avatars.items[i];
        tum_archive_text(archive, &avatar->player, TUM_MAX_NAME_BYTES);
        tum_archive_u32(archive, &avatar->body);
        tum_archive_require(archive, avatar->player && *avatar->player, "an avatar has no player");
    }
}

static tum_world *with_annex(tum_stage *stage) {
    if (stage->annex_is_stale) {
        tum_archive archive = {0};
        archive_annex(&archive, stage);
        tum_world_set_annex(stage->world, archive.data, archive.size);
        free(archive.data);
        stage->annex_is_stale = false;
    }
    return stage->world;
}

void *tum_stage_save(tum_stage *stage, size_t *size) { return tum_world_save(with_annex(stage), size); }
uint64_t tum_stage_hash(tum_stage *stage) { return tum_world_hash(with_annex(stage)); }

// The core takes a body's data as it comes, but clients are sent it as MessagePack.
static void adopt_bodies(tum_archive *archive, tum_stage *stage) {
    uint32_t count = tum_world_statistics(stage->world).bodies;
    tum_id *ids = tum_alloc(count, sizeof *ids);
    tum_world_list_bodies(stage->world, ids);
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) {
        tum_body_entry entry;
        tum_body_identify(stage->world, ids[i], &entry);
        tum_archive_require(archive, !entry.data_size || tum_is_body_data(entry.data, entry.data_size),
                            "a body's data is damaged");
        tum_note_owner(stage, ids[i], entry.owner);
    }
    free(ids);
}

tum_stage *tum_stage_load(const tum_stage_config *config, const void *data, size_t size, tum_fault *fault) {
    tum_world_config settings = world_config(config);
    tum_error error;
    tum_world *world = tum_world_load(&settings, data, size, &error);
    if (!world) {
        tum_refuse_error(fault, strncmp(error.message, "state", 5) ? TUM_AT_KEY(NULL, "state") : NULL, &error);
        return NULL;
    }
    tum_stage *stage = stage_around(config, world);
    size_t annex_size;
    const void *annex = tum_world_annex(world, &annex_size);
    tum_archive archive = tum_archive_reader(annex, annex_size);
    if (annex_size) archive_annex(&archive, stage);
    adopt_bodies(&archive, stage);
    if (tum_archive_ok(&archive)) return stage;
    tum_refuse_error(fault, TUM_AT_KEY(NULL, "state"), &archive.error);
    tum_stage_destroy(stage);
    return NULL;
}

tum_printed_hash tum_format_hash(uint64_t hash) {
    tum_printed_hash formatted;
    snprintf(formatted.text, sizeof formatted.text, "%016" PRIx64, hash);
    return formatted;
}
