// Streams: when frames fall, and who is served in one.
#include "server/replication/state.h"

enum {
    MOST_EVENTS = 1 << 18, // that wait for one client
    // Through a hiccup, a client's events may go past its own allowance of memory, and draw on one that its world's
    // clients share. Once it has stalled they may not.
    OWN_EVENT_BYTES = 192 << 10,
    SHARED_EVENT_BYTES = 4 << 20,
    // A large snapshot has this many bodies in view. The second is the most work that one tick spends on such.
    LARGE_VIEW_BODIES = 4096,
    MOST_LARGE_BODIES = 1 << 20,
    // A packed client that follows a gap needs key records, several times the size of deltas, which would keep a slow
    // link behind for ever. After a few such gaps it gets tracks of its own, while the allowance for those lasts.
    MISS_WEIGHT = 4,
    LAGGING_MISSES = 10,
    MOST_MISSES = 100,
    MOST_LAGGING_SLOTS = 100000,
    BODIES_PER_ITEM = 8192, // about 200 microseconds
};
#define PATIENCE_NS 2000000000u
#define OVERDRAFT_PATIENCE_NS 250000000u
#define LONGEST_FIRST_WAIT_S 0.1

double stream_period_ticks(const tum_replicator *replicator, double rate) {
    return fmax(tum_world_settings(replicator->world)->tick_rate / rate, 1);
}

static uint32_t ticks_to_wait(const stream *feed) { return (uint32_t)fmax(ceil(feed->wait_ticks - DUE_WITHIN), 1); }

// Once writing to a stream's members outweighs reading the world for it, later clients get a stream whose frames
// fall on other ticks. That spreads the writes, so that commands don't wait behind them all at once.
static stream *find_stream(tum_replicator *replicator, double rate) {
    uint32_t full = 64 + tum_world_statistics(replicator->world).awake / 8;
    double patience_ticks = fmax(LONGEST_FIRST_WAIT_S * tum_world_settings(replicator->world)->tick_rate, 1);
    uint32_t phases = (uint32_t)fmin(fmin(stream_period_ticks(replicator, rate), patience_ticks), 32), taken = 0;
    stream *emptiest = NULL;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        stream *feed = replicator->streams.items[i];
        if (feed->rate != rate || ticks_to_wait(feed) > patience_ticks) continue;
        if (ticks_to_wait(feed) <= phases) taken |= 1u << (ticks_to_wait(feed) - 1);
        if (!emptiest || feed->members.count < emptiest->members.count) emptiest = feed;
    }
    uint32_t phase = (uint32_t)__builtin_ctzll(~(uint64_t)taken);
    if (emptiest && (emptiest->members.count < full || phase >= phases)) return emptiest;
    stream *feed = tum_alloc(1, sizeof *feed);
    *feed = (stream){.rate = rate, .wait_ticks = phase + 1};
    array_push(&replicator->streams, feed);
    return feed;
}

void stream_join(tum_replicator *replicator, subscription *member, double rate) {
    member->stream = find_stream(replicator, rate);
    member->place = member->stream->members.count;
    array_push(&member->stream->members, member);
}

void stream_leave(tum_replicator *replicator, subscription *member) {
    stream *feed = member->stream;
    subscription *last = feed->members.items[--feed->members.count];
    feed->members.items[member->place] = last;
    last->place = member->place;
    if (feed->members.count) return;
    for (uint32_t i = 0; i < replicator->streams.count; i++)
        if (replicator->streams.items[i] == feed)
            replicator->streams.items[i] = replicator->streams.items[--replicator->streams.count];
    tracks_free(&feed->tracks);
    notices_clear(&feed->events);
    array_free(&feed->events);
    quotas_release(replicator, &feed->quota);
    array_free(&feed->members);
    free(feed);
}

void stream_set_overdraft(tum_replicator *replicator, subscription *member, uint64_t bytes) {
    replicator->overdraft_bytes += bytes - member->overdraft_bytes;
    member->overdraft_bytes = bytes;
}

static bool has_too_many_events(tum_replicator *replicator, subscription *member, uint64_t behind_ns) {
    if (member->events.count > MOST_EVENTS) return true;
    uint64_t bytes = behind_ns > OVERDRAFT_PATIENCE_NS ? notices_share_bytes(&member->events) : 0;
    stream_set_overdraft(replicator, member, bytes > OWN_EVENT_BYTES ? bytes - OWN_EVENT_BYTES : 0);
    return member->overdraft_bytes && (behind_ns > PATIENCE_NS || replicator->overdraft_bytes > SHARED_EVENT_BYTES);
}

