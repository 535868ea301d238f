// Advances many tracks. With AVX2, the usual record (a moving body, one frame after its last) is made for eight at
// once. It has the same bits as tum_track_advance would give, which takes every other case.
#include "protocol/packed_encoder.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <stddef.h>

enum { LANES = 8 };
// Within these, every product fits 32 bits.
enum { MOST_ROTATION_BITS = 12, MOTION_BITS = 22, LEVEL_BITS = 15 };

#define AVX2 static inline __attribute__((target("avx2"), always_inline))
#define EACH_LANE(lane) _Pragma("GCC unroll 8") for (uint32_t lane = 0; lane < LANES; lane++)

typedef int32_t ints __attribute__((vector_size(32)));
typedef uint32_t naturals __attribute__((vector_size(32)));

// A track from `motion` on, with a lane for each of eight.
typedef union {
    struct {
        ints motion[3], rotation[4], spin[4], span, levels[2], id, dropped;
    };
    ints rows[2 * LANES];
} track_lanes;
_Static_assert(offsetof(tum_track, motion) == 32 && offsetof(tum_track, span) == 76 && sizeof(tum_track) == 96,
               "a track is three rows of eight words");

// What has become of each body.
typedef union {
    struct {
        ints motion[3], gap, rotation[4]; // the last are floats
    };
    ints rows[LANES];
} news_lanes;

