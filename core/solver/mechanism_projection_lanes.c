// What changes a group's velocities or displacements at one pose: impacts, and the end of the tick. Each is the least
// change, weighted by mass, that brings the rows to some targets.
#include "core/solver/mechanism_gears.h"
#include "core/solver/mechanism_servos.h"
#include "core/solver/mechanism_system.h"

static void prepare_projection(tum_mechanism_group *group, mechanism_factors purpose) {
    if (group->factors == purpose) return;
    TUM_LANES(tum_build_mechanism_rows)(group);
    TUM_LANES(tum_scale_mechanism_rows)(group, EVERY_LANE);
    TUM_LANES(tum_factor_mechanisms)(group, purpose, EVERY_LANE);
}

static void target_present_rates(tum_mechanism_group *group) {
    for (uint32_t number = 0; number < group->topology->joints.count; number++) {
        const tum_topology_joint *described = &group->topology->joints.items[number];
        const mechanism_body *a = &group->bodies[group->joints[number].body[0]];
        const mechanism_body *b = &group->bodies[group->joints[number].body[1]];
        mechanism_row *rows = rows_of(group, number);
        uint32_t anchors = tum_anchor_rows(described);
        w3 rate = anchor_rate(&group->joints[number], a, b);
        for (uint32_t i = 0; i < described->rows; i++)
            rows[i].target = i < anchors ? w3_at(rate, (int)i) : rate_of(&rows[i], a, b);
    }
    for (uint32_t gear = 0; gear < group->topology->gears.count; gear++)
        gear_half(group, gear, 0)->target = rate_of_gear(group, gear);
}

typedef enum { VELOCITIES, DISPLACEMENTS } motion_kind;

static const size_t LINEAR[] = {[VELOCITIES] = BODY(velocity), [DISPLACEMENTS] = BODY(shift)};
static const size_t ANGULAR[] = {[VELOCITIES] = BODY(spin), [DISPLACEMENTS] = BODY(turn)};

static void note_motion(tum_mechanism_group *group, motion_kind kind) {
    TUM_LANES(tum_gather_mechanism_motion)(group, LINEAR[kind], ANGULAR[kind]);
    for (mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++) {
        body->noted[kind][0] = body->velocity;
        body->noted[kind][1] = body->spin;
    }
}

// Contacts push a body as if it had no added inertia, so what they have done to it is cut down to suit.
static void share_with_added_inertia(mechanism_body *body, const w3 noted[2], wmask lanes) {
    wf change[BODY_FREEDOMS];
    to_freedoms(body, w3_sub(body->velocity, noted[0]), w3_sub(body->spin, noted[1]), change);
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) change[i] *= added_share_of(body, i);
    body->velocity = w3_select(lanes, w3_sub(body->velocity, linear_part(change)), body->velocity);
    body->spin = w3_select(lanes, w3_sub(body->spin, angular_part(body, change)), body->spin);
}

static void project(tum_mechanism_group *group, motion_kind kind) {
    mechanism_body *end = group->bodies + group->topology->body_count;
    TUM_LANES(tum_gather_mechanism_motion)(group, LINEAR[kind], ANGULAR[kind]);
    for (mechanism_body *body = group->bodies; any(group->has_added_inertia) && body < end; body++)
        share_with_added_inertia(body, body->noted[kind], group->has_added_inertia);
    TUM_LANES(tum_solve_mechanism_rows)(group);
    for (mechanism_body *body = group->bodies; body < end; body++) {
        scatter_body(body, LINEAR[kind], ANGULAR[kind]);
        body->noted[kind][0] = body->velocity;
        body->noted[kind][1] = body->spin;
    }
}

static void add_up_loads(tum_mechanism_group *group) {
    add_to_totals(group);
    add_to_efforts(group, false);
    add_to_gear_totals(group);
}

// ---- Impacts

void TUM_LANES(tum_note_mechanism_rates)(tum_mechanism_group *group) {
    prepare_projection(group, FOR_IMPACT);
    TUM_LANES(tum_gather_mechanism_motion)(group, BODY(velocity), BODY(spin));
    target_present_rates(group);
}