static void skip(tum_replicator *replicator, subscription *member, uint64_t now_ns) {
    replicator->totals.skipped++;
    events_hold(member);
    if (!member->behind_since_ns) member->behind_since_ns = now_ns;
    bool is_stalled = member->stalled_since_ns && now_ns - member->stalled_since_ns > PATIENCE_NS;
    member->is_too_large = !quotas_set_stalled(replicator, member, is_stalled);
    if (!member->is_too_large && !has_too_many_events(replicator, member, now_ns - member->behind_since_ns)) return;
    stream_set_overdraft(replicator, member, 0);
    array_push(&replicator->overrun, member);
}

// Whether anything waits for it that no clock would show.
static bool has_backlog(const subscription *member) {
    return member->more || member->held_back || member->budget.backlog || member->removed.count || member->events.count;
}

static bool wants_piece(const subscription *member) {
    if (!member->synced) return true;
    return member->more && !member->budget.backlog;
}

bool stream_wants_piece(const stream *feed) {
    for (uint32_t i = 0; i < feed->members.count; i++)
        if (wants_piece(feed->members.items[i])) return true;
    return false;
}

static bool is_owed(const tum_replicator *replicator, subscription *member) {
    return !replicator->settings.paused || member->synced < replicator->changed || has_backlog(member) ||
           member->sent_seq != subscriber_seq(replicator, member->client) || events_waiting(member);
}

static bool is_in_step(const subscription *member) { return member->synced && member->synced == member->stream->clock; }

static uint32_t bodies_in_view(tum_replicator *replicator, subscription *member) {
    if (!member->bounded) return replicator->census.population;
    if (member->view || member->view_size) return member->view_size;
    replicator_read_world(replicator);
    scratch *work = &replicator->scratch[0];
    sight_aim(&work->sight, replicator, member);
    sight_search(&work->sight, &replicator->census.tree, &work->hits);
    return member->view_size = work->hits.count;
}

static void review_lag(tum_replicator *replicator, subscription *member) {
    if (!member->packed || member->budget.bytes_per_second || !member->synced || member->is_partial) return;
    member->misses =
        is_in_step(member) ? member->misses - !!member->misses : u32_min(member->misses + MISS_WEIGHT, MOST_MISSES);
    if (!member->lagging_slots && member->misses < LAGGING_MISSES) return;
    replicator->lagging_slots -= member->lagging_slots;
    uint32_t slots = bodies_in_view(replicator, member) + 1;
    member->lagging_slots = member->misses && replicator->lagging_slots + slots <= MOST_LAGGING_SLOTS ? slots : 0;
    replicator->lagging_slots += member->lagging_slots;
}

static bool is_catching_up(const subscription *member) {
    if (member->synced && member->budget.bytes_per_second) return member->more && !member->budget.backlog;
    return member->more || !is_in_step(member);
}

static bool gets_piece(tum_replicator *replicator, subscription *member) {
    if (member->synced) return member->more;
    return bodies_in_view(replicator, member) > replicator->memory.piece_bytes / COLUMN_BYTES;
}

// What a piece costs besides its newcomers, in bodies encoded. Looking through all in an area takes much less for each.
static uint32_t upkeep_cost(tum_replicator *replicator, subscription *member) {
    uint32_t known = member->view ? member->view->slots.count : member->known_blocks * BLOCK_BODIES;
    uint32_t searched = member->bounded ? bodies_in_view(replicator, member) : 0;
    return u32_min(known, replicator->awake) / 4 + searched / 16;
}

// What joining or catching up costs, in bodies encoded. Bytes that another client's snapshot holds too are only copied.
static uint32_t catch_up_cost(tum_replicator *replicator, subscription *member) {
    if (!is_catching_up(member)) return 0;
    uint32_t bodies = bodies_in_view(replicator, member);
    if (gets_piece(replicator, member)) {
        uint32_t ranked = member->budget.bytes_per_second ? bodies / 8 : 0;
        return (uint32_t)(pieces_next_bytes(replicator, member) / COLUMN_BYTES) + ranked +
               upkeep_cost(replicator, member);
    }
    if (member->synced && member->lagging_slots) return 0;
    if (member->bounded || member->budget.bytes_per_second || whole_reserve_part(replicator, member)) return bodies;
    return bodies / (member->synced && member->packed ? 16 : 4);
}

// In bodies encoded; 0 unless it is large. After the first, clients of the whole world only copy its bytes.
static uint32_t large_snapshot_cost(tum_replicator *replicator, subscription *member) {
    if (member->client->admin || replicator->settings.paused) return 0;
    if (gets_piece(replicator, member)) {
        uint32_t cost = upkeep_cost(replicator, member);
        return cost < LARGE_VIEW_BODIES ? 0 : cost;
    }
    uint32_t bodies = bodies_in_view(replicator, member);
    if (bodies < LARGE_VIEW_BODIES) return 0;
    return member->bounded || member->budget.bytes_per_second || !replicator->chosen.count
               ? bodies
               : bodies / (member->packed ? 64 : 4);
}

