// The passes over contacts, after the one that prepares them: substeps, depenetration and relaxing. step_context.h has
// the method, contact_bundle.h the freedoms, and contact_rows.h the rows that a pass solves.
#include "core/solver/contact_rows.h"
#include "core/solver/contact_strain.h"

// Takes out of `motion` what comes only of the two bodies turning together: see prepare_corotation. At t seconds into
// the tick, `factor` is t for rates and t^2 / 2 for displacements.
LANE_INLINE void add_corotation(const contact_bundle *c, wf motion[FREEDOMS], float factor) {
    if (!c->corotating) return;
    UNROLLED for (int i = 0; i < 3; i++) motion[i] += c->centrifugal[i] * factor;
}

// Adds what conveyors move the surfaces by. At t seconds into the tick, `factor` is 1 for rates and t for
// displacements.
LANE_INLINE void add_conveying(const contact_bundle *c, wf motion[FREEDOMS], float factor) {
    if (__builtin_expect(!c->conveying, 1)) return;
    UNROLLED for (int i = 0; i < 2; i++) motion[TANGENT_1 + i] += c->belt[i] * factor;
}

// A slender body's inertia along a row changes greatly as it turns: by about the angle times the root of its moments'
// ratio. So each lane's masses are found again every 1, 2, 4... substeps, as its spin calls for. Slow lanes then all
// come due together. `taken` is how many substeps have been.
LANE_INLINE void follow_rotation(contact_bundle *c, const tum_motion_pair *v, float h, uint32_t taken) {
    if (!c->rotating || !taken) return;
    float seconds = h * (float)(taken & -taken); // the longest of those periods that ends now
    wf spin2 = wf_max(w3_length2(w3_of(v->angular[0])), w3_length2(w3_of(v->angular[1])));
    float least = TUNING.stale_inertia / seconds;
    uint32_t due = wmask_bits(wf_less(wf_splat(least * least), spin2 * c->slenderness));
    if (due) TUM_LANES(tum_update_contact_masses)(c, due);
}

// Moves a's arm on to where the last substep has taken it: see contact_drift.h. The turn so far was made on the old
// arm, and that substep's on one half way between. So what it would seem to add on the new one is taken out of the
// separations and the anchor.
LANE_INLINE void drift_arm(contact_bundle *c, w3 spin, w3 turn, float h, int points) {
    w3 by = w3_times(c->drift, h);
    c->arm[0] = w3_add(c->arm[0], by);
    w3 seeming = w3_cross(w3_sub(turn, w3_times(spin, h / 2)), by);
    wf along_normal = w3_dot(seeming, c->axis[NORMAL]);
    UNROLLED for (int i = 0; i < points; i++) point_at(c, i)->separation -= along_normal;
    UNROLLED for (int i = 0; i < 2; i++) c->anchor[i] += w3_dot(seeming, c->axis[TANGENT_1 + i]);
}

// Warm starting has just applied the impulses on the old arm. This is the spin that moving them to the new adds to a.
LANE_INLINE w3 spin_from_drift(contact_bundle *c, const tum_mobility *mobility, float h, int points) {
    wf along[3] = {WF_ZERO, c->friction_impulse[0], c->friction_impulse[1]};
    UNROLLED for (int i = 0; i < points; i++) along[NORMAL] += point_at(c, i)->impulse;
    return wsym_apply(mobility->inverse_inertia, w3_cross(w3_times(c->drift, h), along_axes(c, along)));
}

