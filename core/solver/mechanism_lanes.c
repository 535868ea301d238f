// A group's substeps. mechanism.h has the method.
#include "core/bodies/integration.h"
#include "core/solver/mechanism_gears.h"
#include "core/solver/mechanism_loads.h"
#include "core/solver/mechanism_servos.h"
#include "core/solver/mechanism_system.h"

// Of a substep's solves. Changing every wrong piece at once is quickest, but can go round in a circle. Changing only
// the first never does (Murty, 1974), though it may be slow, and so at the last rows are only held and never let go.
enum { BLOCK_PIVOTS = 5, SINGLE_PIVOTS = 30, MOST_SOLVES = 36 };
enum { CURVATURE_SOLVES = 12 }; // after which those that have not settled are given up
static const float NO_BOUND = 1e15f;

// What is worked out once in a substep.
typedef struct {
    const tum_step_context *step;
    wf pushes; // N s: the springs' impulses, with a torque as a force at the mechanism's length
} substep;

// ---- Bodies

// Finds what takes the joints' last impulses out of the velocities.
static void find_unjointed_velocities(mechanism_body *body) {
    body->given_velocity = body->velocity;
    body->given_spin = body->spin;
    change_to(body, w3_of(wf_gather(body->previous, BODY(velocity))), w3_of(wf_gather(body->previous, BODY(spin))),
              body->start);
    wf applied[BODY_FREEDOMS];
    to_freedoms(body, body->applied_velocity, body->applied_momentum, applied);
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
        body->unjointed[i] = i < 3 ? -applied[i] : -applied[i] * body->mobility[i];
    }
}

// That of its centre of mass.
static w3 bulk_velocity_of(const tum_mechanism_group *group) {
    w3 momentum = W3_ZERO;
    for (const mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++)
        momentum = w3_add_scaled(momentum, w3_add(body->given_velocity, linear_part(body->start)),
                                 w3_largest(linear_part(body->inertia)));
    return w3_scale(momentum, wf_inverse_or_zero(group->own_mass));
}

// Sets its velocities to what they would be with no joints. Added inertia takes its share of the change. What it had
// before comes into the substep moving between the body's own velocity and its recent mean, and what is new with the
// whole mechanism, so that it brings no energy.
static void release_body(mechanism_body *body, wmask has_added_inertia, w3 bulk_velocity) {
    if (!any(has_added_inertia)) {
        body->velocity = w3_add(body->given_velocity, linear_part(body->unjointed));
        body->spin = w3_add(body->given_spin, angular_part(body, body->unjointed));
        return;
    }
    wf mean[BODY_FREEDOMS];
    wf bulk[BODY_FREEDOMS];
    wf released[BODY_FREEDOMS];
    change_to(body, bulk_velocity, W3_ZERO, bulk);
    change_to(body, body->mean_velocity, body->mean_spin, mean);
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
        wf per_inertia = body->root[i] * body->root[i];
        wf added_share = added_share_of(body, i);
        wf carried_share = wf_clamp((body->carried[i] - body->inertia[i]) * per_inertia, WF_ZERO, added_share);
        wf carried_velocity = body->start[i] + TUNING.vibration_damping * (mean[i] - body->start[i]);
        released[i] = body->unjointed[i] + added_share * (bulk[i] - body->unjointed[i]) +
                      carried_share * (carried_velocity - bulk[i]);
        released[i] = wf_select(has_added_inertia, released[i], body->unjointed[i]);
    }
    body->velocity = w3_add(body->given_velocity, linear_part(released));
    body->spin = w3_add(body->given_spin, angular_part(body, released));
}

