// A room runs one world as a job on the pool: it serves its sessions in turn, steps on the clock, and sends snapshots.
// One thread runs it at a time, and only that thread touches the instance. A room with no instance (the lobby, or a
// world that was destroyed) still serves the commands that need none.
#pragma once
#include "server/hosting/session.h"

typedef struct {
    tum_session *first, *last;
} tum_session_queue;

// What any thread may read.
typedef struct {
    _Atomic uint64_t tick, overruns; // overruns: ticks that were given up for want of time
    _Atomic uint64_t due_ns;         // of its next tick; TUM_NEVER if it is paused
    atomic_uint bodies, clients;
    atomic_bool is_closed;
    atomic_bool is_held; // see holding.h
} tum_room_gauges;

struct tum_room {
    tum_job job;
    tum_alarm alarm;
    tum_host *host;
    tum_name name;
    atomic_uint references; // each queued session has one
    tum_room_gauges gauges;

    pthread_mutex_t lock; // over this group
    tum_session_queue arrivals;
    bool is_posted, must_run;
    bool runs_soon;  // a tick is near, and will take up commands that expect no reply
    bool is_napping; // so is an alarm, for all commands

    // The job's own.
    tum_instance *instance;
    tum_replicator *replicator;
    uint64_t resets, reconfigurations; // of the instance, as last seen
    tum_session_queue light, heavy;    // ready, by how long their last turn took
    tum_session_queue resting, waiting;
    tum_session *batcher; // has the instance to itself, and the others are `waiting`
    TUM_ARRAY(tum_session *) members;
    TUM_ARRAY(tum_session *) snapshotted; // during a publish
    uint64_t period_ns, next_tick_ns, next_publish_ns, next_expiry_ns, next_rest_end_ns, next_warning_ns;
    uint64_t next_ledger_ns;
    uint64_t next_large_ns; // until when, if the world is behind or has lost ticks, large snapshots are put off
    uint32_t reloads;       // of the world from its disk
    double recent_step_ns;
    int64_t credit_ns; // for which commands may hold up a tick that is due
    bool is_overloaded;
    bool has_lost_ticks; // since its last large snapshot
    bool is_behind;      // its last tick began when the next was already due
};

// The caller has one reference. `instance` may be NULL.
tum_room *tum_room_create(tum_host *host, const char *name, tum_instance *instance);
tum_room *tum_room_retain(tum_room *room);
void tum_room_release(tum_room *room);

// From any thread. The room becomes the session's holder.
void tum_room_enqueue(tum_room *room, tum_session *session, bool urgent);
void tum_room_wake(tum_room *room);

// ---- From the room's own job

// One tick.
void tum_room_step(tum_room *room);
// After a command that may have changed the instance.
void tum_room_notice_changes(tum_room *room);
// Ends a batch's hold on the instance.
void tum_room_end_batch(tum_room *room);
// Destroys the world, and tells its clients.
void tum_room_close(tum_room *room);
