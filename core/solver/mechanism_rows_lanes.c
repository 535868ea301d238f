#include "core/bodies/free_rotation.h"
#include "core/solver/joint_rows.h"
#include "core/solver/mechanism_gears.h"

void TUM_LANES(tum_gather_mechanism_motion)(tum_mechanism_group *group, size_t linear, size_t angular) {
    for (mechanism_body *body = group->bodies; body < group->bodies + group->body_count; body++) {
        body->velocity = w3_of(wf_gather(body->bodies, linear));
        body->spin = w3_of(wf_gather(body->bodies, angular));
    }
}

// ---- Jacobians

static void gather_pose(mechanism_body *body) {
    body->rotation = wf_gather(body->bodies, BODY(rotation));
    body->shift = w3_of(wf_gather(body->bodies, BODY(shift)));
    wm3 turned = wm3_from_quat(body->rotation);
    body->axes = (wm3){w3_select(body->has_fixed_axes, body->axes.x, turned.x),
                       w3_select(body->has_fixed_axes, body->axes.y, turned.y),
                       w3_select(body->has_fixed_axes, body->axes.z, turned.z)};
}

LANE_INLINE void copy_row(mechanism_row *row, const joint_row *built) {
    row->linear = built->linear;
    row->angular[0] = built->angular[0];
    row->angular[1] = built->angular[1];
    row->position = built->position;
}

// `type` is a constant, so that each gets code of its own. A plain ball joint's are the first three rows of a ball's.
LANE_INLINE void build_joint(tum_mechanism_group *group, uint32_t number, tum_joint_type type, bool is_plain) {
    mechanism_joint *joint = &group->joints[number];
    const mechanism_body *bodies[2] = {&group->bodies[joint->body[0]], &group->bodies[joint->body[1]]};
    joint_bodies s = {0};
    UNROLLED for (int side = 0; side < 2; side++) {
        s.rotation[side] = bodies[side]->rotation;
        s.arm[side] = wquat_rotate(s.rotation[side], joint->joint.arm[side]);
        joint->arm[side] = s.arm[side];
    }
    s.gap = w3_add(w3_add(joint->joint.start_offset, w3_sub(s.arm[0], s.arm[1])),
                   w3_sub(bodies[0]->shift, bodies[1]->shift));
    joint->gap = s.gap;
    if (type == TUM_SLIDER) joint->arm[1] = w3_add(s.arm[1], s.gap);

    row_set set;
    build_rows(&joint->joint, &s, 0, type, &set);
    mechanism_row *row = rows_of(group, number);
    int anchors = (int)tum_anchor_rows(&(tum_topology_joint){.kind = (uint8_t)(TUM_GENERAL_JOINTS + type)});
    UNROLLED for (int i = 0; i < anchors; i++) row++->position = w3_at(s.gap, i);
    UNROLLED for (int i = anchors; i < set.locked; i++) copy_row(row++, &set.rows[i]);
    if (is_plain || set.count == set.locked) return;

    uint8_t layout = group->topology->joints.items[number].layout;
    joint->joint.value = set.rows[set.locked].position;
    if (layout & TUM_JOINT_BOUNDS_COORDINATE) copy_row(row++, &set.rows[set.locked]);
    if (type == TUM_BALL && layout & TUM_JOINT_BOUNDS_SWING) copy_row(row, &set.rows[set.locked + 1]);
}

void TUM_LANES(tum_build_mechanism_rows)(tum_mechanism_group *group) {
    if (group->has_rows) return;
    group->has_rows = true;
    const tum_topology *t = group->topology;
    for (uint32_t i = 0; i < group->body_count; i++) gather_pose(&group->bodies[i]);
    for (uint32_t i = 0; i < t->joints.count; i++) {
        switch (t->joints.items[i].kind) {
        case TUM_PLAIN_BALL_JOINT: build_joint(group, i, TUM_BALL, true); break;
        case TUM_GENERAL_JOINTS + TUM_BALL: build_joint(group, i, TUM_BALL, false); break;
        case TUM_GENERAL_JOINTS + TUM_HINGE: build_joint(group, i, TUM_HINGE, false); break;
        case TUM_GENERAL_JOINTS + TUM_SLIDER: build_joint(group, i, TUM_SLIDER, false); break;
        case TUM_GENERAL_JOINTS + TUM_FIXED: build_joint(group, i, TUM_FIXED, false); break;
        case TUM_GENERAL_JOINTS + TUM_DISTANCE: build_joint(group, i, TUM_DISTANCE, false); break;
        default: __builtin_unreachable();
        }
    }
    if (t->gears.count) TUM_LANES(tum_follow_gears)(group);
}

