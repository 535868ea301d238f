// The passes over joints. joint_bundle.h has the method, and joint_rows.h each type's rows.
#include "core/solver/joint_rows.h"
#include "core/solver/servo.h"
#include "core/solver/workspace.h"

LANE_INLINE wf impulse_of_row(const joint_bundle *j, const row_set *set, int i) {
    if (i < set->locked) return j->impulses[i];
    if (i > set->locked) return -j->impulses[SWING];
    return j->impulses[SPRING] + j->impulses[MOTOR] + j->impulses[LIMIT] - j->upper_impulse;
}

// Makes what the joint applies J^T impulses.
LANE_INLINE void apply_rows(joint_bundle *j, joint_bodies *s, const row_set *set) {
    w3 impulse = W3_ZERO;
    w3 angular_a = W3_ZERO;
    w3 angular_b = W3_ZERO;
    UNROLLED for (int i = 0; i < set->count; i++) {
        wf amount = impulse_of_row(j, set, i);
        impulse = w3_add_scaled(impulse, set->rows[i].linear, amount);
        angular_a = w3_add_scaled(angular_a, set->rows[i].angular[0], amount);
        angular_b = w3_add_scaled(angular_b, set->rows[i].angular[1], amount);
    }
    replace_impulse(j, s, impulse, angular_a, angular_b);
}

// ---- Along the coordinate

// A limit with `room` before it, which grows at `rate`. As a contact's point, it is speculative and rigid while there
// is room, and soft once it is passed. Gives the change of its impulse.
static wf solve_limit(wf *impulse, wf room, wf rate, wf mass, const tum_step_context *step) {
    wf before = *impulse;
    wmask apart = wf_positive(room);
    wf rigid = before - mass * (rate + wf_select(apart, room * step->inverse_h, bias_for(room, step)));
    // Joints have no relaxing pass. So a limit that is passed may pull, just enough to take away the speed that its own
    // bias gave, or a body that it drew back would be flung on.
    wf least = mass * bias_for(wf_min(room, WF_ZERO), step) * (3 * step->bias_rate * step->h);
    *impulse = wf_max(wf_select(apart, rigid, rigid / (1 + step->softness)), least);
    return *impulse - before;
}

// With w its rate and z its damping ratio, the impulse is l = -mass (w^2 h stretch + 2 z w h v'), where v' is the rate
// once l has acted. The stretch is taken as it is now, which keeps the spring's energy; only the damping is implicit.
// Gives the change of its impulse.
LANE_INLINE wf solve_spring(joint_bundle *j, wf value, wf rate, wf k, wf mass, const tum_step_context *step) {
    wf before = j->impulses[SPRING];
    wf angle = wf_min(j->spring_rate * step->h, wf_splat(TUNING.most_spring_phase)); // w h
    wf damping = 2 * j->spring_damping_ratio * angle;
    wf stretch = spring_stretch(j, value, rate - k * before, angle * step->inverse_h);
    j->impulses[SPRING] =
        (damping * before - mass * (angle * angle * step->inverse_h * stretch + damping * rate)) / (1 + damping);
    return j->impulses[SPRING] - before;
}

// The same by servo.h. One pass can make it no stiffer than a locked row, so its gains are held to that row's.
static wf solve_servo(joint_bundle *j, wf value, wf rate, wf k, wf mass, const tum_step_context *step) {
    servo_settings *servo = &j->servo;
    servo->rate = wf_max(servo->rate, servo_frequency(servo, mass));
    servo->stiffness = wf_min(servo->stiffness, mass * (step->inverse_h * step->inverse_h / 2));
    wf before = j->impulses[SPRING];
    wf free_rate = rate - k * before;
    servo_law law = servo_law_of(j, value, free_rate, mass, wf_splat(INFINITY), step);
    wf damping = wf_min(law.damping, mass / step->softness);
    wf wanted = (law.impulse - damping * (free_rate + k * law.drive)) / (1 + damping * k);
    j->impulses[SPRING] = law.drive + wf_clamp(wanted, -law.most, law.most);
    return j->impulses[SPRING] - before;
}