float TUM_LANES(tum_share_that_motors_hold)(const tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    wf shares = wf_splat(1);
    for (uint32_t number = 0; number < t->joints.count; number++) {
        if (!(t->joints.items[number].layout & TUM_JOINT_BOUNDS_COORDINATE)) continue;
        const mechanism_joint *joint = &group->joints[number];
        wf impulse = wf_abs(wf_from(group->solution[t->first_rows.items[number] + t->joints.items[number].locked]));
        wmask by_servo = holds_in_impact(group, number);
        wf most = joint->joint.most_motor_impulse;
        if (joint->joint.has_servo) most = wf_select(by_servo, joint->joint.servo.most_impulse, most);
        wmask slips = (by_servo | is_on_piece(&joint->coordinate, AT_SPEED)) & wf_less(most, impulse);
        shares = wf_select(slips & wf_positive(most), wf_min(most / impulse, shares), shares);
    }
    float share = 1;
    for (uint32_t lane = 0; lane < group->lane_count; lane++) share = f_min(share, shares[lane]);
    return share;
}

double TUM_LANES(tum_load_mechanisms_with_impact)(tum_mechanism_group *group) {
    add_up_loads(group);
    wf work = WF_ZERO;
    const tum_topology *t = group->topology;
    for (uint32_t i = 0; i < t->row_count; i++) work += wf_from(group->solution[i]) * group->rows[i].target;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        if (!(t->joints.items[number].layout & TUM_JOINT_BOUNDS_COORDINATE)) continue;
        uint32_t row = t->first_rows.items[number] + t->joints.items[number].locked;
        wmask is_within_limits = wf_less(wf_abs(group->joints[number].coordinate.piece), wf_splat(AT_HIGH_LIMIT));
        work -= wf_keep(is_within_limits, wf_from(group->solution[row]) * group->rows[row].target);
    }
    double total = 0;
    for (uint32_t lane = 0; lane < group->lane_count; lane++) total += work[lane];
    return total;
}

// ---- Closing gaps

// How far a bounded row is past its limits. Where that is more than rounding, it is held there.
static wf hold_passed_limit(mechanism_joint *joint, bounded_row *bounds, wf position, wf slop) {
    const joint_bundle *j = &joint->joint;
    bool is_swing = bounds == &joint->swing;
    wf past = position - (is_swing ? wf_min(position, j->swing_limit) : wf_clamp(position, j->low, j->high));
    bounds->piece = wf_select(wf_less(slop, past), wf_splat(AT_HIGH_LIMIT), bounds->piece);
    bounds->piece = wf_select(wf_less(past, -slop), wf_splat(AT_LOW_LIMIT), bounds->piece);
    return past;
}

// Has each row aim to move by minus its gap. Returns the lanes where some gap is more than rounding.
static wmask target_gaps(tum_mechanism_group *group, const tum_step_context *step) {
    const tum_topology *t = group->topology;
    wmask is_wide = {0};
    for (uint32_t number = 0; number < t->joints.count; number++) {
        const tum_topology_joint *described = &t->joints.items[number];
        mechanism_joint *joint = &group->joints[number];
        mechanism_row *rows = rows_of(group, number);
        for (uint32_t i = 0; i < described->rows; i++) {
            wf unit = is_linear_row(described, i) ? group->length : wf_splat(1);
            wf slop = TUNING.least_gap * unit;
            wf gap = rows[i].position;
            if (i >= described->locked) gap = hold_passed_limit(joint, bounds_of(joint, described, i), gap, slop);
            wf most =
                wf_max(TUNING.open_gap * unit, closing_speed(group, is_linear_row(described, i), step) * step->dt);
            rows[i].target = wf_keep(~wf_positive(joint->openness), wf_clamp(-gap, -most, most));
            is_wide |= wf_less(slop, wf_abs(gap));
        }
    }
    if (!t->gears.count) return is_wide;
    wf most = wf_max(TUNING.open_gap * group->length, closing_speed(group, true, step) * step->dt);
    return TUM_LANES(tum_target_gear_errors)(group, most, step->dt) | is_wide;
}

