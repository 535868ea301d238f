// A body's recent poses, and the poses between them.
#pragma once
#include <tumble/client.h>

enum { TUM_TRAIL_LENGTH = 16 };

// Zero is an empty one.
typedef struct {
    struct tum_trail_point {
        tum_client_pose pose;
        uint64_t tick;
        bool jumped; // from the point before
    } points[TUM_TRAIL_LENGTH];
    uint64_t added;
    bool will_jump; // to the next pose added
} tum_trail;

// Ticks never go down. The body was where it had been until `still_until`, the tick of the snapshot before.
void tum_trail_add(tum_trail *trail, tum_client_pose pose, uint64_t tick, uint64_t still_until);
// The trail must not be empty.
tum_client_pose tum_trail_pose_at(const tum_trail *trail, double tick);
