#include "protocol/packed.h"

#include <endian.h>
#include <string.h>

#include "protocol/packed_track.h"

enum { SHORTEST_KEY_BITS = 32, SHORTEST_DELTA_BITS = 7, WIDEST_NUMBER_BITS = 47, MAX_SLOT = INT32_MAX };

struct tum_packed_slot {
    uint32_t slot;
    tum_track track; // with an id of 0 where the table is empty
};

// Past the end it reads zeros, which no code accepts for long.
typedef struct {
    const uint8_t *bytes;
    size_t size;
    uint64_t at; // bits
    bool damaged;
} reader;

// At least 57 bits.
static inline uint64_t peek(const reader *in) {
    size_t byte = in->at >> 3;
    uint64_t word = 0;
    if (byte + 8 <= in->size)
        memcpy(&word, in->bytes + byte, 8);
    else if (byte < in->size)
        memcpy(&word, in->bytes + byte, in->size - byte);
    return le64toh(word) >> (in->at & 7);
}

static inline uint64_t low_bits(uint64_t word, uint32_t count) { return word & (((uint64_t)1 << count) - 1); }

static inline uint64_t read_bits(reader *in, uint32_t count) {
    uint64_t value = low_bits(peek(in), count);
    in->at += count;
    return value;
}

static inline uint64_t read_natural(reader *in) {
    uint32_t width = (uint32_t)__builtin_ctzll(peek(in) | (uint64_t)1 << 34);
    in->damaged |= width > 33;
    in->at += width + 1;
    return ((uint64_t)1 << width) - 1 + read_bits(in, width);
}

static uint64_t read_varint(reader *in) {
    uint64_t value = 0;
    for (uint32_t shift = 0; shift < 56; shift += 7) {
        uint64_t byte = read_bits(in, 8);
        value |= (byte & 127) << shift;
        if (byte < 128) return value;
    }
    in->damaged = true;
    return 0;
}

// Values past `limit` come back as 0.
static void read_vector(reader *in, int64_t *values, int count, int64_t limit) {
    uint32_t width = (uint32_t)read_bits(in, 6);
    in->damaged |= width > WIDEST_NUMBER_BITS;
    for (int i = 0; i < count; i++) {
        int64_t value = in->damaged ? 0 : tum_zigzag_decode(read_bits(in, width));
        in->damaged |= llabs(value) > limit;
        values[i] = in->damaged ? 0 : value;
    }
}

// Returns the sum of the folded residuals.
static inline uint32_t read_residuals(reader *in, uint32_t level, int64_t residuals[3]) {
    uint32_t shift = tum_rice_shift(level), sum = 0;
    TUM_EACH(i, 3) {
        uint64_t word = peek(in);
        uint32_t zeros = (uint32_t)__builtin_ctzll(word | 1u << 29), width = shift;
        uint64_t quotient = zeros;
        if (zeros > TUM_PACKED_UNARY) {
            width += zeros - TUM_PACKED_UNARY;
            quotient = TUM_PACKED_UNARY - 1 + ((uint64_t)1 << (zeros - TUM_PACKED_UNARY));
        }
        uint64_t folded = (quotient << shift) + low_bits(word >> (zeros + 1), width);
        in->at += zeros + 1 + width;
        in->damaged |= folded >> TUM_PACKED_RESIDUAL_BITS != 0;
        residuals[i] = tum_zigzag_decode(folded);
        sum += (uint32_t)folded;
    }
    return sum;
}

// Slots are mostly dense, so their low bits are the best hash; the high bits scatter those that aren't.
static inline struct tum_packed_slot *probe(const tum_packed_decoder *decoder, uint32_t slot) {
    uint32_t mask = decoder->slot_capacity - 1, at = slot + (uint32_t)((slot & ~mask) * 0x9e3779b97f4a7c15u >> 32);
    for (uint32_t stride = 1;; at += stride++) {
        struct tum_packed_slot *place = &decoder->slots[at & mask];
        if (!place->track.id || place->slot == slot) return place;
    }
}

static bool make_room_for_a_slot(tum_packed_decoder *decoder) {
    if (decoder->slot_count < decoder->slot_capacity / 4 * 3) return true;
    if (decoder->slot_capacity > UINT32_MAX / 2) return false;
    tum_packed_decoder grown = *decoder;
    grown.slot_capacity = decoder->slot_capacity ? 2 * decoder->slot_capacity : 64;
    grown.slots = calloc(grown.slot_capacity, sizeof *grown.slots);
    if (!grown.slots) return false;
    for (uint32_t i = 0; i < decoder->slot_capacity; i++)
        if (decoder->slots[i].track.id) *probe(&grown, decoder->slots[i].slot) = decoder->slots[i];
    free(decoder->slots);
    *decoder = grown;
    return true;
}

