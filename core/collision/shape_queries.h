// What shape_queries.c offers within this folder, beside tum_shapes_overlap and tum_cast_shape.
#pragma once
#include "core/collision/narrow.h"

// The most negative distance between any two of their subshapes, or 0 if none overlap. It ignores their motion.
float tum_deepest_overlap(const tum_collider *a, const tum_collider *b);
