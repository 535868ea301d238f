#include "server/cluster/requests.h"

#include <semaphore.h>

#include "server/cluster/coordinator.h"

// A request that waits looks again after a quarter of the time so far, within these bounds.
#define MIN_WAIT_NS (2 * TUM_MILLISECOND)
#define MAX_WAIT_NS (200 * TUM_MILLISECOND)

static void finish(tum_request_job *job, tum_step_outcome outcome) {
    tum_cluster_request *request = job->request;
    if (outcome == TUM_STEP_REFUSED && !job->is_stored) request->outcome = TUM_CLUSTER_REFUSED;
    tum_instance_destroy(request->instance);
    request->instance = NULL;
    free(job);
    request->done(request);
}

static void refuse(tum_request_job *job, const char *cause) {
    tum_refuse(&job->request->fault, TUM_CODE_UNAVAILABLE, "%s", cause);
    finish(job, TUM_STEP_REFUSED);
}

static void run(tum_job *pool_job) {
    tum_request_job *job = (tum_request_job *)pool_job;
    tum_node *node = job->node;
    if (!atomic_load(&node->cluster.gauges.has_database)) {
        refuse(job, "this node can't reach the cluster's database; try again");
        return;
    }

    job->database = tum_borrow_database(node);
    tum_step_outcome outcome = tum_take_request_step(job);
    tum_return_database(node, job->database);
    job->steps++;
    if (outcome != TUM_STEP_WAITS) {
        finish(job, outcome);
        return;
    }

    uint64_t now_ns = tum_now_ns();
    job->resume_ns = now_ns + tum_min_ns(tum_max_ns((now_ns - job->start_ns) / 4, MIN_WAIT_NS), MAX_WAIT_NS);
    pthread_mutex_lock(&node->lock);
    array_push(&node->waiting_requests, job);
    pthread_mutex_unlock(&node->lock);
    tum_wake_coordinator(node->coordinator);
}

void tum_submit_request(tum_node *node, tum_cluster_request *request) {
    tum_request_job *job = tum_alloc(1, sizeof *job);
    *job = (tum_request_job){.job.run = run, .node = node, .request = request, .start_ns = tum_now_ns()};

    // Storing or reading a world is slow, and must not hold up the clients that only ask the way.
    pthread_mutex_lock(&node->lock);
    bool is_open = !node->is_closed;
    if (is_open && (request->instance || request->action == TUM_CLUSTER_READ_WORLD))
        tum_pool_post(node->history_pool, &job->job, false);
    else if (is_open)
        tum_pool_post(node->request_pool, &job->job, request->is_urgent);
    pthread_mutex_unlock(&node->lock);
    if (!is_open) refuse(job, "the server is shutting down");
}

typedef struct {
    tum_cluster_request request; // first, so that `done` can cast it
    sem_t is_done;
} awaited_request;

static void end_wait(tum_cluster_request *request) { sem_post(&((awaited_request *)request)->is_done); }

void tum_await_request(tum_node *node, tum_cluster_request *request) {
    awaited_request awaited = {.request = *request};
    awaited.request.done = end_wait;
    sem_init(&awaited.is_done, 0, 0);
    tum_submit_request(node, &awaited.request);
    while (sem_wait(&awaited.is_done) != 0) continue; // a signal came
    sem_destroy(&awaited.is_done);
    *request = awaited.request;
}

uint64_t tum_resume_requests(tum_node *node) {
    uint64_t now_ns = tum_now_ns();
    uint64_t next_ns = TUM_NEVER;
    uint32_t kept = 0;
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->waiting_requests.count; i++) {
        tum_request_job *job = node->waiting_requests.items[i];
        if (job->resume_ns <= now_ns) {
            tum_pool_post(node->request_pool, &job->job, job->request->is_urgent);
        } else {
            next_ns = tum_min_ns(next_ns, job->resume_ns);
            node->waiting_requests.items[kept++] = job;
        }
    }
    node->waiting_requests.count = kept;
    pthread_mutex_unlock(&node->lock);
    return next_ns;
}

void tum_end_waiting_requests(tum_node *node) {
    for (uint32_t i = 0; i < node->waiting_requests.count; i++)
        refuse(node->waiting_requests.items[i], "the server is shutting down");
    array_free(&node->waiting_requests);
}
