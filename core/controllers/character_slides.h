// A character's moves, each made of a few sweeps: along the ground, up a step, and up or down.
#pragma once
#include "core/controllers/character_sweeps.h"

typedef struct {
    v3 at;
    tum_mover_hit wall; // the first that it met, if any
} tum_slide;

// Goes up gentle slopes at the same horizontal speed. Anything steeper is a wall, to slide along but never up.
tum_slide tum_slide_horizontally(const tum_mover *m, v3 from, v3 wanted);
// For a slide from `from` that met a wall: replaces it by one over the top, if that is a step.
void tum_try_step(const tum_mover *m, v3 from, const tum_mover_hit *ground, v3 wanted, tum_slide *slide);
// Rises or falls, sliding off whatever is too steep to stand on. Gives what it lands on. Zeroes `speed` if it is
// stopped in some other way.
tum_mover_hit tum_slide_vertically(const tum_mover *m, v3 *at, float rise, float *speed);
// What it could stand on within that distance below. It is moved down onto that.
tum_mover_hit tum_find_ground(const tum_mover *m, v3 *at, float within);
