// Joints of one type in lanes, and what the kernels for all types share.
//
// A joint's rows are solved together, as one block, by Gaussian elimination. So a long arm or a light body doesn't
// soften it, and a motor or a limit sees the true mass along its coordinate. Each row is soft as in step_context.h.
//
// Rows aim at the end of the substep, the curvature of the anchors' paths included, as SHAKE does (Ryckaert and others,
// 1977). Projecting the velocity instead would take energy from a pendulum at every substep.
#pragma once
#include "core/base/memory.h"
#include "core/bodies/joint.h"
#include "core/solver/joint_anchors.h"

// Indices of a joint's impulses and forces: up to six of its *locked* rows, which are held at zero; then those along
// its coordinate; then the swing limit's. A joint with a coordinate has at most five locked rows, so the sixth place
// keeps its motor's recent mean.
enum { MOST_ROWS = 6, MEAN_MOTOR = 5, SPRING = MOST_ROWS, MOTOR, LIMIT, SWING };
_Static_assert(SWING + 1 == TUM_JOINT_FORCES, "one force for each");

#define JOINT(field) offsetof(tum_joint, field)
_Static_assert(JOINT(arm[1]) + 4 * sizeof(float) <= TUM_CACHE_LINE &&
                   JOINT(forces) + 4 * sizeof(float) <= sizeof(tum_joint),
               "each is gathered with the float that follows it");

// See servo.h.
typedef struct {
    wf stiffness, damping;
    wf most_impulse;         // of the spring; far off if it has no cap
    wf drive, players_drive; // impulses
    wf players_top_speed;    // at which that drive fades
    wmask shares_cap;        // the player's drive counts against the spring's cap
    wf rate;                 // rad/s: the vibration that the substeps should follow
} servo_settings;

typedef struct {
    tum_bundle_header header;
    w3 arm[2];              // from each centre to the anchor, in the solver bodies' frames
    w3 start_offset;        // a's centre less b's, as the tick began
    w3 impulse, angular[2]; // what the last substep applied, and the bodies have been given again
    w3 total_impulse;       // over the substeps
    wf first_gap, last_gap; // of this tick, as multiples of what is allowed

    // A bundle of plain ball joints ends here.
    w3 total_couple;               // on a, about its anchor
    wquat frame[2];                // in the solver bodies' frames; x is the axis
    wf impulses[TUM_JOINT_FORCES]; // in this substep. The one at LIMIT is the lower limit's,
    wf upper_impulse;              // and this is the upper's.
    wf value;                      // of the coordinate, as predicted for the end of the substep
    wf low, high, swing_limit;     // far off where there is none
    wf motor_speed, most_motor_impulse;
    wf spring_rate; // rad/s: its natural frequency
    wf spring_damping_ratio, spring_target;
    wf spring_top_speed; // far off unless the target is a player's
    wf total_effort;     // the impulse of its motor, spring and drives, over the substeps
    bool is_powered;     // some lane has one of those
    bool has_servo;      // some lane has a drive, or a spring with SI gains or a cap. If not, what follows is unset.
    servo_settings servo;
} joint_bundle;

// Of one that has so many `lanes`.
LANE_INLINE size_t joint_bundle_lines(tum_constraint_kind kind, uint32_t lanes) {
    size_t size = kind == TUM_PLAIN_BALL_JOINT ? offsetof(joint_bundle, total_couple) : sizeof(joint_bundle);
    return cache_lines_for(size / LANES * lanes);
}

// These two give a bundle its `has_servo` and `is_powered`.
static inline bool tum_needs_servo(const tum_joint *joint) {
    return joint->drive != 0 || joint->players_drive != 0 || joint->options.is_servo || joint->options.has_spring_cap;
}
static inline bool tum_is_powered(const tum_joint *joint) {
    return joint->drive != 0 || joint->players_drive != 0 || joint->options.has_motor || joint->options.has_spring;
}

// `stores` has each lane's bodies.
TUM_KERNEL(void, tum_load_joints, const struct tum_body_store *const stores[LANES], joint_bundle *j,
           const tum_step_context *step);
