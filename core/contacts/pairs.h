// Pairs: two bodies whose fat AABBs touch and that may collide, or of which one senses the other. A pair holds their
// contacts, if they are close enough to have any.
#pragma once
#include "core/contacts/broad_phase.h"
#include "core/contacts/contact.h"
#include "core/contacts/filter.h"
#include "core/contacts/surfaces.h"

typedef struct {
    _Alignas(16) uint32_t body[2]; // indices. The first is the sensor, or else the smaller dynamic body.
    // m: how long the narrow phase may pass it over. With contacts, it is the cache error that they may reach. With
    // none, it is what is left of the gap, from which each step takes both bodies' motion bounds. Negative: look now.
    float slack;
    uint8_t contact_count;
    bool alive : 1;  // else its index is vacant, or will be once it leaves the active list
    bool active : 1; // it is in that list
    bool sensor : 1;
    bool reports_events : 1;
    bool with_scenery : 1; // its first body is dynamic, and its second is static or kinematic
    bool fits_in_lane : 1; // both shapes do: see tum_fits_in_lane
    bool has_faces : 1;    // neither is a sphere, so a manifold is found by clipping
    bool has_detail : 1;   // either body has materials, or is a conveyor: see surfaces.h
    bool touching;         // it has given a begin or an enter, and no end
    uint8_t counted;       // a bit for each body towards whose cap it counts
    tum_contact *contacts;
    tum_pair_hint hint;
    tum_edge edges[2];
} tum_pair;

typedef TUM_ARRAY(tum_event) tum_events;

typedef struct {
    tum_body_store *bodies;
    tum_joint_store *joints;
    tum_broad_phase *broad;

    TUM_ARRAY(tum_pair) all;
    tum_indices vacant;
    // Those that may have an awake body, in the order that they are solved. The narrow phase drops the others.
    tum_indices active;
    tum_indices scenery_counts; // by body index, up to the last that has had any: its pairs that are `with_scenery`
    tum_contact_pool *contact_pool;
    uint32_t with_contacts; // how many
    uint64_t dropped;       // for the cap, since the world was made or loaded
    bool has_dropped_some;  // in this step
    tum_events events;      // since the last step ended
    tum_conveyed conveyed;  // within a step
    tum_indices wake_queue; // bodies; empty between calls
} tum_pair_store;

#define FOR_EACH_PAIR(key, pairs, body) FOR_EACH_EDGE(key, (pairs)->all.items, (body)->first_pair)

static inline tum_pair *tum_pair_at(const tum_pair_store *pairs, uint32_t index) {
    assert(index < pairs->all.count);
    return &pairs->all.items[index];
}

static inline tum_body *tum_pair_body(const tum_pair_store *pairs, const tum_pair *pair, int side) {
    return tum_body_at(pairs->bodies, pair->body[side]);
}

// Has the narrow phase look at it in its next pass.
static inline void tum_invalidate_pair(tum_pair *pair) { pair->slack = -1; }

enum { TUM_MAX_PAIRS_PER_BODY = 512 };

// A pair counts towards a body's cap unless the other is much the smaller: a floor may carry any number.
static inline bool tum_counts_against(const tum_body_properties *own, const tum_body_properties *other) {
    return 2 * other->radius >= own->radius;
}

void tum_pair_store_free(tum_pair_store *pairs);

// Links a pair of which `body[0]` is `index_a`, and returns its index. It is not yet active.
uint32_t tum_insert_pair(tum_pair_store *pairs, uint32_t index_a, uint32_t index_b, bool counted_a, bool counted_b);
// Adds an active pair that tum_may_pair allows, unless a body is at its cap.
void tum_add_pair(tum_pair_store *pairs, uint32_t index_a, uint32_t index_b);
// Gives its end event if one is due. An active pair keeps its index until the narrow phase passes it.
void tum_remove_pair(tum_pair_store *pairs, uint32_t index);
void tum_activate_pair(tum_pair_store *pairs, uint32_t index);
// Outside the narrow phase.
void tum_clear_contacts(tum_pair_store *pairs, tum_pair *pair);
// After a body changes: removes the pairs that it may no longer have, and invalidates the rest. If it was `teleported`
// their contacts go too.
void tum_refilter_pairs(tum_pair_store *pairs, uint32_t body, bool teleported);

// Turns `touching` over, appends the begin or end that this calls for, and gives that for more to be filled in.
tum_event *tum_toggle_touching(const tum_pair_store *pairs, tum_pair *pair, tum_events *events);
