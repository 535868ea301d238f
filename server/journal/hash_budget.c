#include "server/journal/hash_budget.h"

#include <assert.h>

#include "server/system/clock.h"

#define BUCKET_NS (4 * TUM_MILLISECOND)
#define ASLEEP_INTERVAL_NS TUM_SECOND // between hashes of a world in which nothing moves

enum {
    CORE_SHARE = 100,  // all worlds' hashes together take one part in this many of one core
    MIN_ITEM_NS = 100, // the least that it takes to hash one body, joint or contact
};

static uint64_t count_items(const tum_instance *instance) {
    tum_world_stats stats = tum_world_statistics(instance->world);
    return 1 + (uint64_t)stats.bodies + stats.joints + stats.contacts;
}

// A world may have grown a thousandfold since its last hash, and the next would then stall it as a checkpoint does.
static uint64_t expected_cost_ns(const tum_hash_budget *budget, const tum_instance *instance) {
    uint64_t items = count_items(instance);
    uint64_t new_items = items > budget->cost_items ? items - budget->cost_items : 0;
    return budget->cost_ns + new_items * MIN_ITEM_NS;
}

void tum_hash_budget_refill(tum_hash_budget *budget, uint64_t now_ns, uint64_t worlds) {
    assert(worlds > 0 && now_ns >= budget->refilled_at_ns);
    uint64_t earned_ns = (now_ns - budget->refilled_at_ns) / (CORE_SHARE * worlds);
    budget->available_ns = tum_min_ns(budget->available_ns + earned_ns, BUCKET_NS);
    budget->refilled_at_ns = now_ns;
}

bool tum_hash_if_affordable(tum_hash_budget *budget, tum_instance *instance, uint64_t now_ns, uint64_t *hash) {
    if (budget->available_ns < expected_cost_ns(budget, instance)) return false;
    if (now_ns < budget->hashed_at_ns + ASLEEP_INTERVAL_NS && !tum_world_statistics(instance->world).awake)
        return false;

    uint64_t start_ns = tum_thread_time_ns();
    *hash = tum_instance_hash(instance);
    tum_hash_budget_note_cost(budget, instance, tum_thread_time_ns() - start_ns);
    budget->available_ns -= tum_min_ns(budget->cost_ns, budget->available_ns);
    budget->hashed_at_ns = now_ns;
    return true;
}

void tum_hash_budget_note_cost(tum_hash_budget *budget, const tum_instance *instance, uint64_t cost_ns) {
    budget->cost_ns = cost_ns;
    budget->cost_items = count_items(instance);
}
