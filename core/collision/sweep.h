// Following two elements through the tick to their first touch.
#pragma once
#include "core/collision/gap.h"

// Two elements part of the way through the tick, seen by an observer who travels with a.
typedef struct {
    tum_element a, b;
    float time;
    tum_gap gap;
    uint32_t steps, iterations; // of tum_advance, and of all the gaps that it found
} tum_moment;

// The most that the distance between two elements can fall in the tick.
static inline float tum_greatest_approach(const tum_element *a, const tum_element *b) {
    return vec_length(a->travel - b->travel) + a->swing + b->swing;
}

// A quick bound on how far their separation along `normal` can fall in the tick.
static inline float tum_approach_along(const tum_element *a, const tum_element *b, vec normal) {
    return vec_dot(b->travel - a->travel, normal) + a->swing + b->swing;
}

// A close bound on the same, along an exact gap's normal.
float tum_closing(const tum_element *a, const tum_element *b, const tum_gap *gap);

// From the gap at the start, which `moment` holds, goes on until the distance is within `tolerance` above `target`,
// and returns true. If that doesn't come before `until`, returns false: for a `target` that is not negative, at a
// moment whose plane keeps them apart from then on.
bool tum_advance(const tum_element *a, const tum_element *b, float target, float tolerance, float until,
                 tum_pair_hint hint, tum_moment *moment);
