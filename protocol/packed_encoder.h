// Encodes the `packed` bin of a snapshot. A body's delta is made once, and may be copied into many bins.
#pragma once
#include <endian.h>

#include "protocol/packed_track.h"
#include "protocol/writer.h"

// The largest component of a quaternion is at least 1/2. A predicted one may be a little smaller, so that a body
// near a tie needs no key; much smaller, and it would magnify the errors of the three that it is derived from.
#define TUM_SMALLEST_DROPPED 0.45f

// A delta record's bits. A length of 0 means that only a key record can say it.
typedef struct {
    uint64_t low;  // the length in a byte, and above it the first 56 bits
    uint64_t high; // any more
} tum_delta;

static inline uint32_t tum_delta_length(tum_delta delta) { return delta.low & 255; }

// Starts a track at a pose, with no history. The quaternion is [x, y, z, w], of unit length.
void tum_track_start(tum_track *track, const tum_packed_frame *frame, uint32_t id, const double position[3],
                     const float rotation[4]);
// Gives a track that has just started the motion that it is expected to go on with: metres, and a rotation vector in
// radians, for each unit of the clock. This only saves bits.
void tum_track_seed_velocity(tum_track *track, const tum_packed_frame *frame, const float travel[3],
                             const float turn[3]);
// Whether the pose is the track's, once it is quantised.
bool tum_track_matches(const tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4]);
// Moves a track to a pose and gives the record; or returns false, and changes nothing, if it holds that pose.
bool tum_track_advance(tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4], tum_delta *delta);

typedef struct {
    tum_track *track;
    const double *position;
    const float *rotation;
    tum_delta *delta;
} tum_track_update;

enum { TUM_MAX_TRACK_UPDATES = 64 };
// The same for up to that many different tracks, and quicker. Returns a bit for each that gave a record.
uint64_t tum_tracks_advance(const tum_track_update *moves, uint32_t count, const tum_packed_frame *frame);

// Records in ascending order of slot. Bits fill each byte from its lowest.
typedef struct {
    tum_writer bytes;
    uint64_t partial; // the bits past the last whole byte
    uint32_t partial_count, records, next_slot;
} tum_record_list;

// Zero is an empty one.
typedef struct {
    tum_record_list keys, deltas;
    uint32_t last_id;
    int64_t last_position[3];
} tum_bin_builder;

// `count` is at most 56, and `value` has no higher bits.
static inline void tum_put_bits(tum_record_list *list, uint64_t value, uint32_t count) {
    uint8_t *at = tum_writer_reserve(&list->bytes, 8);
    uint64_t bits = list->partial | value << list->partial_count, stored = htole64(bits);
    count += list->partial_count;
    list->bytes.size += count >> 3;
    list->partial = bits >> (count & ~7u);
    list->partial_count = count & 7;
    memcpy(at, &stored, 8);
}

// An exponential Golomb code.
void tum_put_exp_golomb(tum_record_list *list, uint64_t value);

// For a client that has the track's previous record.
static inline void tum_bin_add_delta(tum_bin_builder *bin, uint32_t slot, tum_delta delta) {
    tum_record_list *list = &bin->deltas;
    uint32_t skipped = slot - list->next_slot, length = tum_delta_length(delta);
    list->next_slot = slot + 1;
    list->records++;
    if (!skipped && length < 56) {
        tum_put_bits(list, delta.low >> 7 | 1, length + 1);
        return;
    }
    tum_put_exp_golomb(list, skipped);
    tum_put_bits(list, delta.low >> 8, length < 56 ? length : 56);
    if (length > 56) tum_put_bits(list, delta.high, length - 56);
}

// For any client. A track that this frame didn't move is sent as one at rest, so the next frame's horizon must not
// reach back past this one.
void tum_bin_add_key(tum_bin_builder *bin, uint32_t slot, const tum_track *track, const tum_packed_frame *frame);

static inline uint32_t tum_bin_records(const tum_bin_builder *bin) { return bin->keys.records + bin->deltas.records; }
// Writes it as a MessagePack bin, and empties it.
void tum_put_packed(tum_writer *writer, tum_bin_builder *bin, const tum_packed_frame *frame);
void tum_bin_free(tum_bin_builder *bin);
