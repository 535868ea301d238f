// The solver: moves every body that has a contact or a joint through one tick.
//
//     joint_constraints   adds the awake joints to the constraint graph, after the narrow phase's contacts
//     plan                finds the islands, gives each its substeps, and divides them into batches
//     colouring           packs a batch's constraints into bundles that share no body
//     passes              takes a batch through the tick; `partitions` does so for the parts of a large island
//     shared_batches      does so for alike batches of several worlds at once
//     continuous          stops fast bodies that the contacts missed
//
// step_context.h gives the method, and the *_lanes.c files hold the kernels.
#pragma once
#include "core/base/arena.h"
#include "core/contacts/constraint_graph.h"
#include "core/contacts/pairs.h"

typedef struct tum_solver tum_solver;

enum { TUM_MOST_SOLVED_TOGETHER = 32 };

// `width` is the worker pool's.
tum_solver *tum_solver_create(tum_pair_store *pairs, tum_constraint_graph *graph, uint32_t width);
void tum_solver_destroy(tum_solver *solver);

// See prefetching.h. The solver itself is at depth 1.
void tum_solver_prefetch(const tum_solver *solver, int depth);

// The scratch memory that it asks for, for each batch of whole islands. That never shrinks.
size_t tum_solver_batch_bytes(const tum_solver *solver);

// In each step, in this order.
void tum_solver_add_joints(tum_solver *solver);
// The step works in `scratch`, or if that is NULL in the solver's own memory.
void tum_solver_plan(tum_solver *solver, tum_arena *scratch);
void tum_solver_run(tum_solver *solver);
// In place of that, for up to TUM_MOST_SOLVED_TOGETHER that planned in one `scratch`, and have no pool. Each gets the
// same bits: see shared_batches.h.
void tum_solver_run_together(tum_solver *const *solvers, uint32_t count);

// The indices of the joints that bore more than they can in the last step.
const tum_indices *tum_solver_find_broken_joints(tum_solver *solver);
// How many joints the last step solved.
uint32_t tum_solver_joint_count(const tum_solver *solver);
// Checks the last step's batches and colours. Returns what is wrong, or NULL.
const char *tum_solver_find_fault(const tum_solver *solver);
