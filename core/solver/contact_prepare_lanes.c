// The first pass over contacts: arms, effective masses, warm starting, and what is set up for bounces and overlaps.
// contact_bundle.h has the freedoms and K.
#include "core/solver/contact_bundle.h"
#include "core/solver/contact_drift.h"
#include "core/solver/impact_speed.h"

// What is read of the contacts' points, and needed only while preparing.
typedef struct {
    w3 offset; // a's centre less b's
    wf count;
    wf load; // N: the sum of their forces in the last tick
    wmask present[TUM_MANIFOLD_POINTS];
    w3 arm[TUM_MANIFOLD_POINTS];      // from a's centre
    wf force[TUM_MANIFOLD_POINTS];    // N, in the last tick
    wf approach[TUM_MANIFOLD_POINTS]; // m/s: how fast each was closing as the tick began
    full_contacts full;
} manifold_lanes;

// A point that a lane lacks is given the first one's place, and no force.
LANE_INLINE void read_points(contact_bundle *c, manifold_lanes *m, const tum_motion_pair *start, int points) {
    wf4 forces = wf_gather(c->header.items, CONTACT(force));
    m->force[0] = forces.x;
    m->force[1] = forces.y;
    m->force[2] = forces.z;
    m->force[3] = forces.w;
    m->load = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) {
        wf4 point = wf_gather(contacts_with_point(c, &m->full, i), CONTACT_POINT(i));
        m->present[i] = wf_less(wf_splat((float)i), m->count);
        if (i) point = wquat_select(m->present[i], point, w3_with(m->arm[0], c->first.separation));
        m->arm[i] = w3_of(point);
        m->force[i] = wf_keep(m->present[i], m->force[i]);
        m->load += m->force[i];
        m->approach[i] = -w3_dot(relative_velocity(start, m->arm[i], w3_add(m->arm[i], m->offset)), c->axis[NORMAL]);
        point_at(c, i)->separation = point.w;
    }
}

// The mean of the points, weighted by their last forces, or for a new contact by how deep each is about to go.
LANE_INLINE w3 center_of_pressure(contact_bundle *c, const manifold_lanes *m, int points, float dt) {
    if (points == 1) return m->arm[0];
    w3 sum = W3_ZERO;
    wf total = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) {
        wf depth = wf_max(m->approach[i] * dt - point_at(c, i)->separation, WF_ZERO) + 1e-5f;
        wf weight = wf_select(wf_less(wf_splat(1e-20f), m->load), m->force[i], wf_keep(m->present[i], depth));
        sum = w3_add_scaled(sum, m->arm[i], weight);
        total += weight;
    }
    return w3_select(one_point_lanes(c), m->arm[0], w3_scale(sum, wf_inverse_or_zero(total)));
}

// m/s. Between movable bodies the other contacts disturb a patch more than its own error does. On the ground that error
// is all there is, and comes out the same way in every tick, so a slow body would be left trembling.
LANE_INLINE wf patch_tolerance(const manifold_lanes *m, wf size, wmask is_b_movable, float dt, int points) {
    wf fastest = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) fastest = wf_max(fastest, wf_abs(m->approach[i]));
    wf least = wf_splat(TUNING.new_patch_tolerance);
    wf usual = size * (TUNING.patch_tolerance / dt);
    wf on_ground = wf_min(wf_max(TUNING.ground_patch_tolerance * fastest, least), usual);
    return wf_select(wf_positive(m->load), wf_select(is_b_movable, usual, on_ground), least);
}

// ---- Effective masses

// K = J M^-1 J^T. A freedom's Jacobian has the linear part axis_i and the angular part arm x axis_i if it is along an
// axis, and just the angular part axis_i if it is about one.
LANE_INLINE void find_k(contact_bundle *c, const tum_mobility mobility[2], int freedoms, wmask lanes) {
    wf k[FREEDOMS][FREEDOMS];
    UNROLLED for (int side = 0; side < 2; side++) {
        w3 angular[FREEDOMS];
        UNROLLED for (int i = 0; i < freedoms; i++) {
            angular[i] = i < TWIST ? w3_cross(c->arm[side], c->axis[i]) : c->axis[i - TWIST];
            w3 spin = wsym_apply(mobility[side].inverse_inertia, angular[i]);
            UNROLLED for (int j = 0; j <= i; j++) {
                k[i][j] = side ? k[i][j] + w3_dot(spin, angular[j]) : w3_dot(spin, angular[j]);
            }
        }
    }
    w3 inverse_mass = w3_add(mobility[0].inverse_mass, mobility[1].inverse_mass);
    UNROLLED for (int i = 0; i < freedoms; i++) {
        UNROLLED for (int j = 0; j <= i; j++) {
            if (i < TWIST) k[i][j] += w3_dot(w3_mul(inverse_mass, c->axis[i]), c->axis[j]);
            wf_assign(&K(i, j), lanes, k[i][j]);
        }
    }
}

