// Vehicles as scenes and the wire spell them.
#pragma once
#include "server/commands/values.h"

// A body's `vehicle`, and an item of the `wheels` that body.info gives.
extern const tum_schema tum_vehicle_schema, tum_wheel_state_schema;

bool tum_read_vehicle(const msgpack_object *definition, const tum_path *path, tum_vehicle_def *vehicle,
                      tum_fault *fault);
// The keys `vehicle` and `wheels` of a body that is one.
void tum_put_vehicle(tum_open_map map, const tum_world *world, tum_id id, const tum_vehicle_def *vehicle, double mass);
