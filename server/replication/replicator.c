#include "server/replication/replicator.h"

#include <assert.h>

#include "server/replication/event_queue.h"
#include "server/replication/events.h"
#include "server/replication/interest_grid.h"
#include "server/replication/pair_set.h"
#include "server/replication/pieces.h"
#include "server/replication/quotas.h"
#include "server/replication/scratch.h"
#include "server/replication/state_cache.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"
#include "server/replication/visibility.h"

enum {
    CATCH_UP_BODIES_PER_TICK = 16384, // 2 or 3 ms of entries and key records
    RETRY_NS = 20000000,
    PIECE_INTERVAL_NS = 40000000, // in a stream whose frames are more than twice as far apart
    TREE_KEPT_TICKS = 4096,       // after the last area has gone
};

static void take_settings(tum_replicator *replicator, const tum_replication_settings *settings) {
    replicator->settings = *settings;
    replicator->settings.data = NULL; // it is only lent
    tum_writer *data = &replicator->data;
    if (data->size == settings->data_size && (!data->size || !memcmp(data->data, settings->data, data->size))) return;
    data->size = 0;
    tum_put_raw(data, settings->data, settings->data_size);
    replicator->data_version++;
}

tum_replicator *tum_replicator_create(tum_world *world, const tum_replication_settings *settings,
                                      const tum_replication_host *host, tum_pool *pool) {
    tum_replicator *replicator = tum_alloc(1, sizeof *replicator);
    *replicator = (tum_replicator){.world = world, .pool = pool, .host = *host, .clock = 1};
    take_settings(replicator, settings);
    event_history_restart(&replicator->history, tum_world_tick(world), tum_world_tick(world) > 0);
    replicator->memory = (tum_replication_memory){.max_unsent_bytes = UINT64_MAX, .piece_bytes = TUM_PIECE_BYTES};
    replicator->scratch = tum_alloc_aligned(tum_pool_width(pool) * sizeof *replicator->scratch);
    return replicator;
}

void tum_replicator_destroy(tum_replicator *replicator) {
    if (!replicator) return;
    assert(replicator->streams.count == 0);
    assert(replicator->lagging_slots == 0 && replicator->track_bytes == 0);
    assert(replicator->excess_event_bytes == 0 && replicator->stalled_bytes == 0);

    for (uint32_t i = 0; i < tum_pool_width(replicator->pool); i++) scratch_free(&replicator->scratch[i]);
    for (uint32_t i = 0; i < replicator->sections.count; i++) tum_writer_free(&replicator->sections.items[i].bytes);
    state_cache_free(&replicator->cache);
    interest_grid_free(&replicator->interest);
    array_free(&replicator->sort_buffer);
    array_free(&replicator->short_deltas);
    pair_set_free(&replicator->open_pairs);
    event_history_free(&replicator->history);
    address_book_free(&replicator->addresses);
    message_limits_free(&replicator->messages);
    tum_writer_free(&replicator->data);
    array_free(&replicator->streams);
    array_free(&replicator->step_events);
    array_free(&replicator->recipients);
    array_free(&replicator->to_close);
    array_free(&replicator->sections);
    free(replicator->scratch);
    free(replicator);
}

void tum_replicator_configure(tum_replicator *replicator, const tum_replication_settings *settings) {
    if (settings->position_step != replicator->settings.position_step ||
        settings->rotation_bits != replicator->settings.rotation_bits)
        replicator->requantised = replicator->last_frame + 1;
    take_settings(replicator, settings);
    replicator->is_dirty = true;

    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        snapshot_stream *stream = replicator->streams.items[i];
        stream->wait_ticks = fmin(stream->wait_ticks, stream_period_ticks(replicator, stream->rate));
        for (uint32_t j = 0; j < stream->subscriptions.count; j++)
            if (!stream->subscriptions.items[j]->is_filtered &&
                subscription_is_confined(&replicator->settings, stream->subscriptions.items[j]))
                events_start_filtering(replicator, stream->subscriptions.items[j]);
    }
}

