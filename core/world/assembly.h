// An assembly is the dynamic bodies that joints connect, with whatever else those joints hold them to. This is a copy
// of one, in doubles, whose poses can be tried out before any body is moved.
#pragma once
#include "core/shapes/doubles.h"
#include "core/world/placing.h"

typedef struct {
    dv3 vector;
    double w;
} dquat;

static inline dquat dquat_conjugate(dquat q) { return (dquat){dv3_scale(q.vector, -1), q.w}; }
static inline dquat dquat_normalize(dquat q) {
    double scale = 1 / sqrt(dv3_dot(q.vector, q.vector) + q.w * q.w);
    return (dquat){dv3_scale(q.vector, scale), q.w * scale};
}
static inline dquat dquat_from(quat q) { return dquat_normalize((dquat){dv3_from(quat_vector(q)), q.w}); }
// Rotates by `b`, then by `a`.
static inline dquat dquat_mul(dquat a, dquat b) {
    dv3 vector = dv3_add_scaled(dv3_add_scaled(dv3_cross(a.vector, b.vector), a.vector, b.w), b.vector, a.w);
    return (dquat){vector, a.w * b.w - dv3_dot(a.vector, b.vector)};
}
static inline dv3 dquat_rotate(dquat q, dv3 a) {
    dv3 t = dv3_scale(dv3_cross(q.vector, a), 2);
    return dv3_add(dv3_add_scaled(a, t, q.w), dv3_cross(q.vector, t));
}
// `q`, and then a turn of about |turn| rad, which is less than half a turn however long that is.
static inline dquat dquat_turned(dquat q, dv3 turn) {
    return dquat_normalize(dquat_mul((dquat){dv3_scale(turn, 0.5), 1}, q));
}

typedef struct {
    dv3 center;     // of mass
    dquat rotation; // of the body's own frame
} tum_assembly_pose;

static inline bool tum_same_position(const tum_assembly_pose *a, const tum_assembly_pose *b) {
    return dv3_distance(a->center, b->center) == 0;
}
static inline bool tum_same_rotation(const tum_assembly_pose *a, const tum_assembly_pose *b) {
    return dv3_distance(a->rotation.vector, b->rotation.vector) == 0 && a->rotation.w == b->rotation.w;
}

typedef struct {
    uint32_t index;                   // TUM_NONE for the world
    const tum_body_properties *props; // NULL for the world
    const tum_placement *placement;   // or NULL
    bool movable, placed;
    tum_assembly_pose before; // the commands
    tum_assembly_pose given;  // by them
    tum_assembly_pose pose;   // as it is to be
    v3 velocity;              // as given
    uint32_t carrier;         // the placed body that it moves with, or TUM_NONE
    uint32_t first_joint;     // an edge key into the assembly's joints
} tum_assembly_body;

// Errors are lengths: an angle counts as its arc at the joint's `size`.
typedef struct {
    uint32_t body[2]; // in the assembly's list
    tum_edge edges[2];
    tum_joint *joint;
    dv3 arm[2]; // from each centre to its anchor, in that body's own frame
    dquat frame[2];
    double size;          // m
    double earlier_error; // before the commands
    double allowed_error; // up to which it holds
    bool is_new;          // it was made after one of its bodies was placed
} tum_assembly_joint;

// The bodies are in breadth-first order.
typedef struct {
    TUM_ARRAY(tum_assembly_body) bodies;
    TUM_ARRAY(tum_assembly_joint) joints;
} tum_assembly;

#define FOR_EACH_ITEM_OF(item, array)                                                                                  \
    for (__typeof__(*(array).items) *item = (array).items; item && item < (array).items + (array).count; item++)

// The assembly of the dynamic body `first`. Adds its dynamic bodies' indices to `gathered`.
tum_assembly tum_gather_assembly(const tum_joint_store *joints, const tum_placements *placements, uint32_t first,
                                 tum_table *gathered);
void tum_assembly_free(tum_assembly *assembly);

// All that a joint's errors depend on.
typedef struct {
    dv3 gap; // from b's anchor to a's
    dquat rotation[2];
} tum_joint_placing;

// The first three are of position, and the rest of rotation.
enum { TUM_JOINT_ERRORS = 7 };

tum_joint_placing tum_joint_placing_at(const tum_assembly_joint *joint, const tum_assembly_pose *a,
                                       const tum_assembly_pose *b);
// At its bodies' `pose`.
tum_joint_placing tum_joint_placing_in(const tum_assembly *assembly, const tum_assembly_joint *joint);
// All are zero where the joint and its limits are obeyed. Returns their norm.
double tum_joint_errors(const tum_assembly_joint *joint, const tum_joint_placing *at, double errors[TUM_JOINT_ERRORS]);
double tum_joint_error_in(const tum_assembly *assembly, const tum_assembly_joint *joint);
// The move of `a` that leaves no error of position.
dv3 tum_closing_shift(const tum_assembly_joint *joint, const tum_joint_placing *at);
// The greatest length of a distance joint, which may be infinite.
double tum_greatest_length(const tum_joint *joint);

bool tum_assembly_holds(const tum_assembly *assembly);
// The sum of the squares of the errors.
double tum_assembly_cost(const tum_assembly *assembly);
// Release with free().
tum_assembly_pose *tum_copy_poses(const tum_assembly *assembly);
void tum_restore_poses(tum_assembly *assembly, const tum_assembly_pose *poses);

// ---- assembly_carrying.c

// Starting from the poses before the commands, moves unplaced bodies rigidly with the placed ones that they hang from.
void tum_carry_partners(tum_assembly *assembly);
// Shifts unplaced bodies, without turning them, to close the joints that were open even before the commands.
void tum_close_open_joints(tum_assembly *assembly);

// ---- assembly_fitting.c

// What of a placed body's pose stays as it is.
typedef enum { TUM_KEEP_POSE, TUM_KEEP_WHAT_WAS_SET, TUM_KEEP_NOTHING } tum_keeping;

// Inverse kinematics: moves the bodies a little at a time until the joints hold, and returns whether they do. Otherwise
// it leaves the least errors that it found. It takes its arithmetic operations out of `*budget`, and stops at zero.
bool tum_fit_assembly(tum_assembly *assembly, tum_keeping keeping, double *budget);
