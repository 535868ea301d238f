// Joints into their bundles, and back. They keep forces, not impulses, since the substep may differ from tick to tick.
#include "core/solver/joint_bundle.h"

static const float NO_LIMIT = 1e15f;

// TUM_IMMOVABLE is at the origin and unturned, so on a side where it stands in, anchor and frame are given in the
// world.
static bool is_immovable(const joint_bundle *j, uint32_t lane, int side) {
    return j->header.bodies[side][lane] == &TUM_IMMOVABLE;
}

static dv3 center_of(const tum_body_store *store, const tum_solver_body *body) {
    return tum_center_in(tum_motion_of(store, body->slot), body->slot % LANES);
}

// What that side's arm starts from: its centre, or if it is immovable its anchor.
static dv3 arm_origin(const tum_body_store *store, const joint_bundle *j, uint32_t lane, int side) {
    const tum_joint *joint = j->header.items[lane];
    if (!is_immovable(j, lane, side)) return center_of(store, j->header.bodies[side][lane]);
    if (joint->body[side] == TUM_NONE) return joint->anchor[side];
    tum_rigid_state fixed = tum_rigid_state_of(store, tum_body_at(store, joint->body[side]));
    return dv3_offset(fixed.center, quat_rotate(fixed.rotation, joint->arm[side]));
}

static quat frame_of(const tum_body_store *store, const joint_bundle *j, uint32_t lane, int side) {
    const tum_joint *joint = j->header.items[lane];
    if (joint->body[side] == TUM_NONE) return joint->frame[side];
    const tum_body *body = tum_body_at(store, joint->body[side]);
    quat frame = quat_mul(quat_conjugate(body->props->principal), joint->frame[side]);
    return is_immovable(j, lane, side) ? quat_mul(tum_rigid_state_of(store, body).rotation, frame) : frame;
}

static void load_anchors(const tum_body_store *const stores[LANES], joint_bundle *j) {
    w3 offset = W3_ZERO;
    FOR_EACH_LANE(lane, ALL_LANES & ~(j->header.read_only[0] | j->header.read_only[1])) {
        dv3 a = center_of(stores[lane], j->header.bodies[0][lane]);
        w3_set_lane(&offset, lane, dv3_relative(a, center_of(stores[lane], j->header.bodies[1][lane])));
    }
    j->start_offset = offset;
    j->arm[0] = w3_of(wf_gather(j->header.items, JOINT(arm[0])));
    j->arm[1] = w3_of(wf_gather(j->header.items, JOINT(arm[1])));

    FOR_EACH_LANE(lane, j->header.read_only[0] | j->header.read_only[1]) {
        for (int side = 0; side < 2; side++)
            if (is_immovable(j, lane, side)) w3_set_lane(&j->arm[side], lane, v3_splat(0));
        if (lane >= j->header.count) continue;
        w3_set_lane(&j->start_offset, lane,
                    dv3_relative(arm_origin(stores[lane], j, lane, 0), arm_origin(stores[lane], j, lane, 1)));
    }
}

static void load_limits(joint_bundle *j, uint32_t lane, const tum_joint *joint) {
    const tum_joint_options *options = &joint->options;
    bool is_length = tum_joint_kinds[joint->type].coordinate == TUM_LENGTH_COORDINATE;
    if (options->has_limits) {
        j->low[lane] = options->low;
        j->high[lane] = options->high;
    } else if (is_length && options->has_motor) {
        j->low[lane] = 0; // a winch that went on pulling at no length would whip its load to and fro through the anchor
    } else if (is_length && !options->has_spring) {
        j->low[lane] = joint->length; // a rod
        j->high[lane] = joint->length;
    }
    if (options->has_swing_limit) j->swing_limit[lane] = options->swing_limit;
}

// A player's drive shares the greater of the joint's two caps with what that cap is for.
static void load_servo(joint_bundle *j, uint32_t lane, const tum_joint *joint, float h) {
    const tum_joint_options *options = &joint->options;
    servo_settings *servo = &j->servo;
    if (!j->has_servo) *servo = (servo_settings){.most_impulse = wf_splat(TUM_MAX_LOAD)};
    j->has_servo = true;
    servo->drive[lane] = joint->drive * h;
    servo->players_drive[lane] = joint->players_drive * h;
    servo->players_top_speed[lane] = joint->players_top_speed;
    if (tum_spring_cap(options) >= tum_motor_cap(options))
        servo->shares_cap[lane] = -1;
    else
        j->most_motor_impulse[lane] -= fabsf(servo->players_drive[lane]);
    if (!options->has_spring) return;
    servo->stiffness[lane] = options->spring_stiffness;
    servo->damping[lane] = options->spring_damping;
    if (options->has_spring_cap) servo->most_impulse[lane] = options->spring_max_force * h;
}

