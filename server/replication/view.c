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
    for (uint32_t i = 0; member->synced && i < all->bodies.count; i++) {
        if (!all->bodies.items[i].state.id || all->facts.items[i].created > member->synced) continue;
        view_slot *slot = add_slot(seen, i, all->bodies.items[i].state.id);
        slot->state = SLOT_KNOWN;
        slot->synced = member->synced;
        slot->in_columns = wants_columns(all, member, i);
    }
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

static void add_created(const census *all, view *seen) {
    for (uint32_t block = 0; block < all->blocks.count; block++) {
        if (all->blocks.items[block].noticed <= seen->updated) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
            if (all->bodies.items[i].state.id && all->facts.items[i].created > seen->updated)
                add_slot(seen, i, all->bodies.items[i].state.id);
    }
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
    // The order of the hits depends on which worker moved what, so newcomers take their slots by id.
    work->sorted.count = 0;
    for (const octree_hit *hit = work->hits.items, *end = hit + work->hits.count; hit < end; hit++) {
        if (marks[hit->item] & SIGHT_ENTERS)
            array_push(&work->sorted, (uint64_t)all->bodies.items[hit->item].state.id << 32 | hit->item);
        marks[hit->item] = 0;
    }
    sort_keys(work->sorted.items, work->sorted.count);
    for (uint32_t i = 0; i < work->sorted.count; i++)
        add_slot(seen, (uint32_t)work->sorted.items[i], (tum_id)(work->sorted.items[i] >> 32));
}

// So that a view that was once large doesn't stay slow.
static void close_gaps(view *seen) {
    enum { WORTH_CLOSING = 256 };
    if (seen->spare_slots.count < WORTH_CLOSING || seen->spare_slots.count < seen->slots.count / 4 * 3) return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < seen->slots.count; i++)
        if (seen->slots.items[i].state != SLOT_FREE) seen->slots.items[kept++] = seen->slots.items[i];
    seen->slots.count = kept;
    array_free(&seen->spare_slots);
    array_free(&seen->own_tracks);
    array_free(&seen->claims);
    seen->needs_keys = true;
}

void view_update(const tum_replicator *replicator, subscription *member, scratch *work) {
    const census *all = &replicator->census;
    view *seen = member->view;
    if (all->noticed > seen->updated) drop_removed(all, member);
    if (member->bounded)
        look_around(replicator, member, work);
    else if (all->noticed > seen->updated)
        add_created(all, seen);
    close_gaps(seen);
    member->view_size = seen->slots.count - seen->spare_slots.count;
    seen->updated = replicator->clock;
}
