// Sessions' input buffers (server/commands/input_buffer.h). Each belongs to its session's own room, whose job calls
// all of these.
#pragma once
#include "server/hosting/room.h"

// For a call that is about to start in `room`. Returns whether it has been taken to be applied later.
bool tum_room_buffer_input(tum_room *room, tum_session *session, uint64_t seq);
// Before any other change by the session, and before it leaves.
void tum_room_release_inputs_of(tum_room *room, tum_session *session);
// Before each step.
void tum_room_release_due_inputs(tum_room *room);
// When the world that they were meant for has gone.
void tum_room_drop_inputs(tum_room *room);
