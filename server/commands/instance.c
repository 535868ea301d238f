#include "server/commands/instance.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "core/world/copying.h"
#include "protocol/packed.h"
#include "server/commands/access.h"
#include "server/commands/avatar.h"
#include "server/commands/settings.h"

enum { ANNEX_VERSION = 1 };
// The annex ends with those of these sections that the world uses, in this order, each after its tag.
enum { SECTION_DATA = 1, SECTION_PREFABS, SECTION_AVATAR_DETAILS };

tum_world_config tum_instance_world_config(const tum_instance_config *config) {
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

static tum_instance *wrap_world(const tum_instance_config *config, tum_world *world) {
    tum_instance *instance = tum_alloc(1, sizeof *instance);
    *instance = (tum_instance){
        .config = config, .world = world, .settings = TUM_DEFAULT_INSTANCE_SETTINGS, .settings_are_dirty = true};
    return instance;
}

tum_instance *tum_instance_create(const tum_instance_config *config) {
    tum_world_config core_config = tum_instance_world_config(config);
    return wrap_world(config, tum_world_create(&core_config));
}

void tum_instance_destroy(tum_instance *instance) {
    if (!instance) return;
    if (instance->journal && instance->journal->close) instance->journal->close(instance->journal);
    tum_world_destroy(instance->world);
    tum_set_reservation(instance->config->memory, &instance->memory.reserved, 0);
    tum_avatar_template_free(instance->settings.avatar);
    free(instance->settings.spawn_points);
    free(instance->settings.data);
    for (uint32_t i = 0; i < instance->avatars.count; i++) free(instance->avatars.items[i].player);
    array_free(&instance->avatars);
    tum_prefab_library_free(&instance->prefabs);
    array_free(&instance->owned);
    free(instance);
}

void tum_instance_replace(tum_instance *instance, tum_instance *fresh) {
    assert(instance != fresh);
    assert(!fresh->journal);

    tum_instance old = *instance;
    *instance = *fresh;
    instance->journal = old.journal;
    instance->resets = old.resets + 1;
    instance->reconfigurations = old.reconfigurations;
    instance->memory.is_watched = old.memory.is_watched;

    *fresh = old;
    fresh->journal = NULL;
    tum_instance_destroy(fresh);
}

static void archive_settings(tum_archive *archive, tum_instance_settings *settings) {
    tum_archive_bool(archive, &settings->paused);
    tum_archive_f64(archive, &settings->position_step);
    tum_archive_u32(archive, &settings->rotation_bits);
    tum_archive_f64(archive, &settings->view_radius);
    tum_archive_require(
        archive,
        settings->position_step >= TUM_MIN_POSITION_STEP && settings->position_step <= TUM_MAX_POSITION_STEP &&
            settings->rotation_bits >= TUM_MIN_ROTATION_BITS && settings->rotation_bits <= TUM_MAX_ROTATION_BITS &&
            settings->view_radius >= 0 && settings->view_radius <= TUM_MAX_VIEW_RADIUS,
        "a setting is out of range");

    tum_archive_count(archive, &settings->spawn_count, sizeof(dv3));
    if (archive->reading) settings->spawn_points = tum_alloc(settings->spawn_count, sizeof(dv3));
    for (uint32_t i = 0; i < settings->spawn_count; i++) {
        tum_archive_dv3(archive, &settings->spawn_points[i]);
        tum_archive_require(archive, tum_is_in_range(settings->spawn_points[i]), "a spawn point is out of range");
    }
}

// Writes a section's tag if it `is_used`, or reads the tag if it comes next. Returns whether the section follows.
static bool begin_section(tum_archive *archive, uint8_t tag, bool is_used) {
    if (archive->reading)
        is_used = tum_archive_ok(archive) && archive->cursor < archive->size && archive->data[archive->cursor] == tag;
    if (is_used) tum_archive_u8(archive, &tag);
    return is_used;
}

static void archive_data(tum_archive *archive, tum_instance_settings *settings) {
    tum_archive_count(archive, &settings->data_size, 1);
    if (archive->reading) settings->data = tum_alloc(settings->data_size, 1);
    tum_archive_bytes(archive, settings->data, settings->data_size);
    if (archive->reading)
        tum_archive_require(archive, tum_is_data(settings->data, settings->data_size, TUM_MAX_ADMIN_DATA_BYTES),
                            "its match state is damaged");
}

static void archive_annex(tum_archive *archive, tum_instance *instance) {
    uint32_t version = ANNEX_VERSION;
    uint32_t avatars = instance->avatars.count;
    tum_archive_u32(archive, &version);
    tum_archive_require(archive, version == ANNEX_VERSION, "its settings are from a later version");
    archive_settings(archive, &instance->settings);
    tum_archive_avatar_template(archive, instance);

    tum_archive_count(archive, &avatars, sizeof(tum_id));
    for (uint32_t i = 0; i < avatars && tum_archive_ok(archive); i++) {
        if (archive->reading) array_push(&instance->avatars, (tum_avatar){0});
        tum_avatar *avatar = &instance->avatars.items[i];
        tum_archive_text(archive, &avatar->player, TUM_MAX_NAME_BYTES);
        tum_archive_u32(archive, &avatar->body);
        tum_archive_require(archive, avatar->player && *avatar->player, "an avatar has no player");
    }

    if (begin_section(archive, SECTION_DATA, instance->settings.data_size)) archive_data(archive, &instance->settings);
    if (begin_section(archive, SECTION_PREFABS, instance->prefabs.all.count)) tum_archive_prefabs(archive, instance);
    if (begin_section(archive, SECTION_AVATAR_DETAILS, tum_has_avatar_details(instance)))
        tum_archive_avatar_details(archive, instance);

    const tum_avatar_template *avatar = instance->settings.avatar;
    tum_archive_require(archive, !avatar || !*avatar->prefab.text || tum_avatar_prefab(instance),
                        "its avatar's prefab is missing");
}

const tum_world *tum_instance_whole_world(tum_instance *instance) {
    if (instance->settings_are_dirty) {
        tum_archive archive = {0};
        archive_annex(&archive, instance);
        tum_world_set_annex(instance->world, archive.data, archive.size);
        free(archive.data);
        instance->settings_are_dirty = false;
    }
    return instance->world;
}

void *tum_instance_save(tum_instance *instance, size_t *size) {
    return tum_world_save(tum_instance_whole_world(instance), size);
}
uint64_t tum_instance_hash(tum_instance *instance) { return tum_world_hash(tum_instance_whole_world(instance)); }

// The core takes a body's data as it comes, but clients are sent it as MessagePack.
static void check_and_index_bodies(tum_archive *archive, tum_instance *instance) {
    uint32_t count = tum_world_statistics(instance->world).bodies;
    tum_id *ids = tum_alloc(count, sizeof *ids);
    tum_world_list_bodies(instance->world, ids);
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) {
        tum_body_entry entry;
        tum_body_identify(instance->world, ids[i], &entry);
        tum_archive_require(archive, !entry.data_size || tum_is_body_data(entry.data, entry.data_size),
                            "a body's data is damaged");
        tum_note_owner(instance, ids[i], entry.owner);
    }
    free(ids);
}

