// What replication alone costs for each snapshot, with no sockets: 500 clients, each following about 200 of BODIES.
//
//     areas_bench BODIES
#include <stdio.h>
#include <time.h>

#include "tests/server/replication/rig.h"

enum { CLIENTS = 500, SEEN = 200, SPACING_M = 4, SETTLING_TICKS = 30, FRAMES = 100, TICKS_PER_FRAME = 3 };

static double thread_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static float within(float most) { return most * (float)(2 * drand48() - 1); }

// In an order that has nothing to do with where they are.
static void scatter(rig *test, uint32_t count) {
    double half = SPACING_M * sqrt(count) / 2;
    for (uint32_t i = 0; i < count; i++) {
        tum_body_def def =
            ghost(test, (dv3){half * within(1), within(2), half * within(1)}, (v3){within(0.5f), 0, within(0.5f)});
        def.angular_velocity = (v3){within(1), within(1), within(1)};
        add_body(test, def);
    }
}

// Returns the seconds that replication took.
static double run(rig *test, uint32_t ticks) {
    double seconds = 0;
    for (uint32_t tick = 0; tick < ticks; tick++) {
        tum_world_step(test->world);
        double start = thread_seconds();
        tum_replicator_stepped(test->replicator);
        tum_replicator_publish(test->replicator, test->now_ns, false);
        seconds += thread_seconds() - start;
        for (uint32_t i = 0; i < CLIENTS; i++) test->clients.items[i]->inbox.size = 0;
    }
    return seconds;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **arguments) {
    uint32_t bodies = count == 2 ? (uint32_t)strtoul(arguments[1], NULL, 10) : 0;
    if (bodies < CLIENTS) {
        fputs("usage: areas_bench BODIES, at least 500\n", stderr);
        return 2;
    }
    rig *test = rig_create(0);
    scatter(test, bodies);
    // Areas near the square's edge are partly empty, and a body leaves a little farther out than it enters.
    double radius = SPACING_M * sqrt((double)SEEN / TUM_PI);
    radius /= 1.02 * sqrt(1 - 8 * radius / (3 * TUM_PI * SPACING_M * sqrt(bodies)));
    for (tum_id id = 1; id <= CLIENTS; id++)
        subscribe(test, (subscribe_options){.packed = true, .follow = id, .radius = radius});
    run(test, SETTLING_TICKS);
    double times[FRAMES];
    for (uint32_t i = 0; i < FRAMES; i++) times[i] = 1e6 * run(test, TICKS_PER_FRAME) / CLIENTS;
    qsort(times, FRAMES, sizeof *times, compare_times);
    printf("%u bodies: %.1f us for a snapshot at the median, %.1f at best\n", bodies, times[FRAMES / 2], times[0]);
    rig_destroy(test);
    return 0;
}
