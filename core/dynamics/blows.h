// A fast body's contacts are made for its foreseen path. Past the first thing that stops it, that path is not taken, so
// the contacts there are left out: it must not strike what is behind a wall. The sweep after solving covers the real
// path.
#pragma once
#include "core/dynamics/graph.h"

// Call for the chunk's newest link.
void tum_note_blow(const tum_sim *sim, const tum_pair *pair, const tum_contact *contact, tum_chunk *chunk);
void tum_drop_hidden_blows(tum_graph *graph);
