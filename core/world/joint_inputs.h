// What players have asked of joints: a motor's speed, which lasts as long as its connection, and a spring's target.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/world/world.h"

typedef struct {
    tum_id joint;
    uint64_t sender;        // the connection that set the motor's speed, or 0 if the motor has its own
    float given_speed;      // the motor's own, while there is a sender
    float spring_top_speed; // while the spring's target is a player's; otherwise 0
} tum_joint_input;

typedef struct {
    TUM_ARRAY(tum_joint_input) list; // each has a sender or a top speed
    tum_table by_joint;
} tum_joint_inputs;

// The fastest that a spring with a player's target may move this joint's coordinate.
float tum_player_spring_speed(const tum_world *world, uint32_t index);
// The joint's input, which is blank if it has none.
tum_joint_input tum_joint_input_of(const tum_world *world, tum_id joint);
// Replaces the input of a joint that exists. A blank one removes it.
void tum_store_joint_input(tum_world *world, tum_joint_input input);
// Call before a joint takes a new definition: ends the inputs that it overrides. A new owner's motor gets its own
// speed back, in `options`.
void tum_override_joint_input(tum_world *world, uint32_t index, bool has_new_owner, tum_joint_options *options);
// Gives their own speeds back to the motors that this sender, or any, has set.
void tum_release_motors(tum_world *world, bool all, uint64_t sender);
void tum_joint_inputs_free(tum_joint_inputs *inputs);
