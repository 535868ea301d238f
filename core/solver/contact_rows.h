// One Gauss-Seidel visit to a bundle of contacts: each of its rows in turn, in the six freedoms of contact_bundle.h.
// Substeps and relaxing share this, and differ only in what they put in the `visit`.
#pragma once
#include "core/solver/contact_bundle.h"

enum { MOST_SWEEPS = 24 }; // over a patch's points, in one go

typedef struct {
    wf rates[FREEDOMS];    // m/s and rad/s; each is brought up to date before a row reads it
    wf impulses[FREEDOMS]; // the sum of the rows' changes, which the bodies have yet to get

    // What each point's row is to meet: rate + bias + compliance * impulse = 0, with impulse >= least_impulse.
    wf bias[TUM_MANIFOLD_POINTS], compliance[TUM_MANIFOLD_POINTS], least_impulse[TUM_MANIFOLD_POINTS];
    wf mass[TUM_MANIFOLD_POINTS]; // 1 / (K + compliance)

    wf friction_bias[3]; // m/s along each tangent, and rad/s of twist: bias_rate * (displacement - anchor)
    wf friction_scale;   // 1 / (1 + softness), or 1 for rigid friction
    // Points that were always swept in one order would have an unsymmetric stiffness, which feeds a stack's swaying as
    // the wind does a flag's. So every other substep takes them backwards.
    bool is_backwards;
} visit;

// Solves one point's row in some lanes, and gives the change of its impulse.
LANE_INLINE wf solve_point(contact_bundle *c, visit *s, int i, bool patch, wmask lanes) {
    point_row *row = point_at(c, i);
    wf rate = at_point(c, s->rates, i, patch);
    wf soft = -s->mass[i] * (rate + (s->bias[i] + s->compliance[i] * row->impulse));
    // A soft row leaves softness / (1 + softness) of an impact's speed, which could carry a fast body right through.
    // So the point also has a rigid limit, rate + bias >= -max_push_speed, and takes the greater of the two impulses.
    wf rigid = -row->mass * (rate + (s->bias[i] + c->max_push_speed));
    wf change = wf_keep(lanes, wf_max(soft, wf_max(rigid, s->least_impulse[i] - row->impulse)));
    row->impulse += change;

    // The rates of the tangents and the twist are brought up to date in solve_rows, once for all the points.
    s->impulses[NORMAL] += change;
    s->rates[NORMAL] += (patch ? in_patch(c, i)->response[0] : K(NORMAL, NORMAL)) * change;
    if (!patch) return change;
    const patch_point *point = in_patch(c, i);
    s->rates[TILT_1] += point->response[1] * change;
    s->rates[TILT_2] += point->response[2] * change;
    s->impulses[TILT_1] += point->lever[0] * change;
    s->impulses[TILT_2] += point->lever[1] * change;
    return change;
}

// `change` is the sum of the sizes of the last changes of impulse, which K(NORMAL, NORMAL) makes a speed.
LANE_INLINE wmask is_unconverged(contact_bundle *c, wf change) {
    return wf_less(c->tolerance, change * K(NORMAL, NORMAL)) & ~one_point_lanes(c);
}

// A patch under a steady load is right after one sweep over its points. After an impact they are swept again, in these
// `lanes`, until each has converged.
LANE_INLINE void converge_points(contact_bundle *c, visit *s, wmask lanes, int points) {
    for (int sweep = 0; sweep < MOST_SWEEPS && wmask_bits(lanes); sweep++) {
        wf change = WF_ZERO;
        UNROLLED for (int i = points - 1; i >= 0; i--) change += wf_abs(solve_point(c, s, i, true, lanes));
        lanes = is_unconverged(c, change);
    }
}

// The factor that brings a vector of squared length `length2` within `limit`.
LANE_INLINE wf scale_to_within(wf length2, wf limit) {
    return wf_select(wf_less(limit * limit, length2), limit / wf_sqrt(length2), wf_splat(1));
}

