// How each type of shape is made. Private to this folder.
#pragma once
#include <assert.h>

#include "core/cooking/cooking.h"
#include "core/cooking/quickhull.h"
#include "core/shapes/source.h"

// An empty shape, with one reference.
tum_shape *tum_shape_allocate(tum_shape_type type);
// Checks a definition and keeps a copy, but cooks nothing.
tum_shape *tum_shape_define(const tum_shape_def *def, tum_error *error);
// Fills in the rest of a shape that has only been defined.
bool tum_shape_cook(tum_shape *shape, tum_error *error);

bool tum_validate_definition(const tum_shape_def *def, tum_error *error);
// How many triangles, cells or parts it has, each of which may have a material; or 0.
uint32_t tum_material_places(const tum_shape_def *def);
// The factors that a definition's `scale` stands for.
dv3 tum_definition_scale(const tum_shape_def *def);

void tum_cook_primitive(tum_shape *shape);
void tum_cook_heightfield(tum_shape *shape);
bool tum_cook_hull(tum_shape *shape, tum_error *error);
bool tum_cook_mesh(tum_shape *shape, tum_error *error);
bool tum_cook_compound(tum_shape *shape, tum_error *error);
bool tum_cook_mesh_solid(tum_shape *shape, tum_error *error);
bool tum_cook_compound_solid(tum_shape *shape, tum_error *error);
// For a scaled mesh, from the original's.
bool tum_map_mesh_solid(tum_shape *shape, tum_error *error);

// Gives a compound, whose pieces and mass are set, its bounds, radius and thickness.
void tum_bound_compound(tum_shape *shape);
// Gives a hull, whose mass is set, its polyhedron and the bounds, radius and thickness that follow from it.
void tum_hull_set_convex(tum_shape *shape, tum_convex *convex);
// Gives a mesh its solid. It takes over the polyhedra.
void tum_mesh_set_solid(tum_shape *shape, const tum_placed_convex *placed, uint32_t count);

// Sets a compound's mass from its pieces, counting space where they overlap once.
bool tum_compound_mass(tum_shape *shape, tum_error *error);
