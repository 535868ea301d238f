#include "core/world/save.h"

#include <xxhash.h>

#include "core/world/footprint.h"

static const uint8_t MAGIC[8] = {'T', 'U', 'M', 'B', 'L', 'E', 'W', 0};
enum { HEADER_BYTES = sizeof MAGIC + sizeof(uint32_t), CHECKSUM_BYTES = sizeof(uint64_t) };

bool tum_archive_accept(tum_archive *archive, bool accepted, const tum_error *error) {
    if (accepted || !tum_archive_ok(archive)) return tum_archive_ok(archive);
    tum_archive_require(archive, false, error->message);
    if (error->status == TUM_LIMIT) archive->error.status = TUM_LIMIT;
    return false;
}

bool tum_archive_body_ref(tum_archive *archive, const tum_world *world, uint32_t *index, bool optional) {
    tum_id id = archive->reading ? 0 : tum_body_id(world, *index);
    tum_archive_u32(archive, &id);
    if (archive->reading) *index = tum_body_index(&world->bodies, id);
    return tum_archive_require(archive, *index != TUM_NONE || (optional && !id),
                               "it refers to a body that it doesn't hold");
}

void tum_archive_header(tum_archive *archive, tum_world *world, bool is_partial) {
    tum_settings settings = world->tick.settings;
    if (is_partial) settings.history = 0;
    tum_archive_v3(archive, &settings.gravity);
    tum_archive_f64(archive, &settings.tick_rate);
    tum_archive_u32(archive, &settings.substeps);
    tum_archive_bool(archive, &settings.sleep);
    tum_archive_f64(archive, &settings.mutual_gravity);
    tum_archive_f64(archive, &settings.history);
    tum_archive_u64(archive, &world->tick.number);
    tum_archive_u32(archive, &world->last_body);
    tum_archive_u32(archive, &world->last_joint);
    tum_archive_bool(archive, &world->search.crowded);
    uint32_t annex_size = is_partial ? 0 : (uint32_t)world->annex_size;
    tum_archive_count(archive, &annex_size, 1);
    if (archive->reading) {
        tum_error error;
        tum_archive_require(archive, world->tick.number < 1ull << 53, "its tick is out of range");
        tum_archive_accept(archive, tum_world_configure(world, &settings, &error), &error);
        world->annex = tum_alloc(annex_size, 1);
        world->annex_size = annex_size;
    }
    tum_archive_bytes(archive, world->annex, annex_size);
}

void tum_archive_world(tum_archive *archive, tum_world *world, tum_shape_handling shapes) {
    tum_archive_header(archive, world, false);
    if (!shapes.omitted) tum_archive_catalog(archive, world, shapes);
    tum_body_listing listing = tum_list_bodies_to_save(world);
    tum_archive_bodies(archive, world, &listing);
    tum_archive_joints(archive, world);
    tum_archive_groups(archive, world);
    tum_archive_pairs(archive, world, &listing);
    tum_body_listing_free(&listing);
    tum_archive_pushes(archive, world);
    tum_archive_events(archive, world);
    tum_archive_characters(archive, world);
    tum_archive_paths(archive, world);
    tum_archive_vehicles(archive, world);
    tum_archive_history(archive, world);
    tum_archive_placements(archive, world);
}

void *tum_world_save(const tum_world *world, size_t *size) {
    tum_archive archive = {.format = TUM_STATE_FORMAT};
    tum_archive_reserve(&archive, tum_world_state_bytes(world));
    tum_archive_bytes(&archive, (void *)MAGIC, sizeof MAGIC);
    tum_archive_u32(&archive, &archive.format);
    tum_archive_world(&archive, (tum_world *)world, (tum_shape_handling){0});
    uint64_t checksum = XXH3_64bits(archive.data, archive.size);
    tum_archive_u64(&archive, &checksum);
    *size = archive.size;
    return archive.data;
}

uint64_t tum_world_hash(const tum_world *world) {
    tum_archive archive = tum_archive_hasher();
    archive.format = TUM_STATE_FORMAT;
    tum_archive_world(&archive, (tum_world *)world, (tum_shape_handling){.hashing = true});
    return tum_archive_finish_hash(&archive);
}

static bool check_envelope(const uint8_t *data, size_t size, tum_error *error) {
    if (size < HEADER_BYTES + CHECKSUM_BYTES || memcmp(data, MAGIC, sizeof MAGIC) != 0)
        return tum_fail(error, TUM_BAD_REQUEST, "state: it is not a saved world");
    uint32_t format;
    uint64_t checksum;
    memcpy(&format, data + sizeof MAGIC, sizeof format);
    memcpy(&checksum, data + size - CHECKSUM_BYTES, sizeof checksum);
    if (checksum != XXH3_64bits(data, size - CHECKSUM_BYTES))
        return tum_fail(error, TUM_BAD_REQUEST, "state: its checksum is wrong, so it is damaged or cut short");
    return (format >= 1 && format <= TUM_STATE_FORMAT) ||
           tum_fail(error, TUM_BAD_REQUEST, "state: it has format %u; this version reads up to %d", format,
                    TUM_STATE_FORMAT);
}

tum_world *tum_world_load(const tum_world_config *config, const void *data, size_t size, tum_error *error) {
    return tum_world_load_sharing(config, data, size, NULL, error);
}

tum_world *tum_world_load_sharing(const tum_world_config *config, const void *data, size_t size,
                                  const tum_loaded_shapes *loaded, tum_error *error) {
    if (!check_envelope(data, size, error)) return NULL;
    tum_archive archive = tum_archive_reader(data, size - CHECKSUM_BYTES);
    archive.cursor = sizeof MAGIC;
    tum_archive_u32(&archive, &archive.format);
    tum_world *world = tum_world_create(config);
    tum_archive_world(&archive, world, (tum_shape_handling){.loaded = loaded});
    if (tum_archive_require(&archive, archive.cursor == archive.size, "there are bytes after its end")) return world;
    *error = archive.error;
    tum_world_destroy(world);
    return NULL;
}
