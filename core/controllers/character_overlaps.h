// Getting a character out of what it starts a tick inside.
#pragma once
#include "core/controllers/character_sweeps.h"

// Finds what is within `reach`, for all of the tick's sweeps.
void tum_look_around(tum_mover *m, float reach);
// After that, gives the nearest place that is clear. Characters go in order of id.
v3 tum_escape_overlaps(const tum_mover *m, float reach);