TUM_KERNEL(void, tum_store_joints, const joint_bundle *j, const tum_step_context *step);
// What those two do for plain ball joints.
TUM_KERNEL_OF_ANY_WIDTH(void, tum_load_plain_balls, const struct tum_body_store *const *stores, joint_bundle *j,
                        const tum_step_context *step);
TUM_KERNEL_OF_ANY_WIDTH(void, tum_store_plain_balls, const joint_bundle *j, const tum_step_context *step);
// Any pass over iterated ones, loading and storing included. Returns their widest_opening after the last substep, and
// otherwise 0.
TUM_KERNEL_OF_ANY_WIDTH(float, tum_solve_plain_balls, const struct tum_body_store *store, joint_bundle *j,
                        const tum_step_context *step, tum_pass pass);

LANE_INLINE void load_anchors(const struct tum_body_store *const stores[LANES], joint_bundle *j) {
    j->start_offset = W3_ZERO;
    tum_find_start_offsets(stores, &j->header, (float *)&j->start_offset);
    UNROLLED for (int side = 0; side < 2; side++) {
        uint32_t immovable = 0;
        FOR_EACH_LANE(lane, j->header.read_only[side]) {
            immovable |= (uint32_t)tum_is_immovable(&j->header, lane, side) << lane;
        }
        j->arm[side] =
            w3_keep(~wmask_from_bits(immovable), w3_of(wf_gather(j->header.items, JOINT(arm) + side * sizeof(v3))));
    }
}

// Clears the loads of those whose impulses are past any that masses and speeds in range can explain, or are not
// numbers. `others` is the sum of the sizes of what a plain ball joint lacks.
LANE_INLINE void clear_diverged(const joint_bundle *j, wf others, float h) {
    wf magnitude = w3_sum(w3_abs(j->impulse)) + w3_sum(w3_abs(j->total_impulse)) + others;
    uint32_t diverged = ((1u << j->header.count) - 1) & ~wmask_bits(wf_less(magnitude, wf_splat(TUM_MAX_LOAD * h)));
    FOR_EACH_LANE(lane, diverged) { tum_clear_joint_load(j->header.items[lane]); }
}

// After the last substep: the `last_gap` of any that has opened too fast, or 0. Stiffening a joint that has been let
// open would throw its bodies, so one that is on its way there has the tick taken again. What a kinematic body or a
// motor pulls open would open however stiff it was.
LANE_INLINE float widest_opening(const joint_bundle *j, float dt) {
    wmask is_opening = wf_less(wf_splat(TUNING.retried_gap), j->last_gap) &
                       wf_less(j->first_gap + TUNING.retried_opening_rate * dt, j->last_gap);
    float widest = 0;
    FOR_EACH_LANE(lane, wmask_bits(is_opening) & ((1u << j->header.count) - 1)) {
        const tum_solver_body *body = j->header.bodies[j->header.read_only[0] >> lane & 1][lane];
        if (!body->driven) widest = f_max(widest, j->last_gap[lane]);
    }
    return widest;
}

#define JOINT_LEAST_PIVOT 2e-6f // as a share of its row's own K: more than rounding can take from it

// What a substep knows of both bodies.
typedef struct {
    tum_mobility mobility[2];
    tum_motion_pair v;
    wquat rotation[2];
    w3 arm[2]; // in world axes
    w3 gap;    // from b's anchor to a's
} joint_bodies;

LANE_INLINE void gather_anchors(const joint_bundle *j, joint_bodies *s) {
    UNROLLED for (int side = 0; side < 2; side++) {
        s->rotation[side] = wf_gather(j->header.bodies[side], BODY(rotation));
        s->arm[side] = wquat_rotate(s->rotation[side], j->arm[side]);
    }
    w3 shifted =
        w3_sub(w3_of(wf_gather(j->header.bodies[0], BODY(shift))), w3_of(wf_gather(j->header.bodies[1], BODY(shift))));
    s->gap = w3_add(w3_add(j->start_offset, w3_sub(s->arm[0], s->arm[1])), shifted);
}

LANE_INLINE void gather_joint_bodies(const joint_bundle *j, joint_bodies *s) {
    gather_anchors(j, s);
    s->v = gather_velocities(&j->header);
    gather_mobilities(&j->header, &s->v, s->mobility);
}

