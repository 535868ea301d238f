#include "protocol/packed_encoder.h"

enum { WORD_BITS = 56, LONGEST_DELTA_BITS = 2 * WORD_BITS, FIRST_LEVEL = 48 };

// A body that has left the coordinate range may be more steps away than the format allows. It is shown at that limit.
static inline void quantise_position(const double position[3], const tum_packed_frame *frame, int64_t steps[3]) {
    TUM_EACH(i, 3) {
        steps[i] = llrint(position[i] / frame->position_step);
        if (__builtin_expect(llabs(steps[i]) > TUM_PACKED_MAX_POSITION, 0))
            steps[i] = steps[i] < 0 ? -TUM_PACKED_MAX_POSITION : TUM_PACKED_MAX_POSITION;
    }
}

// Of q and -q, takes the one whose dropped component has the given sign.
static inline void quantise_rotation(const float rotation[4], const tum_packed_frame *frame, uint32_t dropped,
                                     bool negative, int32_t kept[3]) {
    double scale = copysign(frame->unit, rotation[dropped]) * (1 - 2 * negative);
    TUM_EACH(i, 3) kept[i] = (int32_t)lrint(rotation[tum_kept(dropped, i)] * scale);
}

static void turn_afresh(tum_track *track, const tum_packed_frame *frame, const float rotation[4]) {
    uint32_t dropped = 0;
    double alignment = 0;
    TUM_EACH(i, 4) {
        if (fabsf(rotation[i]) > fabsf(rotation[dropped])) dropped = i;
        alignment += (double)rotation[i] * track->rotation[i];
    }
    bool negative = (rotation[dropped] < 0) != (alignment < 0); // the shorter way round
    int32_t kept[3];
    quantise_rotation(rotation, frame, dropped, negative, kept);
    tum_track_turn_to(track, dropped, negative, kept, tum_dropped_size(kept, frame));
}

void tum_track_start(tum_track *track, const tum_packed_frame *frame, uint32_t id, const double position[3],
                     const float rotation[4]) {
    *track = (tum_track){.id = id, .clock = frame->clock, .span = frame->horizon, .levels = {FIRST_LEVEL, 0}};
    quantise_position(position, frame, track->position);
    turn_afresh(track, frame, rotation);
    memset(track->spin, 0, sizeof track->spin);
}

void tum_track_seed_velocity(tum_track *track, const tum_packed_frame *frame, const float travel[3],
                             const float turn[3]) {
    enum { LONGEST_SPAN = 8 };
    uint32_t span = frame->horizon < LONGEST_SPAN ? frame->horizon : LONGEST_SPAN;
    double half[3], steps[3], farthest = 0, half2 = 0;
    TUM_EACH(i, 3) {
        steps[i] = (double)travel[i] * span / frame->position_step;
        half[i] = (double)turn[i] * span / 2;
        farthest += fabs(steps[i]);
        half2 += half[i] * half[i];
    }
    if (!(farthest + half2 > 0)) return;
    track->span = span;
    for (int i = 0; farthest < TUM_PACKED_MAX_MOTION && i < 3; i++) track->motion[i] = (int32_t)lrint(steps[i]);
    if (half2 > 1) return;
    // q less its value a span ago, which was (cos|h| - sin|h| h/|h|) q for the half turn h; to third order.
    const int32_t *q = track->rotation;
    double sine = 1 - half2 / 6, versine = half2 / 2;
    TUM_EACH(i, 3) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        track->spin[i] = (int32_t)lrint(sine * (half[i] * q[3] + half[j] * q[k] - half[k] * q[j]) + versine * q[i]);
    }
    track->spin[3] = (int32_t)lrint(versine * q[3] - sine * (half[0] * q[0] + half[1] * q[1] + half[2] * q[2]));
}

static inline bool holds(const tum_track *track, const tum_packed_frame *frame, const int64_t steps[3],
                         const float rotation[4]) {
    if ((steps[0] ^ track->position[0]) | (steps[1] ^ track->position[1]) | (steps[2] ^ track->position[2]))
        return false;
    int32_t kept[3];
    quantise_rotation(rotation, frame, track->dropped, track->rotation[track->dropped] < 0, kept);
    TUM_EACH(i, 3)
    if (kept[i] != track->rotation[tum_kept(track->dropped, i)]) return false;
    return true;
}

