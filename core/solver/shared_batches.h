// Solves several worlds' mechanisms together, one in each lane. A world with one mechanism would leave seven idle.
//
// Each gets the bits that it would alone. Arithmetic never crosses lanes, so only decisions could differ, and each is
// dealt with in one of three ways:
//
// - Those that choose the code for a whole tick, such as the substeps, must agree, or the batches don't share.
// - Those within a substep are made lane by lane: see `along_with` in mechanism.h.
// - If a lane is to take the tick again with more substeps, all start again. Nothing has been stored by then.
#pragma once
#include "core/solver/workspace.h"

// A world's only batch.
typedef struct {
    const tum_pair_store *pairs;
    const tum_plan *plan;
    tum_batch *batch;
    const tum_mechanism *mechanism;
    bool is_isotropic; // all its bodies are
} tum_shared_batch;

// Fills in `offer` if all that the plan has to solve is one mechanism, with no contact and no moving anchor.
bool tum_offer_batch(const tum_pair_store *pairs, const tum_plan *plan, tum_shared_batch *offer);
// Tries the first of `waiting`, with up to seven that are like it. Removes those that it has finished, which may be
// none, and returns how many are left.
uint32_t tum_solve_alike_batches(tum_shared_batch *waiting, uint32_t count, tum_arena *arena);
