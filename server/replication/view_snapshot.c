#include "server/replication/view_snapshot.h"

#include <assert.h>

#include "server/replication/budget.h"
#include "server/replication/details.h"
#include "server/replication/frame.h"
#include "server/replication/message.h"
#include "server/replication/pieces.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"
#include "server/replication/view.h"

// Lists a body's new entry or its teleport. Returns whether its track must restart, with a key record.
static bool add_edits(const state_cache *cache, const subscription *sub, view_slot *slot, message_bodies *bodies) {
    const body_metadata *metadata = &cache->metadata.items[slot->index];
    bool enters = slot->state == SLOT_ENTERING || metadata->entered > slot->synced;
    bool teleported = slot->state == SLOT_KNOWN && metadata->teleported > slot->synced;
    if (teleported) array_push(&bodies->teleported, slot->id);
    if (enters) {
        array_push(&bodies->entries, slot->index);
        slot->in_columns = subscription_wants_columns(cache, sub, slot->index);
        slot->state = SLOT_KNOWN;
    }
    return enters || teleported;
}

typedef struct {
    const state_cache *cache;
    const subscription *sub;
    const track_set *shared; // the stream's, or NULL
    const uint64_t *short_deltas;
    tum_packed_frame packed;
    float tick_s;
    uint64_t requantised;
    bool is_up_to_date; // the client had the stream's last frame
    bool needs_keys;
    bool has_edits;   // some body may have been edited since its slot was last sent
    bool has_details; // or changed with details: see details.h
    message_bodies *bodies;
} slot_writer;

static inline __attribute__((always_inline)) void add_shared_record(const slot_writer *writer, const view_slot *slot,
                                                                    uint32_t number, bool restarts) {
    if (!restarts && writer->is_up_to_date) {
        // The common case needs only this one word: see short_delta_table.
        tum_delta delta = {.low = writer->short_deltas[slot->index]};
        if (tum_delta_length(delta)) tum_bin_add_delta(&writer->bodies->bin, number, delta);
        if (tum_delta_length(delta) || !delta.low) return;
    }

    const track_record *record = tracks_record(writer->shared, slot->index);
    if (!restarts && record->clock <= slot->synced) return;
    if (!restarts && writer->is_up_to_date && tum_delta_length(record->delta))
        tum_bin_add_delta(&writer->bodies->bin, number, record->delta);
    else
        tum_bin_add_key(&writer->bodies->bin, number, tracks_track(writer->shared, slot->index), &writer->packed);
}

static void add_own_record(const slot_writer *writer, const view_slot *slot, uint32_t number, bool restarts) {
    assert(number < writer->sub->view->own_tracks.count);
    const cached_body *body = &writer->cache->bodies.items[slot->index];
    tum_track *track = &writer->sub->view->own_tracks.items[number];
    tum_delta delta = {0};
    if (restarts || !track->id)
        track_start(track, &writer->packed, writer->tick_s, &body->state);
    else if (body->changed <= slot->synced || !tum_track_advance(track, &writer->packed, POSE_OF(&body->state), &delta))
        return;

    if (tum_delta_length(delta))
        tum_bin_add_delta(&writer->bodies->bin, number, delta);
    else
        tum_bin_add_key(&writer->bodies->bin, number, track, &writer->packed);
}

static inline __attribute__((always_inline)) void add_slot(const slot_writer *writer, view_slot *slot,
                                                           uint32_t number) {
    assert(is_in_view(slot));
    assert(writer->cache->bodies.items[slot->index].state.id == slot->id);

    const state_cache *cache = writer->cache;
    bool is_new = slot->state == SLOT_ENTERING;
    bool restarts =
        (is_new || (writer->has_edits && cache->blocks.items[slot->index / BLOCK_BODIES].edited > slot->synced)) &&
        add_edits(cache, writer->sub, slot, writer->bodies);

    if (restarts ||
        (writer->has_details && state_cache_block_has_details(cache, slot->index / BLOCK_BODIES, slot->synced) &&
         cache->bodies.items[slot->index].changed > slot->synced))
        details_note(writer->bodies, cache, slot->index, is_new ? 0 : writer->packed.clock - slot->synced);

    if (slot->in_columns) {
        if (restarts || cache->bodies.items[slot->index].changed > slot->synced)
            array_push(&writer->bodies->columns, slot->index);
    } else if (writer->shared) {
        add_shared_record(writer, slot, number, restarts || writer->needs_keys);
    } else if (writer->sub->quota.refused_bytes) {
        const cached_body *body = &cache->bodies.items[slot->index];
        if (restarts || body->changed > slot->synced || slot->synced < writer->requantised)
            tracks_add_untracked(&writer->bodies->bin, number, &writer->packed, &body->state);
    } else {
        add_own_record(writer, slot, number, restarts);
    }
    slot->synced = writer->packed.clock;
}

