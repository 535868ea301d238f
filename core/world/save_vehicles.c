// Saving vehicles: their definitions, with the bodies', and what their wheels remember.
#include "core/world/save.h"

static void archive_wheel_def(tum_archive *archive, tum_wheel_def *wheel) {
    tum_archive_v3(archive, &wheel->position);
    for (int i = 0; i < TUM_WHEEL_SCALAR_COUNT; i++) tum_archive_f32(archive, &wheel->scalars[i]);
    ARCHIVE_BOOLS(archive, &wheel->drive, &wheel->handbrake);
}

void tum_archive_vehicle_def(tum_archive *archive, tum_body_def *def) {
    if (archive->format < 2) return;
    uint8_t wheel_count = def->vehicle ? (uint8_t)def->vehicle->wheel_count : 0;
    tum_archive_u8(archive, &wheel_count);
    if (!wheel_count || !tum_archive_require(archive, wheel_count <= TUM_MAX_WHEELS, "a vehicle has too many wheels"))
        return;
    tum_vehicle_def vehicle = def->vehicle ? *def->vehicle : (tum_vehicle_def){.wheel_count = wheel_count};
    ARCHIVE_FLOATS(archive, &vehicle.power, &vehicle.max_speed, &vehicle.stability);
    for (uint32_t i = 0; i < wheel_count; i++) archive_wheel_def(archive, &vehicle.wheels[i]);
    if (archive->reading) def->vehicle = tum_copy(&vehicle, sizeof vehicle);
}

void tum_archive_controls(tum_archive *archive, tum_controls *controls) {
    ARCHIVE_FLOATS(archive, &controls->throttle, &controls->brake, &controls->steer, &controls->handbrake);
}

static void archive_wheel(tum_archive *archive, tum_wheel_memory *memory) {
    tum_archive_u32(archive, &memory->ground);
    tum_archive_bool(archive, &memory->grounded);
    ARCHIVE_FLOATS(archive, &memory->compression, &memory->sunk, &memory->turns, &memory->spin, &memory->slip,
                   &memory->force[0], &memory->force[1], &memory->force[2], &memory->deflection[0],
                   &memory->deflection[1]);
    ARCHIVE_VECTORS(archive, &memory->normal, &memory->ground_velocity, &memory->expected_slip);
    tum_archive_require(archive, tum_is_wheel_sound(memory), "a wheel is out of range");
}

void tum_archive_vehicle(tum_archive *archive, tum_vehicle *vehicle) {
    tum_archive_controls(archive, &vehicle->controls);
    tum_archive_f32(archive, &vehicle->steering);
    tum_archive_bool(archive, &vehicle->has_stepped);
    tum_archive_require(archive, fabsf(vehicle->steering) < 1.001f, "a vehicle's steering is out of range");
    for (uint32_t k = 0; k < vehicle->wheel_count; k++) archive_wheel(archive, &vehicle->wheels[k].memory);
}

// The bodies say which vehicles there are, so only their order and their state are saved.
void tum_archive_vehicles(tum_archive *archive, tum_world *world) {
    tum_vehicles *vehicles = &world->vehicles;
    for (uint32_t i = 0; i < vehicles->all.count; i++) {
        tum_id id = vehicles->all.items[i]->id;
        tum_archive_u32(archive, &id);
        uint32_t place = tum_table_find(&vehicles->by_id, id);
        if (!tum_archive_require(archive, place != TUM_NONE && place >= i, "a vehicle is missing, or there twice"))
            return;
        if (archive->reading) tum_move_vehicle(vehicles, id, i);

        tum_vehicle *vehicle = vehicles->all.items[i];
        tum_archive_vehicle(archive, vehicle);
        if (archive->reading) tum_note_parked(vehicles, vehicle);
    }
}
