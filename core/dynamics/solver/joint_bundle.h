// Eight joints of one type in lanes.
#pragma once
#include "core/dynamics/solver/records.h"

// Indices of a joint's forces: up to six that hold it together, then those along its coordinate, then the swing
// limit's. A joint with a coordinate is held by five at most, so the sixth keeps its motor's mean.
enum { MOST_ROWS = 6, MEAN_MOTOR = 5, SPRING = MOST_ROWS, MOTOR, LIMIT, SWING };
_Static_assert(SWING + 1 == TUM_JOINT_FORCES, "one force for each");

typedef struct {
    tum_ends ends;
    w3 arm[2];              // in the records' frames
    w3 base;                // centre of a less centre of b, as the tick began
    w3 impulse, angular[2]; // what the last substep applied, and the bodies have applied again
    w3 total_impulse;

    // A bundle of plain ball joints ends here.
    w3 total_couple;
    wquat frame[2];
    f8 impulses[TUM_JOINT_FORCES], upper; // impulses[LIMIT] is the lower limit's
    f8 value;
    f8 low, high, swing_limit; // far off where there is none
    f8 motor_speed, motor_impulse;
    f8 spring_rate, spring_damping_ratio, spring_target; // the rate is in rad/s
    f8 spring_top_speed;                                 // far off unless the target is a player's
} joint_bundle;

LANE_INLINE size_t joint_bundle_lines(tum_link_kind kind) {
    return whole_lines(kind == TUM_LINK_PLAIN_BALL ? offsetof(joint_bundle, total_couple) : sizeof(joint_bundle));
}

TUM_KERNEL(void, tum_load_joints, const tum_sim *sim, joint_bundle *j, const tum_pace *pace);
TUM_KERNEL(void, tum_store_joints, const joint_bundle *j, const tum_pace *pace);
TUM_KERNEL(void, tum_warm_start_balls, joint_bundle *j);
TUM_KERNEL(void, tum_solve_balls, joint_bundle *j, const tum_pace *pace, bool last);

// ---- What the kinds of joint share

#define LEAST_PIVOT 2e-6f // as a share of its row's own response
// A joint's stride is how far its impulse alone would move its bodies in a substep: half of the gap under that load.
#define JOINT_SAFE_STRIDE_M 0.02f
#define JOINT_MOST_STRIDE_SIZES 0.1f
#define JOINT_SAFE_WEIGHTS 100.0f
#define JOINT_DOUBTFUL_TURN 0.35f    // rad in a substep
#define JOINT_STRICTNESS 2.0f        // a gap in a joint shows more than a contact's sag
#define JOINT_MAX_PULL_M_PER_S 50.0f // the fastest that a joint mends a gap

// What a substep knows of both bodies.
typedef struct {
    tum_mobility mobility[2];
    tum_velocities v;
    wquat rotation[2];
    w3 arm[2], gap; // the gap is from b's anchor to a's
} stance;

LANE_INLINE void place_anchors(const joint_bundle *j, stance *s) {
    UNROLLED for (int side = 0; side < 2; side++) {
        s->rotation[side] = f8_gather(j->ends.records[side], RECORD(rotation));
        s->arm[side] = wquat_rotate(s->rotation[side], j->arm[side]);
    }
    w3 shifted = w3_sub(w3_of(f8_gather(j->ends.records[0], RECORD(shift))),
                        w3_of(f8_gather(j->ends.records[1], RECORD(shift))));
    s->gap = w3_add(w3_add(j->base, w3_sub(s->arm[0], s->arm[1])), shifted);
}

LANE_INLINE void take_stance(const joint_bundle *j, stance *s) {
    place_anchors(j, s);
    s->v = gather_velocities(&j->ends);
    gather_mobilities(&j->ends, &s->v, s->mobility);
}

// The mean velocity that turning adds to a point over a substep. It fades where the turn is too large for that to hold.
LANE_INLINE w3 swerve(w3 spin, w3 arm, float h) {
    f8 excess = w3_length2(spin) * (h * h / (JOINT_DOUBTFUL_TURN * JOINT_DOUBTFUL_TURN));
    return w3_scale(w3_cross(spin, w3_cross(spin, arm)), (h / 2) / (1 + excess * excess));
}

