// Joints. Each is solved as one block, by elimination, so a long arm or a light body doesn't soften it, and a motor or
// a limit sees the true mass along its coordinate.
//
// Rows aim at the end of the substep, curvature included, as SHAKE does (Ryckaert and others, 1977). Projecting the
// velocity instead would take energy from a pendulum at every substep.
#include "core/dynamics/solver/joint_bundle.h"

static const float MAX_SPRING_STEP = 0.7f; // rad of its cycle in a substep: the stiffness of a rigid row
static const float JOINT_STRICTNESS = 2;   // a gap in a joint shows more than a contact's sag
static const float SPRING_STRAIN = 0.01f;  // asks for the substeps that a stiff spring or a fast wheel needs
static const float MOTOR_EASING = 0.1f;    // the most of the way to a limit that a motor goes in a substep
static const float MAX_PULL_M_PER_S = 50;  // the fastest that a joint mends a gap

// What a substep knows of both bodies.
typedef struct {
    tum_mobility mobility[2];
    tum_velocities v;
    wquat rotation[2];
    w3 arm[2], gap; // the gap is from b's anchor to a's
} stance;

LANE_INLINE void take_stance(const joint_bundle *j, stance *s, bool round) {
    s->v = gather_motion(&j->ends, RECORD(velocity), RECORD(spin));
    UNROLLED for (int side = 0; side < 2; side++) {
        if (!round) s->mobility[side] = gather_mobility(j->ends.read[side]);
        s->rotation[side] = f8_gather(j->ends.read[side], RECORD(rotation));
        s->arm[side] = wquat_rotate(s->rotation[side], j->arm[side]);
    }
    w3 shifted =
        w3_sub(w3_of(f8_gather(j->ends.read[0], RECORD(shift))), w3_of(f8_gather(j->ends.read[1], RECORD(shift))));
    s->gap = w3_add(w3_add(j->base, w3_sub(s->arm[0], s->arm[1])), shifted);
}

// The mean velocity that turning adds to a point over a substep. It fades where the turn is too large for that to hold.
LANE_INLINE w3 swerve(w3 spin, w3 arm, float h) {
    return w3_scale(w3_cross(spin, w3_cross(spin, arm)), (h / 2) / (1 + w3_length2(spin) * (h * h / 4)));
}

LANE_INLINE f8 pull(f8 error, const tum_pace *pace) {
    return f8_clamp(error * pace->bias_rate, f8_splat(-MAX_PULL_M_PER_S), f8_splat(MAX_PULL_M_PER_S));
}

// Changes what the joint applies to this.
LANE_INLINE void hold_with(joint_bundle *j, stance *s, w3 impulse, w3 angular_a, w3 angular_b) {
    push_apart(&s->v, s->mobility, w3_sub(impulse, j->impulse), w3_sub(angular_a, j->angular[0]),
               w3_sub(angular_b, j->angular[1]));
    j->impulse = impulse, j->angular[0] = angular_a, j->angular[1] = angular_b;
}

// Gaussian elimination of the first `held` of `count` rows, on the lower triangle. The diagonal is left inverted. A
// pivot that rounding has eaten is raised, which only slows that row down.
LANE_INLINE void eliminate(f8 k[MOST_ROWS][MOST_ROWS], f8 errors[MOST_ROWS], int held, int count) {
    f8 least[MOST_ROWS];
    UNROLLED for (int i = 0; i < count; i++) least[i] = 2e-6f * k[i][i];
    UNROLLED for (int pivot = 0; pivot < held; pivot++) {
        k[pivot][pivot] = f8_inverse_or_zero(f8_max(k[pivot][pivot], least[pivot]));
        UNROLLED for (int i = pivot + 1; i < count; i++) {
            f8 factor = k[i][pivot] * k[pivot][pivot];
            UNROLLED for (int column = pivot + 1; column <= i; column++) k[i][column] -= factor * k[column][pivot];
            errors[i] -= factor * errors[pivot];
        }
    }
    UNROLLED for (int i = held; i < count; i++) k[i][i] = f8_max(k[i][i], least[i]);
}

