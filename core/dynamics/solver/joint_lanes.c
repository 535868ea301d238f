// Joints. Each is solved as one block, by elimination, so a long arm or a light body doesn't soften it, and a motor or
// a limit sees the true mass along its coordinate.
//
// Rows aim at the end of the substep, curvature included, as SHAKE does (Ryckaert and others, 1977). Projecting the
// velocity instead would take energy from a pendulum at every substep.
#include "core/dynamics/solver/joint_bundle.h"

static const float MAX_SPRING_STEP = 0.7f;    // rad of its cycle in a substep: the stiffness of a rigid row
static const float DOUBTFUL_LEVERAGE = 0.02f; // see trust_in_swerve
static const float SPRING_STRAIN = 0.01f;     // asks for the substeps that a stiff spring or a fast wheel needs
static const float MOTOR_EASING = 0.1f;       // the most of the way to a limit that a motor goes in a substep

// A joint is a set of rows: first those that are held at zero, then the coordinate, then a ball's swing.
typedef struct {
    w3 linear, angular[2];
    f8 position, swerve;
} row;

typedef struct {
    row rows[MOST_ROWS];
    int held, count;

} row_set;

LANE_INLINE row sliding_row(w3 direction, w3 arm_a, w3 arm_b, w3 gap, w3 swerving) {
    return (row){direction,
                 {w3_cross(arm_a, direction), w3_cross(arm_b, direction)},
                 w3_dot(gap, direction),
                 w3_dot(swerving, direction)};
}

LANE_INLINE row turning_row(w3 axis, f8 angle, w3 swerving) {
    return (row){W3_ZERO, {axis, axis}, angle, w3_dot(swerving, axis)};
}

LANE_INLINE w3 direction_or(w3 a, f8 length, w3 fallback) {
    return w3_select(f8_less(f8_splat(1e-7f), length), w3_scale(a, 1 / length), fallback);
}

LANE_INLINE f8 twist_near(wquat relative, f8 foreseen) {
    f8 twist = 2 * f8_atan2(relative.x, relative.w);
    return twist + (2 * TUM_PI) * f8_round((foreseen - twist) * (0.5f / TUM_PI));
}

// A single row's response swings with its arms, by about (h spin x arm)^2 mass / inertia of itself in a substep. Where
// that is large, as when a rope whips a small body round, the spins foretell nothing, and aiming by them adds energy.
LANE_INLINE f8 trust_in_swerve(const stance *s, float h) {
    f8 leverage = F8_ZERO;
    UNROLLED for (int side = 0; side < 2; side++) {
        wsym response = s->mobility[side].inverse_inertia;
        leverage += w3_length2(w3_cross(w3_of(s->v.angular[side]), s->arm[side])) *
                    w3_largest((w3){response.xx, response.yy, response.zz});
    }
    f8 mass = f8_inverse_or_zero(w3_largest(w3_add(s->mobility[0].inverse_mass, s->mobility[1].inverse_mass)));
    f8 doubt = leverage * mass * (h * h / DOUBTFUL_LEVERAGE);
    return 1 / (1 + doubt * doubt);
}

