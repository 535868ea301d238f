// Finds a free spot for a new avatar.
#pragma once
#include "server/commands/instance.h"

// Moves `def` to a spot near the next spawn point where `shape` overlaps nothing. Returns false if it finds none.
bool tum_find_spawn_position(tum_instance *instance, tum_body_def *def, const tum_shape *shape);
