// Ball joints with no limit, motor or spring: the joints of chains, ropes and nets, which come in the largest numbers.
// Their three rows are the world's axes, so the impulse is one vector:
//     impulse' = (impulse - K^-1 (relative velocity of the anchors + bias)) / (1 + softness).
//
// As with contacts, a joint's bits don't depend on which others share its bundle, so that may have any width.
#include "core/solver/joint_bundle.h"

// The curvature of the anchors' paths, and the correction of their gap. It must see the spins before the last
// substep's impulse is moved onto the new arms, which jolts a small body on a long one.
LANE_INLINE w3 bias_of(const joint_bodies *s, const tum_step_context *step) {
    w3 curvature = w3_sub(centripetal_velocity(w3_of(s->v.angular[0]), s->arm[0], step->h),
                          centripetal_velocity(w3_of(s->v.angular[1]), s->arm[1], step->h));
    return w3_add(curvature, (w3){bias_for(s->gap.x, step), bias_for(s->gap.y, step), bias_for(s->gap.z, step)});
}

LANE_INLINE w3 velocity_error(const joint_bodies *s, w3 bias) {
    return w3_add(relative_velocity(&s->v, s->arm[0], s->arm[1]), bias);
}

LANE_INLINE void end_substep(joint_bundle *j, const joint_bodies *s, w3 bias, const tum_step_context *step, bool last) {
    scatter_velocities(&j->header, &s->v);
    j->total_impulse = w3_add(j->total_impulse, j->impulse);
    if (!last) return;
    wf yielding = w3_length(velocity_error(s, bias));
    wf gap = w3_length(s->gap);
    wf size = joint_size(j);
    j->last_gap = gap / (TUNING.joint_gap * size);
    report_error(&j->header, error_to_act_on(j, error_of_gap(gap, yielding, size, step), size, step));
}

static void warm_start(joint_bundle *j) {
    joint_bodies s;
    gather_joint_bodies(j, &s);
    j->first_gap = w3_length(s.gap) / (TUNING.joint_gap * joint_size(j));
    j->header.isotropic = are_isotropic(s.mobility);
    j->angular[0] = w3_cross(s.arm[0], j->impulse);
    j->angular[1] = w3_cross(s.arm[1], j->impulse);
    apply_impulse(&s.v, s.mobility, j->impulse, j->angular[0], j->angular[1]);
    scatter_velocities(&j->header, &s.v);
}

// ---- Any bodies

// Adds [r]^T m [r] to the lower triangle, where [r] is the matrix of the cross product with the arm and m the inverse
// inertia: what an impulse does to the anchor's velocity by turning the body.
LANE_INLINE void add_angular_k(wf k[MOST_ROWS][MOST_ROWS], wsym m, w3 r) {
    w3 x = {m.xy * r.z - m.xz * r.y, m.yy * r.z - m.yz * r.y, m.yz * r.z - m.zz * r.y};
    w3 y = {m.xz * r.x - m.xx * r.z, m.yz * r.x - m.xy * r.z, m.zz * r.x - m.xz * r.z};
    wf z_x = m.xx * r.y - m.xy * r.x;
    wf z_y = m.xy * r.y - m.yy * r.x;
    k[0][0] += x.y * r.z - x.z * r.y;
    k[1][0] += x.z * r.x - x.x * r.z;
    k[2][0] += x.x * r.y - x.y * r.x;
    k[1][1] += y.z * r.x - y.x * r.z;
    k[2][1] += y.x * r.y - y.y * r.x;
    k[2][2] += z_x * r.y - z_y * r.x;
}

