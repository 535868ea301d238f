// Which bodies go into a partial state, for the files of this folder. subset.h is the interface.
//
// The player's own bodies come first and then the nearest dynamic ones, each with all that it is jointed to. Whatever
// else those touch is added so that nothing loses its support: scenery as it is, and dynamic bodies frozen. The nearest
// scenery fills the rest.
#pragma once
#include "core/world/internal.h"
#include "core/world/subset.h"

// How much of one body's list of pairs or joints is looked through. A barge may carry any number of pebbles.
enum { TUM_SUBSET_EDGES = 2 * TUM_MAX_PAIRS_PER_BODY };

typedef enum { TUM_LEFT_OUT, TUM_SIMULATED, TUM_HELD_STILL, TUM_SCENERY } tum_subset_role;

typedef struct {
    const tum_world *world;
    const tum_subset_query *query;
    tum_indices bodies; // the simulated ones first
    tum_table roles;    // by body index
} tum_subset;

// The broad phase's trees must be up to date.
tum_subset tum_choose_subset(const tum_world *world, const tum_subset_query *query);
void tum_subset_free(tum_subset *subset);

static inline tum_subset_role tum_role_in(const tum_subset *subset, uint32_t body) {
    uint32_t role = tum_table_find(&subset->roles, body);
    return role == TUM_NONE ? TUM_LEFT_OUT : (tum_subset_role)role;
}

static inline bool tum_is_own(const tum_subset *subset, const char *owner) {
    return owner && tum_same_text(owner, subset->query->player);
}