// ---- Curvatures. Each is worked out from the small changes that a substep makes, and never as the difference of two
// positions, whose rounding would show as speed.

// The same free rotation that the body is about to be given. One too large to trust is not worth following.
static void find_turn(mechanism_body *body, float h, wmask lanes) {
    body->assumed_spin = w3_select(lanes, body->spin, body->assumed_spin);
    body->trust = trust_in_spin(body->spin, h);
    wquat turn = w3_with(W3_ZERO, wf_splat(1));
    if (any(wf_positive(w3_sum(w3_abs(body->spin))))) { // an anchor seldom spins
        w3 spin = w3_keep(wf_positive(body->trust), body->spin);
        w3 momentum = w3_div(wm3_apply_transposed(body->axes, spin), body->spin_per_momentum);
        rotate_freely(&turn, &momentum, body->spin_per_momentum, h);
    }
    body->turn = w3_with(wm3_apply(body->axes, w3_of(turn)), turn.w);
}

// What a rotation adds to a vector.
LANE_INLINE w3 change_by(wquat turn, w3 a) {
    w3 t = w3_times(w3_cross(w3_of(turn), a), 2);
    return w3_add_scaled(w3_cross(w3_of(turn), t), t, turn.w);
}

// The mean rates of a joint's gap, and of its relative rotation, through the substep.
typedef struct {
    w3 linear, angular;
    w3 swinging; // the part of the first that comes of the bodies' turns
} mean_rates;

// A rotation's vector is 2 v asin(|v|) / |v|, where v is its quaternion's.
LANE_INLINE mean_rates mean_rates_of(const mechanism_joint *joint, const mechanism_body *a, const mechanism_body *b,
                                     float h, bool has_angular_rows) {
    w3 swung = w3_sub(change_by(a->turn, joint->arm[0]), change_by(b->turn, joint->arm[1]));
    mean_rates mean = {.swinging = w3_times(swung, 1 / h), .angular = W3_ZERO};
    mean.linear = w3_add(w3_sub(a->velocity, b->velocity), mean.swinging);
    if (!has_angular_rows) return mean;
    w3 v = w3_of(wquat_mul(wquat_conjugate(b->turn), a->turn));
    wf v2 = w3_length2(v);
    mean.angular = w3_scale(v, (2 / h) * (1 + v2 * (1.0f / 6 + v2 * (3.0f / 40))));
    return mean;
}

// Along a distance, of anchors that part at `rate`. The curvature is trusted as far as the line between them turns
// little.
LANE_INLINE wf mean_rate_of_length(const mechanism_joint *joint, w3 rate, float h, wf *trust) {
    w3 sum = w3_add(w3_times(joint->gap, 2), w3_times(rate, h));
    wf lengths = joint->joint.value + w3_length(w3_add(joint->gap, w3_times(rate, h)));
    wf per_length = 2 * wf_inverse_or_zero(lengths);
    *trust = wf_min(*trust, trust_in_spin(w3_scale(w3_cross(rate, joint->gap), per_length * per_length), h));
    return w3_dot(sum, rate) * per_length / 2;
}

// This one is a difference, since its rounding is felt only against the limit.
LANE_INLINE wf mean_rate_of_swing(const mechanism_joint *joint, const mechanism_row *row, const mechanism_body *a,
                                  const mechanism_body *b, float h) {
    w3 axis_a = wm3_from_quat(wquat_mul(a->rotation, joint->joint.frame[0])).x;
    w3 axis_b = wm3_from_quat(wquat_mul(b->rotation, joint->joint.frame[1])).x;
    axis_a = w3_add(axis_a, change_by(a->turn, axis_a));
    axis_b = w3_add(axis_b, change_by(b->turn, axis_b));
    return (wf_atan2(w3_length(w3_cross(axis_b, axis_a)), w3_dot(axis_a, axis_b)) - row->position) * (1 / h);
}

