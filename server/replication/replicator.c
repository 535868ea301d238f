// A world's replicator: its clock, and what each step and each change sets off.
#include "server/replication/state.h"

enum {
    CATCH_UP_BODIES_PER_TICK = 16384, // 2 or 3 ms of entries and key records
    RETRY_NS = 20000000,
    PIECE_INTERVAL_NS = 40000000, // in a stream whose frames are more than twice as far apart
    TREE_KEPT_TICKS = 4096,       // after the last area has gone
};

tum_replicator *tum_replicator_create(tum_world *world, const tum_replication_settings *settings,
                                      const tum_replication_host *host, tum_pool *pool) {
    tum_replicator *replicator = tum_alloc(1, sizeof *replicator);
    *replicator = (tum_replicator){.world = world, .pool = pool, .settings = *settings, .host = *host, .clock = 1};
    replicator->memory = (tum_replication_memory){.max_unsent_bytes = UINT64_MAX, .piece_bytes = TUM_PIECE_BYTES};
    replicator->scratch = tum_alloc_aligned(tum_pool_width(pool) * sizeof *replicator->scratch);
    return replicator;
}

static void free_scratch(scratch *work) {
    array_free(&work->sight.owned);
    array_free(&work->hits);
    array_free(&work->marks);
    array_free(&work->sorted);
    array_free(&work->chosen);
    array_free(&work->by_priority);
    array_free(&work->by_age);
    message_bodies_free(&work->bodies);
    tum_writer_free(&work->event);
}

void tum_replicator_destroy(tum_replicator *replicator) {
    if (!replicator) return;
    for (uint32_t i = 0; i < tum_pool_width(replicator->pool); i++) free_scratch(&replicator->scratch[i]);
    for (uint32_t i = 0; i < replicator->parts.count; i++) tum_writer_free(&replicator->parts.items[i].bytes);
    census_free(&replicator->census);
    vicinity_free(&replicator->watched);
    array_free(&replicator->ranked);
    array_free(&replicator->briefs);
    pairs_free(&replicator->open);
    array_free(&replicator->streams);
    array_free(&replicator->step_events);
    array_free(&replicator->chosen);
    array_free(&replicator->overrun);
    array_free(&replicator->parts);
    free(replicator->scratch);
    free(replicator);
}

void tum_replicator_configure(tum_replicator *replicator, const tum_replication_settings *settings) {
    if (settings->position_step != replicator->settings.position_step ||
        settings->rotation_bits != replicator->settings.rotation_bits)
        replicator->requantised = replicator->framed + 1;
    replicator->settings = *settings;
    replicator->touched = true;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        stream *feed = replicator->streams.items[i];
        feed->wait_ticks = fmin(feed->wait_ticks, stream_period_ticks(replicator, feed->rate));
        for (uint32_t j = 0; j < feed->members.count; j++)
            if (!feed->members.items[j]->bounded && is_confined(replicator, feed->members.items[j]))
                events_bound(replicator, feed->members.items[j]);
    }
}

void tum_replicator_reset(tum_replicator *replicator, tum_world *world, const tum_replication_settings *settings) {
    replicator->world = world;
    replicator->steps += UINT32_MAX; // whatever was scheduled has gone with the old world
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        stream *feed = replicator->streams.items[i];
        for (uint32_t j = 0; j < feed->members.count; j++) subscription_restart(replicator, feed->members.items[j]);
        tracks_free(&feed->tracks);
        notices_keep_announcements(&feed->events);
        quotas_release(replicator, &feed->quota);
    }
    census_clear(&replicator->census);
    pairs_free(&replicator->open);
    tum_replicator_configure(replicator, settings);
}

// A client with a view finds its own.
static void note_removals(const census_removals *removals, subscription *member) {
    if (member->view || !member->synced) return;
    for (const census_removal *gone = removals->items; gone < removals->items + removals->count; gone++)
        if (gone->created <= progress_at(member, gone->index).entered) array_push(&member->removed, gone->id);
}

void replicator_take_changes(tum_replicator *replicator) {
    census *all = &replicator->census;
    if (replicator->clock == replicator->framed) {
        replicator->clock++;
        replicator->clock_is_early = true;
    }
    if (census_update(all, replicator->world, replicator->clock) || replicator->touched)
        replicator->changed = replicator->clock;
    replicator->touched = false;
    for (uint32_t i = 0; all->removals.count && i < replicator->streams.count; i++)
        for (uint32_t j = 0; j < replicator->streams.items[i]->members.count; j++)
            note_removals(&all->removals, replicator->streams.items[i]->members.items[j]);
}

void replicator_load_world(tum_replicator *replicator) {
    replicator_take_changes(replicator);
    census_load(&replicator->census, replicator->world, replicator->clock, UINT32_MAX);
}

