// Chooses which changed bodies fit a client's bytes a second.
//
// Each snapshot that a body waits adds its weight to its priority (Fiedler's priority accumulator). Priority alone
// would starve distant bodies, so it spends only a share of the bytes, and the rest go to whatever has waited
// longest. That bounds any wait at 1 / (1 - FAVOURED_SHARE) of what taking turns would give, and leaves room below
// twice that for the rounding to whole snapshots.
#include "server/replication/state.h"

#define CHOSEN UINT32_MAX // in place of the snapshots that a slot has waited
#define FAVOURED_SHARE 0.3
#define FAVOURED_WEIGHT 1e4f // of an owned, precise or followed body; any other's is at most 1

enum {
    ENVELOPE_BYTES = 60,
    COLUMN_KEY_BYTES = 50,
    WORTHWHILE_BYTES = 500, // with a backlog, smaller snapshots would be mostly envelope
};

bool budget_refill(budget *account, double rate, uint64_t now_ns) {
    double per_snapshot = account->bytes_per_second / rate;
    double worthwhile = fmin(WORTHWHILE_BYTES, account->bytes_per_second);
    if (account->refilled_ns)
        account->credit_bytes += account->bytes_per_second * 1e-9 * (double)(now_ns - account->refilled_ns);
    else
        account->credit_bytes = fmax(per_snapshot, worthwhile);
    account->credit_bytes = fmin(account->credit_bytes, worthwhile + 2 * per_snapshot);
    account->refilled_ns = now_ns;
    return account->credit_bytes >= (account->backlog ? worthwhile : ENVELOPE_BYTES);
}

void budget_learn(budget *account, const tum_bin_builder *bin) {
    if (!bin->deltas.records) return;
    account->delta_bytes += ((double)(bin->deltas.bytes.size + 1) / bin->deltas.records - account->delta_bytes) / 2;
}

static void sift_down(slot_heap *heap, uint32_t at) {
    ranked_slot *items = heap->items, moving = items[at];
    for (uint32_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && items[child + 1].key > items[child].key;
        if (items[child].key <= moving.key) break;
        items[at] = items[child];
    }
    items[at] = moving;
}

static void make_heap(slot_heap *heap) {
    for (uint32_t i = heap->count / 2; i-- > 0;) sift_down(heap, i);
}

static uint32_t pop(slot_heap *heap) {
    uint32_t slot = heap->items[0].slot;
    heap->items[0] = heap->items[--heap->count];
    sift_down(heap, 0);
    return slot;
}

static bool needs_entry(const census *all, const view_slot *slot) {
    return slot->state == SLOT_ENTERING || (all->blocks.items[slot->index / BLOCK_BODIES].noticed > slot->synced &&
                                            all->facts.items[slot->index].entered > slot->synced);
}

static bool has_news(const frame *now, const subscription *member, uint32_t number) {
    const view *seen = member->view;
    const census *all = &now->replicator->census;
    const view_slot *slot = &seen->slots.items[number];
    const census_body *body = &all->bodies.items[slot->index];
    if (slot->state != SLOT_KNOWN) return slot->state == SLOT_ENTERING;
    if (slot->in_columns) return body->changed > slot->synced;
    if (member->quota.refused_bytes) return body->changed > slot->synced || slot->synced < now->replicator->requantised;
    const tum_track *track = &seen->own_tracks.items[number];
    if (!track->id) return true;
    return body->changed > slot->synced &&
           (!tum_track_matches(track, &now->packed, POSE_OF(&body->state)) || needs_entry(all, slot) ||
            all->facts.items[slot->index].teleported > slot->synced);
}

// Nearness is to the centre of the area or, with none, to a body that the client owns.
static const dv3 *focus_of(const census *all, const subscription *member) {
    if (member->radius) return &member->center;
    if (member->owner == TUM_NONE || !all->owners.items[member->owner].bodies.count) return NULL;
    return &all->bodies.items[all->owners.items[member->owner].bodies.items[0]].state.position;
}

