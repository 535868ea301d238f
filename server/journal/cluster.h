// What the host may ask of a cluster, whose storage holds more worlds than this process runs. server/cluster
// implements it. None of these functions waits for the database, unless it says so.
#pragma once
#include "server/journal/journal.h"

// How clients reach a node. `address` is also its name.
typedef struct tum_node_address {
    char address[TUM_MAX_ADDRESS_BYTES + 1];
    char http[TUM_MAX_ADDRESS_BYTES + 1]; // empty if it serves none
} tum_node_address;
typedef TUM_ARRAY(tum_node_address) tum_node_addresses;

typedef struct {
    tum_node_address place;
    tum_name version;
    uint32_t worlds;
    double load, memory; // each as a part of what it can carry
    bool is_draining;
} tum_node_summary;

typedef struct {
    tum_name name;
    char node[TUM_MAX_ADDRESS_BYTES + 1]; // empty while it has none
    uint64_t tick;
    uint32_t bodies, clients;
} tum_world_summary;

typedef enum {
    TUM_CLUSTER_FIND_WORLD,
    TUM_CLUSTER_LIST_WORLDS, // only `world`, unless that is empty
    TUM_CLUSTER_READ_WORLD,  // its saved state, as the database has it
    TUM_CLUSTER_CREATE_WORLD,
    TUM_CLUSTER_DESTROY_WORLD,
    TUM_CLUSTER_MOVE_WORLD,
    TUM_CLUSTER_LIST_NODES,
    TUM_CLUSTER_DRAIN_NODE,
    TUM_CLUSTER_UNDRAIN_NODE,
    TUM_CLUSTER_CLIENTS, // lists or kicks them on every node
} tum_cluster_action;

typedef enum {
    TUM_CLUSTER_DONE,
    TUM_CLUSTER_REFUSED,  // `fault` says why; `moved` comes with `place`
    TUM_CLUSTER_NO_WORLD, // only for FIND_WORLD, whose DONE means that it runs on this node
    TUM_CLUSTER_IN_DOUBT, // the database went away as it made the change
} tum_cluster_outcome;

// Start from zero. It is the cluster's from `submit` until `done`.
typedef struct tum_cluster_request {
    tum_cluster_action action;
    tum_name world;
    char node[TUM_MAX_ADDRESS_BYTES + 1];
    tum_instance *instance;                            // of a new world; the cluster takes it
    bool is_urgent;                                    // so it goes ahead of those that are not
    void (*done)(struct tum_cluster_request *request); // from any thread

    // For CLIENTS.
    tum_client_order order;
    bool bans;
    double ban_seconds;

    // The results. The caller frees the arrays.
    tum_cluster_outcome outcome;
    tum_fault fault;
    tum_node_address place;
    TUM_ARRAY(tum_world_summary) worlds;
    TUM_ARRAY(tum_node_summary) nodes;
    void *state; // NULL if there is no such world; the caller frees this too
    size_t state_size;
    uint32_t worlds_left; // on a drained node
    tum_client_list clients;
} tum_cluster_request;

enum { TUM_COMMIT_BUCKETS = 12 };
static const uint64_t tum_commit_bounds_us[TUM_COMMIT_BUCKETS] = {500,   1000,  2000,   4000,   8000,    16000,
                                                                  32000, 64000, 125000, 250000, 1000000, 5000000};

// For /metrics and /readyz. Any thread may read them.
typedef struct {
    _Atomic uint64_t lease_until_ns; // by this node's clock, and a little before the database's
    atomic_bool has_database;        // as far as it knows
    atomic_bool is_draining;
    atomic_uint nodes;
    _Atomic double load;

    _Atomic uint64_t lease_renewals, lease_lapses;
    _Atomic uint64_t moves_in, moves_out, sheds, failovers;
    _Atomic uint64_t journal_bytes, checkpoint_bytes;
    _Atomic uint64_t commits[TUM_COMMIT_BUCKETS + 1]; // by the first bound that their time is within; then the rest
    _Atomic uint64_t commit_ns;
} tum_cluster_gauges;

typedef struct {
    char text[2 * TUM_MAX_NAME_BYTES];
} tum_guest_ticket;

typedef struct tum_cluster {
    // Once, after storage's `start` and before any session opens. Waits for the database.
    bool (*join)(struct tum_cluster *cluster, const tum_node_address *self, tum_fault *fault);
    void (*submit)(struct tum_cluster *cluster, tum_cluster_request *request);

    // Appends at most `most` nodes that are alive, with any that are draining last.
    void (*list_live_nodes)(struct tum_cluster *cluster, tum_node_addresses *nodes, uint32_t most);
    // Whether `test` holds for a node that is in the cluster, or was during this one's life.
    bool (*has_known_node)(struct tum_cluster *cluster, bool (*test)(const tum_node_address *node, const void *context),
                           const void *context);

    // A guest's ticket lets it keep its name, and so its avatar, on another connection to any node. The second gives
    // the name, unless this cluster made no such ticket.
    tum_guest_ticket (*make_ticket)(struct tum_cluster *cluster, const char *player);
    bool (*read_ticket)(struct tum_cluster *cluster, tum_text ticket, tum_name *player);

    // Starts handing this node's worlds to the others, for good. The second says when no more can be.
    void (*begin_leaving)(struct tum_cluster *cluster);
    bool (*has_drained)(struct tum_cluster *cluster);

    tum_cluster_gauges gauges;
} tum_cluster;