bool tum_track_matches(const tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4]) {
    int64_t steps[3];
    quantise_position(position, frame, steps);
    return holds(track, frame, steps, rotation);
}

// The codes of three residuals.
typedef struct {
    uint64_t bits[3];
    uint32_t starts[3], length;
    uint32_t sum; // of the folded residuals
} codes;

// Rice codes (Rice, 1979) with an Elias gamma tail.
static inline __attribute__((always_inline)) void code_residuals(const int64_t residuals[3], uint32_t level,
                                                                 codes *out) {
    uint32_t shift = tum_rice_shift(level);
    out->length = out->sum = 0;
    TUM_EACH(i, 3) {
        uint64_t folded = tum_zigzag_encode(residuals[i]);
        if (__builtin_expect(folded >> TUM_PACKED_RESIDUAL_BITS, 0)) {
            out->length += LONGEST_DELTA_BITS;
            folded = (1 << TUM_PACKED_RESIDUAL_BITS) - 1;
        }
        uint64_t quotient = folded >> shift, zeros = quotient, width = shift;
        if (__builtin_expect(quotient > TUM_PACKED_UNARY, 0)) {
            uint32_t more = tum_bit_length(quotient - (TUM_PACKED_UNARY - 1)) - 1;
            zeros = TUM_PACKED_UNARY + more;
            quotient = TUM_PACKED_UNARY - 1 + ((uint64_t)1 << more);
            width += more;
        }
        out->bits[i] = ((folded - (quotient << shift)) << 1 | 1) << zeros;
        out->starts[i] = out->length;
        out->length += (uint32_t)(zeros + 1 + width);
        out->sum += (uint32_t)folded;
    }
}

static inline __attribute__((always_inline)) tum_delta join(const codes *first, const codes *second) {
    uint32_t length = first->length + second->length;
    if (__builtin_expect(length <= WORD_BITS, 1)) {
        uint64_t bits = 0;
        TUM_EACH(i, 3)
        bits |= first->bits[i] << first->starts[i] | second->bits[i] << (first->length + second->starts[i]);
        return (tum_delta){bits << 8 | length, 0};
    }
    if (length > LONGEST_DELTA_BITS) return (tum_delta){0};
    unsigned __int128 bits = 0;
    TUM_EACH(i, 3) {
        bits |= (unsigned __int128)first->bits[i] << first->starts[i];
        bits |= (unsigned __int128)second->bits[i] << (first->length + second->starts[i]);
    }
    return (tum_delta){(uint64_t)bits << 8 | length, (uint64_t)(bits >> WORD_BITS)};
}

bool tum_track_advance(tum_track *track, const tum_packed_frame *frame, const double position[3],
                       const float rotation[4], tum_delta *delta) {
    int64_t steps[3], residuals[3];
    quantise_position(position, frame, steps);
    if (holds(track, frame, steps, rotation)) return false;
    *delta = (tum_delta){0};
    TUM_EACH(i, 3) {
        if (llabs(steps[i] - track->position[i]) <= TUM_PACKED_MAX_MOTION) continue;
        tum_track_start(track, frame, track->id, position, rotation);
        return true;
    }

    tum_prediction guess;
    tum_predict(track, frame, &guess);
    TUM_EACH(i, 3) {
        residuals[i] = steps[i] - guess.position[i];
        track->motion[i] = (int32_t)(steps[i] - track->position[i]);
        track->position[i] = steps[i];
    }
    codes moved, turned;
    code_residuals(residuals, track->levels[0], &moved);
    if (fabsf(rotation[guess.dropped]) >= TUM_SMALLEST_DROPPED) {
        bool negative = guess.rotation[guess.dropped] < 0;
        int32_t kept[3];
        quantise_rotation(rotation, frame, guess.dropped, negative, kept);
        TUM_EACH(i, 3) residuals[i] = kept[i] - guess.rotation[tum_kept(guess.dropped, i)];
        code_residuals(residuals, track->levels[1], &turned);
        tum_track_turn_to(track, guess.dropped, negative, kept, tum_dropped_size(kept, frame));
        *delta = join(&moved, &turned);
    } else {
        turn_afresh(track, frame, rotation);
        turned.sum = track->levels[1] / 2;
    }
    tum_track_close_record(track, frame, (uint32_t[]){moved.sum, turned.sum});
    return true;
}

