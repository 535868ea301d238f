#include "core/contacts/pairs.h"

#include "core/bodies/surface.h"
#include "core/collision/collider_bundle.h"

_Static_assert(sizeof(tum_pair) == 48, "a pile has a dozen for each body");

void tum_pair_store_free(tum_pair_store *pairs) {
    tum_contact_pool_destroy(pairs->contact_pool);
    array_free(&pairs->all);
    array_free(&pairs->vacant);
    array_free(&pairs->active);
    array_free(&pairs->scenery_counts);
    array_free(&pairs->events);
    array_free(&pairs->wake_queue);
    array_free(&pairs->conveyed.velocities);
    tum_table_free(&pairs->conveyed.by_contact);
}

static bool comes_first(const tum_body *a, const tum_body *b) {
    if (a->props->sensor || b->props->sensor) return a->props->sensor;
    if (a->props->dynamic != b->props->dynamic) return a->props->dynamic;
    return a->props->radius != b->props->radius ? a->props->radius < b->props->radius : a->id < b->id;
}

static bool reports_events(const tum_body_properties *a, const tum_body_properties *b) {
    return a->sensor || a->reports_contacts || b->reports_contacts;
}

static bool is_with_scenery(const tum_body_properties *a, const tum_body_properties *b) {
    return !a->sensor && !b->dynamic;
}

static void set_with_scenery(tum_pair_store *pairs, tum_pair *pair, bool with_scenery) {
    if (pair->with_scenery == with_scenery) return;
    pair->with_scenery = with_scenery;
    tum_indices *counts = &pairs->scenery_counts;
    while (counts->count <= pair->body[0]) array_push(counts, 0);
    if (with_scenery)
        counts->items[pair->body[0]]++;
    else
        counts->items[pair->body[0]]--;
}

static void note_shapes(tum_pair *pair, const tum_body_properties *a, const tum_body_properties *b) {
    pair->fits_in_lane = tum_fits_in_lane(a->shape) && tum_fits_in_lane(b->shape);
    pair->has_faces = a->shape->type != TUM_SPHERE && b->shape->type != TUM_SPHERE;
    pair->has_detail = tum_has_surface_detail(a) || tum_has_surface_detail(b);
}

uint32_t tum_insert_pair(tum_pair_store *pairs, uint32_t index_a, uint32_t index_b, bool counted_a, bool counted_b) {
    assert(index_a != index_b && tum_may_pair(pairs->joints, index_a, index_b));
    uint32_t index = array_take_index(&pairs->all, &pairs->vacant);
    const tum_body_properties *a = tum_body_at(pairs->bodies, index_a)->props;
    const tum_body_properties *b = tum_body_at(pairs->bodies, index_b)->props;
    tum_pair *pair = tum_pair_at(pairs, index);
    *pair = (tum_pair){.body = {index_a, index_b},
                       .slack = -1,
                       .alive = true,
                       .sensor = a->sensor,
                       .reports_events = reports_events(a, b),
                       .counted = (uint8_t)(counted_a | counted_b << 1)};
    set_with_scenery(pairs, pair, is_with_scenery(a, b));
    note_shapes(pair, a, b);
    for (int side = 0; side < 2; side++) {
        tum_body *body = tum_pair_body(pairs, pair, side);
        EDGE_LINK(pairs->all.items, body->first_pair, tum_edge_key(index, side));
        body->pair_count += pair->counted >> side & 1;
    }
    return index;
}

void tum_activate_pair(tum_pair_store *pairs, uint32_t index) {
    tum_pair *pair = tum_pair_at(pairs, index);
    assert(pair->alive);
    if (!pair->active) array_push(&pairs->active, index);
    pair->active = true;
}

