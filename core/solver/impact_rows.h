// The points of one impact, as rigid rows with Coulomb friction at each.
//
// It has two phases, as in Poisson's law of restitution, which unlike Newton's gains no energy from friction (Glocker
// and Pfeiffer, 1995). Compression stops every point. In expansion each that bounces pushes again, with its restitution
// times its impulse so far, and the others push as they must.
//
// Each is solved by projected Gauss-Seidel, sped up by nonsmooth nonlinear conjugate gradients (Silcowitz-Hansen and
// others, 2010).
#pragma once
#include "core/solver/contact_bundle.h"

typedef struct {
    tum_solver_body *bodies[2];
    bool moves[2];
    bool is_jointed;                   // one of them is in a mechanism
    v3 axes[3];                        // the normal and the tangents
    v3 angular[2][3], responses[2][3]; // arm x axis, and the spin that a unit of impulse along the axis gives
    float normal_k[3];                 // 1/kg: the rate along each axis that a unit of normal impulse gives
    float normal_mass, stick_mass[3], slide_mass; // as in contact_bundle
    float stuck_mass;                             // along the normal, while the tangents are held
    float friction, restitution;
    float sticking_rates[2]; // m/s along the tangents, at which it doesn't slide: 0 but on a conveyor
    float least_rate;        // m/s along the normal
    float least_impulse;     // N s, likewise
    float impulses[3];
    float changes[3], directions[3]; // of the last sweep, and of the conjugate gradients
    float compression[3];            // N s: its impulses in that phase, once it is over
    float first_rates[3];            // m/s: before the impact
    float resting_rate;              // m/s: the normal's, were it still as it lands
    uint32_t contact;                // the impact solver's
} tum_impact_row;

typedef struct {
    TUM_ARRAY(tum_impact_row) all;
    float last_change; // J: the size of the last sweep's changes, or 0 to start the conjugate gradients afresh
} tum_impact_rows;

static inline float tum_rate_along(const tum_impact_row *row, int axis) {
    const tum_solver_body *a = row->bodies[0];
    const tum_solver_body *b = row->bodies[1];
    return v3_dot(row->axes[axis], v3_sub(a->velocity, b->velocity)) + v3_dot(row->angular[0][axis], a->spin) -
           v3_dot(row->angular[1][axis], b->spin);
}

// m: from a's centre to one of a contact's points.
v3 tum_point_arm(contact_bundle *c, uint32_t lane, int point);
// Fills in its geometry, masses and friction, and leaves the rest 0.
tum_impact_row *tum_add_impact_row(tum_impact_rows *rows, contact_bundle *c, uint32_t lane, int point);
// After its bodies' masses have been scaled.
void tum_update_impact_masses(tum_impact_rows *rows);
// From the rate along each axis that a unit of impulse along each gives.
void tum_set_impact_masses(tum_impact_row *row, float k[3][3]);
void tum_push_impact_row(tum_impact_row *row, const float impulses[3]);
// Returns the error that it met, in m/s.
float tum_solve_impact_row(tum_impact_row *row);
// After a sweep: goes on along the conjugate direction.
void tum_accelerate_impact(tum_impact_rows *rows);
// Ends compression. Returns whether anything bounces.
bool tum_begin_expansion(tum_impact_rows *rows);
