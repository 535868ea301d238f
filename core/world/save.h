// The saved form of a world. docs/saved-state.md gives the format.
//
// Each part is written and read by the same function, given a reading or a writing archive. While writing, the world is
// not changed.
//
// A state whose structure is wrong is refused. Motion that is out of range is not, since the world would be lost for
// one body's sake: that body is frozen, and a contact or joint forgets its load. The step never leaves such motion,
// but the one of version 0.1.0 could.
#pragma once
#include "core/world/copying.h"
#include "core/world/subset_choice.h"

// What becomes of the shapes. Zero writes or reads them whole.
typedef struct {
    bool hashing;                    // their hashes stand for them
    bool omitted;                    // in an image, which keeps them apart
    const tum_loaded_shapes *loaded; // when reading; or NULL
} tum_shape_handling;

void tum_archive_catalog(tum_archive *archive, tum_world *world, tum_shape_handling shapes);
// All but the envelope.
void tum_archive_world(tum_archive *archive, tum_world *world, tum_shape_handling shapes);
enum { TUM_STATE_FORMAT = 2 };

// What writing needs of every body, in one pass over them.
typedef struct {
    tum_indices order;        // awake ones by slot, then the rest by id: the order that they are saved in
    tum_indices ids;          // by index
    tum_indices first_pairs;  // by index; writing the pairs uses these up
    const tum_subset *subset; // for a partial state, which needs only `order`; or NULL
} tum_body_listing;

tum_body_listing tum_list_bodies_to_save(const tum_world *world);
void tum_body_listing_free(tum_body_listing *listing);

// `listing` is only for writing.
void tum_archive_bodies(tum_archive *archive, tum_world *world, const tum_body_listing *listing);
void tum_archive_joints(tum_archive *archive, tum_world *world);
void tum_archive_pairs(tum_archive *archive, tum_world *world, tum_body_listing *listing);
void tum_archive_pushes(tum_archive *archive, tum_world *world);
void tum_archive_paths(tum_archive *archive, tum_world *world);
// A definition's scale, surface velocity and fluid.
void tum_archive_level_keys(tum_archive *archive, tum_body_def *def);
void tum_archive_characters(tum_archive *archive, tum_world *world);
void tum_archive_vehicles(tum_archive *archive, tum_world *world);
// Reading allocates `def->vehicle`, if it has one.
void tum_archive_vehicle_def(tum_archive *archive, tum_body_def *def);
void tum_archive_controls(tum_archive *archive, tum_controls *controls);
void tum_archive_placements(tum_archive *archive, tum_world *world);
void tum_archive_events(tum_archive *archive, tum_world *world);

// A partial state has no history and no annex.
void tum_archive_header(tum_archive *archive, tum_world *world, bool is_partial);

// Single items of those lists.
void tum_archive_joint(tum_archive *archive, const tum_world *world, tum_joint *joint);
void tum_archive_drive(tum_archive *archive, tum_joint_drive_entry *drive);
void tum_archive_push(tum_archive *archive, tum_held_push *held);
void tum_archive_allowance(tum_archive *archive, tum_allowance *allowance);
void tum_archive_joint_input(tum_archive *archive, tum_joint_input *input);
void tum_archive_character(tum_archive *archive, tum_character *character);
// All but its id.
void tum_archive_vehicle(tum_archive *archive, tum_vehicle *vehicle);
void tum_write_pair(tum_archive *archive, const tum_pair_store *pairs, const tum_pair *pair, tum_id a, tum_id b);
void tum_write_path(tum_archive *archive, tum_path_follower *follower);

// A body as its id. Reading gives its index, or is a fault; with `optional`, id 0 stands for TUM_NONE.
bool tum_archive_body_ref(tum_archive *archive, const tum_world *world, uint32_t *index, bool optional);
// Makes a refusal by one of the core's checks the archive's fault.
bool tum_archive_accept(tum_archive *archive, bool accepted, const tum_error *error);

// For a struct that is laid out just as it is saved, so that one copy writes it.
#define AS_SAVED __attribute__((packed))
#define ARCHIVE_RECORD(archive, record) tum_archive_bytes(archive, record, sizeof *(record))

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
