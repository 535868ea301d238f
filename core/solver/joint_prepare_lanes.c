// Joints into their bundles, and back. They keep forces, not impulses, since the substep may differ from tick to tick.
#include "core/bodies/body_store.h"
#include "core/solver/joint_bundle.h"

static const float NO_LIMIT = 1e15f;

static quat frame_of(const tum_body_store *store, const joint_bundle *j, uint32_t lane, int side) {
    const tum_joint *joint = j->header.items[lane];
    if (joint->body[side] == TUM_NONE) return joint->frame[side];
    const tum_body *body = tum_body_at(store, joint->body[side]);
    quat frame = quat_mul(quat_conjugate(body->props->principal), joint->frame[side]);
    return tum_is_immovable(&j->header, lane, side) ? quat_mul(tum_rigid_state_of(store, body).rotation, frame) : frame;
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
    if (j->header.kind == TUM_PLAIN_BALL_JOINT) {
        TUM_LANES(tum_load_plain_balls)(stores, j, step);
        return;
    }
    load_anchors(stores, j);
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

void TUM_LANES(tum_store_joints)(const joint_bundle *j, const tum_step_context *step) {
    if (j->header.kind == TUM_PLAIN_BALL_JOINT) {
        TUM_LANES(tum_store_plain_balls)(j, step);
        return;
    }
    for (uint32_t lane = 0; lane < j->header.count; lane++) {
        tum_joint *joint = j->header.items[lane];
        joint->force = v3_scale(w3_lane(&j->total_impulse, lane), 1 / step->dt);
        for (int row = 0; row < TUM_JOINT_FORCES; row++) joint->forces[row] = j->impulses[row][lane] * step->inverse_h;
        joint->forces[LIMIT] -= j->upper_impulse[lane] * step->inverse_h;
        joint->torque = v3_scale(w3_lane(&j->total_couple, lane), 1 / step->dt);
        joint->value = j->value[lane];
        joint->effort = j->total_effort[lane] / step->dt;
    }
    wf others = w3_sum(w3_abs(j->total_couple)) + wf_abs(j->upper_impulse) + wf_abs(j->value) + wf_abs(j->total_effort);
    for (int row = 0; row < TUM_JOINT_FORCES; row++) others += wf_abs(j->impulses[row]);
    clear_diverged(j, others, step->h);
}
