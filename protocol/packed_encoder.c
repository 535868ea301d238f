#include "protocol/packed_encoder.h"

enum {
    WORD_BITS = 56,                 // the most that tum_put_bits takes at once
    MAX_DELTA_BITS = 2 * WORD_BITS, // a longer record goes as a key
    INITIAL_LEVEL = 48,             // for a new track's position: residuals of about 4 steps either way
};

static inline uint32_t bit_length(uint64_t value) { return value ? 64 - (uint32_t)__builtin_clzll(value) : 0; }

// A body that has left the coordinate range may be extra_bits steps away than the format allows. It is shown at that
// limit.
static inline void quantise_position(const double position[3], const tum_packed_frame *frame, int64_t steps[3]) {
    TUM_UNROLLED(i, 3) {
        steps[i] = llrint(position[i] / frame->position_step);
        if (__builtin_expect(llabs(steps[i]) > TUM_PACKED_MAX_POSITION, 0))
            steps[i] = steps[i] < 0 ? -TUM_PACKED_MAX_POSITION : TUM_PACKED_MAX_POSITION;
    }
}

// q and -q are the same rotation. This quantises the one whose dropped component has the given sign.
static inline void quantise_rotation(const float rotation[4], const tum_packed_frame *frame, uint32_t dropped,
                                     bool negative, int32_t kept[3]) {
    double scale = copysign(frame->unit, rotation[dropped]) * (1 - 2 * negative);
    TUM_UNROLLED(i, 3) kept[i] = (int32_t)lrint(rotation[tum_kept_index(dropped, i)] * scale);
}

// Drops the rotation's own largest component, in place of the predicted one. Only a key record can convey that.
static void set_rotation_unpredicted(tum_track *track, const tum_packed_frame *frame, const float rotation[4]) {
    uint32_t dropped = 0;
    double alignment = 0;
    TUM_UNROLLED(i, 4) {
        if (fabsf(rotation[i]) > fabsf(rotation[dropped])) dropped = i;
        alignment += (double)rotation[i] * track->rotation[i];
    }

    // Of q and -q, take the one nearer to the track's last rotation, so that `spin` is small.
    bool negative = (rotation[dropped] < 0) != (alignment < 0);
    int32_t kept[3];
    quantise_rotation(rotation, frame, dropped, negative, kept);
    tum_track_set_rotation(track, dropped, negative, kept, tum_dropped_magnitude(kept, frame));
}

void tum_track_start(tum_track *track, const tum_packed_frame *frame, uint32_t id, const double position[3],
                     const float rotation[4]) {
    assert(id != 0);
    assert(frame->horizon >= 1 && frame->horizon <= TUM_PACKED_MAX_HORIZON);

    *track = (tum_track){.id = id, .clock = frame->clock, .span = frame->horizon, .levels = {INITIAL_LEVEL, 0}};
    quantise_position(position, frame, track->position);
    set_rotation_unpredicted(track, frame, rotation);
    memset(track->spin, 0, sizeof track->spin);
}

