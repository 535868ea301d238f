#include "protocol/packed.h"

#include <endian.h>
#include <string.h>

#include "protocol/packed_track.h"

enum { MIN_KEY_BITS = 32, MIN_DELTA_BITS = 7, MAX_VECTOR_WIDTH = 47, MAX_SLOT = INT32_MAX };

struct tum_packed_slot {
    uint32_t slot;
    tum_track track; // with an id of 0 where the table is empty
};

// Reading past the end gives zeros, so that no read needs a bounds check. That is caught later: a long run of zeros is
// no valid code, and the final position must match the size.
typedef struct {
    const uint8_t *bytes;
    size_t size;  // bytes
    uint64_t bit; // the position of the next bit
    bool damaged; // stays set once a bad code has been read
} bit_reader;

// The next bits, of which at least 57 are valid, without consuming them.
static inline uint64_t peek(const bit_reader *in) {
    size_t byte = in->bit >> 3;
    uint64_t word = 0;
    if (byte + 8 <= in->size)
        memcpy(&word, in->bytes + byte, 8);
    else if (byte < in->size)
        memcpy(&word, in->bytes + byte, in->size - byte);
    return le64toh(word) >> (in->bit & 7);
}

static inline uint64_t low_bits(uint64_t word, uint32_t count) {
    assert(count < 64);
    return word & (((uint64_t)1 << count) - 1);
}

static inline uint64_t read_bits(bit_reader *in, uint32_t count) {
    uint64_t value = low_bits(peek(in), count);
    in->bit += count;
    return value;
}

// The specification's `natural`: n zeros, a one and n more bits stand for 2^n - 1 + those bits.
static inline uint64_t read_exp_golomb(bit_reader *in) {
    uint32_t width = (uint32_t)__builtin_ctzll(peek(in) | (uint64_t)1 << 34);
    in->damaged |= width > 33;
    in->bit += width + 1;
    return ((uint64_t)1 << width) - 1 + read_bits(in, width);
}

// LEB128, of at most 8 bytes.
static uint64_t read_varint(bit_reader *in) {
    uint64_t value = 0;
    for (uint32_t shift = 0; shift < 56; shift += 7) {
        uint64_t byte = read_bits(in, 8);
        value |= (byte & 127) << shift;
        if (byte < 128) return value;
    }
    in->damaged = true;
    return 0;
}

// A 6-bit width, then `count` zigzag-coded numbers of that width. One past `limit` marks the reader as damaged, and
// comes back as 0.
static void read_vector(bit_reader *in, int64_t *values, int count, int64_t limit) {
    uint32_t width = (uint32_t)read_bits(in, 6);
    in->damaged |= width > MAX_VECTOR_WIDTH;
    for (int i = 0; i < count; i++) {
        int64_t value = in->damaged ? 0 : tum_zigzag_decode(read_bits(in, width));
        in->damaged |= llabs(value) > limit;
        values[i] = in->damaged ? 0 : value;
    }
}

// Three Rice codes with an Elias gamma tail: see encode_residuals in packed_encoder.c. Returns the sum of their
// zigzag-coded values.
static inline uint32_t read_residuals(bit_reader *in, uint32_t level, int64_t residuals[3]) {
    uint32_t k = tum_rice_parameter(level);
    uint32_t sum = 0;
    TUM_UNROLLED(i, 3) {
        uint64_t word = peek(in);
        uint32_t zeros = (uint32_t)__builtin_ctzll(word | 1u << 29);
        uint32_t width = k;
        uint64_t quotient = zeros;
        if (zeros > TUM_PACKED_MAX_UNARY) {
            width += zeros - TUM_PACKED_MAX_UNARY;
            quotient = TUM_PACKED_MAX_UNARY - 1 + ((uint64_t)1 << (zeros - TUM_PACKED_MAX_UNARY));
        }

        uint64_t zigzag = (quotient << k) + low_bits(word >> (zeros + 1), width);
        in->bit += zeros + 1 + width;
        in->damaged |= zigzag >> TUM_PACKED_RESIDUAL_BITS != 0;
        residuals[i] = tum_zigzag_decode(zigzag);
        sum += (uint32_t)zigzag;
    }
    return sum;
}

