// The passes over contacts, after the one that prepares them: substeps, depenetration and relaxing. step_context.h has
// the method, contact_bundle.h the freedoms, and contact_rows.h the rows that a pass solves.
#include "core/solver/contact_rows.h"
#include "core/solver/workspace.h"

// With `damps_impacts`, a gap that `max_push_speed` would close in this time counts as closed, so that the point gets
// the soft row and not the rigid, speculative one.
static const float DAMPED_GAP_S = 2e-5f;
static const float DEPENETRATED_SHARE = 0.3f; // of an overlap, in a tick

// Takes out of `motion` what comes only of the two bodies turning together: see prepare_corotation. At t seconds into
// the tick, `factor` is t for rates and t^2 / 2 for displacements.
LANE_INLINE void add_corotation(const contact_bundle *c, f8 motion[FREEDOMS], float factor) {
    if (!c->corotating) return;
    UNROLLED for (int i = 0; i < 3; i++) motion[i] += c->centrifugal[i] * factor;
}

// Manifolds are not found again within a tick. A point's separation now is its first, plus the bodies' displacements
// since, projected on the normal. Then
//     across a gap, it is speculative and rigid:  rate >= -separation / h, so that it may close just that gap;
//     overlapping, it is the spring of step_context.h, pushing out at no more than `max_push_speed`.
// Static friction is such a spring too. Its position error is the tangential displacement less the *anchor*, which is
// the displacement at which the contact last stuck, so nothing creeps. `elapsed` is the seconds since the tick began.
LANE_INLINE void substep(contact_bundle *c, const tum_step_context *step, float elapsed, int points, bool patch) {
    visit s;
    f8 moved[FREEDOMS];
    tum_motion_pair displacements = gather_displacements(&c->header);
    project(c, &displacements, moved, patch);
    add_corotation(c, moved, elapsed * elapsed / 2);
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        f8 separation = row->separation + at_point(c, moved, i, patch);
        mask8 apart = f8_less(step->damps_impacts ? c->max_push_speed * DAMPED_GAP_S : F8_ZERO, separation);
        s.bias[i] =
            f8_select(apart, separation * step->inverse_h, f8_max(separation * step->bias_rate, -c->max_push_speed));
        s.mass[i] = f8_select(apart, row->mass, row->soft_mass);
        s.compliance[i] = f8_keep(~apart, row->compliance);
        s.least_impulse[i] = F8_ZERO;
        row->earlier_impulse += row->impulse;
    }
    UNROLLED for (int i = 0; i < 2; i++) s.friction_bias[i] = (moved[TANGENT_1 + i] - c->anchor[i]) * step->bias_rate;
    s.friction_scale = 1 / (1 + step->softness);

    // Warm starting has already given the bodies each row's `impulse` (warm_start_next_substep in body_lanes.c, or
    // preparing for the first substep), so only the changes are applied here.
    tum_motion_pair v = gather_velocities(&c->header);
    project(c, &v, s.rates, patch);
    add_corotation(c, s.rates, elapsed + step->h / 2);
    mask8 slides = solve_rows(c, &s, points, patch);
    apply_to_bodies(c, &v, s.impulses, patch);

    // What slides takes its anchor along, to where it will be at the end of the substep.
    UNROLLED for (int i = 0; i < 2; i++) {
        c->anchor[i] = f8_select(slides, moved[TANGENT_1 + i] + s.rates[TANGENT_1 + i] * step->h, c->anchor[i]);
    }
}

