#include "server/replication/budget.h"

#include <assert.h>

#include "server/replication/frame.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/subscription.h"
#include "server/replication/view.h"

#define CHOSEN UINT32_MAX // in place of the snapshots that a slot has waited
#define PRIORITY_SHARE 0.3
#define TOP_WEIGHT 1e4f // of an owned, precise or followed body; any other's is at most 1

enum {
    ENVELOPE_BYTES = 60,
    COLUMN_KEY_BYTES = 50,
    WORTHWHILE_BYTES = 500, // with a backlog, smaller snapshots would be mostly envelope
};

bool budget_refill(bandwidth_budget *budget, double rate, uint64_t now_ns) {
    assert(budget->bytes_per_second > 0);
    assert(rate > 0);

    double per_snapshot = budget->bytes_per_second / rate;
    double worthwhile = fmin(WORTHWHILE_BYTES, budget->bytes_per_second);

    if (budget->refilled_ns)
        budget->credit_bytes += budget->bytes_per_second * 1e-9 * (double)(now_ns - budget->refilled_ns);
    else
        budget->credit_bytes = fmax(per_snapshot, worthwhile);
    budget->credit_bytes = fmin(budget->credit_bytes, worthwhile + 2 * per_snapshot);
    budget->refilled_ns = now_ns;
    return budget->credit_bytes >= (budget->backlog ? worthwhile : ENVELOPE_BYTES);
}

void budget_update_delta_size(bandwidth_budget *budget, const tum_bin_builder *bin) {
    if (!bin->deltas.records) return;
    budget->delta_bytes += ((double)(bin->deltas.bytes.size + 1) / bin->deltas.records - budget->delta_bytes) / 2;
}

static void sift_down(slot_heap *heap, uint32_t at) {
    ranked_slot *items = heap->items;
    ranked_slot moving = items[at];
    while (2 * at + 1 < heap->count) {
        uint32_t child = 2 * at + 1;
        child += child + 1 < heap->count && items[child + 1].key > items[child].key;
        if (items[child].key <= moving.key) break;
        items[at] = items[child];
        at = child;
    }
    items[at] = moving;
}

static void make_heap(slot_heap *heap) {
    for (uint32_t i = heap->count / 2; i-- > 0;) sift_down(heap, i);
}

static uint32_t pop(slot_heap *heap) {
    assert(heap->count > 0);
    uint32_t slot = heap->items[0].slot;
    heap->items[0] = heap->items[--heap->count];
    sift_down(heap, 0);
    return slot;
}

static bool needs_entry(const state_cache *cache, const view_slot *slot) {
    return slot->state == SLOT_ENTERING || (cache->blocks.items[slot->index / BLOCK_BODIES].edited > slot->synced &&
                                            cache->metadata.items[slot->index].entered > slot->synced);
}

static bool has_changes(const stream_frame *frame, const subscription *sub, uint32_t number) {
    const client_view *view = sub->view;
    const state_cache *cache = &frame->replicator->cache;
    const view_slot *slot = &view->slots.items[number];
    const cached_body *body = &cache->bodies.items[slot->index];
    if (slot->state != SLOT_KNOWN) return slot->state == SLOT_ENTERING;

    if (slot->in_columns) return body->changed > slot->synced;
    if (sub->quota.refused_bytes) return body->changed > slot->synced || slot->synced < frame->replicator->requantised;
    const tum_track *track = &view->own_tracks.items[number];
    if (!track->id) return true;
    return body->changed > slot->synced &&
           (!tum_track_matches(track, &frame->packed, POSE_OF(&body->state)) || needs_entry(cache, slot) ||
            cache->metadata.items[slot->index].teleported > slot->synced);
}

// Nearness is to the centre of the area or, with none, to a body that the client owns.
static const dv3 *focus_of(const state_cache *cache, const subscription *sub) {
    if (sub->radius) return &sub->center;
    if (sub->owner == TUM_NONE || !cache->owners.items[sub->owner].bodies.count) return NULL;
    return &cache->bodies.items[cache->owners.items[sub->owner].bodies.items[0]].state.position;
}

static float weight_of(const state_cache *cache, const subscription *sub, uint32_t index, const dv3 *focus) {
    const tum_body_state *state = &cache->bodies.items[index].state;
    if (state->id == sub->follow || subscription_is_precise(cache, sub, index)) return TOP_WEIGHT;
    if (!focus) return 1;
    float distance = v3_length(dv3_relative(state->position, *focus));
    float gap = f_max(distance - cache->metadata.items[index].bounds.radius, 0);
    return 1 / (1 + gap * gap);
}

