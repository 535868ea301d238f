#include "core/bodies/joint_geometry.h"

#include "core/bodies/motion.h"
#include "core/shapes/doubles.h"

static const char *first_coordinate_option(const tum_joint_options *options) {
    if (options->has_limits) return "limits";
    if (options->has_motor) return "motor";
    return options->has_spring ? "spring" : NULL;
}

bool tum_check_joint_options(tum_joint_type type, const tum_joint_options *options, tum_error *error) {
    const tum_joint_kind *kind = &tum_joint_kinds[type];
    if (kind->coordinate == TUM_NO_COORDINATE && first_coordinate_option(options))
        return tum_fail(error, TUM_BAD_REQUEST, "%s: a %s has no coordinate for it to act on",
                        first_coordinate_option(options), type == TUM_GEAR ? "gear" : "fixed joint");
    if (type == TUM_GEAR && options->collide)
        return tum_fail(error, TUM_BAD_REQUEST, "collide: a gear has no say in which bodies collide");
    if (options->is_servo ? options->spring_hertz != 0 || options->spring_damping_ratio != 0
                          : options->spring_stiffness != 0 || options->spring_damping != 0)
        return tum_fail(error, TUM_BAD_REQUEST, "spring: give stiffness and damping, or hertz and damping_ratio");
    if (!kind->can_swing && options->has_swing_limit)
        return tum_fail(error, TUM_BAD_REQUEST, "swing_limit: only a ball joint has one");
    if (options->has_limits && options->low > options->high)
        return tum_fail(error, TUM_BAD_REQUEST, "limits: they are reversed: the low one, %g, is above the high one, %g",
                        options->low, options->high);
    double least = kind->coordinate == TUM_LENGTH_COORDINATE ? 0 : -TUM_MAX_COORDINATE;
    double top_speed = tum_joint_turns(type) ? TUM_MAX_SPIN : TUM_MAX_SPEED;
    const char *strength_key = tum_joint_turns(type) ? "motor.max_torque" : "motor.max_force";
    const char *cap_key = tum_joint_turns(type) ? "spring.max_torque" : "spring.max_force";
    return tum_check_range("limits", options->low, least, TUM_MAX_COORDINATE, error) &&
           tum_check_range("limits", options->high, least, TUM_MAX_COORDINATE, error) &&
           tum_check_range("swing_limit", options->swing_limit, 0, TUM_PI, error) &&
           tum_check_range("motor.speed", options->motor_speed, -top_speed, top_speed, error) &&
           tum_check_range(strength_key, options->motor_max_force, 0, TUM_MAX_FORCE, error) &&
           tum_check_range("spring.hertz", options->spring_hertz, 0, 1e4, error) &&
           tum_check_range("spring.damping_ratio", options->spring_damping_ratio, 0, 1e4, error) &&
           tum_check_range("spring.target", options->spring_target, least, TUM_MAX_COORDINATE, error) &&
           tum_check_range("spring.stiffness", options->spring_stiffness, 0, TUM_MAX_FORCE, error) &&
           tum_check_range("spring.damping", options->spring_damping, 0, TUM_MAX_FORCE, error) &&
           tum_check_range(cap_key, options->spring_max_force, 0, TUM_MAX_FORCE, error) &&
           tum_check_range("break_torque", options->break_torque, 0, TUM_MAX_FORCE, error) &&
           tum_check_range("break_force", options->break_force, 0, TUM_MAX_FORCE, error);
}

// The world's frame has the id 0.
static tum_body_state frame_of(const tum_body_store *bodies, uint32_t body) {
    return body == TUM_NONE ? (tum_body_state){.rotation = QUAT_IDENTITY} : tum_state_of(bodies, body);
}

static dv3 to_world(const tum_body_state *frame, dv3 local) {
    return dv3_add(frame->position, dv3_rotate(frame->rotation, local));
}

static dv3 to_local(const tum_body_state *frame, dv3 point) {
    return dv3_rotate(quat_conjugate(frame->rotation), dv3_sub(point, frame->position));
}

