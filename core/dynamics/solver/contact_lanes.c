// The passes over contacts: each substep's, and the relaxing one that ends the tick.
#include "core/dynamics/contacts.h"
#include "core/dynamics/solver/contact_bundle.h"

static const float CUSHION_REACH_S = 2e-5f; // a point that has only just closed is cushioned too
static const float SEPARATED_SHARE = 0.3f;  // of an overlap, in a tick
enum { MOST_SWEEPS = 24 };

// One pass's view of a bundle: its six rates, and the impulses that have changed them.
typedef struct {
    f8 rates[FREEDOMS], impulses[FREEDOMS];
    f8 mass[TUM_MANIFOLD_POINTS], bias[TUM_MANIFOLD_POINTS], compliance[TUM_MANIFOLD_POINTS],
        least[TUM_MANIFOLD_POINTS];
    f8 grip_bias[2];
    float grip_kept; // 1 / (1 + leak), or 1 for rigid friction
} visit;

// Gives the change of its impulse.
LANE_INLINE f8 solve_point(contact_bundle *c, visit *s, int i, bool patch) {
    point_row *row = point_at(c, i);
    f8 rate = at_point(c, s->rates, i, patch),
       soft = -s->mass[i] * (rate + (s->bias[i] + s->compliance[i] * row->impulse));
    // The spring lets a share of any blow through, which at high speed would be more than the body is thick.
    f8 firm = -row->mass * (rate + (s->bias[i] + c->most_give));
    f8 change = f8_max(soft, f8_max(firm, s->least[i] - row->impulse));
    row->impulse += change;
    s->impulses[NORMAL] += change;
    s->rates[NORMAL] += (patch ? in_patch(c, i)->response[0] : K(NORMAL, NORMAL)) * change;
    if (!patch) return change;
    s->rates[TILT_1] += in_patch(c, i)->response[1] * change, s->rates[TILT_2] += in_patch(c, i)->response[2] * change;
    s->impulses[TILT_1] += in_patch(c, i)->lever[0] * change, s->impulses[TILT_2] += in_patch(c, i)->lever[1] * change;
    return change;
}

// The factor that brings a vector of squared length `length2` within `limit`.
LANE_INLINE f8 within(f8 length2, f8 limit) {
    return f8_select(f8_less(limit * limit, length2), limit / f8_sqrt(length2), f8_splat(1));
}

LANE_INLINE void resist_rolling(contact_bundle *c, visit *s, f8 load) {
    f8 first = c->roll[0] - c->roll_mass * s->rates[TILT_1], second = c->roll[1] - c->roll_mass * s->rates[TILT_2];
    f8 scale = within(first * first + second * second, c->roll_arm * load);
    f8 change_1 = first * scale - c->roll[0], change_2 = second * scale - c->roll[1];
    c->roll[0] += change_1, c->roll[1] += change_2;
    s->impulses[TILT_1] += change_1, s->impulses[TILT_2] += change_2;
    s->rates[NORMAL] += K(NORMAL, TILT_1) * change_1 + K(NORMAL, TILT_2) * change_2;
    s->rates[TILT_1] += K(TILT_1, TILT_1) * change_1 + K(TILT_1, TILT_2) * change_2;
    s->rates[TILT_2] += K(TILT_2, TILT_1) * change_1 + K(TILT_2, TILT_2) * change_2;
}

