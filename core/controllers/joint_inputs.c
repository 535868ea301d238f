#include "core/controllers/joint_inputs.h"

#include "core/bodies/joint_geometry.h"
#include "core/contacts/edits.h"

// The most that a player gets from a motor: a racing car's speed, and the spin that any hinged wheel keeps.
static const float PLAYER_M_PER_S = 100;
static const float PLAYER_RAD_PER_S = 200;
// A spring gets less, since it can drive to and fro with no further commands.
static const float SPRING_SHARE = 0.5f;
enum { MOST_JOINTS_FOLLOWED = 64 }; // keeps a command cheap on a great net of joints

void tum_joint_inputs_free(tum_joint_inputs *inputs) {
    array_free(&inputs->list);
    tum_table_free(&inputs->by_joint);
}

// ---- How fast a player may drive a joint

static float reach_from_axis(const tum_body_store *bodies, uint32_t index, const tum_joint_pose *hinge) {
    const tum_body *body = tum_body_at(bodies, index);
    v3 axis = quat_rotate(hinge->frame[0], (v3){1, 0, 0});
    v3 arm = dv3_relative(tum_rigid_state_of(bodies, body).center, hinge->anchor[0]);
    return v3_length(v3_cross(axis, arm)) + body->props->radius;
}

static bool is_dynamic(const tum_body_store *bodies, uint32_t body) {
    return body != TUM_NONE && tum_body_at(bodies, body)->props->dynamic;
}

static bool contains(const uint32_t *items, uint32_t count, uint32_t item) {
    for (uint32_t i = 0; i < count; i++)
        if (items[i] == item) return true;
    return false;
}

// How far from a joint's axis one of its bodies reaches, with all that hangs from it. In a closed loop, such as a
// crank and its rod, the others don't go round with it, so there it is the body's own reach.
static float reach_of_side(const tum_joint_store *joints, uint32_t index, int side, const tum_joint_pose *hinge) {
    const tum_body_store *bodies = joints->bodies;
    const tum_joint *joint = tum_joint_at(joints, index);
    if (!is_dynamic(bodies, joint->body[side])) return INFINITY;
    uint32_t found[MOST_JOINTS_FOLLOWED + 1] = {joint->body[side]};
    uint32_t count = 1;
    uint32_t followed = 0;
    float own = reach_from_axis(bodies, found[0], hinge);
    float reach = own;
    for (uint32_t next = 0; next < count; next++) {
        FOR_EACH_JOINT(key, joints, tum_body_at(bodies, found[next])) {
            if (tum_edge_index(key) == index) continue;
            if (followed++ == MOST_JOINTS_FOLLOWED) return reach;
            uint32_t other = EDGE_OTHER_BODY(joints->all.items, key);
            if (other == joint->body[1 - side] || !is_dynamic(bodies, other)) return own;
            if (contains(found, count, other)) continue;
            found[count++] = other;
            reach = f_max(reach, reach_from_axis(bodies, other, hinge));
        }
    }
    return reach;
}

float tum_player_motor_speed(const tum_joint_store *joints, uint32_t index) {
    const tum_joint *joint = tum_joint_at(joints, index);
    if (!tum_joint_turns(joint->type)) return PLAYER_M_PER_S;
    // Of a wheel and a car, it is the wheel that turns: the side that reaches less far.
    tum_joint_pose hinge = tum_joint_pose_of(joints->bodies, joint);
    float reach = f_min(reach_of_side(joints, index, 0, &hinge), reach_of_side(joints, index, 1, &hinge));
    return reach < INFINITY ? f_min(PLAYER_RAD_PER_S, PLAYER_M_PER_S / reach) : PLAYER_RAD_PER_S;
}

float tum_player_spring_speed(const tum_joint_store *joints, uint32_t index) {
    return SPRING_SHARE * tum_player_motor_speed(joints, index);
}

// ---- The list

// It is blank if the joint has none.
static tum_joint_input input_of(const tum_joint_inputs *inputs, tum_id joint) {
    uint32_t at = tum_table_find(&inputs->by_joint, joint);
    return at == TUM_NONE ? (tum_joint_input){.joint = joint} : inputs->list.items[at];
}