// Given the changes of the later rows, finds those of the first `held`.
LANE_INLINE void substitute(f8 k[MOST_ROWS][MOST_ROWS], const f8 errors[MOST_ROWS], f8 changes[MOST_ROWS], int held,
                            int count) {
    UNROLLED for (int i = held - 1; i >= 0; i--) {
        f8 error = errors[i];
        UNROLLED for (int later = i + 1; later < count; later++) error += k[later][i] * changes[later];
        changes[i] = -error * k[i][i];
    }
}

// ---- Plain ball joints

// Adds [arm]^T inverse_inertia [arm], the anchor's response to an impulse through turning.
LANE_INLINE void add_turning_response(f8 k[MOST_ROWS][MOST_ROWS], wsym m, w3 r) {
    w3 x = {m.xy * r.z - m.xz * r.y, m.yy * r.z - m.yz * r.y, m.yz * r.z - m.zz * r.y};
    w3 y = {m.xz * r.x - m.xx * r.z, m.yz * r.x - m.xy * r.z, m.zz * r.x - m.xz * r.z};
    f8 z_x = m.xx * r.y - m.xy * r.x, z_y = m.xy * r.y - m.yy * r.x;
    k[0][0] += x.y * r.z - x.z * r.y, k[1][0] += x.z * r.x - x.x * r.z, k[2][0] += x.x * r.y - x.y * r.x;
    k[1][1] += y.z * r.x - y.x * r.z, k[2][1] += y.x * r.y - y.y * r.x, k[2][2] += z_x * r.y - z_y * r.x;
}

// The same for a round body, whose inertia is one number.
LANE_INLINE void add_round_response(f8 k[MOST_ROWS][MOST_ROWS], f8 inverse_inertia, w3 r) {
    w3 s = w3_scale(r, inverse_inertia), squares = w3_mul(s, r);
    k[0][0] += squares.y + squares.z, k[1][1] += squares.x + squares.z, k[2][2] += squares.x + squares.y;
    k[1][0] -= s.x * r.y, k[2][0] -= s.x * r.z, k[2][1] -= s.y * r.z;
}

LANE_INLINE void hold_balls(joint_bundle *j, stance *s, w3 impulse, bool round) {
    w3 angular_a = w3_cross(s->arm[0], impulse), angular_b = w3_cross(s->arm[1], impulse),
       change = w3_sub(impulse, j->impulse);
    if (!round) {
        hold_with(j, s, impulse, angular_a, angular_b);
        return;
    }
    s->v.linear[0] = w3_with(w3_add_scaled(w3_of(s->v.linear[0]), change, j->inverse_mass[0]), s->v.linear[0].w);
    s->v.linear[1] = w3_with(w3_sub(w3_of(s->v.linear[1]), w3_scale(change, j->inverse_mass[1])), s->v.linear[1].w);
    s->v.angular[0] = w3_add_scaled(s->v.angular[0], w3_sub(angular_a, j->angular[0]), j->inverse_inertia[0]);
    s->v.angular[1] = w3_add_scaled(s->v.angular[1], w3_sub(j->angular[1], angular_b), j->inverse_inertia[1]);
    j->impulse = impulse, j->angular[0] = angular_a, j->angular[1] = angular_b;
}

LANE_INLINE void solve_balls(joint_bundle *j, const tum_pace *pace, tum_pass pass, bool round) {
    stance s;
    take_stance(j, &s, round);
    w3 impulse = j->impulse;
    if (pass.kind == TUM_WARM_START) j->impulse = W3_ZERO;
    hold_balls(j, &s, impulse, round);
    if (pass.kind == TUM_SUBSTEP) {
        w3 rate = w3_add(relative_velocity(&s.v, s.arm[0], s.arm[1]),
                         w3_sub(swerve(s.v.angular[0], s.arm[0], pace->h), swerve(s.v.angular[1], s.arm[1], pace->h)));
        w3 inverse_mass = round ? w3_uniform(j->inverse_mass[0] + j->inverse_mass[1])
                                : w3_add(s.mobility[0].inverse_mass, s.mobility[1].inverse_mass);
        f8 k[MOST_ROWS][MOST_ROWS], changes[MOST_ROWS], errors[MOST_ROWS];
        errors[0] = rate.x + pull(s.gap.x, pace), errors[1] = rate.y + pull(s.gap.y, pace),
        errors[2] = rate.z + pull(s.gap.z, pace);
        k[0][0] = inverse_mass.x, k[1][1] = inverse_mass.y, k[2][2] = inverse_mass.z;
        k[1][0] = k[2][0] = k[2][1] = F8_ZERO;
        UNROLLED for (int side = 0; side < 2; side++) {
            if (round)
                add_round_response(k, j->inverse_inertia[side], s.arm[side]);
            else
                add_turning_response(k, s.mobility[side].inverse_inertia, s.arm[side]);
        }
        eliminate(k, errors, 3, 3);
        substitute(k, errors, changes, 3, 3);
        impulse = w3_times(w3_add(impulse, (w3){changes[0], changes[1], changes[2]}), 1 / (1 + pace->leak));
        hold_balls(j, &s, impulse, round);
        j->total_impulse = w3_add(j->total_impulse, impulse);
        if (pass.last) report_strain(&s.v, w3_length(s.gap) * j->strain_scale);
    }
    scatter_velocities(&j->ends, &s.v);
}