LANE_INLINE void build_rows(const joint_bundle *j, const stance *s, float h, tum_joint_type type, row_set *set) {
    row *rows = set->rows;
    wquat frame_a = wquat_mul(s->rotation[0], j->frame[0]), frame_b = wquat_mul(s->rotation[1], j->frame[1]);
    wquat relative = wquat_mul(wquat_conjugate(frame_b), frame_a);
    wm3 b = wm3_from_quat(frame_b);
    w3 axis_a = wm3_from_quat(frame_a).x, bend = w3_cross(b.x, axis_a), spin_a = w3_of(s->v.angular[0]),
       spin_b = w3_of(s->v.angular[1]);
    w3 arm_b = type == TUM_SLIDER ? w3_add(s->arm[1], s->gap) : s->arm[1],
       rate = relative_velocity(&s->v, s->arm[0], arm_b);
    w3 swerving = w3_sub(swerve(spin_a, s->arm[0], h), swerve(spin_b, arm_b, h)),
       twisting = w3_times(w3_cross(spin_a, spin_b), h / 2);
    if (type == TUM_DISTANCE) {
        f8 trust = trust_in_swerve(s, h);
        swerving = w3_scale(swerving, trust);
        f8 length = w3_length(s->gap);
        rows[0] = sliding_row(direction_or(s->gap, length, b.x), s->arm[0], arm_b, s->gap, swerving);
        f8 along = w3_dot(rate, rows[0].linear), across2 = f8_max(w3_length2(rate) - along * along, F8_ZERO);
        rows[0].swerve += trust * (h / 2) * across2 * f8_inverse_or_zero(length + f8_sqrt(across2) * (h / 8));
        set->held = 0, set->count = 1;
        return;
    }
    w3 tilt = w3_scale(w3_of(relative), f8_select(f8_less(relative.w, F8_ZERO), f8_splat(-2), f8_splat(2)));
    if (type == TUM_SLIDER) {
        swerving = w3_sub(swerving, w3_times(w3_cross(spin_b, rate), h)); // Coriolis
        rows[0] = sliding_row(b.y, s->arm[0], arm_b, s->gap, swerving);
        rows[1] = sliding_row(b.z, s->arm[0], arm_b, s->gap, swerving);
        rows[2] = turning_row(b.x, tilt.x, twisting);
        rows[5] = sliding_row(b.x, s->arm[0], arm_b, s->gap, swerving);
    } else {
        static const v3 AXES[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
        UNROLLED for (int i = 0; i < 3; i++) rows[i] =
            sliding_row(w3_splat(AXES[i]), s->arm[0], arm_b, s->gap, swerving);
    }
    set->held = type == TUM_BALL ? 3 : type == TUM_FIXED ? 6 : 5, set->count = type == TUM_BALL ? 5 : 6;
    if (type == TUM_BALL) {
        f8 cosine = w3_dot(axis_a, b.x), sine = w3_length(bend);
        rows[3] = turning_row(w3_scale(w3_add(axis_a, b.x), 1 / f8_max(1 + cosine, f8_splat(0.05f))),
                              twist_near(relative, j->value), W3_ZERO);
        rows[4] = turning_row(direction_or(bend, sine, b.y), f8_atan2(sine, cosine), twisting);
        // Turning steadily, an axis that circles the cone would run out of it: angle'' = -(b.a'' + cos angle'^2) / sin.
        w3 spin = w3_sub(spin_a, spin_b);
        f8 opening = w3_dot(spin, rows[4].angular[0]);
        rows[4].swerve -= (w3_dot(b.x, swerve(spin, axis_a, h)) + (h / 2) * cosine * opening * opening) /
                          f8_max(sine, f8_splat(0.05f));
        return;
    }
    rows[3] = turning_row(b.y, type == TUM_HINGE ? w3_dot(bend, b.y) : tilt.y, twisting);
    rows[4] = turning_row(b.z, type == TUM_HINGE ? w3_dot(bend, b.z) : tilt.z, twisting);
    if (type != TUM_SLIDER)
        rows[5] = turning_row(b.x, type == TUM_HINGE ? twist_near(relative, j->value) : tilt.x, twisting);
}

LANE_INLINE f8 row_impulse(const joint_bundle *j, const row_set *set, int i) {
    if (i < set->held) return j->impulses[i];
    return i == set->held ? j->impulses[SPRING] + j->impulses[MOTOR] + j->impulses[LIMIT] - j->upper
                          : -j->impulses[SWING];
}

LANE_INLINE void hold_rows(joint_bundle *j, stance *s, const row_set *set) {
    w3 impulse = W3_ZERO, angular_a = W3_ZERO, angular_b = W3_ZERO;
    UNROLLED for (int i = 0; i < set->count; i++) {
        f8 amount = row_impulse(j, set, i);
        impulse = w3_add_scaled(impulse, set->rows[i].linear, amount);
        angular_a = w3_add_scaled(angular_a, set->rows[i].angular[0], amount);
        angular_b = w3_add_scaled(angular_b, set->rows[i].angular[1], amount);
    }
    hold_with(j, s, impulse, angular_a, angular_b);
}

// A stop with `room` before it, which is closing at -rate: like a contact's point. Gives the change of its impulse.
static f8 solve_stop(f8 *impulse, f8 room, f8 rate, f8 mass, const tum_pace *pace) {
    mask8 apart = f8_positive(room);
    f8 rigid = *impulse - mass * (rate + f8_select(apart, room * pace->inverse_h, pull(room, pace))), before = *impulse;
    // It may hold back just enough to take away the speed that it gave, or a body that it drew in would be flung on.
    f8 least = mass * pull(f8_min(room, F8_ZERO), pace) * (3 * pace->bias_rate * pace->h);
    *impulse = f8_max(f8_select(apart, rigid, rigid / (1 + pace->leak)), least);
    return *impulse - before;
}

// How far the spring is from its target, but no farther than would take it past its top speed. A spring of rate w
// that is x from its target and closing at v passes the target at sqrt(v^2 + (w x)^2), so x is held to
// sqrt(top^2 - v^2) / w. That bounds its energy, however far off the target is and however often it changes sides.
LANE_INLINE f8 spring_stretch(const joint_bundle *j, f8 value, f8 rate, f8 spring_rate) {
    f8 stretch = value - j->spring_target, top = j->spring_top_speed;
    f8 closing = f8_max(f8_select(f8_positive(stretch), -rate, rate), F8_ZERO);
    f8 most = f8_sqrt(f8_max(top * top - closing * closing, F8_ZERO)) * f8_inverse_or_zero(spring_rate);
    return f8_clamp(stretch, -most, most);
}

// The spring, the motor and the limits all act along one row, whose inverse mass is `k`. Gives the change of its
// impulse.
static f8 solve_coordinate(joint_bundle *j, f8 value, f8 rate, f8 k, const tum_pace *pace) {
    f8 mass = f8_inverse_or_zero(k), *spring = &j->impulses[SPRING], *motor = &j->impulses[MOTOR];
    // The spring's force is taken from where it is now, which keeps its energy; only the damping is implicit.
    f8 step = f8_min(j->spring_rate * pace->h, f8_splat(MAX_SPRING_STEP)), damping = 2 * j->spring_damping_ratio * step;
    f8 stretch = spring_stretch(j, value, rate - k * *spring, step * pace->inverse_h);
    f8 wanted = (damping * *spring - mass * (step * step * pace->inverse_h * stretch + damping * rate)) / (1 + damping);
    f8 change = wanted - *spring;
    *spring = wanted;
    // A motor eases off at a limit, since a strong one would force its way through.
    f8 speed = f8_clamp(j->motor_speed, f8_min(j->low - value, F8_ZERO) * pace->inverse_h * MOTOR_EASING,
                        f8_max(j->high - value, F8_ZERO) * pace->inverse_h * MOTOR_EASING);
    // It leaks towards its own recent mean: that damps a chain of motors as the other rows are damped, with no creep.
    f8 *mean = &j->impulses[MEAN_MOTOR];
    wanted = (*motor - mass * (rate + k * change - speed) + pace->leak * *mean) / (1 + pace->leak);
    wanted = f8_clamp(wanted, -j->motor_impulse, j->motor_impulse);
    *mean += (wanted - *mean) * (pace->bias_rate * pace->h);
    change += wanted - *motor;
    *motor = wanted;
    change += solve_stop(&j->impulses[LIMIT], value - j->low, rate + k * change, mass, pace);
    return change - solve_stop(&j->upper, j->high - value, -(rate + k * change), mass, pace);
}

LANE_INLINE void find_matrix(const stance *s, const row_set *set, f8 k[MOST_ROWS][MOST_ROWS]) {
    w3 inverse_mass = w3_add(s->mobility[0].inverse_mass, s->mobility[1].inverse_mass);
    for (int i = 0; i < set->count; i++) {
        const row *r = &set->rows[i];
        w3 linear = w3_mul(inverse_mass, r->linear), spin_a = wsym_apply(s->mobility[0].inverse_inertia, r->angular[0]);
        w3 spin_b = wsym_apply(s->mobility[1].inverse_inertia, r->angular[1]);
        for (int c = 0; c <= i; c++)
            k[c][i] = k[i][c] = w3_dot(linear, set->rows[c].linear) + w3_dot(spin_a, set->rows[c].angular[0]) +
                                w3_dot(spin_b, set->rows[c].angular[1]);
    }
}

LANE_INLINE void solve_block(joint_bundle *j, const stance *s, const row_set *set, const tum_pace *pace) {
    int held = set->held, count = set->count;
    f8 k[MOST_ROWS][MOST_ROWS], errors[MOST_ROWS], changes[MOST_ROWS];
    find_matrix(s, set, k);
    w3 closing = w3_sub(w3_of(s->v.linear[0]), w3_of(s->v.linear[1]));
    UNROLLED for (int i = 0; i < count; i++) {
        const row *r = &set->rows[i];
        errors[i] = w3_dot(closing, r->linear) + w3_dot(w3_of(s->v.angular[0]), r->angular[0]) -
                    w3_dot(w3_of(s->v.angular[1]), r->angular[1]) + r->swerve;
        if (i < held) errors[i] = (errors[i] + pull(r->position, pace)) / (1 + pace->leak);
    }
    // The leak is taken off the impulses themselves: through k, rounding could turn it into a gain on a long arm.
    UNROLLED for (int i = 0; i < held; i++) {
        f8 leaked = j->impulses[i] * (pace->leak / (1 + pace->leak));
        j->impulses[i] -= leaked;
        UNROLLED for (int free = held; free < count; free++) errors[free] -= k[free][i] * leaked;
    }
    eliminate(k, errors, held, count);
    if (count == held + 2) {
        f8 room = j->swing_limit - set->rows[held + 1].position;
        changes[held + 1] =
            -solve_stop(&j->impulses[SWING], room, -errors[held + 1], f8_inverse_or_zero(k[held + 1][held + 1]), pace);
        errors[held] += k[held + 1][held] * changes[held + 1];
    }
    if (count > held) {
        changes[held] = solve_coordinate(j, set->rows[held].position, errors[held], k[held][held], pace);
        j->value = set->rows[held].position + (errors[held] + k[held][held] * changes[held]) * pace->h;
    }
    substitute(k, errors, changes, held, count);
    UNROLLED for (int i = 0; i < held; i++) j->impulses[i] += changes[i];
}

// The widest gap in any row, with angles taken at the joint's size.
LANE_INLINE f8 strain_of(const joint_bundle *j, const stance *s, const row_set *set, const tum_pace *pace) {
    f8 gap = F8_ZERO, size = joint_size(j);
    UNROLLED for (int i = 0; i < set->count; i++) {
        f8 at = set->rows[i].position;
        f8 beyond = i < set->held    ? f8_abs(at)
                    : i == set->held ? f8_max(j->low - at, at - j->high)
                                     : at - j->swing_limit;
        gap = f8_max(gap, beyond * f8_select(f8_positive(w3_length2(set->rows[i].linear)), f8_splat(1), size / 2));
    }
    f8 spin = f8_sqrt(f8_max(w3_length2(w3_of(s->v.angular[0])), w3_length2(w3_of(s->v.angular[1]))));
    f8 cycle = f8_max(j->spring_rate, spin) * pace->dt;
    return f8_max(strain_of_gap(gap, size, pace), SPRING_STRAIN * cycle * cycle);
}

static void give_way(joint_bundle *j, f8 kept) {
    for (int i = 0; i < TUM_JOINT_FORCES; i++) j->impulses[i] *= kept;
    j->upper *= kept;
}

LANE_INLINE void solve_general(joint_bundle *j, const tum_pace *pace, tum_pass pass, tum_joint_type type) {
    stance s;
    row_set set;
    take_stance(j, &s);
    build_rows(j, &s, pace->h, type, &set);

    hold_rows(j, &s, &set);
    if (pass.kind == TUM_SUBSTEP) {
        solve_block(j, &s, &set, pace);
        if (is_overloaded(j, &s, pace->h)) give_way(j, bearable_share(j, &s, pace));
        hold_rows(j, &s, &set);
        j->total_impulse = w3_add(j->total_impulse, j->impulse);
        j->total_couple = w3_add(j->total_couple, w3_sub(j->angular[0], w3_cross(s.arm[0], j->impulse)));
        if (pass.last) report_strain(&j->ends, strain_of(j, &s, &set, pace));
    }
    scatter_velocities(&j->ends, &s.v);
}

void TUM_LANES(tum_solve_joints)(const tum_sim *sim, tum_workspace *space, tum_pass pass) {
    const tum_pace pace = space->pace;
    bool loading = pass.kind == TUM_WARM_START, storing = pass.kind == TUM_SUBSTEP && pass.last;
    for (tum_line *line = space->joints, *end = space->contacts; line < end;) {
        joint_bundle *j = (joint_bundle *)line;
        line += joint_bundle_lines(j->ends.kind);
        if (line < end && (loading || storing)) prefetch_items(line, 1);
        if (line < end && loading) prefetch_records(line);
        if (loading) TUM_LANES(tum_load_joints)(sim, j, &pace);
        switch (j->ends.kind - TUM_LINK_JOINTS) {
        case TUM_BALL: solve_general(j, &pace, pass, TUM_BALL); break;
        case TUM_HINGE: solve_general(j, &pace, pass, TUM_HINGE); break;
        case TUM_SLIDER: solve_general(j, &pace, pass, TUM_SLIDER); break;
        case TUM_FIXED: solve_general(j, &pace, pass, TUM_FIXED); break;
        case TUM_DISTANCE: solve_general(j, &pace, pass, TUM_DISTANCE); break;
        default: loading ? TUM_LANES(tum_warm_start_balls)(j) : TUM_LANES(tum_solve_balls)(j, &pace, storing);
        }
        if (storing) TUM_LANES(tum_store_joints)(j, &pace);
    }
}
