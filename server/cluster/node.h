// Storage in PostgreSQL, as `--cluster` gives it, which makes the process a *node*. Nodes never talk to each other:
// each reads and writes the same tables (schema.c), and NOTIFY only tells one to look sooner.
//
//   coordinator thread  renews the lease, removes dead nodes, places their worlds (coordinator.c), and makes this
//                       node's worlds agree with their rows (reconcile.c)
//   committer thread    appends all worlds' commit batches, many in one commit (committer.c)
//   history pool        loads worlds (loader.c), and writes and prunes checkpoints
//   request pool        finds, lists, destroys and moves worlds for clients (requests.c)
//
// Two things keep a world to one owner. Its *epoch* fences every write (history.h), so no two nodes both acknowledge
// changes, whatever their clocks do. Its node's *lease* stops ticks and reads before another node may take it.
#pragma once
#include <pthread.h>

#include "server/cluster/database.h"
#include "server/cluster/placement.h"
#include "server/cluster/tickets.h"
#include "server/journal/recovery.h"

typedef struct {
    const char *url;
    uint32_t lease_seconds;
    uint32_t journal_kib, history_mib, recovery_seconds; // as for a data directory
    uint32_t max_worlds;
    tum_recovery_resources resources;
} tum_node_options;

// Reaches the database, and makes or migrates its schema. Refuses a bad `url` with `bad_request`. Returns NULL after a
// refusal.
tum_storage *tum_node_open(const tum_node_options *options, tum_fault *fault);

// ---- For the other files of the cluster

typedef struct tum_owned_world tum_owned_world;

typedef struct {
    tum_storage storage; // first, so that the interface's functions can cast it
    tum_cluster cluster;
    tum_node_options options;
    tum_database_options database;
    tum_ticket_key ticket_key;
    tum_storage_host *host;
    tum_node_address self;
    _Atomic uint64_t id; // of this incarnation; 0 while it has none

    struct tum_coordinator *coordinator;
    struct tum_committer *committer;
    tum_pool *history_pool, *request_pool;
    pthread_mutex_t placement_lock; // held from choosing a new world's node until that is stored

    atomic_uint running_worlds;
    atomic_bool is_leaving; // for good, as after SIGTERM
    atomic_bool has_drained;
    atomic_bool is_stopping;      // so the worlds that are left go to no other node
    _Atomic uint64_t progress_ns; // when it began to leave, or last let go of a world

    // Over this group, and parts of each owned world. It is taken before any lock of the host's, and is never held
    // while waiting for the database.
    pthread_mutex_t lock;
    TUM_ARRAY(tum_owned_world *) worlds; // only the coordinator changes the list
    TUM_ARRAY(tum_database *) idle_databases;
    TUM_ARRAY(struct tum_request_job *) waiting_requests;
    tum_node_addresses live_nodes, known_nodes;
    bool is_closed; // its pools take no more jobs
} tum_node;

static inline uint64_t tum_lease_ns(const tum_node *node) { return node->options.lease_seconds * TUM_SECOND; }
static inline bool tum_has_lease(const tum_node *node) {
    return tum_now_ns() < atomic_load(&node->cluster.gauges.lease_until_ns);
}

// A connection for one of the pools' jobs.
tum_database *tum_borrow_database(tum_node *node);
void tum_return_database(tum_node *node, tum_database *database);
