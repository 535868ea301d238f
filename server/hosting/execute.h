// Executing an RPC's call in its room, with the calls of a `batch` and the ticks of a world.step.
#pragma once
#include "server/hosting/room.h"

// Starts the session's call or goes on with it, and charges it to the session's rate limit. Returns whether it is
// done, and so has its error and result in the reply.
bool tum_rpc_execute(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns);

// The `error` notification that reports a refused notification.
tum_open_map tum_put_error_notice(tum_writer *writer, const tum_fault *fault, tum_text method,
                                  const msgpack_object *params);

// Has the client's snapshots report a command's `seq`; see tum_note_command for the rest. If the command ran in
// another room, the number is kept until the session is next in its own.
void tum_report_seq(tum_room *room, tum_session *session, uint64_t seq, uint64_t at_tick, bool has_acted);
// Remembers that the session may have lasting forces in this room, to end them when it closes.
void tum_remember_other_room(tum_session *session, tum_room *room);