// 1 / k, or 0 where k is tiny beside `scale`: locks have left the row all but unable to move anything.
LANE_INLINE wf mass_from(wf k, wf scale) { return wf_keep(wf_less(1e-6f * scale, k), wf_inverse_or_zero(k)); }

// The inverse effective mass along the normal at the middle of a patch's points, times their number. Those that are
// well clear bear nothing, and come and go as the manifold is found again, so they must not change its stiffness.
LANE_INLINE wf k_together(contact_bundle *c, contact_scalars scalars, int points) {
    wf least = c->first.separation;
    UNROLLED for (int i = 1; i < points; i++) least = wf_min(least, point_at(c, i)->separation);
    wf per_gap = 1 / (TUNING.clear_gap * scalars.size);
    wf count = WF_ZERO;
    wf lever[2] = {WF_ZERO, WF_ZERO};
    UNROLLED for (int i = 0; i < points; i++) {
        wf weight = wf_clamp(2 - (point_at(c, i)->separation - least) * per_gap, WF_ZERO, wf_splat(1));
        weight = wf_keep(wf_less(wf_splat((float)i), scalars.point_count), weight);
        count += weight;
        lever[0] += in_patch(c, i)->lever[0] * weight;
        lever[1] += in_patch(c, i)->lever[1] * weight;
    }
    return count * K(NORMAL, NORMAL) + 2 * (lever[0] * K(NORMAL, TILT_1) + lever[1] * K(NORMAL, TILT_2)) +
           (lever[0] * (lever[0] * K(TILT_1, TILT_1) + 2 * lever[1] * K(TILT_1, TILT_2)) +
            lever[1] * lever[1] * K(TILT_2, TILT_2)) *
               wf_inverse_or_zero(count);
}

// A point's row is (1, lever_1, lever_2) in the normal and the two tilts. K times that is its response, and the row
// times its response is its own k.
LANE_INLINE void find_point_masses(contact_bundle *c, const tum_mobility mobility[2], contact_scalars scalars,
                                   wmask lanes, int points, bool patch) {
    wf scale = w3_largest(w3_add(mobility[0].inverse_mass, mobility[1].inverse_mass));
    wf together = patch ? k_together(c, scalars, points) : WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        wf k = K(NORMAL, NORMAL);
        if (patch) {
            patch_point *point = in_patch(c, i);
            wf lever_1 = point->lever[0];
            wf lever_2 = point->lever[1];
            point->response[0] = k + lever_1 * K(NORMAL, TILT_1) + lever_2 * K(NORMAL, TILT_2);
            point->response[1] = K(TILT_1, NORMAL) + lever_1 * K(TILT_1, TILT_1) + lever_2 * K(TILT_1, TILT_2);
            point->response[2] = K(TILT_2, NORMAL) + lever_1 * K(TILT_2, TILT_1) + lever_2 * K(TILT_2, TILT_2);
            k = point->response[0] + lever_1 * point->response[1] + lever_2 * point->response[2];
        }
        // Points close together are springs in parallel, which must not add up to a stiffer one than is stable.
        wf_assign(&row->compliance, lanes, c->softness * (patch ? wf_max(k, together) : k));
        row->mass = wf_keep(wf_less(wf_splat((float)i), scalars.point_count), mass_from(k, scale));
        row->soft_mass = wf_keep(wf_positive(row->mass), wf_inverse_or_zero(k + row->compliance));
    }
}

