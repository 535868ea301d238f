// What clients ask of the cluster (server/journal/cluster.h). Each request is a job on a pool. One that must wait for
// another node holds no thread: the coordinator posts it again after a while, to look.
#pragma once
#include "server/cluster/node.h"

void tum_submit_request(tum_node *node, tum_cluster_request *request);
// The same, and returns when it is done.
void tum_await_request(tum_node *node, tum_cluster_request *request);

// From the coordinator: posts the waiting requests that are due. Returns when the next is.
uint64_t tum_resume_requests(tum_node *node);
// Once the node is closed and its pools have ended: ends those that still wait.
void tum_end_waiting_requests(tum_node *node);

// ---- For actions.c

typedef struct tum_request_job {
    tum_job job; // first, so that it can cast this
    tum_node *node;
    tum_cluster_request *request;
    tum_database *database; // during a step

    uint32_t steps;    // that have ended
    uint32_t attempts; // at a move
    uint64_t start_ns, resume_ns;
    bool is_stored; // its change has committed, so it has succeeded even if the wait for its effect fails
    uint64_t world, target;
    uint64_t order; // see client_orders.h
} tum_request_job;

typedef enum {
    TUM_STEP_DONE,    // the request's outcome is set
    TUM_STEP_REFUSED, // its fault is
    TUM_STEP_WAITS,
} tum_step_outcome;

tum_step_outcome tum_take_request_step(tum_request_job *job);
