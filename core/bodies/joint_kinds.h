// The types of joint, and what sets each apart outside the solver's rows.
#pragma once
#include <stdbool.h>

// Saved states hold these numbers, so new ones go last.
typedef enum {
    TUM_BALL,
    TUM_HINGE,
    TUM_SLIDER,
    TUM_FIXED,
    TUM_DISTANCE,
    TUM_JOINT_TYPES,            // that join two bodies
    TUM_GEAR = TUM_JOINT_TYPES, // joins two of those: see gears.h
} tum_joint_type;

// The one freedom that a joint's limits, motor and spring act on.
typedef enum {
    TUM_NO_COORDINATE,
    TUM_ANGLE_COORDINATE,  // about the axis, in rad, with whole turns counted
    TUM_OFFSET_COORDINATE, // along the axis, in m
    TUM_LENGTH_COORDINATE, // between two anchors that don't coincide, in m
} tum_joint_coordinate;

typedef struct {
    tum_joint_coordinate coordinate;
    unsigned char locked_freedoms; // of the six between two bodies
    bool has_axis;                 // its axis means something
    bool needs_axis;               // and there is no default for it
    bool can_swing;                // its axis may lean, so it takes a swing limit
} tum_joint_kind;

// A definition, so that a kernel which is given a constant type has no test left in it.
static const tum_joint_kind tum_joint_kinds[TUM_GEAR + 1] = {
    [TUM_BALL] = {.coordinate = TUM_ANGLE_COORDINATE, .locked_freedoms = 3, .has_axis = true, .can_swing = true},
    [TUM_HINGE] = {.coordinate = TUM_ANGLE_COORDINATE, .locked_freedoms = 5, .has_axis = true, .needs_axis = true},
    [TUM_SLIDER] = {.coordinate = TUM_OFFSET_COORDINATE, .locked_freedoms = 5, .has_axis = true, .needs_axis = true},
    [TUM_FIXED] = {.coordinate = TUM_NO_COORDINATE, .locked_freedoms = 6},
    [TUM_DISTANCE] = {.coordinate = TUM_LENGTH_COORDINATE},
    [TUM_GEAR] = {.coordinate = TUM_NO_COORDINATE},
};

static inline bool tum_joint_turns(tum_joint_type type) {
    return tum_joint_kinds[type].coordinate == TUM_ANGLE_COORDINATE;
}

// Whether each of its bodies has an anchor of its own, in place of one point that they share.
static inline bool tum_joint_has_two_anchors(tum_joint_type type) {
    return tum_joint_kinds[type].coordinate == TUM_LENGTH_COORDINATE;
}