// Its softness draws its impulse towards that impulse's own recent mean, and not towards zero. That damps a chain of
// motors as the other rows are damped, but leaves no creep under a steady load. Gives the change of its impulse.
LANE_INLINE wf solve_motor(joint_bundle *j, wf value, wf rate, wf mass, const tum_step_context *step) {
    // It eases off at a limit, since a strong one would force its way through.
    wf speed = wf_clamp(j->motor_speed, wf_min(j->low - value, WF_ZERO) * step->inverse_h * TUNING.motor_easing,
                        wf_max(j->high - value, WF_ZERO) * step->inverse_h * TUNING.motor_easing);
    wf before = j->impulses[MOTOR];
    wf *mean = &j->impulses[MEAN_MOTOR];
    wf wanted = (before - mass * (rate - speed) + step->softness * *mean) / (1 + step->softness);
    wanted = wf_clamp(wanted, -j->most_motor_impulse, j->most_motor_impulse);
    *mean += (wanted - *mean) * (step->bias_rate * step->h);
    j->impulses[MOTOR] = wanted;
    return wanted - before;
}

// The spring, the motor and the limits all act along one row, whose inverse effective mass is `k`. The limits come
// last, so that they win. Gives the change of the row's impulse.
static wf solve_coordinate(joint_bundle *j, wf value, wf rate, wf k, const tum_step_context *step) {
    wf mass = wf_inverse_or_zero(k);
    wf change = j->has_servo ? solve_servo(j, value, rate, k, mass, step) : solve_spring(j, value, rate, k, mass, step);
    change += solve_motor(j, value, rate + k * change, mass, step);
    j->total_effort += j->impulses[SPRING] + j->impulses[MOTOR];
    change += solve_limit(&j->impulses[LIMIT], value - j->low, rate + k * change, mass, step);
    return change - solve_limit(&j->upper_impulse, j->high - value, -(rate + k * change), mass, step);
}

// ---- The block

// K = J M^-1 J^T.
LANE_INLINE void find_k(const joint_bodies *s, const row_set *set, wf k[MOST_ROWS][MOST_ROWS]) {
    w3 inverse_mass = w3_add(s->mobility[0].inverse_mass, s->mobility[1].inverse_mass);
    for (int i = 0; i < set->count; i++) {
        const joint_row *row = &set->rows[i];
        w3 velocity = w3_mul(inverse_mass, row->linear);
        w3 spin_a = wsym_apply(s->mobility[0].inverse_inertia, row->angular[0]);
        w3 spin_b = wsym_apply(s->mobility[1].inverse_inertia, row->angular[1]);
        for (int column = 0; column <= i; column++) {
            const joint_row *other = &set->rows[column];
            k[i][column] =
                w3_dot(velocity, other->linear) + w3_dot(spin_a, other->angular[0]) + w3_dot(spin_b, other->angular[1]);
            k[column][i] = k[i][column];
        }
    }
}

// With its curvature.
LANE_INLINE wf rate_of_row(const joint_bodies *s, const joint_row *row) {
    w3 velocity = w3_sub(w3_of(s->v.linear[0]), w3_of(s->v.linear[1]));
    return w3_dot(velocity, row->linear) + w3_dot(w3_of(s->v.angular[0]), row->angular[0]) -
           w3_dot(w3_of(s->v.angular[1]), row->angular[1]) + row->curvature;
}