// To within what a rotation in floats can tell.
static bool anchors_agree(const tum_body_state *frame, dv3 local, dv3 point) {
    double arm = frame->id ? dv3_length(local) : 0;
    return dv3_length(dv3_sub(to_world(frame, local), point)) <= 1e-5 * (1 + arm);
}

// A joint is described with each anchor both ways, and may be made again from that. Any that disagree stay, to be
// refused.
static void drop_repeated_anchors(tum_joint_def *def, const tum_body_state frames[2]) {
    if (def->has_local_anchor_a && anchors_agree(&frames[0], def->local_anchor_a, def->anchor)) def->has_anchor = false;
    if (tum_joint_has_two_anchors(def->type) && def->has_local_anchor_b &&
        anchors_agree(&frames[1], def->local_anchor_b, def->anchor_b))
        def->has_anchor_b = false;
}

static bool check_anchors(const tum_joint_def *def, tum_error *error) {
    bool has_two = tum_joint_has_two_anchors(def->type);
    if (def->has_anchor_b && !has_two)
        return tum_fail(error, TUM_BAD_REQUEST, "anchor_b: only a distance joint has one");
    if (def->has_anchor_b && def->has_local_anchor_b)
        return tum_fail(error, TUM_BAD_REQUEST, "anchor_b: give it or local_anchor_b, not both");
    if (def->has_anchor && def->has_local_anchor_a && (def->has_local_anchor_b || has_two))
        return tum_fail(error, TUM_BAD_REQUEST, "anchor: give it or local_anchor_a, not both");
    if (has_two && !def->b && !def->has_anchor_b && !def->has_local_anchor_b)
        return tum_fail(error, TUM_BAD_REQUEST, "anchor_b: a distance joint to the world needs one");
    if (!def->has_axis && tum_joint_kinds[def->type].needs_axis)
        return tum_fail(error, TUM_BAD_REQUEST, "axis: a hinge or a slider needs one");
    if (def->has_axis && !(v3_length2(def->axis) > 1e-30f && v3_length2(def->axis) < INFINITY))
        return tum_fail(error, TUM_BAD_REQUEST, "axis: it is zero; it must have a direction");
    return tum_check_point("anchor", def->anchor, error) && tum_check_point("anchor_b", def->anchor_b, error) &&
           tum_check_point("local_anchor_a", def->local_anchor_a, error) &&
           tum_check_point("local_anchor_b", def->local_anchor_b, error);
}

// An anchor that is not given is where the other is, if they coincide, and otherwise at its body's origin.
static dv3 first_anchor(const tum_joint_def *def, const tum_body_state frames[2]) {
    if (def->has_anchor) return def->anchor;
    if (def->has_local_anchor_a) return to_world(&frames[0], def->local_anchor_a);
    if (def->has_local_anchor_b && !tum_joint_has_two_anchors(def->type))
        return to_world(&frames[1], def->local_anchor_b);
    return frames[0].position;
}

static dv3 second_anchor(const tum_joint_def *def, const tum_body_state frames[2]) {
    if (!tum_joint_has_two_anchors(def->type)) return first_anchor(def, frames);
    return def->has_anchor_b ? def->anchor_b : frames[1].position;
}

// Moves the second body's end of the joint back along the coordinate, to where that is zero.
static bool apply_start_value(tum_joint *joint, double value, tum_error *error) {
    tum_joint_coordinate coordinate = tum_joint_kinds[joint->type].coordinate;
    if (coordinate != TUM_ANGLE_COORDINATE && coordinate != TUM_OFFSET_COORDINATE)
        return tum_fail(error, TUM_BAD_REQUEST, "start_value: only a hinge, a slider or a ball joint has one");
    if (!tum_check_range("start_value", value, -TUM_MAX_SIZE, TUM_MAX_SIZE, error)) return false;
    if (coordinate == TUM_OFFSET_COORDINATE) {
        joint->anchor[1] = dv3_sub(joint->anchor[1], dv3_rotate(joint->frame[1], (dv3){value, 0, 0}));
    } else {
        double sine, cosine;
        tum_sincos(-value / 2, &sine, &cosine);
        joint->frame[1] = quat_normalize(quat_mul(joint->frame[1], (quat){(float)sine, 0, 0, (float)cosine}));
    }
    joint->value = (float)value;
    return true;
}