static inline void give_pose(const tum_track *track, const tum_packed_frame *frame, bool negative, double dropped_size,
                             tum_packed_pose *pose) {
    double per_step = 1 / frame->unit;
    pose->id = track->id;
    TUM_EACH(i, 3) pose->position[i] = (double)track->position[i] * frame->position_step;
    TUM_EACH(i, 4) pose->rotation[i] = (float)(track->rotation[i] * per_step);
    pose->rotation[track->dropped] = (float)((negative ? -dropped_size : dropped_size) * per_step);
}

static const char *const bad_number = "a packed number is cut short or out of range";
static const char *const bad_rotation = "a packed rotation is longer than 1";

// `track` holds the bin's previous key.
static const char *read_key(reader *in, const tum_packed_frame *frame, tum_track *track, tum_packed_pose *pose) {
    int64_t id = track->id + (int64_t)1 + tum_zigzag_decode(read_natural(in)), offset[3], three[3], motion[3], spin[4];
    read_vector(in, offset, 3, 2 * TUM_PACKED_MAX_POSITION);
    uint32_t dropped = (uint32_t)read_bits(in, 2);
    bool negative = read_bits(in, 1);
    read_vector(in, three, 3, (int64_t)1 << frame->rotation_bits);
    read_vector(in, motion, 3, TUM_PACKED_MAX_MOTION);
    read_vector(in, spin, 4, (int64_t)2 << frame->rotation_bits);
    uint64_t shortfall = read_natural(in);
    TUM_EACH(i, 2) {
        uint64_t level = read_natural(in);
        in->damaged |= level >= TUM_PACKED_MAX_LEVEL;
        track->levels[i] = (uint32_t)level;
    }
    TUM_EACH(i, 3) {
        track->position[i] += offset[i];
        track->motion[i] = (int32_t)motion[i];
        in->damaged |= llabs(track->position[i]) > TUM_PACKED_MAX_POSITION;
    }
    if (in->damaged || id < 1 || id > UINT32_MAX || shortfall >= frame->horizon) return bad_number;

    int32_t kept[3] = {(int32_t)three[0], (int32_t)three[1], (int32_t)three[2]};
    double size = tum_dropped_size(kept, frame);
    if (size < 0) return bad_rotation;
    tum_track_turn_to(track, dropped, negative, kept, size);
    TUM_EACH(i, 4) track->spin[i] = (int32_t)spin[i];
    track->id = (uint32_t)id;
    track->clock = frame->clock;
    track->span = frame->horizon - (uint32_t)shortfall;
    give_pose(track, frame, negative, size, pose);
    return NULL;
}

static inline const char *read_delta(reader *in, const tum_packed_frame *frame, tum_track *track,
                                     tum_packed_pose *pose) {
    int64_t moved[3], turned[3];
    uint32_t sums[2];
    sums[0] = read_residuals(in, track->levels[0], moved);
    sums[1] = read_residuals(in, track->levels[1], turned);
    tum_prediction guess;
    tum_predict(track, frame, &guess);
    int32_t kept[3];
    bool wild = in->damaged;
    TUM_EACH(i, 3) {
        moved[i] += guess.position[i];
        turned[i] += guess.rotation[tum_kept(guess.dropped, i)];
        kept[i] = (int32_t)turned[i];
        wild |= (llabs(moved[i]) > TUM_PACKED_MAX_POSITION) | (llabs(turned[i]) > 1 << TUM_MAX_ROTATION_BITS) |
                (llabs(moved[i] - track->position[i]) > TUM_PACKED_MAX_MOTION);
    }
    if (wild) return bad_number;
    double size = tum_dropped_size(kept, frame);
    if (size < 0) return bad_rotation;

    bool negative = guess.rotation[guess.dropped] < 0;
    TUM_EACH(i, 3) {
        track->motion[i] = (int32_t)(moved[i] - track->position[i]);
        track->position[i] = moved[i];
    }
    tum_track_turn_to(track, guess.dropped, negative, kept, size);
    tum_track_close_record(track, frame, sums);
    give_pose(track, frame, negative, size, pose);
    return NULL;
}