void tum_add_pair(tum_pair_store *pairs, uint32_t index_a, uint32_t index_b) {
    bool in_order = comes_first(tum_body_at(pairs->bodies, index_a), tum_body_at(pairs->bodies, index_b));
    uint32_t first = in_order ? index_a : index_b;
    uint32_t second = in_order ? index_b : index_a;
    const tum_body *a = tum_body_at(pairs->bodies, first);
    const tum_body *b = tum_body_at(pairs->bodies, second);
    bool is_with_static = b->tree == TUM_STATIC_TREE;
    bool counted_a = a->tree != TUM_STATIC_TREE && tum_counts_against(a->props, b->props);
    bool counted_b = !is_with_static && tum_counts_against(b->props, a->props);

    // A body in a crowd still has room for the floor.
    uint32_t cap = is_with_static ? 2 * TUM_MAX_PAIRS_PER_BODY : TUM_MAX_PAIRS_PER_BODY;
    if ((counted_a && a->pair_count >= cap) || (counted_b && b->pair_count >= cap)) {
        pairs->dropped++;
        tum_buffer_move(pairs->broad, index_a); // to try again
        return;
    }
    tum_activate_pair(pairs, tum_insert_pair(pairs, first, second, counted_a, counted_b));
}

tum_event *tum_toggle_touching(const tum_pair_store *pairs, tum_pair *pair, tum_events *events) {
    pair->touching = !pair->touching;
    tum_event_type begin = pair->sensor ? TUM_SENSOR_ENTER : TUM_CONTACT_BEGIN;
    tum_event_type end = pair->sensor ? TUM_SENSOR_EXIT : TUM_CONTACT_END;
    tum_event *event = array_add(events);
    *event = (tum_event){.type = pair->touching ? begin : end,
                         .a = tum_pair_body(pairs, pair, 0)->id,
                         .b = tum_pair_body(pairs, pair, 1)->id};
    return event;
}

void tum_clear_contacts(tum_pair_store *pairs, tum_pair *pair) {
    if (!pair->contacts) return;
    assert(pairs->with_contacts > 0);
    pairs->with_contacts--;
    tum_free_contacts(pairs->contact_pool, pair->contacts, 0);
    pair->contacts = NULL;
    pair->contact_count = 0;
}

void tum_remove_pair(tum_pair_store *pairs, uint32_t index) {
    tum_pair *pair = tum_pair_at(pairs, index);
    assert(pair->alive);
    if (pair->touching) tum_toggle_touching(pairs, pair, &pairs->events);
    tum_clear_contacts(pairs, pair);
    set_with_scenery(pairs, pair, false);
    for (int side = 0; side < 2; side++) {
        tum_body *body = tum_pair_body(pairs, pair, side);
        EDGE_UNLINK(pairs->all.items, body->first_pair, tum_edge_key(index, side));
        assert(body->pair_count >= (pair->counted >> side & 1));
        body->pair_count -= pair->counted >> side & 1;
    }
    pair->alive = false;
    if (!pair->active) array_push(&pairs->vacant, index);
}

void tum_refilter_pairs(tum_pair_store *pairs, uint32_t body, bool teleported) {
    for (uint32_t key = tum_body_at(pairs->bodies, body)->first_pair; key != TUM_NONE;) {
        uint32_t index = tum_edge_index(key);
        tum_pair *pair = tum_pair_at(pairs, index);
        const tum_body *a = tum_pair_body(pairs, pair, 0);
        const tum_body *b = tum_pair_body(pairs, pair, 1);
        key = EDGE_AT(pairs->all.items, key)->next;

        // One whose bodies would now come the other way round is found again by the next search.
        if (!tum_may_pair(pairs->joints, pair->body[0], pair->body[1]) || !comes_first(a, b) ||
            pair->sensor != a->props->sensor) {
            tum_remove_pair(pairs, index);
            continue;
        }
        set_with_scenery(pairs, pair, is_with_scenery(a->props, b->props));
        note_shapes(pair, a->props, b->props);
        pair->reports_events = reports_events(a->props, b->props);
        if (pair->touching && !pair->reports_events) tum_toggle_touching(pairs, pair, &pairs->events);
        if (teleported) tum_clear_contacts(pairs, pair);
        tum_invalidate_pair(pair);
        tum_activate_pair(pairs, index);
    }
}
