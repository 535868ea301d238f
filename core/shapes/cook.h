// How each type of shape is made. Private to this folder.
#pragma once
#include <pthread.h>

#include "core/shapes/polytope.h"

struct tum_shape_source {
    tum_shape_def def;  // with its scale applied; owns its lists, and a reference to each part
    uint32_t depth;     // of compounds within compounds: 0 for any other type
    uint64_t triangles; // in the definitions of its meshes, each counted once
    bool static_only;
    pthread_mutex_t lock;   // held while the solid is cooked
    _Atomic bool settled;   // whether that has been tried
    tum_error solid_error;  // and what came of it
    tum_shape *solid_hulls; // a mesh's pieces, one for each item of `solid`
};

// Checks a definition and keeps a copy, but cooks nothing.
tum_shape *tum_shape_define(const tum_shape_def *def, tum_error *error);
// Fills in the rest of a shape that has only been defined.
bool tum_shape_cook(tum_shape *shape, tum_error *error);

bool tum_check_definition(const tum_shape_def *def, tum_error *error);
// The factors that a definition's `scale` stands for.
dv3 tum_definition_scale(const tum_shape_def *def);

void tum_cook_primitive(tum_shape *shape);
void tum_cook_heightfield(tum_shape *shape);
bool tum_cook_hull(tum_shape *shape, tum_error *error);
bool tum_cook_mesh(tum_shape *shape, tum_error *error);
bool tum_cook_compound(tum_shape *shape, tum_error *error);
bool tum_cook_mesh_solid(tum_shape *shape, tum_error *error);
bool tum_cook_compound_solid(tum_shape *shape, tum_error *error);

// Gives a hull, whose mass is set, its polyhedron and the measures that follow from that.
void tum_hull_adopt(tum_shape *shape, tum_convex *convex);
// Gives a mesh its solid. It takes over the polyhedra.
void tum_mesh_adopt_solid(tum_shape *shape, const tum_placed_convex *placed, uint32_t count);

// Copies `items`, whose shapes and poses are set.
tum_pieces *tum_pieces_create(const tum_piece *items, uint32_t count);
void tum_pieces_destroy(tum_pieces *pieces);
// Sets a compound's mass from its pieces, with what several share counted once.
bool tum_weigh_compound(tum_shape *shape, tum_error *error);