static void finish_body(mechanism_body *body, bool is_final) {
    wf change[BODY_FREEDOMS];
    change_to(body, body->velocity, body->spin, change);
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
        change[i] -= body->unjointed[i];
        if (i >= 3) change[i] *= body->inertia[i];
    }
    body->applied_velocity = linear_part(change);
    body->applied_momentum = angular_part(body, change);
    scatter_body(body, BODY(velocity), BODY(spin));
    if (!is_final) return;
    memcpy(body->carried, body->added, sizeof body->carried);
    wf share = wf_splat(TUNING.vibration_damping);
    body->mean_velocity = w3_add_scaled(body->mean_velocity, w3_sub(body->velocity, body->mean_velocity), share);
    body->mean_spin = w3_add_scaled(body->mean_spin, w3_sub(body->spin, body->mean_spin), share);
}

// ---- Rows

// By its widest gap, with angles taken at the mechanism's length.
static wf openness_of(const tum_mechanism_group *group, uint32_t number) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    const joint_bundle *j = &group->joints[number].joint;
    const mechanism_row *rows = rows_of(group, number);
    wf gaps[2] = {WF_ZERO, WF_ZERO}; // rad and m
    for (uint32_t i = 0; i < described->locked; i++) {
        if (is_linear_row(described, i))
            gaps[1] = wf_max(gaps[1], wf_abs(rows[i].position));
        else
            gaps[0] = wf_max(gaps[0], wf_abs(rows[i].position));
    }
    wf gap = wf_max(gaps[0], gaps[1] / group->length);
    if (described->kind == TUM_GENERAL_JOINTS + TUM_DISTANCE)
        gap = wf_max(j->value - j->high, j->low - j->value) / group->length;
    return wf_clamp((gap - TUNING.shut_gap) * (1 / (TUNING.open_gap - TUNING.shut_gap)), WF_ZERO, wf_splat(1));
}

// The rate at which an open joint closes a gap, which is in m if `is_linear` and otherwise in rad.
LANE_INLINE wf closing_rate(const tum_mechanism_group *group, const mechanism_joint *joint, wf gap, bool is_linear,
                            const tum_step_context *step) {
    wmask is_open = wf_positive(joint->openness);
    if (!any(is_open)) return WF_ZERO;
    wf most = wf_keep(is_open, closing_speed(group, is_linear, step));
    return wf_keep(along_with(group, is_open), wf_clamp(gap * -TUNING.open_gap_rate, -most, most));
}

// The mass along a joint's coordinate with only its two bodies on it, and its locked rows held: one over their Schur
// complement. This is Gram-Schmidt on the scaled rows, which loses half the digits that elimination would.
static wf mass_along_coordinate(const tum_mechanism_group *group, uint32_t number) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    wf rows[MOST_ROWS][2 * BODY_FREEDOMS];
    wf length2 = WF_ZERO;
    for (int side = 0; side < 2; side++) {
        const mechanism_body *body = &group->bodies[group->joints[number].body[side]];
        for (int i = 0; i < BODY_FREEDOMS; i++) {
            wf unadded = body->plain_root[i] * wf_inverse_or_zero(body->root[i]);
            for (uint32_t row = 0; row <= described->locked; row++)
                rows[row][side * BODY_FREEDOMS + i] = rows_of(group, number)[row].scaled[side][i] * unadded;
        }
    }
    for (uint32_t row = 0; row <= described->locked; row++) {
        length2 = WF_ZERO;
        for (int i = 0; i < 2 * BODY_FREEDOMS; i++) length2 += rows[row][i] * rows[row][i];
        for (uint32_t later = row + 1; later <= described->locked; later++) {
            wf along = WF_ZERO;
            for (int i = 0; i < 2 * BODY_FREEDOMS; i++) along += rows[row][i] * rows[later][i];
            along *= wf_inverse_or_zero(length2);
            for (int i = 0; i < 2 * BODY_FREEDOMS; i++) rows[later][i] -= along * rows[row][i];
        }
    }
    return wf_inverse_or_zero(length2);
}

// A row's rate as the substep began, before it is first solved.
static wf starting_rate(const tum_mechanism_group *group, const mechanism_joint *joint, const mechanism_row *row) {
    wf rate = WF_ZERO;
    for (int side = 0; side < 2; side++) {
        const mechanism_body *body = &group->bodies[joint->body[side]];
        wf part = w3_dot(row->linear, w3_add(body->velocity, linear_part(body->start))) +
                  w3_dot(row->angular[side], w3_add(body->spin, angular_part(body, body->start)));
        rate += side ? -part : part;
    }
    return rate;
}

