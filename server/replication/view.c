#include "server/replication/view.h"

#include <assert.h>

#include "server/replication/budget.h"
#include "server/replication/partial_snapshot.h"
#include "server/replication/pieces.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"
#include "server/replication/visibility.h"

void view_mark(const client_view *view, const state_cache *cache, uint8_t *marks, uint8_t value) {
    for (const view_slot *slot = view->slots.items, *end = slot + view->slots.count; slot < end; slot++)
        if (is_in_view(slot) &&
            (cache->edited <= view->updated || cache->bodies.items[slot->index].state.id == slot->id))
            marks[slot->index] = value;
}

// Clears what a slot's last body left in its track and its priority.
static void forget_history(client_view *view, uint32_t number) {
    if (number < view->own_tracks.count) view->own_tracks.items[number].id = 0;
    if (number < view->accumulators.count) view->accumulators.items[number] = (priority_accumulator){0};
}

static void add_to_view(client_view *view, view_slot *slot) {
    slot->state = SLOT_ENTERING;
    if (view->shares_tracks) array_push(&view->gained, slot->index);
    forget_history(view, (uint32_t)(slot - view->slots.items));
}

static view_slot *add_slot(client_view *view, uint32_t index, tum_id id) {
    uint32_t number = array_take_index(&view->slots, &view->free_slots);
    view_slot *slot = &view->slots.items[number];
    *slot = (view_slot){.index = index, .id = id};
    add_to_view(view, slot);
    return slot;
}

// `report` is the list that tells the client, if it knew the body.
static void remove_from_view(client_view *view, view_slot *slot, tum_indices *report, slot_state next) {
    assert(slot->state != SLOT_FREE);
    assert(next == SLOT_FREE || next == SLOT_HIDDEN);

    if (slot->state == SLOT_KNOWN) array_push(report, slot->id);
    if (is_in_view(slot) && view->shares_tracks) array_push(&view->lost, slot->index);
    if (next == SLOT_FREE) array_push(&view->free_slots, (uint32_t)(slot - view->slots.items));
    slot->state = next;
}

void view_create(const tum_replicator *replicator, subscription *sub) {
    const state_cache *cache = &replicator->cache;
    assert(!sub->view);
    client_view *view = tum_alloc(1, sizeof *view);
    sub->view = view;
    view->updated = sub->synced;
    view->needs_keys = true;

    for (uint32_t i = 0; i < sub->known_blocks * BLOCK_BODIES; i++) {
        block_progress progress = subscription_progress_at(sub, i);
        if (!cache->bodies.items[i].state.id || cache->metadata.items[i].created > progress.entered) continue;
        view_slot *slot = add_slot(view, i, cache->bodies.items[i].state.id);
        slot->state = SLOT_KNOWN;
        slot->synced = progress.synced;
        slot->in_columns = subscription_wants_columns(cache, sub, i);
    }

    partial_snapshot_free(sub);
    sub->known_blocks = 0;
    sub->next_update = 0;
}

void view_share_tracks(subscription *sub, bool shares) {
    client_view *view = sub->view;
    track_set *tracks = &sub->stream->tracks;
    while (view->gained.count) tracks_watch(tracks, view->gained.items[--view->gained.count]);
    while (view->lost.count) tracks_unwatch(tracks, view->lost.items[--view->lost.count]);
    if (shares == view->shares_tracks) return;

    for (uint32_t i = 0; i < view->slots.count; i++) {
        const view_slot *slot = &view->slots.items[i];
        if (!is_in_view(slot)) continue;
        if (shares)
            tracks_watch(tracks, slot->index);
        else
            tracks_unwatch(tracks, slot->index);
    }
    view->shares_tracks = shares;
    view->needs_keys = true;
    array_free(&view->own_tracks);
}

void view_destroy(subscription *sub) {
    client_view *view = sub->view;
    if (!view) return;
    view_share_tracks(sub, false);
    array_free(&view->slots);
    array_free(&view->free_slots);
    array_free(&view->left);
    array_free(&view->gained);
    array_free(&view->lost);
    array_free(&view->own_tracks);
    array_free(&view->accumulators);
    free(view);
    sub->view = NULL;
}

