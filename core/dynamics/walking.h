// How a character gets from one tick to the next: collide and slide, with steps, slopes and platforms.
//
// Its path is planned by sweeps against the world as the tick begins, and the step then carries it straight to the end.
// The solver only ever sees it against dynamic bodies, which can knock it sideways.
#pragma once
#include "core/base/ranked.h"
#include "core/dynamics/sim.h"

typedef struct {
    tum_id id;
    v3 planned;  // the velocity that it was last given: any difference since is a knock
    v3 momentum; // per kg, besides walking: falling, knocks, and what a platform left it with
    v3 intent;   // the velocity that it would have had in this tick with nothing in its way; not saved
    bool grounded;
} tum_walker;

// The gap that a character keeps from what it touches.
static inline float tum_skin(const tum_traits *traits) { return traits->margin / 2; }

// Plans an awake character's tick, sets its velocity, and pushes what it walks into or stands on. Characters go in
// order of id, with the trees settled. `nearby` is scratch.
void tum_walk(tum_sim *sim, uint32_t index, tum_walker *walker, v3 velocity, float jump, tum_ranking *nearby);