// With w its rate and z its damping ratio, a spring's impulse is -mass (w^2 h stretch + 2 z w h v). The stretch is
// taken as it is now, which keeps the spring's energy; only the damping is implicit.
static void set_spring(tum_mechanism_group *group, uint32_t number, const mechanism_row *row,
                       const tum_step_context *step) {
    mechanism_joint *joint = &group->joints[number];
    const joint_bundle *j = &joint->joint;
    wmask is_sprung = along_with(group, wf_positive(j->spring_rate));
    if (!any(is_sprung)) return;
    wf mass = mass_along_coordinate(group, number);
    wf phase = wf_min(j->spring_rate * step->h, wf_splat(TUNING.most_spring_phase));
    wf stretch = spring_stretch(j, row->position, starting_rate(group, joint, row), phase * step->inverse_h);
    joint->coordinate.spring = wf_keep(is_sprung, -mass * phase * phase * step->inverse_h * stretch);
    joint->coordinate.damping = wf_keep(is_sprung, mass * 2 * j->spring_damping_ratio * phase);
}

// It changes little within a tick, and a damper or an admin's drive has no use for it.
static void find_own_mass(tum_mechanism_group *group, uint32_t number) {
    mechanism_joint *joint = &group->joints[number];
    const joint_bundle *j = &joint->joint;
    if (joint->has_own_mass) return;
    wmask is_needed =
        along_with(group, wf_positive(j->spring_rate + j->servo.stiffness + wf_abs(j->servo.players_drive)));
    joint->own_mass = any(is_needed) ? wf_keep(is_needed, mass_along_coordinate(group, number)) : WF_ZERO;
    joint->has_own_mass = true;
}

static void set_bounds(tum_mechanism_group *group, uint32_t number, substep *s) {
    const tum_step_context *step = s->step;
    const tum_topology_joint *described = &group->topology->joints.items[number];
    mechanism_joint *joint = &group->joints[number];
    const joint_bundle *j = &joint->joint;
    const mechanism_row *row = rows_of(group, number) + described->locked;
    joint->openness = openness_of(group, number);
    if (described->layout & TUM_JOINT_BOUNDS_COORDINATE) {
        // A limit lets it close the room that there is. A rod's two limits are one, and always hold.
        bounded_row *bounds = &joint->coordinate;
        bool is_linear = is_linear_row(described, described->locked);
        wf within = wf_clamp(row->position, j->low, j->high);
        wf closing = described->locked ? WF_ZERO : closing_rate(group, joint, row->position - within, true, step);
        bounds->low = (j->low - within) * step->inverse_h + closing;
        bounds->high = (j->high - within) * step->inverse_h + closing;
        bounds->speed = wf_clamp(j->motor_speed, bounds->low, bounds->high);
        wf rate = starting_rate(group, joint, row);
        leave_far_limit(bounds, 2 * wf_abs(rate) + closing_speed(group, is_linear, step));
        bounds->piece = wf_select(wf_at_most(j->high, j->low), wf_splat(AT_LOW_LIMIT), bounds->piece);

        // A motor of any strength reaches its speed at once, and stalls before it tears its own mechanism apart.
        wf arm = is_linear ? wf_splat(1) : group->span;
        wf stalling = group->weight * (TUNING.bearable_weights / 4 * step->h) * (is_linear ? arm : group->length);
        wf to_gain = wf_abs(bounds->speed - rate);
        bounds->most = wf_min(j->most_motor_impulse, stalling + group->mass * arm * arm * to_gain);
        wf push;
        if (j->has_servo) {
            find_own_mass(group, number);
            push = set_servo(joint, row->position, rate, stalling, group->mass * arm * arm, step);
        } else {
            set_spring(group, number, row, step);
            push = wf_abs(bounds->spring);
        }
        if (group->topology->gears.count) push *= group->advantage;
        s->pushes += push / (is_linear ? wf_splat(1) : group->length);
        row++;
    }
    if (described->layout & TUM_JOINT_BOUNDS_SWING) {
        joint->swing.low = wf_splat(-NO_BOUND);
        joint->swing.speed = joint->swing.low;
        joint->swing.high = wf_max(j->swing_limit - row->position, WF_ZERO) * step->inverse_h;
        leave_far_limit(&joint->swing,
                        2 * wf_abs(starting_rate(group, joint, row)) + closing_speed(group, false, step));
    }
}

