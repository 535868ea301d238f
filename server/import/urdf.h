// A URDF file: a tree of links, and the joints between them. Z is up, and the units are SI.
#pragma once
#include "server/import/model.h"
#include "server/import/xml.h"

enum { TUM_MAX_URDF_LINKS = 10000 };

typedef enum { TUM_URDF_BOX, TUM_URDF_SPHERE, TUM_URDF_CYLINDER, TUM_URDF_CAPSULE, TUM_URDF_MESH } tum_urdf_geometry;

typedef struct {
    tum_urdf_geometry geometry;
    uint32_t line;
    tum_affine origin;     // to its link
    dv3 size;              // a box's lengths, or a mesh's scale
    double radius, length; // the length is along Z, and leaves out a capsule's ends
    const char *filename;
} tum_urdf_collision;

typedef struct {
    const char *name;
    uint32_t line;
    uint32_t joint; // to its parent, or TUM_NONE for the root
    bool has_inertial, has_visual;
    double mass;
    dv3 center;
    double inertia[9];            // about the centre, along the link's axes
    double friction, restitution; // negative unless they are given
    TUM_ARRAY(tum_urdf_collision) collisions;
} tum_urdf_link;

typedef enum {
    TUM_URDF_FIXED,
    TUM_URDF_REVOLUTE,
    TUM_URDF_CONTINUOUS,
    TUM_URDF_PRISMATIC,
    TUM_URDF_PLANAR,
    TUM_URDF_FLOATING,
    TUM_URDF_SPHERICAL,
    TUM_URDF_JOINT_TYPES,
} tum_urdf_joint_type;

typedef struct {
    const char *name;
    uint32_t line;
    tum_urdf_joint_type type;
    uint32_t parent, child;
    tum_affine origin; // from the child to the parent, where the coordinate is 0
    dv3 axis;          // of length 1, in the child's frame
    bool has_limits;
    double lower, upper, effort, velocity, damping, friction;
    uint32_t leader; // the joint that it mimics, or TUM_NONE
    double multiplier, offset;
} tum_urdf_joint;

typedef struct {
    tum_xml *document; // owns the names, and knows what was not read
    TUM_ARRAY(tum_urdf_link) links;
    TUM_ARRAY(tum_urdf_joint) joints;
    tum_indices order; // of the links, from the root, each after its parent
} tum_urdf;

static inline bool tum_urdf_has_coordinate(const tum_urdf_joint *joint) {
    return joint->type == TUM_URDF_REVOLUTE || joint->type == TUM_URDF_CONTINUOUS || joint->type == TUM_URDF_PRISMATIC;
}

// Whether a file is meant as a robot: by its extension, or by being XML that isn't Collada.
bool tum_is_urdf(const char *path);
// A refusal gives the line and the cause, and leaves naming the file to the caller. Free the robot even then.
bool tum_urdf_read(const char *path, tum_urdf *robot, tum_error *error);
void tum_urdf_free(tum_urdf *robot);
