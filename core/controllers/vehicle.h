// One vehicle, and the parts of its tick. vehicles.h has the outline.
#pragma once
#include "core/contacts/pairs.h"
#include "core/controllers/commands.h"
#include "core/controllers/wheel_grounds.h"

// The three ways in which a wheel pushes.
enum { TUM_ALONG_NORMAL, TUM_ALONG_TREAD, TUM_ALONG_AXLE, TUM_WHEEL_AXES };

// What a wheel carries from tick to tick. It is saved.
typedef struct {
    tum_id ground; // that it is on or just over; or 0, and then all that follows `spin` is zero
    bool grounded;
    float compression, turns, spin, slip; // as in tum_wheel_state
    float sunk;                           // m: how far below its true ground it stands: see keep_sunk
    float force[TUM_WHEEL_AXES];          // N: on the chassis
    float deflection[2];                  // m: how far the hub has dragged the tread, along and across
    v3 normal;                            // of the last face that it was on, or zero if it has met only an edge
    v3 ground_velocity; // under the wheel: as the last step began if the ground is dynamic, or else as it ended
    v3 expected_slip;   // the hub's velocity over that, as the last step should have left it
} tum_wheel_memory;

// What a wheel's sweep has found, at the poses that the tick is predicted to end in.
typedef struct {
    uint32_t body;     // an index, or TUM_NONE
    float compression; // m: negative if it is still in the air, and over `travel` if it would be past its stop
    v3 normal;
    bool is_on_edge; // wholly or partly: see TUM_ON_EDGE
    v3 axle;         // in the chassis's frame, as it is steered
    v3 arm;          // likewise: from the centre of mass to the middle of the tread's patch
    float friction;
    v3 surface_velocity;
    const tum_wheel_ground *yielding; // NULL unless the body is one that its force can move
} tum_wheel_contact;

typedef struct {
    // From the definition.
    float share;   // of the vehicle's weight, at rest on level ground
    float inboard; // its distance from the centre line over that from the turn's axis: see tum_steered_axle

    tum_wheel_memory memory;

    // Within a step.
    tum_wheel_contact contact;
    v3 reaction, reaction_torque; // on a dynamic ground, about its centre of mass
} tum_wheel;

typedef struct {
    tum_id id;
    uint32_t body; // its index
    uint32_t wheel_count;

    // These are saved.
    tum_controls controls; // of the last step
    float steering;        // from -1 to 1: it follows the controls at a limited rate
    bool has_stepped;      // since it was made or placed, so that its wheels' memory holds

    // Within a step.
    bool is_running;  // it was awake as the step began
    bool is_restless; // something that the solver can't see must keep it awake
    v3 force, torque; // on the chassis

    tum_wheel wheels[];
} tum_vehicle;

// ---- vehicle_layout.c

// Works out what follows from where the wheels are.
void tum_lay_out_wheels(tum_vehicle *vehicle, const tum_body_properties *props);
// A unit vector to the wheel's right, in the chassis's frame.
v3 tum_steered_axle(const tum_wheel *wheel, const tum_wheel_def *def, float steering);

// ---- wheel_sweeps.c and wheel_forces.c. Each writes only to the vehicle, so many can run at once.

// Fills in each wheel's `contact`, but for `yielding`. The trees must be up to date.
void tum_sweep_wheels(const tum_pair_store *pairs, tum_vehicle *vehicle);
// Finds the forces for this tick, and brings each wheel's `memory` to the end of it.
void tum_solve_wheels(const tum_body_store *bodies, tum_vehicle *vehicle);
