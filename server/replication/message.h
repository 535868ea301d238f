// Writes the keys of a snapshot that concern bodies.
#pragma once
#include "protocol/packed_encoder.h"
#include "server/replication/state_cache.h"

// A run of a map's entries. Their count is filled in last.
typedef struct {
    tum_writer *writer;
    uint32_t keys;
} message;

// What one message is to hold. Zero is nothing.
typedef struct {
    tum_indices entries, columns;   // indices of bodies
    tum_indices vehicles, spinning; // likewise: see details.h
    tum_indices teleported;         // ids
    tum_bin_builder bin;
} message_bodies;

// Returns the writer, for the value.
tum_writer *message_key(message *out, const char *key);
// Nothing, if there are none.
void message_put_ids(message *out, const char *key, const tum_indices *ids);
// Leaves `bodies` empty.
void message_put_bodies(message *out, message_bodies *bodies, const state_cache *cache, const tum_world *world,
                        const tum_packed_frame *frame);
void message_bodies_free(message_bodies *bodies);

// About what a pose costs: in the columns, as a key record, and as a delta.
enum { COLUMN_BYTES = 3 + 3 * 9 + 10 * 5, KEY_RECORD_BYTES = 14, DELTA_RECORD_BYTES = 5 };
// And a row of `wheels`, for a car, and one of `spinning`.
enum { VEHICLE_BYTES = 28, SPIN_BYTES = 20 };
