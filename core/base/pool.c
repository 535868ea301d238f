#include "core/base/pool.h"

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
    SITTINGS = 64, // how often a seat at a shared task can be taken, since a helper leaves it for each job
};

// Each thread starts on its own range of a loop, so the same items meet the same cache from one loop to the next.
// It takes from the front, and thieves take from the back.
typedef struct {
    _Alignas(64) _Atomic uint64_t ends; // next item in the low half, end in the high half
} range;

// A place where one caller at a time runs its loops. It outlives them, so a late helper finds only empty ranges.
typedef struct {
    range ranges[MAX_RANGES];
    _Alignas(64) tum_loop_body *body;
    void *context;
    atomic_uint unfinished;
    _Alignas(64) atomic_bool open;
    atomic_bool taken;
} loop;

typedef struct {
    tum_job *first, *last;
} job_queue;

typedef struct {
    tum_pool *pool;
    pthread_t thread;
    uint32_t number;
} worker;

struct tum_pool {
    worker *workers;
    loop *loops; // one for each worker, and one for a caller from outside
    uint32_t worker_count, range_count, cores;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    job_queue urgent, ordinary;
    uint32_t urgent_streak;
    bool stopping;
    _Alignas(64) atomic_uint posted;
    atomic_uint sleepers;
    atomic_uint announcements; // counts every post and every opened loop
};

static _Thread_local const worker *this_worker;

void tum_relax(uint32_t spins) {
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
        if (!atomic_compare_exchange_weak(&from->ends, &ends, front ? ends + 1 : ends - (1ull << 32))) continue;
        *item = front ? (uint32_t)ends : (uint32_t)(ends >> 32) - 1;
        return true;
    }
    return false;
}

static bool work_on(tum_pool *pool, loop *shared, uint32_t number, bool leave_for_jobs) {
    uint32_t done = 0, item;
    for (uint32_t i = 0; i < pool->range_count; i++) {
        range *from = &shared->ranges[(number + i) % pool->range_count];
        while (!(leave_for_jobs && atomic_load_explicit(&pool->posted, memory_order_relaxed)) &&
               claim(from, i == 0, &item)) {
            shared->body(shared->context, item, number);
            done++;
        }
    }
    if (done) atomic_fetch_sub(&shared->unfinished, done);
    return done > 0;
}

static tum_job *take_job(tum_pool *pool) {
    if (!atomic_load(&pool->posted)) return NULL;
    pthread_mutex_lock(&pool->lock);
    bool urgent = pool->urgent.first && !(pool->ordinary.first && pool->urgent_streak >= URGENT_JOBS_IN_A_ROW);
    pool->urgent_streak = urgent ? pool->urgent_streak + 1 : 0;
    job_queue *queue = urgent ? &pool->urgent : &pool->ordinary;
    tum_job *job = queue->first;
    if (job) {
        queue->first = job->next;
        atomic_fetch_sub(&pool->posted, 1);
    }
    pthread_mutex_unlock(&pool->lock);
    return job;
}

// Returns false when the pool is stopping and has nothing more to do.
static bool await_announcement(tum_pool *pool, uint32_t seen, uint32_t spins) {
    for (uint32_t i = 0; i < spins; i++) {
        if (atomic_load_explicit(&pool->announcements, memory_order_relaxed) != seen) return true;
        tum_relax(i);
    }
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->announcements) == seen && !pool->stopping) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    bool more = !pool->stopping || atomic_load(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    return more;
}

static void *worker_main(void *argument) {
    this_worker = argument;
    tum_pool *pool = this_worker->pool;
    uint32_t spins = 0; // only a loop is likely to be followed at once by another
    for (;;) {
        uint32_t seen = atomic_load(&pool->announcements);
        tum_job *job = take_job(pool);
        if (job) {
            job->run(job);
            spins = 0;
            continue;
        }
        for (uint32_t i = 0; i <= pool->worker_count; i++)
            if (atomic_load(&pool->loops[i].open) && work_on(pool, &pool->loops[i], this_worker->number, true))
                spins = SPINS_BEFORE_SLEEP;
        if (!await_announcement(pool, seen, spins)) return NULL;
    }
}

