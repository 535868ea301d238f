// From a joint's definition to its anchors and frames, and from those to where it is now.
#pragma once
#include "core/bodies/joint_store.h"

bool tum_check_joint_options(tum_joint_type type, const tum_joint_options *options, tum_error *error);
// Checks a definition, and fills in a joint from its bodies' present poses. `body_b` is TUM_NONE for the world.
bool tum_joint_from_def(const tum_body_store *bodies, const tum_joint_def *def, uint32_t body_a, uint32_t body_b,
                        tum_joint *joint, tum_error *error);

// A joint as it is now, in the world.
typedef struct {
    dv3 anchor[2];
    quat frame[2];
    float value; // its coordinate
} tum_joint_pose;

tum_joint_pose tum_joint_pose_of(const tum_body_store *bodies, const tum_joint *joint);

// Its coordinate as it is now. All is zero if it has none.
typedef struct {
    double value;
    float speed;
    v3 axis; // in the world: the speed is the bodies' relative spin or velocity along this
} tum_joint_motion;

tum_joint_motion tum_joint_motion_of(const tum_body_store *bodies, const tum_joint *joint);
// Whether anchors that should coincide, or lie along a slider's axis, are apart by more than rounding.
bool tum_joint_is_open(const tum_body_store *bodies, const tum_joint *joint);
// `angle` with the whole turns that put it within the joint's limits, or nearest to them. Of several, the one nearest
// to the joint's last value.
double tum_placed_angle(const tum_joint *joint, double angle);
