// A track is what both ends of a packed stream remember of one body: its last quantised pose, and how that changed.
// The encoder and the decoder predict the next pose from it, and only the error (the residual) is sent. So they must
// do the arithmetic here alike, and all of it is exact in integers below 2^53.
//
// Positions are in steps of `position_step`. Rotations use the "smallest three" form: one large component of the
// quaternion is dropped, and derived from the three that are kept. docs/snapshots.md is the specification, and fields
// have the names that it gives them.
#pragma once
#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "protocol/packed.h"

#define TUM_PACKED_MAX_POSITION ((int64_t)1 << 44) // steps; the coordinate range at the finest step is 1e13
enum {
    TUM_PACKED_MAX_MOTION = 1 << 30, // steps in one record
    TUM_PACKED_MAX_HORIZON = 1 << 20,
    TUM_PACKED_RESIDUAL_BITS = 24,  // of a zigzag-coded residual
    TUM_PACKED_MAX_LEVEL = 1 << 27, // a level is at most twice the sum of three such residuals
    TUM_PACKED_MAX_UNARY = 4,       // a Rice quotient past this continues as an Elias gamma code
};

// A loop over the components of a vector, unrolled so that they stay in registers.
#define TUM_UNROLLED(i, count) _Pragma("GCC unroll 4") for (uint32_t i = 0; i < (count); i++)

// What all the records of one snapshot's `packed` bin share.
typedef struct {
    double position_step; // m
    uint32_t rotation_bits;
    int64_t unit_squared; // the squared length of a unit quaternion, in steps
    double unit;          // its length
    uint64_t clock;       // rises from frame to frame, by about one for each tick
    uint32_t horizon;     // a track whose last record is older than this is predicted to stay still
} tum_packed_frame;

// packed_encoder_avx2.c relies on this layout, and asserts it.
typedef struct {
    int64_t position[3];
    uint64_t clock;      // of its last record
    int32_t motion[3];   // the change of `position` in that record
    int32_t rotation[4]; // x, y, z, w
    int32_t spin[4];     // the change of `rotation` in that record
    uint32_t span;       // the time that `motion` and `spin` took; at least 1
    uint32_t levels[2];  // the size of recent residuals, of position and of rotation, which sets the Rice parameter
    uint32_t id;         // of the body
    uint32_t dropped;    // the component of `rotation` that was derived from the others
} tum_track;

static inline void tum_packed_set_precision(tum_packed_frame *frame, double position_step, uint32_t rotation_bits) {
    assert(position_step > 0);
    assert(rotation_bits >= TUM_MIN_ROTATION_BITS && rotation_bits <= TUM_MAX_ROTATION_BITS);

    // This stands for sqrt(1/2), the most that a component other than the largest can be.
    int64_t largest = ((int64_t)1 << (rotation_bits - 1)) - 1;
    frame->position_step = position_step;
    frame->rotation_bits = rotation_bits;
    frame->unit_squared = 2 * largest * largest;
    frame->unit = sqrt((double)frame->unit_squared);
}

// Zigzag coding maps 0, -1, 1, -2... to 0, 1, 2, 3... The specification calls the result "folded".
static inline uint64_t tum_zigzag_encode(int64_t value) { return (uint64_t)value << 1 ^ (uint64_t)(value >> 63); }
static inline int64_t tum_zigzag_decode(uint64_t zigzag) { return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1); }

// The Rice parameter k, which is best near log2 of the mean value. Each record sets level = level / 2 + (the sum of
// three residuals), so a steady level is six times their mean: k = bit_length(level / 12).
static inline uint32_t tum_rice_parameter(uint32_t level) { return 31 ^ (uint32_t)__builtin_clz(level / 12 * 2 + 1); }

// The index in a quaternion of the `n`th component that isn't the dropped one.
static inline uint32_t tum_kept_index(uint32_t dropped, uint32_t n) { return n + (n >= dropped); }

typedef struct {
    int64_t position[3];
    int64_t rotation[4];
    uint32_t dropped; // the largest component of `rotation`
} tum_prediction;

