// Up to eight mechanisms of one topology, one in each lane, with all the joints of each solved together and exactly.
//
// In each substep, after the contacts, the joints' impulses l are found for which every row meets
//
//     rate + curvature + compliance * (l - rest) = 0.
//
// `rate + curvature` is how far the row will move in the substep, over h, so a joint stays shut at the substep's end.
// That is SHAKE (Ryckaert and others, 1977), which is symplectic, and so keeps energy. As the tick ends, what gaps have
// crept in are closed by moving the bodies, which gives them no speed, and the velocities are made to agree with the
// joints, as in RATTLE (Andersen, 1983). A row with limits, a motor or a spring is *bounded*: bounded_row.h tells how
// it is either held to a rate or given a known impulse.
//
// A locked row has all but no compliance, unless its load is more than anything in its island could explain. Then it
// gives way. A joint that has been pulled *open* is closed by a bounded force instead, since something is in its way.
//
// The rows are linear in l, and topology.h tells how they are solved. That is done in doubles, since a light link
// between heavy bodies takes as many digits as their masses' ratio has. The substep is solved again if its answer
// changes what it assumed: the curvatures, which bounds hold, the loads that joints can bear, or the inertia below.
//
// Tension turns a link back into line like a spring, of *geometric stiffness* force times arm (Tournier and others,
// 2015). A light link under a heavy load would vibrate faster than any substep could follow. So it is given as much
// added inertia as makes that stable (after Andrews and others, 2017, who add damping). This is about g h^2 / arm of
// the load's own inertia, which the choice of substeps keeps small.
//
// One world's mechanisms decide together: if any lane's substep is solved again, all are. Those of different worlds
// (shared_batches.h) must not affect each other's bits, so each such decision goes through `along_with`.
#pragma once
#include "core/solver/body_bundle.h"
#include "core/solver/bounded_row.h"
#include "core/solver/servo.h"

// A body's six freedoms are along the world's axes, and about its own principal ones.
enum { BODY_FREEDOMS = 6 };

typedef struct {
    void *bodies[LANES];   // tum_solver_body
    void *previous[LANES]; // their velocities as the substep began: see tum_body_bundle

    // As the joints see it: gathered from the solver bodies, with each answer's velocities.
    wquat rotation;
    w3 shift, velocity, spin;
    w3 assumed_spin; // that the curvatures were found for
    wf trust;        // in that spin: see trust_in_spin
    wquat turn;      // that it would make in the substep with that spin, in world axes

    w3 spin_per_momentum;

    // The rest is only for a body that the mechanism moves.
    wmask has_fixed_axes; // a rotation is locked, so its inertia doesn't turn with it
    wm3 axes;             // principal
    wf radius;
    wf mobility[BODY_FREEDOMS];   // the inverse masses and moments
    wf inertia[BODY_FREEDOMS];    // the masses and moments, or 0 where it is locked
    wf added[BODY_FREEDOMS];      // the least masses and moments that geometric stiffness leaves it
    wf root[BODY_FREEDOMS];       // the square roots of the inverses of those that it is solved with
    wf plain_root[BODY_FREEDOMS]; // the same, with nothing added
    // Its velocities as the substep's solve found them. The two after are changes from those, since turning a whole
    // spin into principal axes and back would round it the same way at every substep.
    w3 given_velocity, given_spin;
    wf start[BODY_FREEDOMS];     // to those as the substep began
    wf unjointed[BODY_FREEDOMS]; // to what they would become with no joints
    wf carried[BODY_FREEDOMS];   // those that it had in the last substep
    wf stiffness[BODY_FREEDOMS]; // scratch
    w3 noted[2][2]; // its linear and angular velocity, and then displacement, as the last projection left them
    w3 mean_velocity, mean_spin; // recent
    w3 applied_velocity;         // what the joints last added, which warm starting repeats
    w3 applied_momentum;         // likewise, angular
    wd gain[BODY_FREEDOMS];      // scratch
} mechanism_body;

typedef struct {
    wf scaled[2][BODY_FREEDOMS]; // J M^-1/2, on each body
    w3 linear, angular[2];       // as in joint_row; unset for anchor rows
    wf position, curvature;
    wf last_curvature; // that of the substep before, or for the first, 0
    wf target;         // the rate that it is to have if its compliance is small
    wf compliance, rest;
} mechanism_row;