bool tum_joint_from_def(const tum_body_store *bodies, const tum_joint_def *given, uint32_t body_a, uint32_t body_b,
                        tum_joint *joint, tum_error *error) {
    if (!tum_check_range("type", given->type, 0, TUM_JOINT_TYPES - 1, error)) return false;
    const tum_body_state frames[2] = {frame_of(bodies, body_a), frame_of(bodies, body_b)};
    tum_joint_def def = *given;
    drop_repeated_anchors(&def, frames);
    if (!check_anchors(&def, error) || !tum_check_joint_options(def.type, &def.options, error)) return false;
    if (body_a == body_b) return tum_fail(error, TUM_BAD_REQUEST, "b: a joint needs two different bodies");

    *joint = (tum_joint){.type = def.type, .body = {body_a, body_b}, .options = def.options};
    joint->anchor[0] = def.has_local_anchor_a ? def.local_anchor_a : to_local(&frames[0], first_anchor(&def, frames));
    joint->anchor[1] = def.has_local_anchor_b ? def.local_anchor_b : to_local(&frames[1], second_anchor(&def, frames));
    dv3 at = to_world(&frames[0], joint->anchor[0]);

    // With no axis, a ball joint's cone opens towards the body.
    v3 axis = v3_normalize_or(def.has_axis ? def.axis : dv3_relative(frames[0].position, at), (v3){0, 1, 0});
    v3 across = v3_perpendicular(axis);
    quat frame = tum_quat_from_matrix((m3){axis, across, v3_cross(axis, across)});
    for (int side = 0; side < 2; side++)
        joint->frame[side] = quat_normalize(quat_mul(quat_conjugate(frames[side].rotation), frame));

    if (tum_joint_has_two_anchors(def.type)) {
        joint->length = (float)dv3_length(dv3_sub(at, to_world(&frames[1], joint->anchor[1])));
        joint->value = joint->length;
    }
    return def.start_value == 0 || apply_start_value(joint, def.start_value, error);
}

static const double WHOLE_TURN = 2 * (double)TUM_PI;

// With the whole turns that bring it nearest to `near`.
static double angle_near(double angle, double near) {
    return angle + WHOLE_TURN * floor((near - angle) / WHOLE_TURN + 0.5);
}

// The twist about x, likewise.
static float twist_near(quat relative, float near) {
    return (float)angle_near(2 * tum_atan2(relative.x, relative.w), near);
}

static double beyond_limits(const tum_joint_options *options, double angle) {
    return fabs(angle - d_clamp(angle, options->low, options->high));
}

double tum_placed_angle(const tum_joint *joint, double angle) {
    const tum_joint_options *options = &joint->options;
    double nearest = angle_near(angle, joint->value);
    if (!options->has_limits) return nearest;
    // A joint that presses on a stop is a little past it, and has not gone a turn the other way.
    double give = 0.005 + d_min(beyond_limits(options, joint->value), 0.1);
    if (beyond_limits(options, nearest) <= give) return nearest;
    // Aim half a turn inside the limit that it has passed, or at the middle of a range of less than a turn.
    double inset = d_min(WHOLE_TURN, (double)options->high - options->low) / 2;
    return angle_near(angle, nearest < options->low ? options->low + inset : options->high - inset);
}