static void find_joint_curvatures(tum_mechanism_group *group, uint32_t number, float h, wf trust, wmask lanes) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    mechanism_joint *joint = &group->joints[number];
    if (described->kind == TUM_GENERAL_JOINTS + TUM_DISTANCE)
        joint->assumed_line_spin = w3_select(lanes, line_spin_of(group, number), joint->assumed_line_spin);
    const mechanism_body *a = &group->bodies[joint->body[0]];
    const mechanism_body *b = &group->bodies[joint->body[1]];
    trust *= wf_min(a->trust, b->trust);
    mean_rates mean = mean_rates_of(joint, a, b, h, described->kind != TUM_PLAIN_BALL_JOINT);
    // A slider's rows turn with b.
    if (described->kind == TUM_GENERAL_JOINTS + TUM_SLIDER) mean.linear = wquat_unrotate(b->turn, mean.linear);

    mechanism_row *rows = rows_of(group, number);
    if (tum_anchor_rows(described)) {
        w3 curvature = w3_scale(w3_sub(mean.swinging, swinging_rate(joint, a, b)), trust);
        UNROLLED for (int i = 0; i < 3; i++) rows[i].curvature =
            wf_select(lanes, w3_at(curvature, i), rows[i].curvature);
    }
    for (uint32_t i = tum_anchor_rows(described); i < described->rows; i++) {
        mechanism_row *row = &rows[i];
        wf rate =
            is_linear_row(described, i) ? w3_dot(mean.linear, row->linear) : w3_dot(mean.angular, row->angular[0]);
        if (described->kind == TUM_GENERAL_JOINTS + TUM_DISTANCE)
            rate = mean_rate_of_length(joint, mean.linear, h, &trust);
        if (described->layout & TUM_JOINT_BOUNDS_SWING && i + 1 == described->rows)
            rate = mean_rate_of_swing(joint, row, a, b, h);
        row->curvature = wf_select(lanes, trust * (rate - rate_of(row, a, b)), row->curvature);
    }
}

void TUM_LANES(tum_find_mechanism_curvatures)(tum_mechanism_group *group, float h, wf trust, wmask lanes) {
    for (uint32_t i = 0; i < group->body_count; i++) find_turn(&group->bodies[i], h, lanes);
    for (uint32_t i = 0; i < group->topology->joints.count; i++) find_joint_curvatures(group, i, h, trust, lanes);
}

// A turn about a principal axis moves the anchor by that axis times the arm. The rows' other parts stay zero.
LANE_INLINE void scale_anchor_rows(mechanism_row rows[3], const mechanism_body *body, w3 arm, int side, float sign) {
    const w3 *axes[3] = {&body->axes.x, &body->axes.y, &body->axes.z};
    UNROLLED for (int k = 0; k < 3; k++) {
        rows[k].scaled[side][k] = body->root[k] * sign;
        w3 moved = w3_scale(w3_cross(*axes[k], arm), body->root[3 + k] * sign);
        UNROLLED for (int i = 0; i < 3; i++) rows[i].scaled[side][3 + k] = w3_at(moved, i);
    }
}

void TUM_LANES(tum_scale_mechanism_rows)(tum_mechanism_group *group, wmask lanes) {
    const tum_topology *t = group->topology;
    wf most = wf_splat(1);
    for (mechanism_body *body = group->bodies; body < group->bodies + t->body_count; body++) {
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
            wf scale = body->added[i] * body->mobility[i];
            wf root = body->plain_root[i];
            if (any(wf_less(wf_splat(1), scale))) {
                root = wf_sqrt(body->mobility[i] / wf_max(scale, wf_splat(1)));
                most = wf_max(most, scale);
            }
            body->root[i] = wf_select(lanes, root, body->root[i]);
        }
    }
    group->has_added_inertia =
        (lanes & along_with(group, wf_less(wf_splat(1), most))) | (~lanes & group->has_added_inertia);
    for (uint32_t joint = 0; joint < t->joints.count; joint++) {
        const tum_topology_joint *described = &t->joints.items[joint];
        mechanism_row *rows = rows_of(group, joint);
        for (int side = 0; side < 2; side++) {
            if (described->body[side] == TUM_NONE) continue;
            const mechanism_body *body = &group->bodies[described->body[side]];
            float sign = side ? -1.0f : 1.0f;
            if (tum_anchor_rows(described)) scale_anchor_rows(rows, body, group->joints[joint].arm[side], side, sign);
            for (mechanism_row *row = rows + tum_anchor_rows(described); row < rows + described->rows; row++) {
                wf along[BODY_FREEDOMS];
                to_freedoms(body, row->linear, row->angular[side], along);
                UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) row->scaled[side][i] = along[i] * body->root[i] * sign;
            }
        }
    }
    if (t->gears.count) TUM_LANES(tum_scale_gears)(group);
}
