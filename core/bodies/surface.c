#include "core/bodies/surface.h"

// m: a contact's point may be this far off the surface, so within it the normal picks between a floor and a wall.
static const float TOLERANCE = 2e-3f;

tum_surface_point tum_surface_at(const tum_body_properties *props, pose frame, v3 point, v3 normal) {
    tum_surface_point surface = {.friction = props->friction,
                                 .restitution = props->restitution,
                                 .velocity = tum_surface_velocity(props, frame.rotation, normal)};
    if (!props->has_materials) return surface;
    const tum_material *material =
        tum_material_at(props->shape, pose_unapply(frame, point), quat_unrotate(frame.rotation, normal), TOLERANCE);
    surface.material = material;
    if (material && material->friction != TUM_OF_THE_BODY) surface.friction = material->friction;
    if (material && material->restitution != TUM_OF_THE_BODY) surface.restitution = material->restitution;
    return surface;
}
