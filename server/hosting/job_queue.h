// Jobs in the order that they came, linked through their own `next`.
#pragma once
#include <stddef.h>

#include "core/base/pool.h"

// Zero is an empty one.
typedef struct {
    tum_job *first, *last;
} tum_job_queue;

static inline void tum_job_queue_push(tum_job_queue *queue, tum_job *job) {
    job->next = NULL;
    if (queue->first)
        queue->last->next = job;
    else
        queue->first = job;
    queue->last = job;
}

// NULL if it is empty.
static inline tum_job *tum_job_queue_pop(tum_job_queue *queue) {
    tum_job *job = queue->first;
    if (job) queue->first = job->next;
    return job;
}
