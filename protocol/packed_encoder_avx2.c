// tum_tracks_advance. With AVX2, it encodes the common case for eight tracks at once: a body that has moved a short
// way, in the same time as its last record took. That gives the same bits as tum_track_advance, which takes every
// other case. Read packed_encoder.c first: this follows it step by step.
#include "protocol/packed_encoder.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <stddef.h>

enum { LANES = 8 };
// The limits of the common case. Within them, every product fits 32 bits.
enum { MAX_ROTATION_BITS = 12, MOTION_BITS = 22, LEVEL_BITS = 15 };

#define AVX2 static inline __attribute__((target("avx2"), always_inline))
#define EACH_LANE(lane) _Pragma("GCC unroll 8") for (uint32_t lane = 0; lane < LANES; lane++)

typedef int32_t i32x8 __attribute__((vector_size(32)));
typedef uint32_t u32x8 __attribute__((vector_size(32)));

// Eight tracks, one in each lane, from `motion` on. A tum_track is three rows of 32 bytes. The first (`position` and
// `clock`) has 64-bit fields and is handled a track at a time; the other two are transposed into this.
typedef union {
    struct {
        i32x8 motion[3], rotation[4], spin[4], span, levels[2], id, dropped;
    };
    i32x8 rows[2 * LANES];
} track_lanes;
_Static_assert(offsetof(tum_track, position) == 0 && offsetof(tum_track, clock) == 24, "a track's first row");
_Static_assert(offsetof(tum_track, motion) == 32 && offsetof(tum_track, rotation) == 44 &&
                   offsetof(tum_track, spin) == 60 && offsetof(tum_track, span) == 76 &&
                   offsetof(tum_track, levels) == 80 && offsetof(tum_track, dropped) == 92 && sizeof(tum_track) == 96,
               "a track's other two rows must match track_lanes");

// The new poses of eight bodies.
typedef union {
    struct {
        i32x8 motion[3];   // steps moved since the track's last record
        i32x8 elapsed;     // clock units since then
        i32x8 rotation[4]; // the bits of floats
    };
    i32x8 rows[LANES];
} input_lanes;

