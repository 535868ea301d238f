#include "core/world/copying.h"

#include "core/world/footprint.h"
#include "core/world/save.h"

struct tum_world_image {
    tum_catalog catalog; // which counts no bodies
    uint8_t *state;
    size_t size;
};

static void copy_catalog(const tum_catalog *source, tum_catalog *copy) {
    for (uint32_t i = 0; i < source->entries.count; i++) {
        const tum_catalog_entry *entry = &source->entries.items[i];
        if (!entry->name) continue;
        tum_shape *shape = entry->shape ? tum_shape_retain(entry->shape) : NULL;
        tum_catalog_add(copy, tum_copy_text(entry->name), shape, entry->hash);
    }
    copy->last_unnamed = source->last_unnamed;
}

tum_world_image *tum_world_capture(const tum_world *world) {
    tum_archive archive = {.format = TUM_STATE_FORMAT};
    tum_archive_reserve(&archive, tum_world_state_bytes(world));
    tum_archive_world(&archive, (tum_world *)world, (tum_shape_handling){.omitted = true});

    tum_world_image *image = tum_alloc(1, sizeof *image);
    *image = (tum_world_image){.state = archive.data, .size = archive.size};
    copy_catalog(&world->catalog, &image->catalog);
    return image;
}

void tum_world_image_free(tum_world_image *image) {
    if (!image) return;
    tum_catalog_free(&image->catalog);
    free(image->state);
    free(image);
}

size_t tum_world_image_bytes(const tum_world_image *image) { return image->size; }

tum_world *tum_world_from_image(const tum_world_config *config, const tum_world_image *image, tum_error *error) {
    tum_world *world = tum_world_create(config);
    copy_catalog(&image->catalog, &world->catalog);
    tum_archive archive = tum_archive_reader(image->state, image->size);
    archive.format = TUM_STATE_FORMAT;
    tum_archive_world(&archive, world, (tum_shape_handling){.omitted = true});
    if (tum_archive_ok(&archive)) return world;
    *error = archive.error;
    tum_world_destroy(world);
    return NULL;
}

static bool has_held_inputs(const tum_world *world) {
    for (uint32_t i = 0; i < world->pushes.held.count; i++) {
        const tum_held_push *held = &world->pushes.held.items[i];
        if (!held->ended && held->push.sender && held->push.type != TUM_PUSH_IMPULSE && held->push.ticks != 1)
            return true;
    }
    for (uint32_t i = 0; i < world->joint_drives.held.count; i++) {
        const tum_joint_drive_entry *drive = &world->joint_drives.held.items[i];
        bool lasts =
            (drive->has_effort && drive->ticks != 1) || (drive->capped && (drive->has_speed || drive->has_target));
        if (!drive->ended && drive->sender && lasts) return true;
    }
    for (uint32_t i = 0; i < world->joint_inputs.list.count; i++)
        if (world->joint_inputs.list.items[i].sender) return true;
    return false;
}

void tum_world_end_held_inputs(tum_world *world) {
    if (has_held_inputs(world)) tum_world_drop_all_senders(world);
}
