// What the parts of the robot's conversion share.
#pragma once
#include "server/convert/frames.h"
#include "server/convert/robot.h"
#include "server/import/urdf.h"

// What becomes of a link. Links that are fixed to each other make an assembly, which is known by its topmost link.
typedef struct {
    tum_affine pose; // in the world, at the start
    uint32_t assembly;
    uint32_t host; // the link of the assembly whose body takes its shapes and joints: itself, if it has mass
    bool is_static;

    // Of a host.
    json_t *parts; // as a compound has them
    json_t *shape; // its name, or NULL if it has no parts
    double mass;   // the file's, or else its shape's, or else 0
    json_t *body;  // the draft's definition
    tum_id id;

    uint32_t heaviest; // the host with most mass among this link and those below it, or TUM_NONE
} tum_link_plan;

typedef struct {
    tum_draft *draft;
    const char *path;
    const tum_robot_options *options;
    tum_urdf urdf;
    tum_link_plan *links;
    double *values; // by joint: its coordinate at the start
    json_t *body_names, *joint_names, *shape_names;
    json_t *meshes; // the shapes' names, by file and scale
} tum_robot_plan;

// The link above, or TUM_NONE.
static inline uint32_t tum_parent_link(const tum_robot_plan *plan, uint32_t link) {
    uint32_t joint = plan->urdf.links.items[link].joint;
    return joint == TUM_NONE ? TUM_NONE : plan->urdf.joints.items[joint].parent;
}

// robot_shapes.c: gives each host its `shape`.
bool tum_add_link_shapes(tum_robot_plan *plan);

// robot_bodies.c
bool tum_add_link_bodies(tum_robot_plan *plan);
// A body that touches nothing and weighs next to nothing, at a link's pose. Returns its definition, or NULL.
json_t *tum_add_placeholder(tum_robot_plan *plan, uint32_t link, const char *name);

// robot_joints.c
bool tum_find_start_values(tum_robot_plan *plan);
bool tum_add_robot_joints(tum_robot_plan *plan);

// robot_layers.c: sets the bodies' layers and masks.
void tum_keep_neighbours_apart(tum_robot_plan *plan);
