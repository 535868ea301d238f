// Puts one client's snapshot together.
#include "server/replication/state.h"

static int compare_ids(const void *a, const void *b) {
    return (*(const tum_id *)a > *(const tum_id *)b) - (*(const tum_id *)a < *(const tum_id *)b);
}

bool is_favoured(const census *all, const subscription *member, uint32_t index) {
    return is_owned_by(all, member, index) ||
           (member->precise.count && bsearch(&all->bodies.items[index].state.id, member->precise.items,
                                             member->precise.count, sizeof(tum_id), compare_ids));
}

// Lists what has happened to a body besides motion. Returns whether the client's history of it is now useless.
static bool add_notices(const census *all, const subscription *member, view_slot *slot, message_bodies *bodies) {
    const census_facts *facts = &all->facts.items[slot->index];
    bool enters = slot->state == SLOT_ENTERING || facts->entered > slot->synced;
    bool jumped = slot->state == SLOT_KNOWN && facts->teleported > slot->synced;
    if (jumped) array_push(&bodies->teleported, slot->id);
    if (enters) {
        array_push(&bodies->entries, slot->index);
        slot->in_columns = wants_columns(all, member, slot->index);
        slot->state = SLOT_KNOWN;
    }
    return enters || jumped;
}

typedef struct {
    const census *all;
    const subscription *member;
    const track_set *shared; // or NULL
    const uint64_t *briefs;
    tum_packed_frame packed;
    float tick_s;
    uint64_t requantised;
    bool in_step, needs_keys, noticed;
    message_bodies *bodies;
} composer;

static inline __attribute__((always_inline)) void add_shared_record(const composer *job, const view_slot *slot,
                                                                    uint32_t number, bool fresh) {
    if (!fresh && job->in_step) {
        tum_delta brief = {job->briefs[slot->index], 0};
        if (tum_delta_length(brief)) tum_bin_add_delta(&job->bodies->bin, number, brief);
        if (tum_delta_length(brief) || !brief.low) return;
    }
    const track_record *record = tracks_record(job->shared, slot->index);
    if (!fresh && record->clock <= slot->synced) return;
    if (!fresh && job->in_step && tum_delta_length(record->delta))
        tum_bin_add_delta(&job->bodies->bin, number, record->delta);
    else
        tum_bin_add_key(&job->bodies->bin, number, tracks_track(job->shared, slot->index), &job->packed);
}

static void add_own_record(const composer *job, const view_slot *slot, uint32_t number, bool fresh) {
    const census_body *body = &job->all->bodies.items[slot->index];
    tum_track *track = &job->member->view->own_tracks.items[number];
    tum_delta delta = {0};
    if (fresh || !track->id)
        track_start(track, &job->packed, job->tick_s, &body->state);
    else if (body->changed <= slot->synced || !tum_track_advance(track, &job->packed, POSE_OF(&body->state), &delta))
        return;
    if (tum_delta_length(delta))
        tum_bin_add_delta(&job->bodies->bin, number, delta);
    else
        tum_bin_add_key(&job->bodies->bin, number, track, &job->packed);
}

static inline __attribute__((always_inline)) void add_slot(const composer *job, view_slot *slot, uint32_t number) {
    const census *all = job->all;
    bool fresh = (slot->state == SLOT_ENTERING ||
                  (job->noticed && all->blocks.items[slot->index / BLOCK_BODIES].noticed > slot->synced)) &&
                 add_notices(all, job->member, slot, job->bodies);
    if (slot->in_columns) {
        if (fresh || all->bodies.items[slot->index].changed > slot->synced)
            array_push(&job->bodies->columns, slot->index);
    } else if (job->shared) {
        add_shared_record(job, slot, number, fresh || job->needs_keys);
    } else if (job->member->quota.refused_bytes) {
        const census_body *body = &all->bodies.items[slot->index];
        if (fresh || body->changed > slot->synced || slot->synced < job->requantised)
            tracks_add_untracked(&job->bodies->bin, number, &job->packed, &body->state);
    } else {
        add_own_record(job, slot, number, fresh);
    }
    slot->synced = job->packed.clock;
}

// The bodies in a view lie anywhere in memory, so each is asked for some way ahead.
static void add_all_slots(const composer *job, view_slot *slots, uint32_t count) {
    enum { AHEAD = 32 };
    for (uint32_t i = 0; i < count + AHEAD; i++) {
        if (i < count && slots[i].state >= SLOT_ENTERING)
            __builtin_prefetch(job->shared ? &job->briefs[slots[i].index]
                                           : &job->all->bodies.items[slots[i].index].changed);
        if (i >= AHEAD && slots[i - AHEAD].state >= SLOT_ENTERING) add_slot(job, &slots[i - AHEAD], i - AHEAD);
    }
}