// Sticking solves both tangents exactly. Sliding steps straight against the motion instead, so that friction ends up
// opposite to it whatever the masses. Returns the lanes that slide.
LANE_INLINE mask8 solve_grip(contact_bundle *c, visit *s, f8 limit) {
    f8 rate_1 = s->rates[TANGENT_1], rate_2 = s->rates[TANGENT_2], error_1 = rate_1 + s->grip_bias[0],
       error_2 = rate_2 + s->grip_bias[1];
    f8 stick_1 = (c->grip[0] - (c->grip_mass[0] * error_1 + c->grip_mass[1] * error_2)) * s->grip_kept;
    f8 stick_2 = (c->grip[1] - (c->grip_mass[1] * error_1 + c->grip_mass[2] * error_2)) * s->grip_kept;
    // Compared as speeds, since a heavy body's impulse squared would overflow.
    f8 most = limit * K(1, 1), a = stick_1 * K(1, 1), b = stick_2 * K(1, 1);
    mask8 slides = f8_less(most * most, a * a + b * b);
    if (mask8_bits(slides)) {
        f8 slide_1 = c->grip[0] - c->slide_mass * rate_1, slide_2 = c->grip[1] - c->slide_mass * rate_2;
        a = slide_1 * K(1, 1), b = slide_2 * K(1, 1);
        f8 scale = within(a * a + b * b, most);
        stick_1 = f8_select(slides, slide_1 * scale, stick_1), stick_2 = f8_select(slides, slide_2 * scale, stick_2);
    }
    s->impulses[TANGENT_1] = stick_1 - c->grip[0], s->impulses[TANGENT_2] = stick_2 - c->grip[1];
    c->grip[0] = stick_1, c->grip[1] = stick_2;
    return slides;
}

// A patch under a steady load is right after one sweep. After a blow, its points go on until they agree.
LANE_INLINE void settle_points(contact_bundle *c, visit *s, f8 unrest, int points) {
    for (int sweep = 0; sweep < MOST_SWEEPS && mask8_bits(f8_less(c->tolerance, unrest * K(NORMAL, NORMAL))); sweep++) {
        unrest = F8_ZERO;
        UNROLLED for (int i = points - 1; i >= 0; i--) unrest += f8_abs(solve_point(c, s, i, true));
    }
}

// Normals, friction, and normals again to take up the tipping that friction causes. Returns the lanes that slide.
LANE_INLINE mask8 solve_rows(contact_bundle *c, visit *s, int points, bool patch) {
    UNROLLED for (int i = 0; i < FREEDOMS; i++) s->impulses[i] = F8_ZERO;
    f8 load = F8_ZERO, twist_arm = F8_ZERO, unrest = F8_ZERO;
    UNROLLED for (int i = 0; i < points; i++) unrest += f8_abs(solve_point(c, s, i, patch));
    if (patch) settle_points(c, s, unrest, points);
    UNROLLED for (int i = 0; i < points; i++) {
        f8 pressing = f8_max(point_at(c, i)->impulse, F8_ZERO);
        load += pressing;
        if (patch) twist_arm += pressing * in_patch(c, i)->spread;
    }
    if (patch && c->rolling) resist_rolling(c, s, load);
    int last_sideways = patch ? TWIST : TANGENT_2, freedoms = patch ? FREEDOMS : 3;
    UNROLLED for (int i = TANGENT_1; i <= last_sideways; i++) {
        s->rates[i] += K(i, NORMAL) * s->impulses[NORMAL];
        if (patch) s->rates[i] += K(i, TILT_1) * s->impulses[TILT_1] + K(i, TILT_2) * s->impulses[TILT_2];
    }
    mask8 slides = solve_grip(c, s, c->friction * load);
    UNROLLED for (int i = 0; i < freedoms; i++) {
        s->rates[i] += K(i, TANGENT_1) * s->impulses[TANGENT_1] + K(i, TANGENT_2) * s->impulses[TANGENT_2];
    }
    if (!patch) {
        solve_point(c, s, 0, false);
        return slides;
    }
    f8 limit = c->friction * twist_arm + c->roll_arm * load;
    f8 change = s->impulses[TWIST] = f8_clamp(c->twist - c->twist_mass * s->rates[TWIST], -limit, limit) - c->twist;
    c->twist += change;
    s->rates[NORMAL] += K(NORMAL, TWIST) * change;
    s->rates[TILT_1] += K(TILT_1, TWIST) * change, s->rates[TILT_2] += K(TILT_2, TWIST) * change;

    settle_points(c, s, f8_abs(s->impulses[TANGENT_1]) + f8_abs(s->impulses[TANGENT_2]), points);
    return slides;
}

LANE_INLINE void follow_curve(const contact_bundle *c, f8 motion[FREEDOMS], float factor) {
    if (!c->curved) return;
    UNROLLED for (int i = 0; i < 3; i++) motion[i] += c->curve[i] * factor;
}

