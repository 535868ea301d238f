// The commands that a predictor has sent and has yet to see in a state. They are kept as they were sent, and read as
// the server reads them. One that it would refuse is mostly refused here too; otherwise the next state undoes it.
#pragma once
#include "core/base/memory.h"
#include "core/world/world.h"

typedef struct {
    uint64_t seq;
    uint64_t tick;       // whose step it is given to; 0 for the first
    double arrival_tick; // that was expected of it
    uint32_t method;     // an index in this folder's table
    uint8_t *params;     // MessagePack
    bool is_applied;     // to the present world
} tum_input;

// By ascending `seq`. Zero is an empty list.
typedef TUM_ARRAY(tum_input) tum_inputs;

// TUM_NONE for a method that is not predicted.
uint32_t tum_input_method(const char *method);

// Copies the params. Past a limit the oldest is forgotten.
void tum_add_input(tum_inputs *inputs, tum_input input, const uint8_t *params);
const tum_input *tum_find_input(const tum_inputs *inputs, uint64_t seq);
// Forgets those up to this `seq`.
void tum_drop_inputs(tum_inputs *inputs, uint64_t seq);

// Gives the world those that are due in its next step. With `capped`, they are a player's.
void tum_apply_inputs(tum_inputs *inputs, tum_world *world, bool capped);
