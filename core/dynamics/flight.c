#include "core/dynamics/flight.h"

void tum_fly(tum_sim *sim) {
    tum_parallel_for(sim->pool, tum_shards_in_use(sim), TUM_PICK(sim->avx2, tum_fly_shard), sim);
}
