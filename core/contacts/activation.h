// Waking, sleeping and freezing. A sleeping island is not stored: it keeps its contacts and joints, and wakes by a
// breadth-first search through them.
#pragma once
#include "core/contacts/pairs.h"

// Wakes a body and its island, and restarts its sleep timer. A static or frozen body stays as it is.
void tum_wake(tum_pair_store *pairs, uint32_t index);
// Wakes the dynamic bodies that touch it or are jointed to it.
void tum_wake_neighbours(tum_pair_store *pairs, uint32_t index);
void tum_wake_all(tum_pair_store *pairs);

// Between steps: holds a body where it is until a command sets it, as for one that leaves the coordinate range.
void tum_freeze_body(tum_pair_store *pairs, uint32_t index);
// Ends a step: sleepy bodies go to sleep, and those out of bounds are frozen. Lists them all in `deactivated`.
void tum_deactivate_bodies(tum_pair_store *pairs, tum_indices *deactivated);
