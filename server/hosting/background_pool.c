#include "server/hosting/background_pool.h"

#include <assert.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/memory.h"
#include "server/hosting/job_queue.h"

// Enough that one connection's mesh doesn't hold up another's; a connection has one job at a time.
enum { TRUSTED_THREADS = 16, UNTRUSTED_THREADS = 2 };
// Beside a busy worker, these get about a quarter and a thirtieth of its core.
enum { TRUSTED_NICENESS = 5, UNTRUSTED_NICENESS = 15 };
// Another thread starts only if this much memory is free. A stack takes 8 MiB, and stacks must not use up what the
// jobs need.
enum { SPARE_BYTES_FOR_THREAD = 128 << 20 };

// The threads of one priority, and their jobs.
typedef struct {
    tum_background_pool *pool;
    tum_job_queue jobs;
    uint32_t threads, max_threads;
    int niceness;
} thread_group;

struct tum_background_pool {
    tum_memory_budget *memory;
    pthread_mutex_t lock;
    pthread_cond_t thread_ended;
    thread_group trusted, untrusted;
};

tum_background_pool *tum_background_pool_create(tum_memory_budget *memory) {
    tum_background_pool *pool = tum_alloc(1, sizeof *pool);
    pool->memory = memory;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->thread_ended, NULL);
    pool->trusted = (thread_group){.pool = pool, .max_threads = TRUSTED_THREADS, .niceness = TRUSTED_NICENESS};
    pool->untrusted = (thread_group){.pool = pool, .max_threads = UNTRUSTED_THREADS, .niceness = UNTRUSTED_NICENESS};
    return pool;
}

void tum_background_pool_destroy(tum_background_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (pool->trusted.threads || pool->untrusted.threads) pthread_cond_wait(&pool->thread_ended, &pool->lock);
    assert(!pool->trusted.jobs.first && !pool->untrusted.jobs.first);
    pthread_mutex_unlock(&pool->lock);

    pthread_cond_destroy(&pool->thread_ended);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static void *run_jobs(void *argument) {
    thread_group *group = argument;
    tum_background_pool *pool = group->pool;
    // On Linux, each thread has a niceness of its own.
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + group->niceness);

    pthread_mutex_lock(&pool->lock);
    while (group->jobs.first) {
        tum_job *job = tum_job_queue_pop(&group->jobs);
        pthread_mutex_unlock(&pool->lock);
        job->run(job);
        pthread_mutex_lock(&pool->lock);
    }
    group->threads--;
    pthread_cond_signal(&pool->thread_ended);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

// With the lock held. The memory budget's margin has room for a group's first stack.
static void try_to_start_thread(thread_group *group) {
    bool has_memory = tum_has_memory(group->pool->memory, SPARE_BYTES_FOR_THREAD, TUM_MEMORY_BRIEF, &(tum_fault){0});
    if (group->threads && !has_memory) return;

    pthread_t thread;
    if (pthread_create(&thread, NULL, run_jobs, group) != 0) return;
    pthread_detach(thread);
    group->threads++;
}

void tum_background_pool_post(tum_background_pool *pool, tum_job *job, bool is_trusted) {
    thread_group *group = is_trusted ? &pool->trusted : &pool->untrusted;
    pthread_mutex_lock(&pool->lock);
    if (group->threads < group->max_threads) try_to_start_thread(group);
    bool has_thread = group->threads > 0;
    if (has_thread) tum_job_queue_push(&group->jobs, job);
    pthread_mutex_unlock(&pool->lock);

    // If the system refuses a thread, as it does when memory is short, it is better to be slow than to stop.
    if (!has_thread) job->run(job);
}
