// Conservative advancement: moving two subshapes through the tick to their time of impact.
#pragma once
#include "core/collision/closest_points.h"

// Two subshapes part of the way through the tick, in a frame that travels with a.
typedef struct {
    tum_subshape a, b;
    float time; // a fraction of the tick
    tum_closest_points closest;
    uint32_t steps;      // that tum_advance took
    uint32_t iterations; // of GJK, in all those steps
} tum_advancement;

// The most that the distance between two subshapes can fall in the tick.
static inline float tum_approach_bound(const tum_subshape *a, const tum_subshape *b) {
    return vec_length(a->travel - b->travel) + a->angular_bound + b->angular_bound;
}

// A quick bound on how far their separation along `normal` can fall in the tick.
static inline float tum_approach_bound_along(const tum_subshape *a, const tum_subshape *b, vec normal) {
    return vec_dot(b->travel - a->travel, normal) + a->angular_bound + b->angular_bound;
}

// A tighter and slower bound on the same, along the normal of exact closest points.
float tum_tight_approach_bound(const tum_subshape *a, const tum_subshape *b, const tum_closest_points *closest);

// `state->closest` holds the closest points at the start of the tick. Advances until the distance is within `tolerance`
// above `target`, and returns true. If that doesn't come before `max_fraction`, returns false. Then, unless `target` is
// negative, `state` is at a time whose plane separates them from then on.
bool tum_advance(const tum_subshape *a, const tum_subshape *b, float target, float tolerance, float max_fraction,
                 tum_pair_hint hint, tum_advancement *state);
