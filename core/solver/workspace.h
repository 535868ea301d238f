// One batch, packed for the kernels.
#pragma once
#include "core/solver/mechanism.h"

// Its arrays are in an arena.
typedef struct {
    tum_contact blank; // stands in for a bundle's spare lanes
    const tum_batch *batch;
    const tum_plan *plan;
    tum_node *nodes; // of its own bodies
    tum_step_context step;
    // A batch has its own copy of each kinematic body, which it moves along with the dynamic ones.
    tum_body_bundle *dynamic, *kinematic;
    uint32_t dynamic_count, kinematic_count; // of bundles
    tum_cache_line *joints, *contacts, *end; // bundles of constraints, one after another, by colour
    uint32_t most_lanes;                     // the width of those of contacts and of plain ball joints
    tum_mechanism_group *groups;
    uint32_t group_count;
    float widest_opening; // the `last_gap` of any iterated joint that has opened too fast, or 0
} tum_workspace;

// Not for depenetration. Relaxing only stores them.
TUM_KERNEL(void, tum_solve_joints, const tum_body_store *store, tum_workspace *space, tum_pass pass);
