// Ball joints with no limit, motor or spring: the joints of chains, ropes and nets, which come in the largest numbers.
#include "core/dynamics/solver/joint_bundle.h"

// What the anchors' parting needs beside their velocities: the bend of their paths, and the mending of their gap.
// It must see the spins before last substep's impulse is moved onto the new arms, which jolts a small body on a long
// one.
LANE_INLINE w3 bias_of(const stance *s, const tum_pace *pace) {
    w3 swerving =
        w3_sub(swerve(w3_of(s->v.angular[0]), s->arm[0], pace->h), swerve(w3_of(s->v.angular[1]), s->arm[1], pace->h));
    return w3_add(swerving, (w3){pull(s->gap.x, pace), pull(s->gap.y, pace), pull(s->gap.z, pace)});
}

LANE_INLINE w3 error_of(const stance *s, w3 bias) {
    return w3_add(relative_velocity(&s->v, s->arm[0], s->arm[1]), bias);
}

// ---- Any bodies

// Adds [arm]^T inverse_inertia [arm], the anchor's response to an impulse through turning.
LANE_INLINE void add_turning_response(f8 k[MOST_ROWS][MOST_ROWS], wsym m, w3 r) {
    w3 x = {m.xy * r.z - m.xz * r.y, m.yy * r.z - m.yz * r.y, m.yz * r.z - m.zz * r.y};
    w3 y = {m.xz * r.x - m.xx * r.z, m.yz * r.x - m.xy * r.z, m.zz * r.x - m.xz * r.z};
    f8 z_x = m.xx * r.y - m.xy * r.x, z_y = m.xy * r.y - m.yy * r.x;
    k[0][0] += x.y * r.z - x.z * r.y, k[1][0] += x.z * r.x - x.x * r.z, k[2][0] += x.x * r.y - x.y * r.x;
    k[1][1] += y.z * r.x - y.x * r.z, k[2][1] += y.x * r.y - y.y * r.x, k[2][2] += z_x * r.y - z_y * r.x;
}

LANE_INLINE w3 impulse_against(w3 error, const stance *s) {
    w3 inverse_mass = w3_add(s->mobility[0].inverse_mass, s->mobility[1].inverse_mass);
    f8 k[MOST_ROWS][MOST_ROWS], changes[MOST_ROWS], errors[MOST_ROWS];
    errors[0] = error.x, errors[1] = error.y, errors[2] = error.z;
    k[0][0] = inverse_mass.x, k[1][1] = inverse_mass.y, k[2][2] = inverse_mass.z;
    k[1][0] = k[2][0] = k[2][1] = F8_ZERO;
    UNROLLED for (int side = 0; side < 2; side++)
        add_turning_response(k, s->mobility[side].inverse_inertia, s->arm[side]);
    eliminate(k, errors, 3, 3);
    substitute(k, errors, changes, 3, 3);
    return (w3){changes[0], changes[1], changes[2]};
}

LANE_INLINE void hold_anchors(joint_bundle *j, stance *s, w3 impulse) {
    hold_with(j, s, impulse, w3_cross(s->arm[0], impulse), w3_cross(s->arm[1], impulse));
}

void TUM_LANES(tum_warm_start_balls)(joint_bundle *j) {
    stance s;
    take_stance(j, &s);
    j->ends.round = are_round(s.mobility);
    j->angular[0] = w3_cross(s.arm[0], j->impulse), j->angular[1] = w3_cross(s.arm[1], j->impulse);
    push_apart(&s.v, s.mobility, j->impulse, j->angular[0], j->angular[1]);
    scatter_velocities(&j->ends, &s.v);
}

LANE_INLINE void end_substep(joint_bundle *j, const stance *s, const tum_pace *pace, bool last) {
    scatter_velocities(&j->ends, &s->v);
    j->total_impulse = w3_add(j->total_impulse, j->impulse);
    if (last) report_strain(&j->ends, strain_of_gap(w3_length(s->gap), joint_size(j), pace));
}