void tum_track_seed_velocity(tum_track *track, const tum_packed_frame *frame, const float travel[3],
                             const float turn[3]) {
    // `motion` and `spin` are integers, so a longer span holds the velocity more exactly.
    enum { MAX_SEED_SPAN = 8 };
    uint32_t span = frame->horizon < MAX_SEED_SPAN ? frame->horizon : MAX_SEED_SPAN;
    double steps[3];
    double half[3]; // half of the rotation vector over the span
    double total_steps = 0;
    double half_squared = 0;
    TUM_UNROLLED(i, 3) {
        steps[i] = (double)travel[i] * span / frame->position_step;
        half[i] = (double)turn[i] * span / 2;
        total_steps += fabs(steps[i]);
        half_squared += half[i] * half[i];
    }
    if (!(total_steps + half_squared > 0)) return;

    track->span = span;
    if (total_steps < TUM_PACKED_MAX_MOTION) {
        for (int i = 0; i < 3; i++) track->motion[i] = (int32_t)lrint(steps[i]);
    }
    if (half_squared > 1) return; // too fast for the series below

    // With h = `half` as a pure quaternion, the rotation one span ago was (cos|h| - h sin|h| / |h|) q. So
    //
    //     spin = q - q_before = (1 - cos|h|) q + (sin|h| / |h|) h q
    //
    // and to third order, 1 - cos|h| = |h|^2 / 2 and sin|h| / |h| = 1 - |h|^2 / 6.
    const int32_t *q = track->rotation;
    double sinc = 1 - half_squared / 6;
    double versine = half_squared / 2;
    TUM_UNROLLED(i, 3) {
        int j = (i + 1) % 3;
        int k = (i + 2) % 3;
        track->spin[i] = (int32_t)lrint(sinc * (half[i] * q[3] + half[j] * q[k] - half[k] * q[j]) + versine * q[i]);
    }
    track->spin[3] = (int32_t)lrint(versine * q[3] - sinc * (half[0] * q[0] + half[1] * q[1] + half[2] * q[2]));
}

static inline bool matches(const tum_track *track, const tum_packed_frame *frame, const int64_t steps[3],
                           const float rotation[4]) {
    if ((steps[0] ^ track->position[0]) | (steps[1] ^ track->position[1]) | (steps[2] ^ track->position[2]))
        return false;

    int32_t kept[3];
    quantise_rotation(rotation, frame, track->dropped, track->rotation[track->dropped] < 0, kept);
    TUM_UNROLLED(i, 3) {
        if (kept[i] != track->rotation[tum_kept_index(track->dropped, i)]) return false;
    }
    return true;
}

bool tum_track_matches(const tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4]) {
    int64_t steps[3];
    quantise_position(position, frame, steps);
    return matches(track, frame, steps, rotation);
}

// The codes of three residuals.
typedef struct {
    uint64_t bits[3];
    uint32_t starts[3]; // the bit at which each begins
    uint32_t length;    // of all three, in bits
    uint32_t sum;       // of the zigzag-coded residuals
} residual_codes;

// Rice codes (Rice, 1979), with an Elias gamma tail so that an outlier stays short. For a zigzag-coded value z, with
// the quotient q = z >> k, a code is a run of zeros, a one, and a remainder:
//
//     q <= 4:  q zeros,      then z - (q << k)          in k bits
//     q >  4:  4 + e zeros,  then z - ((3 + 2^e) << k)  in k + e bits,  where e = floor(log2(q - 3))
static inline __attribute__((always_inline)) void encode_residuals(const int64_t residuals[3], uint32_t level,
                                                                   residual_codes *out) {
    assert(level < TUM_PACKED_MAX_LEVEL);

    uint32_t k = tum_rice_parameter(level);
    out->length = 0;
    out->sum = 0;
    TUM_UNROLLED(i, 3) {
        uint64_t zigzag = tum_zigzag_encode(residuals[i]);
        if (__builtin_expect(zigzag >> TUM_PACKED_RESIDUAL_BITS, 0)) {
            out->length += MAX_DELTA_BITS; // too large for a delta, so force a key
            zigzag = (1 << TUM_PACKED_RESIDUAL_BITS) - 1;
        }

        uint64_t quotient = zigzag >> k;
        uint64_t zeros = quotient;
        uint64_t width = k;
        if (__builtin_expect(quotient > TUM_PACKED_MAX_UNARY, 0)) {
            uint32_t extra_bits = bit_length(quotient - (TUM_PACKED_MAX_UNARY - 1)) - 1;
            zeros = TUM_PACKED_MAX_UNARY + extra_bits;
            quotient = TUM_PACKED_MAX_UNARY - 1 + ((uint64_t)1 << extra_bits);
            width += extra_bits;
        }

        out->bits[i] = ((zigzag - (quotient << k)) << 1 | 1) << zeros;
        out->starts[i] = out->length;
        out->length += (uint32_t)(zeros + 1 + width);
        out->sum += (uint32_t)zigzag;
    }
}

