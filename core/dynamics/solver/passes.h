// The passes that take one part through a tick, and the solver's own state.
#pragma once
#include "core/dynamics/solver/records.h"

typedef struct tum_solver {
    // Planning takes its scratch from this, then whole parts a share for each worker, and then the slabs.
    tum_arena arena;
    size_t share_bytes;
    tum_plan plan;
    tum_indices struck; // bodies
    TUM_ARRAY(tum_solver_scratch) of_workers;
} tum_solver;

// After tum_bundle_part.
void tum_load_part(tum_sim *sim, const tum_part *part, tum_workspace *space);

// `needs` are those of the part's whole island. They only matter once the substeps are over.
uint32_t tum_pass_count(const tum_part *part, uint32_t needs);
tum_pass tum_pass_at(const tum_part *part, uint32_t needs, uint32_t number);

// The first pass returns the part's needs.
uint32_t tum_solve_links(tum_sim *sim, tum_workspace *space, tum_pass pass);
// Once every link of the part's bodies has had this pass.
void tum_move_members(tum_sim *sim, const tum_part *part, tum_workspace *space, tum_pass pass);

// Takes every island that is cut through all its passes.
void tum_solve_slabs(tum_sim *sim);