void tum_put_exp_golomb(tum_record_list *list, uint64_t value) {
    uint32_t width = tum_bit_length((value + 1) >> 1);
    uint64_t rest = value + 1 - ((uint64_t)1 << width);
    if (width < 28) {
        tum_put_bits(list, (rest << 1 | 1) << width, 2 * width + 1);
        return;
    }
    tum_put_bits(list, (uint64_t)1 << width, width + 1);
    tum_put_bits(list, rest, width);
}

static void put_vector(tum_record_list *list, const int64_t *values, int count) {
    uint64_t any = 0;
    for (int i = 0; i < count; i++) any |= tum_zigzag_encode(values[i]);
    uint32_t width = tum_bit_length(any);
    tum_put_bits(list, width, 6);
    for (int i = 0; width && i < count; i++) tum_put_bits(list, tum_zigzag_encode(values[i]), width);
}

void tum_bin_add_key(tum_bin_builder *bin, uint32_t slot, const tum_track *track, const tum_packed_frame *frame) {
    tum_record_list *list = &bin->keys;
    int64_t offset[3], kept[3], motion[3] = {0}, spin[4] = {0};
    TUM_EACH(i, 3) {
        offset[i] = track->position[i] - bin->last_position[i];
        bin->last_position[i] = track->position[i];
        kept[i] = track->rotation[tum_kept(track->dropped, i)];
    }
    if (track->clock == frame->clock) {
        TUM_EACH(i, 3) motion[i] = track->motion[i];
        TUM_EACH(i, 4) spin[i] = track->spin[i];
    }
    tum_put_exp_golomb(list, slot - list->next_slot);
    tum_put_exp_golomb(list, tum_zigzag_encode((int64_t)track->id - bin->last_id - 1));
    put_vector(list, offset, 3);
    tum_put_bits(list, track->dropped | (track->rotation[track->dropped] < 0) << 2, 3);
    put_vector(list, kept, 3);
    put_vector(list, motion, 3);
    put_vector(list, spin, 4);
    tum_put_exp_golomb(list, frame->horizon - (track->clock == frame->clock ? track->span : frame->horizon));
    TUM_EACH(i, 2) tum_put_exp_golomb(list, track->levels[i]);
    bin->last_id = track->id;
    list->next_slot = slot + 1;
    list->records++;
}

static void pad_to_a_byte(tum_record_list *list) { tum_put_bits(list, 0, -list->partial_count & 7); }

static void move_out(tum_writer *writer, tum_record_list *list) {
    tum_put_raw(writer, list->bytes.data, list->bytes.size);
    *list = (tum_record_list){.bytes = {.data = list->bytes.data, .capacity = list->bytes.capacity}};
}

static uint8_t *put_varint(uint8_t *at, uint64_t value) {
    for (; value >= 128; value >>= 7) *at++ = (uint8_t)(value | 128);
    *at++ = (uint8_t)value;
    return at;
}

void tum_put_packed(tum_writer *writer, tum_bin_builder *bin, const tum_packed_frame *frame) {
    uint8_t header[48], *end = header;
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
    pad_to_a_byte(&bin->keys);
    pad_to_a_byte(&bin->deltas);
    msgpack_pack_bin(TUM_PACKER(writer), (size_t)(end - header) + bin->keys.bytes.size + bin->deltas.bytes.size);
    tum_put_raw(writer, header, (size_t)(end - header));
    move_out(writer, &bin->keys);
    move_out(writer, &bin->deltas);
    bin->last_id = 0;
    memset(bin->last_position, 0, sizeof bin->last_position);
}

void tum_bin_free(tum_bin_builder *bin) {
    tum_writer_free(&bin->keys.bytes);
    tum_writer_free(&bin->deltas.bytes);
    *bin = (tum_bin_builder){0};
}
