// Threads for slow work, such as cooking meshes, apart from the worker pool so that no tick waits for it. They run at
// low priority, start when there is work, and end when there is none.
#pragma once
#include "core/base/pool.h"
#include "server/commands/memory_budget.h"

typedef struct tum_background_pool tum_background_pool;

tum_background_pool *tum_background_pool_create(tum_memory_budget *memory);
// Waits for its jobs.
void tum_background_pool_destroy(tum_background_pool *pool);
// Jobs that are not trusted share a few threads of their own, so they can't hold up those that are.
void tum_background_pool_post(tum_background_pool *pool, tum_job *job, bool is_trusted);
