// What is drawn with a body, beside its shape: its wheels and its joints. A change to either is a TUM_CHANGE_ENTRY.
#pragma once
#include "core/base/memory.h"
#include "core/world/world.h"

// NULL unless it is a vehicle.
const tum_vehicle_def *tum_body_vehicle(const tum_world *world, tum_id id);
// The id of each vehicle in turn, in no order, and then 0.
tum_id tum_world_vehicle_at(const tum_world *world, uint32_t place);

// The part of a joint that never changes.
typedef struct {
    tum_id id, b; // b is 0 for the world
    tum_joint_type type;
    dv3 anchor[2]; // in each body's own frame, or the world's
    v3 axis;       // in a's frame
} tum_joint_outline;
typedef TUM_ARRAY(tum_joint_outline) tum_joint_outlines;

// Counts the joints whose `a` is this body, and appends them to `outlines` unless that is NULL.
uint32_t tum_body_outline_joints(const tum_world *world, tum_id id, tum_joint_outlines *outlines);