LANE_INLINE f8 pull(f8 error, const tum_pace *pace) {
    return f8_clamp(error * pace->bias_rate, f8_splat(-JOINT_MAX_PULL_M_PER_S), f8_splat(JOINT_MAX_PULL_M_PER_S));
}

// The smaller body's, against which gaps are judged.
LANE_INLINE f8 joint_size(const joint_bundle *j) {
    f8 a = f8_gather(j->ends.records[0], RECORD(acceleration)).w,
       b = f8_gather(j->ends.records[1], RECORD(acceleration)).w;
    return f8_clamp(f8_min(a, b), f8_splat(0.2f), f8_splat(TUM_MAX_SIZE));
}

LANE_INLINE f8 strain_of_gap(f8 gap, f8 size, const tum_pace *pace) {
    return gap * (JOINT_STRICTNESS * (float)(pace->substeps * pace->substeps)) / size;
}

// A quick test for whether bearable_share can be less than 1.
LANE_INLINE bool is_overloaded(const joint_bundle *j, const stance *s, float h) {
    w3 moved = w3_scale(j->impulse, h * (s->v.linear[0].w + s->v.linear[1].w));
    return __builtin_expect(mask8_bits(f8_less(f8_splat(JOINT_SAFE_STRIDE_M * JOINT_SAFE_STRIDE_M), w3_length2(moved))),
                            0);
}

// The share of its impulse that a joint keeps in this substep, judging by its last. A joint that can't be obeyed, as
// when a kinematic body drags its partner against a wall, would pull ever harder. Once h |impulse| |arm| / inertia
// passes 1, the body wobbles faster than the substeps can follow, and is thrown (Andrews and others, 2017). So the
// joint gives, though never under a load that its island's own weight could explain.
LANE_INLINE f8 bearable_share(const joint_bundle *j, const stance *s, const tum_pace *pace) {
    tum_mobility mobility[2];
    gather_mobilities(&j->ends, &s->v, mobility);
    f8 inverse_mass = s->v.linear[0].w + s->v.linear[1].w;
    f8 speed = w3_length(w3_scale(j->impulse, inverse_mass)), stride = speed * pace->h;
    f8 load = stride / (JOINT_MOST_STRIDE_SIZES * joint_size(j)), heft = F8_ZERO;
    UNROLLED for (int side = 0; side < 2; side++) {
        wsym response = mobility[side].inverse_inertia;
        f8 turning = w3_length(s->arm[side]) * w3_smallest((w3){response.xx, response.yy, response.zz});
        load = f8_max(load, w3_length(w3_scale(j->impulse, pace->h * turning)));
        heft = f8_max(heft, f8_gather(j->ends.records[side], RECORD(first_velocity)).w);
    }
    float fall = JOINT_SAFE_WEIGHTS * f_max(v3_length(pace->gravity), 10) * pace->h;
    f8 beyond_safe = f8_min(speed * f8_inverse_or_zero(heft * inverse_mass * fall), stride / JOINT_SAFE_STRIDE_M);
    return 1 / f8_max(f8_min(load, beyond_safe), f8_splat(1));
}

// Changes what the joint applies to this.
LANE_INLINE void hold_with(joint_bundle *j, stance *s, w3 impulse, w3 angular_a, w3 angular_b) {
    push_apart(&s->v, s->mobility, w3_sub(impulse, j->impulse), w3_sub(angular_a, j->angular[0]),
               w3_sub(angular_b, j->angular[1]));
    j->impulse = impulse, j->angular[0] = angular_a, j->angular[1] = angular_b;
}

// Gaussian elimination of the first `held` of `count` rows, on the lower triangle. The diagonal is left inverted. It is
// first raised by more than rounding can take from it, which only slows down a row that is all but redundant.
LANE_INLINE void eliminate(f8 k[MOST_ROWS][MOST_ROWS], f8 errors[MOST_ROWS], int held, int count) {
    f8 least[MOST_ROWS];
    UNROLLED for (int i = 0; i < count; i++) k[i][i] += least[i] = LEAST_PIVOT * k[i][i];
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
