// Cooking: turning a shape's definition into the geometry that collision uses, and finding its mass. The result has
// the same bits on every processor.
#pragma once
#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/shapes/shape.h"

// Checks and cooks a definition, which takes a while for a large mesh. The caller holds one reference.
tum_shape *tum_shape_create(const tum_shape_def *def, tum_error *error);

// Cooks what a shape needs to be dynamic, once, or says why it can't be. Slow for a mesh, so do it off the tick
// first. Safe from many threads at once.
bool tum_shape_make_solid(tum_shape *shape, tum_error *error);
// Whether tum_shape_make_solid would return at once.
bool tum_shape_is_decomposed(const tum_shape *shape);

// Writes a shape, or reads and validates one (NULL on a fault), so that it collides with the same bits as before.
// `solid` includes what tum_shape_make_solid cooked; without it the bytes don't depend on whether that has run.
void tum_shape_archive(tum_archive *archive, tum_shape **shape, bool solid);
