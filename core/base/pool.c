#include "core/base/pool.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "core/base/maths.h"
#include "core/base/memory.h"

enum {
    MAX_RANGES = 64,
    SPINS_BEFORE_SLEEP = 6000, // about 150 microseconds: longer than the serial gaps within a step
    SPINS_BEFORE_YIELD = 256,
    URGENT_JOBS_IN_A_ROW = 64,
    ENTRIES_PER_SLOT = 64, // how often a shared task can be joined at one seat: a helper leaves for each posted job
};

// Each thread starts on its own range of a loop, so the same items meet the same cache from one loop to the next.
// It takes items from the front, and other threads steal from the back.
typedef struct {
    _Alignas(64) _Atomic uint64_t ends; // next item in the low half, end in the high half
} range;

// The state of one parallel loop. Each calling thread has its own, and reuses it. It outlives the call, so a helper
// that comes late finds only empty ranges.
typedef struct {
    range ranges[MAX_RANGES];
    _Alignas(64) tum_loop_body *body;
    void *context;
    atomic_uint unfinished;        // items
    _Alignas(64) atomic_bool open; // it may have items left to claim
    atomic_bool taken;             // a caller is using it; callers from outside the pool share one
} loop;

typedef struct {
    tum_job *first, *last;
} job_queue;

typedef struct {
    tum_arena scratch;
    tum_pool *pool;
    pthread_t thread;
    uint32_t number; // from 1; 0 stands for a thread outside the pool
} worker;

struct tum_pool {
    worker *workers;
    loop *loops; // one for each worker, and one for a caller from outside
    uint32_t worker_count, range_count, cores;
    tum_work_log *log;
    pthread_mutex_t lock; // guards the queues, `urgent_streak` and `stopping`
    pthread_cond_t wake;
    job_queue urgent, ordinary;
    uint32_t urgent_streak; // urgent jobs taken in a row
    bool stopping;
    _Alignas(64) atomic_uint queued_jobs;
    atomic_uint sleepers; // workers that wait on `wake`
    atomic_uint epoch;    // rises with every posted job and every opened loop
};

static _Thread_local worker *this_worker;

void tum_spin_pause(uint32_t spins) {
    if (spins % SPINS_BEFORE_YIELD == SPINS_BEFORE_YIELD - 1) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static bool claim(range *from, bool front, uint32_t *item) {
    uint64_t ends = atomic_load_explicit(&from->ends, memory_order_relaxed);
    while ((uint32_t)ends < ends >> 32) {
        uint64_t shrunk = front ? ends + 1 : ends - (1ull << 32);
        if (!atomic_compare_exchange_weak(&from->ends, &ends, shrunk)) continue;
        *item = front ? (uint32_t)ends : (uint32_t)(ends >> 32) - 1;
        return true;
    }
    return false;
}

static bool has_queued_jobs(const tum_pool *pool) {
    return atomic_load_explicit(&pool->queued_jobs, memory_order_relaxed) > 0;
}

// Runs the items of this thread's own range, then steals from the others. Returns whether it ran any.
static bool run_items(tum_pool *pool, loop *shared, uint32_t number, bool leave_for_jobs) {
    assert(number <= pool->worker_count);
    uint32_t done = 0;
    for (uint32_t i = 0; i < pool->range_count; i++) {
        range *from = &shared->ranges[(number + i) % pool->range_count];
        uint32_t item;
        while (!(leave_for_jobs && has_queued_jobs(pool)) && claim(from, i == 0, &item)) {
            shared->body(shared->context, item, number);
            done++;
        }
    }
    if (done) atomic_fetch_sub(&shared->unfinished, done);
    return done > 0;
}

static tum_job *take_job(tum_pool *pool) {
    if (!atomic_load(&pool->queued_jobs)) return NULL;
    pthread_mutex_lock(&pool->lock);
    bool urgent = pool->urgent.first && !(pool->ordinary.first && pool->urgent_streak >= URGENT_JOBS_IN_A_ROW);
    pool->urgent_streak = urgent ? pool->urgent_streak + 1 : 0;
    job_queue *queue = urgent ? &pool->urgent : &pool->ordinary;
    tum_job *job = queue->first;
    if (job) {
        queue->first = job->next;
        atomic_fetch_sub(&pool->queued_jobs, 1);
    }
    pthread_mutex_unlock(&pool->lock);
    return job;
}

// Spins, then sleeps, until the epoch is no longer `seen`. Returns false when the pool is stopping and has nothing more
// to do.
static bool wait_for_work(tum_pool *pool, uint32_t seen, uint32_t spins) {
    for (uint32_t i = 0; i < spins; i++) {
        if (atomic_load_explicit(&pool->epoch, memory_order_relaxed) != seen) return true;
        tum_spin_pause(i);
    }

    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->epoch) == seen && !pool->stopping) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    bool more = !pool->stopping || atomic_load(&pool->queued_jobs);
    pthread_mutex_unlock(&pool->lock);
    return more;
}

