// Joints between bodies. `index` is into `sim->joints`; solver/joint_lanes.c solves them.
#pragma once
#include "core/dynamics/sim.h"

bool tum_check_joint_options(tum_joint_type type, const tum_joint_options *options, tum_error *error);
// Works out anchors and frames from the bodies' present poses. `body_b` is TUM_NONE for the world.
bool tum_design_joint(const tum_sim *sim, const tum_joint_def *def, uint32_t body_a, uint32_t body_b, tum_joint *joint,
                      tum_error *error);

// Links a joint to its bodies, and disturbs nothing.
uint32_t tum_link_joint(tum_sim *sim, const tum_joint *joint);
// Call after a new joint is linked: wakes its bodies, and lets them collide or not.
void tum_announce_joint(tum_sim *sim, uint32_t index);
void tum_set_joint_options(tum_sim *sim, uint32_t index, const tum_joint_options *options);
void tum_remove_joint(tum_sim *sim, uint32_t index);
// Call when its options or either body's traits change.
void tum_refresh_joint(tum_sim *sim, uint32_t index);
// Forgets its load.
void tum_relieve_joint(tum_joint *joint);

// A joint as it is now, in the world.
typedef struct {
    dv3 anchor[2];
    quat frame[2];
    float value;
} tum_joint_pose;
tum_joint_pose tum_joint_pose_of(const tum_sim *sim, const tum_joint *joint);

// Adds the joints of awake bodies to the step's graph.
void tum_link_joints(tum_sim *sim);
// After solving: lists in `sim->broken` the joints that bore more than they can.
void tum_find_broken_joints(tum_sim *sim);
