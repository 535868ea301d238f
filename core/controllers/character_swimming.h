// A character in a fluid. A capsule is far bulkier than the person whom it stands for, so whatever its mass it floats
// as a swimmer does, with its head out, and treads water so that it doesn't bob.
#pragma once
#include "core/controllers/character_motion.h"

// Changes its free velocity and its input for this tick. Returns what is left of `gravity`, in m/s^2 along Y.
float tum_swim(const tum_mover *m, tum_character *character, tum_character_input *input, float gravity);
