// The part of the coordinator's survey that gives worlds to nodes: orphans, and those that this node is too busy for.
#pragma once
#include "server/cluster/node.h"

// Start from zero and `node`.
typedef struct {
    tum_job sweep_job; // first, so that it can cast this
    atomic_bool is_sweeping;
    tum_node *node;
    uint64_t next_shed_ns; // 0 unless it is overloaded
} tum_rebalancer;

// `members` is fresh, and may be read again.
bool tum_rebalance(tum_rebalancer *rebalancer, tum_database *database, tum_members *members, tum_fault *fault);

// Asks a world's owner to hand it to `target`, or with 0, to keep it.
bool tum_set_target(tum_database *database, uint64_t world, uint64_t epoch, uint64_t target, tum_fault *fault);
