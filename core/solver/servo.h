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
    wf impulse, damping, most, drive;
} servo_law;

// `mass` is that along the coordinate with only the joint's two bodies on it, which is the least that it can meet.
// `load` is an impulse greater than any that its island's weight and forces could ask of it.
LANE_INLINE servo_law servo_law_of(const joint_bundle *j, wf value, wf rate, wf mass, wf load,
                                   const tum_step_context *step) {
    const servo_settings *servo = &j->servo;
    wf stiffness = servo->stiffness * (step->h * step->h); // as a mass
    wf phase = wf_min(j->spring_rate * step->h, wf_splat(TUNING.most_spring_phase));
    wf servo_phase = wf_min(wf_sqrt(stiffness * wf_inverse_or_zero(mass)), wf_splat(1));
    wf closing = spring_stretch(j, value, rate, (phase + servo_phase) * step->inverse_h) * -step->inverse_h;
    wf implicit = wf_max(stiffness - mass * (TUNING.explicit_servo_phase * TUNING.explicit_servo_phase), WF_ZERO);
    servo_law law = {.damping = mass * 2 * j->spring_damping_ratio * phase + servo->damping * step->h + implicit,
                     .most = servo->most_impulse};
    // A very stiff one would reach a far target within a substep, however short that was made.
    wf most_pull = (mass + law.damping) * (TUNING.servo_travel / step->dt) + load;
    law.impulse = mass * phase * phase * closing + wf_clamp(stiffness * closing, -most_pull, most_pull);

    wf top = servo->players_top_speed;
    wf players =
        wf_clamp(servo->players_drive, -mass * wf_max(top + rate, WF_ZERO), mass * wf_max(top - rate, WF_ZERO));
    law.impulse += wf_keep(servo->shares_cap, players);
    law.drive = servo->drive + wf_keep(~servo->shares_cap, players);
    return law;
}

// rad/s: its natural frequency with that mass.
LANE_INLINE wf servo_frequency(const servo_settings *servo, wf mass) {
    return wf_sqrt(wf_min(servo->stiffness * wf_inverse_or_zero(mass), wf_splat(1e30f)));
}
