// How callers describe `joint.drive`. Fields are named and measured as in the manual.
#pragma once
#include "core/bodies/definitions.h"

typedef struct {
    const tum_id *joints;
    uint32_t count;
    const float *effort, *speed, *target; // each has one for each joint, or is NULL
    uint64_t sender;                      // these four are as in tum_push
    bool capped;
    uint64_t at_tick;
    uint32_t ticks; // how long an effort lasts. A speed and a target last as those of a tum_joint_order do.
} tum_joint_command;
