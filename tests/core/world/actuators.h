// Wheels on axles, and what drives them.
#pragma once
#include "tests/core/world/scenery.h"

// A 1 m cube with this moment of inertia, which collides with nothing.
tum_body_def flywheel(double moment, double x);
// A flywheel that is hinged to the world about z, and owned by "ann". Gives the joint.
tum_id add_axle(tum_world *world, double moment, double x, tum_joint_options options);
// The same, of moment 1, on another body.
tum_id add_wheel_on(tum_world *world, tum_id body, double x, tum_joint_options options);
// A very heavy body, with so many wheels on it that its joints are iterated. They are at x = 2 and beyond.
tum_id add_crowded_hub(tum_world *world);

tum_joint_options servo(double stiffness, double damping);
tum_joint_options capped(tum_joint_options options, double cap);

tum_joint_state joint_state(const tum_world *world, tum_id joint);
// Steps it for a tenth of a second. Rounding makes a very stiff servo jitter from one tick to the next.
void measure_efforts(tum_world *world, const tum_id *joints, uint32_t count, double *means);
void set_effort(tum_world *world, tum_id joint, double effort, uint32_t ticks);