static void *worker_main(void *argument) {
    this_worker = argument;
    tum_pool *pool = this_worker->pool;
    uint32_t spins = 0; // only a loop is likely to be followed at once by another
    for (;;) {
        uint32_t seen = atomic_load(&pool->epoch);
        tum_job *job = take_job(pool);
        if (job) {
            job->run(job);
            spins = 0;
            continue;
        }

        for (uint32_t i = 0; i <= pool->worker_count; i++)
            if (atomic_load(&pool->loops[i].open) && run_items(pool, &pool->loops[i], this_worker->number, true))
                spins = SPINS_BEFORE_SLEEP;
        if (!wait_for_work(pool, seen, spins)) return NULL;
    }
}

pthread_t tum_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) == 0) return thread;
    fputs("tumble: the system refused a thread; lower --threads, or raise the limits on memory and processes "
          "(ulimit -d, -v and -u)\n",
          stderr);
    _Exit(TUM_EXIT_NO_RESOURCES);
}

tum_pool *tum_pool_create(uint32_t workers) {
    tum_pool *pool = tum_alloc_aligned(sizeof *pool);
    pool->workers = tum_alloc_aligned(workers * sizeof *pool->workers);
    pool->loops = tum_alloc_aligned((workers + 1) * sizeof *pool->loops);
    pool->worker_count = workers;
    pool->cores = tum_usable_cores();
    pool->range_count = u32_min(u32_min(workers + 1, pool->cores), MAX_RANGES);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);

    for (uint32_t i = 0; i < workers; i++) {
        pool->workers[i] = (worker){.pool = pool, .number = i + 1};
        pool->workers[i].thread = tum_start_thread(worker_main, &pool->workers[i]);
    }
    return pool;
}

tum_pool *tum_pool_create_logging(tum_work_log *log) {
    tum_pool *pool = tum_pool_create(0);
    pool->log = log;
    return pool;
}

void tum_pool_destroy(tum_pool *pool) {
    if (!pool) return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->worker_count; i++) {
        pthread_join(pool->workers[i].thread, NULL);
        free(pool->workers[i].scratch.block);
    }

    assert(!pool->urgent.first && !pool->ordinary.first);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool->loops);
    free(pool->workers);
    free(pool);
}

tum_arena *tum_pool_scratch(const tum_pool *pool) {
    return this_worker && this_worker->pool == pool ? &this_worker->scratch : NULL;
}

void tum_pool_post(tum_pool *pool, tum_job *job, bool urgent) {
    assert(pool->worker_count > 0 && job->run);
    job_queue *queue = urgent ? &pool->urgent : &pool->ordinary;
    job->next = NULL;

    pthread_mutex_lock(&pool->lock);
    if (queue->first)
        queue->last->next = job;
    else
        queue->first = job;
    queue->last = job;
    atomic_fetch_add(&pool->queued_jobs, 1);
    atomic_fetch_add(&pool->epoch, 1);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->wake);
}

uint32_t tum_pool_width(const tum_pool *pool) {
    if (!pool) return 1;
    return pool->log ? pool->log->cores : pool->worker_count + 1;
}

