// How a step's cost follows the size of the world, on two threads.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "core/bodies/shard.h"
#include "tests/core/world/stage.h"

static tum_pool *pool;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static tum_world *world_with(bool gravity, bool sleep) {
    tum_world_config config = tum_default_world_config();
    config.pool = pool;
    tum_world *world = tum_world_create(&config);
    tum_settings settings = *tum_world_settings(world);
    settings.sleep = sleep;
    if (!gravity) settings.gravity = v3_splat(0);
    tum_world_configure(world, &settings, &(tum_error){0});
    return world;
}

static double mean_step_ms(tum_world *world, int ticks) {
    double start = now_ms();
    run(world, ticks);
    return (now_ms() - start) / ticks;
}

// One shape serves them all, as a scene's named shapes do.
static void add_like(tum_world *world, tum_body_def def) {
    tum_shape_retain(def.shape);
    add(world, def);
}

static tum_world *drifters(int count, uint32_t mask) {
    uint64_t seed = 1;
    tum_world *world = world_with(false, false);
    tum_body_def kinds[] = {box(0.8, 0.6, 1), ball(0.45), capsule(0.25, 1.2)};
    int side = (int)cbrt(count) + 1;
    for (int i = 0; i < count; i++) {
        int x = i % side, y = i / side % side, z = i / side / side;
        v3 off = random_vector(&seed, 2), velocity = random_vector(&seed, 3);
        tum_body_def def = at(kinds[mask ? i % 3 : 0], 6 * x + off.x, 6 * y + off.y, 6 * z + off.z);
        def.mask = mask;
        def.restitution = 0.5f;
        add_like(world, moving(def, velocity, random_vector(&seed, 3)));
    }
    for (int i = 0; i < 3; i++) tum_shape_release(kinds[i].shape);
    return world;
}

static void add_pyramids(tum_world *world, int count) {
    tum_body_def cube = box(1, 1, 1);
    add(world, fixed(at(box(4000, 2, 4000), 0, -1, 0)));
    for (int i = 0; i < count; i++)
        for (int row = 0; row < 10; row++)
            for (int k = 0; k < 10 - row; k++)
                add_like(world, at(cube, 12 * (i & 31) + row / 2.0 + k, row + 0.5, 12 * (i >> 5)));
    tum_shape_release(cube.shape);
}

enum { FREE_BODIES = 1000000, SHARDS = FREE_BODIES / TUM_SHARD_SLOTS };
enum { SHARD_VECTORS = TUM_SHARD_BUNDLES * sizeof(tum_motion_lanes) / sizeof(wf) };

static void touch_shard(void *context, uint32_t shard, uint32_t worker) {
    (void)worker;
    wf *vectors = (wf *)context + (size_t)shard * SHARD_VECTORS;
    for (int i = 0; i < SHARD_VECTORS; i++) vectors[i] += 1;
}

static void free_bodies(void) {
    tum_world *world = drifters(FREE_BODIES, 0);
    wf *state = tum_alloc_aligned((size_t)SHARDS * SHARD_VECTORS * sizeof(wf));
    double step_ms = INFINITY, pass_ms = INFINITY;
    for (int round = 0; round < 20; round++) {
        step_ms = fmin(step_ms, mean_step_ms(world, 1));
        double start = now_ms();
        tum_parallel_for(pool, SHARDS, touch_shard, state);
        pass_ms = fmin(pass_ms, now_ms() - start);
    }
    printf("1,000,000 free bodies: %.2f ms, x%.2f one pass over their state (%.2f ms)\n", step_ms, step_ms / pass_ms,
           pass_ms);
    free(state);
    tum_world_destroy(world);
}

static void ten_times_the_size(void) {
    double drifting_ms[2], stacked_ms[2], first_ms = 0;
    for (int large = 0; large < 2; large++) {
        tum_world *world = drifters(large ? 1000000 : 100000, UINT32_MAX);
        double ms = mean_step_ms(world, 1);
        if (!large) first_ms = ms;
        drifting_ms[large] = mean_step_ms(world, 90);
        tum_world_destroy(world);
        world = world_with(true, false);
        add_pyramids(world, large ? 1960 : 196);
        run(world, 10);
        stacked_ms[large] = mean_step_ms(world, 30);
        tum_world_destroy(world);
    }
    printf("cost per body at ten times the size: drifting x%.2f, stacked x%.2f\n", drifting_ms[1] / drifting_ms[0] / 10,
           stacked_ms[1] / stacked_ms[0] / 10);
    printf("first step after creating 100,000 bodies: %.1f ms, x%.1f the steady one\n", first_ms,
           first_ms / drifting_ms[0]);
}

static tum_world *stirred_cubes(int sleepers) {
    tum_world *world = world_with(true, true);
    tum_body_def cube = box(0.8, 0.8, 0.8),
                 paddle = moving(at(box(32, 2, 0.6), 0, 1, 0), v3_splat(0), (v3){0, 0.4f, 0});
    add(world, fixed(at(box(4000, 2, 4000), 0, -1, 0)));
    for (int i = 0; i < sleepers; i++)
        add_like(world, at(i % 2 ? cube : fixed(cube), 60 + 2 * (i & 511), 0.4, 2 * (i >> 9) - 400));
    run(world, 60);
    paddle.motion = TUM_KINEMATIC;
    add(world, paddle);
    for (int i = 0; i < 1000; i++) {
        int x = i % 10, y = i / 100, z = i / 10 % 10;
        add_like(world, at(cube, 1.5 * x - 6.75, 3 + 1.5 * y, 1.5 * z - 6.75));
    }
    tum_shape_release(cube.shape);
    run(world, 60);
    return world;
}

static void beside_sleepers(void) {
    tum_world *worlds[2] = {stirred_cubes(0), stirred_cubes(200000)};
    double ms[2] = {0, 0};
    for (int round = 0; round < 20; round++) ms[round % 2] += mean_step_ms(worlds[round % 2], 20) / 10;
    printf("1,000 awake beside 200,000 sleeping and static: %.2f ms, x%.2f the 1,000 alone\n", ms[1], ms[1] / ms[0]);
    for (int i = 0; i < 2; i++) tum_world_destroy(worlds[i]);
}

static void waking_a_pile(void) {
    tum_world *world = world_with(true, true);
    tum_body_def cube = box(1, 1, 1);
    add_ground(world, 0.6f);
    for (int i = 0; i < 10000; i++) {
        int x = i % 50, y = i / 2500, z = i / 50 % 50;
        add_like(world, at(cube, 1.05 * x + 0.3 * (y % 2), y + 0.5, 1.05 * z + 0.3 * (y % 2)));
    }
    tum_shape_release(cube.shape);
    for (int tick = 0; tick < 600 && tum_world_statistics(world).awake; tick++) run(world, 1);
    uint32_t before = tum_world_statistics(world).awake;
    push(world, (tum_push){.body = 10001, .linear = {1, 0, 0}});
    double first_ms = mean_step_ms(world, 1), steady_ms = mean_step_ms(world, 20);
    printf("first step after waking %u bodies: %.1f ms, x%.1f the steady one\n",
           tum_world_statistics(world).awake - before, first_ms, first_ms / steady_ms);
    tum_world_destroy(world);
}

int main(void) {
    pool = tum_pool_create(1);
    free_bodies();
    ten_times_the_size();
    beside_sleepers();
    waking_a_pile();
    tum_pool_destroy(pool);
    return 0;
}
