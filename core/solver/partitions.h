// Solves the islands that are split into partitions, on all free threads and with no barriers.
#pragma once
#include "core/solver/colouring.h"
#include "core/solver/impact_solver.h"

// Takes every batch after the plan's whole ones through all its passes. `scratch` is by worker.
void tum_solve_partitions(const tum_pair_store *pairs, const tum_plan *plan, tum_arena *arena,
                          tum_colouring_scratch *scratch, tum_impact_solver *impacts);