LANE_INLINE void substep(contact_bundle *c, const tum_pace *pace, float elapsed, int points, bool patch) {
    visit s;
    f8 moved[FREEDOMS];
    tum_velocities so_far = gather_motion(&c->ends, RECORD(shift), RECORD(turn));
    project(c, &so_far, moved, patch);
    follow_curve(c, moved, elapsed * elapsed / 2);
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        // Across a gap a point may close just that gap, rigidly. Overlapping, it is a spring.
        f8 separation = row->separation + at_point(c, moved, i, patch);
        mask8 apart = f8_less(pace->cushioned ? c->most_give * CUSHION_REACH_S : F8_ZERO, separation);
        s.bias[i] = f8_select(apart, separation * pace->inverse_h, f8_max(separation * pace->bias_rate, -c->most_give));
        s.mass[i] = f8_select(apart, row->mass, row->soft_mass);
        s.compliance[i] = f8_keep(~apart, row->compliance);
        s.least[i] = F8_ZERO;
        row->earlier += row->impulse;
    }
    UNROLLED for (int i = 0; i < 2; i++) s.grip_bias[i] = (moved[TANGENT_1 + i] - c->anchor[i]) * pace->bias_rate;
    s.grip_kept = 1 / (1 + pace->leak);
    tum_velocities v = gather_velocities(&c->ends);
    project(c, &v, s.rates, patch);
    follow_curve(c, s.rates, elapsed + pace->h / 2);
    mask8 slides = solve_rows(c, &s, points, patch);
    apply_impulses(c, &v, s.impulses, patch);
    UNROLLED for (int i = 0; i < 2; i++) {
        c->anchor[i] = f8_select(slides, moved[TANGENT_1 + i] + s.rates[TANGENT_1 + i] * pace->h, c->anchor[i]);
    }
}

// Moves bodies part of the way out of their overlaps, and leaves their velocities alone.
LANE_INLINE void separate(contact_bundle *c, const tum_pace *pace, int points, bool patch) {
    f8 moved[FREEDOMS], pushes[FREEDOMS] = {0};
    tum_velocities so_far = gather_motion(&c->ends, RECORD(shift), RECORD(turn));
    project(c, &so_far, moved, patch);
    tum_velocities v = gather_velocities(&c->ends);
    tum_mobility mobility[2];
    gather_mobilities(&c->ends, &v, mobility);
    // A floor must win against any crowd, so a body that is deep in one is pushed by that alone.
    mask8 yields = is_movable(&mobility[1]) & f8_positive(so_far.linear[0].w + so_far.linear[1].w);
    f8 most = f8_keep(~yields, c->most_give * pace->dt), count = f8_gather(c->ends.items, CONTACT(impulse)).w;
    contact_tails tails;
    find_tails(c, &tails, patch);
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        f8 measured = f8_gather(holders_of(c, &tails, i), CONTACT_POINT(i)).w;
        f8 overlap = f8_keep(f8_less(f8_splat((float)i), count), row->separation - measured),
           goal = f8_min(SEPARATED_SHARE * overlap, most);
        f8 push = row->mass * f8_clamp(goal - at_point(c, moved, i, patch), F8_ZERO, 2 * goal);
        row->separation -= overlap;
        pushes[NORMAL] += push;
        if (!patch) continue;
        moved[NORMAL] += in_patch(c, i)->response[0] * push;
        UNROLLED for (int k = 0; k < 2; k++) moved[TILT_1 + k] += in_patch(c, i)->response[1 + k] * push,
            pushes[TILT_1 + k] += in_patch(c, i)->lever[k] * push;
    }
    world_impulses push = in_world(c, pushes, patch);
    push_apart(&so_far, mobility, push.linear, push.on_a, push.on_b);
    scatter_motion(&c->ends, RECORD(shift), RECORD(turn), &so_far);
}

// How far the manifold has moved from what the narrow phase saw, or is about to.
LANE_INLINE f8 wear_of(const contact_bundle *c, const tum_velocities *so_far, const tum_velocities *v, f8 radius,
                       float dt) {
    f8 slid2 = f8_max(w3_length2(relative_velocity(so_far, c->arm[0], c->arm[1])),
                      w3_length2(relative_velocity(v, c->arm[0], c->arm[1])) * (dt * dt));
    f8 turned2 = f8_max(w3_length2(w3_of(so_far->angular[0])), w3_length2(w3_of(so_far->angular[1])));
    f8 turning2 = f8_max(w3_length2(w3_of(v->angular[0])), w3_length2(w3_of(v->angular[1]))) * (dt * dt);
    return f8_sqrt(slid2 + f8_max(turned2, turning2) * radius * radius);
}

