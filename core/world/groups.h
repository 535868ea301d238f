// Groups: bodies and joints that were made together from a prefab, and are moved, handed over and removed as one.
//
// A group's ids are consecutive, and its members are those of them that still exist. It goes with its last body. Its
// *frame* is where the prefab's origin is now, as its first remaining body has carried it.
#pragma once
#include "core/world/world.h"

enum { TUM_MAX_GROUP_BODIES = 65536, TUM_MAX_GROUP_JOINTS = 65536 };

// A pose with a position at full precision.
typedef struct {
    dv3 position;
    quat rotation;
} tum_frame_pose;

typedef struct {
    const char *name; // or NULL
    tum_id first_body, first_joint;
    uint32_t body_count, joint_count;
    bool self_collide;
    const tum_frame_pose *prefab_poses; // one for each body
} tum_group;

// A rigid transform: it turns points about `from`, and then shifts that to `to`.
typedef struct {
    dv3 from, to;
    quat turn;
} tum_transform;

dv3 tum_transform_point(const tum_transform *transform, dv3 point);
// Carries a body's pose along, and turns its velocities.
void tum_transform_body(const tum_transform *transform, tum_body_def *def);

// The motion of a rigid body.
typedef struct {
    dv3 origin;
    v3 velocity; // at `origin`
    v3 angular_velocity;
} tum_twist;

// Adds it to a body's velocities, unless that is static. `center` is the centre of mass in the body's frame.
void tum_add_twist(const tum_twist *twist, v3 center, tum_body_def *def);

// The bodies and joints have just been made, and no group has the name. Copies the name and the poses.
void tum_group_create(tum_world *world, const tum_group *group);
// These give NULL if there is none.
const tum_group *tum_group_named(const tum_world *world, const char *name);
const tum_group *tum_group_of(const tum_world *world, tum_id body);

// Its first body that still exists.
tum_id tum_group_leader(const tum_world *world, const tum_group *group);
tum_frame_pose tum_group_frame(const tum_world *world, const tum_group *group);

// What is not given stays.
typedef struct {
    bool has_position, has_rotation, has_velocities, has_owner;
    tum_frame_pose frame;
    v3 velocity, angular_velocity; // of its frame
    const char *owner;             // or NULL for none
} tum_group_change;

// Keeps its bodies' poses relative to each other. The ends of its joints that are on the world move too.
bool tum_group_update(tum_world *world, const tum_group *group, const tum_group_change *change, tum_error *error);
