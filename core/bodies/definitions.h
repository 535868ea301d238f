// How callers describe settings, bodies and joints. Fields are named and measured as in the manual.
#pragma once
#include "core/bodies/body_scalars.h"
#include "core/bodies/joint_kinds.h"
#include "core/bodies/level_definitions.h"
#include "core/bodies/vehicle_definition.h"
#include "core/shapes/shape.h"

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

// Whether forces and contacts move a body of this kind.
static inline bool tum_has_mass(tum_motion motion) { return motion == TUM_DYNAMIC || motion == TUM_CHARACTER; }

enum { TUM_LOCK_X = 1, TUM_LOCK_Y = 2, TUM_LOCK_Z = 4, TUM_LOCK_RX = 8, TUM_LOCK_RY = 16, TUM_LOCK_RZ = 32 };

// Start from tum_default_body(). Strings and data are copied.
//
// Bodies that agree in every field from `shape` on share one tum_body_properties. Those fields are compared as bytes,
// so none can be forgotten, and the struct is packed so that there is no padding among them.
typedef struct __attribute__((packed, aligned(8))) {
    const char *name, *owner; // or NULL
    const void *data;         // opaque to the core
    size_t data_size;
    dv3 position;
    quat rotation;
    v3 velocity, angular_velocity;
    // Or NULL. It is moved as a whole to start at the body's pose. The pointer that tum_body_describe gave means the
    // path that is under way, which a teleport takes along.
    const tum_keyframes *path;

    const tum_vehicle_def *vehicle; // or NULL. It is shared too, but compared by its contents.
    tum_shape *shape;
    const char *shape_name; // if set, the world's shape of this name is used, not `shape`
    double density, mass;   // a mass of 0 follows the density
    double inertia[9];
    v3 center_of_mass;
    v3 scale, surface_velocity;
    tum_fluid fluid;
    tum_motion motion;
    uint32_t lock, layer, mask;
    bool has_center_of_mass, has_inertia, sensor, report_contacts;
    bool has_fluid, spare[3]; // so that the scalars are aligned
    union {                   // this stays last
#define TUM_SCALAR_FIELD(name, ...) float name;
        struct {
            TUM_BODY_SCALARS(TUM_SCALAR_FIELD)
        };
#undef TUM_SCALAR_FIELD
        float scalars[TUM_BODY_SCALAR_COUNT];
    };
} tum_body_def;

typedef struct {
    tum_id id;
    uint32_t index; // small and dense, for side tables; reused once the body has gone, and not kept by a save
    dv3 position;
    quat rotation;
    v3 velocity, angular_velocity;
    bool asleep; // false for a static body
} tum_body_state;

// What may change after a joint is made. Zero is a plain joint.
typedef struct {
    bool has_limits, has_swing_limit, has_motor, has_spring, collide;
    bool has_spring_target; // without it, a target of 0 means the coordinate as the joint was made
    bool has_spring_cap;
    bool is_servo; // its spring has a stiffness and a damping, in place of a frequency and a damping ratio
    float low, high, swing_limit;
    float motor_speed, motor_max_force; // a torque for a hinge
    float spring_hertz, spring_damping_ratio, spring_target;
    float spring_stiffness, spring_damping, spring_max_force; // torques, likewise
    float break_force, break_torque;                          // 0: never
} tum_joint_options;

// The force caps that its motor and its spring were given, or 0. A motor that was given none has the most there is.
static inline float tum_motor_cap(const tum_joint_options *options) {
    return options->has_motor && options->motor_max_force < TUM_MAX_FORCE / 2 ? options->motor_max_force : 0;
}
static inline float tum_spring_cap(const tum_joint_options *options) {
    return options->has_spring && options->has_spring_cap ? options->spring_max_force : 0;
}

// An anchor may be given both in the world and in its body's frame if the two agree.
typedef struct {
    tum_joint_type type;
    tum_id a, b; // b is 0 for the world
    const char *name, *owner;
    bool has_anchor, has_anchor_b, has_local_anchor_a, has_local_anchor_b, has_axis;
    dv3 anchor, anchor_b, local_anchor_a, local_anchor_b;
    v3 axis;
    double start_value; // the coordinate at the poses that its bodies have now
    tum_joint_options options;
    // A gear has these in place of bodies, anchors and an axis. With no offset, it holds as it is made.
    tum_id joint_a, joint_b;
    double ratio, offset;
    bool has_offset;
} tum_joint_def;

// Along its coordinate. `effort` is what its motor, spring and drives gave, averaged over the last tick.
typedef struct {
    double value;
    float speed, effort;
} tum_joint_state;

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
    const char *material; // its name, or NULL
} tum_event;

enum {
    TUM_CHANGE_CREATED = 1,
    TUM_CHANGE_REMOVED = 2,
    TUM_CHANGE_TELEPORTED = 4,
    TUM_CHANGE_ENTRY = 8,  // its tum_body_entry
    TUM_CHANGE_STATE = 16, // a command changed its state, or it fell asleep
};

typedef struct {
    tum_id id;
    uint32_t index, what;
} tum_change;

tum_settings tum_default_settings(void);
tum_body_def tum_default_body(void);

// Each refuses NaN too, and names `key` in its message.
bool tum_check_range(const char *key, double value, double low, double high, tum_error *error);
bool tum_check_vector(const char *key, v3 value, double limit, tum_error *error);
bool tum_check_point(const char *key, dv3 value, tum_error *error);
bool tum_check_rotation(const char *key, quat value, tum_error *error);
// `name` may be NULL.
bool tum_check_name(const char *key, const char *name, tum_error *error);
bool tum_check_settings(const tum_settings *settings, tum_error *error);

// Both take NULL.
char *tum_copy_text(const char *text);
bool tum_same_text(const char *a, const char *b);
