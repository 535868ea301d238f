// What each type of push does to its body, within the caps that a player is held to. `body` is an index.
#pragma once
#include "core/contacts/pairs.h"
#include "core/controllers/commands.h"

enum { TUM_ALLOWANCE_PERIODS = 10 }; // in a second

// A sliding window over what players' impulses have used of a body's `max_impulse`.
typedef struct {
    tum_id body;
    uint64_t period; // the newest, counted from the world's start
    float linear[TUM_ALLOWANCE_PERIODS + 1], angular[TUM_ALLOWANCE_PERIODS + 1];
} tum_allowance;

// The sum of players' forces on a body, which is capped as a whole.
typedef struct {
    uint32_t body;
    v3 force, torque;
} tum_capped_sum;

// Zero but for `pairs` is an empty one.
typedef struct {
    tum_pair_store *pairs;
    TUM_ARRAY(tum_allowance) allowances;
    tum_table allowances_by_body;   // by id
    TUM_ARRAY(tum_capped_sum) sums; // within a step
    tum_table sums_by_body;         // by index
} tum_push_effects;

void tum_push_effects_free(tum_push_effects *effects);

void tum_deliver_impulse(tum_push_effects *effects, uint32_t body, const tum_push *push);
// Forgets the allowances that have not been drawn on for a second.
void tum_expire_allowances(tum_push_effects *effects);

// Turns a force's point in the world into the spot on the body that is there now.
void tum_pin_force(const tum_push_effects *effects, uint32_t body, tum_push *push);
void tum_exert_force(tum_push_effects *effects, uint32_t body, const tum_push *push);
// Applies the sums of players' forces, once all have been exerted.
void tum_exert_capped_forces(tum_push_effects *effects);

// Gives a kinematic body the velocity that arrives on time.
void tum_steer_move(tum_push_effects *effects, uint32_t body, const tum_push *push);
void tum_stop_move(tum_push_effects *effects, uint32_t body, const tum_push *push);
