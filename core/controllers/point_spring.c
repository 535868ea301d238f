// The spring is stated as the acceleration of its point, so that it feels the same on any body, at any point. It is
// critically damped, and carries the body's weight.
#include "core/controllers/point_spring.h"

#include "core/bodies/motion.h"

#define SWING_DAMPING 3.0 // per second: without it, a body would swing about the point for ever

// x'' = w^2 s - 2 w v for a stretch s. Taking s and v at the end of the tick (implicit Euler) is stable at any w:
//     a = w^2 (s - (v + a dt) dt) - 2 w (v + a dt)
static dv3 wanted_acceleration(const tum_point_spring *spring, dv3 point, dv3 velocity, double dt) {
    double w = 2 * TUM_PI * (double)spring->hertz;
    dv3 stretch = dv3_clamp_length(dv3_sub(spring->target, point), spring->max_stretch);
    dv3 pull = dv3_sub(dv3_scale(stretch, w * w), dv3_scale(velocity, w * (2 + w * dt)));
    return dv3_scale(pull, 1 / ((1 + w * dt) * (1 + w * dt)));
}

// The acceleration that a torque gives the point.
static dv3 turning_response(const m3 *inverse_inertia, dv3 arm, dv3 torque) {
    dv3 turning = {dv3_dot(dv3_from(inverse_inertia->x), torque), dv3_dot(dv3_from(inverse_inertia->y), torque),
                   dv3_dot(dv3_from(inverse_inertia->z), torque)};
    return dv3_cross(turning, arm);
}

// A force F at the point accelerates it by K F = F / m + (I^-1 (r x F)) x r. This solves for F by Cramer's rule.
static dv3 force_for(dv3 acceleration, double mass, const m3 *inverse_inertia, dv3 arm) {
    dv3 k[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    for (int i = 0; i < 3; i++)
        k[i] = dv3_add(dv3_scale(k[i], 1 / mass), turning_response(inverse_inertia, arm, dv3_cross(arm, k[i])));
    double determinant = dv3_dot(k[0], dv3_cross(k[1], k[2]));
    if (!(determinant > 0)) return (dv3){0}; // rounding, for a point that is vastly farther off than the body's size
    return (dv3){dv3_dot(acceleration, dv3_cross(k[1], k[2])) / determinant,
                 dv3_dot(acceleration, dv3_cross(k[2], k[0])) / determinant,
                 dv3_dot(acceleration, dv3_cross(k[0], k[1])) / determinant};
}

void tum_point_spring_wrench(const tum_point_spring *spring, const tum_body_properties *props,
                             const tum_rigid_state *now, v3 arm, const tum_tick *tick, v3 *force, v3 *torque) {
    dv3 r = dv3_from(arm);
    v3 spin = tum_spin_of(props, now);
    dv3 swing = dv3_cross(dv3_from(spin), r);
    m3 inverse_inertia = tum_world_inverse_inertia(props, now->rotation);

    // Against the angular momentum about the point, were that held still: I w + m r x (w x r).
    dv3 own = dv3_from(quat_rotate(now->rotation, v3_mul(props->moments, quat_unrotate(now->rotation, spin))));
    dv3 momentum = dv3_add(own, dv3_scale(dv3_cross(r, swing), props->mass));
    dv3 braking = dv3_clamp_length(dv3_scale(momentum, -SWING_DAMPING / (1 + SWING_DAMPING * tick->dt)), TUM_MAX_FORCE);

    // The force makes up for what gravity and that torque do to the point.
    dv3 wanted = wanted_acceleration(spring, dv3_add(now->center, r), dv3_offset(swing, now->velocity), tick->dt);
    v3 gravity = v3_scale(v3_mul(tick->settings.gravity, tum_free_axes(props->lock)), props->def.gravity_scale);
    dv3 lacking = dv3_sub(wanted, dv3_offset(turning_response(&inverse_inertia, r, braking), gravity));
    *force = v3_from(dv3_clamp_length(force_for(lacking, props->mass, &inverse_inertia, r), TUM_MAX_FORCE));
    *torque = v3_from(braking);
}
