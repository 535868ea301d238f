// How callers describe settings, bodies and joints. Fields are named and measured as in the manual.
#pragma once
#include "core/base/limits.h"
#include "core/cooking/cooking.h"

// Counted from 1 and never reused in a world; 0 is none.
typedef uint32_t tum_id;

typedef struct {
    v3 gravity;
    double tick_rate;  // 1 to 1000
    uint32_t substeps; // 1 to 64
    bool sleep;
    double mutual_gravity; // 0 to 1e12
    double history;        // 0 to 10 s
} tum_settings;

enum { TUM_MAX_SUBSTEPS = 64 };

typedef enum { TUM_DYNAMIC, TUM_STATIC, TUM_KINEMATIC, TUM_CHARACTER } tum_motion;

enum { TUM_LOCK_X = 1, TUM_LOCK_Y = 2, TUM_LOCK_Z = 4, TUM_LOCK_RX = 8, TUM_LOCK_RY = 16, TUM_LOCK_RZ = 32 };

// Start from tum_default_body(). Strings and data are copied.
typedef struct {
    tum_shape *shape;
    const char *shape_name; // if set, the world's shape of this name is used, not `shape`
    tum_motion motion;
    const char *name, *owner; // or NULL
    const void *data;         // opaque to the core
    uint32_t data_size;
    dv3 position;
    quat rotation;
    v3 velocity, angular_velocity;
    double density, mass; // a mass of 0 follows the density
    bool has_center_of_mass, has_inertia;
    v3 center_of_mass;
    double inertia[9];
    float friction, restitution;                               // 0 to 100; 0 to 1
    float linear_damping, angular_damping, rolling_resistance; // 0 to 1000 per second; 0 to 10
    float gravity_scale;                                       // -1000 to 1000
    uint32_t lock, layer, mask;
    bool sensor, report_contacts;
    float max_force, max_impulse; // negative: the default for its mass
    float step_height, max_slope, max_speed, max_jump;
} tum_body_def;

typedef struct {
    tum_id id;
    uint32_t index; // small and dense, for side tables; reused once the body has gone, and not kept by a save
    dv3 position;
    quat rotation;
    v3 velocity, angular_velocity;
    bool asleep; // false for a static body
} tum_body_state;

typedef enum { TUM_BALL, TUM_HINGE, TUM_SLIDER, TUM_FIXED, TUM_DISTANCE, TUM_JOINT_TYPES } tum_joint_type;

// What may change after a joint is made. Zero is a plain joint.
typedef struct {
    bool has_limits, has_swing_limit, has_motor, has_spring, collide;
    bool has_spring_target; // without it, a target of 0 means the coordinate as the joint was made
    float low, high, swing_limit;
    float motor_speed, motor_max_force; // a torque for a hinge
    float spring_hertz, spring_damping_ratio, spring_target;
    float break_force; // 0: never
} tum_joint_options;

typedef struct {
    tum_joint_type type;
    tum_id a, b; // b is 0 for the world
    const char *name, *owner;
    bool has_anchor, has_anchor_b, has_local_anchor_a, has_local_anchor_b, has_axis;
    dv3 anchor, anchor_b, local_anchor_a, local_anchor_b;
    v3 axis;
    tum_joint_options options;
} tum_joint_def;

typedef enum {
    TUM_CONTACT_BEGIN,
    TUM_CONTACT_END,
    TUM_SENSOR_ENTER,
    TUM_SENSOR_EXIT,
    TUM_JOINT_BREAK,
    TUM_OUT_OF_BOUNDS
} tum_event_type;

typedef struct {
    tum_event_type type;
    tum_id a, b, joint; // bodies; `joint` for a break
    uint64_t tick;
    dv3 point; // these three for a contact's begin
    v3 normal;
    float impulse;
} tum_event;

tum_settings tum_default_settings(void);
tum_body_def tum_default_body(void);

// Each refuses NaN too, and names `key` in its message.
bool tum_check_range(const char *key, double value, double low, double high, tum_error *error);
bool tum_check_vector(const char *key, v3 value, double limit, tum_error *error);
bool tum_check_point(const char *key, dv3 value, tum_error *error);
bool tum_check_rotation(const char *key, quat value, tum_error *error);
bool tum_check_settings(const tum_settings *settings, tum_error *error);
