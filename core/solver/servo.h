// A spring with a cap or with gains in SI units, and the efforts that drives add to it.
//
// With k its stiffness, c its damping, x its stretch and v the rate after a substep of length h, its impulse is
//
//     clamp(-h (k x + c v + (k - k_e) h v), -cap h, cap h).
//
// Up to k_e the stretch is taken as it is now, which keeps the spring's energy but is stable only while k_e h^2 is
// small beside the mass. The rest is taken at the substep's end, x + h v, which is stable at any gain (Tan and others,
// 2011) and damps only what is too fast for the substeps to follow. At rest the two agree, so the sag is exact.
#pragma once
#include "core/solver/joint_bundle.h"

// The impulse at a rate v is `drive + clamp(impulse - damping * v, -most, most)`.
typedef struct {
    f8 impulse, damping, most, drive;
} servo_law;

// `mass` is that along the coordinate with only the joint's two bodies on it, which is the least that it can meet.
// `load` is an impulse greater than any that its island's weight and forces could ask of it.
LANE_INLINE servo_law servo_law_of(const joint_bundle *j, f8 value, f8 rate, f8 mass, f8 load,
                                   const tum_step_context *step) {
    const servo_settings *servo = &j->servo;
    f8 stiffness = servo->stiffness * (step->h * step->h); // as a mass
    f8 phase = f8_min(j->spring_rate * step->h, f8_splat(TUNING.most_spring_phase));
    f8 servo_phase = f8_min(f8_sqrt(stiffness * f8_inverse_or_zero(mass)), f8_splat(1));
    f8 closing = spring_stretch(j, value, rate, (phase + servo_phase) * step->inverse_h) * -step->inverse_h;
    f8 implicit = f8_max(stiffness - mass * (TUNING.explicit_servo_phase * TUNING.explicit_servo_phase), F8_ZERO);
    servo_law law = {.damping = mass * 2 * j->spring_damping_ratio * phase + servo->damping * step->h + implicit,
                     .most = servo->most_impulse};
    // A very stiff one would reach a far target within a substep, however short that was made.
    f8 most_pull = (mass + law.damping) * (TUNING.servo_travel / step->dt) + load;
    law.impulse = mass * phase * phase * closing + f8_clamp(stiffness * closing, -most_pull, most_pull);

    f8 top = servo->players_top_speed;
    f8 players =
        f8_clamp(servo->players_drive, -mass * f8_max(top + rate, F8_ZERO), mass * f8_max(top - rate, F8_ZERO));
    law.impulse += f8_keep(servo->shares_cap, players);
    law.drive = servo->drive + f8_keep(~servo->shares_cap, players);
    return law;
}

// rad/s: its natural frequency with that mass.
LANE_INLINE f8 servo_frequency(const servo_settings *servo, f8 mass) {
    return f8_sqrt(f8_min(servo->stiffness * f8_inverse_or_zero(mass), f8_splat(1e30f)));
}
