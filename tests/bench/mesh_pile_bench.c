// Drops 200 concave meshes of about 1,000 triangles into a bin, then the same bodies as single hulls, on one thread.
// Fails unless the meshes sleep, none is sunk into another, and a step costs at most 10 times the hulls'.
//
// Usage: mesh_pile_bench [mixed|ring|knot|gear|cup|rock|bowl] [SEED]
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "core/cooking/solid_mesh.h"
#include "core/world/world.h"
#include "tests/core/cooking/models.h"
#include "tests/testing.h"

enum { RING, KNOT, GEAR, CUP, ROCK, BOWL, KINDS, BODIES = 200, WALLS = 5, TIMED_TICKS = 300, MAX_TICKS = 3600 };
static const char *const NAMES[] = {"ring", "knot", "gear", "cup", "rock", "bowl", "mixed"};
static const double SCALE = 0.5, MOST_SUNK = 0.02; // each model is then about 1 m across

typedef struct {
    double step_ms, sunk;
    uint32_t ticks, awake, escaped;
} outcome;

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static tum_shape *make_shape(int kind, tum_shape_type type) {
    model m = {0};
    switch (kind) {
    case RING: model_add_torus(&m, 0.85, 0.2, 40, 13); break;
    case KNOT: model_add_knot(&m, 0.12, 64, 8); break;
    case GEAR: model_add_gear(&m, 16); break;
    case CUP: model_add_cup(&m, 0.1, 120); break;
    case ROCK: model_add_ball(&m, 1, (dv3){0, 0, 0}, 32, 0.3); break;
    default: model_add_bowl(&m, 1, 0.1, 32);
    }
    tum_shape_def def = model_def(&m);
    def.type = type;
    def.scale = (dv3){SCALE, SCALE, SCALE};
    tum_shape *shape = tum_shape_create(&def, &(tum_error){0});
    model_free(&m);
    return shape;
}

