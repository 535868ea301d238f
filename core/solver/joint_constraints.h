// The joints of awake bodies, in the step's graph. Those of a mechanism that is solved directly only join their
// islands. The others are iterated, and become constraints.
#pragma once
#include "core/bodies/joint_store.h"
#include "core/contacts/constraint_graph.h"
#include "core/solver/mechanism_list.h"

// Zero but for the two pointers is an empty one. The lists hold joints' indices.
typedef struct {
    tum_joint_store *store;
    tum_constraint_graph *graph;
    tum_indices awake;             // in the order that they are solved; kept until a jointed body changes its slot
    tum_mechanism_list mechanisms; // kept as long
    tum_indices broken;
    uint32_t first_chunk, chunk_count; // in the graph
    struct {
        _Alignas(64) tum_indices breakable;
    } chunks[TUM_JOINT_CHUNKS];
} tum_joint_constraints;

void tum_joint_constraints_free(tum_joint_constraints *joints);
void tum_add_joint_constraints(tum_joint_constraints *joints);
// After solving: those that bore more than they can. It also gives geared joints the turns that their gears counted.
const tum_indices *tum_find_broken_joints(tum_joint_constraints *joints);