static void drop_removed(const state_cache *cache, subscription *sub) {
    client_view *view = sub->view;
    for (view_slot *slot = view->slots.items, *end = slot + view->slots.count; slot < end; slot++)
        if (slot->state != SLOT_FREE && cache->blocks.items[slot->index / BLOCK_BODIES].edited > view->updated &&
            cache->bodies.items[slot->index].state.id != slot->id)
            remove_from_view(view, slot, &sub->removed, SLOT_FREE);
}

// The key sorts by id, and holds the index in its low half.
static void list_newcomer(const state_cache *cache, uint32_t index, worker_scratch *scratch) {
    array_push(&scratch->sorted, (uint64_t)cache->bodies.items[index].state.id << 32 | index);
}

static void list_created(const state_cache *cache, const client_view *view, worker_scratch *scratch) {
    for (uint32_t block = 0; block < cache->blocks.count; block++) {
        if (cache->blocks.items[block].edited <= view->updated) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
            if (cache->bodies.items[i].state.id && cache->metadata.items[i].created > view->updated)
                list_newcomer(cache, i, scratch);
    }
}

static void list_unslotted(const state_cache *cache, const client_view *view, worker_scratch *scratch) {
    uint8_t *marks = scratch_marks(scratch, cache);
    view_mark(view, cache, marks, 1);
    for (uint32_t i = 0; i < cache->bodies.count; i++)
        if (!marks[i] && cache->bodies.items[i].state.id) list_newcomer(cache, i, scratch);
    memset(marks, 0, cache->bodies.count);
}

// Moves the `wanted` lowest of distinct keys to the front, by quickselect (Hoare, 1961).
static void select_lowest(uint64_t *keys, uint32_t count, uint32_t wanted) {
    uint64_t random = count;
    uint32_t low = 0;
    uint32_t high = count;
    while (low < wanted && wanted < high) {
        random = random * 6364136223846793005u + 1442695040888963407u; // Knuth's MMIX generator
        uint64_t pivot = keys[low + ((random >> 32) * (high - low) >> 32)];
        uint32_t split = low;
        for (uint32_t i = low; i < high; i++) {
            uint64_t key = keys[i];
            keys[i] = keys[split];
            keys[split] = key;
            split += key <= pivot;
        }
        if (split <= wanted)
            low = split;
        else
            high = split;
    }
}

// A budget may be slow to send what has slots, so those that wait in slots are kept to about as many as it has sent.
static bool has_enough_waiting(const client_view *view) {
    enum { MIN_WAITING = 512 };
    uint32_t known = 0;
    uint32_t entering = 0;
    for (uint32_t i = 0; i < view->slots.count; i++) {
        known += view->slots.items[i].state == SLOT_KNOWN;
        entering += view->slots.items[i].state == SLOT_ENTERING;
    }
    return entering >= known + MIN_WAITING;
}

// Gives slots to a piece of the newcomers in `scratch->sorted`: the oldest, or under a budget those that matter most.
// They are sorted first, since the order of a tree's hits depends on thread timing.
static void admit_newcomers(tum_replicator *replicator, subscription *sub, worker_scratch *scratch) {
    const state_cache *cache = &replicator->cache;
    uint64_t *keys = scratch->sorted.items;
    uint64_t waiting = 0;
    uint32_t count = scratch->sorted.count;
    uint32_t counted = 0;
    uint64_t enough = replicator->memory.piece_bytes + pieces_next_bytes(replicator, sub);
    while (counted < count && waiting <= enough) waiting += newcomer_bytes(cache, (uint32_t)keys[counted++]);
    uint64_t max_bytes = pieces_reserve_newcomers(replicator, sub, waiting);

    if (max_bytes < waiting) {
        for (uint32_t i = 0; sub->budget.bytes_per_second && i < count; i++) {
            uint32_t order = float_sort_key(budget_weight(cache, sub, (uint32_t)keys[i]));
            keys[i] = (uint64_t)~order << 32 | (uint32_t)keys[i];
        }
        count = u32_min(count, (uint32_t)((max_bytes + COLUMN_BYTES - 1) / COLUMN_BYTES));
        select_lowest(keys, scratch->sorted.count, count);
    }
    sort_keys(keys, count);

    uint32_t admitted = 0;
    while (admitted < count && sub->newcomer_bytes < max_bytes) {
        uint32_t index = (uint32_t)keys[admitted++];
        add_slot(sub->view, index, cache->bodies.items[index].state.id);
        sub->newcomer_bytes += newcomer_bytes(cache, index);
    }
    sub->view->unslotted = scratch->sorted.count - admitted;
}