// 1 while a body turns little enough in a substep for its path's curvature to be told from its spin, and then down to
// 0.
LANE_INLINE wf trust_in_spin(w3 spin, float h) {
    wf excess = w3_length2(spin) * (h * h / (TUNING.trusted_turn * TUNING.trusted_turn));
    return wf_clamp((4 - excess) * (1.0f / 3), WF_ZERO, wf_splat(1));
}

// The mean velocity that a point gains over a substep from its centripetal acceleration: w x (w x arm) h / 2.
LANE_INLINE w3 centripetal_velocity(w3 spin, w3 arm, float h) {
    return w3_scale(w3_cross(spin, w3_cross(spin, arm)), (h / 2) * trust_in_spin(spin, h));
}

// The speed at which a row corrects a position error.
LANE_INLINE wf bias_for(wf error, const tum_step_context *step) {
    return wf_clamp(error * step->bias_rate, wf_splat(-TUNING.iterated_gap_speed), wf_splat(TUNING.iterated_gap_speed));
}

// m: the smaller body's, against which gaps are judged.
LANE_INLINE wf joint_size(const joint_bundle *j) {
    wf a = wf_gather(j->header.bodies[0], BODY(acceleration)).w;
    wf b = wf_gather(j->header.bodies[1], BODY(acceleration)).w;
    return wf_min(wf_min(a, b), wf_splat(TUM_MAX_SIZE));
}

// For report_error: a gap, as far as the joint's load explains it. `yielding` is its rate plus its bias, which by
// step_context.h is compliance times impulse.
LANE_INLINE wf error_of_gap(wf gap, wf yielding, wf size, const tum_step_context *step) {
    return wf_min(gap, yielding * (1 / step->bias_rate)) / (TUNING.joint_gap * size);
}

// A load far past its island's weight acts through long levers, or is one joint's against another's, and its gap is
// slow to close. Stiffening at every tick until it had would wind the joint up like a catapult. So that is done slowly.
LANE_INLINE wf error_to_act_on(const joint_bundle *j, wf error, wf size, const tum_step_context *step) {
    wf island_mass = wf_max(wf_gather(j->header.bodies[0], BODY(start_velocity)).w,
                            wf_gather(j->header.bodies[1], BODY(start_velocity)).w);
    wf explained = island_mass * (TUNING.most_weights * step->reference_gravity * step->h);
    wf load = w3_length(j->impulse) + w3_length(j->angular[0]) / size;
    wf at_once = error * wf_min(explained * wf_inverse_or_zero(load), wf_splat(1));
    return wf_max(at_once, wf_min(error, wf_splat(step->is_lowering_tick ? 2 : 1)));
}

// For report_error: a spring needs substeps that follow its cycle, as far as the most that a world may ask for.
LANE_INLINE wf error_of_spring(const joint_bundle *j, const tum_step_context *step) {
    wf rate = j->has_servo ? j->spring_rate + j->servo.rate : j->spring_rate;
    wf needed = wf_min(rate * (step->dt / TUNING.spring_phase), wf_splat(TUM_MAX_SUBSTEPS - 1));
    return needed * needed / (float)(step->substeps * step->substeps);
}

// A quick test for whether bearable_share can be less than 1. A joint's *stride* is how far its impulse alone would
// move its bodies in a substep: half of its gap under that load.
LANE_INLINE wmask may_be_overloaded(const joint_bundle *j, const joint_bodies *s, float h) {
    w3 stride = w3_scale(j->impulse, h * (s->v.linear[0].w + s->v.linear[1].w));
    return wf_less(wf_splat(TUNING.safe_stride * TUNING.safe_stride), w3_length2(stride));
}

