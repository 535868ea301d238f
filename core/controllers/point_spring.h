// A spring from a point of a body to a place in the world, as when a body is dragged with a mouse.
#pragma once
#include "core/bodies/body_store.h"
#include "core/controllers/commands.h"

// What to apply through this tick, in world axes: `force` at the point, and `torque` besides. `arm` is from the centre
// of mass to the point.
void tum_point_spring_wrench(const tum_point_spring *spring, const tum_body_properties *props,
                             const tum_rigid_state *now, v3 arm, const tum_tick *tick, v3 *force, v3 *torque);