// A body that has crossed view_radius comes back once it is well inside, or has stayed inside for a second. In a
// paused world that second would never pass.
static void update_hidden(const tum_replicator *replicator, client_view *view, view_slot *slot, uint32_t flags) {
    if (!(flags & VISIBILITY_NEARBY)) {
        remove_from_view(view, slot, &view->left, SLOT_FREE);
    } else if (!(flags & VISIBILITY_ENTERS)) {
        slot->synced = replicator->clock;
    } else if (flags & VISIBILITY_RETURNS || replicator->settings.paused ||
               (double)(replicator->clock - slot->synced) >= tum_world_settings(replicator->world)->tick_rate) {
        add_to_view(view, slot);
    }
}

// Takes out of view the bodies that have left it, and lists in `scratch->sorted` those that enter.
static void update_visibility(const tum_replicator *replicator, subscription *sub, worker_scratch *scratch) {
    const state_cache *cache = &replicator->cache;
    client_view *view = sub->view;
    uint8_t *marks = scratch_marks(scratch, cache);
    visibility_update_volume(&scratch->volume, replicator, sub);
    visibility_mark_bodies(cache, scratch);

    for (view_slot *slot = view->slots.items, *end = slot + view->slots.count; slot < end; slot++) {
        if (slot->state == SLOT_FREE) continue;
        uint32_t flags = marks[slot->index];
        marks[slot->index] = 0;
        if (slot->state == SLOT_HIDDEN) {
            update_hidden(replicator, view, slot, flags);
        } else if (!(flags & VISIBILITY_STAYS)) {
            remove_from_view(view, slot, &view->left, flags & VISIBILITY_NEARBY ? SLOT_HIDDEN : SLOT_FREE);
            slot->synced = replicator->clock;
            sub->check_pairs = true;
        }
    }

    for (const octree_hit *hit = scratch->hits.items, *end = hit + scratch->hits.count; hit < end; hit++) {
        if (marks[hit->item] & VISIBILITY_ENTERS) list_newcomer(cache, hit->item, scratch);
        marks[hit->item] = 0;
    }
}

// Renumbers the slots once most are free, so that a view that was once large stays neither slow nor large.
static void compact_slots(client_view *view) {
    enum { MIN_FREE_SLOTS = 256 };
    if (view->free_slots.count < MIN_FREE_SLOTS || view->free_slots.count < view->slots.count / 4 * 3) return;

    view_slot *old = view->slots.items;
    uint32_t count = view->slots.count;
    memset(&view->slots, 0, sizeof view->slots);
    for (uint32_t i = 0; i < count; i++)
        if (old[i].state != SLOT_FREE) array_push(&view->slots, old[i]);
    free(old);
    array_free(&view->free_slots);
    array_free(&view->own_tracks);
    array_free(&view->accumulators);
    view->needs_keys = true;
}

static uint32_t count_slots(const client_view *view) { return view->slots.count - view->free_slots.count; }

void view_update(tum_replicator *replicator, subscription *sub, worker_scratch *scratch) {
    assert(sub->view);
    assert(sub->view->free_slots.count <= sub->view->slots.count);

    const state_cache *cache = &replicator->cache;
    client_view *view = sub->view;
    if (cache->edited > view->updated) drop_removed(cache, sub);

    scratch->sorted.count = 0;
    bool is_full = sub->more && has_enough_waiting(view);
    if (sub->is_filtered)
        update_visibility(replicator, sub, scratch);
    else if (sub->more && !is_full)
        list_unslotted(cache, view, scratch);
    else if (!sub->more && cache->edited > view->updated)
        list_created(cache, view, scratch);

    if (!is_full)
        admit_newcomers(replicator, sub, scratch);
    else
        view->unslotted = sub->is_filtered ? scratch->sorted.count : cache->body_count - count_slots(view);
    sub->more = view->unslotted > 0;

    compact_slots(view);
    sub->view_size = count_slots(view) + view->unslotted;
    view->updated = replicator->clock;
}