// Moves bodies part of the way out of the overlap that set_overlaps_aside hid from the springs. It is one Gauss-Seidel
// sweep over the points as a substep is, but on displacements, so that velocities stay as they are. With `moved` as how
// far a point has parted since the tick began,
//     goal = min(DEPENETRATED_SHARE * overlap, max_push_speed * dt)
//     push = clamp(goal - moved, 0, 2 goal) / K.
LANE_INLINE void depenetrate(contact_bundle *c, const tum_step_context *step, int points, bool patch) {
    f8 moved[FREEDOMS];
    f8 pushes[FREEDOMS] = {0}; // kg m: to displacements what impulses are to velocities
    tum_motion_pair displacements = gather_displacements(&c->header);
    project(c, &displacements, moved, patch);
    tum_motion_pair v = gather_velocities(&c->header);
    tum_mobility mobility[2];
    gather_mobilities(&c->header, &v, mobility);

    // A floor must win against any crowd. So if either body is deep in something immovable (`embedded`, which is
    // gathered as `w`), a contact between two movable bodies doesn't push.
    mask8 either_embedded = f8_positive(displacements.linear[0].w + displacements.linear[1].w);
    f8 most = f8_keep(~(is_movable(&mobility[1]) & either_embedded), c->max_push_speed * step->dt);
    f8 count = gather_scalars(c).point_count;
    full_contacts full;
    find_full_contacts(c, &full, patch);
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        f8 true_separation = f8_gather(contacts_with_point(c, &full, i), CONTACT_POINT(i)).w;
        f8 overlap = f8_keep(f8_less(f8_splat((float)i), count), row->separation - true_separation);
        f8 goal = f8_min(DEPENETRATED_SHARE * overlap, most);
        f8 push = row->mass * f8_clamp(goal - at_point(c, moved, i, patch), F8_ZERO, 2 * goal);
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
    scatter_motions(&c->header, BODY(shift), BODY(turn), &displacements);
}

// ---- Storing what the substeps found, for the next tick

// What storing the points has found, for storing the rest.
typedef struct {
    f8 forces[TUM_MANIFOLD_POINTS];
    f8 yielding;  // m/s: the greatest compliance * impulse; divided by bias_rate, the spring's depth under that load
    f8 magnitude; // the sum of the sizes of all that is stored, so that one comparison finds a NaN or overflow
    mask8 bounced;
} stored_points;

// Stores each point's separation, and turns its row into the one for relaxing. That is rigid, and doesn't push out of
// an overlap. A point was *hit* if it took any normal impulse in this tick's substeps. Then
//     a point that was hit, and is to bounce, leaves at the speed that prepare_bounces put in the contact's `force`;
//     one that overlaps may take back what it gave in earlier substeps, to lose the speed of pushing out;
//     one that was hit and is apart again may close its gap, as in a substep;
//     any other is left out.
LANE_INLINE stored_points store_points(contact_bundle *c, const full_contacts *full, const f8 moved[FREEDOMS], f8 count,
                                       float inverse_h, int points, bool patch) {
    stored_points out = {0};
    f8x4 speeds = c->bouncing ? f8_gather(c->header.items, CONTACT(force)) : (f8x4){0};
    const f8 leaving[TUM_MANIFOLD_POINTS] = {speeds.x, speeds.y, speeds.z, speeds.w};
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        f8 separation = row->separation + at_point(c, moved, i, patch);
        f8x4 point = f8_gather(contacts_with_point(c, full, i), CONTACT_POINT(i));
        point.w = separation;
        f8_scatter(contacts_with_point(c, full, i), CONTACT_POINT(i), point);

        mask8 was_hit = f8_positive(row->earlier_impulse + row->impulse);
        mask8 bounces = was_hit & f8_positive(leaving[i]);
        mask8 overlaps = f8_less(separation, F8_ZERO);
        out.forces[i] = f8_keep(~bounces, row->impulse * inverse_h);
        out.magnitude += f8_keep(f8_less(f8_splat((float)i), count), f8_abs(out.forces[i]) + f8_abs(separation));
        out.yielding = f8_max(out.yielding, f8_keep(overlaps & ~bounces, row->compliance * row->impulse));
        out.bounced |= bounces;

        row->mass = f8_keep(was_hit | overlaps, row->mass);
        row->least_rate = f8_select(bounces, leaving[i], -f8_max(separation, F8_ZERO) * inverse_h);
        row->least_impulse = f8_keep(overlaps & ~bounces, -f8_max(row->earlier_impulse, F8_ZERO));
    }
    return out;
}