AVX2 void transpose(i32x8 rows[LANES]) {
    i32x8 pairs[LANES], quads[LANES];
    TUM_UNROLLED(i, 4) {
        pairs[2 * i] = __builtin_shufflevector(rows[2 * i], rows[2 * i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[2 * i + 1] = __builtin_shufflevector(rows[2 * i], rows[2 * i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    TUM_UNROLLED(i, 4) {
        uint32_t from = i + (i & 2);
        quads[2 * i] = __builtin_shufflevector(pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        quads[2 * i + 1] = __builtin_shufflevector(pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    TUM_UNROLLED(i, 4) {
        rows[i] = __builtin_shufflevector(quads[i], quads[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        rows[i + 4] = __builtin_shufflevector(quads[i], quads[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

AVX2 i32x8 splat(int32_t value) { return (i32x8)_mm256_set1_epi32(value); }
// Takes `yes` in the lanes where the mask's top bit is set.
AVX2 i32x8 blend(i32x8 mask, i32x8 yes, i32x8 no) {
    return (i32x8)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
}
AVX2 i32x8 max_signed(i32x8 a, i32x8 b) { return (i32x8)_mm256_max_epi32((__m256i)a, (__m256i)b); }
AVX2 i32x8 min_unsigned(i32x8 a, i32x8 b) { return (i32x8)_mm256_min_epu32((__m256i)a, (__m256i)b); }
// A count past 31 gives 0.
AVX2 i32x8 shift_left(i32x8 value, i32x8 count) { return (i32x8)_mm256_sllv_epi32((__m256i)value, (__m256i)count); }
// The exponent of the value as a float, which is exact for 1 to 2^24.
AVX2 i32x8 floor_log2(i32x8 value) { return ((i32x8)_mm256_cvtepi32_ps((__m256i)value) >> 23) - 127; }
AVX2 __m128i extract_half(i32x8 value, bool upper) {
    return upper ? _mm256_extracti128_si256((__m256i)value, 1) : _mm256_castsi256_si128((__m256i)value);
}
AVX2 i32x8 join_halves(const __m128i halves[2]) { return (i32x8)_mm256_set_m128i(halves[1], halves[0]); }

// parts[which], in each lane.
AVX2 i32x8 component(const i32x8 parts[4], i32x8 which) {
    return blend(which > 1, blend(which > 2, parts[3], parts[2]), blend(which > 0, parts[1], parts[0]));
}

// parts[tum_kept_index(dropped, n)], in each lane.
AVX2 i32x8 kept_component(const i32x8 parts[4], i32x8 dropped, uint32_t n) {
    return blend(dropped > (int32_t)n, parts[n], parts[n + 1]);
}

// Quantises one body's position. Sets `head` to its track's new first row, and `input` to its row of input_lanes
// before transposing. Returns whether the position is in range and the changes fit MOTION_BITS.
AVX2 bool load_input(const tum_track_update *update, const tum_packed_frame *frame, __m256i *head, i32x8 *input) {
    // AVX2 can't convert a double to a 64-bit integer. Adding 1.5 * 2^52 leaves the nearest integer in the low bits.
    const __m256d rounder = _mm256_set1_pd(0x1.8p52);
    __m256d position = _mm256_set_m128d(_mm_load_sd(update->position + 2), _mm_loadu_pd(update->position));
    __m256i steps = (__m256i)(position / frame->position_step + rounder) - (__m256i)rounder;
    *head = _mm256_blend_epi32(steps, _mm256_set1_epi64x((int64_t)frame->clock), 0xc0);

    __m256i change = *head - _mm256_loadu_si256((const void *)update->track);
    __m256i narrow = _mm256_permutevar8x32_epi32(change, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
    *input = (i32x8)_mm256_inserti128_si256(narrow, _mm_loadu_si128((const void *)update->rotation), 1);

    // A value is in [-2^n, 2^n) if, with 2^n added, it has no bits above bit n.
    __m256i beyond = (steps + TUM_PACKED_MAX_POSITION) & _mm256_set1_epi64x(-2 * TUM_PACKED_MAX_POSITION);
    return _mm256_testz_si256((change + (1 << MOTION_BITS)) | beyond, _mm256_set1_epi64x(-(2 << MOTION_BITS)));
}

// As tum_predict. Returns the component to drop.
AVX2 i32x8 predict_rotation(const track_lanes *track, const tum_packed_frame *frame, i32x8 predicted[4]) {
    i32x8 spin_squared = {0};
    TUM_UNROLLED(i, 4) spin_squared += track->spin[i] * track->spin[i];
    __m128i bend[2];
    TUM_UNROLLED(h, 2) {
        __m256d scaled = _mm256_cvtepi32_pd(extract_half(spin_squared, h)) * 65536;
        bend[h] = _mm256_cvttpd_epi32(scaled / (double)frame->unit_squared);
    }

    i32x8 best_rank = {0};
    TUM_UNROLLED(i, 4) {
        predicted[i] = track->rotation[i] + track->spin[i] - ((join_halves(bend) * track->rotation[i] + 32768) >> 16);
        best_rank = max_signed(best_rank, (i32x8)_mm256_abs_epi32((__m256i)predicted[i]) << 2 | (3 - (int32_t)i));
    }
    return 3 - (best_rank & 3);
}

// As quantise_rotation and tum_track_set_rotation. Returns a mask of the lanes where the predicted component is large
// enough to drop.
AVX2 i32x8 advance_rotation(track_lanes *track, const i32x8 rotation[4], const tum_packed_frame *frame,
                            i32x8 residuals[3]) {
    i32x8 predicted[4];
    i32x8 dropped = predict_rotation(track, frame, predicted);
    i32x8 largest = component(rotation, dropped);
    i32x8 negative = component(predicted, dropped) >> 31;
    i32x8 sign_flip = (largest ^ negative) & INT32_MIN; // turns q into -q where its sign isn't the predicted one

    i32x8 kept[3];
    i32x8 remainder = splat((int32_t)frame->unit_squared);
    __m128i halves[2];
    TUM_UNROLLED(i, 3) {
        i32x8 part = kept_component(rotation, dropped, i) ^ sign_flip;
        TUM_UNROLLED(h, 2) {
            halves[h] = _mm256_cvtpd_epi32(_mm256_cvtps_pd((__m128)extract_half(part, h)) * frame->unit);
        }
        kept[i] = join_halves(halves);
        residuals[i] = kept[i] - kept_component(predicted, dropped, i);
        remainder -= kept[i] * kept[i];
    }

    TUM_UNROLLED(h, 2) {
        __m256d squared = _mm256_cvtepi32_pd(extract_half(max_signed(remainder, splat(0)), h));
        halves[h] = _mm256_cvtpd_epi32(_mm256_sqrt_pd(squared));
    }
    i32x8 derived = (join_halves(halves) ^ negative) - negative; // negated where `negative` is all ones

    // Component i is kept[i] before the dropped one, and kept[i - 1] after it. `% 3` keeps unused indices in range.
    TUM_UNROLLED(i, 4) {
        i32x8 at_or_after = blend(dropped == (int32_t)i, derived, kept[(i + 2) % 3]);
        i32x8 value = blend(dropped > (int32_t)i, kept[i % 3], at_or_after);
        track->spin[i] = value - track->rotation[i];
        track->rotation[i] = value;
    }
    track->dropped = dropped;
    return (remainder >= 0) & (i32x8)((__m256)(largest & INT32_MAX) >= TUM_MIN_DROPPED_COMPONENT);
}

// The codes of three residuals, end to end. `bits` is valid only where `length` is at most 32.
typedef struct {
    i32x8 bits, length;
} code_lanes;

// Also updates the level. A level past LEVEL_BITS adds 64 to the length, which rules its lane out.
AVX2 code_lanes encode_residuals(const i32x8 residuals[3], i32x8 *level) {
    i32x8 twelfth = min_unsigned(*level, splat(1 << LEVEL_BITS)) * 43691 >> 19; // 43691 / 2^19 is 1/12
    i32x8 k = floor_log2(2 * twelfth + 1);
    code_lanes out = {.length = (*level >= 1 << LEVEL_BITS) & 64};
    *level >>= 1;
    TUM_UNROLLED(i, 3) {
        i32x8 zigzag =
            min_unsigned((i32x8)((u32x8)residuals[i] << 1) ^ residuals[i] >> 31, splat(1 << TUM_PACKED_RESIDUAL_BITS));
        i32x8 quotient = zigzag >> k;
        i32x8 unary = min_unsigned(quotient, splat(TUM_PACKED_MAX_UNARY));
        i32x8 extra_bits = floor_log2(quotient - unary + 1);
        i32x8 remainder = zigzag - shift_left(unary + shift_left(splat(1), extra_bits) - 1, k);
        out.bits |= shift_left(2 * remainder + 1, out.length + unary + extra_bits);
        out.length += unary + 2 * extra_bits + k + 1;
        *level += zigzag;
    }
    return out;
}

// Returns a bit for each track that it has advanced. It leaves the others as they were.
__attribute__((target("avx2"))) static uint32_t advance_eight(const tum_track_update *updates,
                                                              const tum_packed_frame *frame) {
    __m256i heads[LANES];
    input_lanes input;
    track_lanes track;
    uint32_t advanced = 0;
    EACH_LANE(lane) {
        advanced |= (uint32_t)load_input(&updates[lane], frame, &heads[lane], &input.rows[lane]) << lane;
        track.rows[lane] = (i32x8)_mm256_loadu_si256((const __m256i_u *)updates[lane].track + 1);
        track.rows[LANES + lane] = (i32x8)_mm256_loadu_si256((const __m256i_u *)updates[lane].track + 2);
    }
    transpose(input.rows);
    transpose(track.rows);
    transpose(track.rows + LANES);

    // A body that hasn't changed position may need no record at all, which the scalar code decides.
    i32x8 has_moved = (input.motion[0] | input.motion[1] | input.motion[2]) != 0;
    i32x8 eligible = (input.elapsed == track.span) & (input.elapsed <= (int32_t)frame->horizon) & has_moved;
    i32x8 residuals[3];
    TUM_UNROLLED(i, 3) {
        residuals[i] = (i32x8)((u32x8)input.motion[i] - (u32x8)track.motion[i]);
        track.motion[i] = input.motion[i];
    }
    code_lanes position_codes = encode_residuals(residuals, &track.levels[0]);
    eligible &= advance_rotation(&track, input.rotation, frame, residuals);
    code_lanes rotation_codes = encode_residuals(residuals, &track.levels[1]);
    i32x8 length = position_codes.length + rotation_codes.length;
    eligible = eligible & (position_codes.length <= 32) & (rotation_codes.length <= 32) & (length <= 56);
    advanced &= (uint32_t)_mm256_movemask_ps((__m256)eligible);

    transpose(track.rows);
    transpose(track.rows + LANES);
    EACH_LANE(lane) {
        if (!(advanced >> lane & 1)) continue;
        __m256i_u *rows = (__m256i_u *)updates[lane].track;
        rows[0] = heads[lane];
        rows[1] = (__m256i)track.rows[lane];
        rows[2] = (__m256i)track.rows[LANES + lane];

        uint64_t bits = (uint32_t)position_codes.bits[lane];
        bits |= (uint64_t)(uint32_t)rotation_codes.bits[lane] << position_codes.length[lane];
        *updates[lane].delta = (tum_delta){.low = bits << 8 | (uint32_t)length[lane]};
    }
    return advanced;
}

static uint64_t advance_simd(const tum_track_update *updates, uint32_t count, const tum_packed_frame *frame) {
    if (frame->rotation_bits > MAX_ROTATION_BITS || !__builtin_cpu_supports("avx2")) return 0;

    uint64_t advanced = 0;
    uint32_t first = 0;
    for (; first + LANES <= count; first += LANES) advanced |= (uint64_t)advance_eight(updates + first, frame) << first;
    if (count - first < 3) return advanced; // so few are left to the scalar code

    // The spare lanes repeat the last update. All loads come before any store, so they write the same values.
    tum_track_update rest[LANES];
    for (uint32_t lane = 0; lane < LANES; lane++) rest[lane] = updates[first + lane < count ? first + lane : count - 1];
    return advanced | (uint64_t)(advance_eight(rest, frame) & ((1u << (count - first)) - 1)) << first;
}
#else
static uint64_t advance_simd(const tum_track_update *updates, uint32_t count, const tum_packed_frame *frame) {
    (void)updates;
    (void)count;
    (void)frame;
    return 0;
}
#endif

uint64_t tum_tracks_advance(const tum_track_update *updates, uint32_t count, const tum_packed_frame *frame) {
    assert(count <= TUM_MAX_TRACK_UPDATES);
    if (!count) return 0;

    uint64_t advanced = advance_simd(updates, count, frame);
    uint64_t all = UINT64_MAX >> (TUM_MAX_TRACK_UPDATES - count);
    for (uint64_t left = all & ~advanced; left; left &= left - 1) {
        const tum_track_update *update = &updates[__builtin_ctzll(left)];
        if (tum_track_advance(update->track, frame, update->position, update->rotation, update->delta))
            advanced |= left & -left; // the lowest set bit
    }
    return advanced;
}