tum_pool *tum_pool_create(uint32_t workers) {
    tum_pool *pool = tum_alloc_aligned(sizeof *pool);
    pool->workers = tum_alloc(workers, sizeof *pool->workers);
    pool->loops = tum_alloc_aligned((workers + 1) * sizeof *pool->loops);
    pool->worker_count = workers;
    pool->cores = tum_usable_cores();
    pool->range_count = u32_min(u32_min(workers + 1, pool->cores), MAX_RANGES);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (uint32_t i = 0; i < workers; i++) {
        pool->workers[i] = (worker){.pool = pool, .number = i + 1};
        if (pthread_create(&pool->workers[i].thread, NULL, worker_main, &pool->workers[i]) != 0) {
            fputs("tumble: the system refused another thread\n", stderr);
            abort();
        }
    }
    return pool;
}

void tum_pool_destroy(tum_pool *pool) {
    if (!pool) return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool->loops);
    free(pool->workers);
    free(pool);
}

void tum_pool_post(tum_pool *pool, tum_job *job, bool urgent) {
    job_queue *queue = urgent ? &pool->urgent : &pool->ordinary;
    job->next = NULL;
    pthread_mutex_lock(&pool->lock);
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
    atomic_fetch_add(&pool->posted, 1);
    atomic_fetch_add(&pool->announcements, 1);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->wake);
}

uint32_t tum_pool_width(const tum_pool *pool) { return pool ? pool->worker_count + 1 : 1; }

// Threads beyond the cores would only take turns, so they are left asleep.
static void wake_helpers(tum_pool *pool, uint32_t wanted, bool caller_is_worker) {
    uint32_t sleepers = atomic_load(&pool->sleepers);
    uint32_t running = pool->worker_count - sleepers + !caller_is_worker;
    if (!sleepers || running >= pool->cores) return;
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock); // a sleeper that was counted is now waiting
    for (uint32_t i = u32_min(u32_min(wanted, sleepers), pool->cores - running); i > 0; i--)
        pthread_cond_signal(&pool->wake);
}

void tum_parallel_for(tum_pool *pool, uint32_t count, tum_loop_body *body, void *context) {
    uint32_t number = pool && this_worker && this_worker->pool == pool ? this_worker->number : 0;
    if (!pool || count < 2 || pool->range_count < 2 || atomic_exchange(&pool->loops[number].taken, true)) {
        for (uint32_t item = 0; item < count; item++) body(context, item, number);
        return;
    }
    loop *shared = &pool->loops[number];
    shared->body = body;
    shared->context = context;
    atomic_store_explicit(&shared->unfinished, count, memory_order_relaxed);
    for (uint64_t i = 0; i < pool->range_count; i++) {
        uint64_t first = count * i / pool->range_count, end = count * (i + 1) / pool->range_count;
        atomic_store_explicit(&shared->ranges[i].ends, end << 32 | first, memory_order_release);
    }
    atomic_store_explicit(&shared->open, true, memory_order_release);
    atomic_fetch_add(&pool->announcements, 1);
    wake_helpers(pool, count - 1, number != 0);
    work_on(pool, shared, number, false);
    atomic_store_explicit(&shared->open, false, memory_order_relaxed);
    for (uint32_t spins = 0; atomic_load_explicit(&shared->unfinished, memory_order_acquire); spins++) tum_relax(spins);
    atomic_store_explicit(&shared->taken, false, memory_order_release);
}

typedef struct {
    tum_pool *pool;
    tum_shared_task *task;
    void *context;
    const worker *caller;
} sharing;

static void take_seat(void *context, uint32_t item, uint32_t number) {
    const sharing *shared = context;
    shared->task(shared->context, &(tum_seat){item / SITTINGS, shared->pool->range_count, number,
                                              this_worker == shared->caller ? NULL : shared->pool});
}

void tum_share_task(tum_pool *pool, tum_shared_task *task, void *context) {
    if (pool && pool->range_count > 1)
        tum_parallel_for(pool, pool->range_count * SITTINGS, take_seat, &(sharing){pool, task, context, this_worker});
    task(context, &(tum_seat){.count = 1}); // helpers may have taken every seat, and left
}

bool tum_is_called_away(const tum_seat *seat) {
    return seat->helping && atomic_load_explicit(&seat->helping->posted, memory_order_relaxed);
}

uint32_t tum_usable_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint32_t)CPU_COUNT(&allowed) : 1;
}
