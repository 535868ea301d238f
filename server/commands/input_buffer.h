// A jitter buffer for one connection. A client that predicts sends each input a little early, with the tick that it was
// predicted in, and here the input waits for that step.
//
// Unlike a command with `at_tick`, it has not been applied yet, and never changes its place among the connection's
// commands: whatever else changes the world releases the buffer first. The journal sees it when it is applied.
#pragma once
#include "server/commands/call.h"

#define PREDICTED_TICK_FIELD                                                                                           \
    FIELD("predicted_tick", INTEGER,                                                                                   \
          "Set by a client that predicts. A notification waits for the step that produces this tick, unless the "      \
          "world is paused, that is over 1 s ahead, or a later command of the connection is due first.",               \
          RANGE(0, TUM_MAX_INTEGER))

typedef struct {
    const tum_method *method;
    uint64_t tick, seq;
    size_t size; // of its params
} tum_buffered_input;

// Zero but for the first three fields is an empty one.
typedef struct {
    const tum_sender *sender;
    void (*on_refusal)(void *context, const tum_call *call);
    void *context;

    TUM_ARRAY(tum_buffered_input) inputs; // oldest first, and by ascending tick
    tum_writer params;                    // theirs, one after another
} tum_input_buffer;

// Forgets its inputs, and leaves it empty.
void tum_input_buffer_clear(tum_input_buffer *buffer);

// Of an authorised call with unchecked params; 0 if it has none.
uint64_t tum_predicted_tick_of(const tum_call *call);
// Takes a copy of a notification, if that should wait. If not, release the buffer before applying it.
bool tum_buffer_input(tum_input_buffer *buffer, const tum_call *call, uint64_t seq);
// Applies the inputs for ticks up to this one.
void tum_release_inputs(tum_input_buffer *buffer, tum_instance *instance, uint64_t tick);

// That of the oldest input that has one, or 0.
uint64_t tum_first_buffered_seq(const tum_input_buffer *buffer);
