#include "server/commands/spawn.h"

enum { CELLS_TRIED = 2048, NEAREST_CELLS = 25, LIFTS = 6 };

typedef enum { SPOT_FREE, SPOT_IN_STATIC, SPOT_TAKEN } spot_status;

// The cells of a level grid, ring by ring from its middle.
static dv3 spiral_cell(uint32_t index, double pitch) {
    int32_t ring = 0;
    while ((uint32_t)((2 * ring + 1) * (2 * ring + 1)) <= index) ring++;
    if (!ring) return (dv3){0};
    int32_t index_in_ring = (int32_t)index - (2 * ring - 1) * (2 * ring - 1);

    // Find the cell on the +x side, then turn it to its own by quarter turns.
    int32_t x = ring;
    int32_t z = index_in_ring % (2 * ring) - ring + 1;
    for (int32_t quarter = index_in_ring / (2 * ring); quarter > 0; quarter--) {
        int32_t turned = -z;
        z = x;
        x = turned;
    }
    return (dv3){x * pitch, 0, z * pitch};
}

static spot_status try_spot(tum_world *world, const tum_body_def *def, const tum_shape *shape, dv3 position) {
    const tum_id *ids;
    uint32_t count;
    tum_query_filter filter = {.mask = def->mask};
    if (!tum_is_in_range(position) ||
        !tum_world_overlap(world, &filter, shape, position, def->rotation, &ids, &count, &(tum_error){0}))
        return SPOT_TAKEN;

    for (uint32_t i = 0; i < count; i++) {
        tum_body_entry entry;
        tum_body_identify(world, ids[i], &entry);
        if (entry.motion != TUM_STATIC) return SPOT_TAKEN;
    }
    return count ? SPOT_IN_STATIC : SPOT_FREE;
}

// A spawn point is often put on the ground, so a spot inside static bodies is tried again higher up.
static bool find_free_height(tum_world *world, const tum_body_def *def, const tum_shape *shape, dv3 *position) {
    double height = shape->bounds.high.y - shape->bounds.low.y;
    double base = position->y;
    spot_status found = try_spot(world, def, shape, *position);
    for (uint32_t lift = 0; found == SPOT_IN_STATIC && lift < LIFTS; lift++) {
        position->y = base + height * (0.01 + 0.25 * lift);
        found = try_spot(world, def, shape, *position);
    }
    return found == SPOT_FREE;
}

static bool find_spot(tum_instance *instance, uint32_t turn, tum_body_def *def, const tum_shape *shape) {
    const tum_instance_settings *settings = &instance->settings;
    uint32_t points = u32_max(settings->spawn_count, 1);
    uint32_t avatars_per_point = turn / points;
    dv3 start = settings->spawn_count ? settings->spawn_points[turn % points] : def->position;
    v3 half = aabb_half(aabb_transform(shape->bounds, (pose){.rotation = def->rotation}));
    double pitch = 2.5 * f_max(half.x, half.z);

    for (uint32_t tried = 0; tried < CELLS_TRIED; tried++) {
        // Past the nearest cells, skip those that the crowd may have filled, so that joining doesn't get slower.
        uint32_t cell =
            tried < NEAREST_CELLS ? tried : tried + avatars_per_point - u32_min(avatars_per_point, NEAREST_CELLS);
        def->position = dv3_add(start, spiral_cell(cell, pitch));
        if (find_free_height(instance->world, def, shape, &def->position)) return true;
    }
    return false;
}

bool tum_find_spawn_position(tum_instance *instance, uint32_t turn, tum_body_def *def, const tum_shape *shape) {
    tum_shape *scaled = tum_shape_scaled((tum_shape *)shape, def->scale);
    bool found = find_spot(instance, turn, def, scaled);
    tum_shape_release(scaled);
    return found;
}
