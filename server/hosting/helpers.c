#include "server/hosting/helpers.h"

#include <stdatomic.h>

#include "core/base/memory.h"

typedef struct {
    tum_job job; // first, so that its `run` can cast it
    struct burst *burst;
} helper;

// It is on the heap, since a helper's job may come to run long after the call.
typedef struct burst {
    tum_helped_work *work;
    void *context;
    atomic_bool is_over;
    atomic_uint working; // helpers. Each is counted before it reads `is_over`, so it sees that or is waited for.
    atomic_uint references;
    helper helpers[];
} burst;

static void release(burst *shared) {
    if (atomic_fetch_sub(&shared->references, 1) == 1) free(shared);
}

static void help(tum_job *job) {
    helper *self = (helper *)job;
    burst *shared = self->burst;
    atomic_fetch_add(&shared->working, 1);
    if (!atomic_load(&shared->is_over)) shared->work(shared->context, 1 + (uint32_t)(self - shared->helpers));
    atomic_fetch_sub(&shared->working, 1);
    release(shared);
}

void tum_work_with_helpers(tum_pool *pool, uint32_t helpers, tum_helped_work *work, void *context) {
    burst *shared = tum_alloc(1, sizeof *shared + helpers * sizeof(helper));
    shared->work = work;
    shared->context = context;
    atomic_init(&shared->references, 1 + helpers);
    for (uint32_t i = 0; i < helpers; i++) {
        shared->helpers[i] = (helper){.job.run = help, .burst = shared};
        tum_pool_post(pool, &shared->helpers[i].job, false);
    }
    work(context, 0);
    atomic_store(&shared->is_over, true);
    for (uint32_t spins = 0; atomic_load(&shared->working); spins++) tum_spin_pause(spins);
    release(shared);
}
