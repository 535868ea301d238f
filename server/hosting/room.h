// A room is a world as the server runs it: its instance, its clients, and their snapshots. Its scheduler decides when
// each thing happens, as one job on the worker pool. So one thread runs a room at a time, and only that thread touches
// the instance.
//
// A room with no instance (the lobby, or a world that was destroyed) still serves the commands that need none.
#pragma once
#include "server/hosting/scheduler.h"
#include "server/hosting/session.h"
#include "server/journal/cluster.h"

// What any thread may read.
typedef struct {
    _Atomic uint64_t tick;
    _Atomic uint64_t overruns;     // ticks that were skipped for want of time
    _Atomic uint64_t next_tick_ns; // TUM_NEVER if it is paused
    _Atomic double load;           // the time of a tick over its period, averaged over about 2 s
    atomic_uint bodies, clients;
    atomic_bool is_closed;
    atomic_bool is_held; // see tum_room_may_step
} tum_room_gauges;

struct tum_room {
    tum_host *host;
    tum_name name;
    atomic_uint references; // its job has one while it is posted, and so has each session in its scheduler's queues
    tum_room_gauges gauges;
    tum_scheduler *scheduler;

    // The rest is only for the room's own job.
    tum_instance *instance;
    uint64_t resets, reconfigurations; // the instance's counts, as last seen
    uint32_t reloads;                  // times that storage has replaced the world
    double recent_step_ns;             // a moving average
    tum_session *batch_session;        // whose `batch` is under way; no tick or other session comes in between

    TUM_ARRAY(tum_session *) clients;
    TUM_ARRAY(tum_session *) buffering; // those of them whose inputs wait for a step
    uint64_t next_avatar_expiry_ns;

    // Once the world has moved, `clients` are those that linger, so that what they have already sent gets an answer.
    tum_node_address *new_node; // or NULL
    uint64_t linger_until_ns;   // TUM_NEVER unless some do

    uint64_t suspended_ns; // since when its world has been, or 0
    bool has_told_of_suspension;

    tum_replicator *replicator;
    TUM_ARRAY(tum_session *) snapshot_sessions; // those whose snapshots are written but not sent
    uint64_t next_publish_ns;                   // when the replicator has more to send, tick or no tick
};

// The caller has one reference. `instance` may be NULL.
tum_room *tum_room_create(tum_host *host, const char *name, tum_instance *instance);
tum_room *tum_room_retain(tum_room *room);
// `room` may be NULL.
void tum_room_release(tum_room *room);

// ---- From the room's own job

// NULL if the room has no instance, or the server stores nothing.
tum_world_journal *tum_room_journal(const tum_room *room);

tum_world_availability tum_room_availability(const tum_room *room);

// Call before each step. If there is no memory for it, and for `more_bytes` that the caller may allocate, this refuses
// and the world is *held*: it stands still, serves commands, and goes on from the same state when there is memory
// again. To its history, that is no different from a slow tick.
bool tum_room_may_step(tum_room *room, uint64_t more_bytes, tum_fault *fault);
void tum_room_step(tum_room *room);
// Writes the snapshots that are due. `is_mid_step` says that a world.step has ticks left, and `defers_large` puts off
// large snapshots for players and spectators. Returns whether it made any of those.
bool tum_room_write_snapshots(tum_room *room, uint64_t now_ns, bool is_mid_step, bool defers_large);
// Hands them to their sessions.
void tum_room_send_snapshots(tum_room *room);

// After a command that may have changed the instance: brings the gauges, replicator and scheduler up to date.
void tum_room_apply_changes(tum_room *room);
// Destroys the world, and tells its clients.
void tum_room_close(tum_room *room);
// The same for a world that now runs on another node.
void tum_room_close_moved(tum_room *room, const tum_node_address *node);
