// 500 cars driving on a bumpy mesh, against 500 plain boxes of the same size sliding on it, in one thread's CPU time.
#include <stdio.h>
#include <time.h>

#include "tests/core/world/cars.h"

enum { COLUMNS = 25, ROWS = 20, SIDE = 301, WARM_TICKS = 60, TICKS = 120, REPEATS = 3 };
static const float SPEED_M_PER_S = 10;

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Of cells a metre wide.
static tum_body_def rolling_ground(double bump_height) {
    static dv3 points[SIDE * SIDE];
    static uint32_t triangles[6 * SIDE * SIDE];
    uint32_t count = 0;
    for (uint32_t z = 0; z < SIDE; z++)
        for (uint32_t x = 0; x < SIDE; x++) {
            uint32_t i = z * SIDE + x;
            points[i] = (dv3){x - SIDE / 2.0, bump_height * sin(0.21 * x) * sin(0.17 * z), z - SIDE / 2.0};
            const uint32_t cell[] = {i, i + SIDE, i + 1, i + 1, i + SIDE, i + SIDE + 1};
            for (int k = 0; k < 6 && x + 1 < SIDE && z + 1 < SIDE; k++) triangles[count++] = cell[k];
        }
    return fixed(shaped((tum_shape_def){.type = TUM_MESH,
                                        .points = points,
                                        .point_count = SIDE * SIDE,
                                        .triangles = triangles,
                                        .triangle_count = count / 3}));
}

// The boxes have no friction, so that they keep going as the cars do.
static double tick_ms(tum_body_def ground, double bump_height, bool has_wheels) {
    tum_world *world = earth();
    tum_shape_retain(ground.shape);
    add(world, ground);
    tum_vehicle_def wheels = car_wheels(1);
    wheels.max_speed = SPEED_M_PER_S;
    tum_id id = 0;
    for (int x = 0; x < COLUMNS; x++)
        for (int z = 0; z < ROWS; z++) {
            tum_body_def def =
                at(car(has_wheels ? &wheels : NULL, 1), 10 * x - 120, CAR_HEIGHT + bump_height, 10 * z - 80);
            def.friction = 0;
            id = add(world, moving(def, (v3){0, 0, -SPEED_M_PER_S}, v3_splat(0)));
            if (has_wheels) drive(world, id, (tum_controls){.throttle = 1, .steer = 0.05f});
        }
    run(world, WARM_TICKS);
    double start = cpu_seconds();
    run(world, TICKS);
    double ms = 1e3 * (cpu_seconds() - start) / TICKS;
    assert_near(v3_length(state_of(world, id).velocity), SPEED_M_PER_S, 2);
    tum_world_destroy(world);
    return ms;
}

int main(void) {
    const double bump_heights[] = {0, 0.3};
    for (int i = 0; i < 2; i++) {
        tum_body_def ground = rolling_ground(bump_heights[i]);
        double cars = INFINITY;
        double boxes = INFINITY;
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            cars = fmin(cars, tick_ms(ground, bump_heights[i], true));
            boxes = fmin(boxes, tick_ms(ground, bump_heights[i], false));
        }
        printf("bumps of %.1f m: %d cars %.2f ms a tick, as many boxes %.2f ms: %.2f times\n", bump_heights[i],
               COLUMNS * ROWS, cars, boxes, cars / boxes);
        tum_shape_release(ground.shape);
    }
    return 0;
}
