// Pairs: bodies whose boxes touch and that may collide, or of which one senses the other.
#pragma once
#include "core/dynamics/sim.h"

// The kinds of a tum_filter. A sensor is of no other kind.
enum {
    TUM_STATIC_KIND = 1,
    TUM_KINEMATIC_KIND = 2,
    TUM_DYNAMIC_KIND = 4,
    TUM_CHARACTER_KIND = 8,
    TUM_SENSOR_KIND = 16,
    TUM_SCENERY_KINDS = TUM_STATIC_KIND | TUM_KINEMATIC_KIND,
    TUM_SOLID_KINDS = TUM_SCENERY_KINDS | TUM_DYNAMIC_KIND | TUM_CHARACTER_KIND,
};

// What a body is filed under in a tree.
static inline tum_filter tum_filter_of(const tum_traits *traits) {
    static const uint8_t kinds[] = {[TUM_STATIC] = TUM_STATIC_KIND,
                                    [TUM_KINEMATIC] = TUM_KINEMATIC_KIND,
                                    [TUM_DYNAMIC] = TUM_DYNAMIC_KIND,
                                    [TUM_CHARACTER] = TUM_CHARACTER_KIND};
    return (tum_filter){.layer = traits->layer,
                        .mask = traits->mask,
                        .kinds = traits->sensor ? TUM_SENSOR_KIND : kinds[traits->def.motion]};
}

// Matches the bodies of `kinds` that tum_may_pair allows it, joints aside.
static inline tum_filter tum_partner_filter(const tum_traits *traits, uint32_t kinds) {
    if (traits->sensor)
        kinds &= TUM_SOLID_KINDS & ~TUM_STATIC_KIND;
    else if (traits->def.motion == TUM_STATIC)
        kinds &= TUM_DYNAMIC_KIND | TUM_CHARACTER_KIND;
    else if (!traits->dynamic)
        kinds &= ~(uint32_t)TUM_SCENERY_KINDS;
    return (tum_filter){.layer = traits->layer, .mask = traits->mask, .kinds = kinds};
}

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
