// Triangles from a model's faces and strips.
#pragma once
#include "server/import/model.h"

// Adds triangles that cover a face once and keep its winding and its edges. `face` has indices into the mesh's
// vertices, which are finite. It may be concave or bent, repeat vertices, touch itself, and reach holes along slits.
// Returns false if its outline crosses itself, so that it has no inside.
bool tum_triangulate(tum_model_mesh *mesh, const uint32_t *face, uint32_t count);
#define TUM_CROSSES_ITSELF "crosses itself, or is bent too far to have an inside; triangulate it before exporting"

// Adds a triangle, unless two of its corners are at one place, as where strips are joined.
void tum_add_triangle(tum_model_mesh *mesh, uint32_t a, uint32_t b, uint32_t c);
void tum_add_strip(tum_model_mesh *mesh, const uint32_t *strip, uint32_t count);
