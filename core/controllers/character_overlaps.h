// Getting a character out of what it starts a tick inside.
#pragma once
#include "core/controllers/character_sweeps.h"

// Finds what is within `reach`, for all of the tick's sweeps.
void tum_look_around(tum_mover *m, float reach);
// After that, gives the nearest place that is clear. Characters go in order of id.
v3 tum_escape_overlaps(tum_mover *m);
// A sweep that only static and kinematic bodies stop, and with `still_only` not those that are moving. It first looks
// further around, if it goes beyond what has been found.
tum_mover_hit tum_sweep_scenery(tum_mover *m, v3 from, v3 direction, float distance, bool still_only);
