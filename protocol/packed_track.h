// What both ends of a packed stream remember of a body, and the arithmetic that they must do alike.
// All of it is exact in integers below 2^53. docs/snapshots.md is the specification.
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define TUM_PACKED_MAX_POSITION ((int64_t)1 << 44) // steps; the coordinate range at the finest step is 1e13
enum {
    TUM_PACKED_MAX_MOTION = 1 << 30,
    TUM_PACKED_MAX_HORIZON = 1 << 20,
    TUM_PACKED_RESIDUAL_BITS = 24, // a folded residual is below 2^24, so a level is below 2^27
    TUM_PACKED_MAX_LEVEL = 1 << 27,
    TUM_PACKED_UNARY = 4, // quotients past this are Elias gamma codes
};

// A loop over the components of a vector, unrolled so that they stay in registers.
#define TUM_EACH(i, count) _Pragma("GCC unroll 4") for (uint32_t i = 0; i < (count); i++)

// What all the records of one bin share.
typedef struct {
    double position_step;
    uint32_t rotation_bits;
    int64_t unit2;  // the squared length of a unit quaternion, in steps
    double unit;    // its length
    uint64_t clock; // rises from bin to bin
    uint32_t horizon;
} tum_packed_frame;

typedef struct {
    int64_t position[3];
    uint64_t clock; // of its last record
    int32_t motion[3], rotation[4], spin[4];
    uint32_t span;      // the time that `motion` and `spin` took
    uint32_t levels[2]; // about twice the sum of the recent folded residuals: of the position, of the rotation
    uint32_t id;
    uint32_t dropped; // the component of `rotation` that was derived from the others
} tum_track;

static inline void tum_packed_set_precision(tum_packed_frame *frame, double position_step, uint32_t rotation_bits) {
    int64_t largest = ((int64_t)1 << (rotation_bits - 1)) - 1; // stands for sqrt(1/2)
    frame->position_step = position_step;
    frame->rotation_bits = rotation_bits;
    frame->unit2 = 2 * largest * largest;
    frame->unit = sqrt((double)frame->unit2);
}

static inline uint32_t tum_bit_length(uint64_t value) { return value ? 64 - (uint32_t)__builtin_clzll(value) : 0; }
static inline uint64_t tum_zigzag_encode(int64_t value) { return (uint64_t)value << 1 ^ (uint64_t)(value >> 63); }
static inline int64_t tum_zigzag_decode(uint64_t folded) { return (int64_t)(folded >> 1) ^ -(int64_t)(folded & 1); }

// The mean residual is a sixth of the level, and a Rice code wants the logarithm of the mean.
static inline uint32_t tum_rice_shift(uint32_t level) { return 31 ^ (uint32_t)__builtin_clz(level / 12 * 2 + 1); }

// The `n`th component that isn't the dropped one.
static inline uint32_t tum_kept(uint32_t dropped, uint32_t n) { return n + (n >= dropped); }

typedef struct {
    int64_t position[3], rotation[4];
    uint32_t dropped;
} tum_prediction;

static inline int64_t tum_rescale(int64_t change, uint64_t gap, uint32_t span) {
    return (int64_t)floor((double)(2 * change * (int64_t)gap + span) / (2.0 * span));
}

// Positions go on in a straight line. A steady turn moves a quaternion round a great circle, where
// q' = 2 cos(a) q - q_before = q + spin - |spin|^2 q.
static inline __attribute__((always_inline)) void tum_predict(const tum_track *track, const tum_packed_frame *frame,
                                                              tum_prediction *guess) {
    const int32_t *spin = track->spin;
    int64_t motion[3] = {0}, turn[4] = {0};
    uint64_t gap = frame->clock - track->clock;
    if (gap <= frame->horizon) {
        int64_t spin2 = 0;
        TUM_EACH(i, 4) spin2 += (int64_t)spin[i] * spin[i];
        int64_t bend = (int64_t)((double)(spin2 << 16) / (double)frame->unit2);
        TUM_EACH(i, 4) turn[i] = spin[i] - ((bend * track->rotation[i] + 32768) >> 16);
        TUM_EACH(i, 3) motion[i] = track->motion[i];
        if (gap != track->span) {
            TUM_EACH(i, 3) motion[i] = tum_rescale(motion[i], gap, track->span);
            TUM_EACH(i, 4) turn[i] = tum_rescale(turn[i], gap, track->span);
        }
    }
    TUM_EACH(i, 3) guess->position[i] = track->position[i] + motion[i];
    int64_t largest = 0; // the size, and below it a tie-breaker that favours the first
    TUM_EACH(i, 4) {
        guess->rotation[i] = track->rotation[i] + turn[i];
        int64_t rank = llabs(guess->rotation[i]) << 2 | (3 - i);
        largest = rank > largest ? rank : largest;
    }
    guess->dropped = 3 - (largest & 3);
}

// The size of the dropped component in steps, unrounded; negative if the other three are too long for a rotation.
static inline double tum_dropped_size(const int32_t kept[3], const tum_packed_frame *frame) {
    int64_t rest = frame->unit2;
    TUM_EACH(i, 3) rest -= (int64_t)kept[i] * kept[i];
    return rest < 0 ? -1 : sqrt((double)rest);
}

static inline void tum_track_turn_to(tum_track *track, uint32_t dropped, bool negative, const int32_t kept[3],
                                     double dropped_size) {
    int32_t rounded = (int32_t)lrint(dropped_size); // the root of an integer is never a tie
    TUM_EACH(i, 4) {
        uint32_t at = i < 3 ? tum_kept(dropped, i) : dropped;
        int32_t value = i < 3 ? kept[i] : rounded * (1 - 2 * negative);
        track->spin[at] = value - track->rotation[at];
        track->rotation[at] = value;
    }
    track->dropped = dropped;
}

// `sums` are those of the three folded residuals of the position, and of the rotation.
static inline void tum_track_close_record(tum_track *track, const tum_packed_frame *frame, const uint32_t sums[2]) {
    uint64_t gap = frame->clock - track->clock;
    track->span = gap < frame->horizon ? (uint32_t)gap : frame->horizon;
    track->clock = frame->clock;
    TUM_EACH(i, 2) track->levels[i] = track->levels[i] / 2 + sums[i];
}
