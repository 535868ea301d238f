// Ground of random heights, with a high rim that keeps bodies on it.
#pragma once
#include "tests/core/world/scenery.h"

enum { BUMPS_SIDE = 41 };

typedef struct {
    double spacing;
    float heights[BUMPS_SIDE * BUMPS_SIDE]; // x runs fastest
} bumps;

// Centred on the origin, with heights from -`depth` to 0. It is a mesh or a height field, by chance.
void add_bumps(tum_world *world, uint64_t *seed, double spacing, double depth, bumps *ground);
// Of the surface, at a point within the rim.
double bump_height(const bumps *ground, double x, double z);