// The share of its impulse that a joint keeps in this substep, judging by its last. A joint that can't be obeyed, as
// when a kinematic body drags its partner against a wall, would pull ever harder. Once h |impulse| |arm| / inertia
// passes 1, the body wobbles faster than the substeps can follow, and is thrown (Andrews and others, 2017). So the
// joint yields, though never under a load that its island's own weight could explain.
LANE_INLINE wf bearable_share(const joint_bundle *j, const joint_bodies *s, const tum_step_context *step) {
    tum_mobility mobility[2];
    gather_mobilities(&j->header, &s->v, mobility);
    wf inverse_mass = s->v.linear[0].w + s->v.linear[1].w;
    wf speed = w3_length(w3_scale(j->impulse, inverse_mass));
    wf stride = speed * step->h;

    // Each of these is 1 at its limit.
    wf instability = stride / (TUNING.safe_stride_sizes * joint_size(j));
    wf island_mass = WF_ZERO;
    UNROLLED for (int side = 0; side < 2; side++) {
        wsym inverse = mobility[side].inverse_inertia;
        wf arm_over_inertia = w3_length(s->arm[side]) * w3_smallest((w3){inverse.xx, inverse.yy, inverse.zz});
        instability = wf_max(instability, w3_length(w3_scale(j->impulse, step->h * arm_over_inertia)));
        island_mass = wf_max(island_mass, wf_gather(j->header.bodies[side], BODY(start_velocity)).w);
    }
    float safe_fall = TUNING.bearable_weights * step->reference_gravity * step->h;
    wf overload =
        wf_min(speed * wf_inverse_or_zero(island_mass * inverse_mass * safe_fall), stride / TUNING.safe_stride);
    return 1 / wf_max(wf_min(instability, overload), wf_splat(1));
}

// How far the spring is from its target, but no farther than would take it past its top speed. A spring of rate w
// that is x from its target and closing at v passes the target at sqrt(v^2 + (w x)^2), so x is held to
// sqrt(top^2 - v^2) / w. That bounds its energy, however far off the target is and however often it changes sides.
LANE_INLINE wf spring_stretch(const joint_bundle *j, wf value, wf rate, wf spring_rate) {
    wf stretch = value - j->spring_target;
    wf top = j->spring_top_speed;
    wf closing = wf_max(wf_select(wf_positive(stretch), -rate, rate), WF_ZERO);
    wf most = wf_sqrt(wf_max(top * top - closing * closing, WF_ZERO)) * wf_inverse_or_zero(spring_rate);
    return wf_clamp(stretch, -most, most);
}

// Changes what the joint applies to this, by giving the bodies the difference.
LANE_INLINE void replace_impulse(joint_bundle *j, joint_bodies *s, w3 impulse, w3 angular_a, w3 angular_b) {
    apply_impulse(&s->v, s->mobility, w3_sub(impulse, j->impulse), w3_sub(angular_a, j->angular[0]),
                  w3_sub(angular_b, j->angular[1]));
    j->impulse = impulse;
    j->angular[0] = angular_a;
    j->angular[1] = angular_b;
}

// Gaussian elimination of the first `locked` of `count` rows of K changes = -errors, on the lower triangle. What is
// left of the other rows is their Schur complement: their K and errors with the locked rows held. The eliminated
// diagonal is left inverted. It is first raised by more than rounding can take from it, which only slows down a row
// that is all but redundant.
LANE_INLINE void eliminate(wf k[MOST_ROWS][MOST_ROWS], wf errors[MOST_ROWS], int locked, int count) {
    wf least[MOST_ROWS];
    UNROLLED for (int i = 0; i < count; i++) {
        least[i] = JOINT_LEAST_PIVOT * k[i][i];
        k[i][i] += least[i];
    }
    UNROLLED for (int pivot = 0; pivot < locked; pivot++) {
        k[pivot][pivot] = wf_inverse_or_zero(wf_max(k[pivot][pivot], least[pivot]));
        UNROLLED for (int i = pivot + 1; i < count; i++) {
            wf factor = k[i][pivot] * k[pivot][pivot];
            UNROLLED for (int column = pivot + 1; column <= i; column++) k[i][column] -= factor * k[column][pivot];
            errors[i] -= factor * errors[pivot];
        }
    }
    UNROLLED for (int i = locked; i < count; i++) k[i][i] = wf_max(k[i][i], least[i]);
}

// Given the changes of the later rows' impulses, finds those of the first `locked`.
LANE_INLINE void back_substitute(wf k[MOST_ROWS][MOST_ROWS], const wf errors[MOST_ROWS], wf changes[MOST_ROWS],
                                 int locked, int count) {
    UNROLLED for (int i = locked - 1; i >= 0; i--) {
        wf error = errors[i];
        UNROLLED for (int later = i + 1; later < count; later++) error += k[later][i] * changes[later];
        changes[i] = -error * k[i][i];
    }
}
