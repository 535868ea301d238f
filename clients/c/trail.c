#include "clients/c/trail.h"

#include <math.h>

typedef struct tum_trail_point point;

void tum_trail_add(tum_trail *trail, tum_client_pose pose, uint64_t tick, uint64_t still_until) {
    point next = {pose, tick, trail->will_jump};
    trail->will_jump = false;
    if (trail->added) {
        point last = trail->points[(trail->added - 1) % TUM_TRAIL_LENGTH];
        if (last.tick == tick) {
            next.jumped |= last.jumped;
            trail->added--;
        } else if (last.tick < still_until && still_until < tick) {
            trail->points[trail->added++ % TUM_TRAIL_LENGTH] = (point){last.pose, still_until, false};
        }
    }
    trail->points[trail->added++ % TUM_TRAIL_LENGTH] = next;
}

// Straight in position, and at a steady rate the short way round in rotation (Shoemake, 1985).
static tum_client_pose blend(const tum_client_pose *from, const tum_client_pose *to, double share) {
    tum_client_pose pose;
    for (int i = 0; i < 3; i++) pose.position[i] = from->position[i] + share * (to->position[i] - from->position[i]);
    double cosine = 0;
    for (int i = 0; i < 4; i++) cosine += (double)from->rotation[i] * to->rotation[i];
    double angle = acos(fmin(fabs(cosine), 1)), before = 1 - share, after = share;
    if (angle > 1e-4) before = sin(before * angle) / sin(angle), after = sin(after * angle) / sin(angle);
    for (int i = 0; i < 4; i++)
        pose.rotation[i] = (float)(before * from->rotation[i] + copysign(after, cosine) * to->rotation[i]);
    return pose;
}

tum_client_pose tum_trail_pose_at(const tum_trail *trail, double tick) {
    const point *later = &trail->points[(trail->added - 1) % TUM_TRAIL_LENGTH];
    for (uint64_t back = 2; back <= trail->added && back <= TUM_TRAIL_LENGTH && tick < (double)later->tick; back++) {
        const point *earlier = &trail->points[(trail->added - back) % TUM_TRAIL_LENGTH];
        if (tick > (double)earlier->tick) {
            double share = (tick - (double)earlier->tick) / (double)(later->tick - earlier->tick);
            return later->jumped ? earlier->pose : blend(&earlier->pose, &later->pose, share);
        }
        later = earlier;
    }
    return later->pose;
}
