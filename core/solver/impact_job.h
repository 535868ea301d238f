// What the parts of the impact solver share. impact_solver.h has the method.
#pragma once
#include "core/solver/impact_solver.h"

// What one call of tum_solve_impacts works with.
typedef struct {
    tum_impact_solver *solver;
    const tum_step_context *step;
    uint32_t substep;
    tum_simd simd;

    // Of the impact in hand.
    bool is_expanding;
    bool is_scaled;                    // some body's mass is
    float time;                        // s into the substep
    float speed;                       // m/s: at which its first contact struck
    float fastest;                     // m/s: at which any did
    float tolerance;                   // m/s
    float flat_tolerance;              // m/s, or infinity
    float spread;                      // m/s: the change at which a body passes it on
    float heaviest, most_inverse_mass; // kg and 1/kg: of the bodies of its contacts
} impact_job;

// A contact's points as the substep begins.
typedef struct {
    int count;
    tum_f4 gaps;        // m
    tum_f4 speeds;      // m/s of closing, before the impact in hand
    float bounce_speed; // m/s: the least at which it bounces, or infinity
    float hard_speed;   // m/s: the least at which the substeps would throw it back
} contact_state;

static inline tum_solver_body *body_of(const tum_impact_contact *contact, int side) {
    return tum_body_in(contact->lane, side);
}

// Its place among the solver's bodies, or TUM_NONE if it is not dynamic.
static inline uint32_t index_of(const tum_impact_solver *solver, const tum_impact_contact *contact, int side) {
    if (contact->lane.bundle->read_only[side] >> contact->lane.number & 1) return TUM_NONE;
    return (uint32_t)(body_of(contact, side) - solver->first_body);
}

static inline const tum_contact *stored_contact(const tum_impact_contact *contact) {
    return tum_contact_in(contact->lane);
}

#define FOR_EACH_LINK(link, solver, body)                                                                              \
    for (uint32_t link = (body)->first_link; (link) != TUM_NONE;                                                       \
         (link) = (solver)->contacts.items[(link) / 2].next[(link) % 2])

// ---- impact_solver.c

// Tells a contact's bodies of a load, in N, that it is about to bear. They are then stiff enough in the next tick,
// before that has sunk them.
void tum_report_load(const impact_job *job, const tum_impact_contact *contact, float load);

// ---- impact_graph.c

// As the substeps begin: lists those that preparing picked.
void tum_watch_contacts(tum_impact_solver *solver);
void tum_link_impact_graph(tum_impact_solver *solver);

// ---- impact_strikes.c

// With `is_in_impact`, its bodies have the velocities that they had before the impact in hand.
contact_state tum_examine_contact(const impact_job *job, const tum_impact_contact *contact, bool is_in_impact);
// Seconds into the substep at which its first point strikes, or infinity. `speed` gets that point's.
float tum_time_of_strike(const contact_state *state, float h, float *speed);
void tum_enqueue_if_striking(impact_job *job, uint32_t number);

// ---- impact_growth.c

// Adds those of its points that are touching at the impact's time.
void tum_add_impact_contact(impact_job *job, uint32_t number);
// Takes in the contacts of each body whose velocity has changed enough. Returns whether that added any row.
bool tum_grow_impact(impact_job *job);

// ---- impact_joints.c

// A mechanism's velocities are only predicted until its joints are solved, and could show a contact closing that can't.
void tum_settle_mechanism(const impact_job *job, uint32_t index);
// Before any of its bodies is pushed.
void tum_add_impact_group(impact_job *job, tum_mechanism_group *group);
// Finds how the bodies of the last row that was added, which is of this contact, answer its impulses.
void tum_find_impact_responses(impact_job *job, const tum_impact_contact *contact);
// Once it is solved. Returns the share of it, up to 1, that its motors have the strength for.
float tum_sum_joint_impulses(const impact_job *job);
// After that: adds to what the joints have borne. Returns the work that they did, in J, since their rates are
// not quite zero. A motor's work is left out.
double tum_load_joints_with_impact(const impact_job *job);

// ---- impact_sweeps.c

// Returns whether it converged.
bool tum_solve_impact_phase(impact_job *job);

// ---- impact_limits.c. `number` is the impact's first contact.

// After compression: undoes the impact if it is a jam, and returns whether it was. `is_pushed` gets whether a pusher
// (jams.h) takes part.
bool tum_undo_jam(const impact_job *job, uint32_t number, bool converged, bool *is_pushed);
// After expansion: cuts it back to what energy allows, and if it `may_kick`, to a likely change of speed. Returns false
// if it has been undone instead, since a motor slips.
bool tum_limit_impact(const impact_job *job, uint32_t number, bool may_kick);
