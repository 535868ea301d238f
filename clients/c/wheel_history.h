// A wheel's recent states, and its pose between them.
#pragma once
#include "clients/c/pose_history.h"

// Zero it to start.
typedef struct {
    tum_pose_history states; // its three numbers go as a position, which is interpolated linearly
    double roll;             // with no wrapping
} tum_wheel_history;

// `state` is as in a snapshot's `wheels`. The ticks are as for tum_pose_history_add.
void tum_wheel_history_add(tum_wheel_history *history, const double state[3], uint64_t tick, uint64_t still_until);
// In the world. `outline` is its item in the entry's `wheels`.
tum_client_pose tum_wheel_history_at(const tum_wheel_history *history, const tum_data *outline,
                                     const tum_client_pose *chassis, double tick);