// change * elapsed / span, rounded to the nearest with halves upward.
static inline int64_t tum_rescale(int64_t change, uint64_t elapsed, uint32_t span) {
    assert(span > 0);
    return (int64_t)floor((double)(2 * change * (int64_t)elapsed + span) / (2.0 * span));
}

// Extrapolates a track to the frame's clock at constant velocity.
//
// A steady turn moves a unit quaternion round a great circle, by an angle a in each span. Three points in a row obey
//
//     q_next = 2 cos(a) q - q_before
//
// With spin = q - q_before, whose squared length is 2 - 2 cos(a), that is
//
//     q_next = q + spin - |spin|^2 q
//
// `bend` is |spin|^2 in 16.16 fixed point. Both changes are then scaled from `span` to the time that has elapsed.
static inline __attribute__((always_inline)) void tum_predict(const tum_track *track, const tum_packed_frame *frame,
                                                              tum_prediction *predicted) {
    const int32_t *spin = track->spin;
    int64_t motion[3] = {0};
    int64_t turn[4] = {0};
    uint64_t elapsed = frame->clock - track->clock;
    if (elapsed <= frame->horizon) {
        int64_t spin_squared = 0;
        TUM_UNROLLED(i, 4) spin_squared += (int64_t)spin[i] * spin[i];
        int64_t bend = (int64_t)((double)(spin_squared << 16) / (double)frame->unit_squared);
        TUM_UNROLLED(i, 4) turn[i] = spin[i] - ((bend * track->rotation[i] + 32768) >> 16);
        TUM_UNROLLED(i, 3) motion[i] = track->motion[i];
        if (elapsed != track->span) {
            TUM_UNROLLED(i, 3) motion[i] = tum_rescale(motion[i], elapsed, track->span);
            TUM_UNROLLED(i, 4) turn[i] = tum_rescale(turn[i], elapsed, track->span);
        }
    }
    TUM_UNROLLED(i, 3) predicted->position[i] = track->position[i] + motion[i];

    // A branch-free argmax: a rank is the magnitude, with two bits below it that give the index and favour the first.
    int64_t best_rank = 0;
    TUM_UNROLLED(i, 4) {
        predicted->rotation[i] = track->rotation[i] + turn[i];
        int64_t rank = llabs(predicted->rotation[i]) << 2 | (3 - i);
        best_rank = rank > best_rank ? rank : best_rank;
    }
    predicted->dropped = 3 - (best_rank & 3);
}

// In steps, unrounded. Returns -1 if the kept components are too long to be part of a unit quaternion.
static inline double tum_dropped_magnitude(const int32_t kept[3], const tum_packed_frame *frame) {
    int64_t remainder = frame->unit_squared;
    TUM_UNROLLED(i, 3) remainder -= (int64_t)kept[i] * kept[i];
    return remainder < 0 ? -1 : sqrt((double)remainder);
}

// Sets `rotation` from its smallest three, and `spin` to the change. `negative` is the dropped component's sign.
static inline void tum_track_set_rotation(tum_track *track, uint32_t dropped, bool negative, const int32_t kept[3],
                                          double dropped_magnitude) {
    assert(dropped < 4);

    // The root of an integer is never halfway between two integers, so every way of rounding agrees.
    int32_t rounded = (int32_t)lrint(dropped_magnitude);
    TUM_UNROLLED(i, 4) {
        uint32_t index = i < 3 ? tum_kept_index(dropped, i) : dropped;
        int32_t value = i < 3 ? kept[i] : rounded * (1 - 2 * negative);
        track->spin[index] = value - track->rotation[index];
        track->rotation[index] = value;
    }
    track->dropped = dropped;
}

// Brings a track's clock and levels up to date after a delta record. `sums` are those of the record's three
// zigzag-coded residuals: of the position, and of the rotation.
static inline void tum_track_finish_record(tum_track *track, const tum_packed_frame *frame, const uint32_t sums[2]) {
    uint64_t elapsed = frame->clock - track->clock;
    track->span = elapsed < frame->horizon ? (uint32_t)elapsed : frame->horizon;
    track->clock = frame->clock;
    TUM_UNROLLED(i, 2) track->levels[i] = track->levels[i] / 2 + sums[i];
}
