// Impacts, solved one after another and rigidly, just before the substep in which they land.
//
// The substeps alone would do two kinds wrongly. They can't bounce. And they stop a heavy body on a light one as a
// spring would, and throw it back. So such a contact *strikes* instead. It starts an impact, which takes in every
// touching contact and every joint that the change of velocity reaches, and is solved until it has converged:
// impact_rows.h.
//
// Contacts that can't bounce, or that bear a load, take part at once, as supports. One that could bounce, and was not
// yet closing, waits for an impact of its own (Smith and others, 2012). That is how a blow passes along a row of balls.
//
// An impact at t seconds into the substep changes each body's velocity by dv. The body is also moved by -dv t, so that
// the substep, which takes it at its new velocity all the way, leaves it where it would be had it changed course at t.
#pragma once
#include "core/solver/impact_rows.h"
#include "core/solver/workspace.h"

typedef struct {
    tum_contact_lane lane;
    uint32_t next[2]; // by side: the link after this among its body's, or TUM_NONE. A link is 2 contact + side.
    uint32_t impact;  // the last that it took part in
    uint32_t substep; // that `bounces` counts for
    uint32_t bounces;
    uint32_t next_look; // the substep at which it is looked at again, if it is watched
    uint32_t stops;     // impacts that it has started in this tick, with no bounce
    bool is_watched, is_queued;
    bool is_jammed; // its impact could not be solved, or is really a load, so it strikes no more in this tick
} tum_impact_contact;

typedef struct {
    tum_body_bundle *bundle;
    tum_mechanism_group *group; // or NULL
    uint32_t group_lane;
    uint32_t first_link;
    uint32_t impact;              // the last that it took part in
    bool has_passed_on;           // that impact, to its other contacts
    v3 velocity, spin;            // before that impact
    float mobility;               // in that impact: 1, or one over its mass scale
    vec last_velocity, last_spin; // if it is scaled: as the last sweep left it
} tum_impact_body;

// What the joints of one mechanism do for one row's impulses.
typedef struct {
    tum_mechanism_group *group;
    uint32_t lane, row;
    uint32_t first_impulse; // in `joint_impulses`
} tum_joint_reaction;

// For a batch of whole islands, or all the batches of a split island. Zero is an empty one.
typedef struct {
    _Alignas(64) TUM_ARRAY(tum_workspace *) spaces;
    tum_solver_body *first_body; // the dynamic ones follow it
    bool is_linked;              // `bodies` and the rest of `contacts` are filled in, which waits for the first impact
    TUM_ARRAY(tum_impact_contact) contacts;
    TUM_ARRAY(tum_impact_body) bodies;
    tum_indices watched;
    int64_t visits_left;
    tum_ranking queue; // of contacts, by time

    // Of the impact in hand.
    uint32_t number;
    tum_indices members; // bodies
    TUM_ARRAY(tum_mechanism_group *) groups;
    tum_impact_rows rows;
    TUM_ARRAY(tum_joint_reaction) reactions;
    TUM_ARRAY(vec) joint_impulses; // for each of a mechanism's rows: from a unit along each of an impact row's axes
} tum_impact_solver;

void tum_impact_solver_free(tum_impact_solver *solver);
// Call before any constraint has had each pass, with `spaces` filled in. It acts only before a substep.
void tum_solve_impacts(tum_impact_solver *solver, tum_pass pass, tum_simd simd);
