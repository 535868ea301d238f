// Encodes a snapshot's `packed` bin. A body's delta record is encoded once a frame, and copied into the bin of each
// client that sees it. packed_track.h explains tracks.
#pragma once
#include <endian.h>

#include "protocol/packed_track.h"
#include "protocol/writer.h"

// The largest component of a quaternion is at least 1/2. A predicted one may be a little smaller, so that a body
// near a tie needs no key; much smaller, and it would magnify the errors of the three that it is derived from.
#define TUM_MIN_DROPPED_COMPONENT 0.45f

// An encoded delta record. A length of 0 means that the change doesn't fit a delta, and needs a key record.
typedef struct {
    uint64_t low;  // the length in bits, in the lowest byte; above it the record's first 56 bits
    uint64_t high; // the rest of its bits
} tum_delta;

static inline uint32_t tum_delta_length(tum_delta delta) { return delta.low & 255; }

// Starts a track at a pose, with no history. The quaternion is [x, y, z, w], of unit length.
void tum_track_start(tum_track *track, const tum_packed_frame *frame, uint32_t id, const double position[3],
                     const float rotation[4]);
// Gives a new track a velocity to predict from: `travel` in metres, and `turn` as a rotation vector in radians, for
// each unit of the clock. It is optional, and makes the first delta shorter.
void tum_track_seed_velocity(tum_track *track, const tum_packed_frame *frame, const float travel[3],
                             const float turn[3]);
// Whether the pose quantises to the one that the track has.
bool tum_track_matches(const tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4]);
// Moves a track to a pose, and encodes the change in `delta`. Returns false, and changes nothing, if the pose matches.
bool tum_track_advance(tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4], tum_delta *delta);

// The arguments of one tum_track_advance.
typedef struct {
    tum_track *track;
    const double *position;
    const float *rotation;
    tum_delta *delta;
} tum_track_update;

enum { TUM_MAX_TRACK_UPDATES = 64 };
// tum_track_advance for up to that many different tracks, with SIMD. Bit i of the result is what update i returns.
uint64_t tum_tracks_advance(const tum_track_update *updates, uint32_t count, const tum_packed_frame *frame);

// Records in ascending order of slot. Bits fill each byte from its lowest.
typedef struct {
    tum_writer bytes;
    uint64_t partial;       // the bits past the last whole byte
    uint32_t partial_count; // how many: 0 to 7
    uint32_t records;
    uint32_t next_slot; // one past the last record's
} tum_record_list;

// One client's bin, as it is being built. Zero it to start.
typedef struct {
    tum_record_list keys, deltas;
    // Of the previous key record, which the next is coded relative to.
    uint32_t last_id;
    int64_t last_position[3];
} tum_bin_builder;

// Appends `count` bits. It stores a whole word, and then keeps only the bytes that are complete.
static inline void tum_put_bits(tum_record_list *list, uint64_t value, uint32_t count) {
    assert(count <= 56 && value >> count == 0);
    assert(list->partial_count < 8);

    uint8_t *at = tum_writer_reserve(&list->bytes, 8);
    uint64_t bits = list->partial | value << list->partial_count;
    uint64_t stored = htole64(bits);
    count += list->partial_count;
    list->bytes.size += count >> 3;
    list->partial = bits >> (count & ~7u);
    list->partial_count = count & 7;
    memcpy(at, &stored, 8);
}

// The specification's `natural`: n zeros, a one and n more bits stand for 2^n - 1 + those bits.
void tum_put_exp_golomb(tum_record_list *list, uint64_t value);

// For a client that has the track's previous record.
static inline void tum_bin_add_delta(tum_bin_builder *bin, uint32_t slot, tum_delta delta) {
    tum_record_list *list = &bin->deltas;
    uint32_t length = tum_delta_length(delta);
    assert(length > 0);
    assert(slot >= list->next_slot);

    uint32_t skipped = slot - list->next_slot;
    list->next_slot = slot + 1;
    list->records++;

    // The usual case takes one write: the code for no skipped slots is a single 1 bit.
    if (!skipped && length < 56) {
        tum_put_bits(list, delta.low >> 7 | 1, length + 1);
        return;
    }
    tum_put_exp_golomb(list, skipped);
    tum_put_bits(list, delta.low >> 8, length < 56 ? length : 56);
    if (length > 56) tum_put_bits(list, delta.high, length - 56);
}

// For a client with or without the track's previous record. A track that didn't move in this frame is sent with no
// velocity. The encoder's own copy keeps its old one, so the next frame's horizon must not reach back past this frame:
// both ends then predict that it stays still.
void tum_bin_add_key(tum_bin_builder *bin, uint32_t slot, const tum_track *track, const tum_packed_frame *frame);

static inline uint32_t tum_bin_records(const tum_bin_builder *bin) { return bin->keys.records + bin->deltas.records; }
// Writes it as a MessagePack bin, and empties it.
void tum_put_packed(tum_writer *writer, tum_bin_builder *bin, const tum_packed_frame *frame);
void tum_bin_free(tum_bin_builder *bin);
