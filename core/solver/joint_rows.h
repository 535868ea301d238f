// Each type of joint as a set of rows: its Jacobian, and its errors.
#pragma once
#include "core/solver/joint_bundle.h"

// Its rate is linear . (v_a - v_b) + angular[0] . w_a - angular[1] . w_b.
typedef struct {
    w3 linear, angular[2];
    wf position;  // m or rad: the error of a locked row, and the value of any other
    wf curvature; // what is added to its rate, so that it aims at the end of the substep
} joint_row;

// First the locked rows, then the coordinate if there is one, and then a ball's swing.
typedef struct {
    joint_row rows[MOST_ROWS];
    int locked, count;
} row_set;

// What the rows of every type are made from.
typedef struct {
    wm3 frame_b;    // the joint's frame on b, in the world
    wquat relative; // a's frame, seen from b's
    w3 axis_a;
    w3 bend;   // axis_b x axis_a
    w3 arm[2]; // from each centre to where the joint acts
    w3 gap;
    w3 spin[2];
    w3 rate;              // of a's anchor, from b's point there
    w3 linear_curvature;  // the difference of the anchors' centripetal velocities
    w3 angular_curvature; // of two spins that don't commute: w_a x w_b h / 2
} joint_kinematics;

LANE_INLINE joint_row linear_row(const joint_kinematics *k, w3 direction) {
    return (joint_row){.linear = direction,
                       .angular = {w3_cross(k->arm[0], direction), w3_cross(k->arm[1], direction)},
                       .position = w3_dot(k->gap, direction),
                       .curvature = w3_dot(k->linear_curvature, direction)};
}

LANE_INLINE joint_row angular_row(w3 axis, wf angle, w3 curvature) {
    return (joint_row){
        .linear = W3_ZERO, .angular = {axis, axis}, .position = angle, .curvature = w3_dot(curvature, axis)};
}

LANE_INLINE w3 direction_or(w3 a, wf length, w3 fallback) {
    return w3_select(wf_less(wf_splat(1e-7f), length), w3_scale(a, 1 / length), fallback);
}

// The twist about x, with the whole turns that bring it nearest to `predicted`.
LANE_INLINE wf twist_near(wquat relative, wf predicted) {
    wf twist = 2 * wf_atan2(relative.x, relative.w);
    return twist + (2 * TUM_PI) * wf_round((predicted - twist) * (0.5f / TUM_PI));
}

// A small relative rotation as a rotation vector, the shorter way round.
LANE_INLINE w3 small_angles(wquat relative) {
    return w3_scale(w3_of(relative), wf_select(wf_less(relative.w, WF_ZERO), wf_splat(-2), wf_splat(2)));
}