// Returns the slot's entry, or the empty one where it belongs. Slot numbers are mostly dense, so their low bits are
// the best hash; the high bits are mixed in to scatter those that aren't. Triangular probing visits every entry.
static inline struct tum_packed_slot *find_entry(const tum_packed_decoder *decoder, uint32_t slot) {
    assert(decoder->slot_count < decoder->slot_capacity);
    uint32_t mask = decoder->slot_capacity - 1;
    uint32_t at = slot + (uint32_t)((slot & ~mask) * 0x9e3779b97f4a7c15u >> 32);
    for (uint32_t stride = 1;; at += stride++) {
        struct tum_packed_slot *entry = &decoder->slots[at & mask];
        if (!entry->track.id || entry->slot == slot) return entry;
    }
}

// Keeps the table at most three quarters full. Returns false if there is no memory.
static bool reserve_entry(tum_packed_decoder *decoder) {
    if (decoder->slot_count < decoder->slot_capacity / 4 * 3) return true;
    if (decoder->slot_capacity > UINT32_MAX / 2) return false;

    tum_packed_decoder grown = *decoder;
    grown.slot_capacity = decoder->slot_capacity ? 2 * decoder->slot_capacity : 64;
    grown.slots = calloc(grown.slot_capacity, sizeof *grown.slots);
    if (!grown.slots) return false;
    for (uint32_t i = 0; i < decoder->slot_capacity; i++)
        if (decoder->slots[i].track.id) *find_entry(&grown, decoder->slots[i].slot) = decoder->slots[i];
    free(decoder->slots);
    *decoder = grown;
    return true;
}

static inline void dequantise_pose(const tum_track *track, const tum_packed_frame *frame, bool negative,
                                   double dropped_magnitude, tum_packed_pose *pose) {
    double per_step = 1 / frame->unit;
    pose->id = track->id;
    TUM_UNROLLED(i, 3) pose->position[i] = (double)track->position[i] * frame->position_step;
    TUM_UNROLLED(i, 4) pose->rotation[i] = (float)(track->rotation[i] * per_step);
    pose->rotation[track->dropped] = (float)((negative ? -dropped_magnitude : dropped_magnitude) * per_step);
}

static const char *const bad_number = "a packed number is cut short or out of range";
static const char *const bad_rotation = "a packed rotation is longer than 1";

// On entry `track` holds the bin's previous key, since the id and the position are coded relative to that.
static const char *read_key(bit_reader *in, const tum_packed_frame *frame, tum_track *track, tum_packed_pose *pose) {
    int64_t offset[3], smallest_three[3], motion[3], spin[4];
    int64_t id = track->id + (int64_t)1 + tum_zigzag_decode(read_exp_golomb(in));
    read_vector(in, offset, 3, 2 * TUM_PACKED_MAX_POSITION);
    uint32_t dropped = (uint32_t)read_bits(in, 2);
    bool negative = read_bits(in, 1);
    read_vector(in, smallest_three, 3, (int64_t)1 << frame->rotation_bits);
    read_vector(in, motion, 3, TUM_PACKED_MAX_MOTION);
    read_vector(in, spin, 4, (int64_t)2 << frame->rotation_bits);
    uint64_t horizon_less_span = read_exp_golomb(in);
    TUM_UNROLLED(i, 2) {
        uint64_t level = read_exp_golomb(in);
        in->damaged |= level >= TUM_PACKED_MAX_LEVEL;
        track->levels[i] = (uint32_t)level;
    }

    TUM_UNROLLED(i, 3) {
        track->position[i] += offset[i];
        track->motion[i] = (int32_t)motion[i];
        in->damaged |= llabs(track->position[i]) > TUM_PACKED_MAX_POSITION;
    }
    if (in->damaged || id < 1 || id > UINT32_MAX || horizon_less_span >= frame->horizon) return bad_number;

    int32_t kept[3] = {(int32_t)smallest_three[0], (int32_t)smallest_three[1], (int32_t)smallest_three[2]};
    double magnitude = tum_dropped_magnitude(kept, frame);
    if (magnitude < 0) return bad_rotation;

    tum_track_set_rotation(track, dropped, negative, kept, magnitude);
    TUM_UNROLLED(i, 4) track->spin[i] = (int32_t)spin[i];
    track->id = (uint32_t)id;
    track->clock = frame->clock;
    track->span = frame->horizon - (uint32_t)horizon_less_span;
    dequantise_pose(track, frame, negative, magnitude, pose);
    return NULL;
}

