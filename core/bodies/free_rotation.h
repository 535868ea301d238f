// Torque-free rotation, as a symplectic splitting into exact turns (McLachlan, 1993; Reich, 1994).
//
// With L the angular momentum in the body's frame, and y the axis of the middle moment, the energy is
//     |L|^2 / (2 I_y) + a L_x^2 / 2 + c L_z^2 / 2,   where a = 1/I_x - 1/I_y and c = 1/I_z - 1/I_y.
// The first term turns the body about L and commutes with the others; each of those turns it about one principal axis.
// Every part keeps the momentum in the world, and the energy has no drift. A body with two equal moments moves exactly.
#pragma once
#include "core/base/wide.h"

// Of sqrt(|a c|) |L| dt. The energy's ripple grows as the square of this, and is about 0.03% here.
#define ROTATION_MAX_COUPLING 0.1f
#define ROTATION_MAX_ANGLE 1.0f // rad in a step, for the series below
#define ROTATION_MAX_STEPS 16384.0f

typedef struct {
    wf sinc, cosine; // sin(x) / x and cos(x)
} half_angle;

// Taylor series, given the square of x.
LANE_INLINE half_angle half_angle_series(wf x2) {
    wf x4 = x2 * x2;
    return (half_angle){.sinc = (1 - x2 * (1.0f / 6)) + x4 * (1.0f / 120 - x2 * (1.0f / 5040)),
                        .cosine = (1 - x2 * 0.5f) + x4 * ((1.0f / 24 - x2 * (1.0f / 720)) + x4 * (1.0f / 40320))};
}

// Turns the body about one of its axes by twice `half`, and so its momentum the other way. (axis, u, v) are components
// in cyclic order.
LANE_INLINE void turn_about_axis(wf half, wf *q_axis, wf *q_u, wf *q_v, wf *q_w, wf *momentum_u, wf *momentum_v) {
    half_angle series = half_angle_series(half * half);
    wf s = half * series.sinc;
    wf c = series.cosine;

    // The quaternion is multiplied by (s, 0, 0, c).
    wf axis = *q_axis;
    wf u = *q_u;
    wf v = *q_v;
    wf w = *q_w;
    *q_axis = axis * c + w * s;
    *q_w = w * c - axis * s;
    *q_u = u * c + v * s;
    *q_v = v * c - u * s;

    // The momentum turns by the whole angle: as increments, so that rounding has no bias.
    wf sine = (s + s) * c;
    wf versine = (s + s) * s;
    wf old_u = *momentum_u;
    wf old_v = *momentum_v;
    *momentum_u = old_u + (sine * old_v - versine * old_u);
    *momentum_v = old_v - (sine * old_u + versine * old_v);
}

// Cycles components so that x, or z, or else y, takes the place of y.
LANE_INLINE w3 cycled(w3 a, wmask x_to_y, wmask z_to_y) {
    return w3_select(x_to_y, (w3){a.z, a.x, a.y}, w3_select(z_to_y, (w3){a.y, a.z, a.x}, a));
}

// One step: about L, half about x, about z, and half about x. `rates` are the half angles for each unit of momentum
// about x, about L and about z. Gives the turn, in the body's frame.
LANE_INLINE wquat rotation_step(w3 *momentum, w3 rates) {
    w3 l = *momentum;
    w3 about_l = w3_scale(l, rates.y);
    half_angle series = half_angle_series(w3_length2(about_l));
    wquat q = w3_with(w3_scale(about_l, series.sinc), series.cosine);
    bool is_symmetric = !wmask_bits(wf_positive(wf_abs(rates.x))); // in every lane, so that no turn about x is needed
    if (!is_symmetric) turn_about_axis(0.5f * rates.x * l.x, &q.x, &q.y, &q.z, &q.w, &l.y, &l.z);
    turn_about_axis(rates.z * l.z, &q.z, &q.x, &q.y, &q.w, &l.x, &l.y);
    if (!is_symmetric) turn_about_axis(0.5f * rates.x * l.x, &q.x, &q.y, &q.z, &q.w, &l.y, &l.z);
    // A turn by nothing may still change the sign of a zero. Adding zero drops that, so lanes don't affect each other.
    l = w3_add(l, W3_ZERO);
    q = w3_with(w3_add(w3_of(q), W3_ZERO), q.w);
    *momentum = l;
    return q;
}

