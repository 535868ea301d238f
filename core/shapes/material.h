// What a part of a shape's surface is made of.
#pragma once
#include "core/base/limits.h"
#include "core/base/maths.h"

enum { TUM_MAX_MATERIALS = 256 }; // of one definition

// As a material's friction or restitution: that of the body which has the shape.
#define TUM_OF_THE_BODY (-1.0f)

// It has no padding, since definitions are hashed as bytes.
typedef struct {
    char name[TUM_MAX_NAME_BYTES + 4];
    float friction, restitution;
} tum_material;

typedef struct tum_shape tum_shape;

// The material of the surface that is nearest to `point`, or NULL if that has none. `normal` is the surface's there,
// and settles ties, as between a floor and a wall, that are closer than `tolerance`. All are in the shape's frame.
const tum_material *tum_material_at(const tum_shape *shape, v3 point, v3 normal, float tolerance);