tum_joint_pose tum_joint_pose_of(const tum_body_store *bodies, const tum_joint *joint) {
    tum_joint_pose now = {0};
    for (int side = 0; side < 2; side++) {
        tum_body_state frame = frame_of(bodies, joint->body[side]);
        now.anchor[side] = joint->type == TUM_GEAR ? frame.position : to_world(&frame, joint->anchor[side]);
        now.frame[side] = quat_mul(frame.rotation, joint->frame[side]);
    }
    v3 gap = dv3_relative(now.anchor[0], now.anchor[1]);
    switch (tum_joint_kinds[joint->type].coordinate) {
    case TUM_NO_COORDINATE: break;
    case TUM_LENGTH_COORDINATE: now.value = v3_length(gap); break;
    case TUM_OFFSET_COORDINATE: now.value = quat_unrotate(now.frame[1], gap).x; break;
    case TUM_ANGLE_COORDINATE:
        now.value = twist_near(quat_mul(quat_conjugate(now.frame[1]), now.frame[0]), joint->value);
        break;
    }
    return now;
}

// Of the body's point that is at `point`.
static v3 velocity_at(const tum_body_store *bodies, const tum_body_state *state, dv3 point) {
    if (!state->id) return v3_splat(0);
    dv3 center = tum_rigid_state_of(bodies, tum_body_at(bodies, state->index)).center;
    return v3_add(state->velocity, v3_cross(state->angular_velocity, dv3_relative(point, center)));
}

tum_joint_motion tum_joint_motion_of(const tum_body_store *bodies, const tum_joint *joint) {
    tum_joint_coordinate coordinate = tum_joint_kinds[joint->type].coordinate;
    if (coordinate == TUM_NO_COORDINATE) return (tum_joint_motion){0};
    const tum_body_state states[2] = {frame_of(bodies, joint->body[0]), frame_of(bodies, joint->body[1])};
    quat frame_b = quat_mul(states[1].rotation, joint->frame[1]);
    tum_joint_motion now = {.axis = quat_rotate(frame_b, (v3){1, 0, 0})};
    if (coordinate == TUM_ANGLE_COORDINATE) {
        quat frame_a = quat_mul(states[0].rotation, joint->frame[0]);
        quat relative = quat_mul(quat_conjugate(frame_b), frame_a);
        now.value = angle_near(2 * tum_atan2(relative.x, relative.w), (double)joint->value + joint->value_rest);
        // The twist's rate is the relative spin along (axis_a + axis_b) / (1 + cosine).
        v3 axis_a = quat_rotate(frame_a, (v3){1, 0, 0});
        now.axis = v3_scale(v3_add(axis_a, now.axis), 1 / f_max(1 + v3_dot(axis_a, now.axis), 0.05f));
        now.speed = v3_dot(v3_sub(states[0].angular_velocity, states[1].angular_velocity), now.axis);
        return now;
    }
    dv3 anchor_a = to_world(&states[0], joint->anchor[0]);
    dv3 anchor_b = to_world(&states[1], joint->anchor[1]);
    dv3 gap = dv3_sub(anchor_a, anchor_b);
    bool is_length = coordinate == TUM_LENGTH_COORDINATE;
    if (is_length) now.axis = v3_normalize_or(v3_from(gap), now.axis);
    now.value = is_length ? dv3_length(gap) : dv3_dot(gap, dv3_from(now.axis));
    v3 rate = v3_sub(velocity_at(bodies, &states[0], anchor_a), velocity_at(bodies, &states[1], anchor_a));
    now.speed = v3_dot(rate, now.axis);
    return now;
}

bool tum_joint_is_open(const tum_body_store *bodies, const tum_joint *joint) {
    if (tum_joint_has_two_anchors(joint->type) || joint->type == TUM_GEAR) return false;
    tum_joint_pose now = tum_joint_pose_of(bodies, joint);
    dv3 gap = dv3_rotate(quat_conjugate(now.frame[1]), dv3_sub(now.anchor[0], now.anchor[1]));
    double rounding = 1e-5 * (1 + fabs(gap.x));
    if (tum_joint_kinds[joint->type].coordinate == TUM_OFFSET_COORDINATE) gap.x = 0;
    return dv3_length(gap) > rounding;
}
