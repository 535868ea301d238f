// core/base/pool.h on one thread: every pool is NULL, and all work runs in place.
#include "core/base/pool.h"

#include <stddef.h>

tum_pool *tum_pool_create(uint32_t workers) {
    (void)workers;
    return NULL;
}

void tum_pool_destroy(tum_pool *pool) { (void)pool; }

uint32_t tum_pool_width(const tum_pool *pool) {
    (void)pool;
    return 1;
}

void tum_parallel_for(tum_pool *pool, uint32_t count, tum_loop_body *body, void *context) {
    (void)pool;
    for (uint32_t item = 0; item < count; item++) body(context, item, 0);
}

void tum_share_task(tum_pool *pool, tum_shared_task *task, void *context) {
    (void)pool;
    task(context, &(tum_task_slot){.count = 1});
}

bool tum_should_yield(const tum_task_slot *seat) { return seat->helping; }

void tum_spin_pause(uint32_t spins) { (void)spins; }

tum_arena *tum_pool_scratch(const tum_pool *pool) {
    (void)pool;
    return NULL;
}