// The rows are linear only for small turns. Near a dead centre a small gap would ask for a large one, and waits.
static void close_gaps(tum_mechanism_group *group, wmask lanes) {
    mechanism_body *end = group->bodies + group->topology->body_count;
    for (mechanism_body *body = group->bodies; body < group->bodies + group->body_count; body++) {
        body->velocity = W3_ZERO;
        body->spin = W3_ZERO;
    }
    TUM_LANES(tum_solve_mechanism_rows)(group);
    wf turn2 = WF_ZERO;
    for (const mechanism_body *body = group->bodies; body < end; body++) {
        wf shift2 = w3_length2(body->velocity) / (group->span * group->span);
        turn2 = wf_max(turn2, wf_max(w3_length2(body->spin), shift2));
    }
    wf share = wf_min(TUNING.most_closing_turn / wf_sqrt(turn2), wf_splat(1));
    for (mechanism_body *body = group->bodies; body < end; body++) {
        w3 shift = w3_of(wf_gather(body->bodies, BODY(shift)));
        w3 turn = w3_of(wf_gather(body->bodies, BODY(turn)));
        body->velocity = w3_select(lanes, w3_add_scaled(shift, body->velocity, share), shift);
        body->spin = w3_select(lanes, w3_add_scaled(turn, body->spin, share), turn);
        scatter_body(body, BODY(shift), BODY(turn));
    }
}

void TUM_LANES(tum_close_mechanisms)(tum_mechanism_group *group, const tum_step_context *step) {
    TUM_LANES(tum_build_mechanism_rows)(group);
    wmask has_gaps = along_with(group, target_gaps(group, step));
    prepare_projection(group, FOR_TICK_END);
    if (any(has_gaps)) close_gaps(group, has_gaps);
    note_motion(group, VELOCITIES);
    note_motion(group, DISPLACEMENTS);
    target_present_rates(group);
}

void TUM_LANES(tum_restore_mechanism_poses)(tum_mechanism_group *group) { project(group, DISPLACEMENTS); }

// ---- Relaxing

// Keeps which piece each bounded row is on, as the impulses that tum_store_joints stores.
static void store_pieces(mechanism_joint *joint) {
    joint_bundle *j = &joint->joint;
    const bounded_row *bounds = &joint->coordinate;
    wf token = wf_splat(1);
    j->impulses[MOTOR] = wf_keep(is_free(bounds), -bounds->piece * j->most_motor_impulse);
    j->impulses[LIMIT] = wf_keep(is_on_piece(bounds, AT_LOW_LIMIT), token);
    j->upper_impulse = wf_keep(is_on_piece(bounds, AT_HIGH_LIMIT), token);
    j->impulses[SWING] = wf_keep(is_on_piece(&joint->swing, AT_HIGH_LIMIT), token);
    if (j->has_servo) j->impulses[SPRING] = joint->saturation * joint->servo.most;
}

void TUM_LANES(tum_relax_mechanisms)(tum_mechanism_group *group, const tum_step_context *step) {
    const tum_topology *t = group->topology;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        const tum_topology_joint *described = &t->joints.items[number];
        mechanism_joint *joint = &group->joints[number];
        mechanism_row *rows = rows_of(group, number);
        for (uint32_t i = 0; i < described->rows; i++) rows[i].target = WF_ZERO;
        if (!(described->layout & TUM_JOINT_BOUNDS_COORDINATE)) continue;
        // A motor that has run into a limit has had its speed cut, and stops there.
        wmask is_running = is_on_piece(&joint->coordinate, AT_SPEED) &
                           wf_at_most(wf_abs(joint->coordinate.speed - joint->joint.motor_speed), WF_ZERO);
        rows[described->locked].target = wf_keep(is_running, joint->joint.motor_speed);
    }
    if (t->gears.count) TUM_LANES(tum_target_gear_rates)(group, false);
    project(group, VELOCITIES);
    add_up_loads(group);
    if (t->gears.count) TUM_LANES(tum_store_gears)(group, step->dt);

    for (uint32_t number = 0; number < t->joints.count; number++) {
        mechanism_joint *joint = &group->joints[number];
        wf error = wf_max(group->most_added * (1 / TUNING.added_inertia),
                          group->most_turn2 / (group->substep_turn * group->substep_turn));
        if (t->joints.items[number].layout) {
            store_pieces(joint);
            error = wf_max(error, error_of_spring(&joint->joint, step));
        }
        report_error(&joint->joint.header, error);
        TUM_LANES(tum_store_joints)(&joint->joint, step);
    }
}