// Manifolds are not found again within a tick. A point's separation now is its first, plus the bodies' displacements
// since, projected on the normal. Then
//     across a gap, it is speculative and rigid:  rate >= -separation / h, so that it may close just that gap;
//     overlapping, it is the spring of step_context.h, pushing out at no more than `max_push_speed`.
// Static friction is such a spring too. Its position error is the tangential displacement less the *anchor*, which is
// the displacement at which the contact last stuck, so nothing creeps.
LANE_INLINE void substep(contact_bundle *c, const tum_step_context *step, uint32_t number, int points, bool patch) {
    float elapsed = (float)number * step->h;
    tum_motion_pair v = gather_velocities(&c->header);
    follow_rotation(c, &v, step->h, number);
    tum_motion_pair displacements = gather_displacements(&c->header);
    if (c->drifting && elapsed > 0) {
        drift_arm(c, w3_of(v.angular[0]), w3_of(displacements.angular[0]), step->h, points);
        tum_mobility mobility = gather_mobility(c->header.bodies[0], WF_ZERO, v.angular[0].w);
        v.angular[0] = plus(v.angular[0], spin_from_drift(c, &mobility, step->h, points));
    }
    visit s;
    wf bias_rate = bias_rate_of(c, step);
    wf moved[FREEDOMS];
    project(c, &displacements, moved, patch);
    add_corotation(c, moved, elapsed * elapsed / 2);
    add_conveying(c, moved, elapsed);
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        wf separation = row->separation + at_point(c, moved, i, patch);
        wmask apart = wf_positive(separation);
        s.bias[i] = wf_select(apart, separation * step->inverse_h, wf_max(separation * bias_rate, -c->max_push_speed));
        s.mass[i] = wf_select(apart, row->mass, row->soft_mass);
        s.compliance[i] = wf_keep(~apart, row->compliance);
        s.least_impulse[i] = WF_ZERO;
        row->earlier_impulse += row->impulse;
    }
    UNROLLED for (int i = 0; i < 2; i++) s.friction_bias[i] = (moved[TANGENT_1 + i] - c->anchor[i]) * bias_rate;
    if (patch) s.friction_bias[2] = (moved[TWIST] - c->twist_anchor) * bias_rate;
    s.friction_scale = 1 / (1 + c->softness);
    s.is_backwards = number % 2;

    // Warm starting has already given the bodies each row's `impulse` (warm_start_next_substep in body_lanes.c, or
    // preparing for the first substep), so only the changes are applied here.
    project(c, &v, s.rates, patch);
    add_corotation(c, s.rates, elapsed + step->h / 2);
    add_conveying(c, s.rates, 1);
    if (c->drifting) { // it pushes on the arm as it is now, and aims at the substep's end, as a joint does
        w3 curvature = w3_times(w3_cross(w3_of(v.angular[0]), c->drift), step->h / 2);
        UNROLLED for (int i = 0; i < 3; i++) s.rates[i] += w3_dot(curvature, c->axis[i]);
    }
    wmask slides = solve_rows(c, &s, points, patch);
    apply_to_bodies(c, &v, s.impulses, patch);

    // What slides takes its anchor along, to where it will be at the end of the substep.
    UNROLLED for (int i = 0; i < 2; i++) {
        c->anchor[i] = wf_select(slides, moved[TANGENT_1 + i] + s.rates[TANGENT_1 + i] * step->h, c->anchor[i]);
    }
    if (!patch) return;
    wmask holds_twist = ~slides & wf_positive(wf_abs(c->twist_impulse));
    c->twist_anchor = wf_select(holds_twist, c->twist_anchor, moved[TWIST] + s.rates[TWIST] * step->h);
}

// Moves bodies part of the way out of the overlap that set_overlaps_aside hid from the springs. It is one Gauss-Seidel
// sweep over the points as a substep is, but on displacements, so that velocities stay as they are. With `moved` as how
// far a point has parted since the tick began,
//     goal = min(depenetrated_share * overlap, max_push_speed * dt)
//     push = clamp(goal - moved, 0, 2 goal) / K.
LANE_INLINE void depenetrate(contact_bundle *c, const tum_step_context *step, int points, bool patch) {
    wf moved[FREEDOMS];
    wf pushes[FREEDOMS] = {0}; // kg m: to displacements what impulses are to velocities
    tum_motion_pair displacements = gather_displacements(&c->header);
    project(c, &displacements, moved, patch);
    tum_motion_pair v = gather_velocities(&c->header);
    tum_mobility mobility[2];
    gather_mobilities(&c->header, &v, mobility);

    // A floor must win against any crowd. So if either body is deep in something immovable (`embedded`, which is
    // gathered as `w`), a contact between two movable bodies doesn't push.
    wmask either_embedded = wf_positive(displacements.linear[0].w + displacements.linear[1].w);
    wf most = wf_keep(~(is_movable(&mobility[1]) & either_embedded), c->max_push_speed * step->dt);
    most = wf_keep(~wmask_from_bits(c->pinned), most);
    wf count = gather_scalars(c).point_count;
    full_contacts full;
    find_full_contacts(c, &full, patch);
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        wf true_separation = wf_gather(contacts_with_point(c, &full, i), CONTACT_POINT(i)).w;
        wmask counts = wf_less(wf_splat((float)i), count) & wmask_from_bits(c->overlapping);
        wf overlap = wf_keep(counts, wf_max(row->separation - true_separation, WF_ZERO));
        wf goal = wf_min(TUNING.depenetrated_share * overlap, most);
        wf push = row->mass * wf_clamp(goal - at_point(c, moved, i, patch), WF_ZERO, 2 * goal);
        row->separation -= overlap; // from here on it is the true one
        pushes[NORMAL] += push;
        if (!patch) continue;
        const patch_point *point = in_patch(c, i);
        moved[NORMAL] += point->response[0] * push;
        UNROLLED for (int k = 0; k < 2; k++) {
            moved[TILT_1 + k] += point->response[1 + k] * push;
            pushes[TILT_1 + k] += point->lever[k] * push;
        }
    }
    world_impulse push = in_world_axes(c, pushes, patch);
    apply_impulse(&displacements, mobility, push.linear, push.angular_a, push.angular_b);
    scatter_motions(&c->header, BODY(shift), &displacements);
}

