// One tick of one character.
#pragma once
#include "core/controllers/character_sweeps.h"

// What a character carries from tick to tick, beside its body's state.
typedef struct {
    tum_id id;
    v3 planned_velocity; // that it was last given: any difference since is a knock from the solver or a command
    v3 free_velocity;    // what it has besides walking: from falling, knocks, and the platform that it left
    v3 desired_velocity; // that it would have had in this tick with nothing in its way; not saved
    bool grounded;
    tum_crushers crushers;
    float pusher_reach; // m: within which it finds the pushers that may reach it in this tick; not saved
    bool is_in_the_way; // of one of them, while it sleeps; not saved
} tum_character;

typedef struct {
    v3 velocity;     // horizontal
    float jump;      // m/s upwards, if it is on the ground or at the surface of a fluid
    float stroke;    // m/s upwards, if it swims
    float max_speed; // of `velocity` and `stroke` together
} tum_character_input;

// Plans an awake character's tick, sets its velocity, and pushes what it walks into or stands on. Characters go in
// order of id, with the trees up to date.
void tum_plan_character(tum_character_scene *scene, uint32_t index, tum_character *character,
                        tum_character_input input);