// The same turn in several steps. Each body takes only as many as it needs, so its neighbours don't affect its bits.
LANE_INLINE wquat rotation_steps(w3 *momentum, w3 rates, wf steps2) {
    // A slender body can tumble into a spin far past the limit. The series would diverge on longer steps than these,
    // so what is too fast to follow is slowed.
    wf needed = wf_sqrt(steps2);
    wmask too_fast = wf_less(wf_splat(ROTATION_MAX_STEPS), needed);
    w3 l = w3_select(too_fast, w3_scale(*momentum, ROTATION_MAX_STEPS / needed), *momentum);
    wf steps = wf_round(wf_min(needed, wf_splat(ROTATION_MAX_STEPS)) + 0.5f);
    steps = wf_select(wf_less(wf_splat(1), steps2), steps, wf_splat(1));

    rates = w3_scale(rates, 1 / steps);
    wquat turned = rotation_step(&l, rates);
    for (wf left = steps - 1; wmask_bits(wf_positive(left)); left -= 1) {
        wmask goes_on = wf_positive(left);
        w3 next = l;
        turned = wquat_select(goes_on, wquat_renormalize(wquat_mul(turned, rotation_step(&next, rates))), turned);
        l = w3_select(goes_on, next, l);
    }
    *momentum = l;
    return turned;
}

// Advances `rotation` and `momentum`, which is in the body's frame, by `seconds`.
LANE_INLINE void rotate_freely(wquat *rotation, w3 *momentum, w3 inverse_moments, float seconds) {
    // Name the axes so that y has the middle moment, and if it has an equal, that is x's.
    w3 m = inverse_moments;
    wmask x_middle = (wf_at_most(m.z, m.x) & wf_less(m.x, m.y)) | (wf_at_most(m.x, m.z) & wf_less(m.y, m.x));
    wmask z_middle = (wf_at_most(m.y, m.z) & wf_less(m.z, m.x)) | (wf_at_most(m.z, m.y) & wf_less(m.x, m.z));
    w3 l = cycled(*momentum, x_middle, z_middle);
    w3 inverse = w3_times(cycled(inverse_moments, x_middle, z_middle), seconds / 2);
    w3 rates = {inverse.x - inverse.y, inverse.y, inverse.z - inverse.y};

    // The square of the number of steps that keep the coupling and each angle within bounds.
    wf coupling2 = wf_abs(w3_dot(w3_scale(l, rates.x), w3_scale(l, rates.z)));
    wf along_x = rates.x * l.x;
    wf along_z = rates.z * l.z;
    wf angle2 = wf_max(w3_length2(w3_scale(l, rates.y)), wf_max(along_x * along_x, along_z * along_z));
    wf steps2 = wf_max(coupling2 * (4 / (ROTATION_MAX_COUPLING * ROTATION_MAX_COUPLING)),
                       angle2 * (4 / (ROTATION_MAX_ANGLE * ROTATION_MAX_ANGLE)));

    bool one_will_do = __builtin_expect(!wmask_bits(wf_less(wf_splat(1), steps2)), 1);
    wquat turned = one_will_do ? rotation_step(&l, rates) : rotation_steps(&l, rates, steps2);
    turned = w3_with(cycled(w3_of(turned), z_middle, x_middle), turned.w);
    *rotation = wquat_select(wf_positive(angle2), wquat_renormalize(wquat_mul(*rotation, turned)), *rotation);
    *momentum = cycled(l, z_middle, x_middle);
}
