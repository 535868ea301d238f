// The space that a shape keeps a fluid out of. For a mesh that is its repaired solid, so an open hull displaces up to
// its rim, and a sealed cavity displaces too.
#pragma once
#include "core/shapes/soup.h"

typedef struct tum_displacement {
    double volume; // more than the shape's own if it has cavities
    double weight; // what the triangles' volumes are multiplied by: 1, but for facets and overlaps that are left in
    float radius;  // of a sphere that holds them
    uint32_t count;
    v3 corners[]; // a tum_soup, relative to the shape's centre of mass. A round shape has a meridian along +x.
} tum_displacement;

// For a shape that can be dynamic. It is made when first asked for, and lasts as long as the shape. Safe from many
// threads at once.
const tum_displacement *tum_shape_displacement(const tum_shape *shape);
