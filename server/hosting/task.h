// A task is the message that a session is in the middle of. It can stop and go on later, in another room or in the
// kitchen, so that nothing slow holds up a world.
#pragma once
#include "server/commands/preparation.h"
#include "server/hosting/host.h"

// In the order that a message goes through them.
typedef enum {
    TUM_TASK_IDLE,
    TUM_TASK_UNPACKED,
    TUM_TASK_ROUTED,
    TUM_TASK_PLANNED,
    TUM_TASK_RUNNING, // a world.step or a batch
    TUM_TASK_MOVING,  // out of one world and into another
    TUM_TASK_SENT,    // its reply was sent from the kitchen
} tum_task_state;

typedef struct {
    tum_job job; // for the kitchen
    tum_task_state state;
    msgpack_zone *zone;
    msgpack_object message;
    bool expects_reply;
    tum_text method_name;
    tum_call call;  // its method is NULL if `fault` already says why it can't run
    tum_room *room; // where it must run, with a reference; NULL for anywhere
    tum_preparation preparation;
    tum_writer reply;
    tum_fault fault;
    bool is_refused;
    size_t error_at; // in `reply`
    uint64_t query_work_left;

    // A batch.
    const msgpack_object *calls;
    uint32_t call_count, next_call, refused_calls;
    uint64_t used_ns; // of the processor, by a player's or spectator's
    tum_call batched;
    size_t batched_error_at;

    // A world.step, alone or in that batch.
    bool is_stepping, last_call_stepped;
    uint64_t ticks_left, gives_up_ns;
    size_t events_at;
    uint32_t events, reloads; // the room's, when it began

    // A move.
    bool moves, changes_sender, is_last;
    tum_room *destination; // with a reference; NULL for the lobby
    tum_sender new_sender;
} tum_task;

typedef enum {
    TUM_TURN_MORE, // give it another
    TUM_TURN_REST, // it has had its share until tum_rest_end
    TUM_TURN_WAIT, // until the batch in progress ends
    TUM_TURN_GONE, // it is idle, or has another holder: don't touch it
} tum_turn;

// Sets a new session on its way to its first world.
void tum_task_begin(tum_session *session);
// Works on a session's messages, at least a little and until about `until_ns`.
tum_turn tum_take_turn(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns);
uint64_t tum_rest_end(const tum_room *room, const tum_session *session);