LANE_INLINE void find_friction_masses(contact_bundle *c, bool patch) {
    // The 2 by 2 block is scaled by its larger entry, so that its determinant can't underflow. A lock can make it
    // singular, so a little is added to its diagonal.
    wf unit = mass_from(wf_max(K(TANGENT_1, TANGENT_1), K(TANGENT_2, TANGENT_2)), K(NORMAL, NORMAL));
    wf k11 = K(TANGENT_1, TANGENT_1) * unit + 1e-4f;
    wf k22 = K(TANGENT_2, TANGENT_2) * unit + 1e-4f;
    wf k12 = K(TANGENT_1, TANGENT_2) * unit;
    wf inverse = unit / (k11 * k22 - k12 * k12);
    c->stick_mass[0] = k22 * inverse;
    c->stick_mass[1] = -k12 * inverse;
    c->stick_mass[2] = k11 * inverse;
    // One over a bound on the block's largest eigenvalue (Gershgorin), so that a step with it never overshoots.
    c->slide_mass = unit / (1 + wf_abs(k12));
    if (!patch) return;

    // With the tangents held: the Schur complement of their block.
    wf held[2];
    tangents_against_twist(c, held);
    wf twist_k = K(TWIST, TWIST) - (held[0] * K(TWIST, TANGENT_1) + held[1] * K(TWIST, TANGENT_2));
    c->twist_mass = mass_from(twist_k, K(TILT_1, TILT_1) + K(TILT_2, TILT_2));
    if (!c->rolling) return;
    wf largest_tilt = wf_max(K(TILT_1, TILT_1), K(TILT_2, TILT_2)) + wf_abs(K(TILT_1, TILT_2));
    c->rolling_mass = wf_keep(wf_positive(c->rolling_arm), mass_from(largest_tilt, K(TWIST, TWIST)));
}

// Other than in `lanes` it keeps K and the compliances, from which the rest come out as they were.
LANE_INLINE void find_masses(contact_bundle *c, const tum_mobility mobility[2], contact_scalars scalars, wmask lanes,
                             int points, bool patch) {
    find_k(c, mobility, patch ? FREEDOMS : 3, lanes);
    find_point_masses(c, mobility, scalars, lanes, points, patch);
    find_friction_masses(c, patch);
}

void TUM_LANES(tum_update_contact_masses)(contact_bundle *c, uint32_t lanes) {
    tum_motion_pair v = gather_velocities(&c->header);
    tum_mobility mobility[2];
    gather_mobilities(&c->header, &v, mobility);
    FOR_SIZE_OF(c, find_masses, c, mobility, gather_scalars(c), wmask_from_bits(lanes));
}

// ---- Warm starting. Contacts keep forces, not impulses, since the substep may differ from tick to tick.

LANE_INLINE void prepare_points(contact_bundle *c, const manifold_lanes *m, float h, int points, bool patch) {
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        row->impulse = m->force[i] * h;
        row->earlier_impulse = -row->impulse; // each substep begins by adding `impulse`, the first too
        if (!patch) continue;

        // Tilting at w moves the point along the normal at (w x from_center) . normal.
        w3 from_center = w3_sub(m->arm[i], c->arm[0]);
        wf lever_1 = w3_dot(from_center, c->axis[TANGENT_2]);
        wf lever_2 = -w3_dot(from_center, c->axis[TANGENT_1]);
        patch_point *point = in_patch(c, i);
        point->lever[0] = lever_1;
        point->lever[1] = lever_2;
        point->twist_arm = TUNING.twist_arm * wf_sqrt(lever_1 * lever_1 + lever_2 * lever_2);
    }
}

LANE_INLINE void prepare_friction(contact_bundle *c, const manifold_lanes *m, float h, bool patch) {
    wf4 force_and_twist = wf_gather(c->header.items, CONTACT(friction_force));
    w3 slip = w3_of(wf_gather(c->header.items, CONTACT(slip)));
    UNROLLED for (int i = 0; i < 2; i++) {
        c->friction_impulse[i] = w3_dot(w3_of(force_and_twist), c->axis[TANGENT_1 + i]) * h;
        c->anchor[i] = -w3_dot(slip, c->axis[TANGENT_1 + i]);
    }
    if (!patch) return;

    wf4 torque_and_slip = wf_gather(m->full.items, CONTACT(rolling_torque));
    c->twist_impulse = wf_keep(~one_point_lanes(c), force_and_twist.w * h);
    c->twist_anchor = -torque_and_slip.w;
    c->rolling_arm = wf_gather(c->header.items, CONTACT(rolling_arm)).x;
    c->rolling_impulse[0] = WF_ZERO;
    c->rolling_impulse[1] = WF_ZERO;
    c->rolling = wmask_bits(wf_positive(c->rolling_arm));
    if (!c->rolling) return;
    // Its resistance to spinning shares friction's limit, which so can't be nothing.
    c->friction = wf_max(c->friction, wf_keep(wf_positive(c->rolling_arm), wf_splat(1e-6f)));
    w3 torque = w3_keep(wf_positive(c->rolling_arm), w3_of(torque_and_slip));
    UNROLLED for (int i = 0; i < 2; i++) c->rolling_impulse[i] = w3_dot(torque, c->axis[TANGENT_1 + i]) * h;
}