// m: how far the manifold has moved from what the narrow phase saw in this tick, or will in the next if that is more.
LANE_INLINE f8 added_cache_error(const contact_bundle *c, const tum_motion_pair *displacements,
                                 const tum_motion_pair *v, f8 radius, float dt) {
    f8 slid2 = f8_max(w3_length2(relative_velocity(displacements, c->arm[0], c->arm[1])),
                      w3_length2(relative_velocity(v, c->arm[0], c->arm[1])) * (dt * dt));
    f8 turned2 = f8_max(w3_length2(w3_of(displacements->angular[0])), w3_length2(w3_of(displacements->angular[1])));
    f8 turning2 = f8_max(w3_length2(w3_of(v->angular[0])), w3_length2(w3_of(v->angular[1]))) * (dt * dt);
    return f8_sqrt(slid2 + f8_max(turned2, turning2) * radius * radius);
}

LANE_INLINE w3 along_tangents(const contact_bundle *c, f8 first, f8 second) {
    return w3_add_scaled(w3_scale(c->axis[TANGENT_1], first), c->axis[TANGENT_2], second);
}

// Keeps the last substep's impulses, as forces, to warm start the next tick. What relaxing adds is no steady load, and
// is not kept. Nor is the normal force of a point that bounces, or any friction of a contact that has such a point.
LANE_INLINE void store_contacts(contact_bundle *c, const tum_motion_pair *v, const tum_step_context *step, int points,
                                bool patch) {
    void *const *items = c->header.items;
    full_contacts full;
    find_full_contacts(c, &full, patch);
    f8 moved[FREEDOMS];
    tum_motion_pair displacements = gather_displacements(&c->header);
    project(c, &displacements, moved, patch);
    add_corotation(c, moved, step->dt * step->dt / 2);
    contact_scalars scalars = gather_scalars(c);
    stored_points stored = store_points(c, &full, moved, scalars.point_count, step->inverse_h, points, patch);
    // The error is the spring's depth as a share of the contact's size. Depth goes as the square of the substep, so it
    // is scaled to what it would be at one substep a tick.
    report_error(&c->header,
                 stored.yielding * ((float)(step->substeps * step->substeps) / step->bias_rate) / scalars.size);

    f8 per_s = f8_keep(~stored.bounced, f8_splat(step->inverse_h));
    w3 friction = along_tangents(c, c->friction_impulse[0] * per_s, c->friction_impulse[1] * per_s);
    f8 twist = patch ? c->twist_impulse * per_s : F8_ZERO;
    w3 slip = along_tangents(c, moved[TANGENT_1] - c->anchor[0], moved[TANGENT_2] - c->anchor[1]);
    if (c->corotating) { // what is held in a turning frame turns with it
        mask8 as_one = f8_positive(f8_abs(c->centrifugal[0]) + f8_abs(c->centrifugal[1]) + f8_abs(c->centrifugal[2]));
        w3 turn = w3_keep(as_one, w3_of(displacements.angular[1]));
        friction = w3_add(friction, w3_cross(turn, friction));
        slip = w3_add(slip, w3_cross(turn, slip));
    }
    // A bounce adds a whole radius, so that the manifold is found again.
    f8 cache_error = f8_gather(items, CONTACT(slip)).w +
                     added_cache_error(c, &displacements, v, scalars.radius, step->dt) +
                     f8_keep(stored.bounced, scalars.radius);
    f8x4 old_offset = f8_gather(items, CONTACT(offset));
    w3 offset = w3_add(w3_of(old_offset), w3_sub(w3_of(displacements.linear[0]), w3_of(displacements.linear[1])));

    f8_scatter(items, CONTACT(offset), w3_with(offset, old_offset.w));
    f8_scatter(items, CONTACT(force), (f8x4){stored.forces[0], stored.forces[1], stored.forces[2], stored.forces[3]});
    f8_scatter(items, CONTACT(friction_force), w3_with(friction, twist));
    f8_scatter(items, CONTACT(slip), w3_with(slip, cache_error));
    f8 magnitude = stored.magnitude + (w3_sum(w3_abs(offset)) + w3_sum(w3_abs(friction)) + w3_sum(w3_abs(slip)) +
                                       f8_abs(twist) + cache_error);
    if (patch && c->rolling) {
        w3 rolling = along_tangents(c, c->rolling_impulse[0] * per_s, c->rolling_impulse[1] * per_s);
        f8_scatter(full.items, CONTACT(rolling_torque), w3_with(rolling, F8_ZERO));
        magnitude += w3_sum(w3_abs(rolling));
    }
    uint32_t diverged = ALL_LANES & ~mask8_bits(f8_less(magnitude, f8_splat(TUM_MAX_LOAD)));
    FOR_EACH_LANE(lane, diverged) { tum_reset_contact(items[lane]); }
}

