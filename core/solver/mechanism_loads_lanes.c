#include "core/solver/mechanism_loads.h"

#include "core/solver/mechanism_gears.h"
#include "core/solver/mechanism_system.h"

// N s: the sums of the sizes of the changes in its bodies' momenta, with angular ones as at each body's radius.
static void find_momenta_changed(const tum_mechanism_group *group, wf *linear, wf *angular) {
    *linear = WF_ZERO;
    *angular = WF_ZERO;
    for (const mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++) {
        wf change[BODY_FREEDOMS];
        change_to(body, body->velocity, body->spin, change);
        *linear +=
            w3_length(w3_sub(linear_part(change), linear_part(body->start))) * w3_largest(linear_part(body->inertia));
        *angular +=
            w3_sum(w3_abs(w3_mul(w3_sub(local_part(change), local_part(body->start)), local_part(body->inertia)))) *
            wf_inverse_or_zero(body->radius);
    }
}

// An overloaded joint is made just compliant enough to slip at the load that it can bear, and stiffens again by halves.
// `share` is its load over that.
LANE_INLINE void give_way(const tum_mechanism_group *group, wf *compliance, wf share, wmask lanes) {
    wf softer = *compliance + (*compliance + 2 / group->mass) * (share - 1);
    wf stiffer = wf_max(*compliance * wf_max(share, wf_splat(0.5f)), group->least_compliance);
    wf next = wf_select(wf_less(wf_splat(1), share), wf_min(softer, wf_splat(FREE_ROW)), stiffer);
    *compliance = wf_select(lanes, next, *compliance);
}

// Adds a joint's geometric stiffness, times h, to its bodies'. About an axis it is the impulse times the arm's distance
// from that axis. A distance joint also swings about its far end, like a string.
LANE_INLINE void add_stiffness(tum_mechanism_group *group, uint32_t number, wf impulse) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    const mechanism_joint *joint = &group->joints[number];
    bool is_string = described->kind == TUM_GENERAL_JOINTS + TUM_DISTANCE;
    wf across = is_string ? 2 * impulse / string_length(group, joint) : WF_ZERO;
    for (int side = 0; side < 2; side++) {
        if (described->body[side] == TUM_NONE) continue;
        mechanism_body *body = &group->bodies[described->body[side]];
        w3 arm = wm3_apply_transposed(body->axes, joint->arm[side]);
        w3 square = w3_mul(arm, arm);
        const wf distance2[3] = {square.y + square.z, square.x + square.z, square.x + square.y};
        UNROLLED for (int i = 0; i < 3; i++) {
            body->stiffness[i] += across;
            body->stiffness[3 + i] += impulse * wf_sqrt(distance2[i]) + across * distance2[i];
        }
    }
}

static void clear_stiffness(tum_mechanism_group *group) {
    for (uint32_t i = 0; i < group->topology->body_count; i++)
        memset(group->bodies[i].stiffness, 0, sizeof group->bodies[i].stiffness);
}

// It never falls within a tick, since inertia that followed a vibration would pump it up. Returns the lanes where the
// substep was solved with too little.
LANE_INLINE wmask update_added_inertia(mechanism_body *body, float h) {
    wmask was_short = {0};
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
        wf stiffness = body->stiffness[i] * h;
        was_short |= wf_less(wf_splat(TUNING.most_geometric_stiffness), stiffness * body->root[i] * body->root[i]);
        body->added[i] = wf_max(body->added[i], stiffness * (1 / TUNING.geometric_stiffness));
    }
    return was_short;
}

void TUM_LANES(tum_predict_added_inertia)(tum_mechanism_group *group, float h) {
    clear_stiffness(group);
    for (uint32_t number = 0; number < group->topology->joints.count; number++) {
        w3 impulse = w3_times(w3_of(wf_gather(group->joints[number].joint.header.items, JOINT(force))), h);
        wmask is_used = wmask_from_bits((1u << group->lane_count) - 1);
        add_stiffness(group, number, wf_keep(is_used, w3_length(impulse)));
    }
    for (mechanism_body *body = group->bodies; body < group->bodies + group->topology->body_count; body++) {
        update_added_inertia(body, h);
        memcpy(body->carried, body->added, sizeof body->carried);
    }
}

// A shut joint bears all that levers could make of its load. An open one pulls only enough to carry its bodies along.
wmask TUM_LANES(tum_review_mechanism_loads)(tum_mechanism_group *group, wf weight, wmask lanes, wmask is_sound,
                                            float h) {
    const tum_topology *t = group->topology;
    wf linear, angular;
    find_momenta_changed(group, &linear, &angular);
    if (t->gears.count) {
        linear *= group->advantage;
        angular *= group->advantage;
    }
    wf when_shut = TUNING.bearable_weights * weight + TUNING.bearable_momenta * (linear + angular);
    wf per_shut = 1 / when_shut;
    wf per_open = 1 / (TUNING.open_weights * weight + linear);

    wmask was_off = {0};
    clear_stiffness(group);
    for (uint32_t number = 0; number < t->joints.count; number++) {
        mechanism_joint *joint = &group->joints[number];
        joint_load load = load_of(group, number);
        wf impulse = w3_length(w3_scale(load.impulse, per_shut)) * when_shut; // its own square could overflow
        wf worst = impulse;
        if (joint->joint.header.kind != TUM_PLAIN_BALL_JOINT)
            worst = wf_max(worst, w3_length(w3_scale(load.couple, per_shut)) * when_shut / group->span);
        wf share = worst * ((1 - joint->openness) * per_shut + joint->openness * per_open);
        share = wf_select(is_sound, share, wf_splat(1));
        give_way(group, &joint->compliance, share, lanes);
        was_off |= wf_less(wf_splat(1.5f), share);
        wf borne = wf_keep(is_sound, 1 / wf_max(share, wf_splat(1)));
        add_stiffness(group, number, impulse * borne);
    }
    for (uint32_t gear = 0; gear < t->gears.count; gear++) {
        wf share = wf_select(is_sound, wf_abs(wf_from(group->solution[gear_row(t, gear)])) / when_shut, wf_splat(1));
        give_way(group, &group->gears[gear].compliance, share, lanes);
        was_off |= wf_less(wf_splat(1.5f), share);
    }
    for (uint32_t i = 0; i < t->body_count; i++) was_off |= update_added_inertia(&group->bodies[i], h);
    return was_off;
}
