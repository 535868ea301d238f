#include "core/solver/contact_drift.h"

#include "core/bodies/body_store.h"

// A cylinder touches at the lowest point of its rim or side, which is at -radius u from its axis a. Here u is the unit
// vector along p = n - (n . a) a, so u' = (p' - (u . p') u) / |p|. As it comes to lie on its cap that point races round
// the rim, and then is not followed.
static v3 rim_drift(float radius, v3 axis, v3 axis_rate, v3 normal, float dt) {
    float along = v3_dot(normal, axis);
    v3 across = v3_add_scaled(normal, axis, -along);
    v3 rate = v3_add_scaled(v3_scale(axis, -v3_dot(normal, axis_rate)), axis_rate, -along);
    float length = v3_length(across);
    if (!(v3_length(rate) * dt < TUNING.most_followed_turn * length)) return v3_splat(0);
    v3 unit = v3_scale(across, 1 / length);
    return v3_scale(v3_add_scaled(rate, unit, -v3_dot(unit, rate)), -radius / length);
}

v3 tum_arm_drift(const tum_body_store *store, const tum_solver_body *body, v3 spin, v3 arm, v3 normal, float dt,
                 bool *is_edged) {
    const tum_body_properties *props = tum_body_in_slot(store, body->slot)->props;
    const tum_shape *shape = props->shape;
    *is_edged = shape->type != TUM_CAPSULE;
    switch (shape->type) {
    case TUM_SPHERE:
    case TUM_CAPSULE: return v3_cross(spin, v3_add_scaled(arm, normal, shape->radius)); // the core's point is carried
    case TUM_CYLINDER: {
        quat frame = quat_mul(body->rotation, quat_conjugate(props->principal));
        v3 axis = quat_rotate(frame, (v3){0, 1, 0});
        v3 origin = v3_neg(quat_rotate(frame, props->center));
        v3 on_axis = v3_add_scaled(origin, axis, v3_dot(v3_sub(arm, origin), axis));
        return v3_add(v3_cross(spin, on_axis), rim_drift(shape->radius, axis, v3_cross(spin, axis), normal, dt));
    }
    case TUM_COMPOUND: return v3_splat(0); // its part may be round, and a rolling wheel's arm must not be carried
    default: return v3_cross(spin, arm);
    }
}
