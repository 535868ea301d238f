// How far a running scene is from what mechanics says, in figures that have no units and are 0 when all is exact.
//
// They come from the bodies' masses, poses and velocities alone, in doubles. Nothing is asked of the solver.
#pragma once
#include "tests/core/world/random_scene.h"

typedef enum {
    // Over the energy available: what the scene started with as motion, and what falling can release.
    ENERGY_GAIN, // above the lowest total so far; above the first, if springs may be holding some
    ENERGY_LOSS, // below the first total, where nothing dissipates
    // The change, over the sum of the sizes of the bodies' own at the start.
    MOMENTUM,
    ANGULAR_MOMENTUM,
    // Depth, over the thickness of the thinner dynamic body.
    PENETRATION,
    RESTING_PENETRATION,
    ESCAPE,       // how far a centre of mass is outside the bin, over its body's length
    DRIFT,        // how far a body of a stack has moved, over the height of its top
    JOINT_GAP,    // over the shorter body's length
    JOINT_TWIST,  // rad, about the axes that a joint locks
    LIMIT_EXCESS, // rad, or over the shorter body's length
    TIME_AWAKE,   // over the time allowed, where all must sleep
    FIGURES
} figure;

extern const char *const FIGURE_NAMES[FIGURES];

typedef struct {
    double value; // infinite in place of NaN
    uint64_t tick;
    tum_id body, other; // those most to blame, or 0
} reading;

typedef struct {
    reading of[FIGURES];
    // How coarse the tick is for the scene: the most thicknesses that a colliding body's surface moves in one, with a
    // fall from rest counting ten times, since that is all that a stack has.
    double coarseness;
} readings;

typedef struct scene_gauge scene_gauge;

// The world must be the scene's, and not yet stepped. Both must outlive the gauge.
scene_gauge *create_gauge(const random_scene *scene, const tum_world *world);
void destroy_gauge(scene_gauge *gauge);
// The figures now. Those that don't apply to the scene are 0, and so is penetration, which takes longer to find than a
// tick takes to run, unless it is asked for.
readings read_gauge(scene_gauge *gauge, bool with_penetration);
