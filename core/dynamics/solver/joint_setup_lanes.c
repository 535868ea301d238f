// Joints into their bundles, and back.
#include "core/dynamics/bodies.h"
#include "core/dynamics/joints.h"
#include "core/dynamics/solver/joint_bundle.h"

static const float NO_LIMIT = 1e15f;

static bool is_fixed(const joint_bundle *j, uint32_t lane, int side) {
    return j->ends.records[side][lane] == &TUM_IMMOVABLE;
}

// A body that has no record of its own is read as fixed and unturned, so its anchor and frame are given in the world.
static dv3 center_of(const tum_sim *sim, const joint_bundle *j, uint32_t lane, int side) {
    const tum_joint *joint = j->ends.items[lane];
    if (!is_fixed(j, lane, side)) return ((const tum_record *)j->ends.records[side][lane])->center;
    if (joint->body[side] == TUM_NONE) return joint->anchor[side];
    tum_kinetics fixed = tum_kinetics_of(sim, &sim->bodies.items[joint->body[side]]);
    return dv3_offset(fixed.center, quat_rotate(fixed.rotation, joint->arm[side]));
}

static quat frame_of(const tum_sim *sim, const joint_bundle *j, uint32_t lane, int side) {
    const tum_joint *joint = j->ends.items[lane];
    if (joint->body[side] == TUM_NONE) return joint->frame[side];
    const tum_body *body = &sim->bodies.items[joint->body[side]];
    quat frame = quat_mul(quat_conjugate(body->traits->principal), joint->frame[side]);
    return is_fixed(j, lane, side) ? quat_mul(tum_kinetics_of(sim, body).rotation, frame) : frame;
}

static void load_anchors(const tum_sim *sim, joint_bundle *j) {
    w3 base;
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        const tum_record *a = j->ends.records[0][lane], *b = j->ends.records[1][lane];
        w3_set_lane(&base, lane, dv3_relative(a->center, b->center));
    }
    j->base = base;
    j->arm[0] = w3_of(f8_gather(j->ends.items, offsetof(tum_joint, arm[0])));
    j->arm[1] = w3_of(f8_gather(j->ends.items, offsetof(tum_joint, arm[1])));
    FOR_EACH_LANE(lane, j->ends.outsiders[0] | j->ends.outsiders[1]) {
        for (int side = 0; side < 2; side++)
            if (is_fixed(j, lane, side)) w3_set_lane(&j->arm[side], lane, v3_splat(0));
        if (lane < j->ends.count)
            w3_set_lane(&j->base, lane, dv3_relative(center_of(sim, j, lane, 0), center_of(sim, j, lane, 1)));
    }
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
    // A winch that went on pulling at no length would whip its load to and fro through the anchor.
    if (joint->type == TUM_DISTANCE && options->has_motor && !options->has_limits) j->low[lane] = 0;
    if (options->has_swing_limit) j->swing_limit[lane] = options->swing_limit;
    if (options->has_motor)
        j->motor_speed[lane] = options->motor_speed, j->motor_impulse[lane] = options->motor_max_force * h;
    if (!options->has_spring) return;
    j->spring_rate[lane] = 2 * TUM_PI * options->spring_hertz;
    j->spring_damping_ratio[lane] = options->spring_damping_ratio;
    j->spring_target[lane] = options->spring_target;
    if (joint->spring_top_speed > 0) j->spring_top_speed[lane] = joint->spring_top_speed;
}

void TUM_LANES(tum_load_joints)(const tum_sim *sim, joint_bundle *j, const tum_pace *pace) {
    load_anchors(sim, j);
    if (j->ends.kind == TUM_LINK_PLAIN_BALL) {
        j->impulse = w3_times(w3_of(f8_gather(j->ends.items, offsetof(tum_joint, forces))), pace->h);
        j->total_impulse = W3_ZERO;
        return;
    }
    memset(&j->impulse, 0, sizeof *j - offsetof(joint_bundle, impulse));
    j->frame[0].w = j->frame[1].w = f8_splat(1);
    j->low = f8_splat(-NO_LIMIT), j->high = j->swing_limit = j->spring_top_speed = f8_splat(NO_LIMIT);
    for (uint32_t lane = 0; lane < j->ends.count; lane++) {
        for (int side = 0; side < 2; side++) wquat_set_lane(&j->frame[side], lane, frame_of(sim, j, lane, side));
        load_options(j, lane, pace->h);
    }
}

// The lanes whose impulses are past any that masses and speeds in range can explain, or are not numbers.
static uint32_t find_diverged(const joint_bundle *j, const tum_pace *pace) {
    f8 magnitude = w3_sum(w3_abs(j->impulse)) + w3_sum(w3_abs(j->total_impulse));
    if (j->ends.kind != TUM_LINK_PLAIN_BALL) {
        magnitude += w3_sum(w3_abs(j->total_couple)) + f8_abs(j->upper) + f8_abs(j->value);
        for (int row = 0; row < TUM_JOINT_FORCES; row++) magnitude += f8_abs(j->impulses[row]);
    }
    uint32_t used = (1u << j->ends.count) - 1;
    return used & ~mask8_bits(f8_less(magnitude, f8_splat(TUM_MAX_LOAD * pace->h)));
}

void TUM_LANES(tum_store_joints)(const joint_bundle *j, const tum_pace *pace) {
    for (uint32_t lane = 0; lane < j->ends.count; lane++) {
        tum_joint *joint = j->ends.items[lane];
        joint->force = v3_scale(w3_lane(&j->total_impulse, lane), 1 / pace->dt);
        if (j->ends.kind == TUM_LINK_PLAIN_BALL) {
            v3 force = v3_scale(w3_lane(&j->impulse, lane), pace->inverse_h);
            joint->forces[0] = force.x, joint->forces[1] = force.y, joint->forces[2] = force.z;
            continue;
        }
        for (int row = 0; row < TUM_JOINT_FORCES; row++) joint->forces[row] = j->impulses[row][lane] * pace->inverse_h;
        joint->forces[LIMIT] -= j->upper[lane] * pace->inverse_h;
        joint->torque = v3_scale(w3_lane(&j->total_couple, lane), 1 / pace->dt);
        joint->value = j->value[lane];
    }
    FOR_EACH_LANE(lane, find_diverged(j, pace)) tum_relieve_joint(j->ends.items[lane]);
}