LANE_INLINE bool is_servo_row(const mechanism_joint *joint, const bounded_row *bounds) {
    return bounds == &joint->coordinate && joint->joint.has_servo;
}

static void set_targets(tum_mechanism_group *group, const tum_step_context *step) {
    const tum_topology *t = group->topology;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        const tum_topology_joint *described = &t->joints.items[number];
        mechanism_joint *joint = &group->joints[number];
        mechanism_row *rows = rows_of(group, number);
        for (uint32_t i = 0; i < described->locked; i++)
            rows[i].target =
                closing_rate(group, joint, rows[i].position, is_linear_row(described, i), step) - rows[i].curvature;
        for (uint32_t i = described->locked; i < described->rows; i++) {
            const bounded_row *bounds = bounds_of(joint, described, i);
            rows[i].target = wf_keep(~is_free(bounds), held_rate(bounds)) - rows[i].curvature;
            wf rest = is_servo_row(joint, bounds) ? servo_rest(joint, rows[i].compliance) : free_impulse(bounds);
            rows[i].rest = wf_keep(is_free(bounds), rest);
        }
    }
    if (t->gears.count) TUM_LANES(tum_target_gear_rates)(group, true);
}

// Returns the lanes where some bounded row was on the wrong piece. `solves` have come before the last.
static wmask update_pieces(tum_mechanism_group *group, int solves) {
    const tum_topology *t = group->topology;
    wmask changed = {0};
    for (uint32_t number = 0; number < t->joints.count; number++) {
        const tum_topology_joint *described = &t->joints.items[number];
        mechanism_joint *joint = &group->joints[number];
        for (uint32_t i = described->locked; i < described->rows; i++) {
            const mechanism_row *row = rows_of(group, number) + i;
            bounded_row *bounds = bounds_of(joint, described, i);
            wf rate = rate_of(row, &group->bodies[joint->body[0]], &group->bodies[joint->body[1]]) + row->curvature;
            wmask may_change = EVERY_LANE;
            if (solves >= BLOCK_PIVOTS) may_change = solves < SINGLE_PIVOTS ? ~changed : is_free(bounds);
            wf impulse = wf_from(group->solution[row - group->rows]);
            if (is_servo_row(joint, bounds)) {
                wmask has_moved = update_saturation(joint, impulse, rate, may_change, solves >= SINGLE_PIVOTS);
                changed |= has_moved;
                may_change &= ~has_moved;
            }
            changed |= update_piece(bounds, impulse, rate, may_change);
        }
    }
    return changed;
}

// ---- A substep

// rad^4: the square of how much a curvature would change for a new spin, which is about (turn + change) change.
LANE_INLINE wf change_for_spin(w3 spin, w3 assumed, float h) {
    wf change2 = w3_length2(w3_sub(spin, assumed)) * (h * h);
    return change2 * (w3_length2(spin) * (h * h) + change2);
}

// Returns the greatest of those. `turn2` gets the square of the greatest turn.
static wf curvature_change(const tum_mechanism_group *group, float h, wf *turn2) {
    wf most = WF_ZERO;
    wf spin2 = WF_ZERO;
    for (const mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++) {
        most = wf_max(most, change_for_spin(body->spin, body->assumed_spin, h));
        spin2 = wf_max(spin2, w3_length2(body->spin));
    }
    for (uint32_t i = 0; i < group->topology->joints.count; i++) {
        if (group->topology->joints.items[i].kind != TUM_GENERAL_JOINTS + TUM_DISTANCE) continue;
        w3 spin = line_spin_of(group, i);
        most = wf_max(most, change_for_spin(spin, group->joints[i].assumed_line_spin, h));
        spin2 = wf_max(spin2, w3_length2(spin));
    }
    *turn2 = spin2 * (h * h);
    return most;
}

