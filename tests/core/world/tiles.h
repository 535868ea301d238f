// Floors of separate flush bodies, and things to slide over them.
#pragma once
#include "tests/core/world/scenery.h"

typedef enum {
    BOX_TILE,
    HULL_TILE,
    DISC_TILE, // a cylinder, wide enough to overlap the next
    COMPOUND_TILE,
    CLOSED_MESH_TILE,
    OPEN_MESH_TILE,
    HEIGHTS_TILE, // this one can't be kinematic
    TILE_KINDS
} tile_kind;

typedef enum {
    BOX_SLIDER,
    BALL_SLIDER,
    CAPSULE_SLIDER, // lying down
    PUCK_SLIDER,
    HULL_SLIDER,
    COMPOUND_SLIDER,
    MESH_SLIDER,
    SLIDER_KINDS
} slider_kind;

// A static square whose top is centred at y = 0. Its position and rotation are set.
tum_body_def tile(tile_kind kind, double side, double thickness);
// About `size` across, and standing on y = 0. Its position and rotation are set.
tum_body_def slider(slider_kind kind, double size);
// Turns a body about the origin, and then shifts it.
tum_body_def placed(tum_body_def def, quat rotation, dv3 shift);
