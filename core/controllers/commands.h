// How callers describe the commands that controllers carry out. Fields are named and measured as in the manual.
#pragma once
#include "core/bodies/definitions.h"

// A *push* is `body.force`, `body.impulse`, `body.move`, `character.move` or `vehicle.drive`: a command that may be
// scheduled for a later tick, and may last.
typedef enum { TUM_PUSH_FORCE, TUM_PUSH_IMPULSE, TUM_PUSH_MOVE, TUM_PUSH_WALK, TUM_PUSH_DRIVE } tum_push_type;
typedef enum { TUM_AT_CENTER, TUM_AT_WORLD_POINT, TUM_AT_LOCAL_POINT } tum_push_place;

// A vehicle's.
typedef struct {
    float throttle, steer;  // -1 to 1: positive is forward, and left
    float brake, handbrake; // 0 to 1
} tum_controls;

// Of a force: it draws the force's point to `target`.
typedef struct {
    dv3 target;
    float hertz; // 0 for no spring
    float max_stretch;
} tum_point_spring;

typedef struct {
    tum_push_type type;
    tum_id body;
    uint64_t sender;  // any number but 0 that names a connection; 0 never leaves
    bool capped;      // a player's: held to the body's max_force, max_impulse, max_speed and max_jump
    uint64_t at_tick; // acts in the step that produces this tick; 0 or past: the next. At most 2 s ahead.
    uint32_t ticks;   // how long a force, move, walk or drive lasts; 0 is until replaced (not for a move)

    v3 linear, angular; // force and torque; impulse and angular impulse; a walk's velocity
    tum_push_place place;
    dv3 point; // of a force or impulse; the position that a move arrives at
    bool local_frame;
    const char *key; // of a force, or NULL. All capped senders share their keys; the others each have their own.
    tum_point_spring spring;

    bool has_position, has_rotation; // of a move
    quat rotation;
    bool has_yaw; // of a walk: `character.move`
    float yaw, jump;
    tum_controls controls; // of a drive
} tum_push;

// A new speed for a joint's motor, a new target for its spring, or both.
typedef struct {
    tum_id joint;
    // The connection of the joint's owner, or 0 for an admin. A player's speed lasts until that sender is dropped, and
    // neither it nor the player's target moves the joint faster than is safe.
    uint64_t player_sender;
    bool has_speed, has_target;
    float speed, target;
} tum_joint_order;