// ---- Storing what the substeps found, for the next tick

// Whether a point that began the tick apart was first hit in the last substep. Relaxing is then still to stop it, and
// that may rightly lift the others, as when a block rocks from edge to edge.
LANE_INLINE wmask has_landing_point(contact_bundle *c, wf size, int points) {
    wmask any = {0};
    UNROLLED for (int i = 0; i < points; i++) {
        const point_row *row = point_at(c, i);
        any |= wf_less(TUNING.spring_depth * size, row->separation) & wf_positive(row->impulse) &
               ~wf_positive(row->earlier_impulse);
    }
    return any;
}

// Stores each point's separation, and turns its row into the one for relaxing. That is rigid, and doesn't push out of
// an overlap. A point was *hit* if it took any normal impulse in this tick. Then
//     one that overlaps may take back what it gave in earlier substeps, to lose the speed of pushing out, unless
//         another is landing;
//     one that was hit and is apart again may close its gap, as in a substep;
//     any other is left out, as is one that was not hit and may bounce in the next tick.
LANE_INLINE stored_points store_points(contact_bundle *c, const full_contacts *full, const wf moved[FREEDOMS],
                                       contact_scalars scalars, const tum_step_context *step, int points, bool patch) {
    wf count = scalars.point_count;
    wf per_bias_rate = 1 / bias_rate_of(c, step);
    stored_points out = {0};
    wmask may_bounce = wf_positive(wf_gather(c->header.items, CONTACT(offset)).w);
    wmask may_take_back = patch ? ~has_landing_point(c, scalars.size, points) : EVERY_LANE;
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        wf separation = row->separation + at_point(c, moved, i, patch);
        wf4 point = wf_gather(contacts_with_point(c, full, i), CONTACT_POINT(i));
        if (c->drifting) point = plus(point, w3_times(c->drift, step->dt));
        point.w = separation;
        store_fields(contacts_with_point(c, full, i), CONTACT_POINT(i), point);

        out.forces[i] = row->impulse * step->inverse_h;
        out.load += out.forces[i];
        out.magnitude += wf_keep(wf_less(wf_splat((float)i), count), wf_abs(out.forces[i]) + wf_abs(separation));
        // An impact has load and no depth, and a body that was made inside another has depth and no load.
        out.depth = wf_max(out.depth, wf_min(-separation, row->compliance * row->impulse * per_bias_rate));
        wmask is_touching = wf_less(separation, TUNING.impact_gap * scalars.size);
        out.is_touching[i] = is_touching & wf_less(wf_splat((float)i), count);
        out.touching += wf_keep(out.is_touching[i], wf_splat(1));
        out.pressing += wf_keep(wf_positive(row->impulse), wf_splat(1));

        wmask was_hit = wf_positive(row->earlier_impulse + row->impulse);
        wmask overlaps = wf_less(separation, WF_ZERO);
        row->mass = wf_keep(was_hit | (overlaps & ~may_bounce), row->mass);
        row->least_rate = -wf_max(separation, WF_ZERO) * step->inverse_h;
        row->least_impulse = wf_keep(overlaps & may_take_back, -wf_max(row->earlier_impulse, WF_ZERO));
    }
    return out;
}

// A contact that yields is not made rigid by relaxing, and its depth is no call for more stiffness.
LANE_INLINE void leave_yielding(contact_bundle *c, stored_points *stored, int points) {
    wmask holds = ~wmask_from_bits(c->yielding);
    UNROLLED for (int i = 0; i < points; i++) point_at(c, i)->mass = wf_keep(holds, point_at(c, i)->mass);
    stored->depth = wf_keep(holds, stored->depth);
}

