// Continuous collision. Speculative contacts are made for the motion that was predicted. A body that is struck, or that
// spins fast, goes somewhere else, so its real path is swept afterwards, and it is stopped at the time of impact. It
// keeps its velocity, and the next tick's contact deals with that. What is jointed to it is stopped with it.
#pragma once
#include "core/contacts/pairs.h"
#include "core/solver/linkage_paths.h"

// Zero but for `pairs` is an empty one.
typedef struct {
    tum_pair_store *pairs;
    tum_indices queue;      // bodies to sweep
    tum_ranking overtakers; // scratch
    tum_linkage linkage;    // likewise
    TUM_ARRAY(aabb) stops;  // likewise: bounds on the new paths of those that have been stopped
} tum_continuous;

void tum_continuous_free(tum_continuous *continuous);

// Sweeps a body with no joints, which has just been solved, against those that the solver doesn't move, whose paths are
// known already. `strayed` is the most that any of it has left its predicted path by, in m. Returns whether it was
// stopped. Safe from many threads at once, for different bodies.
bool tum_sweep_against_unsolved(const tum_pair_store *pairs, uint32_t index, float strayed);
// Whether that would stop a jointed body, which is then left to the queue.
bool tum_meets_unsolved(const tum_pair_store *pairs, uint32_t index, float strayed);
// Once all are solved: sweeps those in the queue against all others.
void tum_sweep_deflected(tum_continuous *continuous);
