// A joint as it is stored.
#pragma once
#include "core/bodies/definitions.h"
#include "core/bodies/edges.h"

enum { TUM_JOINT_FORCES = 10 };

// What decides a joint's rows in the solver, beside its type.
enum {
    TUM_JOINT_BOUNDS_COORDINATE = 1, // it has limits, a motor or a spring, or is a rod, actuated or geared
    TUM_JOINT_BOUNDS_SWING = 2,
    TUM_JOINT_HAS_SPRING = 4,
    TUM_JOINT_MOVES_A = 8, // that body is dynamic; the next bit is b's
    // It has been given an effort. This stays, since a controller's efforts come and go at every tick.
    TUM_JOINT_ACTUATED = 32,
    TUM_JOINT_GEARED = 64,
};

typedef struct {
    double ratio, offset;
    uint32_t joints[2]; // indices
    // Within a step: the joints' coordinates as the solver left them.
    double coordinates[2];
    bool is_solved;
} tum_gear;

// A step touches only the first cache line of a plain ball joint.
typedef struct {
    _Alignas(64) uint32_t body[2]; // indices; the second is TUM_NONE for the world
    bool is_plain_ball;            // with no bounded row; these four follow from the options and gears
    bool is_driven;                // its motor is running
    bool is_breakable;
    uint8_t layout;                 // TUM_JOINT_ bits
    v3 force;                       // N on the first body, averaged over the last tick
    v3 arm[2];                      // from each centre of mass to the anchor, in the principal frames
    float forces[TUM_JOINT_FORCES]; // of the solver's rows, for warm starting
    v3 torque;                      // N m, as `force`
    tum_edge edges[2];              // in its bodies' lists, or for a gear in its joints'
    uint32_t first_gear;
    tum_id id; // 0 for a vacant index
    tum_joint_type type;
    float value;      // its coordinate, with whole turns counted
    float value_rest; // of a geared joint: what `value` is too coarse to hold
    float effort;     // as in tum_joint_state
    float length;     // m: of a distance joint, as made
    tum_joint_options options;
    float spring_top_speed; // of its coordinate, if the target is a player's; otherwise 0
    // Within a step: the efforts that admins' drives and its owner's apply, and the speed at which the owner's fades.
    float drive, players_drive, players_top_speed;
    union {
        dv3 anchor[2]; // in each body's own frame, or the world's
        tum_gear gear;
    };
    quat frame[2];      // likewise; x is the axis
    char *name, *owner; // the world's
} tum_joint;

void tum_clear_joint_load(tum_joint *joint);