// Rolling resistance: stops both tilts, with an angular impulse of at most rolling_arm * load. `load` is the sum of the
// points' normal impulses, in N s.
LANE_INLINE void solve_rolling(contact_bundle *c, visit *s, wf load) {
    wf wanted_1 = c->rolling_impulse[0] - c->rolling_mass * s->rates[TILT_1];
    wf wanted_2 = c->rolling_impulse[1] - c->rolling_mass * s->rates[TILT_2];
    wf scale = scale_to_within(wanted_1 * wanted_1 + wanted_2 * wanted_2, c->rolling_arm * load);
    wf change_1 = wanted_1 * scale - c->rolling_impulse[0];
    wf change_2 = wanted_2 * scale - c->rolling_impulse[1];
    c->rolling_impulse[0] += change_1;
    c->rolling_impulse[1] += change_2;

    s->impulses[TILT_1] += change_1;
    s->impulses[TILT_2] += change_2;
    s->rates[NORMAL] += K(NORMAL, TILT_1) * change_1 + K(NORMAL, TILT_2) * change_2;
    s->rates[TILT_1] += K(TILT_1, TILT_1) * change_1 + K(TILT_1, TILT_2) * change_2;
    s->rates[TILT_2] += K(TILT_2, TILT_1) * change_1 + K(TILT_2, TILT_2) * change_2;
}

LANE_INLINE wf speed2_of(wf along_1, wf along_2, wf twist, wf to_speed, bool patch) {
    w3 speed = w3_scale((w3){along_1, along_2, twist}, to_speed);
    return patch ? w3_length2(speed) : speed.x * speed.x + speed.y * speed.y;
}

// Coulomb friction. Sliding and twisting share one limit, which is taken as an ellipsoid (Goyal, Ruina and
// Papadopoulos, 1991; Howe and Cutkosky, 1996). With l the tangential impulse, t the angular one, and r the
// `twist_arm`,
//     |l|^2 + (t / r)^2 <= limit^2.
// First it tries to stick, by solving both tangents and the twist as one block, l' = (l - K^-1 (rate + bias)) / (1 +
// softness). Taken in turn, they would have an unsymmetric stiffness, and a heavy load on a light body would flutter.
// If that is outside the limit it slides: (l, t / r) takes a step against (rate, twist_weight r twist rate), and is
// scaled down to the limit. One scalar mass for that step makes friction converge to the direction opposite the motion;
// K^-1 would skew it wherever the masses differ. Returns the lanes that slide.
LANE_INLINE wmask solve_friction(contact_bundle *c, visit *s, wf limit, wf twist_arm, bool patch) {
    wf rate_1 = s->rates[TANGENT_1];
    wf rate_2 = s->rates[TANGENT_2];
    wf error_1 = rate_1 + s->friction_bias[0];
    wf error_2 = rate_2 + s->friction_bias[1];
    wf step_1 = c->stick_mass[0] * error_1 + c->stick_mass[1] * error_2;
    wf step_2 = c->stick_mass[1] * error_1 + c->stick_mass[2] * error_2;
    wf per_arm = WF_ZERO;
    wf new_twist = WF_ZERO; // divided by the arm
    if (patch) {
        wmask can_twist = wf_less(wf_splat(1e-7f), twist_arm);
        per_arm = wf_keep(can_twist, 1 / twist_arm);
        wf twist_error =
            s->rates[TWIST] + s->friction_bias[2] - (K(TWIST, TANGENT_1) * step_1 + K(TWIST, TANGENT_2) * step_2);
        wf twist_step = wf_keep(can_twist, c->twist_mass * twist_error);
        wf undone[2];
        tangents_against_twist(c, undone);
        step_1 -= undone[0] * twist_step;
        step_2 -= undone[1] * twist_step;
        new_twist = (c->twist_impulse - twist_step) * s->friction_scale * per_arm;
    }
    wf new_1 = (c->friction_impulse[0] - step_1) * s->friction_scale;
    wf new_2 = (c->friction_impulse[1] - step_2) * s->friction_scale;

    // Impulses are compared as speeds, since the square of a heavy body's would overflow.
    wf to_speed = wf_max(K(TANGENT_1, TANGENT_1), K(NORMAL, NORMAL));
    wf most = limit * to_speed;
    wmask slides = wf_less(most * most, speed2_of(new_1, new_2, new_twist, to_speed, patch));
    if (wmask_bits(slides)) {
        wf mass = c->slide_mass;
        if (patch) mass /= 1 + mass * K(TWIST, TWIST) * twist_arm * twist_arm * TUNING.twist_weight;
        wf slide_1 = c->friction_impulse[0] - mass * rate_1;
        wf slide_2 = c->friction_impulse[1] - mass * rate_2;
        wf slide_twist =
            patch ? c->twist_impulse * per_arm - mass * twist_arm * TUNING.twist_weight * s->rates[TWIST] : WF_ZERO;
        wf scale = scale_to_within(speed2_of(slide_1, slide_2, slide_twist, to_speed, patch), most);
        new_1 = wf_select(slides, slide_1 * scale, new_1);
        new_2 = wf_select(slides, slide_2 * scale, new_2);
        new_twist = wf_select(slides, slide_twist * scale, new_twist);
    }

    s->impulses[TANGENT_1] = new_1 - c->friction_impulse[0];
    s->impulses[TANGENT_2] = new_2 - c->friction_impulse[1];
    c->friction_impulse[0] = new_1;
    c->friction_impulse[1] = new_2;
    if (!patch) return slides;
    s->impulses[TWIST] = new_twist * twist_arm - c->twist_impulse;
    c->twist_impulse += s->impulses[TWIST];
    return slides;
}

