// An RPC is the request or notification that a session is in the middle of. It is a state machine that can stop and go
// on later, in another room or in the background pool, so that nothing slow holds up a world.
#pragma once
#include "server/commands/preparation.h"
#include "server/hosting/host.h"

// In the order that a message goes through them.
typedef enum {
    TUM_RPC_IDLE,
    TUM_RPC_UNPACKED,
    TUM_RPC_LOCATED,   // the cluster has said where a world is that wasn't here
    TUM_RPC_ROUTED,    // its method and its target room are known
    TUM_RPC_FETCHING,  // the worlds that it copies
    TUM_RPC_PREPARED,  // any slow work, such as cooking a mesh, is done
    TUM_RPC_EXECUTING, // a world.step or a `batch`, which may take many turns
    TUM_RPC_ANSWERED,  // the cluster has done what the handler left to it
    TUM_RPC_MOVING,    // the session is leaving one world and joining another
    TUM_RPC_REPLIED,   // from the background pool, or an ensemble's job
} tum_rpc_state;

// The progress of a `batch`.
typedef struct {
    const msgpack_object *calls;
    uint32_t count, next, refusals;
    uint64_t used_ns;    // of the processor; counted only for a player or spectator
    tum_call call;       // the one under way
    size_t error_offset; // of that call, in the reply
    bool last_call_stepped;
} tum_rpc_batch;

// The progress of a world.step, alone or in a `batch`.
typedef struct {
    bool is_running;
    uint64_t ticks_left;
    uint64_t deadline_ns; // set once the client has hung up; 0 until then
    size_t events_offset; // of their list, in the reply
    uint32_t event_count;
    uint32_t reloads; // the room's count when it began
} tum_rpc_step;

// The progress of a change of world or of identity, by world.join, by `hello`, or at the session's start or end.
typedef struct {
    bool is_requested;     // by the call
    bool ends_session;     // it joins no other world
    tum_room *destination; // with a reference; NULL for the lobby
    bool resumes_call;     // the call is routed again once the session is there
    bool changes_sender;
    tum_sender new_sender;
} tum_rpc_move;

// The progress of fetching the worlds that a call copies: see copy_sources.h.
typedef struct {
    uint32_t next; // of the preparation's jobs
    bool awaits_cluster;
    struct tum_cluster_call *earlier_call; // set aside meanwhile; or NULL
} tum_rpc_sources;

typedef struct {
    tum_job job; // for the background pool
    tum_rpc_state state;

    msgpack_zone *zone; // which holds the message
    msgpack_object message;
    bool expects_reply;
    tum_text method_name;
    tum_call call;    // its method is NULL if `fault` already says why it can't run
    tum_room *target; // where it must run, with a reference; NULL if it names a world that doesn't exist
    tum_preparation preparation;
    uint64_t query_work_left;

    tum_writer reply;
    size_t error_offset; // in `reply`: where the error goes, followed by the result
    bool is_refused;
    tum_fault fault;

    tum_rpc_sources sources;
    tum_rpc_batch batch;
    tum_rpc_step step;
    tum_rpc_move move;

    struct tum_ensemble_job *ensemble_job; // or NULL; see ensemble_calls.h

    // See cluster_calls.h.
    struct tum_cluster_call *cluster_call; // or NULL
    bool is_left_to_cluster;
    bool was_located; // the cluster has said that its world is on this node
} tum_rpc;

// How a session's turn has left it.
typedef enum {
    TUM_TURN_READY,     // for another
    TUM_TURN_THROTTLED, // until tum_throttle_end_ns
    TUM_TURN_BLOCKED,   // until the room's `batch` ends, or its world has left
    TUM_TURN_RELEASED,  // it is idle, or has another executor: don't touch it
} tum_turn_outcome;

// Starts a new session's move into its first world. Returns the room to schedule it on, without a reference.
tum_room *tum_rpc_init(tum_session *session);
// Works on a session's messages, at least a little and until about `until_ns`.
tum_turn_outcome tum_rpc_take_turn(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns);

// Players and spectators have a rate limit, by the generic cell rate algorithm: each command moves the session's
// `quota_spent_until_ns` on by its cost. Once that is more than a period ahead of the clock, the session is throttled
// until it is only half a period ahead.
uint64_t tum_throttle_end_ns(const tum_session *session, uint64_t period_ns);
