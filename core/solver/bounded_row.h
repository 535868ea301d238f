// A mechanism's row that has limits, a motor or a spring.
//
// Its impulse is a falling function of its rate v, in five pieces. From low rates to high, they are: held at the low
// limit; free, with the motor pushing its hardest; held at the motor's speed; free, with the motor pulling its hardest;
// and held at the high limit. The spring adds `spring - damping * v` to them all. A row is solved as if it were on one
// piece, and moves to the next if the answer is off that piece's end: an active set method. So a limit always beats the
// motor and the spring, and each sees the whole mechanism's mass.
#pragma once
#include "core/base/wide.h"

// The pieces, as floats.
enum { AT_LOW_LIMIT = -2, BELOW_SPEED = -1, AT_SPEED = 0, ABOVE_SPEED = 1, AT_HIGH_LIMIT = 2 };

typedef struct {
    f8 piece;
    f8 low, speed, high; // rates, in that order
    f8 most;             // impulse of the motor
    f8 spring, damping;
} bounded_row;

LANE_INLINE mask8 is_on_piece(const bounded_row *row, float piece) {
    return f8_less(f8_abs(row->piece - piece), f8_splat(0.5f));
}

LANE_INLINE mask8 is_free(const bounded_row *row) { return f8_less(f8_abs(f8_abs(row->piece) - 1), f8_splat(0.5f)); }

// Of a row that is held.
LANE_INLINE f8 held_rate(const bounded_row *row) {
    f8 limit = f8_select(f8_positive(row->piece), row->high, row->low);
    return f8_select(is_on_piece(row, AT_SPEED), row->speed, limit);
}

// Of a row that is free, at a rate of zero.
LANE_INLINE f8 free_impulse(const bounded_row *row) { return row->spring - row->piece * row->most; }

// What the motor and the limits give between them.
LANE_INLINE f8 impulse_beside_spring(const bounded_row *row, f8 impulse, f8 rate) {
    return impulse - (row->spring - row->damping * rate);
}

// Lets go of a limit that it would take more than this rate to reach, as one that has been moved.
LANE_INLINE void leave_far_limit(bounded_row *row, f8 rate) {
    mask8 is_far = f8_less(f8_splat(1), f8_abs(row->piece)) & f8_less(rate, f8_abs(held_rate(row)));
    row->piece = f8_select(is_far, row->piece / 2, row->piece);
}

// Moves to the neighbouring piece wherever it may and the answer is off this one. Returns those lanes. A piece of no
// length is passed over, and with no motor the two free pieces are one.
LANE_INLINE mask8 update_piece(bounded_row *row, f8 impulse, f8 rate, mask8 may_change) {
    mask8 has_motor = f8_positive(row->most);
    f8 piece = row->piece;
    mask8 below = is_on_piece(row, BELOW_SPEED);
    mask8 above = is_on_piece(row, ABOVE_SPEED);
    piece = f8_select((below | above) & f8_less(rate, row->low), f8_splat(AT_LOW_LIMIT), piece);
    piece = f8_select((below | above) & f8_less(row->high, rate), f8_splat(AT_HIGH_LIMIT), piece);
    mask8 has_crossed = (below & f8_less(row->speed, rate)) | (above & f8_less(rate, row->speed));
    piece = f8_select(has_motor & has_crossed, f8_splat(AT_SPEED), piece);

    // A held row is let go if it takes more than all that can act at its rate.
    f8 held = held_rate(row);
    f8 given = impulse_beside_spring(row, impulse, held);
    f8 strongest = f8_select(f8_less(row->speed, held), -row->most, row->most);
    f8 weakest = f8_select(f8_less(held, row->speed), row->most, -row->most);
    mask8 slows = ~(below | above) & f8_less(row->low, held) & f8_less(strongest, given);
    mask8 quickens = ~(below | above) & f8_less(held, row->high) & f8_less(given, weakest);
    piece = f8_select(slows, f8_select(f8_less(row->speed, held), f8_splat(ABOVE_SPEED), f8_splat(BELOW_SPEED)), piece);
    piece =
        f8_select(quickens, f8_select(f8_less(held, row->speed), f8_splat(BELOW_SPEED), f8_splat(ABOVE_SPEED)), piece);

    mask8 changed = f8_positive(f8_abs(piece - row->piece)) & may_change;
    row->piece = f8_select(changed, piece, row->piece);
    return changed;
}
