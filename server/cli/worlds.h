// The worlds that `serve` starts with: those in its data directory or its cluster, and its scene.
#pragma once
#include "server/cli/node_options.h"
#include "server/hosting/host.h"
#include "server/storage/data_dir.h"

// clang-format off
#define TUM_DATA_DIR_OPTIONS(data)                                                                                     \
    {"data", "DIR", "Keeps worlds in this directory, so that they outlive the server.", .text = &(data)->directory},   \
    {"journal-kib", "N", "Size of a world's journal at which a checkpoint is made.", .number = &(data)->journal_kib,   \
     .min = 1, .max = 1 << 20},                                                                                        \
    {"history-mib", "N", "Size of the earlier history that a world keeps for `tumble replay`.",                        \
     .number = &(data)->history_mib, .max = 1 << 20},                                                                  \
    {"recovery-seconds", "N", "Time at one tick after which a stored world's recovery counts as hung.",                \
     .number = &(data)->recovery_seconds, .min = 1, .max = 86400}
// clang-format on

typedef struct {
    tum_data_dir_options data; // a node takes its limits on history from here too
    tum_cluster_flags cluster;
    const char *scene;      // or NULL
    tum_instance *new_main; // for a cluster that has none, until the node has joined
} tum_world_sources;

// Makes the host and starts its worlds, unless it is a node. Call it before starting any thread. Returns NULL after
// saying why, with the exit status in `status`.
tum_host *tum_start_worlds(const tum_host_options *options, tum_world_sources *sources, int *status);
// For a node, once it listens. Returns an exit status.
int tum_join_cluster(tum_host *host, tum_world_sources *sources, const tum_node_address *self);
// Returns once stored worlds have their last checkpoints.
void tum_checkpoint_worlds(tum_host *host);
// Destroys the host, and closes its storage.
void tum_destroy_worlds(tum_host *host);
