// The thread pool: a queue of jobs, and parallel loops whose items idle workers steal.
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/base/arena.h"
#include "core/base/work_log.h"

typedef struct tum_pool tum_pool;

// Lives in the caller's own struct, and must stay there until `run` is called.
typedef struct tum_job {
    void (*run)(struct tum_job *job);
    struct tum_job *next;
} tum_job;

// Starts `workers` threads; 0 is allowed if no job is ever posted.
tum_pool *tum_pool_create(uint32_t workers);
// One with no threads, which has work divided as for the log's cores, and runs and logs it in place.
tum_pool *tum_pool_create_logging(tum_work_log *log);
// Runs the jobs still posted, then joins the workers.
void tum_pool_destroy(tum_pool *pool);

// From any thread. A free worker takes urgent jobs first, then the others, and only then helps with a loop; one that
// is helping leaves between two items to take a job. After 64 urgent jobs in a row, an ordinary one gets a turn.
void tum_pool_post(tum_pool *pool, tum_job *job, bool urgent);

// The calling worker's own arena, which stays in its cache from job to job, or NULL for any other thread. A job may
// replace its block, and must leave it clear.
tum_arena *tum_pool_scratch(const tum_pool *pool);

// One more than the largest `worker` that a loop's body can be given. `pool` may be NULL.
uint32_t tum_pool_width(const tum_pool *pool);

typedef void tum_loop_body(void *context, uint32_t item, uint32_t worker);

// Calls `body` for each item below `count`, and returns when all are done. The caller works too, so it never waits
// for a particular worker. Call it from a job or from outside the pool, from many threads at once, but not from
// another loop's body. No two calls of one loop run at once with the same `worker`. A NULL pool runs it in place.
void tum_parallel_for(tum_pool *pool, uint32_t count, tum_loop_body *body, void *context);

// A thread's place in a shared task: one that all its threads run at once, dividing the work among themselves.
typedef struct {
    uint32_t number, count;  // this is seat `number` of `count`
    uint32_t worker;         // as for tum_loop_body
    const tum_pool *helping; // NULL for the thread that called tum_share_task
    tum_work_log *log;       // NULL, or else where the task should log its parts
} tum_task_slot;

typedef void tum_shared_task(void *context, const tum_task_slot *seat);

// Calls `task` on the caller's thread and on each idle worker, perhaps several times. No thread can count on another
// joining, so `task` must return only when all the work is done, or when tum_should_yield says so.
void tum_share_task(tum_pool *pool, tum_shared_task *task, void *context);
// Whether this thread should leave the task to run a posted job. Never true for the caller.
bool tum_should_yield(const tum_task_slot *seat);
// One pause of a spin-wait that has gone round `spins` times. Now and then it yields the core.
void tum_spin_pause(uint32_t spins);

// The cores that this process may use.
uint32_t tum_usable_cores(void);

enum { TUM_EXIT_NO_RESOURCES = 75 }; // EX_TEMPFAIL of sysexits.h

// For a thread that the process can't do without. If the system refuses it, this says so and exits with that status.
pthread_t tum_start_thread(void *(*run)(void *), void *argument);
