// A body's interpolation buffer: its recent poses, and the poses between them.
#pragma once
#include <tumble/client.h>

enum { TUM_POSE_HISTORY_LENGTH = 16 };

typedef struct {
    tum_client_pose pose;
    uint64_t tick;
    float turn[3];   // the rotation vector of one tick, if it spins too fast for slerp; otherwise zero
    bool teleported; // from the sample before, so nothing is interpolated between them
} tum_pose_sample;

// Zero it to start.
typedef struct {
    tum_pose_sample samples[TUM_POSE_HISTORY_LENGTH]; // a ring, in order of tick
    uint64_t added;                                   // samples so far, including those overwritten
    bool teleport_pending;                            // the next pose added is a teleport
    float pending_turn[3];                            // likewise: its `turn`
} tum_pose_history;

// Ticks never go down. Snapshots leave out a body that hasn't moved, so it is taken to have kept its last pose until
// `still_until`, the tick of the snapshot before this one.
void tum_pose_history_add(tum_pose_history *history, tum_client_pose pose, uint64_t tick, uint64_t still_until);
// The history must not be empty. Beyond either end, this gives the nearest sample.
tum_client_pose tum_pose_history_at(const tum_pose_history *history, double tick);
