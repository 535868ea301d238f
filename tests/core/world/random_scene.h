// Seeded random scenes, each with what mechanics says must hold in it.
//
// All are passive: nothing drives them but gravity and the speed that they start with. They start with no overlaps,
// with their joints satisfied, and with velocities that their joints allow.
#pragma once
#include <stdio.h>

#include "core/shapes/doubles.h"
#include "tests/core/world/scenery.h"

typedef enum {
    HEAP,      // loose bodies dropped in a closed bin, with friction
    STACK,     // towers, walls and pyramids that statics says stand, with heavy on light
    HUNG,      // chains, trees, rings and nets that hang from the world
    DROPPED,   // the same, dropped in a closed bin
    FLOATING,  // bodies and linkages that collide with no gravity and nothing static
    GAS,       // smooth, elastic bodies in a closed bin
    PENDULUMS, // linkages with no friction, limits or collisions
    FAMILIES
} scene_family;

extern const char *const FAMILY_NAMES[FAMILIES];

enum { MOST_SCENE_BODIES = 3000 };
// From this seed on, scenes that have joints get gears and servos too.
enum { FIRST_GEARED_SEED = 1000000 };

typedef struct {
    scene_family family;
    double size; // m: about the length of its largest bodies
    tum_settings settings;
    double seconds; // for how long to run it, unless it falls asleep

    bool must_sleep;     // within `seconds`
    bool must_stand;     // no body should move
    bool keeps_energy;   // nothing in it dissipates
    bool keeps_momentum; // nothing outside acts on it
    bool has_springs;    // they start relaxed
    bool has_floor;      // at y = 0
    bool has_bin;        // which no body should leave
    dbox bin;

    // A body's id is its index plus 1. The dynamic ones come first, and each holds a reference to its shape.
    tum_body_def *bodies;
    uint32_t body_count, dynamic_count;
    // Anchors and axes are in the world's frame, and always given.
    tum_joint_def *joints;
    uint32_t joint_count;
} random_scene;

random_scene make_random_scene(uint64_t seed);
void free_random_scene(random_scene *scene);
tum_world *build_world(const random_scene *scene);
// The same in an empty world that is given, which it returns.
tum_world *fill_world(tum_world *world, const random_scene *scene);
// The heaviest dynamic body's mass over the lightest's.
double mass_ratio(const random_scene *scene);
// As a scene file for `tumble run`.
void write_scene_json(const random_scene *scene, FILE *file);