void tum_replicator_reset(tum_replicator *replicator, tum_world *world, const tum_replication_settings *settings) {
    replicator->world = world;
    replicator->steps += UINT32_MAX; // whatever was scheduled has gone with the old world
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        snapshot_stream *stream = replicator->streams.items[i];
        for (uint32_t j = 0; j < stream->subscriptions.count; j++)
            subscription_restart(replicator, stream->subscriptions.items[j]);
        tracks_free(&stream->tracks);
        stream_clear_events(stream);
        quotas_release(replicator, &stream->quota);
    }
    state_cache_clear(&replicator->cache);
    event_history_restart(&replicator->history, tum_world_tick(world), true);
    pair_set_free(&replicator->open_pairs);
    tum_replicator_configure(replicator, settings);
}

// Lists the removed bodies that a client knows. One with a view finds its own.
static void note_removals(const body_removals *removals, subscription *sub) {
    if (sub->view || !sub->synced || !sub->has_bodies) return;
    for (const body_removal *removal = removals->items; removal < removals->items + removals->count; removal++)
        if (removal->created <= subscription_progress_at(sub, removal->index).entered)
            array_push(&sub->removed, removal->id);
}

void replicator_take_changes(tum_replicator *replicator) {
    state_cache *cache = &replicator->cache;
    if (replicator->clock == replicator->last_frame) {
        replicator->clock++;
        replicator->clock_is_early = true;
    }

    if (state_cache_update(cache, replicator->world, replicator->clock) || replicator->is_dirty)
        replicator->last_change = replicator->clock;
    replicator->is_dirty = false;

    for (uint32_t i = 0; cache->removals.count && i < replicator->streams.count; i++)
        for (uint32_t j = 0; j < replicator->streams.items[i]->subscriptions.count; j++)
            note_removals(&cache->removals, replicator->streams.items[i]->subscriptions.items[j]);
}

void replicator_load_world(tum_replicator *replicator) {
    replicator_take_changes(replicator);
    state_cache_load(&replicator->cache, replicator->world, replicator->clock, UINT32_MAX);
}

// How many bodies of a large world are loaded, or put in the tree, at a time.
static uint32_t bodies_per_publish(const tum_replicator *replicator) {
    enum { BYTES_PER_BODY = 128, MAX_PUBLISHES = 128 };
    uint32_t bodies = tum_world_statistics(replicator->world).bodies;
    return u32_max(replicator->memory.piece_bytes / BYTES_PER_BODY, bodies / MAX_PUBLISHES) + BLOCK_BODIES;
}

static void build_interest_grid(tum_replicator *replicator) {
    view_volume *volume = &replicator->scratch[0].volume;
    replicator->interest.balls.count = 0;
    for (uint32_t i = 0; i < replicator->streams.count; i++)
        for (uint32_t j = 0; j < replicator->streams.items[i]->subscriptions.count; j++) {
            subscription *sub = replicator->streams.items[i]->subscriptions.items[j];
            if (!subscription_reads_bodies(sub)) continue;
            visibility_update_volume(volume, replicator, sub);
            visibility_add_interest(volume, &replicator->interest);
        }
    interest_grid_build(&replicator->interest);
}

bool replicator_build_tree(tum_replicator *replicator) {
    state_cache *cache = &replicator->cache;
    if (!state_cache_tree_is_built(cache) && !replicator->has_worked_on_tree) {
        replicator->has_worked_on_tree = true;
        replicator->tree_used = replicator->clock;
        replicator->last_read = 0;
        build_interest_grid(replicator);
        state_cache_build_tree(cache, replicator->world, &replicator->interest, bodies_per_publish(replicator));
    }
    return state_cache_tree_is_built(cache);
}