static void load_options(joint_bundle *j, uint32_t lane, float h) {
    const tum_joint *joint = j->header.items[lane];
    const tum_joint_options *options = &joint->options;
    for (int row = 0; row < TUM_JOINT_FORCES; row++) j->impulses[row][lane] = joint->forces[row] * h;
    // The two limits' forces are stored as their difference.
    j->impulses[LIMIT][lane] = f_max(joint->forces[LIMIT], 0) * h;
    j->upper_impulse[lane] = f_max(-joint->forces[LIMIT], 0) * h;
    j->value[lane] = joint->value;
    load_limits(j, lane, joint);

    if (options->has_motor) {
        j->motor_speed[lane] = options->motor_speed;
        j->most_motor_impulse[lane] = options->motor_max_force * h;
    }
    if (options->has_spring) {
        j->spring_rate[lane] = 2 * TUM_PI * options->spring_hertz;
        j->spring_damping_ratio[lane] = options->spring_damping_ratio;
        j->spring_target[lane] = options->spring_target;
        if (joint->spring_top_speed > 0) j->spring_top_speed[lane] = joint->spring_top_speed;
    }
    j->is_powered |= tum_is_powered(joint);
    if (tum_needs_servo(joint)) load_servo(j, lane, joint, h);
}

void TUM_LANES(tum_load_joints)(const tum_body_store *const stores[LANES], joint_bundle *j,
                                const tum_step_context *step) {
    load_anchors(stores, j);
    if (j->header.kind == TUM_PLAIN_BALL_JOINT) {
        j->impulse = w3_times(w3_of(wf_gather(j->header.items, JOINT(forces))), step->h);
        j->total_impulse = W3_ZERO;
        return;
    }
    memset(&j->impulse, 0, offsetof(joint_bundle, servo) - offsetof(joint_bundle, impulse));
    j->frame[0].w = wf_splat(1);
    j->frame[1].w = wf_splat(1);
    j->low = wf_splat(-NO_LIMIT);
    j->high = wf_splat(NO_LIMIT);
    j->swing_limit = wf_splat(NO_LIMIT);
    j->spring_top_speed = wf_splat(NO_LIMIT);
    for (uint32_t lane = 0; lane < j->header.count; lane++) {
        for (int side = 0; side < 2; side++)
            wquat_set_lane(&j->frame[side], lane, frame_of(stores[lane], j, lane, side));
        load_options(j, lane, step->h);
    }
}

// The lanes whose impulses are past any that masses and speeds in range can explain, or are not numbers.
static uint32_t find_diverged(const joint_bundle *j, float h) {
    wf magnitude = w3_sum(w3_abs(j->impulse)) + w3_sum(w3_abs(j->total_impulse));
    if (j->header.kind != TUM_PLAIN_BALL_JOINT) {
        magnitude +=
            w3_sum(w3_abs(j->total_couple)) + wf_abs(j->upper_impulse) + wf_abs(j->value) + wf_abs(j->total_effort);
        for (int row = 0; row < TUM_JOINT_FORCES; row++) magnitude += wf_abs(j->impulses[row]);
    }
    uint32_t used = (1u << j->header.count) - 1;
    return used & ~wmask_bits(wf_less(magnitude, wf_splat(TUM_MAX_LOAD * h)));
}

void TUM_LANES(tum_store_joints)(const joint_bundle *j, const tum_step_context *step) {
    for (uint32_t lane = 0; lane < j->header.count; lane++) {
        tum_joint *joint = j->header.items[lane];
        joint->force = v3_scale(w3_lane(&j->total_impulse, lane), 1 / step->dt);
        if (j->header.kind == TUM_PLAIN_BALL_JOINT) {
            v3 force = v3_scale(w3_lane(&j->impulse, lane), step->inverse_h);
            joint->forces[0] = force.x;
            joint->forces[1] = force.y;
            joint->forces[2] = force.z;
            continue;
        }
        for (int row = 0; row < TUM_JOINT_FORCES; row++) joint->forces[row] = j->impulses[row][lane] * step->inverse_h;
        joint->forces[LIMIT] -= j->upper_impulse[lane] * step->inverse_h;
        joint->torque = v3_scale(w3_lane(&j->total_couple, lane), 1 / step->dt);
        joint->value = j->value[lane];
        joint->effort = j->total_effort[lane] / step->dt;
    }
    FOR_EACH_LANE(lane, find_diverged(j, step->h)) { tum_clear_joint_load(j->header.items[lane]); }
}