// Destroys the instance if its annex is refused.
static tum_instance *read_annex(tum_instance *instance, const char *key, tum_fault *fault) {
    size_t annex_size;
    const void *annex = tum_world_annex(instance->world, &annex_size);
    tum_archive archive = tum_archive_reader(annex, annex_size);
    if (annex_size) archive_annex(&archive, instance);
    check_and_index_bodies(&archive, instance);
    if (tum_archive_ok(&archive)) return instance;

    tum_refuse_error(fault, TUM_AT_KEY(NULL, key), &archive.error);
    tum_instance_destroy(instance);
    return NULL;
}

// The seed keeps these apart from the keys of definitions.
static tum_shape_key key_of_saved_shape(const void *saved, size_t size) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(saved, size, 1);
    return (tum_shape_key){.low = hash.low64, .high = hash.high64};
}

static tum_shape *find_loaded_shape(void *cache, const void *saved, size_t size) {
    return tum_shape_cache_find(cache, key_of_saved_shape(saved, size));
}

static void add_loaded_shape(void *cache, const void *saved, size_t size, tum_shape *shape) {
    tum_shape_cache_add(cache, key_of_saved_shape(saved, size), shape);
}

tum_instance *tum_instance_load(const tum_instance_config *config, const void *data, size_t size, tum_fault *fault) {
    tum_world_config core_config = tum_instance_world_config(config);
    tum_loaded_shapes loaded = {.find = find_loaded_shape, .add = add_loaded_shape, .context = config->shapes};
    tum_error error;
    tum_world *world = tum_world_load_sharing(&core_config, data, size, config->shapes ? &loaded : NULL, &error);
    if (world) return read_annex(wrap_world(config, world), "state", fault);

    bool names_key = strncmp(error.message, "state", 5) == 0;
    tum_refuse_error(fault, names_key ? NULL : TUM_AT_KEY(NULL, "state"), &error);
    return NULL;
}

struct tum_instance_image {
    tum_world_image *world;
    tum_prefab_library prefabs;
};

tum_instance_image *tum_instance_capture(tum_instance *instance) {
    tum_instance_image *image = tum_alloc(1, sizeof *image);
    image->world = tum_world_capture(tum_instance_whole_world(instance));
    image->prefabs = tum_prefab_library_share(&instance->prefabs);
    return image;
}

void tum_instance_image_free(tum_instance_image *image) {
    if (!image) return;
    tum_world_image_free(image->world);
    tum_prefab_library_free(&image->prefabs);
    free(image);
}

size_t tum_instance_image_bytes(const tum_instance_image *image) { return tum_world_image_bytes(image->world); }

tum_instance *tum_instance_from_image(const tum_instance_config *config, const tum_instance_image *image,
                                      tum_fault *fault) {
    tum_world_config core_config = tum_instance_world_config(config);
    tum_error error;
    tum_world *world = tum_world_from_image(&core_config, image->world, &error);
    if (!world) {
        tum_refuse_error(fault, TUM_AT_KEY(NULL, "from"), &error);
        return NULL;
    }

    tum_instance *instance = wrap_world(config, world);
    instance->prefabs = tum_prefab_library_share(&image->prefabs);
    return read_annex(instance, "from", fault);
}

tum_printed_hash tum_format_hash(uint64_t hash) {
    tum_printed_hash formatted;
    snprintf(formatted.text, sizeof formatted.text, "%016" PRIx64, hash);
    return formatted;
}