static inline const char *read_delta(bit_reader *in, const tum_packed_frame *frame, tum_track *track,
                                     tum_packed_pose *pose) {
    // These hold the residuals, until the prediction is added.
    int64_t position[3], rotation[3];
    uint32_t sums[2];
    sums[0] = read_residuals(in, track->levels[0], position);
    sums[1] = read_residuals(in, track->levels[1], rotation);

    tum_prediction predicted;
    tum_predict(track, frame, &predicted);
    int32_t kept[3];
    bool out_of_range = in->damaged;
    TUM_UNROLLED(i, 3) {
        position[i] += predicted.position[i];
        rotation[i] += predicted.rotation[tum_kept_index(predicted.dropped, i)];
        kept[i] = (int32_t)rotation[i];
        out_of_range |= (llabs(position[i]) > TUM_PACKED_MAX_POSITION) |
                        (llabs(rotation[i]) > 1 << TUM_MAX_ROTATION_BITS) |
                        (llabs(position[i] - track->position[i]) > TUM_PACKED_MAX_MOTION);
    }
    if (out_of_range) return bad_number;
    double magnitude = tum_dropped_magnitude(kept, frame);
    if (magnitude < 0) return bad_rotation;

    bool negative = predicted.rotation[predicted.dropped] < 0;
    TUM_UNROLLED(i, 3) {
        track->motion[i] = (int32_t)(position[i] - track->position[i]);
        track->position[i] = position[i];
    }
    tum_track_set_rotation(track, predicted.dropped, negative, kept, magnitude);
    tum_track_finish_record(track, frame, sums);
    dequantise_pose(track, frame, negative, magnitude, pose);
    return NULL;
}

static const char *read_keys(tum_packed_decoder *decoder, bit_reader *in, const tum_packed_frame *frame,
                             uint32_t count) {
    tum_track track = {0};
    uint64_t slot = 0;
    for (uint64_t i = 0; i < count; i++) {
        slot += read_exp_golomb(in); // the slots skipped
        if (slot > MAX_SLOT) return bad_number;

        const char *error = read_key(in, frame, &track, &decoder->poses[i]);
        if (error) return error;

        if (!reserve_entry(decoder)) return "there is no memory for the packed bodies";
        struct tum_packed_slot *entry = find_entry(decoder, (uint32_t)slot);
        decoder->slot_count += !entry->track.id;
        *entry = (struct tum_packed_slot){.slot = (uint32_t)slot, .track = track};
        slot++;
    }
    return NULL;
}

static const char *read_deltas(const tum_packed_decoder *decoder, bit_reader *source, const tum_packed_frame *frame,
                               tum_packed_pose *poses, uint32_t count) {
    bit_reader in = *source; // a local copy stays in registers
    uint64_t slot = 0;
    for (uint64_t i = 0; i < count; i++) {
        slot += read_exp_golomb(&in); // the slots skipped
        if (slot > MAX_SLOT) return bad_number;

        tum_track *track = decoder->slot_count ? &find_entry(decoder, (uint32_t)slot)->track : NULL;
        if (!track || !track->id || track->clock == frame->clock) return "a packed delta has no earlier key";
        const char *error = read_delta(&in, frame, track, &poses[i]);
        if (error) return error;
        slot++;
    }
    *source = in;
    return NULL;
}

