// Composite colliders that roll on each other from piece to piece, as gears do.
//
// A tooth that is a little ahead in the prediction first touches the next with its tip, where the normal gives quite
// the wrong ratio. Held for the rest of the tick, that plane kicks the other gear or jams it. What the solver leaves is
// the state at the end of the tick, so for such a pair the contacts are made there.
#pragma once
#include "core/collision/reduction.h"

// `hint` is the pair's from the last tick.
bool tum_may_mesh(const tum_collider *a, const tum_collider *b, tum_pair_hint hint, float margin);

// Whether the contacts that were made at the end of the tick are shallow enough to have the right normals.
bool tum_meshes_smoothly(const tum_reducer *at_end);

// Gears that rattle are predicted to end deep in each other, where their contacts would make them rattle more. This
// gives a better prediction, by changing the sizes of their turns as one of the deep contacts in `reducer` would. It
// takes the one that asks least, since a tooth's tip overstates the mismatch. Returns false if each asks too much: then
// they are colliding, and not rattling.
bool tum_match_turns(const tum_reducer *reducer, tum_collider *a, tum_collider *b);
