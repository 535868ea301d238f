// Pairs: bodies whose boxes touch and that may collide, or of which one senses the other.
#pragma once
#include "core/dynamics/sim.h"

bool tum_may_pair(const tum_sim *sim, uint32_t index_a, uint32_t index_b);

// A pair counts towards a body's cap unless the other is much the smaller: a floor may carry any number.
static inline bool tum_counts_against(const tum_traits *own, const tum_traits *other) {
    return 2 * other->radius >= own->radius;
}
enum { TUM_MAX_PAIRS_PER_BODY = 512 };

// Links a pair of which `body[0]` is `index_a`. It is not listed yet.
uint32_t tum_link_pair(tum_sim *sim, uint32_t index_a, uint32_t index_b, bool counted_a, bool counted_b);
// Adds and lists a pair that tum_may_pair allows, unless a body is at its cap.
void tum_add_pair(tum_sim *sim, uint32_t index_a, uint32_t index_b);
// Gives its end event if one is due. A listed pair keeps its index until the narrow phase passes it.
void tum_remove_pair(tum_sim *sim, uint32_t pair_index);
void tum_list_pair(tum_sim *sim, uint32_t pair_index);
// After a body changes: removes the pairs that it may no longer have, and has the rest looked at again.
void tum_review_pairs(tum_sim *sim, uint32_t index, bool placed);

// Appends the begin or end that a change of `touching` calls for, and gives it for more to be filled in.
tum_event *tum_flip_touching(const tum_sim *sim, tum_pair *pair, tum_events *events);

// Adds the pairs of every body whose box has changed.
void tum_find_pairs(tum_sim *sim);
// Clears `moved` on the bodies that the next survey might not reach.
void tum_forget_moves(tum_sim *sim);
struct tum_search *tum_search_create(void);
void tum_search_destroy(struct tum_search *search);
