// Buoyancy and drag on dynamic bodies. Characters swim by themselves: see character_swimming.h.
//
// With M the mass of fluid that a body displaces, the lift is -M g, at the centre of that fluid. It is taken as the
// body will be half way through the tick, which makes the step a leapfrog: bobbing neither gains nor loses energy.
//
// Drag is -M k (v - flow), at the same point. For a light body its rate, M k / m, is far too fast for a force that is
// constant through a tick. So it is given to the step as damping, which free flight and the solver take implicitly.
// The lift of a light body is too stiff in the same way, and gets the damping that an implicit step would give it.
#pragma once
#include "core/contacts/constraint_graph.h"
#include "core/controllers/controller.h"
#include "core/controllers/immersion.h"

// What fluids do to one body in this step.
typedef struct {
    uint32_t index;
    bool is_wet;                           // if not, the rest is unset
    bool is_restless;                      // it moves, or the fluid does
    bool is_free;                          // it is in no island
    v3 acceleration, torque;               // as they would be if it were still
    float linear_damping, angular_damping; // per s
    v3 foreseen;                           // m/s^2: the acceleration that has been given it, for its predicted path
} tum_immersed_body;

// It keeps nothing from one step to the next.
typedef struct {
    tum_controller controller;
    tum_pair_store *pairs;
    TUM_ARRAY(tum_immersed_body) immersed; // those that are near a fluid
    tum_table by_index;
    uint32_t first_unmeasured;
    tum_immersion_scratch *scratch; // by worker
    uint32_t workers;
    tum_ranking found;
} tum_fluids;

// `workers` is the pool's width.
void tum_fluids_init(tum_fluids *fluids, tum_pair_store *pairs, uint32_t workers);
// Once the step's constraint graph is complete: applies lift and drag, also to bodies that have only now woken or been
// found in a fluid, and lets islands rest on fluids as they do on the ground.
void tum_apply_fluids(tum_fluids *fluids, const tum_constraint_graph *graph);
// Call when a fluid has been made or changed, and before it changes or goes. It does nothing for any other body.
void tum_wake_around_fluid(tum_fluids *fluids, uint32_t index);