// m: how far the manifold has moved from what the narrow phase saw in this tick, or will in the next if that is more.
LANE_INLINE wf added_cache_error(const contact_bundle *c, const tum_motion_pair *displacements,
                                 const tum_motion_pair *v, wf radius, float dt) {
    wf slid2 = wf_max(w3_length2(relative_velocity(displacements, c->arm[0], c->arm[1])),
                      w3_length2(relative_velocity(v, c->arm[0], c->arm[1])) * (dt * dt));
    wf turned2 = wf_max(w3_length2(w3_of(displacements->angular[0])), w3_length2(w3_of(displacements->angular[1])));
    wf turning2 = wf_max(w3_length2(w3_of(v->angular[0])), w3_length2(w3_of(v->angular[1]))) * (dt * dt);
    return wf_sqrt(slid2 + wf_max(turned2, turning2) * radius * radius);
}

LANE_INLINE w3 along_tangents(const contact_bundle *c, wf first, wf second) {
    return w3_add_scaled(w3_scale(c->axis[TANGENT_1], first), c->axis[TANGENT_2], second);
}

// Whether the touching points are far enough from a line that the body can't rock unseen about them. For their scatter
// matrix, the determinant over the trace is about the smaller eigenvalue.
LANE_INLINE wmask spans_area(contact_bundle *c, const wmask *is_touching, wf radius, int points) {
    wf n = WF_ZERO, u = WF_ZERO, v = WF_ZERO, uu = WF_ZERO, uv = WF_ZERO, vv = WF_ZERO;
    wf per_radius = 1 / radius;
    UNROLLED for (int i = 0; i < points; i++) {
        wf lever_1 = wf_keep(is_touching[i], in_patch(c, i)->lever[0] * per_radius);
        wf lever_2 = wf_keep(is_touching[i], in_patch(c, i)->lever[1] * per_radius);
        n += wf_keep(is_touching[i], wf_splat(1));
        u += lever_1;
        v += lever_2;
        uu += lever_1 * lever_1;
        uv += lever_1 * lever_2;
        vv += lever_2 * lever_2;
    }
    // About their mean, and times n^2.
    uu = n * uu - u * u;
    uv = n * uv - u * v;
    vv = n * vv - v * v;
    return wf_less(n * n * (TUNING.least_face_spread * TUNING.least_face_spread) * (uu + vv), uu * vv - uv * uv);
}

// A face that lies pressed on another keeps its points however the two sway, since other points would carry its load
// a little differently, and each change would jolt it. So its manifold is turned along with it, and only true sliding
// and twisting count in full against the cache. Returns the error that is added in place of `usual`.
LANE_INLINE wf carry_faces(contact_bundle *c, const full_contacts *full, const tum_motion_pair *displacements,
                           wmask is_face, wf radius, wf usual, int points) {
    void *const *items = c->header.items;
    w3 turn = w3_keep(is_face, w3_of(displacements->angular[0]));
    UNROLLED for (int i = 0; i < points; i++) {
        wf4 point = wf_gather(contacts_with_point(c, full, i), CONTACT_POINT(i));
        store_fields(contacts_with_point(c, full, i), CONTACT_POINT(i), plus(point, w3_cross(turn, w3_of(point))));
    }
    w3 normal = w3_add(c->axis[NORMAL], w3_cross(w3_keep(is_face, w3_of(displacements->angular[1])), c->axis[NORMAL]));
    normal = w3_select(is_face, w3_scale(normal, 1 / w3_length(normal)), c->axis[NORMAL]);
    wf_scatter(items, CONTACT(normal), w3_with(normal, wf_gather(items, CONTACT(normal)).w));

    w3 slid = w3_add(along_tangents(c, c->anchor[0], c->anchor[1]), w3_of(wf_gather(items, CONTACT(slip))));
    wf twisted = c->twist_anchor + wf_gather(full->items, CONTACT(rolling_torque)).w;
    wf error = w3_length(slid) + wf_abs(twisted) * radius + TUNING.swaying_share * usual;
    return wf_select(is_face, wf_min(error, usual), usual);
}

