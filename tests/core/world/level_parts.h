// Shapes and bodies for the tests of levels.
#pragma once
#include "core/shapes/doubles.h"
#include "tests/core/world/scenery.h"

tum_body_def cylinder(double radius, double height);
// A closed, concave mesh: an L that is 2 long in x and y, with legs 1 wide, and 1 deep in z. `scale` is the shape's
// own.
tum_body_def l_mesh(dv3 scale);
bool is_in_l(dv3 point);
// A box 2 by 1 by 2 about the origin, as a mesh with no top.
tum_body_def open_tub(void);
// Gives up the definitions' shapes, and places each by its definition's pose.
tum_body_def joined(const tum_body_def *parts, uint32_t count, const tum_material *materials);
// A static, level mesh or height field of 1 m cells, 40 m a side. The first material is where x < 0, and the second is
// the rest.
tum_body_def two_material_floor(tum_shape_type type, tum_material first, tum_material second);
tum_body_def scaled(tum_body_def def, v3 scale);
tum_body_def of_density(tum_body_def def, double density);
// A static sensor that is full of water.
tum_body_def water(tum_body_def def);
// 100 m a side and 20 m deep, with its surface at y = 0.
tum_body_def sea(void);
// Release it with free().
tum_keyframes *path_of(tum_loop_mode loop, const tum_keyframe *keys, uint32_t count);
void steer_character(tum_world *world, tum_id id, v3 velocity, float jump);