static void solve_round_balls(joint_bundle *j, const tum_pace *pace, tum_pass pass) {
    solve_balls(j, pace, pass, true);
}
static void solve_uneven_balls(joint_bundle *j, const tum_pace *pace, tum_pass pass) {
    solve_balls(j, pace, pass, false);
}

// ---- All other joints, as rows: first those that are held at zero, then the coordinate, then a ball's swing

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

LANE_INLINE void build_rows(const joint_bundle *j, const stance *s, float h, tum_joint_type type, row_set *set) {
    row *rows = set->rows;
    wquat frame_a = wquat_mul(s->rotation[0], j->frame[0]), frame_b = wquat_mul(s->rotation[1], j->frame[1]);
    wquat relative = wquat_mul(wquat_conjugate(frame_b), frame_a);
    wm3 b = wm3_from_quat(frame_b);
    w3 axis_a = wm3_from_quat(frame_a).x, bend = w3_cross(b.x, axis_a), spin_a = s->v.angular[0],
       spin_b = s->v.angular[1];
    w3 arm_b = type == TUM_SLIDER ? w3_add(s->arm[1], s->gap) : s->arm[1],
       rate = relative_velocity(&s->v, s->arm[0], arm_b);
    w3 swerving = w3_sub(swerve(spin_a, s->arm[0], h), swerve(spin_b, arm_b, h)),
       twisting = w3_times(w3_cross(spin_a, spin_b), h / 2);
    if (type == TUM_DISTANCE) {
        f8 length = w3_length(s->gap);
        rows[0] = sliding_row(direction_or(s->gap, length, b.x), s->arm[0], arm_b, s->gap, swerving);
        f8 along = w3_dot(rate, rows[0].linear), across2 = f8_max(w3_length2(rate) - along * along, F8_ZERO);
        rows[0].swerve += (h / 2) * across2 * f8_inverse_or_zero(length + f8_sqrt(across2) * (h / 8));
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

// The spring, the motor and the limits all act along one row, whose inverse mass is `k`. Gives the change of its
// impulse.
static f8 solve_coordinate(joint_bundle *j, f8 value, f8 rate, f8 k, const tum_pace *pace) {
    f8 mass = f8_inverse_or_zero(k), *spring = &j->impulses[SPRING], *motor = &j->impulses[MOTOR];
    // The spring's force is taken from where it is now, which keeps its energy; only the damping is implicit.
    f8 step = f8_min(j->spring_rate * pace->h, f8_splat(MAX_SPRING_STEP)), damping = 2 * j->spring_damping_ratio * step;
    f8 wanted =
        (damping * *spring - mass * (step * step * pace->inverse_h * (value - j->spring_target) + damping * rate)) /
        (1 + damping);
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
        errors[i] = w3_dot(closing, r->linear) + w3_dot(s->v.angular[0], r->angular[0]) -
                    w3_dot(s->v.angular[1], r->angular[1]) + r->swerve;
        if (i >= held) continue;
        f8 leaked = F8_ZERO;
        UNROLLED for (int c = 0; c < held; c++) leaked += k[i][c] * j->impulses[c];
        errors[i] = (errors[i] + pull(r->position, pace) + pace->leak * leaked) / (1 + pace->leak);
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
    f8 gap = F8_ZERO;
    UNROLLED for (int i = 0; i < set->count; i++) {
        f8 at = set->rows[i].position;
        f8 beyond = i < set->held    ? f8_abs(at)
                    : i == set->held ? f8_max(j->low - at, at - j->high)
                                     : at - j->swing_limit;
        gap = f8_max(gap, beyond * f8_select(f8_positive(w3_length2(set->rows[i].linear)), f8_splat(1), j->size / 2));
    }
    f8 spin = f8_sqrt(f8_max(w3_length2(s->v.angular[0]), w3_length2(s->v.angular[1])));
    f8 cycle = f8_max(j->spring_rate, spin) * pace->dt;
    return f8_max(gap * j->strain_scale, SPRING_STRAIN * cycle * cycle);
}

LANE_INLINE void solve_general(joint_bundle *j, const tum_pace *pace, tum_pass pass, tum_joint_type type) {
    stance s;
    row_set set;
    take_stance(j, &s, false);
    build_rows(j, &s, pace->h, type, &set);
    hold_rows(j, &s, &set);
    if (pass.kind == TUM_SUBSTEP) {
        solve_block(j, &s, &set, pace);
        hold_rows(j, &s, &set);
        j->total_impulse = w3_add(j->total_impulse, j->impulse);
        j->total_couple = w3_add(j->total_couple, w3_sub(j->angular[0], w3_cross(s.arm[0], j->impulse)));
        if (pass.last) report_strain(&s.v, strain_of(j, &s, &set, pace));
    }
    scatter_velocities(&j->ends, &s.v);
}

static void prepare(const tum_sim *sim, joint_bundle *j, const tum_pace *pace) {
    tum_load_joints(sim, j, pace);
    f8 size = f8_splat(TUM_MAX_SIZE), uneven = F8_ZERO;
    UNROLLED for (int side = 0; side < 2; side++) {
        f8x4 mobility = f8_gather(j->ends.read[side], RECORD(inverse_mass));
        j->inverse_mass[side] = mobility.x, j->inverse_inertia[side] = mobility.w;
        size = f8_min(size, f8_gather(j->ends.read[side], RECORD(first_velocity)).w);
        uneven += f8_gather(j->ends.read[side], RECORD(first_spin)).w;
    }
    size = f8_max(size, f8_splat(0.2f));
    j->round = !mask8_bits(f8_positive(uneven));
    j->strain_scale = JOINT_STRICTNESS * (float)(pace->substeps * pace->substeps) / size;
    if (j->ends.kind != TUM_LINK_PLAIN_BALL) j->size = size;
}

void TUM_LANES(tum_solve_joints)(const tum_sim *sim, tum_workspace *space, tum_pass pass) {
    const tum_pace pace = space->pace;
    for (size_t line = 0; line < space->joints.count;) {
        joint_bundle *j = (joint_bundle *)&space->joints.items[line];
        line += joint_bundle_lines(j->ends.kind);
        bool storing = pass.kind == TUM_SUBSTEP && pass.last;
        if (line < space->joints.count)
            prefetch_items(&space->joints.items[line], pass.kind == TUM_WARM_START ? 1 : storing ? 2 : 0);
        if (pass.kind == TUM_WARM_START && line < space->joints.count) prefetch_records(&space->joints.items[line]);
        if (pass.kind == TUM_WARM_START) prepare(sim, j, &pace);
        switch (j->ends.kind - TUM_LINK_JOINTS) {
        case TUM_BALL: solve_general(j, &pace, pass, TUM_BALL); break;
        case TUM_HINGE: solve_general(j, &pace, pass, TUM_HINGE); break;
        case TUM_SLIDER: solve_general(j, &pace, pass, TUM_SLIDER); break;
        case TUM_FIXED: solve_general(j, &pace, pass, TUM_FIXED); break;
        case TUM_DISTANCE: solve_general(j, &pace, pass, TUM_DISTANCE); break;
        default: (j->round ? solve_round_balls : solve_uneven_balls)(j, &pace, pass);
        }
        if (storing) tum_store_joints(j, &pace);
    }
}
