// Meshes made by formula, for tests and benchmarks.
#pragma once
#include "core/base/memory.h"
#include "core/cooking/cooking.h"
#include "core/shapes/doubles.h"

// Zero is an empty one. Each `add` appends a shell that faces outward.
typedef struct {
    TUM_ARRAY(dv3) vertices;
    tum_indices corners;
} model;

void model_add_triangle(model *m, uint32_t a, uint32_t b, uint32_t c);
// Its last two triangles are the top.
void model_add_box(model *m, dv3 size, dv3 center);
// Turns an anticlockwise loop of (radius, y) points about the y axis.
void model_add_lathe(model *m, const double (*profile)[2], uint32_t points, uint32_t sides);
// The same for a profile whose ends are not joined, which gives a surface with no thickness.
void model_add_open_lathe(model *m, const double (*profile)[2], uint32_t points, uint32_t sides);
void model_add_torus(model *m, double radius, double tube, uint32_t sides, uint32_t tube_sides);
// `bumps` is the depth of its dents, as a fraction of the radius.
void model_add_ball(model *m, double radius, dv3 center, uint32_t sides, double bumps);
// The lower half of a hollow ball.
void model_add_bowl(model *m, double radius, double wall, uint32_t sides);
// 1.5 tall and 1 in radius, standing on y = 0.
void model_add_cup(model *m, double wall, uint32_t sides);
// A trefoil about 2 across.
void model_add_knot(model *m, double tube, uint32_t sides, uint32_t tube_sides);
// Teeth from radius 0.8 to 1, a bore of radius 0.3, and 0.3 thick.
void model_add_gear(model *m, uint32_t teeth);
// A square of hills, open at its edges, `cells` metres a side.
void model_add_terrain(model *m, uint32_t cells, double height);

// Reverses the triangles from `first` up to `end`.
void model_flip(model *m, uint32_t first, uint32_t end);
// Moves the vertices from `first` on.
void model_place(model *m, uint32_t first, quat rotation, dv3 position);
// Gives each triangle vertices of its own.
void model_unweld(model *m);
static inline uint32_t model_triangles(const model *m) { return m->corners.count / 3; }

tum_shape_def model_def(const model *m);
void model_free(model *m);