// Stores the substeps' outcome for the next tick, and sets each point's goal for relaxing: to lose the speed that
// pushing out of an overlap gave it, or to bounce.
LANE_INLINE void close_tick(contact_bundle *c, const tum_velocities *v, const tum_pace *pace, int points, bool patch) {
    void *const *items = c->ends.items;
    contact_tails tails;
    find_tails(c, &tails, patch);
    f8 moved[FREEDOMS], forces[TUM_MANIFOLD_POINTS] = {0}, sag = F8_ZERO;
    tum_velocities so_far = gather_motion(&c->ends, RECORD(shift), RECORD(turn));
    project(c, &so_far, moved, patch);
    follow_curve(c, moved, pace->dt * pace->dt / 2);
    f8x4 held = c->bouncing ? f8_gather(items, CONTACT(force)) : (f8x4){0};
    const f8 leaving[TUM_MANIFOLD_POINTS] = {held.x, held.y, held.z, held.w};
    f8x4 sizes = f8_gather(items, CONTACT(impulse));
    mask8 bounced = {0};
    f8 magnitude = F8_ZERO; // the sum of all that is stored, to check it at once
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        f8x4 stored = f8_gather(holders_of(c, &tails, i), CONTACT_POINT(i));
        f8 separation = stored.w = row->separation + at_point(c, moved, i, patch);
        f8_scatter(holders_of(c, &tails, i), CONTACT_POINT(i), stored);
        mask8 hit = f8_positive(row->earlier + row->impulse), bounces = hit & f8_positive(leaving[i]),
              sunk = f8_less(separation, F8_ZERO);
        forces[i] = f8_keep(~bounces, row->impulse * pace->inverse_h);
        magnitude += f8_keep(f8_less(f8_splat((float)i), sizes.w), f8_abs(forces[i]) + f8_abs(separation));
        sag = f8_max(sag, f8_keep(sunk & ~bounces, row->compliance * row->impulse));
        bounced |= bounces;
        row->mass = f8_keep(hit | sunk, row->mass);
        row->target = f8_select(bounces, leaving[i], -f8_max(separation, F8_ZERO) * pace->inverse_h);
        row->least_impulse = f8_keep(sunk & ~bounces, -f8_max(row->earlier, F8_ZERO));
    }
    report_strain(&c->ends, sag * ((float)(pace->substeps * pace->substeps) / pace->bias_rate) / sizes.y);

    f8 per_s = f8_keep(~bounced, f8_splat(pace->inverse_h));
    w3 grip = w3_add_scaled(w3_scale(c->axis[1], c->grip[0] * per_s), c->axis[2], c->grip[1] * per_s);
    w3 drift = w3_add_scaled(w3_scale(c->axis[1], moved[TANGENT_1] - c->anchor[0]), c->axis[2],
                             moved[TANGENT_2] - c->anchor[1]);
    if (c->curved) { // what is held in a turning frame turns with it
        w3 turn = w3_keep(f8_positive(f8_abs(c->curve[0]) + f8_abs(c->curve[1]) + f8_abs(c->curve[2])),
                          w3_of(so_far.angular[1]));
        grip = w3_add(grip, w3_cross(turn, grip)), drift = w3_add(drift, w3_cross(turn, drift));
    }
    f8 wear =
        f8_gather(items, CONTACT(drift)).w + wear_of(c, &so_far, v, sizes.z, pace->dt) + f8_keep(bounced, sizes.z);
    f8x4 offset = f8_gather(items, CONTACT(offset));
    w3 new_offset = w3_add(w3_of(offset), w3_sub(w3_of(so_far.linear[0]), w3_of(so_far.linear[1])));
    f8 twist = patch ? c->twist * per_s : F8_ZERO;
    f8_scatter(items, CONTACT(offset), w3_with(new_offset, offset.w));
    f8_scatter(items, CONTACT(force), (f8x4){forces[0], forces[1], forces[2], forces[3]});
    f8_scatter(items, CONTACT(grip), w3_with(grip, twist));
    f8_scatter(items, CONTACT(drift), w3_with(drift, wear));
    magnitude += w3_sum(w3_abs(new_offset)) + w3_sum(w3_abs(grip)) + w3_sum(w3_abs(drift)) + f8_abs(twist) + wear;
    if (patch && c->rolling) {
        w3 rolling = w3_add_scaled(w3_scale(c->axis[1], c->roll[0] * per_s), c->axis[2], c->roll[1] * per_s);
        f8_scatter(tails.items, CONTACT(rolling), w3_with(rolling, F8_ZERO));
        magnitude += w3_sum(w3_abs(rolling));
    }
    uint32_t diverged = ALL_LANES & ~mask8_bits(f8_less(magnitude, f8_splat(TUM_MAX_LOAD)));
    FOR_EACH_LANE(lane, diverged) tum_reset_contact(items[lane]);
}