AVX2 void transpose(ints rows[LANES]) {
    ints pairs[LANES], fours[LANES];
    TUM_EACH(i, 4) {
        pairs[2 * i] = __builtin_shufflevector(rows[2 * i], rows[2 * i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[2 * i + 1] = __builtin_shufflevector(rows[2 * i], rows[2 * i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    TUM_EACH(i, 4) {
        uint32_t from = i + (i & 2);
        fours[2 * i] = __builtin_shufflevector(pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        fours[2 * i + 1] = __builtin_shufflevector(pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    TUM_EACH(i, 4) {
        rows[i] = __builtin_shufflevector(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        rows[i + 4] = __builtin_shufflevector(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

AVX2 ints all(int32_t value) { return (ints)_mm256_set1_epi32(value); }
AVX2 ints pick(ints mask, ints yes, ints no) { return (ints)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask); }
AVX2 ints larger(ints a, ints b) { return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b); }
AVX2 ints smaller_natural(ints a, ints b) { return (ints)_mm256_min_epu32((__m256i)a, (__m256i)b); }
// A count past 31 gives 0.
AVX2 ints shifted_up(ints value, ints count) { return (ints)_mm256_sllv_epi32((__m256i)value, (__m256i)count); }
// Rounded down, of 1 to 2^24.
AVX2 ints log2_of(ints value) { return ((ints)_mm256_cvtepi32_ps((__m256i)value) >> 23) - 127; }
AVX2 __m128i half_of(ints value, bool upper) {
    return upper ? _mm256_extracti128_si256((__m256i)value, 1) : _mm256_castsi256_si128((__m256i)value);
}
AVX2 ints joined(const __m128i halves[2]) { return (ints)_mm256_set_m128i(halves[1], halves[0]); }

AVX2 ints component(const ints parts[4], ints which) {
    return pick(which > 1, pick(which > 2, parts[3], parts[2]), pick(which > 0, parts[1], parts[0]));
}
AVX2 ints kept_component(const ints parts[4], ints dropped, uint32_t n) {
    return pick(dropped > (int32_t)n, parts[n], parts[n + 1]);
}

// Gives the first row of the track as it will be. Says whether it differs by little from the one before.
AVX2 bool read_news(const tum_track_update *move, const tum_packed_frame *frame, __m256i *head, ints *news) {
    const __m256d rounder = _mm256_set1_pd(0x1.8p52); // a sum with it has the nearest integer in its low bits
    __m256d position = _mm256_set_m128d(_mm_load_sd(move->position + 2), _mm_loadu_pd(move->position));
    __m256i steps = (__m256i)(position / frame->position_step + rounder) - (__m256i)rounder;
    *head = _mm256_blend_epi32(steps, _mm256_set1_epi64x((int64_t)frame->clock), 0xc0);
    __m256i change = *head - _mm256_loadu_si256((const void *)move->track);
    __m256i narrow = _mm256_permutevar8x32_epi32(change, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
    *news = (ints)_mm256_inserti128_si256(narrow, _mm_loadu_si128((const void *)move->rotation), 1);
    __m256i beyond = (steps + TUM_PACKED_MAX_POSITION) & _mm256_set1_epi64x(-2 * TUM_PACKED_MAX_POSITION);
    return _mm256_testz_si256((change + (1 << MOTION_BITS)) | beyond, _mm256_set1_epi64x(-(2 << MOTION_BITS)));
}

// As tum_predict. Returns the component to drop.
AVX2 ints predict_rotation(const track_lanes *track, const tum_packed_frame *frame, ints guess[4]) {
    ints spin2 = {0}, largest = {0};
    TUM_EACH(i, 4) spin2 += track->spin[i] * track->spin[i];
    __m128i bend[2];
    TUM_EACH(h, 2)
    bend[h] = _mm256_cvttpd_epi32(_mm256_cvtepi32_pd(half_of(spin2, h)) * 65536 / (double)frame->unit2);
    TUM_EACH(i, 4) {
        guess[i] = track->rotation[i] + track->spin[i] - ((joined(bend) * track->rotation[i] + 32768) >> 16);
        largest = larger(largest, (ints)_mm256_abs_epi32((__m256i)guess[i]) << 2 | (3 - (int32_t)i));
    }
    return 3 - (largest & 3);
}

// Returns a mask of the lanes where the predicted component could be dropped.
AVX2 ints turn(track_lanes *track, const ints rotation[4], const tum_packed_frame *frame, ints residuals[3]) {
    ints guess[4], kept[3], rest = all((int32_t)frame->unit2);
    ints dropped = predict_rotation(track, frame, guess);
    ints largest = component(rotation, dropped), negative = component(guess, dropped) >> 31;
    ints flip = (largest ^ negative) & INT32_MIN;
    __m128i halves[2];
    TUM_EACH(i, 3) {
        ints part = kept_component(rotation, dropped, i) ^ flip;
        TUM_EACH(h, 2) halves[h] = _mm256_cvtpd_epi32(_mm256_cvtps_pd((__m128)half_of(part, h)) * frame->unit);
        kept[i] = joined(halves);
        residuals[i] = kept[i] - kept_component(guess, dropped, i);
        rest -= kept[i] * kept[i];
    }
    TUM_EACH(h, 2) halves[h] = _mm256_cvtpd_epi32(_mm256_sqrt_pd(_mm256_cvtepi32_pd(half_of(larger(rest, all(0)), h))));
    ints derived = (joined(halves) ^ negative) - negative;
    TUM_EACH(i, 4) {
        ints value = pick(dropped > (int32_t)i, kept[i % 3], pick(dropped == (int32_t)i, derived, kept[(i + 2) % 3]));
        track->spin[i] = value - track->rotation[i];
        track->rotation[i] = value;
    }
    track->dropped = dropped;
    return (rest >= 0) & (ints)((__m256)(largest & INT32_MAX) >= TUM_SMALLEST_DROPPED);
}

// The codes of three residuals, which are whole only where `length` is at most 32.
typedef struct {
    ints bits, length;
} code_lanes;

AVX2 code_lanes code_residuals(const ints residuals[3], ints *level) {
    ints twelfth = smaller_natural(*level, all(1 << LEVEL_BITS)) * 43691 >> 19;
    ints shift = log2_of(2 * twelfth + 1);
    code_lanes out = {.length = (*level >= 1 << LEVEL_BITS) & 64};
    *level >>= 1;
    TUM_EACH(i, 3) {
        ints folded = smaller_natural((ints)((naturals)residuals[i] << 1) ^ residuals[i] >> 31,
                                      all(1 << TUM_PACKED_RESIDUAL_BITS));
        ints quotient = folded >> shift, unary = smaller_natural(quotient, all(TUM_PACKED_UNARY));
        ints more = log2_of(quotient - unary + 1);
        ints remainder = folded - shifted_up(unary + shifted_up(all(1), more) - 1, shift);
        out.bits |= shifted_up(2 * remainder + 1, out.length + unary + more);
        out.length += unary + 2 * more + shift + 1;
        *level += folded;
    }
    return out;
}

// Returns a bit for each move that it has made.
__attribute__((target("avx2"))) static uint32_t advance_eight(const tum_track_update *moves,
                                                              const tum_packed_frame *frame) {
    __m256i heads[LANES];
    news_lanes news;
    track_lanes track;
    uint32_t made = 0;
    EACH_LANE(lane) {
        made |= (uint32_t)read_news(&moves[lane], frame, &heads[lane], &news.rows[lane]) << lane;
        track.rows[lane] = (ints)_mm256_loadu_si256((const __m256i_u *)moves[lane].track + 1);
        track.rows[LANES + lane] = (ints)_mm256_loadu_si256((const __m256i_u *)moves[lane].track + 2);
    }
    transpose(news.rows), transpose(track.rows), transpose(track.rows + LANES);

    ints residuals[3], usual = (news.gap == track.span) & (news.gap <= (int32_t)frame->horizon) &
                               ((news.motion[0] | news.motion[1] | news.motion[2]) != 0);
    TUM_EACH(i, 3) {
        residuals[i] = (ints)((naturals)news.motion[i] - (naturals)track.motion[i]);
        track.motion[i] = news.motion[i];
    }
    code_lanes moved = code_residuals(residuals, &track.levels[0]);
    usual &= turn(&track, news.rotation, frame, residuals);
    code_lanes turned = code_residuals(residuals, &track.levels[1]);
    ints length = moved.length + turned.length;
    made &=
        (uint32_t)_mm256_movemask_ps((__m256)(usual & (moved.length <= 32) & (turned.length <= 32) & (length <= 56)));

    transpose(track.rows), transpose(track.rows + LANES);
    EACH_LANE(lane) {
        if (!(made >> lane & 1)) continue;
        __m256i_u *rows = (__m256i_u *)moves[lane].track;
        rows[0] = heads[lane], rows[1] = (__m256i)track.rows[lane], rows[2] = (__m256i)track.rows[LANES + lane];
        uint64_t bits = (uint32_t)moved.bits[lane] | (uint64_t)(uint32_t)turned.bits[lane] << moved.length[lane];
        *moves[lane].delta = (tum_delta){bits << 8 | (uint32_t)length[lane], 0};
    }
    return made;
}

static uint64_t advance_usual(const tum_track_update *moves, uint32_t count, const tum_packed_frame *frame) {
    uint64_t made = 0;
    if (frame->rotation_bits > MOST_ROTATION_BITS || !__builtin_cpu_supports("avx2")) return 0;
    uint32_t first = 0;
    for (; first + LANES <= count; first += LANES) made |= (uint64_t)advance_eight(moves + first, frame) << first;
    if (count - first < 3) return made;
    // The spare lanes repeat the last move, and write the same.
    tum_track_update rest[LANES];
    for (uint32_t lane = 0; lane < LANES; lane++) rest[lane] = moves[first + lane < count ? first + lane : count - 1];
    return made | (uint64_t)(advance_eight(rest, frame) & ((1u << (count - first)) - 1)) << first;
}
#else
static uint64_t advance_usual(const tum_track_update *moves, uint32_t count, const tum_packed_frame *frame) {
    (void)moves, (void)count, (void)frame;
    return 0;
}
#endif

uint64_t tum_tracks_advance(const tum_track_update *moves, uint32_t count, const tum_packed_frame *frame) {
    uint64_t made = advance_usual(moves, count, frame);
    for (uint64_t left = count ? ~made & UINT64_MAX >> (TUM_MAX_TRACK_UPDATES - count) : 0; left; left &= left - 1) {
        const tum_track_update *move = &moves[__builtin_ctzll(left)];
        if (tum_track_advance(move->track, frame, move->position, move->rotation, move->delta)) made |= left & -left;
    }
    return made;
}
