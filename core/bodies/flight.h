// Free flight: a whole tick for each awake body that the solver didn't move.
#pragma once
#include "core/bodies/body_store.h"

// `context` is the body store.
TUM_KERNEL(void, tum_fly_shard, void *context, uint32_t shard_index, uint32_t worker);

// Also clears the tick's forces.
static inline void tum_fly(tum_body_store *bodies) {
    const tum_tick *tick = bodies->tick;
    tum_parallel_for(tick->pool, tum_shards_in_use(bodies), TUM_PICK(tick->simd, tum_fly_shard), bodies);
}