LANE_INLINE void relax(contact_bundle *c, const tum_pace *pace, tum_pass pass, int points, bool patch) {
    tum_velocities v = gather_velocities(&c->ends);
    if (pass.number == 0) close_tick(c, &v, pace, points, patch);
    visit s;
    UNROLLED for (int i = 0; i < points; i++) {
        const point_row *row = point_at(c, i);
        s.bias[i] = -row->target, s.mass[i] = row->mass, s.compliance[i] = F8_ZERO, s.least[i] = row->least_impulse;
    }
    s.grip_bias[0] = s.grip_bias[1] = F8_ZERO;
    s.grip_kept = 1;
    project(c, &v, s.rates, patch);
    follow_curve(c, s.rates, pace->dt);
    solve_rows(c, &s, points, patch);
    apply_impulses(c, &v, s.impulses, patch);
    if (!pass.last) return;
    f8x4 sizes = f8_gather(c->ends.items, CONTACT(impulse));
    sizes.x = F8_ZERO;
    UNROLLED for (int i = 0; i < points; i++) sizes.x +=
        f8_max(point_at(c, i)->earlier + point_at(c, i)->impulse, F8_ZERO);
    sizes.x = f8_min(sizes.x, f8_splat(TUM_MAX_LOAD));
    f8_scatter(c->ends.items, CONTACT(impulse), sizes);
}

uint32_t TUM_LANES(tum_solve_contacts)(tum_workspace *space, tum_pass pass) {
    const tum_pace pace = space->pace;

    // Jointed bodies turn with each substep, and a slender one's response along a row then changes greatly.
    bool turned =
        pace.articulated && (pass.kind == TUM_SUBSTEP ? pass.number > 0 : pass.kind == TUM_RELAX && !pass.number);
    uint32_t needs = 0;
    for (tum_line *line = space->contacts, *end = space->end; line < end;) {
        contact_bundle *c = (contact_bundle *)line;
        line += contact_bundle_lines(c->ends.kind);

        if (line < end && pass.kind != TUM_SUBSTEP) prefetch_items(line, c->ends.kind == TUM_LINK_ONE_POINT ? 2 : 3);
        // The processor's own prefetching can't follow the order in which a bundle is read.
        if (line < end && pass.kind != TUM_SEPARATE && c->ends.kind == TUM_LINK_ONE_POINT)
            for (size_t at = 0; at < contact_bundle_lines(TUM_LINK_ONE_POINT); at++) __builtin_prefetch(line + at, 1);
        if (turned && !c->ends.round) TUM_LANES(tum_reweigh_contacts)(c, &pace);
        if (pass.kind == TUM_SUBSTEP) {
            FOR_KIND_OF(c, substep, c, &pace, (float)pass.number * pace.h);
            continue;
        }
        if (pass.kind == TUM_SEPARATE) {
            if (c->overlapping) FOR_KIND_OF(c, separate, c, &pace);
            continue;
        }

        if (pass.kind == TUM_WARM_START)
            needs |= TUM_LANES(tum_prepare_contacts)(c, &pace);
        else
            FOR_KIND_OF(c, relax, c, &pace, pass);
    }
    return needs;
}
