// Prints what scales and fluids cost, in CPU time on one thread.
#include <stdio.h>
#include <time.h>

#include "core/world/world.h"
#include "tests/core/cooking/models.h"

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static tum_world *empty_world(void) {
    tum_world_config config = tum_default_world_config();
    return tum_world_create(&config);
}

// Gives up the definition's shape, unless `keeps_shape`.
static void add(tum_world *world, tum_body_def def, bool keeps_shape) {
    tum_error error;
    if (!def.shape || !tum_body_create(world, &def, &error)) abort();
    if (!keeps_shape) tum_shape_release(def.shape);
}

static tum_body_def body_of(tum_shape_def shape) {
    tum_body_def def = tum_default_body();
    def.shape = tum_shape_create(&shape, &(tum_error){0});
    return def;
}

// From the mesh's definition to the last body. One body has no scale; several are each stretched differently.
static double ms_to_create(const model *mesh, int bodies) {
    double least = INFINITY;
    for (int trial = 0; trial < 3; trial++) {
        tum_world *world = empty_world();
        double start = cpu_ms();
        tum_body_def def = body_of(model_def(mesh));
        for (int i = 0; i < bodies; i++) {
            if (bodies > 1) def.scale = (v3){1.1f + 0.1f * (float)i, 0.5f + 0.07f * (float)i, 2 - 0.05f * (float)i};
            def.position.x = 10 * i;
            add(world, def, i + 1 < bodies);
        }
        least = fmin(least, cpu_ms() - start);
        tum_world_destroy(world);
    }
    return least;
}

static void time_scales(const char *name, model mesh) {
    double one = ms_to_create(&mesh, 1);
    double twenty = ms_to_create(&mesh, 20);
    printf("%-10s %9u %9.1f %9.1f %7.2f\n", name, model_triangles(&mesh), one, twenty, twenty / one);
    model_free(&mesh);
}

static void time_floating(const char *name, tum_shape_def shape) {
    enum { SIDE = 20, BODIES = SIDE * SIDE, TICKS = 60 };
    tum_world *world = empty_world();
    tum_body_def def = body_of((tum_shape_def){.type = TUM_PLANE});
    def.motion = TUM_STATIC;
    def.sensor = true;
    def.has_fluid = true;
    def.fluid = TUM_DEFAULT_FLUID;
    add(world, def, false);
    def = body_of(shape);
    def.density = 400;
    def.rotation = tum_quat_from_rotation_vector((v3){0.3f, 0, 1});
    for (int i = 0; i < BODIES; i++) {
        int row = i / SIDE;
        def.position = (dv3){5 * (i % SIDE), 0, 5 * row};
        add(world, def, i + 1 < BODIES);
    }
    tum_world_step(world);
    double start = cpu_ms();
    for (int tick = 0; tick < TICKS; tick++) tum_world_step(world);
    printf("%-24s %9.2f\n", name, 1e3 * (cpu_ms() - start) / (BODIES * TICKS));
    tum_world_destroy(world);
}

int main(void) {
    model meshes[5] = {0};
    model_add_torus(&meshes[0], 1, 0.2, 24, 12);
    model_add_gear(&meshes[1], 16);
    model_add_knot(&meshes[2], 0.12, 400, 25);
    model_add_ball(&meshes[3], 1, (dv3){0, 0, 0}, 140, 0.3);
    model_add_torus(&meshes[4], 1, 0.2, 24, 12);
    printf("%-10s %9s %9s %9s %7s\n", "mesh", "triangles", "one ms", "twenty ms", "ratio");
    const char *const names[] = {"ring", "gear", "knot", "rock"};
    for (int i = 0; i < 4; i++) time_scales(names[i], meshes[i]);

    printf("\n%-24s %9s\n", "afloat and awake", "us a tick");
    time_floating("box", (tum_shape_def){.type = TUM_BOX, .size = {1, 1, 1}});
    time_floating("sphere", (tum_shape_def){.type = TUM_SPHERE, .radius = 0.5});
    time_floating("capsule", (tum_shape_def){.type = TUM_CAPSULE, .radius = 0.3, .height = 2});
    time_floating("ring of 576 triangles", model_def(&meshes[4]));
    model_free(&meshes[4]);
    return 0;
}
