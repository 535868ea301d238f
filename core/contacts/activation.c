#include "core/contacts/activation.h"

static void activate(tum_pair_store *pairs, uint32_t index) {
    tum_activate_body(pairs->bodies, index);
    tum_refile_proxy(pairs->broad, index);
    array_push(&pairs->wake_queue, index);
}

static void deactivate(tum_pair_store *pairs, uint32_t index) {
    tum_deactivate_body(pairs->bodies, index);
    tum_refile_proxy(pairs->broad, index);
}

static void activate_if_sleeping(tum_pair_store *pairs, uint32_t index) {
    if (index != TUM_NONE && tum_is_sleeping_dynamic(tum_body_at(pairs->bodies, index))) activate(pairs, index);
}

// Visits the bodies that are jointed to it, and those of the joints that are geared to its own.
static inline void visit_jointed(tum_pair_store *pairs, const tum_body *body,
                                 void (*visit)(tum_pair_store *, uint32_t)) {
    FOR_EACH_JOINT(key, pairs->joints, body) {
        const tum_joint *joint = EDGE_ITEM(pairs->joints->all.items, key);
        visit(pairs, joint->body[1 - tum_edge_side(key)]);
        FOR_EACH_GEAR(gear, pairs->joints, joint) {
            for (int side = 0; side < 2; side++) visit(pairs, tum_geared_partner(pairs->joints, gear)->body[side]);
        }
    }
}

static void drain_wake_queue(tum_pair_store *pairs) {
    for (uint32_t i = 0; i < pairs->wake_queue.count; i++) {
        const tum_body *body = tum_body_at(pairs->bodies, pairs->wake_queue.items[i]);
        FOR_EACH_PAIR(key, pairs, body) {
            tum_activate_pair(pairs, tum_edge_index(key));
            if (EDGE_ITEM(pairs->all.items, key)->contacts)
                activate_if_sleeping(pairs, EDGE_OTHER_BODY(pairs->all.items, key));
        }
        visit_jointed(pairs, body, activate_if_sleeping);
    }
    pairs->wake_queue.count = 0;
}

void tum_wake(tum_pair_store *pairs, uint32_t index) {
    assert(!pairs->wake_queue.count);
    tum_body *body = tum_body_at(pairs->bodies, index);
    if (body->frozen || body->props->def.motion == TUM_STATIC) return;
    body->sleep_time = 0;
    if (!tum_is_awake(body)) activate(pairs, index);
    // A kinematic body may have been awake but still, and so have let what hangs from it sleep.
    if (!body->props->dynamic) visit_jointed(pairs, body, activate_if_sleeping);
    drain_wake_queue(pairs);
}

static void wake_if_dynamic(tum_pair_store *pairs, uint32_t index) {
    if (index != TUM_NONE && tum_body_at(pairs->bodies, index)->props->dynamic) tum_wake(pairs, index);
}

void tum_wake_neighbours(tum_pair_store *pairs, uint32_t index) {
    const tum_body *body = tum_body_at(pairs->bodies, index);
    FOR_EACH_PAIR(key, pairs, body) {
        if (EDGE_ITEM(pairs->all.items, key)->contacts) wake_if_dynamic(pairs, EDGE_OTHER_BODY(pairs->all.items, key));
    }
    visit_jointed(pairs, body, wake_if_dynamic);
}

void tum_wake_all(tum_pair_store *pairs) {
    tum_ranking by_id = tum_bodies_by_id(pairs->bodies); // indices are not kept by a save, so can't give the order
    for (uint32_t i = 0; i < by_id.count; i++) tum_wake(pairs, by_id.items[i].item);
    array_free(&by_id);
}

static void freeze(tum_pair_store *pairs, uint32_t index) {
    tum_body *body = tum_body_at(pairs->bodies, index);
    body->frozen = true;
    body->effort = (tum_effort){0};
    FOR_EACH_PAIR(key, pairs, body) {
        tum_clear_contacts(pairs, EDGE_ITEM(pairs->all.items, key));
        tum_invalidate_pair(EDGE_ITEM(pairs->all.items, key));
    }
    FOR_EACH_JOINT(key, pairs->joints, body) { tum_clear_joint_load(EDGE_ITEM(pairs->joints->all.items, key)); }
    array_push(&pairs->events, (tum_event){.type = TUM_OUT_OF_BOUNDS, .a = body->id});
}

void tum_freeze_body(tum_pair_store *pairs, uint32_t index) {
    const tum_body *body = tum_body_at(pairs->bodies, index);
    if (body->frozen || body->props->def.motion == TUM_STATIC) return;
    freeze(pairs, index);
    if (tum_is_awake(body)) deactivate(pairs, index);
}

void tum_deactivate_bodies(tum_pair_store *pairs, tum_indices *deactivated) {
    tum_body_store *bodies = pairs->bodies;
    deactivated->count = 0;
    if (!atomic_exchange(&bodies->has_bodies_to_deactivate, false)) return;
    for (uint32_t slot = 0; slot < bodies->awake_count; slot += LANES) {
        tum_lane_sets *sets = tum_sets_of(bodies, slot);
        FOR_EACH_LANE(lane, sets->out_of_bounds) { freeze(pairs, tum_index_in_slot(bodies, slot + lane)); }
        FOR_EACH_LANE(lane, sets->out_of_bounds | sets->sleepy) {
            array_push(deactivated, tum_index_in_slot(bodies, slot + lane));
        }
        sets->out_of_bounds = 0;
        sets->sleepy = 0;
    }
    // From the back, so that the fewest others have to move, and none that is itself about to go.
    for (uint32_t i = deactivated->count; i-- > 0;) deactivate(pairs, deactivated->items[i]);
}