float budget_weight(const state_cache *cache, const subscription *sub, uint32_t index) {
    return weight_of(cache, sub, index, focus_of(cache, sub));
}

static void rank(const stream_frame *frame, const subscription *sub, worker_scratch *scratch) {
    const state_cache *cache = &frame->replicator->cache;
    client_view *view = sub->view;
    const dv3 *focus = focus_of(cache, sub);
    while (view->accumulators.count < view->slots.count) array_push(&view->accumulators, (priority_accumulator){0});
    scratch->by_priority.count = 0;
    scratch->by_age.count = 0;
    for (uint32_t i = 0; i < view->slots.count; i++) {
        priority_accumulator *accumulator = &view->accumulators.items[i];
        if (!has_changes(frame, sub, i)) {
            *accumulator = (priority_accumulator){0};
            continue;
        }
        accumulator->snapshots++;
        accumulator->priority += weight_of(cache, sub, view->slots.items[i].index, focus);

        // Ties in priority go to the lower slot, and ties in age to the higher priority.
        uint32_t order = float_sort_key(accumulator->priority);
        array_push(&scratch->by_priority, (ranked_slot){.key = (uint64_t)order << 32 | ~i, .slot = i});
        array_push(&scratch->by_age, (ranked_slot){.key = (uint64_t)accumulator->snapshots << 32 | order, .slot = i});
    }
    make_heap(&scratch->by_priority);
    make_heap(&scratch->by_age);
}

// An estimate: what the snapshot really takes is charged afterwards.
static double cost_bytes(const stream_frame *frame, const subscription *sub, uint32_t number) {
    const state_cache *cache = &frame->replicator->cache;
    const view_slot *slot = &sub->view->slots.items[number];
    if (needs_entry(cache, slot))
        return cache->metadata.items[slot->index].entry_bytes +
               (subscription_wants_columns(cache, sub, slot->index) ? COLUMN_BYTES : KEY_RECORD_BYTES);
    if (slot->in_columns) return COLUMN_BYTES;
    if (sub->quota.refused_bytes) return KEY_RECORD_BYTES;
    return sub->view->own_tracks.items[number].id ? sub->budget.delta_bytes : KEY_RECORD_BYTES;
}

// Takes slots from the top of a heap until `bytes` are spent or passed, and returns what they cost.
static double spend(const stream_frame *frame, const subscription *sub, slot_heap *heap, double bytes,
                    uint32_t *waiting) {
    double spent = 0;
    while (spent < bytes && *waiting) {
        uint32_t number = pop(heap);
        priority_accumulator *accumulator = &sub->view->accumulators.items[number];
        if (accumulator->snapshots == CHOSEN) continue;
        accumulator->snapshots = CHOSEN;
        spent += cost_bytes(frame, sub, number);
        *waiting -= 1;
    }
    return spent;
}

void budget_choose(const stream_frame *frame, subscription *sub, worker_scratch *scratch) {
    assert(sub->view && !sub->view->shares_tracks);
    bandwidth_budget *budget = &sub->budget;
    rank(frame, sub, scratch);
    uint32_t waiting = scratch->by_age.count;
    double bytes = fmax(budget->credit_bytes - ENVELOPE_BYTES - (sub->packed ? 0 : COLUMN_KEY_BYTES), 1);
    bytes = fmin(bytes, (double)sub->max_update_bytes);

    budget->priority_credit_bytes = fmin(budget->priority_credit_bytes, 0) + PRIORITY_SHARE * bytes;
    double spent_by_priority = spend(frame, sub, &scratch->by_priority, budget->priority_credit_bytes, &waiting);
    budget->priority_credit_bytes -= spent_by_priority;
    spend(frame, sub, &scratch->by_age, bytes - spent_by_priority, &waiting);
    budget->backlog = waiting > 0;
    if (!waiting) budget->priority_credit_bytes = 0;

    scratch->selected.count = 0;
    for (uint32_t i = 0; i < sub->view->accumulators.count; i++) {
        if (sub->view->accumulators.items[i].snapshots != CHOSEN) continue;
        sub->view->accumulators.items[i] = (priority_accumulator){0};
        array_push(&scratch->selected, i);
    }
}