// -K^-1 error.
LANE_INLINE w3 impulse_against(w3 error, const joint_bodies *s) {
    w3 inverse_mass = w3_add(s->mobility[0].inverse_mass, s->mobility[1].inverse_mass);
    wf k[MOST_ROWS][MOST_ROWS];
    wf errors[MOST_ROWS];
    wf changes[MOST_ROWS];
    errors[0] = error.x;
    errors[1] = error.y;
    errors[2] = error.z;
    k[0][0] = inverse_mass.x;
    k[1][1] = inverse_mass.y;
    k[2][2] = inverse_mass.z;
    k[1][0] = WF_ZERO;
    k[2][0] = WF_ZERO;
    k[2][1] = WF_ZERO;
    UNROLLED for (int side = 0; side < 2; side++) add_angular_k(k, s->mobility[side].inverse_inertia, s->arm[side]);
    eliminate(k, errors, 3, 3);
    back_substitute(k, errors, changes, 3, 3);
    return (w3){changes[0], changes[1], changes[2]};
}

LANE_INLINE void apply_at_anchors(joint_bundle *j, joint_bodies *s, w3 impulse) {
    replace_impulse(j, s, impulse, w3_cross(s->arm[0], impulse), w3_cross(s->arm[1], impulse));
}

// ---- Isotropic bodies

// With inverse inertias a and b and arms r and s, K is d (1 - (a/d) r r^T - (b/d) s s^T), where d is the inverse masses
// plus a r.r + b s.s. Woodbury's identity inverts that through a 2 by 2 system, and none of this waits for the
// velocities as elimination would.
typedef struct {
    wf inverse_d, rr, rs, ss; // K^-1 = (1 + rr r r^T + rs (r s^T + s r^T) + ss s s^T) / d
} isotropic_mass;

LANE_INLINE isotropic_mass isotropic_mass_of(const joint_bundle *j, const joint_bodies *s) {
    wf linear = s->v.linear[0].w + s->v.linear[1].w;
    wf a = s->v.angular[0].w;
    wf b = s->v.angular[1].w;
    wf turn_a = a * w3_length2(j->arm[0]);
    wf turn_b = b * w3_length2(j->arm[1]);
    wf along = w3_dot(s->arm[0], s->arm[1]);
    wf inverse_d = wf_inverse_or_zero(linear + turn_a + turn_b);

    // From here on all are divided by d, so linear + turn_a + turn_b = 1.
    linear = wf_max(linear * inverse_d, wf_splat(JOINT_LEAST_PIVOT));
    a *= inverse_d;
    b *= inverse_d;
    turn_a *= inverse_d;
    turn_b *= inverse_d;
    wf a_along = a * along;
    wf inverse_determinant = 1 / (linear + wf_max(turn_a * turn_b - a_along * (b * along), WF_ZERO));
    return (isotropic_mass){.inverse_d = inverse_d,
                            .rr = a * inverse_determinant * (linear + turn_a),
                            .rs = a_along * b * inverse_determinant,
                            .ss = b * inverse_determinant * (linear + turn_b)};
}

// K^-1 change.
LANE_INLINE w3 isotropic_impulse_for(w3 change, const joint_bodies *s, isotropic_mass mass) {
    wf along_a = w3_dot(s->arm[0], change);
    wf along_b = w3_dot(s->arm[1], change);
    w3 more = w3_add_scaled(w3_scale(s->arm[0], mass.rr * along_a + mass.rs * along_b), s->arm[1],
                            mass.rs * along_a + mass.ss * along_b);
    return w3_scale(w3_add(change, more), mass.inverse_d);
}

// The angular half of apply_at_anchors.
LANE_INLINE void turn_by_anchors(joint_bundle *j, joint_bodies *s, w3 impulse) {
    w3 on_a = w3_cross(s->arm[0], impulse);
    w3 on_b = w3_cross(s->arm[1], impulse);
    s->v.angular[0] = plus(s->v.angular[0], w3_scale(w3_sub(on_a, j->angular[0]), s->v.angular[0].w));
    s->v.angular[1] = minus(s->v.angular[1], w3_scale(w3_sub(on_b, j->angular[1]), s->v.angular[1].w));
    j->angular[0] = on_a;
    j->angular[1] = on_b;
}

// ---- A pass