// While memory is short the slots take turns, and afterwards those that were held back catch up.
static void add_some_slots(const composer *job, subscription *member) {
    view *seen = member->view;
    bool is_short = member->most_update_bytes != UINT64_MAX;
    uint32_t first = is_short && member->next_update < seen->slots.count ? member->next_update : 0, entries = 0;
    uint64_t entry_bytes = 0, most_bytes = is_short ? member->most_update_bytes + member->newcomer_bytes : UINT64_MAX;
    composer own = *job;
    member->next_update = 0;
    member->held_back = false;
    for (uint32_t i = 0; i < seen->slots.count; i++) {
        view_slot *slot = &seen->slots.items[i];
        if (slot->state < SLOT_ENTERING) continue;
        slot->needs_key |= job->needs_keys;
        bool is_full = pieces_pose_bytes(job->bodies) + entry_bytes >= most_bytes;
        if (i < first || is_full) {
            if (is_full && !member->next_update) member->next_update = i;
            member->held_back = slot->held_back = true;
            member->more |= slot->state == SLOT_ENTERING;
            continue;
        }
        own.in_step = job->in_step && !slot->held_back;
        own.needs_keys = slot->needs_key;
        add_slot(&own, slot, i);
        slot->held_back = slot->needs_key = false;
        if (entries == job->bodies->entries.count) continue;
        entries++;
        entry_bytes += job->all->facts.items[slot->index].entry_bytes;
    }
}

// A budget leaves longer gaps between a body's records than between snapshots.
static uint32_t own_horizon(const tum_replicator *replicator, const subscription *member) {
    uint32_t second = (uint32_t)tum_world_settings(replicator->world)->tick_rate;
    return u32_max(horizon_since(replicator, member->synced), member->budget.bytes_per_second ? second : 1);
}

static void prepare_own_tracks(view *seen, const tum_packed_frame *packed) {
    if (seen->position_step != packed->position_step || seen->rotation_bits != packed->rotation_bits)
        seen->own_tracks.count = 0;
    seen->position_step = packed->position_step;
    seen->rotation_bits = packed->rotation_bits;
    while (seen->own_tracks.count < seen->slots.count) array_add(&seen->own_tracks)->id = 0;
}

static void write_view(const frame *now, subscription *member, scratch *work, message *out) {
    const tum_replicator *replicator = now->replicator;
    view *seen = member->view;
    composer job = {.all = &replicator->census,
                    .member = member,
                    .shared = seen->shares_tracks ? &now->stream->tracks : NULL,
                    .briefs = replicator->briefs.items,
                    .packed = now->packed,
                    .tick_s = now->tick_s,
                    .in_step = member->synced == now->stream->clock,
                    .needs_keys = seen->needs_keys,
                    .requantised = replicator->requantised,
                    .noticed = member->budget.bytes_per_second || member->held_back ||
                               replicator->census.noticed > member->synced,
                    .bodies = &work->bodies};
    if (member->packed && !job.shared) {
        job.packed.horizon = own_horizon(replicator, member);
        if (!member->quota.refused_bytes) prepare_own_tracks(seen, &job.packed);
    }
    view_slot *slots = seen->slots.items;
    if (member->budget.bytes_per_second) {
        budget_choose(now, member, work);
        for (uint32_t i = 0; i < work->chosen.count; i++)
            add_slot(&job, &slots[work->chosen.items[i]], work->chosen.items[i]);
        budget_learn(&member->budget, &work->bodies.bin);
    } else if (member->most_update_bytes != UINT64_MAX || member->held_back) {
        add_some_slots(&job, member);
    } else {
        add_all_slots(&job, slots, seen->slots.count);
    }
    seen->needs_keys = false;
    message_put_ids(out, "leave", &seen->left);
    array_free(&seen->left);
    message_put_bodies(out, &work->bodies, job.all, replicator->world, &job.packed);
}

static void write_removed(subscription *member, message *out) {
    tum_indices *removed = &member->removed;
    uint64_t most = member->most_update_bytes / (1 + sizeof(tum_id)) + 1;
    if (removed->count <= most) {
        message_put_ids(out, "removed", removed);
        array_free(removed);
        return;
    }
    // Ids are never used again, so the rest can wait.
    removed->count -= (uint32_t)most;
    tum_put_uints(message_key(out, "removed"), removed->items + removed->count, most);
}

void compose_snapshot(const frame *now, subscription *member, scratch *work) {
    tum_subscriber *client = member->client;
    message out = {member->out, 0};
    size_t start = out.writer->size;
    tum_put_notification(out.writer, "snapshot");
    size_t map = out.writer->size;
    tum_put_map(out.writer, 0);
    tum_put_uint(message_key(&out, "number"), ++client->number);
    tum_put_uint(message_key(&out, "tick"), now->tick);
    member->sent_seq = subscriber_seq(now->replicator, client);
    tum_put_uint(message_key(&out, "seq"), member->sent_seq);
    if (!member->synced) tum_put_bool(message_key(&out, "reset"), true);
    if (member->view)
        write_view(now, member, work, &out);
    else if (member->is_partial)
        partial_write(now, member, work, &out);
    else
        whole_write(now, member, work, &out);
    if (member->more) tum_put_bool(message_key(&out, "more"), true);
    write_removed(member, &out);
    events_write(now, member, work, &out);
    out.writer->data[map] |= out.keys;

    member->written = out.writer->size - start;
    if (member->budget.bytes_per_second) member->budget.credit_bytes -= (double)member->written;
    member->synced = now->packed.clock;
    member->update_bytes = member->written > member->newcomer_bytes ? member->written - member->newcomer_bytes : 0;
    member->newcomer_bytes = 0;
    member->tally = now->replicator->census.tally;
    if (!member->held_back) member->full_tally = member->tally;
}
