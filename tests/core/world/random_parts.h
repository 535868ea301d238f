// What the random scenes are put together from: numbers, shapes, bodies, linkages and bins.
#pragma once
#include "tests/core/world/random_scene.h"

enum { PALETTE_SHAPES = 6 };

// A scene while it is being made.
typedef struct {
    random_scene scene;
    uint64_t seed;
    uint32_t count;  // of dynamic bodies wanted
    double ratio;    // of the heaviest mass allowed to the lightest
    bool two_masses; // every body has one of those two, and none a mass between
    tum_shape *palette[PALETTE_SHAPES];
    uint32_t palette_count;
    // For each new body. Only shapes that can roll get the rolling resistance.
    float friction, restitution, rolling_resistance;
} scene_draft;

// ---- Numbers

static inline double uniform(scene_draft *draft, double low, double high) {
    return low + (high - low) * random_between(&draft->seed, 0, 1);
}
static inline double log_uniform(scene_draft *draft, double low, double high) {
    return low * pow(high / low, uniform(draft, 0, 1));
}
static inline bool chance(scene_draft *draft, double probability) { return uniform(draft, 0, 1) < probability; }
// From `low` to `high`, both included.
static inline uint32_t pick(scene_draft *draft, uint32_t low, uint32_t high) {
    return low + random_below(&draft->seed, high - low + 1);
}
dv3 random_unit(scene_draft *draft);

// ---- Shapes and bodies (random_bodies.c)

// Shapes of every type that can be dynamic, or spheres alone. None is longer than the scene's size, or under 1 cm long.
void fill_palette(scene_draft *draft, bool only_spheres);
// Upright about y, and centred on its origin.
tum_shape *prism_hull(uint32_t sides, double radius, double height);
// From its origin to its farthest point.
double bounding_radius(const tum_shape *shape);
// `share` runs from 0 for the lightest mass allowed to 1 for the heaviest, in equal ratios.
double mass_at(const scene_draft *draft, double share);
// Adds a dynamic body at the origin, with the draft's material and a random mass.
tum_body_def *draft_body(scene_draft *draft, tum_shape *shape);
// The same, with a shape from the palette, turned at random.
tum_body_def *draft_random_body(scene_draft *draft);
// Static bodies: add them after the last dynamic one. A bin's floor is at y = 0, and may be bumpy.
void draft_floor(scene_draft *draft, double half_width);
void draft_bin(scene_draft *draft, double half_width, double height, bool may_be_bumpy);

// ---- Linkages (random_linkages.c)

typedef enum {
    ANY_JOINTS,    // of every type, with and without limits, brakes and damped springs
    BRAKED_JOINTS, // every freedom has dry friction, so motion ends in a finite time
    IDEAL_JOINTS,  // nothing dissipates
} joint_style;

typedef enum { CHAIN, TREE, RING, NET, PLUMB_CHAIN } linkage_layout;

// Adds `count` jointed bodies, at rest, the first of them at the origin. A PLUMB_CHAIN is straight, and starts within
// 40 degrees of hanging down.
void draft_linkage(scene_draft *draft, linkage_layout layout, uint32_t count, joint_style style, bool hung);

// ---- Gears and servos (random_actuators.c)

// Call last. It adds at most one gear for each joint.
void draft_gears_and_servos(scene_draft *draft);

// ---- Stacks (random_stacks.c)

// Adds up to the draft's count of bodies, at rest on y = 0. Returns the height of the top.
double draft_stack(scene_draft *draft);