typedef struct {
    joint_bundle joint;
    uint32_t body[2];     // among the group's, which has one more for each side that it can't move
    w3 arm[2];            // in world axes
    w3 gap;               // from b's anchor to a's
    w3 assumed_line_spin; // of a distance joint's line: see `assumed_spin`
    wf openness;          // from 0 for a joint that is shut, to 1
    wf compliance;        // 1/kg, along an axis
    bounded_row coordinate, swing;
    // If it `has_servo`: see mechanism_servos.h.
    servo_law servo;
    wf saturation;  // -1 or 1 while the spring is at its cap, and otherwise 0
    wf own_mass;    // along its coordinate, as the tick began
    wmask is_stiff; // it answers within a tick, whatever mass it meets
    bool has_own_mass;
} mechanism_joint;

// See mechanism_gears.h. The arrays are by its two joints.
typedef struct {
    tum_joint *items[LANES];
    wf factors[2];    // of their coordinates, in its row
    wf start[2];      // their coordinates as the tick began, less whole turns,
    wf value[2];      // and as they are now
    wf idle_rate[2];  // of one that has no body that the mechanism moves
    wf start_error;   // m
    wf slop;          // m: an error that is rounding
    wf compliance;    // 1/kg
    wf total_impulse; // N s
    w3 axis;          // of its first joint
    double exact_start[2][LANES];
} mechanism_gear;

// They differ in which rows are held. There are none until it is first solved at a pose.
typedef enum { FOR_NOTHING, OUT_OF_DATE, FOR_SUBSTEP, FOR_IMPACT, FOR_TICK_END } mechanism_factors;

// Its arrays are in an arena.
typedef struct {
    const tum_topology *topology;
    const tum_joint_store *stores[LANES];
    uint32_t lane_count;
    bool is_shared;      // each lane is another world's
    uint32_t body_count; // with those that it can't move
    mechanism_body *bodies;
    mechanism_joint *joints;
    mechanism_gear *gears;
    mechanism_row *rows;       // and after those, each gear's second half
    wd *entries;               // of A, and then of L, with 1 / D on the diagonal
    wd *solution;              // by row
    bool has_rows;             // for the bodies' present poses
    mechanism_factors factors; // what those in `entries` are for
    wmask has_added_inertia;
    // Of this tick's substeps.
    wf most_turn2;       // rad^2: the square of the most that a body, or a distance joint's line, has turned in one
    wf most_added;       // the greatest share of its inertia that has been added
    wf work;             // J: that the joints have done, which should be none
    wmask gained_energy; // so a substep was solved again, with no curvature

    wf impact_impulse; // N s: about the least that the impact in hand takes

    wf mass;               // kg: of its island
    wf length;             // m: its longest arm or body
    wf span;               // m: the sum of its arms
    wf substep_turn;       // rad: that a body should turn in a substep at most
    wf tolerance;          // rad^2: of its curvatures
    wf least_compliance;   // 1/kg
    wf own_mass, lightest; // kg: of all its bodies, and of one
    wf weight;             // N: of its island, and the forces on it
    wf advantage;          // the most that its gears multiply a force by, if it has any
    tum_solver_body spare; // stands for the bodies of the lanes that are not in use
} tum_mechanism_group;

LANE_INLINE bool any(wmask lanes) { return wmask_bits(lanes); }

// The lanes that do what these need: all those of the same world.
LANE_INLINE wmask along_with(const tum_mechanism_group *group, wmask lanes) {
    if (group->is_shared) return lanes;
    return any(lanes) ? EVERY_LANE : (wmask){0};
}

// After its bodies are loaded, and before any contact has acted on them.
TUM_KERNEL(void, tum_load_mechanisms, tum_mechanism_group *group, const tum_step_context *step);
// Solves the substep that is about to be taken. With `is_final` its bodies move next, and otherwise it is a warm start
// for the contacts.
TUM_KERNEL(void, tum_solve_mechanisms, tum_mechanism_group *group, const tum_step_context *step, bool is_final);
// Ends the tick, and stores what its joints bore.
TUM_KERNEL(void, tum_relax_mechanisms, tum_mechanism_group *group, const tum_step_context *step);
// After the last substep: closes the joints' gaps.
TUM_KERNEL(void, tum_close_mechanisms, tum_mechanism_group *group, const tum_step_context *step);
// After depenetration: carries along the bodies that are jointed to those that it moved.
TUM_KERNEL(void, tum_restore_mechanism_poses, tum_mechanism_group *group);
// Before an impact: factors its rows, and notes their rates.
TUM_KERNEL(void, tum_note_mechanism_rates, tum_mechanism_group *group);
// These two are for after one, with its joints' impulses in `solution`. The first returns the share of those, up to 1,
// that the motors and servos which were held have the strength for in a substep.
TUM_KERNEL(float, tum_share_that_motors_hold, const tum_mechanism_group *group);
// Returns the work that the joints did at the noted rates, in J, less that of motors and servos, which rightly give
// energy.
TUM_KERNEL(double, tum_load_mechanisms_with_impact, tum_mechanism_group *group);
