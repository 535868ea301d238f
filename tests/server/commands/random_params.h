// Makes up a method's params from its schema, with numbers from the whole of each range.
#pragma once
#include "server/commands/call.h"

typedef struct {
    uint64_t seed;
    float wildness; // the chance that a number comes from anywhere in its range, and not from an everyday one
    float scale;    // m: of everyday sizes, places and speeds
    dv3 home;       // where everyday places are
    tum_world *world;
    tum_id last_joint;
    tum_writer *out;
    uint32_t prefab_bodies;  // while it writes a prefab's joints, which name those in place of the world's
    bool favours_mechanisms; // gears, servos and owners are common
} param_source;

// Some are refused, since keys are picked without regard to each other.
void put_random_params(param_source *source, const tum_method *method);
