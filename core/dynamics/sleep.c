#include "core/dynamics/sleep.h"

#include "core/dynamics/bodies.h"
#include "core/dynamics/boxes.h"
#include "core/dynamics/contacts.h"
#include "core/dynamics/joints.h"
#include "core/dynamics/pairs.h"

static void rouse(tum_sim *sim, uint32_t index) {
    tum_seat_body(sim, index);
    array_push(&sim->waking, index);
}

static void rouse_neighbour(tum_sim *sim, uint32_t index) {
    if (index != TUM_NONE && !tum_is_awake(&sim->bodies.items[index]) && tum_responds(&sim->bodies.items[index]))
        rouse(sim, index);
}

static void spread(tum_sim *sim) {
    for (uint32_t i = 0; i < sim->waking.count; i++) {
        const tum_body *body = &sim->bodies.items[sim->waking.items[i]];
        FOR_EACH_PAIR(entry, sim, body) {
            const tum_pair *pair = &sim->pairs.items[entry / 2];
            tum_list_pair(sim, entry / 2);
            if (pair->contacts) rouse_neighbour(sim, pair->body[~entry % 2]);
        }
        FOR_EACH_JOINT(entry, sim, body) rouse_neighbour(sim, sim->joints.items[entry / 2].body[~entry % 2]);
    }
    sim->waking.count = 0;
}

void tum_wake(tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    if (body->frozen || body->traits->def.motion == TUM_STATIC) return;
    body->rest_s = 0;
    if (!tum_is_awake(body)) rouse(sim, index);
    // A kinematic body may have been still, and so let what hangs from it sleep.
    if (!body->traits->dynamic)
        FOR_EACH_JOINT(entry, sim, body) rouse_neighbour(sim, sim->joints.items[entry / 2].body[~entry % 2]);
    spread(sim);
}

static void wake_if_dynamic(tum_sim *sim, uint32_t index) {
    if (index != TUM_NONE && sim->bodies.items[index].traits->dynamic) tum_wake(sim, index);
}

void tum_wake_neighbours(tum_sim *sim, uint32_t index) {
    const tum_body *body = &sim->bodies.items[index];
    FOR_EACH_PAIR(entry, sim, body) {
        if (sim->pairs.items[entry / 2].contacts) wake_if_dynamic(sim, sim->pairs.items[entry / 2].body[~entry % 2]);
    }
    FOR_EACH_JOINT(entry, sim, body) wake_if_dynamic(sim, sim->joints.items[entry / 2].body[~entry % 2]);
}

void tum_wake_all(tum_sim *sim) {
    tum_ranking by_id = {0}; // indices are not kept by a save, so their order must not matter
    for (uint32_t i = 0; i < sim->bodies.count; i++)
        if (sim->bodies.items[i].traits) array_push(&by_id, (tum_ranked){sim->bodies.items[i].id, i});
    tum_sort_ranking(&by_id);
    for (uint32_t i = 0; i < by_id.count; i++) tum_wake(sim, by_id.items[i].item);
    array_free(&by_id);
}

static void freeze(tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    body->frozen = true;
    body->strain = 0;
    FOR_EACH_PAIR(entry, sim, body) {
        tum_clear_contacts(sim, &sim->pairs.items[entry / 2]);
        sim->pairs.items[entry / 2].slack = -1;
    }
    FOR_EACH_JOINT(entry, sim, body) tum_relieve_joint(&sim->joints.items[entry / 2]);
    array_push(&sim->events, (tum_event){.type = TUM_OUT_OF_BOUNDS, .a = body->id});
}

void tum_freeze_body(tum_sim *sim, uint32_t index) {
    const tum_body *body = &sim->bodies.items[index];
    if (body->frozen || body->traits->def.motion == TUM_STATIC) return;
    freeze(sim, index);
    if (tum_is_awake(body)) tum_unseat_body(sim, index);
}

void tum_settle_bodies(tum_sim *sim) {
    sim->slept.count = 0;
    if (!atomic_exchange(&sim->unsettled, false)) return;
    for (uint32_t slot = 0; slot < sim->awake; slot += LANES) {
        tum_lane_sets *sets = tum_sets_of(sim, slot);
        FOR_EACH_LANE(lane, sets->lost) freeze(sim, tum_body_in(sim, slot + lane));
        FOR_EACH_LANE(lane, sets->lost | sets->drowsy) array_push(&sim->slept, tum_body_in(sim, slot + lane));
        sets->lost = sets->drowsy = 0;
    }
    // From the back, so that the fewest others have to move.
    for (uint32_t i = sim->slept.count; i-- > 0;) tum_unseat_body(sim, sim->slept.items[i]);
}
