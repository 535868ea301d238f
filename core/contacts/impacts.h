// A fast body's speculative contacts are made along its whole predicted path. Past the first thing that stops it, that
// path is not taken, so the contacts there are left out: it must not strike what is behind a wall. Continuous
// collision, after the solver, covers the path that it really takes.
#pragma once
#include "core/contacts/narrow_phase.h"

// Notes an impact for each of the contact's bodies that is fast. `constraint` is its place in its graph chunk.
void tum_note_impacts(const tum_pair_store *pairs, const tum_pair *pair, const tum_contact *contact,
                      uint32_t constraint, tum_narrow_chunk *chunk);
// Takes both bodies from each constraint that is struck too late, so that planning passes it over.
void tum_drop_occluded_impacts(tum_narrow_phase *narrow);
