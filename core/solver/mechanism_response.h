// How one mechanism of a group answers an impulse at a point, for the impact solver.
//
// With S = J M^-1/2, an impulse p on its bodies is u = M^-1/2 p in scaled velocities. The joints add the impulses
// x = -A^-1 S u, and the velocities change by M^-1/2 (u + S^T x). That is linear in p, so it is found once for each of
// a point's three axes, and the impact's sweeps need not solve the joints again.
#pragma once
#include "core/collision/vec.h"
#include "core/solver/mechanism.h"

// A column for each of the three impulses.
typedef struct {
    tum_solver_body *body;
    mat velocity, spin;
} tum_body_response;

// Three impulses on one body. These are transposed: `x` has the x of each, and so on.
typedef struct {
    const tum_solver_body *body; // or NULL
    mat linear, angular;
} tum_trial_impulses;

// After tum_note_mechanism_rates. Fills in a response for each of its bodies, and for each of its rows the three
// impulses.
TUM_KERNEL(void, tum_find_mechanism_response, tum_mechanism_group *group, uint32_t lane,
           const tum_trial_impulses trials[2], tum_body_response *bodies, vec *row_impulses);
