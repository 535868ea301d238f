#include "clients/c/pose_history.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "clients/c/rotations.h"

// An age of 0 is the newest.
static const tum_pose_sample *sample_at(const tum_pose_history *history, uint64_t age) {
    assert(age < history->added && age < TUM_POSE_HISTORY_LENGTH);
    return &history->samples[(history->added - 1 - age) % TUM_POSE_HISTORY_LENGTH];
}

static void push(tum_pose_history *history, tum_pose_sample sample) {
    history->samples[history->added++ % TUM_POSE_HISTORY_LENGTH] = sample;
}

void tum_pose_history_add(tum_pose_history *history, tum_client_pose pose, uint64_t tick, uint64_t still_until) {
    tum_pose_sample next = {.pose = pose, .tick = tick, .teleported = history->teleport_pending};
    history->teleport_pending = false;
    memcpy(next.turn, history->pending_turn, sizeof next.turn);
    memset(history->pending_turn, 0, sizeof history->pending_turn);

    if (history->added) {
        tum_pose_sample last = *sample_at(history, 0);
        assert(last.tick <= tick);
        if (last.tick == tick) {
            // A second pose in one tick replaces the first.
            next.teleported |= last.teleported;
            history->added--;
        } else if (last.tick < still_until && still_until < tick) {
            push(history, (tum_pose_sample){.pose = last.pose, .tick = still_until});
        }
    }
    push(history, next);
}

// Linear in position, and slerp the short way round in rotation (Shoemake, 1985). With cos(a) = |q0 . q1|:
//
//     q = (sin((1 - t) a) q0 + sin(t a) sign(q0 . q1) q1) / sin(a)
static tum_client_pose interpolate(const tum_client_pose *from, const tum_client_pose *to, double t) {
    tum_client_pose pose;
    for (int i = 0; i < 3; i++) pose.position[i] = from->position[i] + t * (to->position[i] - from->position[i]);

    double cosine = 0;
    for (int i = 0; i < 4; i++) cosine += (double)from->rotation[i] * to->rotation[i];
    double angle = acos(fmin(fabs(cosine), 1));

    // At a tiny angle the weights are linear, and sin(a) is too small to divide by.
    double from_weight = 1 - t;
    double to_weight = t;
    if (angle > 1e-4) {
        from_weight = sin(from_weight * angle) / sin(angle);
        to_weight = sin(to_weight * angle) / sin(angle);
    }
    for (int i = 0; i < 4; i++)
        pose.rotation[i] = (float)(from_weight * from->rotation[i] + copysign(to_weight, cosine) * to->rotation[i]);
    return pose;
}

static bool spins_fast(const tum_pose_sample *sample) {
    return sample->turn[0] != 0 || sample->turn[1] != 0 || sample->turn[2] != 0;
}

// A body that spins fast has each end carried to the moment first. They are then near, so the short way is right.
static tum_client_pose pose_between(const tum_pose_sample *earlier, const tum_pose_sample *later, double tick) {
    tum_client_pose from = earlier->pose;
    tum_client_pose to = later->pose;
    if (spins_fast(later)) {
        const float *first = spins_fast(earlier) ? earlier->turn : later->turn;
        double mean[3];
        for (int i = 0; i < 3; i++) mean[i] = ((double)first[i] + later->turn[i]) / 2;
        tum_client_turn(from.rotation, mean, tick - (double)earlier->tick);
        tum_client_turn(to.rotation, mean, tick - (double)later->tick);
    }
    return interpolate(&from, &to, (tick - (double)earlier->tick) / (double)(later->tick - earlier->tick));
}

tum_client_pose tum_pose_history_at(const tum_pose_history *history, double tick) {
    uint64_t count = history->added < TUM_POSE_HISTORY_LENGTH ? history->added : TUM_POSE_HISTORY_LENGTH;
    const tum_pose_sample *later = sample_at(history, 0);
    for (uint64_t age = 1; age < count && tick < (double)later->tick; age++) {
        const tum_pose_sample *earlier = sample_at(history, age);
        if (tick > (double)earlier->tick) {
            if (later->teleported) return earlier->pose;
            return pose_between(earlier, later, tick);
        }
        later = earlier;
    }
    return later->pose;
}