// The three rows that hold the anchors together.
LANE_INLINE void lock_anchors(const joint_kinematics *k, joint_row rows[3]) {
    static const v3 AXES[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    UNROLLED for (int i = 0; i < 3; i++) rows[i] = linear_row(k, w3_splat(AXES[i]));
}

LANE_INLINE void ball_rows(const joint_kinematics *k, wf value, float h, row_set *set) {
    set->locked = 3;
    set->count = 5;
    lock_anchors(k, set->rows);
    w3 axis_b = k->frame_b.x;
    wf cosine = w3_dot(k->axis_a, axis_b);
    wf sine = w3_length(k->bend);
    // The twist's rate is the relative spin along (axis_a + axis_b) / (1 + cosine).
    w3 twist_axis = w3_scale(w3_add(k->axis_a, axis_b), 1 / wf_max(1 + cosine, wf_splat(0.05f)));
    set->rows[3] = angular_row(twist_axis, twist_near(k->relative, value), W3_ZERO);

    joint_row *swing = &set->rows[4];
    *swing = angular_row(direction_or(k->bend, sine, k->frame_b.y), wf_atan2(sine, cosine), k->angular_curvature);
    // Turning steadily, an axis that circles the cone would run out of it: angle'' = -(b.a'' + cos angle'^2) / sin.
    w3 spin = w3_sub(k->spin[0], k->spin[1]);
    wf opening = w3_dot(spin, swing->angular[0]);
    swing->curvature -=
        (w3_dot(axis_b, centripetal_velocity(spin, k->axis_a, h)) + (h / 2) * cosine * opening * opening) /
        wf_max(sine, wf_splat(0.05f));
}

LANE_INLINE void hinge_rows(const joint_kinematics *k, wf value, row_set *set) {
    set->locked = 5;
    set->count = 6;
    lock_anchors(k, set->rows);
    set->rows[3] = angular_row(k->frame_b.y, w3_dot(k->bend, k->frame_b.y), k->angular_curvature);
    set->rows[4] = angular_row(k->frame_b.z, w3_dot(k->bend, k->frame_b.z), k->angular_curvature);
    set->rows[5] = angular_row(k->frame_b.x, twist_near(k->relative, value), k->angular_curvature);
}

LANE_INLINE void slider_rows(joint_kinematics *k, float h, row_set *set) {
    set->locked = 5;
    set->count = 6;
    k->linear_curvature = w3_sub(k->linear_curvature, w3_times(w3_cross(k->spin[1], k->rate), h)); // Coriolis
    w3 angles = small_angles(k->relative);
    set->rows[0] = linear_row(k, k->frame_b.y);
    set->rows[1] = linear_row(k, k->frame_b.z);
    set->rows[2] = angular_row(k->frame_b.x, angles.x, k->angular_curvature);
    set->rows[3] = angular_row(k->frame_b.y, angles.y, k->angular_curvature);
    set->rows[4] = angular_row(k->frame_b.z, angles.z, k->angular_curvature);
    set->rows[5] = linear_row(k, k->frame_b.x);
}

LANE_INLINE void fixed_rows(const joint_kinematics *k, row_set *set) {
    set->locked = 6;
    set->count = 6;
    lock_anchors(k, set->rows);
    w3 angles = small_angles(k->relative);
    set->rows[3] = angular_row(k->frame_b.y, angles.y, k->angular_curvature);
    set->rows[4] = angular_row(k->frame_b.z, angles.z, k->angular_curvature);
    set->rows[5] = angular_row(k->frame_b.x, angles.x, k->angular_curvature);
}

// A single row's K swings with its arms, by about (h spin x arm)^2 mass / inertia of itself in a substep. Where that is
// large, as when a rope whips a small body round, the spins predict nothing, and aiming by them adds energy. This falls
// from 1 to 0 there.
LANE_INLINE wf trust_in_curvature(const joint_bodies *s, float h) {
    wf leverage = WF_ZERO;
    UNROLLED for (int side = 0; side < 2; side++) {
        wsym inverse = s->mobility[side].inverse_inertia;
        leverage += w3_length2(w3_cross(w3_of(s->v.angular[side]), s->arm[side])) *
                    w3_largest((w3){inverse.xx, inverse.yy, inverse.zz});
    }
    wf mass = wf_inverse_or_zero(w3_largest(w3_add(s->mobility[0].inverse_mass, s->mobility[1].inverse_mass)));
    wf doubt = leverage * mass * (h * h / TUNING.large_leverage);
    return 1 / (1 + doubt * doubt);
}

// Anchors that move across the line between them at u part at u^2 / length, which is the row's own curvature. The
// second term of the divisor keeps that finite at no length.
LANE_INLINE void distance_rows(joint_kinematics *k, wf trust, float h, row_set *set) {
    set->locked = 0;
    set->count = 1;
    k->linear_curvature = w3_scale(k->linear_curvature, trust);
    wf length = w3_length(k->gap);
    joint_row *row = &set->rows[0];
    *row = linear_row(k, direction_or(k->gap, length, k->frame_b.x));
    wf along = w3_dot(k->rate, row->linear);
    wf across2 = wf_max(w3_length2(k->rate) - along * along, WF_ZERO);
    row->curvature += trust * (h / 2) * across2 * wf_inverse_or_zero(length + wf_sqrt(across2) * (h / 8));
}

// `type` is a constant, so what it doesn't use is never worked out.
LANE_INLINE void build_rows(const joint_bundle *j, const joint_bodies *s, float h, tum_joint_type type, row_set *set) {
    wquat frame_a = wquat_mul(s->rotation[0], j->frame[0]);
    wquat frame_b = wquat_mul(s->rotation[1], j->frame[1]);
    joint_kinematics k;
    k.frame_b = wm3_from_quat(frame_b);
    k.relative = wquat_mul(wquat_conjugate(frame_b), frame_a);
    k.axis_a = wm3_from_quat(frame_a).x;
    k.bend = w3_cross(k.frame_b.x, k.axis_a);
    k.gap = s->gap;
    k.spin[0] = w3_of(s->v.angular[0]);
    k.spin[1] = w3_of(s->v.angular[1]);
    // What slides acts on b wherever a's anchor has got to.
    k.arm[0] = s->arm[0];
    k.arm[1] = tum_joint_kinds[type].coordinate == TUM_OFFSET_COORDINATE ? w3_add(s->arm[1], s->gap) : s->arm[1];
    k.rate = relative_velocity(&s->v, k.arm[0], k.arm[1]);
    k.linear_curvature =
        w3_sub(centripetal_velocity(k.spin[0], k.arm[0], h), centripetal_velocity(k.spin[1], k.arm[1], h));
    wf spin_trust = wf_min(trust_in_spin(k.spin[0], h), trust_in_spin(k.spin[1], h));
    k.angular_curvature = w3_scale(w3_cross(k.spin[0], k.spin[1]), (h / 2) * spin_trust);

    switch (type) {
    case TUM_BALL: ball_rows(&k, j->value, h, set); break;
    case TUM_HINGE: hinge_rows(&k, j->value, set); break;
    case TUM_SLIDER: slider_rows(&k, h, set); break;
    case TUM_FIXED: fixed_rows(&k, set); break;
    case TUM_DISTANCE: distance_rows(&k, trust_in_curvature(s, h), h, set); break;
    case TUM_JOINT_TYPES: __builtin_unreachable();
    }
}
