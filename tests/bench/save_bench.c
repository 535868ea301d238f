// How long saving and hashing hold a world of 200,000 bodies, in the calling thread's CPU time.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tests/core/world/scenery.h"

enum { BODIES = 200000, REPEATS = 5 };

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

// A square grid of copies of `def`, `layers` deep, that stands on y = 0.
static void fill(tum_world *world, tum_body_def def, int layers, double spacing) {
    int side = (int)ceil(sqrt((double)BODIES / layers));
    for (int i = 0; i < BODIES; i++) {
        int column = i / layers;
        int row = column / side;
        def.position = (dv3){spacing * (column % side), 0.5 + i % layers, spacing * row};
        tum_body_create(world, &def, &(tum_error){0});
    }
    tum_shape_release(def.shape);
}

static void measure(const char *name, tum_body_def def, int layers, double spacing, bool on_ground) {
    tum_world *world = on_ground ? restless_earth() : space();
    if (on_ground) add(world, fixed(at(box(4000, 2, 4000), 0, -1, 0)));
    fill(world, def, layers, spacing);
    run(world, 2);
    double save_ms = INFINITY;
    double hash_ms = INFINITY;
    size_t size = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = cpu_ms();
        void *state = tum_world_save(world, &size);
        save_ms = fmin(save_ms, cpu_ms() - start);
        free(state);
        start = cpu_ms();
        tum_world_hash(world);
        hash_ms = fmin(hash_ms, cpu_ms() - start);
    }
    printf("%-28s %7u contacts %6.1f MB  save %6.1f ms  hash %6.1f ms\n", name, tum_world_statistics(world).contacts,
           1e-6 * (double)size, save_ms, hash_ms);
    tum_world_destroy(world);
}

int main(void) {
    measure("static boxes", fixed(box(1, 1, 1)), 1, 2, false);
    measure("drifting boxes", moving(box(1, 1, 1), (v3){1, 0, 0}, (v3){0, 1, 0}), 1, 4, false);
    measure("boxes on the ground", box(1, 1, 1), 1, 2, true);
    measure("stacks of five", box(1, 1, 1), 5, 2, true);
    measure("balls that touch all round", ball(0.5), 4, 1, true);
    return 0;
}