static void solve_uneven(joint_bundle *j, const tum_pace *pace, bool last) {
    stance s;
    take_stance(j, &s);
    w3 bias = bias_of(&s, pace);
    hold_anchors(j, &s, j->impulse);
    f8 kept = is_overloaded(j, &s, pace->h) ? bearable_share(j, &s, pace) : f8_splat(1);
    hold_anchors(j, &s, w3_scale(w3_add(j->impulse, impulse_against(error_of(&s, bias), &s)), kept / (1 + pace->leak)));
    end_substep(j, &s, pace, last);
}

// ---- Round bodies

// With inverse inertias a and b and arms r and s, the response is d (1 - (a/d) r r^T - (b/d) s s^T), where d is the
// inverse masses plus a r.r + b s.s. Woodbury's identity inverts that through a 2 by 2 system, and none of this waits
// for the velocities as elimination would.
typedef struct {
    f8 inverse_d, rr, rs, ss; // the inverse is (1 + rr r r^T + rs (r s^T + s r^T) + ss s s^T) / d
} round_mass;

LANE_INLINE round_mass round_mass_of(const joint_bundle *j, const stance *s) {
    f8 linear = s->v.linear[0].w + s->v.linear[1].w, a = s->v.angular[0].w, b = s->v.angular[1].w;
    f8 turn_a = a * w3_length2(j->arm[0]), turn_b = b * w3_length2(j->arm[1]), along = w3_dot(s->arm[0], s->arm[1]);
    f8 inverse_d = f8_inverse_or_zero(linear + turn_a + turn_b);
    linear = f8_max(linear * inverse_d, f8_splat(LEAST_PIVOT));
    a *= inverse_d, b *= inverse_d, turn_a *= inverse_d, turn_b *= inverse_d;
    f8 a_along = a * along, inverse = 1 / (linear + f8_max(turn_a * turn_b - a_along * (b * along), F8_ZERO));
    a *= inverse;
    return (round_mass){inverse_d, a * (linear + turn_a), a_along * b * inverse, b * inverse * (linear + turn_b)};
}

LANE_INLINE w3 round_impulse_for(w3 change, const stance *s, round_mass mass) {
    f8 along_a = w3_dot(s->arm[0], change), along_b = w3_dot(s->arm[1], change);
    w3 more = w3_add_scaled(w3_scale(s->arm[0], mass.rr * along_a + mass.rs * along_b), s->arm[1],
                            mass.rs * along_a + mass.ss * along_b);
    return w3_scale(w3_add(change, more), mass.inverse_d);
}

LANE_INLINE void turn_by_anchors(joint_bundle *j, stance *s, w3 impulse) {
    w3 on_a = w3_cross(s->arm[0], impulse), on_b = w3_cross(s->arm[1], impulse);
    s->v.angular[0] = plus(s->v.angular[0], w3_scale(w3_sub(on_a, j->angular[0]), s->v.angular[0].w));
    s->v.angular[1] = minus(s->v.angular[1], w3_scale(w3_sub(on_b, j->angular[1]), s->v.angular[1].w));
    j->angular[0] = on_a, j->angular[1] = on_b;
}

static void solve_round(joint_bundle *j, const tum_pace *pace, bool last) {
    stance s;
    s.v = gather_velocities(&j->ends);
    if (is_overloaded(j, &s, pace->h)) {
        solve_uneven(j, pace, last);
        return;
    }
    place_anchors(j, &s);
    round_mass mass = round_mass_of(j, &s);
    w3 bias = bias_of(&s, pace);
    turn_by_anchors(j, &s, j->impulse);
    w3 impulse = w3_times(w3_sub(j->impulse, round_impulse_for(error_of(&s, bias), &s, mass)), 1 / (1 + pace->leak));
    w3 change = w3_sub(impulse, j->impulse);
    s.v.linear[0] = plus(s.v.linear[0], w3_scale(change, s.v.linear[0].w));
    s.v.linear[1] = minus(s.v.linear[1], w3_scale(change, s.v.linear[1].w));
    turn_by_anchors(j, &s, impulse);
    j->impulse = impulse;
    end_substep(j, &s, pace, last);
}

void TUM_LANES(tum_solve_balls)(joint_bundle *j, const tum_pace *pace, bool last) {
    (j->ends.round ? solve_round : solve_uneven)(j, pace, last);
}