// Refuses counts that the bin is too short to hold, which bounds the memory that they can claim.
static bool read_counts(bit_reader *in, uint32_t *keys, uint32_t *deltas) {
    uint64_t key_count = read_varint(in);
    uint64_t delta_count = read_varint(in);
    *keys = (uint32_t)key_count;
    *deltas = (uint32_t)delta_count;
    return !in->damaged && key_count + delta_count <= MAX_SLOT &&
           key_count * MIN_KEY_BITS + delta_count * MIN_DELTA_BITS + in->bit <= (uint64_t)in->size * 8;
}

// A change of precision discards every track, since they are in the old units. The server sends each a new key.
static const char *read_precision(tum_packed_decoder *decoder, bit_reader *in) {
    uint32_t bits = (uint32_t)read_bits(in, 8);
    uint64_t word = read_bits(in, 32);
    word |= read_bits(in, 32) << 32;
    double step;
    memcpy(&step, &word, 8);
    if (bits < TUM_MIN_ROTATION_BITS || bits > TUM_MAX_ROTATION_BITS ||
        !(step >= TUM_MIN_POSITION_STEP && step <= TUM_MAX_POSITION_STEP))
        return "the packed precision is out of range";
    if (bits == decoder->rotation_bits && step == decoder->position_step) return NULL;

    tum_packed_reset(decoder);
    decoder->rotation_bits = bits;
    decoder->position_step = step;
    return NULL;
}

static const char *read_frame(tum_packed_decoder *decoder, bit_reader *in, bool has_keys, tum_packed_frame *frame) {
    uint64_t clock = read_varint(in);
    uint64_t horizon = read_varint(in);
    if (in->damaged || clock >> 53 || horizon < 1 || horizon > TUM_PACKED_MAX_HORIZON) return bad_number;
    if (clock <= decoder->clock) return "a packed bin is repeated or out of order";
    const char *error = has_keys ? read_precision(decoder, in) : NULL;
    if (error) return error;

    *frame = (tum_packed_frame){.clock = clock, .horizon = (uint32_t)horizon};
    if (decoder->rotation_bits) tum_packed_set_precision(frame, decoder->position_step, decoder->rotation_bits);
    decoder->clock = clock;
    return NULL;
}

const char *tum_packed_decode(tum_packed_decoder *decoder, const void *bin, size_t size, const tum_packed_pose **poses,
                              uint32_t *count) {
    *poses = NULL;
    *count = 0;

    bit_reader in = {.bytes = bin, .size = size};
    uint32_t keys, deltas;
    tum_packed_frame frame;
    if (!read_counts(&in, &keys, &deltas)) return "a packed bin is too short for its records";
    const char *error = read_frame(decoder, &in, keys > 0, &frame);
    if (error) return error;

    if (keys + deltas >= decoder->pose_capacity) {
        free(decoder->poses);
        decoder->poses = malloc((keys + deltas + 1) * sizeof *decoder->poses);
        decoder->pose_capacity = decoder->poses ? keys + deltas + 1 : 0;
        if (!decoder->poses) return "there is no memory for the packed bodies";
    }

    error = read_keys(decoder, &in, &frame, keys);
    if (error) return error;
    in.bit = (in.bit + 7) & ~(uint64_t)7; // each list is padded to a whole byte
    error = read_deltas(decoder, &in, &frame, decoder->poses + keys, deltas);
    if (error) return error;
    if ((in.bit + 7) >> 3 != size) return "a packed bin's size doesn't match its records";

    *poses = decoder->poses;
    *count = keys + deltas;
    return NULL;
}

uint32_t tum_packed_count(const void *bin, size_t size) {
    uint32_t keys, deltas;
    return read_counts(&(bit_reader){.bytes = bin, .size = size}, &keys, &deltas) ? keys + deltas : 0;
}

void tum_packed_reset(tum_packed_decoder *decoder) {
    free(decoder->slots);
    free(decoder->poses);
    *decoder = (tum_packed_decoder){0};
}