// J: what the last answer's curvatures add to the energy. A row that is to stand still does the work of its impulse at
// the mean of its rates before and after, which in SHAKE are about equal and opposite.
static wf work_of_curvatures(const tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    wf work = WF_ZERO;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        uint32_t first = t->first_rows.items[number];
        for (uint32_t row = first; row < first + t->joints.items[number].rows; row++)
            work += wf_from(group->solution[row]) * (group->rows[row].last_curvature - group->rows[row].curvature);
    }
    return work / 2;
}

// J: its kinetic energy, and a little for what a fall could give it, so that rounding at rest is no share of it.
static wf available_energy(const tum_mechanism_group *group) {
    wf energy = WF_ZERO;
    for (const mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++) {
        wf velocities[BODY_FREEDOMS];
        to_freedoms(body, body->velocity, body->spin, velocities);
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) energy += body->inertia[i] * velocities[i] * velocities[i];
    }
    return energy / 2 + TUNING.resting_energy * group->weight * group->length;
}

// The greater of its shares of the mechanism's mass and of its kinetic energy.
static wf share_of_added_inertia(const tum_mechanism_group *group) {
    wf mass = WF_ZERO;
    wf energy = WF_ZERO;
    wf per_length2 = 1 / (group->length * group->length);
    for (const mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++) {
        wf velocities[BODY_FREEDOMS];
        to_freedoms(body, body->velocity, body->spin, velocities);
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
            wf beyond = wf_keep(wf_positive(added_share_of(body, i)), body->added[i] - body->inertia[i]);
            mass = wf_max(mass, i < 3 ? beyond : beyond * per_length2);
            energy = wf_max(energy, beyond * velocities[i] * velocities[i] / 2);
        }
    }
    return wf_max(mass * wf_inverse_or_zero(group->own_mass), energy / available_energy(group));
}

// Notes what the choice of substeps goes by.
static void measure_substep(tum_mechanism_group *group, wf turn2, wf work) {
    if (any(group->has_added_inertia))
        group->most_added = wf_max(wf_keep(group->has_added_inertia, share_of_added_inertia(group)), group->most_added);
    group->most_turn2 = wf_max(turn2, group->most_turn2);
    group->work = wf_max(group->work + work, WF_ZERO);
    for (uint32_t i = 0; i < group->topology->row_count; i++) group->rows[i].last_curvature = group->rows[i].curvature;
}

// Solves once, with the curvatures as they are. Returns the lanes whose answer calls for new factors. A lane that is
// no longer `solving` keeps its curvatures, factors and compliances, and so only gets its last answer again.
static wmask try_answer(tum_mechanism_group *group, substep *s, int solves, wmask solving, wmask needs_factors) {
    const tum_topology *t = group->topology;
    if (any(needs_factors)) TUM_LANES(tum_scale_mechanism_rows)(group, needs_factors);
    for (uint32_t i = 0; !solves && i < t->joints.count; i++) set_bounds(group, i, s);
    if (any(needs_factors)) TUM_LANES(tum_factor_mechanisms)(group, FOR_SUBSTEP, needs_factors);
    set_targets(group, s->step);
    w3 bulk = any(group->has_added_inertia) ? bulk_velocity_of(group) : W3_ZERO;
    for (uint32_t i = 0; i < t->body_count; i++) release_body(&group->bodies[i], group->has_added_inertia, bulk);
    TUM_LANES(tum_solve_mechanism_rows)(group);

    wmask was_off = update_pieces(group, solves);
    wf weight = group->weight * s->step->h + s->pushes;
    was_off |= TUM_LANES(tum_review_mechanism_loads)(group, weight, solving, ~was_off, s->step->h);
    return along_with(group, was_off & solving);
}