// Threads beyond the cores would only take turns, so they are left asleep.
static void wake_helpers(tum_pool *pool, uint32_t wanted, bool caller_is_worker) {
    uint32_t sleepers = atomic_load(&pool->sleepers);
    uint32_t running = pool->worker_count - sleepers + !caller_is_worker;
    if (!sleepers || running >= pool->cores) return;

    // A worker counts itself asleep under the lock, so once that has been free it is waiting, and gets the signal.
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = u32_min(u32_min(wanted, sleepers), pool->cores - running); i > 0; i--)
        pthread_cond_signal(&pool->wake);
}

static void run_logged(tum_work_log *log, uint32_t count, tum_loop_body *body, void *context) {
    tum_begin_section(log);
    for (uint32_t item = 0; item < count; item++) {
        tum_begin_task(log);
        body(context, item, 0);
        tum_end_task(log, item);
    }
    tum_end_section(log);
}

void tum_parallel_for(tum_pool *pool, uint32_t count, tum_loop_body *body, void *context) {
    if (pool && pool->log && count > 1) {
        run_logged(pool->log, count, body, context);
        return;
    }
    uint32_t number = pool && this_worker && this_worker->pool == pool ? this_worker->number : 0;
    if (!pool || count < 2 || pool->range_count < 2 || atomic_exchange(&pool->loops[number].taken, true)) {
        for (uint32_t item = 0; item < count; item++) body(context, item, number);
        return;
    }

    loop *shared = &pool->loops[number];
    assert(shared->unfinished == 0 && !shared->open);
    shared->body = body;
    shared->context = context;
    atomic_store_explicit(&shared->unfinished, count, memory_order_relaxed);
    for (uint64_t i = 0; i < pool->range_count; i++) {
        uint64_t first = count * i / pool->range_count;
        uint64_t end = count * (i + 1) / pool->range_count;
        atomic_store_explicit(&shared->ranges[i].ends, end << 32 | first, memory_order_release);
    }

    atomic_store_explicit(&shared->open, true, memory_order_release);
    atomic_fetch_add(&pool->epoch, 1);
    wake_helpers(pool, count - 1, number != 0);
    run_items(pool, shared, number, false);

    // Every item is claimed now, but helpers may still be running theirs.
    atomic_store_explicit(&shared->open, false, memory_order_relaxed);
    for (uint32_t spins = 0; atomic_load_explicit(&shared->unfinished, memory_order_acquire); spins++)
        tum_spin_pause(spins);
    atomic_store_explicit(&shared->taken, false, memory_order_release);
}

typedef struct {
    tum_pool *pool;
    tum_shared_task *task;
    void *context;
    const worker *caller;
} shared_task_call;

static void join_task(void *context, uint32_t item, uint32_t number) {
    const shared_task_call *call = context;
    tum_task_slot seat = {.number = item / ENTRIES_PER_SLOT,
                          .count = call->pool->range_count,
                          .worker = number,
                          .helping = this_worker == call->caller ? NULL : call->pool};
    assert(seat.number < seat.count);
    call->task(call->context, &seat);
}

void tum_share_task(tum_pool *pool, tum_shared_task *task, void *context) {
    if (pool && pool->range_count > 1) {
        shared_task_call call = {.pool = pool, .task = task, .context = context, .caller = this_worker};
        tum_parallel_for(pool, pool->range_count * ENTRIES_PER_SLOT, join_task, &call);
    }
    // Helpers may have used up every entry and left for jobs, so the caller finishes whatever remains.
    tum_work_log *log = pool ? pool->log : NULL;
    if (log) tum_begin_section(log);
    task(context, &(tum_task_slot){.count = 1, .log = log});
    if (log) tum_end_section(log);
}

bool tum_should_yield(const tum_task_slot *seat) { return seat->helping && has_queued_jobs(seat->helping); }

uint32_t tum_usable_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint32_t)CPU_COUNT(&allowed) : 1;
}