// Keeps the last substep's impulses, as forces, to warm start the next tick. What relaxing adds is no steady load, and
// is not kept.
LANE_INLINE void store_contacts(contact_bundle *c, const tum_motion_pair *v, const tum_step_context *step, int points,
                                bool patch) {
    void *const *items = c->header.items;
    full_contacts full;
    find_full_contacts(c, &full, patch);
    wf moved[FREEDOMS];
    tum_motion_pair displacements = gather_displacements(&c->header);
    project(c, &displacements, moved, patch);
    add_corotation(c, moved, step->dt * step->dt / 2);
    add_conveying(c, moved, step->dt);
    contact_scalars scalars = gather_scalars(c);
    stored_points stored = store_points(c, &full, moved, scalars, step, points, patch);
    if (c->yielding) leave_yielding(c, &stored, points);
    report_strain(c, v, &stored, scalars, step, points, patch);

    wf per_s = wf_splat(step->inverse_h);
    w3 friction = along_tangents(c, c->friction_impulse[0] * per_s, c->friction_impulse[1] * per_s);
    wf twist = patch ? c->twist_impulse * per_s : WF_ZERO;
    w3 slip = along_tangents(c, moved[TANGENT_1] - c->anchor[0], moved[TANGENT_2] - c->anchor[1]);
    if (c->corotating) { // what is held in a turning frame turns with it
        wmask as_one = wf_positive(wf_abs(c->centrifugal[0]) + wf_abs(c->centrifugal[1]) + wf_abs(c->centrifugal[2]));
        w3 turn = w3_keep(as_one, w3_of(displacements.angular[1]));
        friction = w3_add(friction, w3_cross(turn, friction));
        slip = w3_add(slip, w3_cross(turn, slip));
    }
    wf added_error = added_cache_error(c, &displacements, v, scalars.radius, step->dt);
    wmask is_face = wf_less(wf_splat(2), stored.touching) & wf_positive(stored.pressing) &
                    wf_less(added_error, TUNING.impact_gap * scalars.size);
    if (c->drifting) is_face &= ~wf_positive(w3_length2(c->drift));
    if (points > 2 && wmask_bits(is_face)) is_face &= spans_area(c, stored.is_touching, scalars.radius, points);
    if (points > 2 && wmask_bits(is_face))
        added_error = carry_faces(c, &full, &displacements, is_face, scalars.radius, added_error, points);
    // An impact adds a whole radius, so that the manifold is found again.
    wf cache_error =
        wf_gather(items, CONTACT(slip)).w + added_error + wf_keep(wmask_from_bits(c->struck), scalars.radius);
    wf4 old_offset = wf_gather(items, CONTACT(offset));
    w3 offset = w3_add(w3_of(old_offset), w3_sub(w3_of(displacements.linear[0]), w3_of(displacements.linear[1])));

    store_fields(items, CONTACT(offset), w3_with(offset, old_offset.w));
    store_fields(items, CONTACT(force), (wf4){stored.forces[0], stored.forces[1], stored.forces[2], stored.forces[3]});
    store_fields(items, CONTACT(friction_force), w3_with(friction, twist));
    store_fields(items, CONTACT(slip), w3_with(slip, cache_error));
    wf magnitude = stored.magnitude + (w3_sum(w3_abs(offset)) + w3_sum(w3_abs(friction)) + w3_sum(w3_abs(slip)) +
                                       wf_abs(twist) + cache_error);
    if (patch) {
        w3 rolling =
            c->rolling ? along_tangents(c, c->rolling_impulse[0] * per_s, c->rolling_impulse[1] * per_s) : W3_ZERO;
        wf twist_slip = moved[TWIST] - c->twist_anchor;
        store_fields(full.items, CONTACT(rolling_torque), w3_with(rolling, twist_slip));
        magnitude += w3_sum(w3_abs(rolling)) + wf_abs(twist_slip);
    }
    uint32_t diverged = ALL_LANES & ~wmask_bits(wf_less(magnitude, wf_splat(TUM_MAX_LOAD)));
    FOR_EACH_LANE(lane, diverged) { tum_reset_contact(items[lane]); }
}

// The normal impulse over the whole tick, for events. Returns the substeps' part of it, times a's radius.
LANE_INLINE wf store_total_impulse(contact_bundle *c, int points) {
    wf4 scalars = wf_gather(c->header.items, CONTACT(impulse));
    wf total = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) total +=
        wf_max(point_at(c, i)->earlier_impulse + point_at(c, i)->impulse, WF_ZERO);
    scalars.x = wf_min(total + wf_keep(wmask_from_bits(c->struck), scalars.x), wf_splat(TUM_MAX_LOAD));
    store_fields(c->header.items, CONTACT(impulse), scalars);
    return total * scalars.z;
}