// The order is: the points' normal rows; rolling, sliding and torsional friction, each limited by the normal impulses
// just found; and the points again, since friction acts off the centre of mass and so tips the bodies. A patch skips
// that last sweep if its friction changed by less than the tolerance. Returns the lanes that slide.
LANE_INLINE wmask solve_rows(contact_bundle *c, visit *s, int points, bool patch) {
    UNROLLED for (int i = 0; i < FREEDOMS; i++) s->impulses[i] = WF_ZERO;
    wf change = WF_ZERO;
    if (patch && s->is_backwards) {
        UNROLLED for (int i = points - 1; i >= 0; i--) change += wf_abs(solve_point(c, s, i, patch, EVERY_LANE));
    } else {
        UNROLLED for (int i = 0; i < points; i++) change += wf_abs(solve_point(c, s, i, patch, EVERY_LANE));
    }
    if (patch) converge_points(c, s, is_unconverged(c, change), points);

    wf load = WF_ZERO;
    wf load_times_arm = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) {
        wf pressing = wf_max(point_at(c, i)->impulse, WF_ZERO);
        load += pressing;
        if (patch) load_times_arm += pressing * in_patch(c, i)->twist_arm;
    }
    if (patch && c->rolling) solve_rolling(c, s, load);

    // What the impulses so far have done to the rates that friction acts on.
    int last_sideways = patch ? TWIST : TANGENT_2;
    UNROLLED for (int i = TANGENT_1; i <= last_sideways; i++) {
        s->rates[i] += K(i, NORMAL) * s->impulses[NORMAL];
        if (patch) s->rates[i] += K(i, TILT_1) * s->impulses[TILT_1] + K(i, TILT_2) * s->impulses[TILT_2];
    }
    // Rolling resistance acts against spinning too, so it lengthens the arm.
    wf limit = c->friction * load;
    wf twist_arm = patch ? (c->friction * load_times_arm + c->rolling_arm * load) * wf_inverse_or_zero(limit) : WF_ZERO;
    wmask slides = solve_friction(c, s, limit, twist_arm, patch);
    int freedoms = patch ? FREEDOMS : 3;
    UNROLLED for (int i = 0; i < freedoms; i++) {
        s->rates[i] += K(i, TANGENT_1) * s->impulses[TANGENT_1] + K(i, TANGENT_2) * s->impulses[TANGENT_2];
        if (patch) s->rates[i] += K(i, TWIST) * s->impulses[TWIST];
    }

    change = wf_abs(s->impulses[TANGENT_1]) + wf_abs(s->impulses[TANGENT_2]);
    if (patch)
        converge_points(c, s, is_unconverged(c, change) | one_point_lanes(c), points);
    else
        solve_point(c, s, 0, false, EVERY_LANE);
    return slides;
}
