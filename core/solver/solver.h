// The solver: moves every body that has a contact or a joint through one tick.
//
//     joint_constraints   adds the awake joints to the constraint graph, after the narrow phase's contacts
//     plan                finds the islands, gives each its substeps, and divides them into batches
//     colouring           packs a batch's constraints into bundles of eight that share no body
//     passes              takes a batch through the tick; `partitions` does so for the parts of a large island
//     continuous          stops fast bodies that the contacts missed
//
// step_context.h gives the method, and the *_lanes.c files hold the kernels.
#pragma once
#include "core/base/arena.h"
#include "core/contacts/constraint_graph.h"
#include "core/contacts/pairs.h"

typedef struct tum_solver tum_solver;

// `width` is the worker pool's.
tum_solver *tum_solver_create(tum_pair_store *pairs, tum_constraint_graph *graph, uint32_t width);
void tum_solver_destroy(tum_solver *solver);
// Between steps, when its arena holds nothing: exchanges that for another.
void tum_solver_swap_arena(tum_solver *solver, tum_arena *arena);

// In each step, in this order.
void tum_solver_add_joints(tum_solver *solver);
void tum_solver_plan(tum_solver *solver);
void tum_solver_run(tum_solver *solver);

// The indices of the joints that bore more than they can in the last step.
const tum_indices *tum_solver_find_broken_joints(tum_solver *solver);
// How many joints the last step solved.
uint32_t tum_solver_joint_count(const tum_solver *solver);
// Checks the last step's batches and colours. Returns what is wrong, or NULL.
const char *tum_solver_find_fault(const tum_solver *solver);
