// Lowering a wheel onto a shape. The wheel is a cylinder that moves at right angles to its axle.
#pragma once
#include "core/collision/narrow.h"

// The cosine of the steepest surface that bears a wheel: 75 degrees. Anything steeper is a wall.
#define TUM_LEAST_WHEEL_UP 0.25f

// Heights are along `axes.y`, from `center`.
typedef struct {
    v3 center; // of the wheel, at a height of 0
    m3 axes;   // x is the axle, and y is up
    float radius, half_width;
    float lowest; // the least height that its centre may have
    // A point that is higher than this is no ground, but part of an obstacle that the wheel can't climb.
    float highest_ground;
    // The exception is a ramp that it has just run into: a face, no higher than `highest_ramp`, that `came_from` is
    // above. That point is in `axes`, from `center`.
    float highest_ramp;
    v3 came_from;
} tum_wheel_probe;

typedef struct {
    float height; // of the wheel's centre
    v3 point;
    v3 normal;         // of the ground
    float hidden_lean; // how much more an edge truly leans along the axle than `normal` does, as a tangent
} tum_wheel_hit;

// An edge here is also a corner or a tight curve: the slope that its normal gives doesn't go on.
enum { TUM_ON_FACE, TUM_ON_EDGE, TUM_WHEEL_HIT_KINDS };

// A box that holds all that the wheel may touch.
aabb tum_wheel_probe_bounds(const tum_wheel_probe *probe);
// The greatest heights at which the wheel rests on a face of `target`, and on an edge that is higher than that. Returns
// a bit for each that it finds. Of `target` it reads only `shape`, `pose` and `solid`.
uint32_t tum_cast_wheel(const tum_collider *target, const tum_wheel_probe *probe,
                        tum_wheel_hit hits[TUM_WHEEL_HIT_KINDS]);
