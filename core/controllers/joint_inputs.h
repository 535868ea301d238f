// What players have asked of joints: a motor's speed, which lasts as long as its connection, and a spring's target.
// The solver carries those out, so this has no part in the step.
#pragma once
#include "core/contacts/pairs.h"
#include "core/controllers/commands.h"

typedef struct {
    tum_id joint;
    uint64_t sender;        // the connection that set the motor's speed, or 0 if the motor has its own
    float given_speed;      // the motor's own, while there is a sender
    float spring_top_speed; // while the spring's target is a player's; otherwise 0
} tum_joint_input;

// Zero but for `pairs` is an empty one.
typedef struct {
    tum_pair_store *pairs;
    TUM_ARRAY(tum_joint_input) list; // each has a sender or a top speed
    tum_table by_joint;              // by id
} tum_joint_inputs;

void tum_joint_inputs_free(tum_joint_inputs *inputs);

bool tum_apply_joint_order(tum_joint_inputs *inputs, const tum_joint_order *order, tum_error *error);
// Gives their own speeds back to the motors that one sender, or `all`, have set.
void tum_release_motors(tum_joint_inputs *inputs, bool all, uint64_t sender);
// Call before a joint takes a new definition: ends the inputs that it overrides. A new owner's motor gets its own
// speed back, in `options`.
void tum_override_joint_input(tum_joint_inputs *inputs, uint32_t index, bool has_new_owner, tum_joint_options *options);
// Replaces the input of a joint that exists. One with no sender and no top speed removes it.
void tum_store_joint_input(tum_joint_inputs *inputs, tum_joint_input input);

// The fastest that a player's motor speed or effort may move this joint's coordinate.
float tum_player_motor_speed(const tum_joint_store *joints, uint32_t index);
// The fastest that a spring with a player's target may move this joint's coordinate.
float tum_player_spring_speed(const tum_joint_store *joints, uint32_t index);