static bool window_is_full(const subscription *member) {
    return member->window && member->client->number - member->client->acknowledged >= member->window;
}

// Returns NULL if its window or its socket is full.
static tum_writer *open_output(tum_replicator *replicator, subscription *member, uint64_t now_ns) {
    tum_writer *out = window_is_full(member) ? NULL : replicator->host.open(member->client->connection);
    if (out)
        member->stalled_since_ns = 0;
    else if (!member->stalled_since_ns)
        member->stalled_since_ns = now_ns;
    return out;
}

static bool try_to_serve(tum_replicator *replicator, subscription *member, uint64_t now_ns) {
    tum_writer *out = open_output(replicator, member, now_ns);
    if (!out || (member->bounded && !replicator_plant_tree(replicator))) return false;
    if (member->budget.bytes_per_second && !budget_refill(&member->budget, member->stream->rate, now_ns)) return false;
    if (is_catching_up(member) && replicator->catch_up_credit <= 0) return false;
    uint32_t large_cost = large_snapshot_cost(replicator, member);
    if (large_cost && (replicator->is_short_of_time || replicator->large_bodies >= MOST_LARGE_BODIES)) return false;
    if (!pieces_reserve_updates(replicator, member, now_ns)) return false;
    if (member->most_update_bytes != UINT64_MAX && member->events.count > MOST_EVENTS) return false;
    member->out = out;
    quotas_set_stalled(replicator, member, false);
    replicator->large_bodies += large_cost;
    replicator->totals.large += large_cost > 0;
    stream_set_overdraft(replicator, member, 0);
    replicator_read_world(replicator);
    review_lag(replicator, member);
    replicator->catch_up_credit -= catch_up_cost(replicator, member);
    member->behind_since_ns = 0;
    array_push(&replicator->chosen, member);
    return true;
}

bool stream_work_is_spent(const tum_replicator *replicator) {
    return replicator->catch_up_credit <= 0 || replicator->large_bodies >= MOST_LARGE_BODIES;
}

static bool choose_members(tum_replicator *replicator, stream *feed, uint64_t now_ns, bool only_pieces) {
    bool waiting = false;
    uint32_t first = feed->first_served % feed->members.count;
    replicator->chosen.count = replicator->part_count = 0;
    for (uint32_t i = 0, at = first; i < feed->members.count; i++, at = at + 1 < feed->members.count ? at + 1 : 0) {
        subscription *member = feed->members.items[at];
        member->out = NULL;
        if (!is_owed(replicator, member)) continue;
        uint64_t large_bodies = replicator->large_bodies;
        uint32_t fillings = replicator->fillings;
        if (only_pieces && !wants_piece(member)) {
            events_hold(member);
        } else if (!try_to_serve(replicator, member, now_ns)) {
            skip(replicator, member, now_ns);
            waiting |= !window_is_full(member); // an `ack` sets off a publish of its own
        } else if ((replicator->catch_up_credit <= 0 && is_catching_up(member)) || replicator->fillings > fillings ||
                   (large_bodies < MOST_LARGE_BODIES && replicator->large_bodies >= MOST_LARGE_BODIES)) {
            feed->first_served = at + 1;
        }
    }
    return waiting;
}

typedef struct {
    const frame *now;
    uint32_t members_per_item;
    void (*run)(const frame *now, subscription *member, scratch *work);
} member_loop;

static void run_some(void *context, uint32_t item, uint32_t worker) {
    const member_loop *loop = context;
    const tum_replicator *replicator = loop->now->replicator;
    uint32_t end = u32_min(replicator->chosen.count, (item + 1) * loop->members_per_item);
    for (uint32_t i = item * loop->members_per_item; i < end; i++)
        loop->run(loop->now, replicator->chosen.items[i], &replicator->scratch[worker]);
}

// `bodies` is about how many the loop will touch in all.
static void for_each_chosen(const frame *now, uint64_t bodies,
                            void (*run)(const frame *now, subscription *member, scratch *work)) {
    uint32_t count = now->replicator->chosen.count, items = (uint32_t)(bodies / BODIES_PER_ITEM) + 1;
    member_loop loop = {now, count / items + 1, run};
    tum_parallel_for(now->replicator->pool, (count + loop.members_per_item - 1) / loop.members_per_item, run_some,
                     &loop);
}

static void update_view(const frame *now, subscription *member, scratch *work) {
    if (member->view) view_update(now->replicator, member, work);
}