static inline __attribute__((always_inline)) tum_delta concatenate(const residual_codes *first,
                                                                   const residual_codes *second) {
    uint32_t length = first->length + second->length;
    if (__builtin_expect(length <= WORD_BITS, 1)) {
        uint64_t bits = 0;
        TUM_UNROLLED(i, 3) {
            bits |= first->bits[i] << first->starts[i] | second->bits[i] << (first->length + second->starts[i]);
        }
        return (tum_delta){.low = bits << 8 | length};
    }
    if (length > MAX_DELTA_BITS) return (tum_delta){0};

    unsigned __int128 bits = 0;
    TUM_UNROLLED(i, 3) {
        bits |= (unsigned __int128)first->bits[i] << first->starts[i];
        bits |= (unsigned __int128)second->bits[i] << (first->length + second->starts[i]);
    }
    return (tum_delta){.low = (uint64_t)bits << 8 | length, .high = (uint64_t)(bits >> WORD_BITS)};
}

bool tum_track_advance(tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4], tum_delta *delta) {
    int64_t steps[3], residuals[3];
    quantise_position(position, frame, steps);
    if (matches(track, frame, steps, rotation)) return false;

    // A jump too long for `motion` starts the track again, with a key.
    *delta = (tum_delta){0};
    TUM_UNROLLED(i, 3) {
        if (llabs(steps[i] - track->position[i]) <= TUM_PACKED_MAX_MOTION) continue;
        tum_track_start(track, frame, track->id, position, rotation);
        return true;
    }

    tum_prediction predicted;
    tum_predict(track, frame, &predicted);
    TUM_UNROLLED(i, 3) {
        residuals[i] = steps[i] - predicted.position[i];
        track->motion[i] = (int32_t)(steps[i] - track->position[i]);
        track->position[i] = steps[i];
    }

    residual_codes position_codes, rotation_codes;
    encode_residuals(residuals, track->levels[0], &position_codes);
    if (fabsf(rotation[predicted.dropped]) >= TUM_MIN_DROPPED_COMPONENT) {
        bool negative = predicted.rotation[predicted.dropped] < 0;
        int32_t kept[3];
        quantise_rotation(rotation, frame, predicted.dropped, negative, kept);
        TUM_UNROLLED(i, 3) residuals[i] = kept[i] - predicted.rotation[tum_kept_index(predicted.dropped, i)];
        encode_residuals(residuals, track->levels[1], &rotation_codes);
        tum_track_set_rotation(track, predicted.dropped, negative, kept, tum_dropped_magnitude(kept, frame));
        *delta = concatenate(&position_codes, &rotation_codes);
    } else {
        // The predicted component is too small to drop, so this goes as a key, and the level stays about as it is.
        set_rotation_unpredicted(track, frame, rotation);
        rotation_codes.sum = track->levels[1] / 2;
    }
    tum_track_finish_record(track, frame, (uint32_t[]){position_codes.sum, rotation_codes.sum});
    return true;
}

void tum_put_exp_golomb(tum_record_list *list, uint64_t value) {
    uint32_t width = bit_length((value + 1) >> 1);
    uint64_t rest = value + 1 - ((uint64_t)1 << width);
    if (width < 28) {
        tum_put_bits(list, (rest << 1 | 1) << width, 2 * width + 1);
        return;
    }
    tum_put_bits(list, (uint64_t)1 << width, width + 1);
    tum_put_bits(list, rest, width);
}

// A 6-bit width, then each value zigzag-coded in that width.
static void put_vector(tum_record_list *list, const int64_t *values, int count) {
    uint64_t used_bits = 0;
    for (int i = 0; i < count; i++) used_bits |= tum_zigzag_encode(values[i]);
    uint32_t width = bit_length(used_bits);
    tum_put_bits(list, width, 6);
    for (int i = 0; width && i < count; i++) tum_put_bits(list, tum_zigzag_encode(values[i]), width);
}

