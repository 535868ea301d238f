#include "core/dynamics/pairs.h"

#include "core/dynamics/boxes.h"
#include "core/dynamics/contacts.h"

_Static_assert(sizeof(tum_pair) == 48, "a pile has a dozen for each body");

// Walks both lists in step, since either body may be an anchor with thousands of joints.
static bool held_apart_by_joint(const tum_sim *sim, uint32_t index_a, uint32_t index_b) {
    uint32_t entries[2] = {sim->bodies.items[index_a].first_joint, sim->bodies.items[index_b].first_joint};
    for (int turn = 0; entries[0] != TUM_NONE && entries[1] != TUM_NONE; turn ^= 1) {
        const tum_joint *joint = &sim->joints.items[entries[turn] / 2];
        uint32_t side = entries[turn] % 2;
        if (joint->body[side ^ 1] == (turn ? index_a : index_b) && !joint->options.collide) return true;
        entries[turn] = joint->edges[side].next;
    }
    return false;
}

bool tum_may_pair(const tum_sim *sim, uint32_t index_a, uint32_t index_b) {
    const tum_traits *a = sim->bodies.items[index_a].traits, *b = sim->bodies.items[index_b].traits;
    if (!(a->mask & b->layer) || !(b->mask & a->layer)) return false;
    if (a->sensor || b->sensor) return a->sensor != b->sensor && (a->sensor ? b : a)->def.motion != TUM_STATIC;
    return (a->dynamic || b->dynamic) && !held_apart_by_joint(sim, index_a, index_b);
}

static bool comes_first(const tum_body *a, const tum_body *b) {
    if (a->traits->sensor || b->traits->sensor) return a->traits->sensor;
    if (a->traits->dynamic != b->traits->dynamic) return a->traits->dynamic;
    return a->traits->radius != b->traits->radius ? a->traits->radius < b->traits->radius : a->id < b->id;
}

static bool gives_events(const tum_traits *a, const tum_traits *b) { return a->sensor || a->reports || b->reports; }

uint32_t tum_link_pair(tum_sim *sim, uint32_t index_a, uint32_t index_b, bool counted_a, bool counted_b) {
    uint32_t index = TAKE_INDEX(&sim->pairs, &sim->vacant_pairs);
    const tum_traits *a = sim->bodies.items[index_a].traits, *b = sim->bodies.items[index_b].traits;
    tum_pair *pair = &sim->pairs.items[index];
    *pair = (tum_pair){.body = {index_a, index_b},
                       .slack = -1,
                       .alive = true,
                       .sensor = a->sensor,
                       .watched = gives_events(a, b),
                       .counted = (uint8_t)(counted_a | counted_b << 1)};
    for (uint32_t side = 0; side < 2; side++) {
        tum_body *body = &sim->bodies.items[pair->body[side]];
        EDGE_LINK(sim->pairs.items, body->first_pair, 2 * index + side);
        body->pair_count += pair->counted >> side & 1;
    }
    return index;
}

void tum_list_pair(tum_sim *sim, uint32_t pair_index) {
    tum_pair *pair = &sim->pairs.items[pair_index];
    if (!pair->listed) array_push(&sim->listed_pairs, pair_index);
    pair->listed = true;
}

void tum_add_pair(tum_sim *sim, uint32_t index_a, uint32_t index_b) {
    bool in_order = comes_first(&sim->bodies.items[index_a], &sim->bodies.items[index_b]);
    uint32_t first = in_order ? index_a : index_b, second = in_order ? index_b : index_a;
    const tum_body *a = &sim->bodies.items[first], *b = &sim->bodies.items[second];
    bool fixed = b->tree == TUM_STATIC_TREE;
    bool counted_a = a->tree != TUM_STATIC_TREE && tum_counts_against(a->traits, b->traits);
    bool counted_b = !fixed && tum_counts_against(b->traits, a->traits);
    // A body in a crowd still has room for the floor.
    uint32_t cap = fixed ? 2 * TUM_MAX_PAIRS_PER_BODY : TUM_MAX_PAIRS_PER_BODY;
    if ((counted_a && a->pair_count >= cap) || (counted_b && b->pair_count >= cap)) {
        sim->dropped_pairs++;
        tum_mark_fresh(sim, index_a); // to try again
        return;
    }
    tum_list_pair(sim, tum_link_pair(sim, first, second, counted_a, counted_b));
}

tum_event *tum_flip_touching(const tum_sim *sim, tum_pair *pair, tum_events *events) {
    pair->touching = !pair->touching;
    tum_event_type begin = pair->sensor ? TUM_SENSOR_ENTER : TUM_CONTACT_BEGIN;
    tum_event_type end = pair->sensor ? TUM_SENSOR_EXIT : TUM_CONTACT_END;
    tum_event *event = array_add(events);
    *event = (tum_event){.type = pair->touching ? begin : end,
                         .a = sim->bodies.items[pair->body[0]].id,
                         .b = sim->bodies.items[pair->body[1]].id};
    return event;
}

void tum_remove_pair(tum_sim *sim, uint32_t pair_index) {
    tum_pair *pair = &sim->pairs.items[pair_index];
    if (pair->touching) tum_flip_touching(sim, pair, &sim->events);
    tum_clear_contacts(sim, pair);
    for (uint32_t side = 0; side < 2; side++) {
        tum_body *body = &sim->bodies.items[pair->body[side]];
        EDGE_UNLINK(sim->pairs.items, body->first_pair, 2 * pair_index + side);
        body->pair_count -= pair->counted >> side & 1;
    }
    pair->alive = false;
    if (!pair->listed) array_push(&sim->vacant_pairs, pair_index);
}

void tum_review_pairs(tum_sim *sim, uint32_t index, bool placed) {
    for (uint32_t entry = sim->bodies.items[index].first_pair; entry != TUM_NONE;) {
        uint32_t pair_index = entry / 2;
        tum_pair *pair = &sim->pairs.items[pair_index];
        const tum_body *a = &sim->bodies.items[pair->body[0]], *b = &sim->bodies.items[pair->body[1]];
        entry = pair->edges[entry % 2].next;
        if (!tum_may_pair(sim, pair->body[0], pair->body[1]) || !comes_first(a, b) ||
            pair->sensor != a->traits->sensor) {
            tum_remove_pair(sim, pair_index);
            continue;
        }
        pair->watched = gives_events(a->traits, b->traits);
        if (pair->touching && !pair->watched) tum_flip_touching(sim, pair, &sim->events);
        if (placed) tum_clear_contacts(sim, pair);
        pair->slack = -1;
        tum_list_pair(sim, pair_index);
    }
}