static void add_body(tum_world *world, const tum_body_def *def) {
    tum_error error;
    if (tum_body_create(world, def, &error)) return;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static tum_world *fill_bin(tum_shape **shapes, int kind, uint64_t seed) {
    tum_world_config config = tum_default_world_config();
    tum_world *world = tum_world_create(&config);
    tum_body_def def = tum_default_body();
    def.motion = TUM_STATIC;
    def.shape = tum_shape_create(&(tum_shape_def){.type = TUM_BOX, .size = {30, 30, 30}}, &(tum_error){0});
    const dv3 walls[WALLS] = {{0, -15, 0}, {19.5, 10, 0}, {-19.5, 10, 0}, {0, 10, 19.5}, {0, 10, -19.5}};
    for (int i = 0; i < WALLS; i++) def.position = walls[i], add_body(world, &def);
    tum_shape_release(def.shape);
    def.motion = TUM_DYNAMIC;
    for (int i = 0; i < BODIES; i++) {
        def.shape = shapes[kind == KINDS ? i % KINDS : kind];
        float turn[3];
        for (int k = 0; k < 3; k++) turn[k] = random_between(&seed, -3, 3);
        def.rotation = tum_quat_from_rotation_vector((v3){turn[0], turn[1], turn[2]});
        dv3 cell = {i % 5 - 2, floor(i / 25.0) + 1, floor(i % 25 / 5.0) - 2};
        def.position = dv3_sub(dv3_scale(cell, 1.5), dv3_rotate(def.rotation, def.shape->mass.center));
        add_body(world, &def);
    }
    return world;
}

// How far a vertex of `a` is inside `b`, by the meshes themselves and not by their pieces.
static double depth_into(const tum_body_state *a, const tum_solid_mesh *of_a, const tum_body_state *b,
                         tum_solid_mesh *of_b) {
    double deepest = 0;
    for (uint32_t i = 0; i < of_a->mesh.vertices.count; i++) {
        dv3 world = dv3_add(a->position, dv3_rotate(a->rotation, dv3_add(of_a->origin, of_a->mesh.vertices.items[i])));
        dv3 local = dv3_sub(dv3_rotate(quat_conjugate(b->rotation), dv3_sub(world, b->position)), of_b->origin);
        if (!dbox_contains(of_b->mesh.bounds, local, 0) || !tum_solid_mesh_contains(of_b, local, TUM_NONE)) continue;
        of_b->shells.items[0].sign = 0; // so that the distance is to its surface
        deepest = tum_solid_mesh_distance(of_b, local, deepest);
        of_b->shells.items[0].sign = 1;
    }
    return deepest;
}

static void inspect(const tum_world *world, tum_shape **shapes, int kind, outcome *out) {
    tum_solid_mesh solids[KINDS];
    for (int k = 0; k < KINDS; k++) {
        tum_shape_def def = tum_shape_describe(shapes[k]);
        solids[k] = tum_solid_mesh_from_definition(&def);
    }
    tum_body_state states[BODIES];
    for (tum_id i = 0; i < BODIES; i++) tum_body_read(world, WALLS + 1 + i, &states[i]);
    for (int a = 0; a < BODIES; a++) {
        // Test the centre of mass. A bowl's origin is level with its rim, so it lies on any wall that the rim rests
        // against.
        dv3 center = dv3_rotate(states[a].rotation, shapes[kind == KINDS ? a % KINDS : kind]->mass.center);
        out->escaped += !dbox_contains((dbox){{-4.5, 0, -4.5}, {4.5, 20, 4.5}}, dv3_add(states[a].position, center), 0);
        for (int b = 0; b < BODIES; b++) {
            if (a == b || dv3_distance(states[a].position, states[b].position) > 2) continue;
            out->sunk = d_max(out->sunk, depth_into(&states[a], &solids[kind == KINDS ? a % KINDS : kind], &states[b],
                                                    &solids[kind == KINDS ? b % KINDS : kind]));
        }
    }
    for (int k = 0; k < KINDS; k++) tum_solid_mesh_free(&solids[k]);
}

// The cost is taken over the first ticks with sleep off, so that both piles do the same work.
static outcome drop(tum_shape_type type, int kind, uint64_t seed) {
    tum_shape *shapes[KINDS];
    for (int k = 0; k < KINDS; k++) shapes[k] = make_shape(k, type);
    tum_world *world = fill_bin(shapes, kind, seed);
    tum_settings settings = *tum_world_settings(world);
    settings.sleep = false;
    tum_world_configure(world, &settings, &(tum_error){0});
    outcome out = {.step_ms = cpu_ms(), .awake = BODIES};
    for (; out.ticks < TIMED_TICKS; out.ticks++) tum_world_step(world);
    out.step_ms = (cpu_ms() - out.step_ms) / TIMED_TICKS;
    settings.sleep = true;
    tum_world_configure(world, &settings, &(tum_error){0});
    for (; type == TUM_MESH && out.awake && out.ticks < MAX_TICKS; out.ticks++) {
        tum_world_step(world);
        out.awake = tum_world_statistics(world).awake;
    }
    if (type == TUM_MESH) inspect(world, shapes, kind, &out);
    tum_world_destroy(world);
    for (int k = 0; k < KINDS; k++) tum_shape_release(shapes[k]);
    return out;
}

int main(int argc, char **argv) {
    int kind = argc > 1 ? 0 : KINDS;
    while (argc > 1 && kind <= KINDS && strcmp(argv[1], NAMES[kind]) != 0) kind++;
    if (kind > KINDS) {
        (void)fputs("Usage: mesh_pile_bench [mixed|ring|knot|gear|cup|rock|bowl] [SEED]\n", stderr);
        return 2;
    }
    uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    outcome meshes = drop(TUM_MESH, kind, seed), hulls = drop(TUM_HULL, kind, seed);
    double ratio = meshes.step_ms / hulls.step_ms;
    printf("%s: %.2f ms a step, %.1f times the hulls' %.2f ms; %u awake after %.1f s; sunk %.1f mm; %u escaped\n",
           NAMES[kind], meshes.step_ms, ratio, hulls.step_ms, meshes.awake, meshes.ticks / 60.0, 1000 * meshes.sunk,
           meshes.escaped);
    return ratio > 10 || meshes.awake || meshes.sunk > MOST_SUNK || meshes.escaped;
}