static void solve_any(joint_bundle *j, const tum_step_context *step, bool last) {
    joint_bodies s;
    gather_joint_bodies(j, &s);
    w3 bias = bias_of(&s, step);
    apply_at_anchors(j, &s, j->impulse); // the same impulse, on the arms as they are now
    wmask is_strained = may_be_overloaded(j, &s, step->h);
    wf share = wf_splat(1);
    if (wmask_bits(is_strained)) share = wf_select(is_strained, bearable_share(j, &s, step), share);
    w3 error = velocity_error(&s, bias);
    w3 change = impulse_against(error, &s);
    wmask is_isotropic = ~wf_positive(s.mobility[0].anisotropic + s.mobility[1].anisotropic);
    if (wmask_bits(is_isotropic) & ((1u << j->header.count) - 1))
        change = w3_select(is_isotropic, w3_neg(isotropic_impulse_for(error, &s, isotropic_mass_of(j, &s))), change);
    apply_at_anchors(j, &s, w3_scale(w3_add(j->impulse, change), share / (1 + step->softness)));
    end_substep(j, &s, bias, step, last);
}

// The same in fewer steps, if every body is isotropic.
static void solve_isotropic(joint_bundle *j, const tum_step_context *step, bool last) {
    joint_bodies s;
    s.v = gather_velocities(&j->header);
    if (__builtin_expect(wmask_bits(may_be_overloaded(j, &s, step->h)), 0)) {
        solve_any(j, step, last);
        return;
    }
    gather_anchors(j, &s);
    isotropic_mass mass = isotropic_mass_of(j, &s);
    w3 bias = bias_of(&s, step);
    turn_by_anchors(j, &s, j->impulse); // the same impulse, on the arms as they are now
    w3 rigid = w3_sub(j->impulse, isotropic_impulse_for(velocity_error(&s, bias), &s, mass));
    w3 impulse = w3_times(rigid, 1 / (1 + step->softness));

    w3 change = w3_sub(impulse, j->impulse);
    s.v.linear[0] = plus(s.v.linear[0], w3_scale(change, s.v.linear[0].w));
    s.v.linear[1] = minus(s.v.linear[1], w3_scale(change, s.v.linear[1].w));
    turn_by_anchors(j, &s, impulse);
    j->impulse = impulse;
    end_substep(j, &s, bias, step, last);
}

void TUM_LANES(tum_load_plain_balls)(const struct tum_body_store *const *stores, joint_bundle *j,
                                     const tum_step_context *step) {
    load_anchors(stores, j);
    j->impulse = w3_times(w3_of(wf_gather(j->header.items, JOINT(forces))), step->h);
    j->total_impulse = W3_ZERO;
}

// Adding zero turns a minus zero into zero.
void TUM_LANES(tum_store_plain_balls)(const joint_bundle *j, const tum_step_context *step) {
    w3 mean = w3_add(w3_times(j->total_impulse, 1 / step->dt), W3_ZERO);
    w3 last = w3_add(w3_times(j->impulse, step->inverse_h), W3_ZERO);
    for (uint32_t lane = 0; lane < j->header.count; lane++) {
        tum_joint *joint = j->header.items[lane];
        joint->force = w3_lane(&mean, lane);
        joint->forces[0] = last.x[lane];
        joint->forces[1] = last.y[lane];
        joint->forces[2] = last.z[lane];
    }
    clear_diverged(j, WF_ZERO, step->h);
}

float TUM_LANES(tum_solve_plain_balls)(const struct tum_body_store *store, joint_bundle *j,
                                       const tum_step_context *step, tum_pass pass) {
    assert(j->header.lanes == LANES);
    if (pass.kind == TUM_PREPARE) {
        const struct tum_body_store *stores[LANES];
        for (int lane = 0; lane < LANES; lane++) stores[lane] = store;
        TUM_LANES(tum_load_plain_balls)(stores, j, step);
        warm_start(j);
    } else if (pass.kind == TUM_RELAX) {
        TUM_LANES(tum_store_plain_balls)(j, step);
    } else if (j->header.isotropic) {
        solve_isotropic(j, step, pass.last);
    } else {
        solve_any(j, step, pass.last);
    }
    return pass.last ? widest_opening(j, step->dt) : 0;
}