LANE_INLINE void warm_start(contact_bundle *c, tum_motion_pair *v, int points, bool patch) {
    wf impulses[FREEDOMS] = {[TANGENT_1] = c->friction_impulse[0], [TANGENT_2] = c->friction_impulse[1]};
    if (patch) {
        impulses[TWIST] = c->twist_impulse;
        impulses[TILT_1] = c->rolling_impulse[0];
        impulses[TILT_2] = c->rolling_impulse[1];
    }
    UNROLLED for (int i = 0; i < points; i++) {
        wf impulse = point_at(c, i)->impulse;
        impulses[NORMAL] += impulse;
        if (!patch) continue;
        impulses[TILT_1] += in_patch(c, i)->lever[0] * impulse;
        impulses[TILT_2] += in_patch(c, i)->lever[1] * impulse;
    }
    apply_to_bodies(c, v, impulses, patch);
}

// ---- The rarer cases

// A contact's arms stay fixed through the tick, so it would hold a on a straight line. But a box on a turntable, which
// turns as one with it, must accelerate by w x (w x offset), with w as b's spin, or it creeps outwards. `centrifugal`
// is set to minus that acceleration. The passes add it to the motion that they measure, so the rows supply the inward
// force that cancels it. Bodies count as turning as one if their spins, and their velocities at the contact, agree to
// within about a quarter.
LANE_INLINE void prepare_corotation(contact_bundle *c, const tum_motion_pair *start, w3 offset, float dt) {
    const float agreement2 = 0.06f;
    w3 spin = w3_of(start->angular[1]);
    w3 orbit = w3_cross(spin, offset);
    wf spin2 = w3_length2(spin);
    wmask is_moderate = wf_less(spin2 * (dt * dt), wf_splat(0.25f)) & wf_less(wf_splat(1e-4f), spin2);
    wmask as_one = wf_less(w3_length2(w3_sub(w3_of(start->angular[0]), spin)), agreement2 * spin2) & is_moderate;
    if (wmask_bits(as_one))
        as_one &= wf_less(w3_length2(relative_velocity(start, c->arm[0], c->arm[1])), agreement2 * w3_length2(orbit));
    c->corotating = wmask_bits(as_one);
    if (!c->corotating) return;

    // The acceleration turns with the bodies. Taken a third of the way through the tick, it gives the right
    // displacement at the end.
    w3 outwards = w3_cross(orbit, spin);
    outwards = w3_keep(as_one, w3_add(outwards, w3_times(w3_cross(spin, outwards), dt / 3)));
    UNROLLED for (int i = 0; i < 3; i++) c->centrifugal[i] = w3_dot(outwards, c->axis[i]);
}

// Friction acts on how the surfaces move on each other, so the passes add a conveyor's speed to what they measure.
static void prepare_conveyors(contact_bundle *c, const tum_conveyed *conveyed) {
    w3 velocity = W3_ZERO;
    for (uint32_t lane = 0; lane < c->header.count; lane++)
        w3_set_lane(&velocity, lane, tum_conveyed_velocity(conveyed, c->header.items[lane]));
    c->conveying = wmask_bits(wf_positive(w3_length2(velocity)));
    UNROLLED for (int i = 0; i < 2; i++) c->belt[i] = w3_dot(velocity, c->axis[TANGENT_1 + i]);
}

