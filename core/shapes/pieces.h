// A shape as a flat list of simpler ones: a compound's parts at every depth, or the convex pieces of a mesh's solid.
#pragma once
#include "core/shapes/bvh.h"

typedef struct tum_shape tum_shape;

typedef struct {
    // Never a compound. In a solid list it is convex: a sphere, capsule, box, cylinder or hull. In a compound's plain
    // list it may also be a plane, a height field or a mesh's surface.
    const tum_shape *shape;
    pose pose;       // in the whole shape's frame
    aabb bounds;     // likewise
    uint32_t number; // its place in the list that tum_pieces_create was given
    // Its own bounds, as a box in that frame. `rows` are the columns of the rotation into the box's axes.
    tum_f4 rows[3], center, half;
} tum_piece;

typedef struct {
    uint32_t count;
    tum_piece *items; // in the tree's order
    tum_bvh bvh;      // one piece a leaf
    float thickness;  // of the thinnest
} tum_pieces;

// Copies `items`, whose shapes and poses are set.
tum_pieces *tum_pieces_create(const tum_piece *items, uint32_t count);
void tum_pieces_destroy(tum_pieces *pieces);
