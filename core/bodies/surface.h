// What a body's surface is like at one point: its material, and how fast a conveyor moves there.
#pragma once
#include "core/bodies/properties.h"

typedef struct {
    float friction, restitution;  // the material's, or else the body's. Not yet combined with what touches it.
    const tum_material *material; // or NULL
    v3 velocity;                  // m/s along the surface, in world axes. The body's own motion is not in it.
} tum_surface_point;

// Whether tum_surface_at can give anything but the body's own friction and restitution.
static inline bool tum_has_surface_detail(const tum_body_properties *props) {
    return props->has_materials || props->conveys;
}

// The part of its `surface_velocity` that lies along a surface with this unit normal. All are in world axes, and
// `rotation` is of the body's own frame.
static inline v3 tum_surface_velocity(const tum_body_properties *props, quat rotation, v3 normal) {
    if (!props->conveys) return v3_splat(0);
    v3 velocity = quat_rotate(rotation, props->def.surface_velocity);
    return v3_add_scaled(velocity, normal, -v3_dot(velocity, normal));
}

// `frame` is the body's own, as in its tum_collider. `point` and the outward `normal` are as in a tum_cast_hit on that.
tum_surface_point tum_surface_at(const tum_body_properties *props, pose frame, v3 point, v3 normal);
