// The solver: moves every body that has a contact or a joint through one tick.
#pragma once
#include "core/dynamics/sim.h"

// Finds the islands in the step's graph, and decides how each is solved.
void tum_plan_solving(tum_sim *sim);
void tum_solve(tum_sim *sim);

struct tum_solver *tum_solver_create(uint32_t width);
void tum_solver_destroy(struct tum_solver *solver);

// Stops a solved body where its path would pass into one that is not being solved. Returns whether it did.
bool tum_cut_short(const tum_sim *sim, uint32_t index);
// Once all are solved, does the same between the `struck` bodies and all others. That list is used as scratch.
void tum_sweep_struck(tum_sim *sim, tum_indices *struck);
