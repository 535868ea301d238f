// The world's characters, and what each has been told to do.
#pragma once
#include "core/dynamics/walking.h"
#include "core/world/world.h"

typedef struct {
    TUM_ARRAY(tum_walker) walkers; // by ascending id
    tum_ranking nearby;
} tum_characters;

// Call when a body is made or removed, or a command sets its motion or velocity: it starts afresh, or is forgotten.
void tum_enlist_character(tum_world *world, tum_id id, bool is_character);
const tum_walker *tum_find_walker(const tum_world *world, tum_id id);
// Call when a command moves a body: a character is not on the ground until it has found it again.
void tum_lift_character(tum_world *world, tum_id id);
void tum_move_characters(tum_world *world);
// Gives the step's contact events the impulses that the solver never saw: those of characters stopping short.
void tum_weigh_bumps(tum_world *world);
void tum_archive_characters(tum_archive *archive, tum_world *world);