// When all clients together see much less than the world, the awake bodies are culled by position, and most go unread.
static void read_awake(tum_replicator *replicator) {
    enum { CULLING_COST_PER_CLIENT = 16 }; // in bodies read
    state_cache *cache = &replicator->cache;
    bool any_filtered = false;
    bool all_filtered = true;
    uint64_t culled_read_cost = 0;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        const snapshot_stream *stream = replicator->streams.items[i];
        for (uint32_t j = 0; j < stream->subscriptions.count; j++) {
            const subscription *sub = stream->subscriptions.items[j];
            if (!subscription_reads_bodies(sub)) continue;
            any_filtered |= sub->is_filtered;
            all_filtered &= sub->is_filtered;
            culled_read_cost += CULLING_COST_PER_CLIENT + sub->view_size;
        }
    }
    if (any_filtered) replicator->tree_used = replicator->clock;

    bool tree_is_built = state_cache_tree_is_built(cache);
    bool needs_tree = any_filtered && tree_is_built;
    bool is_stale = replicator->stepped_since_read || replicator->is_culling;
    if (!is_stale && (cache->has_tree || !needs_tree)) return;
    replicator->stepped_since_read = false;

    // Culling starts when it saves three quarters of the work, and stops when it saves less than half.
    uint64_t required_gain = replicator->is_culling ? 2 : 4;
    replicator->is_culling = all_filtered && tree_is_built &&
                             culled_read_cost * required_gain < tum_world_statistics(replicator->world).awake;
    if (replicator->is_culling) build_interest_grid(replicator);
    state_cache_read_awake(cache, replicator->world, replicator->pool, replicator->clock, needs_tree,
                           replicator->is_culling ? &replicator->interest : NULL);
}

void replicator_read_world(tum_replicator *replicator) {
    if (replicator->last_read != replicator->clock) read_awake(replicator);
    replicator->last_read = replicator->clock;
}

// So that a crowd that joins at once is spread over several ticks. One large snapshot leaves a debt.
static void refill_catch_up_credit(tum_replicator *replicator) {
    int64_t share = CATCH_UP_BODIES_PER_TICK + replicator->cache.body_count / 16;
    replicator->catch_up_credit = replicator->catch_up_credit < 0 ? replicator->catch_up_credit + share : share;
}

void tum_replicator_stepped(tum_replicator *replicator) {
    replicator->steps++;
    // Packed prediction is best when the clock rises once a tick, so a rise since the last step counts for this one.
    if (!replicator->clock_is_early || replicator->clock == replicator->last_frame) replicator->clock++;
    replicator->clock_is_early = false;
    replicator->is_dirty = true;
    replicator->stepped_since_read = true;

    if (replicator->cache.started || replicator->streams.count) {
        replicator_take_changes(replicator);
        if (replicator->clock - replicator->tree_used > TREE_KEPT_TICKS) state_cache_drop_tree(&replicator->cache);
    }

    event_history_advance(&replicator->history, 1 / tum_world_settings(replicator->world)->tick_rate);
    events_route(replicator);
    if (!replicator->streams.count || replicator->settings.paused) return;
    refill_catch_up_credit(replicator);
    for (uint32_t i = 0; i < replicator->streams.count; i++) replicator->streams.items[i]->wait_ticks--;
}

static void close_slow_clients(tum_replicator *replicator) {
    while (replicator->to_close.count) {
        subscription *sub = replicator->to_close.items[--replicator->to_close.count];
        tum_subscriber *client = sub->client;
        tum_fault fault;
        if (sub->is_too_large)
            tum_refuse(
                &fault, TUM_CODE_TOO_SLOW,
                "this client isn't taking snapshots, and there is no room to remember its view (--max-unsent-mib)");
        else
            tum_refuse(&fault, TUM_CODE_TOO_SLOW, "%u events are waiting for this client, which isn't taking snapshots",
                       sub->events.count);
        tum_unsubscribe(replicator, client);
        replicator->host.too_slow(client->connection, &fault);
    }
}

// A running world's frames keep to its ticks. A paused one has a frame for each change, but while it races through a
// long world.step, only at the rate by the wall clock.
static bool frame_is_due(const tum_replicator *replicator, snapshot_stream *stream, uint64_t now_ns, bool mid_step) {
    if (!replicator->settings.paused) {
        if (stream->wait_ticks > DUE_WITHIN) return false;
        stream->wait_ticks = fmax(stream->wait_ticks, -1) + stream_period_ticks(replicator, stream->rate);
        return true;
    }

    bool due = !mid_step || (stream->mid_step_due_ns && now_ns >= stream->mid_step_due_ns);
    if (due || !stream->mid_step_due_ns)
        stream->mid_step_due_ns = mid_step ? now_ns + (uint64_t)(1e9 / stream->rate) : 0;
    return due;
}