// Of these lanes, those that bear all the load that an overlap may give.
static wmask lanes_at_full_load(const contact_bundle *c, uint32_t lanes, wf load, const tum_step_context *step) {
    wf assembly = assembly_weight(c, step);
    wf heaviest = wf_gather(c->header.bodies[0], BODY(heaviest)).x * step->reference_gravity;
    wf most = TUNING.yield_weights * wf_max(assembly, heaviest);
    FOR_EACH_LANE(lane, lanes & ~wmask_bits(wf_positive(assembly))) {
        const tum_solver_body *moved = c->header.bodies[c->header.read_only[0] >> lane & 1][lane];
        most[lane] = tum_most_overlap_load(step->plan, moved->slot);
    }
    return wmask_from_bits(lanes) & wf_less(most, load);
}

// A spring that pushed out of a deep overlap would throw the bodies apart. At rest under the last tick's load, it would
// be compliance * impulse / bias_rate deep (step_context.h, with v = 0). So each point's separation is clamped to a
// little more than that depth, and the rest of the overlap is left to the pass of depenetration.
//
// That little more lets the spring take over an overlap within some ticks. But walls, joints or their own concave
// shapes may hold two bodies in overlap for good. The load would then grow without end, and throw them if they came
// free. So past a few times their weight, it grows only as they are pressed deeper.
LANE_INLINE void set_overlaps_aside(contact_bundle *c, const manifold_lanes *m, wf size, wmask is_b_movable,
                                    wmask is_uneven, const tum_step_context *step, int points) {
    wf bias_rate = bias_rate_of(c, step);
    wf per_rate = 1 / bias_rate;
    wf yielding = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) yielding =
        wf_max(yielding, point_at(c, i)->compliance * point_at(c, i)->impulse);
    wf least_separation = yielding * (-TUNING.spring_depth_factor / bias_rate) - TUNING.spring_depth * size;
    least_separation =
        wf_min(least_separation, wf_keep(wmask_from_bits(c->supports) & is_uneven, -TUNING.support_depth * size));
    wf deepest = c->first.separation;
    UNROLLED for (int i = 1; i < points; i++) deepest = wf_min(deepest, point_at(c, i)->separation);
    uint32_t growing = wmask_bits(wf_less(deepest + TUNING.spring_depth * size, yielding * -per_rate)) & c->supports;
    wmask is_full = growing ? lanes_at_full_load(c, growing, m->load, step) : (wmask){0};
    wf overlap = WF_ZERO;
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        wf least = wf_select(is_full, row->compliance * row->impulse * -per_rate, least_separation);
        overlap = wf_max(overlap, wf_keep(m->present[i], least - row->separation));
        row->separation = wf_max(row->separation, least);
    }
    c->overlapping = (uint16_t)wmask_bits(wf_positive(overlap));
    uint32_t deep = wmask_bits(wf_less(TUNING.embedded_depth * size, overlap) & ~is_b_movable);
    c->pinned = 0;
    FOR_EACH_LANE(lane, deep & wmask_bits(is_full)) {
        const tum_contact *contact = c->header.items[lane];
        c->pinned |= (uint16_t)(contact->is_on_kinematic << lane);
    }
    uint32_t embedded = deep & ~(uint32_t)(c->header.read_only[0] | c->pinned);
    FOR_EACH_LANE(lane, embedded) {
        tum_solver_body *a = c->header.bodies[0][lane];
        a->embedded = 1;
    }
}

// A contact in a jam gets the compliance at which it would bear just its yield force, were one body to stay where it is
// while the other comes on. So it is mostly a damper, which stores nothing, and lets go of a body that has got away.
static void prepare_yielding(contact_bundle *c, const manifold_lanes *m, const tum_motion_pair *start,
                             const tum_step_context *step, int points) {
    wf force = WF_ZERO;
    for (uint32_t lane = 0; lane < c->header.count; lane++)
        force[lane] = tum_yield_force(step->jams, c->header.items[lane]);
    wmask yields = wf_positive(force);
    c->yielding = (uint16_t)wmask_bits(yields);
    if (!c->yielding) return;

    wf along[2];
    for (int side = 0; side < 2; side++) {
        w3 velocity = w3_add(w3_of(start->linear[side]), w3_cross(w3_of(start->angular[side]), c->arm[side]));
        along[side] = w3_dot(velocity, c->axis[NORMAL]);
    }
    wf advance = wf_max(wf_max(-along[0], along[1]), WF_ZERO);
    wf speeds = WF_ZERO; // the sum of what each point's row resists
    for (int i = 0; i < points; i++) {
        wf speed = wf_max(advance, m->approach[i]) - point_at(c, i)->separation * bias_rate_of(c, step);
        speeds += wf_keep(m->present[i], wf_max(speed, WF_ZERO));
    }
    wf compliance = speeds * wf_inverse_or_zero(force * step->h);
    for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        wf_assign(&row->compliance, yields, wf_max(compliance, row->compliance));
    }
    wf_assign(&c->max_push_speed, yields, wf_splat(TUM_MAX_SPEED)); // which lifts the rigid limit
    wf_assign(&c->slenderness, yields, WF_ZERO);                    // so that these masses are kept
    c->watched &= (uint16_t)~c->yielding;
    c->pinned |= c->yielding;
    TUM_LANES(tum_update_contact_masses)(c, 0); // from the new compliances, rounded as they would be for a neighbour
}

