#include "core/dynamics/joints.h"
#include "core/world/internal.h"

// The most that a player gets from a motor: a racing car's speed, and the spin that any hinged wheel keeps.
static const float PLAYER_M_PER_S = 100, PLAYER_RAD_PER_S = 200;
// A spring gets less, since it can drive to and fro with no further commands.
static const float SPRING_SHARE = 0.5f;
enum { MOST_JOINTS_FOLLOWED = 64 }; // keeps a command cheap on a great net of joints

static float reach_from_axis(const tum_sim *sim, uint32_t index, const tum_joint_pose *hinge) {
    const tum_body *body = &sim->bodies.items[index];
    v3 axis = quat_rotate(hinge->frame[0], (v3){1, 0, 0});
    v3 arm = dv3_relative(tum_kinetics_of(sim, body).center, hinge->anchor[0]);
    return v3_length(v3_cross(axis, arm)) + body->traits->radius;
}

static bool is_dynamic(const tum_sim *sim, uint32_t body) {
    return body != TUM_NONE && sim->bodies.items[body].traits->dynamic;
}

// How far from a joint's axis one of its bodies reaches, with all that hangs from it. In a closed loop, such as a
// crank and its rod, the others don't go round with it, so there it is the body's own reach.
static float reach_of_side(const tum_sim *sim, uint32_t index, int side, const tum_joint_pose *hinge) {
    const tum_joint *joint = &sim->joints.items[index];
    if (!is_dynamic(sim, joint->body[side])) return INFINITY;
    uint32_t found[MOST_JOINTS_FOLLOWED + 1] = {joint->body[side]}, count = 1, followed = 0;
    float own = reach_from_axis(sim, found[0], hinge), reach = own;
    for (uint32_t next = 0; next < count; next++) {
        FOR_EACH_JOINT(entry, sim, &sim->bodies.items[found[next]]) {
            if (entry / 2 == index) continue;
            if (followed++ == MOST_JOINTS_FOLLOWED) return reach;
            uint32_t other = sim->joints.items[entry / 2].body[1 - entry % 2];
            if (other == joint->body[1 - side] || !is_dynamic(sim, other)) return own;
            uint32_t at = 0;
            while (at < count && found[at] != other) at++;
            if (at < count) continue;
            found[count++] = other;
            reach = f_max(reach, reach_from_axis(sim, other, hinge));
        }
    }
    return reach;
}

static float player_motor_speed(const tum_world *world, uint32_t index) {
    const tum_sim *sim = &world->sim;
    const tum_joint *joint = &sim->joints.items[index];
    if (joint->type != TUM_BALL && joint->type != TUM_HINGE) return PLAYER_M_PER_S;
    // Of a wheel and a car, it is the wheel that turns: the side that reaches less far.
    tum_joint_pose hinge = tum_joint_pose_of(sim, joint);
    float reach = f_min(reach_of_side(sim, index, 0, &hinge), reach_of_side(sim, index, 1, &hinge));
    return reach < INFINITY ? f_min(PLAYER_RAD_PER_S, PLAYER_M_PER_S / reach) : PLAYER_RAD_PER_S;
}

float tum_player_spring_speed(const tum_world *world, uint32_t index) {
    return SPRING_SHARE * player_motor_speed(world, index);
}

tum_joint_input tum_joint_input_of(const tum_world *world, tum_id joint) {
    const tum_joint_inputs *inputs = &world->pushes.joint_inputs;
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

void tum_store_joint_input(tum_world *world, tum_joint_input input) {
    tum_joint_inputs *inputs = &world->pushes.joint_inputs;
    uint32_t at = tum_table_find(&inputs->by_joint, input.joint);
    world->sim.joints.items[tum_joint_index(world, input.joint)].spring_top_speed = input.spring_top_speed;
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

void tum_override_joint_input(tum_world *world, uint32_t index, bool has_new_owner, tum_joint_options *options) {
    const tum_joint *joint = &world->sim.joints.items[index];
    tum_joint_input input = tum_joint_input_of(world, joint->id);
    if (!options->has_motor || options->motor_speed != joint->options.motor_speed) input.sender = 0;
    if (!options->has_spring || options->spring_target != joint->options.spring_target) input.spring_top_speed = 0;
    if (has_new_owner && input.sender) {
        options->motor_speed = input.given_speed;
        input.sender = 0;
    }
    tum_store_joint_input(world, input);
}

bool tum_joint_drive(tum_world *world, const tum_joint_order *order, tum_error *error) {
    uint32_t index = tum_joint_index(world, order->joint);
    if (index == TUM_NONE) return tum_fail(error, TUM_NOT_FOUND, "joint: there is no joint %u", order->joint);
    const tum_joint *joint = &world->sim.joints.items[index];
    tum_joint_options options = joint->options;
    if (order->has_speed && !options.has_motor) return tum_fail(error, TUM_BAD_REQUEST, "motor: the joint has none");
    if (order->has_target && !options.has_spring) return tum_fail(error, TUM_BAD_REQUEST, "spring: the joint has none");
    if (order->has_speed) options.motor_speed = order->speed;
    if (order->has_target) {
        options.has_spring_target = true;
        options.spring_target = order->target;
    }
    if (!tum_check_joint_options(joint->type, &options, error)) return false;

    tum_joint_input input = tum_joint_input_of(world, order->joint);
    if (order->has_speed) {
        if (!input.sender) input.given_speed = joint->options.motor_speed;
        input.sender = order->player_sender;
    }
    if (order->has_speed && order->player_sender) {
        float most = f_max(player_motor_speed(world, index), fabsf(input.given_speed));
        options.motor_speed = f_clamp(order->speed, -most, most);
    }
    if (order->has_target) input.spring_top_speed = order->player_sender ? tum_player_spring_speed(world, index) : 0;
    tum_store_joint_input(world, input);
    tum_set_joint_options(&world->sim, index, &options);
    return true;
}

void tum_release_motors(tum_world *world, bool all, uint64_t sender) {
    // From the end, since a removal fills its place with the last.
    for (uint32_t i = world->pushes.joint_inputs.list.count; i-- > 0;) {
        tum_joint_input input = world->pushes.joint_inputs.list.items[i];
        if (!input.sender || !(all || input.sender == sender)) continue;
        uint32_t index = tum_joint_index(world, input.joint);
        tum_joint_options options = world->sim.joints.items[index].options;
        options.motor_speed = input.given_speed;
        tum_set_joint_options(&world->sim, index, &options);
        input.sender = 0;
        tum_store_joint_input(world, input);
    }
}

void tum_joint_inputs_free(tum_joint_inputs *inputs) {
    array_free(&inputs->list);
    tum_table_free(&inputs->by_joint);
}
