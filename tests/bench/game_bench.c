// How the costs of a ray, of mutual gravity and of characters grow with the world, in one thread's CPU time.
#include <stdio.h>
#include <time.h>

#include "tests/core/world/scenery.h"

enum { RAYS = 50000, REPEATS = 5 };

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// One body to each 27 m^3 of a cube, whose half width it gives.
static float scatter(tum_world *world, tum_body_def def, int count, uint64_t *seed) {
    float half = 1.5f * cbrtf((float)count);
    for (int i = 0; i < count; i++) {
        def.position = dv3_from(random_vector(seed, half));
        def.rotation = random_rotation(seed);
        tum_body_create(world, &def, &(tum_error){0});
    }
    tum_shape_release(def.shape);
    return half;
}

static double best_tick_ms(tum_world *world) {
    double best = INFINITY;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = cpu_seconds();
        run(world, 1);
        best = fmin(best, cpu_seconds() - start);
    }
    tum_world_destroy(world);
    return 1e3 * best;
}

static void time_rays(int count) {
    static tum_ray rays[RAYS];
    static tum_hit hits[RAYS];
    uint64_t seed = 1;
    tum_world *world = space();
    float half = scatter(world, fixed(box(1.5, 1.5, 1.5)), count, &seed);
    for (int i = 0; i < RAYS; i++) {
        dv3 origin = dv3_from(random_vector(&seed, half));
        rays[i] = (tum_ray){origin, random_vector(&seed, 1), 1000};
    }
    double best = INFINITY;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = cpu_seconds();
        tum_world_cast_rays(world, &(tum_query_filter){.mask = UINT32_MAX}, rays, RAYS, hits, &(tum_error){0});
        best = fmin(best, cpu_seconds() - start);
    }
    int found = 0;
    for (int i = 0; i < RAYS; i++) found += hits[i].body != 0;
    printf("rays        %6d bodies  %7.3f us a ray, %d%% hit\n", count, 1e6 * best / RAYS, 100 * found / RAYS);
    tum_world_destroy(world);
}

static void time_gravity(int count) {
    uint64_t seed = 1;
    tum_world *world = space();
    tum_body_def def = ball(0.1);
    def.mask = 0;
    CONFIGURE(world, mutual_gravity, 0.01);
    scatter(world, def, count, &seed);
    double ms = best_tick_ms(world);
    printf("gravity     %6d bodies  %7.2f ms a tick, %.0f ns for each n log2 n\n", count, ms,
           1e6 * ms / (count * log2(count)));
}

static void time_characters(int side) {
    uint64_t seed = 1;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    for (int x = 0; x < side; x++)
        for (int z = 0; z < side; z++) {
            tum_id id = add(world, person(2 * x - side, 0, 2 * z - side));
            push(world, (tum_push){.type = TUM_PUSH_WALK, .body = id, .linear = random_vector(&seed, 3)});
        }
    run(world, 60);
    printf("characters  %6d bodies  %7.2f ms a tick\n", side * side, best_tick_ms(world));
}

int main(void) {
    const int counts[] = {10000, 30000, 100000};
    for (int i = 0; i < 3; i++) time_rays(counts[i]);
    for (int i = 0; i < 3; i++) time_gravity(counts[i]);
    time_characters(10);
    time_characters(32);
    return 0;
}