// For the locked rows, rate + K change + bias + softness K (impulse + change) = 0 gives
//     change = -K^-1 (rate + bias) / (1 + softness) - impulse * softness / (1 + softness).
// The second term is taken off the impulses directly: through K, rounding could turn it into a gain on a long arm.
// The locked rows are then eliminated, the swing and the coordinate are solved on what is left, and the locked rows
// follow by back substitution.
LANE_INLINE void solve_block(joint_bundle *j, const joint_bodies *s, const row_set *set, const tum_step_context *step) {
    int locked = set->locked;
    int count = set->count;
    wf k[MOST_ROWS][MOST_ROWS];
    wf errors[MOST_ROWS];
    wf changes[MOST_ROWS];
    find_k(s, set, k);
    UNROLLED for (int i = 0; i < count; i++) {
        const joint_row *row = &set->rows[i];
        errors[i] = rate_of_row(s, row);
        if (i < locked) errors[i] = (errors[i] + bias_for(row->position, step)) / (1 + step->softness);
    }
    UNROLLED for (int i = 0; i < locked; i++) {
        wf released = j->impulses[i] * (step->softness / (1 + step->softness));
        j->impulses[i] -= released;
        UNROLLED for (int other = locked; other < count; other++) errors[other] -= k[other][i] * released;
    }
    eliminate(k, errors, locked, count);

    int coordinate = locked;
    int swing = locked + 1;
    if (swing < count) {
        wf room = j->swing_limit - set->rows[swing].position;
        changes[swing] =
            -solve_limit(&j->impulses[SWING], room, -errors[swing], wf_inverse_or_zero(k[swing][swing]), step);
        errors[coordinate] += k[swing][coordinate] * changes[swing];
    }
    if (coordinate < count) {
        wf value = set->rows[coordinate].position;
        changes[coordinate] = solve_coordinate(j, value, errors[coordinate], k[coordinate][coordinate], step);
        j->value = value + (errors[coordinate] + k[coordinate][coordinate] * changes[coordinate]) * step->h;
    }
    back_substitute(k, errors, changes, locked, count);
    UNROLLED for (int i = 0; i < locked; i++) j->impulses[i] += changes[i];
}

// How far a row is from zero if it is locked, and otherwise past its limits.
LANE_INLINE wf violation_of(const joint_bundle *j, const row_set *set, int i) {
    wf at = set->rows[i].position;
    if (i < set->locked) return wf_abs(at);
    return i == set->locked ? wf_max(j->low - at, at - j->high) : at - j->swing_limit;
}

// What a row's gap is judged against: the joint's size, or for an angle, what makes it the gap at half of that.
LANE_INLINE wf size_for_row(const joint_row *row, wf size) {
    return wf_select(wf_positive(w3_length2(row->linear)), size, wf_splat(2));
}

// As a multiple of what is allowed.
LANE_INLINE wf widest_gap(const joint_bundle *j, const row_set *set) {
    wf size = joint_size(j);
    wf widest = WF_ZERO;
    UNROLLED for (int i = 0; i < set->count; i++) {
        widest = wf_max(widest, violation_of(j, set, i) / size_for_row(&set->rows[i], size));
    }
    return widest * (1 / TUNING.joint_gap);
}

// For report_error: by the worst row.
LANE_INLINE wf error_of(const joint_bundle *j, const joint_bodies *s, const row_set *set,
                        const tum_step_context *step) {
    wf size = joint_size(j);
    wf error = WF_ZERO;
    UNROLLED for (int i = 0; i < set->count; i++) {
        wf gap = violation_of(j, set, i);
        wf outwards = wf_select(wf_less(set->rows[i].position, i == set->locked ? j->low : WF_ZERO), -gap, gap);
        wf yielding = wf_abs(rate_of_row(s, &set->rows[i]) + outwards * step->bias_rate);
        error = wf_max(error, error_of_gap(gap, yielding, size_for_row(&set->rows[i], size), step));
    }
    return wf_max(error_to_act_on(j, error, size, step), error_of_spring(j, step));
}

static void scale_impulses(joint_bundle *j, wf share) {
    for (int i = 0; i < TUM_JOINT_FORCES; i++) j->impulses[i] *= share;
    j->upper_impulse *= share;
}