// Of a large world that is being read, or put in the tree.
static uint32_t bodies_per_publish(const tum_replicator *replicator) {
    enum { BYTES_PER_BODY = 128, MOST_PUBLISHES = 128 };
    uint32_t bodies = tum_world_statistics(replicator->world).bodies;
    return u32_max(replicator->memory.piece_bytes / BYTES_PER_BODY, bodies / MOST_PUBLISHES) + BLOCK_BODIES;
}

static void map_watched_places(tum_replicator *replicator) {
    sight *eyes = &replicator->scratch[0].sight;
    replicator->watched.balls.count = 0;
    for (uint32_t i = 0; i < replicator->streams.count; i++)
        for (uint32_t j = 0; j < replicator->streams.items[i]->members.count; j++) {
            sight_aim(eyes, replicator, replicator->streams.items[i]->members.items[j]);
            sight_add_balls(eyes, &replicator->watched);
        }
    vicinity_draw(&replicator->watched);
}

bool replicator_plant_tree(tum_replicator *replicator) {
    census *all = &replicator->census;
    if (!census_is_planted(all) && !replicator->has_planted) {
        replicator->has_planted = true;
        replicator->tree_used = replicator->clock;
        replicator->read = 0;
        map_watched_places(replicator);
        census_plant(all, replicator->world, &replicator->watched, bodies_per_publish(replicator));
    }
    return census_is_planted(all);
}

// When all clients together see much less than the world, a glance at where each awake body is lets most go unread.
static void read_awake(tum_replicator *replicator) {
    enum { GLANCE_BODIES_PER_CLIENT = 16 };
    bool any_bounded = false, all_bounded = true, glanced = replicator->glances;
    uint64_t seen = 0;
    for (uint32_t i = 0; i < replicator->streams.count; i++)
        for (uint32_t j = 0; j < replicator->streams.items[i]->members.count; j++) {
            const subscription *member = replicator->streams.items[i]->members.items[j];
            any_bounded |= member->bounded;
            all_bounded &= member->bounded;
            seen += GLANCE_BODIES_PER_CLIENT + member->view_size;
        }
    if (any_bounded) replicator->tree_used = replicator->clock;
    if (!census_is_planted(&replicator->census)) any_bounded = all_bounded = false;
    if (!replicator->stepped_since_read && !glanced && (replicator->census.has_tree || !any_bounded)) return;
    replicator->stepped_since_read = false;
    replicator->glances = all_bounded && seen * (glanced ? 2 : 4) < tum_world_statistics(replicator->world).awake;
    if (replicator->glances) map_watched_places(replicator);
    census_read_awake(&replicator->census, replicator->world, replicator->pool, replicator->clock, any_bounded,
                      replicator->glances ? &replicator->watched : NULL);
}

void replicator_read_world(tum_replicator *replicator) {
    if (replicator->read != replicator->clock) read_awake(replicator);
    replicator->read = replicator->clock;
}

// So that a crowd that joins at once is spread over several ticks. One large snapshot leaves a debt.
static void refill_catch_up_credit(tum_replicator *replicator) {
    int64_t share = CATCH_UP_BODIES_PER_TICK + replicator->census.population / 16;
    replicator->catch_up_credit = replicator->catch_up_credit < 0 ? replicator->catch_up_credit + share : share;
}

void tum_replicator_stepped(tum_replicator *replicator) {
    replicator->steps++;
    // Predictions are best when the clock keeps pace with the ticks, so a reading that was taken early is used now.
    replicator->clock += !replicator->clock_is_early || replicator->clock == replicator->framed;
    replicator->clock_is_early = false;
    replicator->touched = replicator->stepped_since_read = true;
    if (!replicator->census.started && !replicator->streams.count) return;
    replicator_take_changes(replicator);
    if (replicator->clock - replicator->tree_used > TREE_KEPT_TICKS) census_drop_tree(&replicator->census);
    if (!replicator->streams.count) return;
    events_route(replicator);
    if (replicator->settings.paused) return;
    refill_catch_up_credit(replicator);
    for (uint32_t i = 0; i < replicator->streams.count; i++) replicator->streams.items[i]->wait_ticks--;
}

static void close_overrun(tum_replicator *replicator) {
    while (replicator->overrun.count) {
        subscription *member = replicator->overrun.items[--replicator->overrun.count];
        tum_subscriber *client = member->client;
        tum_fault fault;
        if (member->is_too_large)
            tum_refuse(
                &fault, TUM_CODE_TOO_SLOW,
                "this client isn't taking snapshots, and there is no room to remember its view (--max-unsent-mib)");
        else
            tum_refuse(&fault, TUM_CODE_TOO_SLOW, "%u events are waiting for this client, which isn't taking snapshots",
                       member->events.count);
        tum_unsubscribe(replicator, client);
        replicator->host.too_slow(client->connection, &fault);
    }
}

