// A robot's URDF as a scene: a body for each link that has mass, and the joints between them.
#pragma once
#include "server/convert/draft.h"
#include "server/convert/packages.h"

typedef struct {
    bool has_fixed_base;
    bool keeps_frames; // a link that is fixed to another and has no mass gets a body all the same
    bool uses_hulls;
    bool has_no_self_collision;
    tum_packages packages;
} tum_robot_options;

// A refusal leaves naming the file to the caller.
bool tum_draft_robot(tum_draft *draft, const char *path, const tum_robot_options *options);
