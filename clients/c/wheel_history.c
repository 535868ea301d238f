#include "clients/c/wheel_history.h"

#include "clients/c/rotations.h"

// The units of a snapshot's `wheels`: see docs/snapshots.md.
enum { COMPRESSION, ANGLE, ROLL };
static const double COMPRESSION_STEPS = 126;
static const double RAD_PER_ANGLE_STEP = 0.001;
static const double RAD_PER_ROLL_STEP = 2 * M_PI / 256;
static const double ROLL_PERIOD = 65536;

void tum_wheel_history_add(tum_wheel_history *history, const double state[3], uint64_t tick, uint64_t still_until) {
    history->roll += remainder(state[ROLL] - history->roll, ROLL_PERIOD);
    tum_client_pose numbers = {.position = {state[COMPRESSION], state[ANGLE], history->roll}, .rotation = {0, 0, 0, 1}};
    tum_pose_history_add(&history->states, numbers, tick, still_until);
}

tum_client_pose tum_wheel_history_at(const tum_wheel_history *history, const tum_data *outline,
                                     const tum_client_pose *chassis, double tick) {
    tum_client_pose numbers = tum_pose_history_at(&history->states, tick);
    const double *state = numbers.position;
    double rest[3] = {0};
    tum_data_row(tum_data_get(outline, "position"), 0, 3, rest);
    double rise = tum_data_number(tum_data_get(outline, "travel")) * (state[COMPRESSION] / COMPRESSION_STEPS - 0.5);

    // A vector v is rotated as q v q*.
    const float *q = chassis->rotation;
    float offset[4] = {(float)rest[0], (float)(rest[1] + rise), (float)rest[2], 0};
    tum_client_multiply(q, offset, offset);
    tum_client_multiply(offset, (const float[]){-q[0], -q[1], -q[2], q[3]}, offset);

    tum_client_pose pose = {.rotation = {0, 0, 0, 1}};
    for (int i = 0; i < 3; i++) pose.position[i] = chassis->position[i] + offset[i];
    tum_client_turn(pose.rotation, (const double[]){-1, 0, 0}, state[ROLL] * RAD_PER_ROLL_STEP);
    tum_client_turn(pose.rotation, (const double[]){0, 1, 0}, state[ANGLE] * RAD_PER_ANGLE_STEP);
    tum_client_multiply(q, pose.rotation, pose.rotation);
    return pose;
}
