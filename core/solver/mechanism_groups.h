// Packs a batch's mechanisms into groups of up to eight that have one topology.
#pragma once
#include "core/solver/workspace.h"

// Adds a slot for each end of a mechanism's joint that is on a moving kinematic body.
void tum_copy_kinematic_anchors(const tum_plan *plan, const tum_batch *batch, tum_indices *slots);
// Once the workspace has its bodies. `kinematic` is the copy for the first of those slots.
void tum_pack_groups(const tum_plan *plan, tum_workspace *space, tum_solver_body *kinematic, tum_arena *arena);