static void remove_input(tum_joint_inputs *inputs, uint32_t at) {
    tum_joint_input *input = &inputs->list.items[at];
    uint32_t last = --inputs->list.count;
    tum_table_remove(&inputs->by_joint, input->joint, at);
    if (at == last) return;
    *input = inputs->list.items[last];
    tum_table_remove(&inputs->by_joint, input->joint, last);
    tum_table_add(&inputs->by_joint, input->joint, at);
}

void tum_store_joint_input(tum_joint_inputs *inputs, tum_joint_input input) {
    const tum_joint_store *joints = inputs->pairs->joints;
    uint32_t at = tum_table_find(&inputs->by_joint, input.joint);
    tum_joint_at(joints, tum_joint_index(joints, input.joint))->spring_top_speed = input.spring_top_speed;
    if (!input.sender) input.given_speed = 0;
    if (!input.sender && input.spring_top_speed == 0) {
        if (at != TUM_NONE) remove_input(inputs, at);
    } else if (at == TUM_NONE) {
        tum_table_add(&inputs->by_joint, input.joint, inputs->list.count);
        array_push(&inputs->list, input);
    } else {
        inputs->list.items[at] = input;
    }
}

void tum_override_joint_input(tum_joint_inputs *inputs, uint32_t index, bool has_new_owner,
                              tum_joint_options *options) {
    const tum_joint *joint = tum_joint_at(inputs->pairs->joints, index);
    tum_joint_input input = input_of(inputs, joint->id);
    if (!options->has_motor || options->motor_speed != joint->options.motor_speed) input.sender = 0;
    if (!options->has_spring || options->spring_target != joint->options.spring_target) input.spring_top_speed = 0;
    if (has_new_owner && input.sender) {
        options->motor_speed = input.given_speed;
        input.sender = 0;
    }
    tum_store_joint_input(inputs, input);
}

bool tum_apply_joint_order(tum_joint_inputs *inputs, const tum_joint_order *order, tum_error *error) {
    const tum_joint_store *joints = inputs->pairs->joints;
    uint32_t index;
    if (!tum_locate_joint(joints, order->joint, &index, error)) return false;
    const tum_joint *joint = tum_joint_at(joints, index);
    tum_joint_options options = joint->options;
    if (order->has_speed && !options.has_motor) return tum_fail(error, TUM_BAD_REQUEST, "motor: the joint has none");
    if (order->has_target && !options.has_spring) return tum_fail(error, TUM_BAD_REQUEST, "spring: the joint has none");
    if (order->has_speed) options.motor_speed = order->speed;
    if (order->has_target) {
        options.has_spring_target = true;
        options.spring_target = order->target;
    }
    if (!tum_check_joint_options(joint->type, &options, error)) return false;

    tum_joint_input input = input_of(inputs, order->joint);
    if (order->has_speed) {
        if (!input.sender) input.given_speed = joint->options.motor_speed;
        input.sender = order->player_sender;
    }
    if (order->has_speed && order->player_sender) {
        float most = f_max(tum_player_motor_speed(joints, index), fabsf(input.given_speed));
        options.motor_speed = f_clamp(order->speed, -most, most);
    }
    if (order->has_target) input.spring_top_speed = order->player_sender ? tum_player_spring_speed(joints, index) : 0;
    tum_store_joint_input(inputs, input);
    tum_set_joint_options(inputs->pairs, index, &options);
    return true;
}

void tum_release_motors(tum_joint_inputs *inputs, bool all, uint64_t sender) {
    const tum_joint_store *joints = inputs->pairs->joints;
    // From the end, since a removal fills its place with the last.
    for (uint32_t i = inputs->list.count; i-- > 0;) {
        tum_joint_input input = inputs->list.items[i];
        if (!input.sender || !(all || input.sender == sender)) continue;
        uint32_t index = tum_joint_index(joints, input.joint);
        tum_joint_options options = tum_joint_at(joints, index)->options;
        options.motor_speed = input.given_speed;
        tum_set_joint_options(inputs->pairs, index, &options);
        input.sender = 0;
        tum_store_joint_input(inputs, input);
    }
}
