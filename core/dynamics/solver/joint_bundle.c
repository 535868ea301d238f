#include "core/dynamics/solver/joint_bundle.h"

#include "core/dynamics/bodies.h"

static const float NO_LIMIT = 1e15f;

// A body that has no record of its own is read as fixed and unturned, so its anchor and frame are given in the world.
static inline __attribute__((always_inline)) dv3 load_side(const tum_sim *sim, joint_bundle *j, uint32_t lane,
                                                           int side) {
    const tum_joint *joint = j->ends.items[lane];
    const tum_record *record = j->ends.read[side][lane];
    bool moves = record != &TUM_IMMOVABLE, general = j->ends.kind != TUM_LINK_PLAIN_BALL;
    if (moves) w3_set_lane(&j->arm[side], lane, joint->arm[side]);
    if (moves && !general) return record->center;
    dv3 center = moves ? record->center : joint->anchor[side];
    quat frame = joint->frame[side];
    if (joint->body[side] != TUM_NONE) {
        const tum_body *body = &sim->bodies.items[joint->body[side]];
        frame = quat_mul(quat_conjugate(body->traits->principal), frame);
        if (!moves) {
            tum_kinetics fixed = tum_kinetics_of(sim, body);
            center = dv3_offset(fixed.center, quat_rotate(fixed.rotation, joint->arm[side]));
            frame = quat_mul(fixed.rotation, frame);
        }
    }
    if (general) wquat_set_lane(&j->frame[side], lane, frame);
    return center;
}

static void load_options(joint_bundle *j, uint32_t lane, float h) {
    const tum_joint *joint = j->ends.items[lane];
    const tum_joint_options *options = &joint->options;
    for (int row = 0; row < TUM_JOINT_FORCES; row++) j->impulses[row][lane] = joint->forces[row] * h;
    j->impulses[LIMIT][lane] = f_max(joint->forces[LIMIT], 0) * h;
    j->upper[lane] = f_max(-joint->forces[LIMIT], 0) * h;
    j->value[lane] = joint->value;
    if (options->has_limits)
        j->low[lane] = options->low, j->high[lane] = options->high;
    else if (joint->type == TUM_DISTANCE && !options->has_spring && !options->has_motor)
        j->low[lane] = j->high[lane] = joint->length;
    if (options->has_swing_limit) j->swing_limit[lane] = options->swing_limit;
    if (options->has_motor)
        j->motor_speed[lane] = options->motor_speed, j->motor_impulse[lane] = options->motor_max_force * h;
    if (!options->has_spring) return;
    j->spring_rate[lane] = 2 * TUM_PI * options->spring_hertz;
    j->spring_damping_ratio[lane] = options->spring_damping_ratio;
    j->spring_target[lane] =
        options->has_spring_target || options->spring_target != 0 ? options->spring_target : joint->length;
}

void tum_load_joints(const tum_sim *sim, joint_bundle *j, const tum_pace *pace) {
    bool general = j->ends.kind != TUM_LINK_PLAIN_BALL;
    memset(j->arm, 0, joint_bundle_lines(j->ends.kind) * sizeof(tum_line) - offsetof(joint_bundle, arm));
    if (general) {
        j->frame[0].w = j->frame[1].w = f8_splat(1);
        j->low = f8_splat(-NO_LIMIT), j->high = j->swing_limit = f8_splat(NO_LIMIT);
    }
    for (uint32_t lane = 0; lane < j->ends.count; lane++) {
        const tum_joint *joint = j->ends.items[lane];
        dv3 center_a = load_side(sim, j, lane, 0), center_b = load_side(sim, j, lane, 1);
        w3_set_lane(&j->base, lane, dv3_relative(center_a, center_b));
        if (general)
            load_options(j, lane, pace->h);
        else
            w3_set_lane(&j->impulse, lane,
                        v3_scale((v3){joint->forces[0], joint->forces[1], joint->forces[2]}, pace->h));
    }
}

void tum_store_joints(const joint_bundle *j, const tum_pace *pace) {
    for (uint32_t lane = 0; lane < j->ends.count; lane++) {
        tum_joint *joint = j->ends.items[lane];
        joint->force = v3_scale(w3_lane(&j->total_impulse, lane), 1 / pace->dt);
        if (j->ends.kind == TUM_LINK_PLAIN_BALL) {
            v3 force = v3_scale(w3_lane(&j->impulse, lane), pace->inverse_h);
            joint->forces[0] = force.x, joint->forces[1] = force.y, joint->forces[2] = force.z;
            joint->torque = v3_splat(0);
            continue;
        }
        for (int row = 0; row < TUM_JOINT_FORCES; row++) joint->forces[row] = j->impulses[row][lane] * pace->inverse_h;
        joint->forces[LIMIT] -= j->upper[lane] * pace->inverse_h;
        joint->torque = v3_scale(w3_lane(&j->total_couple, lane), 1 / pace->dt);
        joint->value = j->value[lane];
    }
}