void tum_bin_add_key(tum_bin_builder *bin, uint32_t slot, const tum_track *track, const tum_packed_frame *frame) {
    tum_record_list *list = &bin->keys;
    assert(slot >= list->next_slot);
    assert(track->id != 0);

    int64_t offset[3], kept[3];
    TUM_UNROLLED(i, 3) {
        offset[i] = track->position[i] - bin->last_position[i];
        bin->last_position[i] = track->position[i];
        kept[i] = track->rotation[tum_kept_index(track->dropped, i)];
    }

    int64_t motion[3] = {0};
    int64_t spin[4] = {0};
    uint32_t span = frame->horizon;
    if (track->clock == frame->clock) {
        TUM_UNROLLED(i, 3) motion[i] = track->motion[i];
        TUM_UNROLLED(i, 4) spin[i] = track->spin[i];
        span = track->span;
    }
    assert(span >= 1 && span <= frame->horizon);

    tum_put_exp_golomb(list, slot - list->next_slot);
    tum_put_exp_golomb(list, tum_zigzag_encode((int64_t)track->id - bin->last_id - 1));
    put_vector(list, offset, 3);
    tum_put_bits(list, track->dropped | (track->rotation[track->dropped] < 0) << 2, 3);
    put_vector(list, kept, 3);
    put_vector(list, motion, 3);
    put_vector(list, spin, 4);
    tum_put_exp_golomb(list, frame->horizon - span);
    TUM_UNROLLED(i, 2) tum_put_exp_golomb(list, track->levels[i]);

    bin->last_id = track->id;
    list->next_slot = slot + 1;
    list->records++;
}

static void pad_to_byte(tum_record_list *list) { tum_put_bits(list, 0, -list->partial_count & 7); }

// Empties the list into `writer`, and keeps its memory for the next bin.
static void flush_records(tum_writer *writer, tum_record_list *list) {
    assert(list->partial_count == 0);
    tum_put_raw(writer, list->bytes.data, list->bytes.size);
    *list = (tum_record_list){.bytes = {.data = list->bytes.data, .capacity = list->bytes.capacity}};
}

// LEB128. Returns the end of what it wrote.
static uint8_t *put_varint(uint8_t *at, uint64_t value) {
    for (; value >= 128; value >>= 7) *at++ = (uint8_t)(value | 128);
    *at++ = (uint8_t)value;
    return at;
}

void tum_put_packed(tum_writer *writer, tum_bin_builder *bin, const tum_packed_frame *frame) {
    uint8_t header[48];
    uint8_t *end = header;
    end = put_varint(end, bin->keys.records);
    end = put_varint(end, bin->deltas.records);
    end = put_varint(end, frame->clock);
    end = put_varint(end, frame->horizon);
    if (bin->keys.records) {
        uint64_t step;
        memcpy(&step, &frame->position_step, 8);
        *end++ = (uint8_t)frame->rotation_bits;
        for (int i = 0; i < 8; i++) *end++ = (uint8_t)(step >> 8 * i);
    }
    assert(end <= header + sizeof header);

    pad_to_byte(&bin->keys);
    pad_to_byte(&bin->deltas);
    msgpack_pack_bin(TUM_PACKER(writer), (size_t)(end - header) + bin->keys.bytes.size + bin->deltas.bytes.size);
    tum_put_raw(writer, header, (size_t)(end - header));
    flush_records(writer, &bin->keys);
    flush_records(writer, &bin->deltas);
    bin->last_id = 0;
    memset(bin->last_position, 0, sizeof bin->last_position);
}

void tum_bin_free(tum_bin_builder *bin) {
    tum_writer_free(&bin->keys.bytes);
    tum_writer_free(&bin->deltas.bytes);
    *bin = (tum_bin_builder){0};
}
