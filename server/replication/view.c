// The bodies that one client has in view.
#include "server/replication/state.h"

static int compare_keys(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

void sort_keys(uint64_t *keys, uint32_t count) {
    if (count > 1) qsort(keys, count, sizeof *keys, compare_keys);
}

uint8_t *scratch_marks(scratch *work, const census *all) {
    uint32_t had = work->marks.count;
    if (had < all->bodies.count) {
        array_resize(&work->marks, all->bodies.count);
        memset(work->marks.items + had, 0, all->bodies.count - had);
    }
    return work->marks.items;
}

static bool is_in_view(const view_slot *slot) { return slot->state >= SLOT_ENTERING; }

void view_mark(const view *seen, const census *all, uint8_t *marks, uint8_t value) {
    for (const view_slot *slot = seen->slots.items, *end = slot + seen->slots.count; slot < end; slot++)
        if (is_in_view(slot) && (all->noticed <= seen->updated || all->bodies.items[slot->index].state.id == slot->id))
            marks[slot->index] = value;
}

// A slot's own track and claim belong to the body that had it before.
static void forget_history(view *seen, uint32_t number) {
    if (number < seen->own_tracks.count) seen->own_tracks.items[number].id = 0;
    if (number < seen->claims.count) seen->claims.items[number] = (slot_claim){0};
}

static void show(view *seen, view_slot *slot) {
    slot->state = SLOT_ENTERING;
    if (seen->shares_tracks) array_push(&seen->gained, slot->index);
    forget_history(seen, (uint32_t)(slot - seen->slots.items));
}

static view_slot *add_slot(view *seen, uint32_t index, tum_id id) {
    view_slot *slot = seen->spare_slots.count ? &seen->slots.items[seen->spare_slots.items[--seen->spare_slots.count]]
                                              : array_add(&seen->slots);
    *slot = (view_slot){.index = index, .id = id};
    show(seen, slot);
    return slot;
}

// `told` is the list that tells the client, if it knew the body.
static void withdraw(view *seen, view_slot *slot, tum_indices *told, slot_state next) {
    if (slot->state == SLOT_KNOWN) array_push(told, slot->id);
    if (is_in_view(slot) && seen->shares_tracks) array_push(&seen->lost, slot->index);
    if (next == SLOT_FREE) array_push(&seen->spare_slots, (uint32_t)(slot - seen->slots.items));
    slot->state = next;
}

void view_create(const tum_replicator *replicator, subscription *member) {
    const census *all = &replicator->census;
    view *seen = member->view = tum_alloc(1, sizeof *seen);
    seen->updated = member->synced;
    seen->needs_keys = true;
    for (uint32_t i = 0; i < member->known_blocks * BLOCK_BODIES; i++) {
        block_progress progress = progress_at(member, i);
        if (!all->bodies.items[i].state.id || all->facts.items[i].created > progress.entered) continue;
        view_slot *slot = add_slot(seen, i, all->bodies.items[i].state.id);
        slot->state = SLOT_KNOWN;
        slot->synced = progress.synced;
        slot->in_columns = wants_columns(all, member, i);
    }
    partial_free(member);
    member->known_blocks = member->next_update = 0;
}

void view_share_tracks(subscription *member, bool shares) {
    view *seen = member->view;
    track_set *tracks = &member->stream->tracks;
    while (seen->gained.count) tracks_watch(tracks, seen->gained.items[--seen->gained.count]);
    while (seen->lost.count) tracks_unwatch(tracks, seen->lost.items[--seen->lost.count]);
    if (shares == seen->shares_tracks) return;
    for (uint32_t i = 0; i < seen->slots.count; i++)
        if (is_in_view(&seen->slots.items[i]))
            (shares ? tracks_watch : tracks_unwatch)(tracks, seen->slots.items[i].index);
    seen->shares_tracks = shares;
    seen->needs_keys = true;
    array_free(&seen->own_tracks);
}

void view_destroy(subscription *member) {
    view *seen = member->view;
    if (!seen) return;
    view_share_tracks(member, false);
    array_free(&seen->slots);
    array_free(&seen->spare_slots);
    array_free(&seen->left);
    array_free(&seen->gained);
    array_free(&seen->lost);
    array_free(&seen->own_tracks);
    array_free(&seen->claims);
    free(seen);
    member->view = NULL;
}

static void drop_removed(const census *all, subscription *member) {
    view *seen = member->view;
    for (view_slot *slot = seen->slots.items, *end = slot + seen->slots.count; slot < end; slot++)
        if (slot->state != SLOT_FREE && all->blocks.items[slot->index / BLOCK_BODIES].noticed > seen->updated &&
            all->bodies.items[slot->index].state.id != slot->id)
            withdraw(seen, slot, &member->removed, SLOT_FREE);
}

static void list_newcomer(const census *all, uint32_t index, scratch *work) {
    array_push(&work->sorted, (uint64_t)all->bodies.items[index].state.id << 32 | index);
}

static void list_created(const census *all, const view *seen, scratch *work) {
    for (uint32_t block = 0; block < all->blocks.count; block++) {
        if (all->blocks.items[block].noticed <= seen->updated) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
            if (all->bodies.items[i].state.id && all->facts.items[i].created > seen->updated)
                list_newcomer(all, i, work);
    }
}

static void list_unslotted(const census *all, const view *seen, scratch *work) {
    uint8_t *marks = scratch_marks(work, all);
    view_mark(seen, all, marks, 1);
    for (uint32_t i = 0; i < all->bodies.count; i++)
        if (!marks[i] && all->bodies.items[i].state.id) list_newcomer(all, i, work);
    memset(marks, 0, all->bodies.count);
}

// Moves the `wanted` lowest of distinct keys to the front, in linear time on average (Hoare, 1961).
static void select_lowest(uint64_t *keys, uint32_t count, uint32_t wanted) {
    uint64_t random = count;
    for (uint32_t low = 0, high = count; low < wanted && wanted < high;) {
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
static bool has_enough_waiting(const view *seen) {
    enum { FEWEST_WAITING = 512 };
    uint32_t known = 0, entering = 0;
    for (uint32_t i = 0; i < seen->slots.count; i++) {
        known += seen->slots.items[i].state == SLOT_KNOWN;
        entering += seen->slots.items[i].state == SLOT_ENTERING;
    }
    return entering >= known + FEWEST_WAITING;
}

// Gives slots to a piece of the newcomers in `work->sorted`: the oldest, or under a budget those that matter most.
// Their order there depends on which worker moved what.
static void admit_newcomers(tum_replicator *replicator, subscription *member, scratch *work) {
    const census *all = &replicator->census;
    uint64_t *keys = work->sorted.items, waiting = 0;
    uint32_t count = work->sorted.count, counted = 0;
    uint64_t enough = replicator->memory.piece_bytes + pieces_next_bytes(replicator, member);
    while (counted < count && waiting <= enough) waiting += newcomer_bytes(all, (uint32_t)keys[counted++]);
    uint64_t most_bytes = pieces_reserve_newcomers(replicator, member, waiting);
    if (most_bytes < waiting) {
        for (uint32_t i = 0; member->budget.bytes_per_second && i < count; i++) {
            float weight = budget_weight(all, member, (uint32_t)keys[i]);
            uint32_t order; // positive floats sort as their bits do
            memcpy(&order, &weight, sizeof order);
            keys[i] = (uint64_t)~order << 32 | (uint32_t)keys[i];
        }
        count = u32_min(count, (uint32_t)((most_bytes + COLUMN_BYTES - 1) / COLUMN_BYTES));
        select_lowest(keys, work->sorted.count, count);
    }
    sort_keys(keys, count);
    uint32_t admitted = 0;
    while (admitted < count && member->newcomer_bytes < most_bytes) {
        uint32_t index = (uint32_t)keys[admitted++];
        add_slot(member->view, index, all->bodies.items[index].state.id);
        member->newcomer_bytes += newcomer_bytes(all, index);
    }
    member->view->unslotted = work->sorted.count - admitted;
}

// A body that has crossed view_radius comes back once it is well inside, or has stayed inside for a second. In a
// paused world that second would never pass.
static void review_hidden(const tum_replicator *replicator, view *seen, view_slot *slot, uint32_t verdict) {
    if (!(verdict & SIGHT_LINGERS)) {
        withdraw(seen, slot, &seen->left, SLOT_FREE);
    } else if (!(verdict & SIGHT_ENTERS)) {
        slot->synced = replicator->clock;
    } else if (verdict & SIGHT_RETURNS || replicator->settings.paused ||
               (double)(replicator->clock - slot->synced) >= tum_world_settings(replicator->world)->tick_rate) {
        show(seen, slot);
    }
}

static void look_around(const tum_replicator *replicator, subscription *member, scratch *work) {
    const census *all = &replicator->census;
    view *seen = member->view;
    uint8_t *marks = scratch_marks(work, all);
    sight_aim(&work->sight, replicator, member);
    sight_survey(all, work);
    for (view_slot *slot = seen->slots.items, *end = slot + seen->slots.count; slot < end; slot++) {
        if (slot->state == SLOT_FREE) continue;
        uint32_t verdict = marks[slot->index];
        marks[slot->index] = 0;
        if (slot->state == SLOT_HIDDEN) {
            review_hidden(replicator, seen, slot, verdict);
        } else if (!(verdict & SIGHT_STAYS)) {
            withdraw(seen, slot, &seen->left, verdict & SIGHT_LINGERS ? SLOT_HIDDEN : SLOT_FREE);
            slot->synced = replicator->clock;
            member->check_pairs = true;
        }
    }
    for (const octree_hit *hit = work->hits.items, *end = hit + work->hits.count; hit < end; hit++) {
        if (marks[hit->item] & SIGHT_ENTERS) list_newcomer(all, hit->item, work);
        marks[hit->item] = 0;
    }
}

// So that a view that was once large stays neither slow nor large.
static void close_gaps(view *seen) {
    enum { WORTH_CLOSING = 256 };
    if (seen->spare_slots.count < WORTH_CLOSING || seen->spare_slots.count < seen->slots.count / 4 * 3) return;
    view_slot *old = seen->slots.items;
    uint32_t count = seen->slots.count;
    memset(&seen->slots, 0, sizeof seen->slots);
    for (uint32_t i = 0; i < count; i++)
        if (old[i].state != SLOT_FREE) array_push(&seen->slots, old[i]);
    free(old);
    array_free(&seen->spare_slots);
    array_free(&seen->own_tracks);
    array_free(&seen->claims);
    seen->needs_keys = true;
}

static uint32_t count_slots(const view *seen) { return seen->slots.count - seen->spare_slots.count; }

void view_update(tum_replicator *replicator, subscription *member, scratch *work) {
    const census *all = &replicator->census;
    view *seen = member->view;
    if (all->noticed > seen->updated) drop_removed(all, member);
    work->sorted.count = 0;
    bool is_full = member->more && has_enough_waiting(seen);
    if (member->bounded)
        look_around(replicator, member, work);
    else if (member->more && !is_full)
        list_unslotted(all, seen, work);
    else if (!member->more && all->noticed > seen->updated)
        list_created(all, seen, work);
    if (!is_full)
        admit_newcomers(replicator, member, work);
    else
        seen->unslotted = member->bounded ? work->sorted.count : all->population - count_slots(seen);
    member->more = seen->unslotted > 0;
    close_gaps(seen);
    member->view_size = count_slots(seen) + seen->unslotted;
    seen->updated = replicator->clock;
}
