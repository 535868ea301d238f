// Prints the time and memory that cooking takes, as meshes grow. Each runs in a process of its own, for a true peak.
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/core/cooking/models.h"

enum { RING, KNOT, ROCK, CUP, TERRAIN };
static const char *const NAMES[] = {"ring", "knot", "rock", "cup", "terrain"};

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double peak_megabytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

static model make_model(int kind, uint32_t triangles) {
    model m = {0};
    uint32_t side = (uint32_t)sqrt(triangles / 2.0);
    switch (kind) {
    case RING: model_add_torus(&m, 1, 0.2, 2 * side, side / 2); break;
    case KNOT: model_add_knot(&m, 0.12, 4 * side, side / 4); break;
    case ROCK: model_add_ball(&m, 1, (dv3){0, 0, 0}, (uint32_t)sqrt(triangles), 0.3); break;
    case CUP: model_add_cup(&m, 0.1, triangles / 12); break;
    default: model_add_terrain(&m, side, 2);
    }
    return m;
}

static bool cook(int kind, uint32_t triangles) {
    model m = make_model(kind, triangles);
    tum_shape_def def = model_def(&m);
    tum_error error = {0};
    double megabytes = peak_megabytes(), start = cpu_seconds();
    tum_shape *shape = tum_shape_create(&def, &error);
    double created = cpu_seconds();
    bool cooked = shape && (kind == TERRAIN || tum_shape_make_solid(shape, &error));
    printf("%-8s %9u %9.3f %9.3f %8.1f %7u %s\n", NAMES[kind], def.triangle_count, created - start,
           cpu_seconds() - created, peak_megabytes() - megabytes, cooked && shape->solid ? shape->solid->count : 0,
           error.message);
    tum_shape_release(shape);
    model_free(&m);
    return cooked;
}

int main(void) {
    static const uint32_t SIZES[2][3] = {{20000, 63000, 200000}, {200000, 1000000, 5010000}};
    printf("%-8s %9s %9s %9s %8s %7s\n", "mesh", "triangles", "define s", "dynamic s", "peak MB", "pieces");
    for (int i = 0; i < 3 * (TERRAIN + 1); i++) {
        (void)fflush(stdout);
        pid_t child = fork();
        if (!child) return !cook(i / 3, SIZES[i / 3 == TERRAIN][i % 3]);
        int status;
        if (waitpid(child, &status, 0) < 0 || status) return 1;
    }
    return 0;
}
