// Running a task's call in its room, with the calls of a batch and the ticks of a world.step.
#pragma once
#include "server/hosting/room.h"

// Where a client is until it joins another world.
#define TUM_FIRST_WORLD "main"

// By tum_hosted.
extern tum_handler *const tum_hosted_handlers[TUM_HOSTED_METHODS];

// Starts or goes on with the session's call. Returns whether it is done, and its error and result are in the reply.
bool tum_run_calls(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns);

// What a refused notification brings.
void tum_put_error_notice(tum_writer *writer, const tum_fault *fault, tum_text method, const msgpack_object *params);

// Of unchecked params; 0 if they have none that is valid.
uint64_t tum_seq_of(const msgpack_object *params);
// Tells the client's snapshots of a command, or saves that for when the session is next at home.
void tum_note_seq(tum_room *room, tum_session *session, uint64_t seq, uint64_t at_tick, bool has_acted);
// Remembers a world other than its home where the session may have lasting forces, to end them when it closes.
void tum_note_visit(tum_session *session, tum_room *room);