// The normal impulse over the whole tick, for events.
LANE_INLINE void store_total_impulse(contact_bundle *c, int points) {
    f8 total = F8_ZERO;
    UNROLLED for (int i = 0; i < points; i++) total +=
        f8_max(point_at(c, i)->earlier_impulse + point_at(c, i)->impulse, F8_ZERO);
    f8x4 scalars = f8_gather(c->header.items, CONTACT(impulse));
    scalars.x = f8_min(total, f8_splat(TUM_MAX_LOAD));
    f8_scatter(c->header.items, CONTACT(impulse), scalars);
}

// Changes only velocities: the bodies have ended their paths. store_points tells what each point aims at.
LANE_INLINE void relax(contact_bundle *c, const tum_step_context *step, tum_pass pass, int points, bool patch) {
    tum_motion_pair v = gather_velocities(&c->header);
    if (pass.number == 0) store_contacts(c, &v, step, points, patch);
    visit s;
    UNROLLED for (int i = 0; i < points; i++) {
        const point_row *row = point_at(c, i);
        s.bias[i] = -row->least_rate;
        s.mass[i] = row->mass;
        s.compliance[i] = F8_ZERO;
        s.least_impulse[i] = row->least_impulse;
    }
    s.friction_bias[0] = F8_ZERO;
    s.friction_bias[1] = F8_ZERO;
    s.friction_scale = 1;
    project(c, &v, s.rates, patch);
    add_corotation(c, s.rates, step->dt);
    solve_rows(c, &s, points, patch);
    apply_to_bodies(c, &v, s.impulses, patch);
    if (pass.last) store_total_impulse(c, points);
}

// ---- A pass over a batch

PREFETCHER prefetch_next_bundle(const tum_cache_line *next, tum_constraint_kind last_kind, tum_pass_kind pass) {
    bool is_one_point = last_kind == TUM_ONE_POINT_CONTACT; // the next is most likely of the same kind
    if (pass != TUM_SUBSTEP) prefetch_items(next, tum_contact_bytes(is_one_point) / sizeof *next);
    // The processor's own prefetching can't follow the order in which a short bundle is read.
    if (pass != TUM_DEPENETRATE && is_one_point)
        for (size_t at = 0; at < contact_bundle_lines(TUM_ONE_POINT_CONTACT); at++) __builtin_prefetch(next + at, 1);
}

// Whether the bodies have been rotated since the last pass. Only those in a batch with joints are, at every substep,
// and a slender one's inertia along a row then changes greatly.
static bool have_rotated(const tum_step_context *step, tum_pass pass) {
    if (!step->articulated) return false;
    return pass.kind == TUM_SUBSTEP ? pass.number > 0 : pass.kind == TUM_RELAX && pass.number == 0;
}

uint32_t TUM_LANES(tum_solve_contacts)(tum_workspace *space, tum_pass pass) {
    const tum_step_context step = space->step; // a copy, which the compiler knows that no scatter changes
    bool rotated = have_rotated(&step, pass);
    uint32_t extras = 0;
    const tum_cache_line *end = space->end;
    for (tum_cache_line *line = space->contacts; line < end;) {
        contact_bundle *c = (contact_bundle *)line;
        assert(tum_is_contact_kind(c->header.kind));
        line += contact_bundle_lines(c->header.kind);
        if (line < end) prefetch_next_bundle(line, c->header.kind, pass.kind);
        if (rotated && !c->header.isotropic) TUM_LANES(tum_update_contact_masses)(c, &step);

        switch (pass.kind) {
        case TUM_PREPARE: extras |= TUM_LANES(tum_prepare_contacts)(c, &step); break;
        case TUM_SUBSTEP: FOR_SIZE_OF(c, substep, c, &step, (float)pass.number * step.h); break;
        case TUM_DEPENETRATE:
            if (c->overlapping) FOR_SIZE_OF(c, depenetrate, c, &step);
            break;
        case TUM_RELAX: FOR_SIZE_OF(c, relax, c, &step, pass); break;
        }
    }
    return extras;
}