static float weight_of(const census *all, const subscription *member, uint32_t index, const dv3 *focus) {
    const tum_body_state *state = &all->bodies.items[index].state;
    if (state->id == member->follow || is_favoured(all, member, index)) return FAVOURED_WEIGHT;
    if (!focus) return 1;
    float centres = v3_length(dv3_relative(state->position, *focus));
    float gap = f_max(centres - all->facts.items[index].bounds.reach, 0);
    return 1 / (1 + gap * gap);
}

float budget_weight(const census *all, const subscription *member, uint32_t index) {
    return weight_of(all, member, index, focus_of(all, member));
}

static void rank(const frame *now, const subscription *member, scratch *work) {
    const census *all = &now->replicator->census;
    view *seen = member->view;
    const dv3 *focus = focus_of(all, member);
    while (seen->claims.count < seen->slots.count) array_push(&seen->claims, (slot_claim){0});
    work->by_priority.count = work->by_age.count = 0;
    for (uint32_t i = 0; i < seen->slots.count; i++) {
        slot_claim *claim = &seen->claims.items[i];
        if (!has_news(now, member, i)) {
            *claim = (slot_claim){0};
            continue;
        }
        claim->snapshots++;
        claim->priority += weight_of(all, member, seen->slots.items[i].index, focus);
        uint32_t order; // positive floats sort as their bits do
        memcpy(&order, &claim->priority, sizeof order);
        array_push(&work->by_priority, (ranked_slot){(uint64_t)order << 32 | ~i, i});
        array_push(&work->by_age, (ranked_slot){(uint64_t)claim->snapshots << 32 | order, i});
    }
    make_heap(&work->by_priority);
    make_heap(&work->by_age);
}

// An estimate: what the snapshot really takes is charged afterwards.
static double cost_bytes(const frame *now, const subscription *member, uint32_t number) {
    const census *all = &now->replicator->census;
    const view_slot *slot = &member->view->slots.items[number];
    if (needs_entry(all, slot))
        return all->facts.items[slot->index].entry_bytes +
               (wants_columns(all, member, slot->index) ? COLUMN_BYTES : KEY_RECORD_BYTES);
    if (slot->in_columns) return COLUMN_BYTES;
    if (member->quota.refused_bytes) return KEY_RECORD_BYTES;
    return member->view->own_tracks.items[number].id ? member->budget.delta_bytes : KEY_RECORD_BYTES;
}

// Takes slots from the top of a heap until `bytes` are spent or passed, and returns what they cost.
static double spend(const frame *now, const subscription *member, slot_heap *heap, double bytes, uint32_t *waiting) {
    double spent = 0;
    while (spent < bytes && *waiting) {
        uint32_t number = pop(heap);
        slot_claim *claim = &member->view->claims.items[number];
        if (claim->snapshots == CHOSEN) continue;
        claim->snapshots = CHOSEN;
        spent += cost_bytes(now, member, number);
        --*waiting;
    }
    return spent;
}

void budget_choose(const frame *now, subscription *member, scratch *work) {
    budget *account = &member->budget;
    rank(now, member, work);
    uint32_t waiting = work->by_age.count;
    double bytes = fmax(account->credit_bytes - ENVELOPE_BYTES - (member->packed ? 0 : COLUMN_KEY_BYTES), 1);
    bytes = fmin(bytes, (double)member->most_update_bytes);
    account->favour_bytes = fmin(account->favour_bytes, 0) + FAVOURED_SHARE * bytes;
    double favoured = spend(now, member, &work->by_priority, account->favour_bytes, &waiting);
    account->favour_bytes -= favoured;
    spend(now, member, &work->by_age, bytes - favoured, &waiting);
    account->backlog = waiting > 0;
    if (!waiting) account->favour_bytes = 0;

    work->chosen.count = 0;
    for (uint32_t i = 0; i < member->view->claims.count; i++) {
        if (member->view->claims.items[i].snapshots != CHOSEN) continue;
        member->view->claims.items[i] = (slot_claim){0};
        array_push(&work->chosen, i);
    }
}
