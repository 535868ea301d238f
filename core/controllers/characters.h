// The character controller: collide and slide, with steps, slopes and platforms.
//
// A character's path is planned by sweeps against the world as the tick begins, and the step then carries it straight
// to the end. The solver only ever sees it against dynamic bodies, which can knock it sideways.
//
//     characters          the list of them, and what each has been told to do
//     character_motion    one tick of one character
//     character_slides    its moves: along the ground, up a step, and up or down
//     character_overlaps  getting out of what it starts inside, crowds included
//     character_crushing  giving way to kinematic bodies, and being caught by them
//     character_sweeps    what is near it, and sweeps against that
#pragma once
#include "core/controllers/character_motion.h"
#include "core/controllers/pushes.h"

typedef struct {
    tum_controller controller;
    const tum_pushes *pushes;     // which holds their walks
    TUM_ARRAY(tum_character) all; // by ascending id
    tum_character_scene scene;
    tum_indices braced; // within a step
} tum_characters;

void tum_characters_init(tum_characters *characters, tum_pair_store *pairs, const tum_pushes *pushes);

// NULL unless that body is a character.
tum_character *tum_find_character(const tum_characters *characters, tum_id id);
// Call when a body is made or removed, or a command sets its motion or velocity: it starts afresh, or is forgotten.
void tum_reset_character(tum_characters *characters, tum_id id, bool is_character);
// Call when any body is teleported.
void tum_note_character_placed(tum_characters *characters, tum_id id);
