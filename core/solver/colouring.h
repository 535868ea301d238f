// Greedy graph colouring: no two constraints of one colour move the same body, so any number of them can be solved at
// once. Each batch is coloured by itself, afresh in every tick.
#pragma once
#include "core/solver/workspace.h"

// A worker's own. Zero is an empty one.
typedef struct {
    _Alignas(64) size_t most_bytes; // of the arena, that a batch of whole islands has taken
    TUM_ARRAY(uint64_t) used;       // by node: a bit for each colour that its constraints have
    tum_ranking order;
    tum_indices kinematic_slots;
} tum_colouring_scratch;

void tum_colouring_scratch_free(tum_colouring_scratch *scratch);

// Colours a batch's constraints and packs them into bundles, of which only the headers are filled in. Gives its bodies
// their bundles too, ready for tum_load_batch. `bodies` has room for its `node_span`.
void tum_pack_batch(const tum_plan *plan, const tum_batch *batch, tum_solver_body *bodies,
                    tum_colouring_scratch *scratch, tum_arena *arena, tum_workspace *space);

// For a batch that has been solved. Returns what is wrong, or NULL.
const char *tum_find_colouring_fault(const tum_plan *plan, const tum_batch *batch);
