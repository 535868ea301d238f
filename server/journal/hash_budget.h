// Chooses the ticks whose hashes are stored for `tumble replay`. The closer they are, the closer it can place a
// difference, so as many are hashed as a token bucket of processor time allows.
#pragma once
#include "server/commands/instance.h"

// Start from zero.
typedef struct {
    uint64_t available_ns; // in the bucket
    uint64_t refilled_at_ns;
    uint64_t hashed_at_ns;
    uint64_t cost_ns;    // of the last hash
    uint64_t cost_items; // the bodies, joints and contacts that the world had then
} tum_hash_budget;

// The time is shared equally among `worlds`.
void tum_hash_budget_refill(tum_hash_budget *budget, uint64_t now_ns, uint64_t worlds);
// Returns whether it hashed the world.
bool tum_hash_if_affordable(tum_hash_budget *budget, tum_instance *instance, uint64_t now_ns, uint64_t *hash);
// Saving a world costs about what hashing it does, so a checkpoint renews the estimate too.
void tum_hash_budget_note_cost(tum_hash_budget *budget, const tum_instance *instance, uint64_t cost_ns);
