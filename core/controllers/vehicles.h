// The vehicle controller. A vehicle is one dynamic body. Its wheels are not bodies: each is swept down onto the ground,
// and pushes the chassis and that ground apart with a force that the step then applies.
//
//     vehicles         the list of them, their controls, waking and sleeping
//     vehicle_layout   the weight on each wheel, and Ackermann steering
//     wheel_sweeps     the ground under each wheel
//     wheel_grounds    how a dynamic ground gives way
//     wheel_forces     suspension, tyres, engine and brakes
#pragma once
#include "core/contacts/constraint_graph.h"
#include "core/controllers/pushes.h"
#include "core/controllers/vehicle.h"

typedef struct {
    tum_controller controller;
    tum_pair_store *pairs;
    const tum_pushes *pushes;     // which holds their drives
    TUM_ARRAY(tum_vehicle *) all; // in the order that their forces are summed, which is saved
    tum_table by_id;
    uint64_t wheel_count; // of all
    tum_table parked_on;  // a set of ids: every body that a sleeping vehicle stands on, and maybe more

    // Within a step.
    TUM_ARRAY(tum_vehicle *) running;
    TUM_ARRAY(tum_wheel_ground) grounds; // the dynamic bodies that wheels are on
    tum_table ground_places;             // in `grounds`, by body index
} tum_vehicles;

void tum_vehicles_init(tum_vehicles *vehicles, tum_pair_store *pairs, const tum_pushes *pushes);

// NULL unless that body is a vehicle.
tum_vehicle *tum_find_vehicle(const tum_vehicles *vehicles, tum_id id);
// Call when a body has been made, or a command has changed it. If it is `placed`, its wheels start afresh.
void tum_update_vehicle(tum_vehicles *vehicles, uint32_t index, bool placed);
// Call when a body is removed.
void tum_forget_vehicle(tum_vehicles *vehicles, tum_id id);
// Call when a command changes or removes any body.
void tum_wake_vehicles_on(tum_vehicles *vehicles, tum_id ground);

// Once the narrow phase has made the graph: puts each vehicle in one island with what it stands on, so that they sleep
// together.
void tum_add_wheels_to_graph(tum_vehicles *vehicles, tum_constraint_graph *graph);

// For loading: exchanges a vehicle with the one at `place` in the list.
void tum_move_vehicle(tum_vehicles *vehicles, tum_id id, uint32_t place);
// For loading, too: notes what a sleeping vehicle stands on.
void tum_note_parked(tum_vehicles *vehicles, const tum_vehicle *vehicle);
// Whether all that a wheel remembers is finite and in range.
bool tum_is_wheel_sound(const tum_wheel_memory *memory);

tum_wheel_state tum_wheel_state_of(const tum_vehicles *vehicles, const tum_vehicle *vehicle, uint32_t wheel);
