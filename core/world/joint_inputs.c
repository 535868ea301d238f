#include "core/dynamics/joints.h"
#include "core/world/internal.h"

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
    world->sim.joints.items[tum_joint_index(world, input.joint)].has_capped_spring = input.has_target;
    if (!input.sender) input.given_speed = 0;
    if (!input.sender && !input.has_target) {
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
    if (!options->has_spring || options->spring_target != joint->options.spring_target) input.has_target = false;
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
        float most = f_max(tum_player_motor_speed(&world->sim, joint), fabsf(input.given_speed));
        options.motor_speed = f_clamp(order->speed, -most, most);
    }
    if (order->has_target) input.has_target = order->player_sender != 0;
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