// The rows have turned with the bodies since the last substep, so its impulses are first moved onto them as they are
// now. While preparing, that is the warm start.
LANE_INLINE void solve_general(joint_bundle *j, const tum_step_context *step, tum_pass pass, tum_joint_type type) {
    joint_bodies s;
    row_set set;
    gather_joint_bodies(j, &s);
    build_rows(j, &s, step->h, type, &set);
    apply_rows(j, &s, &set);
    if (pass.kind == TUM_PREPARE) j->first_gap = widest_gap(j, &set);
    if (pass.last) j->last_gap = widest_gap(j, &set);
    if (pass.kind == TUM_SUBSTEP) {
        solve_block(j, &s, &set, step);
        if (wmask_bits(may_be_overloaded(j, &s, step->h))) scale_impulses(j, bearable_share(j, &s, step));
        apply_rows(j, &s, &set);
        j->total_impulse = w3_add(j->total_impulse, j->impulse);
        j->total_couple = w3_add(j->total_couple, w3_sub(j->angular[0], w3_cross(s.arm[0], j->impulse)));
        if (pass.last) report_error(&j->header, error_of(j, &s, &set, step));
    }
    scatter_velocities(&j->header, &s.v);
}

LANE_INLINE void solve_bundle(joint_bundle *j, const tum_step_context *step, tum_pass pass) {
    // With a constant, so that each type gets code of its own.
    switch ((tum_joint_type)(j->header.kind - TUM_GENERAL_JOINTS)) {
    case TUM_BALL: solve_general(j, step, pass, TUM_BALL); break;
    case TUM_HINGE: solve_general(j, step, pass, TUM_HINGE); break;
    case TUM_SLIDER: solve_general(j, step, pass, TUM_SLIDER); break;
    case TUM_FIXED: solve_general(j, step, pass, TUM_FIXED); break;
    case TUM_DISTANCE: solve_general(j, step, pass, TUM_DISTANCE); break;
    case TUM_JOINT_TYPES: __builtin_unreachable();
    }
}

// As tum_solve_plain_balls.
LANE_INLINE float pass_general_joints(const tum_body_store *store, joint_bundle *j, const tum_step_context *step,
                                      tum_pass pass) {
    if (pass.kind == TUM_RELAX) {
        TUM_LANES(tum_store_joints)(j, step);
        return 0;
    }
    const tum_body_store *const stores[LANES] = {store, store, store, store, store, store, store, store};
    if (pass.kind == TUM_PREPARE) TUM_LANES(tum_load_joints)(stores, j, step);
    solve_bundle(j, step, pass);
    return pass.last ? widest_opening(j, step->dt) : 0;
}

void TUM_LANES(tum_solve_joints)(const tum_body_store *store, tum_workspace *space, tum_pass pass) {
    assert(pass.kind != TUM_DEPENETRATE);
    const tum_step_context step = space->step; // a copy, which the compiler knows that no scatter changes
    tum_simd simd = store->tick->simd;
    const tum_cache_line *end = space->contacts;
    for (tum_cache_line *line = space->joints; line < end;) {
        joint_bundle *j = (joint_bundle *)line;
        assert(!tum_is_contact_kind(j->header.kind));
        line += joint_bundle_lines(j->header.kind, j->header.lanes);
        if (line < end && pass.kind != TUM_SUBSTEP) prefetch_items(line, 1);
        if (line < end && pass.kind == TUM_PREPARE) prefetch_start_states(line);
        if (pass.kind == TUM_SUBSTEP && j->header.kind == TUM_PLAIN_BALL_JOINT)
            for (size_t at = 0; at < joint_bundle_lines(TUM_PLAIN_BALL_JOINT, j->header.lanes); at++)
                __builtin_prefetch(line + at, 1);
        float opening = j->header.kind == TUM_PLAIN_BALL_JOINT
                            ? TUM_PICK_FOR_WIDTH(simd, j->header.lanes, tum_solve_plain_balls)(store, j, &step, pass)
                            : pass_general_joints(store, j, &step, pass);
        space->widest_opening = f_max(space->widest_opening, opening);
    }
}
