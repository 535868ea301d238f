// The host: every world of a process, the threads that run them, and the sessions that use them.
//
//   network loop:  bytes -> whole messages -> tum_session_feed
//   worker pool:   a room serves its sessions in turn, steps, and writes snapshots
//   network loop:  woken -> tum_dirty_list_take -> tum_session_collect -> the socket
//
// Locks are taken in the order client registry, session, timer thread, scheduler. The host's own, and those of its
// commits, dirty lists and player connections, are never held while taking another.
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "server/hosting/background_pool.h"
#include "server/hosting/client_registry.h"
#include "server/hosting/commits.h"
#include "server/hosting/counters.h"
#include "server/hosting/dirty_list.h"
#include "server/hosting/player_connections.h"
#include "server/hosting/timer.h"

// Where a client is until it joins another world.
#define TUM_MAIN_WORLD "main"

typedef struct {
    uint32_t threads;
    tum_simd simd;
    tum_limits limits;
    tum_role guest;
    // Fills in the role, player and world, or refuses. On any thread. NULL if the server takes no tokens.
    bool (*verify_token)(void *context, tum_text token, tum_sender *sender, tum_fault *fault);
    void *token_context;
} tum_host_options;

typedef struct tum_host {
    tum_host_options options;
    tum_instance_config config; // which has the worker pool
    uint64_t started_ns;
    tum_timer_thread *timers;
    tum_background_pool *background;
    struct tum_overload_queue *overloaded; // see scheduler.h
    tum_player_connections *player_connections;
    tum_client_registry *clients;
    tum_room *lobby; // a room with no world, for the sessions that are in none

    tum_storage *storage;          // or NULL
    tum_storage_host storage_host; // how that calls back: see storage_host.h
    tum_commits commits;

    pthread_mutex_t rooms_lock;
    TUM_ARRAY(tum_room *) rooms; // oldest first, each with a reference

    tum_dirty_lists dirty; // one for each network loop

    atomic_bool is_stopping;
    atomic_uint posted_rooms;         // those whose job is queued or running
    atomic_uint sessions;             // those that have not finished
    atomic_uint lingering_sessions;   // those that have been told that their world moved
    _Atomic uint64_t last_sender;     // the newest session's number
    _Atomic uint64_t ensemble_copies; // of all sessions
    _Atomic uint64_t unsent_bytes;    // of all sessions
    tum_counters counters;
} tum_host;

tum_host *tum_host_create(const tum_host_options *options);
// Every session must have finished and been released.
void tum_host_destroy(tum_host *host);

// Starts running an instance as a world. It takes the instance even if it refuses.
bool tum_host_add_world(tum_host *host, const char *name, tum_instance *instance, tum_fault *fault);
// Gives the caller a reference, or NULL.
tum_room *tum_host_find_room(tum_host *host, tum_text name);
// Takes a room out of `rooms`, and drops that reference.
void tum_host_remove_room(tum_host *host, tum_room *room);

// For the network loop: makes room for more of a message that is still arriving, or refuses with `limit`.
bool tum_host_grow_input(tum_host *host, tum_writer *input, size_t more, tum_fault *fault);

// Wakes the network loops whose sessions have become dirty. A worker calls this once for many sessions.
static inline void tum_host_wake_network(tum_host *host) { tum_dirty_lists_wake(&host->dirty); }
