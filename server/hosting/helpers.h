// Shares one burst of work with idle workers, which go back to sleep after it. After tum_parallel_for they would spin
// for the step's next loop, and that can cost a tenth as much as a short burst does.
#pragma once
#include "core/base/pool.h"

// Takes items until none is left. `thread` is 0 for the caller, and from 1 for a helper.
typedef void tum_helped_work(void *context, uint32_t thread);

// Returns once the caller has run `work`, and so has every helper that began before the caller ended. It never waits
// for a worker to come free.
void tum_work_with_helpers(tum_pool *pool, uint32_t helpers, tum_helped_work *work, void *context);