// A running world's frames keep to its ticks. A paused one has a frame for each change, but while it races through a
// long world.step, only at the rate by the wall clock.
static bool frame_is_due(const tum_replicator *replicator, stream *feed, uint64_t now_ns, bool midway) {
    if (!replicator->settings.paused) {
        if (feed->wait_ticks > DUE_WITHIN) return false;
        feed->wait_ticks = fmax(feed->wait_ticks, -1) + stream_period_ticks(replicator, feed->rate);
        return true;
    }
    bool due = !midway || (feed->midway_ns && now_ns >= feed->midway_ns);
    if (due || !feed->midway_ns) feed->midway_ns = midway ? now_ns + (uint64_t)(1e9 / feed->rate) : 0;
    return due;
}

// So that a large world doesn't take long to arrive at a low rate.
static void plan_extra_frame(const tum_replicator *replicator, stream *feed, uint64_t now_ns) {
    double rate = fmin(feed->rate, tum_world_settings(replicator->world)->tick_rate);
    bool is_slow = !replicator->settings.paused && 1e9 / rate > 2 * PIECE_INTERVAL_NS;
    feed->piece_ns = is_slow && stream_wants_piece(feed) ? now_ns + PIECE_INTERVAL_NS : 0;
}

// Extra frames fall on ticks, unless those are too far apart.
static bool has_slow_ticks(const tum_replicator *replicator) {
    return 1e9 / tum_world_settings(replicator->world)->tick_rate > 2 * PIECE_INTERVAL_NS;
}

// Goes on with the work that the first subscription to a world sets off. Returns whether frames can be written.
static bool prepare_census(tum_replicator *replicator) {
    census *all = &replicator->census;
    replicator->has_planted = false;
    // Under view_radius the first player would need it all at once, so there it starts sooner.
    if (!all->started && !replicator->streams.count && !replicator->settings.view_radius) return true;
    if (!census_is_loaded(all)) {
        replicator_take_changes(replicator);
        census_load(all, replicator->world, replicator->clock, bodies_per_publish(replicator));
    } else if (all->planted && !census_is_planted(all)) {
        replicator_plant_tree(replicator);
    }
    return census_is_loaded(all);
}

uint64_t tum_replicator_publish(tum_replicator *replicator, uint64_t now_ns, bool midway) {
    bool paused = replicator->settings.paused, waiting = false, wants_piece = false;
    replicator->large_bodies = 0;
    pieces_begin(replicator, now_ns);
    if (!prepare_census(replicator)) return paused || has_slow_ticks(replicator) ? now_ns + RETRY_NS : 0;
    // Changes pile up in a paused world until they are taken, whoever is listening.
    bool fresh = paused && (replicator->census.started || replicator->streams.count);
    if (fresh) replicator_take_changes(replicator);
    if (fresh || (!paused && has_slow_ticks(replicator))) refill_catch_up_credit(replicator);
    for (uint32_t i = 0, first = replicator->first_stream; i < replicator->streams.count; i++) {
        uint32_t at = (first + i) % replicator->streams.count;
        stream *feed = replicator->streams.items[at];
        bool is_due = frame_is_due(replicator, feed, now_ns, midway);
        if (is_due || (!paused && feed->piece_ns && now_ns >= feed->piece_ns)) {
            if (!fresh) replicator_take_changes(replicator);
            fresh = true;
            bool was_spent = stream_work_is_spent(replicator);
            uint32_t fillings = replicator->fillings;
            waiting |= stream_serve(replicator, feed, now_ns, !is_due);
            if ((!was_spent && stream_work_is_spent(replicator)) || replicator->fillings > fillings)
                replicator->first_stream = at + 1;
            plan_extra_frame(replicator, feed, now_ns);
        }
        wants_piece |= feed->piece_ns > 0;
    }
    close_overrun(replicator);
    // Without a frame the clock may stand, and a client that comes next must find the world read for its own area.
    if (replicator->framed != replicator->clock) replicator->read = 0;
    if (paused) return waiting ? now_ns + RETRY_NS : 0;
    return wants_piece && has_slow_ticks(replicator) ? now_ns + PIECE_INTERVAL_NS : 0;
}

void tum_replicator_limit_memory(tum_replicator *replicator, const tum_replication_memory *memory) {
    replicator->memory = *memory;
}

void tum_replicator_save_time(tum_replicator *replicator, bool is_short) { replicator->is_short_of_time = is_short; }

tum_replication_totals tum_replicator_totals(const tum_replicator *replicator) { return replicator->totals; }
