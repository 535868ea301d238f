// Finds a free spot for a new avatar.
#pragma once
#include "server/commands/instance.h"

// Moves `def` to a spot where `shape` overlaps nothing, near the spawn point of the avatar whose `turn` this is.
// Returns false if it finds none.
bool tum_find_spawn_position(tum_instance *instance, uint32_t turn, tum_body_def *def, const tum_shape *shape);
