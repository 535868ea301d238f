// The interface between the host, which runs worlds, and storage, which makes them outlive the process. Neither folder
// can include the other. server/storage implements it with files; its file_journal.h follows a change to the disk.
// server/cluster implements it with PostgreSQL, and adds cluster.h.
//
// A stored world is a checkpoint and a write-ahead journal of the commands since, each with its tick. The physics is
// deterministic, so playing those commands (records.h) brings the world back.
//
// A command is applied in memory first, and only its response waits for storage:
//
//   1. Before a change, `admit` may refuse it, for instance because the disk is full.
//   2. After it, `record` returns a commit number, from the host's `begin_commit`. The host keeps the response back,
//      and the same connection's later responses behind it. The world runs on.
//   3. Storage calls `end_commit` from a thread of its own. If the change is durable, the host sends the response.
//      If not, it sends `unavailable` in its place, and storage takes the world back with `replace_world`.
#pragma once
#include <stdatomic.h>

#include "server/commands/call.h"
#include "server/journal/clients.h"

// Three commit numbers need no `begin_commit`. The others come from one counter for all worlds, but may end out of
// order, so that no world waits for another. One world's commits end in order, so a call with several waits for the
// greatest.
#define TUM_NO_COMMIT UINT64_C(0)            // there is nothing to wait for
#define TUM_FAILED_COMMIT UINT64_MAX         // it is already known that this can't be stored
#define TUM_DOUBTFUL_COMMIT (UINT64_MAX - 1) // as after `doubt_commit`

// The host's handle on a running world. Storage only passes it back.
typedef struct tum_room tum_room;
struct tum_node_address;

typedef struct {
    uint64_t tick;
    uint32_t bodies, clients;
    double load; // the time that its ticks need, as a part of one thread's
} tum_world_sample;

typedef enum {
    TUM_WORLD_SERVING,
    TUM_WORLD_LEAVING,   // for another node; it doesn't step, and its commands wait to be told where it went
    TUM_WORLD_SUSPENDED, // this node may no longer own it; it doesn't step, and its commands get `unavailable`
} tum_world_availability;

// What storage may ask of the host.
typedef struct tum_storage_host {
    const tum_instance_config *config;
    _Atomic uint64_t *last_sender; // the newest connection's number, which must go on rising across a restart

    // From any thread.
    uint64_t (*begin_commit)(struct tum_storage_host *host);
    void (*end_commit)(struct tum_storage_host *host, uint64_t commit, bool is_durable);
    // Ends a commit whose outcome can't be learnt. Neither answer would be true, so its connections are closed.
    void (*doubt_commit)(struct tum_storage_host *host, uint64_t commit);
    // Starts running a world. It takes the instance even if it refuses.
    bool (*run_world)(struct tum_storage_host *host, const char *name, tum_instance *instance, tum_fault *fault);
    // These have the world's thread call its journal's `poll` soon.
    void (*wake_world)(tum_room *room);
    void (*wake_all_worlds)(struct tum_storage_host *host);
    tum_world_sample (*sample_world)(const tum_room *room);
    // Appends this process's connections that match, and kicks them if the order says so.
    void (*carry_out_client_order)(struct tum_storage_host *host, const tum_client_order *order,
                                   tum_client_list *clients);
    // Takes `bans` in place of all others, and kicks whom they concern.
    void (*replace_bans)(struct tum_storage_host *host, tum_bans *bans);

    // From `poll`. Gives the world the contents of `recovered`, which it takes, and keeps the world's clients.
    void (*replace_world)(tum_room *room, tum_instance *recovered);
    // From `poll`. Destroys the world, and so closes its journal.
    void (*close_world)(tum_room *room);
    // The same for a world that now runs on another node, where its clients are sent.
    void (*close_moved_world)(tum_room *room, const struct tum_node_address *node);

    // From `admit` and `record`: whether a client waits to hear the outcome of this call.
    bool (*is_awaited)(const tum_call *call);
    // Likewise: an upper bound on the size of the message that the call came in, or 0 if the server made the call.
    size_t (*max_message_bytes)(const tum_call *call);
} tum_storage_host;

// The journal of one stored world. Only the thread that is running the world calls it, and it never waits for a sync.
typedef struct tum_world_journal {
    // `admit`, `record` and `close`, which tum_execute and tum_instance_destroy call. First, so that an instance's
    // `journal` can be cast to the whole.
    tum_journal commands;

    // Around each tick. `is_mid_batch` says that a `batch` call is under way, whose changes must be stored together.
    void (*before_step)(struct tum_world_journal *journal, bool is_mid_batch);
    void (*after_step)(struct tum_world_journal *journal, tum_instance *instance);

    // After each run of the world's job, unless a `batch` call is under way: submits what is due, makes checkpoints,
    // and deals with failures. Returns when it must next be called, or TUM_NEVER.
    uint64_t (*poll)(struct tum_world_journal *journal, tum_instance *instance, tum_room *room);

    // Just before the world is destroyed for good: removes it from storage. Returns the commit that does so.
    uint64_t (*delete_world)(struct tum_world_journal *journal);

    // Before each tick and command. NULL if the world is always SERVING. Storage wakes the world after LEAVING.
    tum_world_availability (*availability)(struct tum_world_journal *journal);
} tum_world_journal;

// For /metrics. Any thread may read them.
typedef struct {
    _Atomic uint64_t journal_syncs, checkpoints, failures;
    _Atomic uint64_t unloaded_worlds; // found at start-up, but set aside or not loaded
} tum_storage_counters;

// All the stored worlds of a process. Call `start` once, then any of the five after it from any thread, then `stop`,
// and `close` once the host is destroyed.
typedef struct tum_storage {
    // Hands each stored world to the host's `run_world`, with a tum_world_journal as its `journal`, and the bans
    // to its `replace_bans`.
    bool (*start)(struct tum_storage *storage, tum_storage_host *host, tum_fault *fault);

    // Refuses with `code`, and says why, if a stored world has this name but is not running.
    bool (*check_name)(const struct tum_storage *storage, const char *name, tum_code code, tum_fault *fault);
    // Writes a new world's first checkpoint, which is slow, and gives the instance a journal. The world is not yet
    // stored: destroying the instance removes every trace of it.
    bool (*prepare_world)(struct tum_storage *storage, const char *name, tum_instance *instance, tum_fault *fault);
    // Runs a prepared world, which is stored once `commit` is durable. It takes the instance even if it refuses.
    bool (*add_world)(struct tum_storage *storage, tum_instance *instance, uint64_t *commit, tum_fault *fault);
    // Both of those, and durable on return. It takes the instance even if it refuses.
    bool (*add_world_now)(struct tum_storage *storage, const char *name, tum_instance *instance, tum_fault *fault);
    // Stores these in place of all others, and is durable on return. One thread calls it at a time.
    bool (*store_bans)(struct tum_storage *storage, tum_bans *bans, tum_fault *fault);

    // Makes a checkpoint of every world, and waits for them. Changes are refused from then on.
    void (*stop)(struct tum_storage *storage);
    void (*close)(struct tum_storage *storage);

    tum_storage_counters counters;
    // NULL for one server's storage. A cluster has no `prepare_world`, `add_world` or `store_bans`, and its
    // `check_name` waits for the database. The host asks the cluster itself instead.
    struct tum_cluster *cluster;
} tum_storage;