// Picks the lanes that have a loaded, cornered body a turning on b. Moving only a's arm would not keep angular momentum
// exactly, so in what floats free neither moves.
LANE_INLINE void prepare_drift(const struct tum_body_store *store, contact_bundle *c, const tum_motion_pair *start,
                               float dt) {
    w3 spin = w3_sub(w3_of(start->angular[0]), w3_of(start->angular[1]));
    wf turn2 = w3_length2(spin) * (dt * dt) * wf_gather(c->header.bodies[0], BODY(turn)).w;
    wmask is_followed = wf_less(wf_splat(TUNING.least_followed_turn * TUNING.least_followed_turn), turn2) &
                        wf_less(turn2, wf_splat(TUNING.most_followed_turn * TUNING.most_followed_turn));
    uint32_t lanes = wmask_bits(is_followed) & c->supports & ~c->header.read_only[0];
    c->drifting = lanes;
    if (!lanes) return;
    c->drift = W3_ZERO;
    c->edged = 0;
    FOR_EACH_LANE(lane, lanes) {
        const tum_solver_body *a = c->header.bodies[0][lane];
        if (!a->grounded) continue;
        bool is_edged;
        v3 drift = tum_arm_drift(store, a, w3_lane(&spin, lane), w3_lane(&c->arm[0], lane),
                                 w3_lane(&c->axis[NORMAL], lane), dt, &is_edged);
        c->edged |= (uint16_t)(is_edged << lane);
        w3_set_lane(&c->drift, lane, drift);
    }
}

// The lanes that may close fast enough for the impact solver, which decides for itself. The least speed is halved here,
// to allow for what the substeps add. A heavy body strikes a light one that moves with it as soon as that is stopped.
LANE_INLINE uint32_t lanes_to_watch(contact_bundle *c, const manifold_lanes *m, const tum_motion_pair *start,
                                    wf mass_ratio, wf restitution, wf size, const tum_step_context *step, int points) {
    wmask bounces = wf_positive(restitution) & ~wmask_from_bits(c->supports);
    wmask is_uneven = wf_less(wf_splat(TUNING.even_mass_ratio), mass_ratio);
    wf hard = hard_speeds(mass_ratio, size, step->reference_gravity);
    wf least = wf_select(bounces, wf_splat(TUNING.least_bounce_speed), hard) / 2;

    wf more = WF_ZERO;
    if (wmask_bits(bounces | is_uneven)) {
        w3 acceleration_a = w3_of(wf_gather(c->header.bodies[0], BODY(acceleration)));
        w3 acceleration_b = w3_of(wf_gather(c->header.bodies[1], BODY(acceleration)));
        wf gain = w3_dot(w3_sub(acceleration_b, acceleration_a), c->axis[NORMAL]) * step->dt;
        wf together = wf_min(wf_abs(w3_dot(w3_of(start->linear[0]), c->axis[NORMAL])),
                             wf_abs(w3_dot(w3_of(start->linear[1]), c->axis[NORMAL])));
        more = wf_keep(is_uneven | bounces, wf_max(gain, WF_ZERO) + together);
        // As bodies turn, so do their points' velocities. A bounce that is missed loses energy by its restitution
        // squared.
        wf spin = w3_sum(w3_abs(w3_of(start->angular[0]))) + w3_sum(w3_abs(w3_of(start->angular[1])));
        more += wf_keep(bounces, restitution * restitution * spin * w3_length(c->arm[0]));
    }
    uint32_t closes = 0;
    UNROLLED for (int i = 0; i < points; i++) {
        wf speed = m->approach[i] + more;
        closes |= wmask_bits(wf_less(least, speed) & wf_less(point_at(c, i)->separation, speed * (2 * step->dt)));
    }
    return closes & ((1u << c->header.count) - 1);
}

