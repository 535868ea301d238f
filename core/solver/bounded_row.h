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
    wf piece;
    wf low, speed, high; // rates, in that order
    wf most;             // impulse of the motor
    wf spring, damping;
} bounded_row;

LANE_INLINE wmask is_on_piece(const bounded_row *row, float piece) {
    return wf_less(wf_abs(row->piece - piece), wf_splat(0.5f));
}

LANE_INLINE wmask is_free(const bounded_row *row) { return wf_less(wf_abs(wf_abs(row->piece) - 1), wf_splat(0.5f)); }

// Of a row that is held.
LANE_INLINE wf held_rate(const bounded_row *row) {
    wf limit = wf_select(wf_positive(row->piece), row->high, row->low);
    return wf_select(is_on_piece(row, AT_SPEED), row->speed, limit);
}

// Of a row that is free, at a rate of zero.
LANE_INLINE wf free_impulse(const bounded_row *row) { return row->spring - row->piece * row->most; }

// What the motor and the limits give between them.
LANE_INLINE wf impulse_beside_spring(const bounded_row *row, wf impulse, wf rate) {
    return impulse - (row->spring - row->damping * rate);
}

// Lets go of a limit that it would take more than this rate to reach, as one that has been moved.
LANE_INLINE void leave_far_limit(bounded_row *row, wf rate) {
    wmask is_far = wf_less(wf_splat(1), wf_abs(row->piece)) & wf_less(rate, wf_abs(held_rate(row)));
    row->piece = wf_select(is_far, row->piece / 2, row->piece);
}

// Moves to the neighbouring piece wherever it may and the answer is off this one. Returns those lanes. A piece of no
// length is passed over, and with no motor the two free pieces are one.
LANE_INLINE wmask update_piece(bounded_row *row, wf impulse, wf rate, wmask may_change) {
    wmask has_motor = wf_positive(row->most);
    wf piece = row->piece;
    wmask below = is_on_piece(row, BELOW_SPEED);
    wmask above = is_on_piece(row, ABOVE_SPEED);
    piece = wf_select((below | above) & wf_less(rate, row->low), wf_splat(AT_LOW_LIMIT), piece);
    piece = wf_select((below | above) & wf_less(row->high, rate), wf_splat(AT_HIGH_LIMIT), piece);
    wmask has_crossed = (below & wf_less(row->speed, rate)) | (above & wf_less(rate, row->speed));
    piece = wf_select(has_motor & has_crossed, wf_splat(AT_SPEED), piece);

    // A held row is let go if it takes more than all that can act at its rate.
    wf held = held_rate(row);
    wf given = impulse_beside_spring(row, impulse, held);
    wf strongest = wf_select(wf_less(row->speed, held), -row->most, row->most);
    wf weakest = wf_select(wf_less(held, row->speed), row->most, -row->most);
    wmask slows = ~(below | above) & wf_less(row->low, held) & wf_less(strongest, given);
    wmask quickens = ~(below | above) & wf_less(held, row->high) & wf_less(given, weakest);
    piece = wf_select(slows, wf_select(wf_less(row->speed, held), wf_splat(ABOVE_SPEED), wf_splat(BELOW_SPEED)), piece);
    piece =
        wf_select(quickens, wf_select(wf_less(held, row->speed), wf_splat(BELOW_SPEED), wf_splat(ABOVE_SPEED)), piece);

    wmask changed = wf_positive(wf_abs(piece - row->piece)) & may_change;
    row->piece = wf_select(changed, piece, row->piece);
    return changed;
}