static void advance_tracks(const frame *now) {
    tum_replicator *replicator = now->replicator;
    stream *feed = now->stream;
    if (feed->quota.refused_bytes) return;
    uint32_t whole_blocks = 0;
    for (uint32_t i = 0; i < feed->members.count; i++) {
        subscription *member = feed->members.items[i];
        if (member->packed) whole_blocks = u32_max(whole_blocks, member->known_blocks);
        if (member->view && member->out)
            view_share_tracks(member, member->packed && !member->budget.bytes_per_second && !member->lagging_slots);
    }
    tracks_advance(&feed->tracks, &replicator->census, &now->packed, now->tick_s, whole_blocks, &replicator->briefs,
                   replicator->pool);
}

// Neighbours see many of the same bodies, which are then still in the cache. The order is Morton's.
static void order_by_place(tum_replicator *replicator) {
    enum { AXIS_BITS = 10, CELL_METRES = 16 };
    uint32_t count = replicator->chosen.count;
    array_resize(&replicator->ranked, count);
    array_resize(&replicator->chosen, 2 * count);
    subscription **members = replicator->chosen.items;
    for (uint32_t i = 0; i < count; i++) {
        dv3 at = dv3_scale(members[i]->center, 1.0 / CELL_METRES);
        uint64_t x = (uint64_t)(int64_t)at.x, y = (uint64_t)(int64_t)at.y, z = (uint64_t)(int64_t)at.z, code = 0;
        for (uint32_t bit = 0; bit < AXIS_BITS; bit++)
            code |= ((x >> bit & 1) | (z >> bit & 1) << 1 | (y >> bit & 1) << 2) << 3 * bit;
        replicator->ranked.items[i] = code << 32 | i;
        members[count + i] = members[i];
    }
    sort_keys(replicator->ranked.items, count);
    for (uint32_t i = 0; i < count; i++) members[i] = members[count + (uint32_t)replicator->ranked.items[i]];
    replicator->chosen.count = count;
}

static void write_frame(tum_replicator *replicator, stream *feed) {
    // The work of other things, in bodies.
    enum { NEW_VIEW_BODIES = 500, ENVELOPE_BODIES = 8, COPIED_BYTES_PER_BODY = 256 };
    frame now = {replicator, feed, .tick = tum_world_tick(replicator->world),
                 .tick_s = (float)(1 / tum_world_settings(replicator->world)->tick_rate)};
    now.packed.clock = replicator->clock;
    now.packed.horizon = horizon_since(replicator, feed->clock);
    tum_packed_set_precision(&now.packed, replicator->settings.position_step, replicator->settings.rotation_bits);
    uint64_t viewed = 0, copied = 0;
    for (uint32_t i = 0; i < replicator->chosen.count; i++) {
        subscription *member = replicator->chosen.items[i];
        if (!member->view && (member->bounded || member->budget.bytes_per_second || member->lagging_slots))
            view_create(replicator, member);
        if (member->view)
            viewed += member->synced ? member->view_size + ENVELOPE_BODIES : NEW_VIEW_BODIES;
        else
            partial_plan(replicator, member);
    }
    if (viewed > BODIES_PER_ITEM) order_by_place(replicator);
    if (viewed) for_each_chosen(&now, viewed, update_view);
    advance_tracks(&now);
    for (uint32_t i = 0; i < replicator->chosen.count; i++) {
        subscription *member = replicator->chosen.items[i];
        if (member->is_partial)
            viewed += (member->newcomer_bytes + member->update_bytes) / COLUMN_BYTES;
        else if (!member->view)
            copied += whole_prepare(&now, member);
    }
    for_each_chosen(&now, viewed + copied / COPIED_BYTES_PER_BODY, compose_snapshot);

    replicator->totals.snapshots += replicator->chosen.count;
    for (uint32_t i = 0; i < replicator->chosen.count; i++)
        replicator->totals.bytes += replicator->chosen.items[i]->written;
    // In a paused world, those who were owed nothing have missed nothing.
    for (uint32_t i = 0; replicator->settings.paused && i < feed->members.count; i++) {
        subscription *member = feed->members.items[i];
        if (is_in_step(member) && member->synced >= replicator->changed && !has_backlog(member))
            member->synced = replicator->clock;
    }
    feed->clock = replicator->framed = replicator->clock;
    whole_release_parts(replicator);
    quotas_review(replicator, feed);
}

bool stream_serve(tum_replicator *replicator, stream *feed, uint64_t now_ns, bool only_pieces) {
    uint64_t unsent_bytes = atomic_load(&replicator->unsent_bytes);
    bool waiting = choose_members(replicator, feed, now_ns, only_pieces);
    if (replicator->chosen.count) write_frame(replicator, feed);
    for (uint32_t i = 0; i < replicator->chosen.count; i++) {
        const subscription *member = replicator->chosen.items[i];
        waiting |= has_backlog(member);
        unsent_bytes += member->written;
    }
    atomic_store(&replicator->unsent_bytes, unsent_bytes); // in place of the estimates
    notices_clear(&feed->events);
    return waiting;
}