static const char *read_keys(tum_packed_decoder *decoder, reader *in, const tum_packed_frame *frame, uint32_t count) {
    tum_track track = {0};
    for (uint64_t i = 0, slot = 0; i < count; i++, slot++) {
        slot += read_natural(in);
        const char *fault = slot > MAX_SLOT ? bad_number : read_key(in, frame, &track, &decoder->poses[i]);
        if (fault) return fault;
        if (!make_room_for_a_slot(decoder)) return "there is no memory for the packed bodies";
        struct tum_packed_slot *place = probe(decoder, (uint32_t)slot);
        decoder->slot_count += !place->track.id;
        *place = (struct tum_packed_slot){(uint32_t)slot, track};
    }
    return NULL;
}

static const char *read_deltas(const tum_packed_decoder *decoder, reader *source, const tum_packed_frame *frame,
                               tum_packed_pose *poses, uint32_t count) {
    reader in = *source; // a local one stays in registers
    for (uint64_t i = 0, slot = 0; i < count; i++, slot++) {
        slot += read_natural(&in);
        if (slot > MAX_SLOT) return bad_number;
        tum_track *track = decoder->slot_count ? &probe(decoder, (uint32_t)slot)->track : NULL;
        if (!track || !track->id || track->clock == frame->clock) return "a packed delta has no earlier key";
        const char *fault = read_delta(&in, frame, track, &poses[i]);
        if (fault) return fault;
    }
    *source = in;
    return NULL;
}

static bool read_counts(reader *in, uint32_t *keys, uint32_t *deltas) {
    uint64_t key_count = read_varint(in), delta_count = read_varint(in);
    *keys = (uint32_t)key_count;
    *deltas = (uint32_t)delta_count;
    return !in->damaged && key_count + delta_count <= MAX_SLOT &&
           key_count * SHORTEST_KEY_BITS + delta_count * SHORTEST_DELTA_BITS + in->at <= (uint64_t)in->size * 8;
}

// Tracks in other units are of no more use: the server starts every body again with a key.
static const char *read_precision(tum_packed_decoder *decoder, reader *in) {
    uint32_t bits = (uint32_t)read_bits(in, 8);
    uint64_t low = read_bits(in, 32), word = low | read_bits(in, 32) << 32;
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

static const char *read_frame(tum_packed_decoder *decoder, reader *in, bool has_keys, tum_packed_frame *frame) {
    uint64_t clock = read_varint(in), horizon = read_varint(in);
    if (in->damaged || clock >> 53 || horizon < 1 || horizon > TUM_PACKED_MAX_HORIZON) return bad_number;
    if (clock <= decoder->clock) return "a packed bin is repeated or out of order";
    const char *fault = has_keys ? read_precision(decoder, in) : NULL;
    if (fault) return fault;
    *frame = (tum_packed_frame){.clock = clock, .horizon = (uint32_t)horizon};
    if (decoder->rotation_bits) tum_packed_set_precision(frame, decoder->position_step, decoder->rotation_bits);
    decoder->clock = clock;
    return NULL;
}

const char *tum_packed_decode(tum_packed_decoder *decoder, const void *bin, size_t size, const tum_packed_pose **poses,
                              uint32_t *count) {
    reader in = {.bytes = bin, .size = size};
    uint32_t keys, deltas;
    tum_packed_frame frame;
    *poses = NULL;
    *count = 0;
    if (!read_counts(&in, &keys, &deltas)) return "a packed bin is too short for its records";
    const char *fault = read_frame(decoder, &in, keys > 0, &frame);
    if (fault) return fault;
    if (keys + deltas >= decoder->pose_capacity) {
        free(decoder->poses);
        decoder->poses = malloc((keys + deltas + 1) * sizeof *decoder->poses);
        decoder->pose_capacity = decoder->poses ? keys + deltas + 1 : 0;
        if (!decoder->poses) return "there is no memory for the packed bodies";
    }
    fault = read_keys(decoder, &in, &frame, keys);
    in.at = (in.at + 7) & ~(uint64_t)7;
    if (!fault) fault = read_deltas(decoder, &in, &frame, decoder->poses + keys, deltas);
    if (fault) return fault;
    if ((in.at + 7) >> 3 != size) return "a packed bin's size doesn't match its records";
    *poses = decoder->poses;
    *count = keys + deltas;
    return NULL;
}

uint32_t tum_packed_count(const void *bin, size_t size) {
    uint32_t keys, deltas;
    return read_counts(&(reader){.bytes = bin, .size = size}, &keys, &deltas) ? keys + deltas : 0;
}

void tum_packed_reset(tum_packed_decoder *decoder) {
    free(decoder->slots);
    free(decoder->poses);
    *decoder = (tum_packed_decoder){0};
}