// What a joint forbids comes out as rounding, such as 1e-20 rad/s, whose square would be a denormal.
static void flush_spins(tum_mechanism_group *group) {
    for (mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++)
        body->spin = flush_to_zero(body->spin, body->spin);
}

static bool has_running_motor(const tum_mechanism_group *group) {
    for (uint32_t i = 0; i < group->topology->joints.count; i++) {
        const joint_bundle *j = &group->joints[i].joint;
        if (!(group->topology->joints.items[i].layout & TUM_JOINT_BOUNDS_COORDINATE)) continue;
        if (any(wf_positive(wf_abs(j->motor_speed)) & wf_positive(j->most_motor_impulse))) return true;
    }
    return false;
}

// Each answer's spins give better curvatures for the next: Newton's method, with one Jacobian. Where that doesn't
// converge, or makes energy, the substep is too long to follow the motion, and the curvatures are trusted less.
void TUM_LANES(tum_solve_mechanisms)(tum_mechanism_group *group, const tum_step_context *step, bool is_final) {
    const tum_topology *t = group->topology;
    TUM_LANES(tum_build_mechanism_rows)(group);
    TUM_LANES(tum_gather_mechanism_motion)(group, BODY(velocity), BODY(spin));
    for (uint32_t i = 0; i < t->body_count; i++) find_unjointed_velocities(&group->bodies[i]);

    substep s = {.step = step};
    wf trust = wf_splat(1);
    wf last_change = wf_splat(INFINITY);
    wf turn2 = WF_ZERO;
    wf work = WF_ZERO;
    wmask unsettled = EVERY_LANE;
    wmask solving = EVERY_LANE;
    wmask needs_factors = group->factors == FOR_SUBSTEP ? (wmask){0} : EVERY_LANE;
    for (int solves = 0; solves < MOST_SOLVES && any(solving); solves++) {
        if (solves + 1 >= CURVATURE_SOLVES) trust = wf_keep(~unsettled, trust);
        if (any(unsettled))
            TUM_LANES(tum_find_mechanism_curvatures)(group, step->h, trust, along_with(group, unsettled));
        wmask has_same_factors = solves ? ~needs_factors : EVERY_LANE;
        needs_factors = try_answer(group, &s, solves, solving, needs_factors);
        flush_spins(group);
        if (!is_final) {
            // Contacts are about to meet this answer, and a motor that is wrongly taken to push its hardest would have
            // flung its bodies at them.
            if (!step->has_contacts || !any(needs_factors) || !has_running_motor(group)) break;
            unsettled = (wmask){0};
            continue;
        }

        wf change = curvature_change(group, step->h, &turn2) * trust;
        unsettled = wf_less(group->tolerance * group->tolerance, change) & solving;
        wf enough = wf_select(has_same_factors, last_change / 2, 16 * last_change);
        trust = wf_select(unsettled & wf_less(enough, change), trust / 4, trust);
        last_change = change;
        wmask has_converged = solving & ~(along_with(group, unsettled) | needs_factors);
        if (!any(has_converged)) continue;

        work = wf_select(has_converged, work_of_curvatures(group), work);
        wmask gains = has_converged & wf_positive(trust * work);
        if (any(gains)) gains &= wf_less(TUNING.energy_gain * available_energy(group), group->work + work);
        trust = wf_keep(~gains, trust);
        unsettled |= gains;
        group->gained_energy |= gains;
        solving = along_with(group, unsettled) | needs_factors;
    }

    for (uint32_t i = 0; i < t->body_count; i++) finish_body(&group->bodies[i], is_final);
    if (any(needs_factors) || is_final) group->factors = is_final ? FOR_NOTHING : OUT_OF_DATE;
    if (!is_final) return;
    add_to_totals(group);
    add_to_efforts(group, FOR_SUBSTEP);
    add_to_gear_totals(group);
    measure_substep(group, turn2, work);
    group->has_rows = false;
}
