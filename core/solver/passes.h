// The passes that take one batch through a tick. step_context.h tells what each does.
#pragma once
#include "core/solver/workspace.h"

// After tum_pack_batch: reads its bodies from their shards.
void tum_load_batch(const tum_pair_store *pairs, tum_workspace *space);

// `extras` are what preparing returned, for all of the batch's island.
uint32_t tum_pass_count(const tum_batch *batch, uint32_t extras);
tum_pass tum_pass_at(const tum_batch *batch, uint32_t extras, uint32_t number);

// Preparing returns the batch's extras.
uint32_t tum_solve_constraints(const tum_pair_store *pairs, tum_workspace *space, tum_pass pass);
// Once every constraint on the batch's bodies has had this pass: solves its mechanisms, moves the bodies after a
// substep, and after the last pass writes them back.
void tum_finish_pass(const tum_pair_store *pairs, tum_workspace *space, tum_pass pass);
// After a substep: 0, or if it proved too long for its mechanisms, the substeps to start the tick again with. Nothing
// is stored before the last substep, or by a mechanism before relaxing. Only those `lanes` of each group count.
uint32_t tum_substeps_to_retry_with(const tum_workspace *space, uint32_t lanes);