// A real corner touches over a small spot, whose friction stops a body that spins on it. That torque is so small that
// once a tick will do. `leverage` is the tick's normal impulse times a's radius.
LANE_INLINE void resist_spin_on_corners(contact_bundle *c, tum_motion_pair *v, wf leverage) {
    wf limit = TUNING.corner_spot * c->friction * leverage * wf_gather(c->header.bodies[0], BODY(turn)).w;
    if (!wmask_bits(wf_positive(limit))) return;
    tum_mobility mobility[2];
    gather_mobilities(&c->header, v, mobility);
    w3 normal = c->axis[NORMAL];
    w3 response[2] = {wsym_apply(mobility[0].inverse_inertia, normal), wsym_apply(mobility[1].inverse_inertia, normal)};
    wf rate = w3_dot(w3_sub(w3_of(v->angular[0]), w3_of(v->angular[1])), normal);
    wf mass = wf_inverse_or_zero(w3_dot(w3_add(response[0], response[1]), normal));
    wf impulse = wf_clamp(-mass * rate, -limit, limit);
    v->angular[0] = plus(v->angular[0], w3_scale(response[0], impulse));
    v->angular[1] = minus(v->angular[1], w3_scale(response[1], impulse));
}

// Changes only velocities: the bodies have ended their paths. store_points tells what each point aims at.
LANE_INLINE void relax(contact_bundle *c, const tum_step_context *step, int points, bool patch) {
    tum_motion_pair v = gather_velocities(&c->header);
    follow_rotation(c, &v, step->h, step->substeps);
    if (c->drifting)
        drift_arm(c, w3_of(v.angular[0]), w3_of(wf_gather(c->header.bodies[0], BODY(turn))), step->h, points);
    store_contacts(c, &v, step, points, patch);
    visit s;
    UNROLLED for (int i = 0; i < points; i++) {
        const point_row *row = point_at(c, i);
        s.bias[i] = -row->least_rate;
        s.mass[i] = row->mass;
        s.compliance[i] = WF_ZERO;
        s.least_impulse[i] = row->least_impulse;
    }
    UNROLLED for (int i = 0; i < 3; i++) s.friction_bias[i] = WF_ZERO;
    s.friction_scale = wf_splat(1);
    s.is_backwards = false;
    project(c, &v, s.rates, patch);
    add_corotation(c, s.rates, step->dt);
    add_conveying(c, s.rates, 1);
    solve_rows(c, &s, points, patch);
    wf leverage = store_total_impulse(c, points);
    wf pressing = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) pressing += wf_keep(wf_positive(point_at(c, i)->impulse), wf_splat(1));
    resist_spin_on_corners(c, &v, wf_keep(wf_less(pressing, wf_splat(2)), leverage));
    apply_to_bodies(c, &v, s.impulses, patch);
}

// ---- A pass over a batch

PREFETCHER prefetch_next_bundle(const tum_cache_line *next, tum_constraint_kind last_kind, tum_pass_kind pass) {
    bool is_one_point = last_kind == TUM_ONE_POINT_CONTACT; // the next is most likely of the same kind
    if (pass != TUM_SUBSTEP) prefetch_items(next, tum_contact_bytes(is_one_point) / sizeof *next);
    // The processor's own prefetching can't follow the order in which a short bundle is read.
    if (pass != TUM_DEPENETRATE && is_one_point)
        for (size_t at = 0; at < cache_lines_for(offsetof(contact_bundle, centrifugal)); at++)
            __builtin_prefetch(next + at, 1);
}

uint32_t TUM_LANES(tum_solve_contacts)(const struct tum_body_store *store, tum_cache_line *first,
                                       const tum_cache_line *end, const tum_step_context *context, tum_pass pass) {
    const tum_step_context step = *context; // a copy, which the compiler knows that no scatter changes
    uint32_t extras = 0;
    for (tum_cache_line *line = first; line < end;) {
        contact_bundle *c = (contact_bundle *)line;
        assert(tum_is_contact_kind(c->header.kind) && c->header.lanes == LANES);
        line += contact_bundle_lines(c->header.kind, LANES);
        if (line < end) prefetch_next_bundle(line, c->header.kind, pass.kind);

        switch (pass.kind) {
        case TUM_PREPARE: extras |= TUM_LANES(tum_prepare_contacts)(store, c, &step); break;
        case TUM_SUBSTEP: FOR_SIZE_OF(c, substep, c, &step, pass.number); break;
        case TUM_DEPENETRATE:
            if (c->overlapping) FOR_SIZE_OF(c, depenetrate, c, &step);
            break;
        case TUM_RELAX: FOR_SIZE_OF(c, relax, c, &step); break;
        }
    }
    return extras;
}
