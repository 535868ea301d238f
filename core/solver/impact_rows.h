// The points of one impact, as rigid rows with Coulomb friction at each.
//
// It has two phases, as in Poisson's law of restitution, which unlike Newton's gains no energy from friction (Glocker
// and Pfeiffer, 1995). Compression stops every point. In expansion each that bounces pushes again, with its restitution
// times its impulse so far, and the others push as they must.
//
// Each is solved by projected Gauss-Seidel, sped up by nonsmooth nonlinear conjugate gradients (Silcowitz-Hansen and
// others, 2010).
#pragma once
#include "core/solver/contact_lane.h"
#include "core/solver/mechanism_response.h"

typedef struct {
    tum_solver_body *bodies[2];
    bool is_alone[2]; // it is moved, and is in no mechanism
    // The normal and the tangents, as columns. The next two are transposed, so that all three rates are found at once.
    mat axes, along;
    mat angular[2]; // arm x axis
    // For a body that is alone, and otherwise zero. `responses` has the spin that a unit of impulse along each axis
    // gives.
    vec inverse_mass[2];
    mat responses[2];
    uint32_t first_response, response_count; // of the bodies of the mechanisms that it pushes
    uint32_t contact;                        // the impact solver's

    // K is the rate along each axis that a unit of impulse along each gives.
    vec normal_k;                  // 1/kg: its first column
    mat inverse_k;                 // if it `may_stick`
    mat held;                      // from the normal's change and the tangents' errors, the changes that hold those
    float normal_mass, slide_mass; // as in contact_bundle
    bool may_stick;                // the normal is left something to move while the tangents are held

    float friction, restitution;
    float least_impulse; // N s along the normal
    float resting_rate;  // m/s: the normal's, were it still as it lands
    // m/s: the least rate along the normal, and those along the tangents at which it doesn't slide: 0 but on a
    // conveyor.
    vec targets;
    vec impulses;
    vec changes, directions; // of the last sweep, and of the conjugate gradients
    vec compression;         // N s: its impulses in that phase, once it is over
    vec first_rates;         // m/s: before the impact
} tum_impact_row;

typedef struct {
    TUM_ARRAY(tum_impact_row) all;
    TUM_ARRAY(tum_body_response) responses;
    float last_change; // J: the size of the last sweep's changes, or 0 to start the conjugate gradients afresh
} tum_impact_rows;

// A solver body's vectors, as one load or store each. The last lane is the scalar that follows, which is kept.
static inline vec tum_velocity_of(const tum_solver_body *body) { return f4_load((const float *)body); }
static inline vec tum_spin_of(const tum_solver_body *body) { return f4_load((const float *)body + 4); }
static inline void tum_add_motion(tum_solver_body *body, vec velocity, vec spin) {
    const tum_i4 xyz = {-1, -1, -1, 0};
    f4_store((float *)body, tum_velocity_of(body) + f4_keep(xyz, velocity));
    f4_store((float *)body + 4, tum_spin_of(body) + f4_keep(xyz, spin));
}

// m/s along each of its axes. The velocities are a's less b's.
static inline vec tum_rates_for(const tum_impact_row *row, vec velocity, vec spin_a, vec spin_b) {
    return mat_apply(row->along, velocity) + mat_apply(row->angular[0], spin_a) - mat_apply(row->angular[1], spin_b);
}

static inline vec tum_rates_of(const tum_impact_row *row) {
    const tum_solver_body *a = row->bodies[0];
    const tum_solver_body *b = row->bodies[1];
    return tum_rates_for(row, tum_velocity_of(a) - tum_velocity_of(b), tum_spin_of(a), tum_spin_of(b));
}

// Fills in its geometry and friction, and leaves the rest 0.
tum_impact_row *tum_add_impact_row(tum_impact_rows *rows, tum_contact_lane lane, int point);
// Once it has its `is_alone` and its mechanisms' responses.
void tum_find_impact_masses(const tum_impact_rows *rows, tum_impact_row *row);
// After some bodies' masses have been scaled.
void tum_update_impact_masses(tum_impact_rows *rows);
// Solves each row once. Returns the largest error that it met, in m/s.
TUM_KERNEL(float, tum_sweep_impact_rows, tum_impact_rows *rows);
// After a sweep: goes on along the conjugate direction.
TUM_KERNEL(void, tum_accelerate_impact, tum_impact_rows *rows);
// Ends compression. Returns whether anything bounces.
bool tum_begin_expansion(tum_impact_rows *rows);
