// A group's rows, from its bodies' poses and velocities.
#pragma once
#include "core/solver/mechanism.h"

// Has the bodies' `velocity` and `spin` hold these two fields of the solver bodies: their velocities or displacements.
TUM_KERNEL(void, tum_gather_mechanism_motion, tum_mechanism_group *group, size_t linear, size_t angular);
// Reads the poses, and works out each row's Jacobian and position, unless that has been done.
TUM_KERNEL(void, tum_build_mechanism_rows, tum_mechanism_group *group);
// Works out each row's curvature, for a substep of length `h` at the present velocities, times `trust`. This and the
// next leave all but `lanes` as they were.
TUM_KERNEL(void, tum_find_mechanism_curvatures, tum_mechanism_group *group, float h, wf trust, wmask lanes);
// Works out each row's `scaled`, with the bodies' added inertia.
TUM_KERNEL(void, tum_scale_mechanism_rows, tum_mechanism_group *group, wmask lanes);

LANE_INLINE mechanism_row *rows_of(const tum_mechanism_group *group, uint32_t joint) {
    return group->rows + group->topology->first_rows.items[joint];
}

// Whether one of a joint's rows is along a line, and so in m and not in rad.
LANE_INLINE bool is_linear_row(const tum_topology_joint *joint, uint32_t row) {
    switch (joint->kind) {
    case TUM_GENERAL_JOINTS + TUM_SLIDER: return row < 2 || row == 5;
    default: return row < 3;
    }
}

// What the bodies' spins add to the rate of a joint's gap.
LANE_INLINE w3 swinging_rate(const mechanism_joint *joint, const mechanism_body *a, const mechanism_body *b) {
    return w3_sub(w3_cross(a->spin, joint->arm[0]), w3_cross(b->spin, joint->arm[1]));
}

// Of its gap, and so of its anchor rows if it has them.
LANE_INLINE w3 anchor_rate(const mechanism_joint *joint, const mechanism_body *a, const mechanism_body *b) {
    return w3_add(w3_sub(a->velocity, b->velocity), swinging_rate(joint, a, b));
}

// Of any other row.
LANE_INLINE wf rate_of(const mechanism_row *row, const mechanism_body *a, const mechanism_body *b) {
    return w3_dot(row->linear, w3_sub(a->velocity, b->velocity)) + w3_dot(row->angular[0], a->spin) -
           w3_dot(row->angular[1], b->spin);
}

// Between a body's velocities in world axes and its six freedoms.
LANE_INLINE void to_freedoms(const mechanism_body *body, w3 velocity, w3 spin, wf out[BODY_FREEDOMS]) {
    w3 local = wm3_apply_transposed(body->axes, spin);
    out[0] = velocity.x;
    out[1] = velocity.y;
    out[2] = velocity.z;
    out[3] = local.x;
    out[4] = local.y;
    out[5] = local.z;
}
// From those that the substep's solve found.
LANE_INLINE void change_to(const mechanism_body *body, w3 velocity, w3 spin, wf change[BODY_FREEDOMS]) {
    to_freedoms(body, w3_sub(velocity, body->given_velocity), w3_sub(spin, body->given_spin), change);
}

LANE_INLINE w3 linear_part(const wf freedoms[BODY_FREEDOMS]) { return (w3){freedoms[0], freedoms[1], freedoms[2]}; }
LANE_INLINE w3 local_part(const wf freedoms[BODY_FREEDOMS]) { return (w3){freedoms[3], freedoms[4], freedoms[5]}; }
LANE_INLINE w3 angular_part(const mechanism_body *body, const wf freedoms[BODY_FREEDOMS]) {
    return wm3_apply(body->axes, local_part(freedoms));
}

LANE_INLINE bounded_row *bounds_of(mechanism_joint *joint, const tum_topology_joint *described, uint32_t row) {
    bool is_coordinate = row == described->locked && described->layout & TUM_JOINT_BOUNDS_COORDINATE;
    return is_coordinate ? &joint->coordinate : &joint->swing;
}

// Of what it is solved with, in one freedom.
LANE_INLINE wf added_share_of(const mechanism_body *body, int freedom) {
    wf per_inertia = body->root[freedom] * body->root[freedom];
    return wf_keep(wf_less(per_inertia, 0.999f * body->mobility[freedom]), 1 - per_inertia * body->inertia[freedom]);
}

// m. One that is very short counts as longer, since a winch may wind right in.
LANE_INLINE wf string_length(const tum_mechanism_group *group, const mechanism_joint *joint) {
    return wf_max(joint->joint.value, TUNING.open_gap * group->length);
}

// rad/s: of the line between a distance joint's anchors, or 0 for any other joint and for a slack rope.
LANE_INLINE w3 line_spin_of(const tum_mechanism_group *group, uint32_t number) {
    if (group->topology->joints.items[number].kind != TUM_GENERAL_JOINTS + TUM_DISTANCE) return W3_ZERO;
    const mechanism_joint *joint = &group->joints[number];
    const mechanism_body *a = &group->bodies[joint->body[0]];
    const mechanism_body *b = &group->bodies[joint->body[1]];
    w3 rate = anchor_rate(joint, a, b);
    w3 spin = w3_scale(w3_cross(rows_of(group, number)->linear, rate), 1 / string_length(group, joint));
    return w3_keep(~is_free(&joint->coordinate), spin);
}

// `linear` and `angular` are as for tum_gather_mechanism_motion.
LANE_INLINE void scatter_body(const mechanism_body *body, size_t linear, size_t angular) {
    wf_scatter(body->bodies, linear, w3_with(body->velocity, wf_gather(body->bodies, linear).w));
    wf_scatter(body->bodies, angular, w3_with(body->spin, wf_gather(body->bodies, angular).w));
}

// What the last answer has a joint apply to its first body: an impulse at its anchor, and a couple.
typedef struct {
    w3 impulse, couple;
} joint_load;

LANE_INLINE joint_load load_of(const tum_mechanism_group *group, uint32_t number) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    uint32_t first = group->topology->first_rows.items[number];
    joint_load load = {W3_ZERO, W3_ZERO};
    const wd *amounts = group->solution + first;
    if (tum_anchor_rows(described)) load.impulse = (w3){wf_from(amounts[0]), wf_from(amounts[1]), wf_from(amounts[2])};
    for (uint32_t i = tum_anchor_rows(described); i < described->rows; i++) {
        const mechanism_row *row = &group->rows[first + i];
        wf amount = wf_from(amounts[i]);
        if (is_linear_row(described, i))
            load.impulse = w3_add_scaled(load.impulse, row->linear, amount);
        else
            load.couple = w3_add_scaled(load.couple, row->angular[0], amount);
    }
    return load;
}

// Adds the last answer to what the joints have borne in this tick.
LANE_INLINE void add_to_totals(tum_mechanism_group *group) {
    for (uint32_t number = 0; number < group->topology->joints.count; number++) {
        joint_bundle *j = &group->joints[number].joint;
        joint_load load = load_of(group, number);
        j->total_impulse = w3_add(j->total_impulse, load.impulse);
        if (j->header.kind != TUM_PLAIN_BALL_JOINT) j->total_couple = w3_add(j->total_couple, load.couple);
    }
}
