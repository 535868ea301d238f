// The saved form of a world. docs/saved-state.md gives the format.
//
// Each part is written and read by the same function, given a reading or a writing archive. While writing, the world is
// not changed.
#pragma once
#include "core/world/internal.h"

void tum_archive_catalog(tum_archive *archive, tum_world *world, bool hashing);
void tum_archive_bodies(tum_archive *archive, tum_world *world);
void tum_archive_joints(tum_archive *archive, tum_world *world);
void tum_archive_pairs(tum_archive *archive, tum_world *world);
void tum_archive_events(tum_archive *archive, tum_world *world);

// A body as its id. Reading gives its index, or is a fault; with `optional`, id 0 stands for TUM_NONE.
bool tum_archive_body_ref(tum_archive *archive, const tum_world *world, uint32_t *index, bool optional);
// Makes a refusal by one of the core's checks the archive's fault.
bool tum_archive_accept(tum_archive *archive, bool accepted, const tum_error *error);

#define ARCHIVE_ENUM(archive, value, last)                                                                             \
    do {                                                                                                               \
        uint8_t byte = (uint8_t)(value);                                                                               \
        tum_archive_u8(archive, &byte);                                                                                \
        (value) = tum_archive_require(archive, byte <= (last), "a kind is unknown") ? byte : 0;                        \
    } while (0)

#define ARCHIVE_EACH(archive, type, transfer, ...)                                                                     \
    do {                                                                                                               \
        type *fields[] = {__VA_ARGS__};                                                                                \
        for (size_t field = 0; field < TUM_COUNT_OF(fields); field++) transfer(archive, fields[field]);                \
    } while (0)
#define ARCHIVE_FLOATS(archive, ...) ARCHIVE_EACH(archive, float, tum_archive_f32, __VA_ARGS__)
#define ARCHIVE_BOOLS(archive, ...) ARCHIVE_EACH(archive, bool, tum_archive_bool, __VA_ARGS__)
#define ARCHIVE_VECTORS(archive, ...) ARCHIVE_EACH(archive, v3, tum_archive_v3, __VA_ARGS__)