LANE_INLINE void prepare(const struct tum_body_store *store, contact_bundle *c, const tum_step_context *step,
                         int points, bool patch) {
    wf4 normal_and_friction = wf_gather(c->header.items, CONTACT(normal));
    wf4 offset_and_restitution = wf_gather(c->header.items, CONTACT(offset));
    contact_scalars scalars = gather_scalars(c);
    c->axis[NORMAL] = w3_of(normal_and_friction);
    c->axis[TANGENT_1] = w3_perpendicular(c->axis[NORMAL]);
    c->axis[TANGENT_2] = w3_cross(c->axis[NORMAL], c->axis[TANGENT_1]);
    c->friction = normal_and_friction.w;
    c->rolling = false;

    tum_motion_pair start = gather_motions(&c->header, BODY(start_velocity));
    manifold_lanes m; // not zeroed, since most of it is a dummy that is seldom needed
    m.offset = w3_of(offset_and_restitution);
    m.count = scalars.point_count;
    find_full_contacts(c, &m.full, patch);
    read_points(c, &m, &start, points);
    c->arm[0] = center_of_pressure(c, &m, points, step->dt);
    c->arm[1] = w3_add(c->arm[0], m.offset);

    tum_motion_pair v = gather_velocities(&c->header);
    tum_mobility mobility[2];
    gather_mobilities(&c->header, &v, mobility);
    wf mass_ratio = wf_max(start.linear[0].w, start.linear[1].w) * wf_max(v.linear[0].w, v.linear[1].w);
    wf rate = wf_splat(TUNING.contact_softness_rate);
    if (patch) {
        wmask bears_heavy = wf_less(wf_splat(TUNING.least_load_ratio), mass_ratio) & wf_positive(m.load);
        rate = wf_select(bears_heavy & ~one_point_lanes(c), wf_splat(TUNING.uneven_softness_rate), rate);
    }
    c->softness = wf_min(rate * step->h / wf_sqrt(scalars.size), wf_splat(TUNING.most_softness));
    c->max_push_speed = scalars.size * wf_max(wf_splat(TUNING.push_speed), TUNING.linear_depth * bias_rate_of(c, step));
    if (patch) c->tolerance = patch_tolerance(&m, scalars.size, is_movable(&mobility[1]), step->dt, points);
    c->header.isotropic = are_isotropic(mobility);
    wf anisotropic = wf_max(mobility[0].anisotropic, mobility[1].anisotropic);
    c->slenderness = wf_keep(wf_less(wf_splat(1), anisotropic), anisotropic);
    c->rotating = wmask_bits(wf_positive(c->slenderness));
    prepare_points(c, &m, step->h, points, patch);
    prepare_friction(c, &m, step->h, patch);
    find_masses(c, mobility, scalars, EVERY_LANE, points, patch);
    prepare_corotation(c, &start, m.offset, step->dt);
    c->conveying = false;
    if (step->conveyed) prepare_conveyors(c, step->conveyed);
    warm_start(c, &v, points, patch);

    c->supports = (uint16_t)wmask_bits(wf_less(wf_splat(TUNING.support_acceleration), m.load * K(NORMAL, NORMAL)));
    wmask is_uneven = wf_less(wf_splat(TUNING.even_mass_ratio), mass_ratio);
    set_overlaps_aside(c, &m, scalars.size, is_movable(&mobility[1]), is_uneven, step, points);
    c->watched =
        (uint16_t)lanes_to_watch(c, &m, &start, mass_ratio, offset_and_restitution.w, scalars.size, step, points);
    c->struck = 0;
    c->yielding = 0;
    if (step->jams && step->jams->yielding.count) prepare_yielding(c, &m, &start, step, points);
    prepare_drift(store, c, &start, step->dt);
}

uint32_t TUM_LANES(tum_prepare_contacts)(const struct tum_body_store *store, contact_bundle *c,
                                         const tum_step_context *step) {
    FOR_SIZE_OF(c, prepare, store, c, step);
    return (c->watched ? TUM_HAS_IMPACTS : 0) | (c->overlapping ? TUM_HAS_OVERLAPS : 0);
}