// The bodies in a view lie anywhere in memory, so each is prefetched some slots ahead.
static void add_all_slots(const slot_writer *writer, view_slot *slots, uint32_t count) {
    enum { AHEAD = 32 };
    for (uint32_t i = 0; i < count + AHEAD; i++) {
        if (i < count && is_in_view(&slots[i])) {
            uint32_t index = slots[i].index;
            __builtin_prefetch(writer->shared ? &writer->short_deltas[index]
                                              : &writer->cache->bodies.items[index].changed);
        }
        if (i >= AHEAD && is_in_view(&slots[i - AHEAD])) add_slot(writer, &slots[i - AHEAD], i - AHEAD);
    }
}

// While memory is short the slots take turns, and afterwards those that were deferred catch up.
static void add_some_slots(const slot_writer *writer, subscription *sub) {
    client_view *view = sub->view;
    bool is_short = sub->max_update_bytes != UINT64_MAX;
    uint32_t first = is_short && sub->next_update < view->slots.count ? sub->next_update : 0;
    uint32_t entries = 0;
    uint64_t entry_bytes = 0;
    uint64_t max_bytes = is_short ? sub->max_update_bytes + sub->newcomer_bytes : UINT64_MAX;
    slot_writer for_slot = *writer;
    sub->next_update = 0;
    sub->deferred = false;

    for (uint32_t i = 0; i < view->slots.count; i++) {
        view_slot *slot = &view->slots.items[i];
        if (!is_in_view(slot)) continue;
        slot->needs_key |= writer->needs_keys;
        bool is_full = pieces_pose_bytes(writer->bodies) + entry_bytes >= max_bytes;
        if (i < first || is_full) {
            if (is_full && !sub->next_update) sub->next_update = i;
            sub->deferred = true;
            slot->deferred = true;
            sub->more |= slot->state == SLOT_ENTERING;
            continue;
        }

        for_slot.is_up_to_date = writer->is_up_to_date && !slot->deferred;
        for_slot.needs_keys = slot->needs_key;
        add_slot(&for_slot, slot, i);
        slot->deferred = false;
        slot->needs_key = false;
        if (entries == writer->bodies->entries.count) continue;
        entries++;
        entry_bytes += writer->cache->metadata.items[slot->index].entry_bytes;
    }
}

// A budget leaves longer gaps between a body's records than between snapshots.
static uint32_t own_horizon(const tum_replicator *replicator, const subscription *sub) {
    uint32_t second = (uint32_t)tum_world_settings(replicator->world)->tick_rate;
    return u32_max(horizon_since(replicator, sub->synced), sub->budget.bytes_per_second ? second : 1);
}

static void prepare_own_tracks(client_view *view, const tum_packed_frame *packed) {
    if (view->position_step != packed->position_step || view->rotation_bits != packed->rotation_bits)
        view->own_tracks.count = 0;
    view->position_step = packed->position_step;
    view->rotation_bits = packed->rotation_bits;
    while (view->own_tracks.count < view->slots.count) array_add(&view->own_tracks)->id = 0;
}

void view_snapshot_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out) {
    const tum_replicator *replicator = frame->replicator;
    client_view *view = sub->view;
    slot_writer writer = {
        .cache = &replicator->cache,
        .sub = sub,
        .shared = view->shares_tracks ? &frame->stream->tracks : NULL,
        .short_deltas = replicator->short_deltas.items,
        .packed = frame->packed,
        .tick_s = frame->tick_s,
        .is_up_to_date = sub->synced == frame->stream->clock,
        .needs_keys = view->needs_keys,
        .requantised = replicator->requantised,
        .has_edits = sub->budget.bytes_per_second || sub->deferred || replicator->cache.edited > sub->synced,
        .has_details = state_cache_has_details(&replicator->cache,
                                               sub->budget.bytes_per_second || sub->deferred ? 0 : sub->synced),
        .bodies = &scratch->bodies};
    if (sub->packed && !writer.shared) {
        writer.packed.horizon = own_horizon(replicator, sub);
        if (!sub->quota.refused_bytes) prepare_own_tracks(view, &writer.packed);
    }

    view_slot *slots = view->slots.items;
    if (sub->budget.bytes_per_second) {
        budget_choose(frame, sub, scratch);
        for (uint32_t i = 0; i < scratch->selected.count; i++)
            add_slot(&writer, &slots[scratch->selected.items[i]], scratch->selected.items[i]);
        budget_update_delta_size(&sub->budget, &scratch->bodies.bin);
    } else if (sub->max_update_bytes != UINT64_MAX || sub->deferred) {
        add_some_slots(&writer, sub);
    } else {
        add_all_slots(&writer, slots, view->slots.count);
    }
    view->needs_keys = false;

    message_put_ids(out, "leave", &view->left);
    array_free(&view->left);
    message_put_bodies(out, &scratch->bodies, writer.cache, replicator->world, &writer.packed);
}