// So that a large world doesn't take long to arrive at a low rate.
static void schedule_extra_frame(const tum_replicator *replicator, snapshot_stream *stream, uint64_t now_ns) {
    double rate = fmin(stream->rate, tum_world_settings(replicator->world)->tick_rate);
    bool is_slow = !replicator->settings.paused && 1e9 / rate > 2 * PIECE_INTERVAL_NS;
    stream->piece_ns = is_slow && stream_wants_piece(stream) ? now_ns + PIECE_INTERVAL_NS : 0;
}

// Extra frames fall on ticks, unless those are too far apart.
static bool has_slow_ticks(const tum_replicator *replicator) {
    return 1e9 / tum_world_settings(replicator->world)->tick_rate > 2 * PIECE_INTERVAL_NS;
}

// Goes on with the work that the first subscription to a world sets off. Returns whether frames can be written.
static bool prepare_cache(tum_replicator *replicator) {
    state_cache *cache = &replicator->cache;
    replicator->has_worked_on_tree = false;
    // Under view_radius the first player would need it all at once, so there it starts sooner.
    if (!cache->started && !replicator->streams.count && !replicator->settings.view_radius) return true;
    if (!state_cache_is_loaded(cache)) {
        replicator_take_changes(replicator);
        state_cache_load(cache, replicator->world, replicator->clock, bodies_per_publish(replicator));
    } else if (cache->tree_progress && !state_cache_tree_is_built(cache)) {
        replicator_build_tree(replicator);
    }
    return state_cache_is_loaded(cache);
}

uint64_t tum_replicator_publish(tum_replicator *replicator, uint64_t now_ns, bool mid_step) {
    bool paused = replicator->settings.paused;
    bool waiting = false;
    bool wants_piece = false;
    replicator->large_bodies = 0;
    pieces_begin(replicator, now_ns);
    if (!prepare_cache(replicator)) return paused || has_slow_ticks(replicator) ? now_ns + RETRY_NS : 0;

    // Changes pile up in a paused world until they are taken, whoever is listening.
    bool has_taken_changes = paused && (replicator->cache.started || replicator->streams.count);
    if (has_taken_changes) replicator_take_changes(replicator);
    if (has_taken_changes || (!paused && has_slow_ticks(replicator))) refill_catch_up_credit(replicator);

    uint32_t first = replicator->first_stream;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        uint32_t at = (first + i) % replicator->streams.count;
        snapshot_stream *stream = replicator->streams.items[at];
        bool is_due = frame_is_due(replicator, stream, now_ns, mid_step);
        if (is_due || (!paused && stream->piece_ns && now_ns >= stream->piece_ns)) {
            if (!has_taken_changes) replicator_take_changes(replicator);
            has_taken_changes = true;

            bool was_spent = replicator_work_is_spent(replicator);
            uint32_t congestion_rises = replicator->congestion_rises;
            waiting |= stream_serve(replicator, stream, now_ns, !is_due);
            // The next publish starts after the stream that used up the time or the memory.
            if ((!was_spent && replicator_work_is_spent(replicator)) || replicator->congestion_rises > congestion_rises)
                replicator->first_stream = at + 1;
            schedule_extra_frame(replicator, stream, now_ns);
        }
        wants_piece |= stream->piece_ns > 0;
    }

    close_slow_clients(replicator);
    // Without a frame the clock may stand, and a client that comes next must find the world read for its own area.
    if (replicator->last_frame != replicator->clock) replicator->last_read = 0;
    if (paused) return waiting ? now_ns + RETRY_NS : 0;
    return wants_piece && has_slow_ticks(replicator) ? now_ns + PIECE_INTERVAL_NS : 0;
}

void tum_replicator_limit_memory(tum_replicator *replicator, const tum_replication_memory *memory) {
    replicator->memory = *memory;
}

void tum_replicator_save_time(tum_replicator *replicator, bool is_short) { replicator->is_short_of_time = is_short; }

tum_replication_totals tum_replicator_totals(const tum_replicator *replicator) { return replicator->totals; }
