#include "server/replication/events.h"

#include <assert.h>

#include "server/replication/event_queue.h"
#include "server/replication/frame.h"
#include "server/replication/message.h"
#include "server/replication/octree.h"
#include "server/replication/pair_set.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/state_cache.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/view.h"
#include "server/replication/visibility.h"

enum { CLIENTS_PER_ITEM = 64, EARLY_FLUSH_EVENTS = 16384 };

static bool is_end(tum_event_type type) { return type == TUM_CONTACT_END || type == TUM_SENSOR_EXIT; }
static bool is_begin(tum_event_type type) { return type == TUM_CONTACT_BEGIN || type == TUM_SENSOR_ENTER; }

static bool is_for(const encoded_event *item, const subscription *sub) { return item->epoch >= sub->epoch; }
static bool uses_stream(const subscription *sub) { return !sub->is_filtered && !sub->gets_every_event; }

static open_pair pair_of(const step_event *begin, uint32_t epoch) {
    assert(is_begin(begin->event->type));
    tum_event_type end = begin->event->type == TUM_CONTACT_BEGIN ? TUM_CONTACT_END : TUM_SENSOR_EXIT;
    return (open_pair){.a = begin->event->a,
                       .b = begin->event->b,
                       .index_a = begin->a.index,
                       .index_b = begin->b.index,
                       .epoch = epoch,
                       .end = end};
}

// Where a contact or an overlap began. For an overlap, that is the point nearest to the sensor on the other body's path
// through the step.
static dv3 position_of(const tum_replicator *replicator, const step_event *begin) {
    if (begin->event->type == TUM_CONTACT_BEGIN) return begin->event->point;
    dv3 back = dv3_scale(dv3_from(begin->b.velocity), -1 / tum_world_settings(replicator->world)->tick_rate);
    double along = dv3_dot(dv3_sub(begin->a.position, begin->b.position), back);
    double length2 = dv3_dot(back, back);
    return dv3_add(begin->b.position, dv3_scale(back, along <= 0 ? 0 : fmin(along / length2, 1)));
}

// Routes it, unless it is the end of a pair that nobody was told of.
static void add_step_event(tum_replicator *replicator, const tum_event *event, encoded_event *encoded) {
    step_event item = {.event = event, .encoded = encoded};
    uint32_t epoch = replicator->epoch;
    if (is_end(event->type)) {
        uint32_t index = pair_set_find(&replicator->open_pairs, event);
        if (index == TUM_NONE) {
            encoded_event_release(encoded);
            return;
        }
        epoch = replicator->open_pairs.list.items[index].epoch;
        pair_set_remove(&replicator->open_pairs, index);
    } else {
        tum_body_read(replicator->world, event->a, &item.a);
        tum_body_read(replicator->world, event->b, &item.b);
        if (!state_cache_is_loaded(&replicator->cache)) {
            state_cache_load_body(&replicator->cache, replicator->world, event->a, replicator->clock);
            state_cache_load_body(&replicator->cache, replicator->world, event->b, replicator->clock);
        }
        if (is_begin(event->type)) {
            pair_set_add(&replicator->open_pairs, pair_of(&item, epoch));
            item.position = position_of(replicator, &item);
        }
    }

    encoded->epoch = epoch;
    array_push(&replicator->step_events, item);
}

static void take_event(tum_replicator *replicator, const tum_event *event) {
    tum_writer *bytes = &replicator->scratch[0].event;
    tum_put_event(bytes, event);
    event_history_add(&replicator->history, event->tick, bytes, false);
    if (!replicator->streams.count) {
        bytes->size = 0;
        return;
    }

    encoded_event *encoded = encoded_event_create(bytes, 0, false);
    for (uint32_t i = 0; i < replicator->addresses.admins.count; i++) {
        subscription *admin = replicator->addresses.admins.items[i];
        if (admin->gets_every_event) event_queue_push(&admin->events, encoded);
    }
    add_step_event(replicator, event, encoded);
}

// One step's events, arranged so that a client finds its own without reading them all.
typedef struct {
    tum_replicator *replicator;
    octree tree; // of all but the ends
    tum_table ends_by_pair;
    tum_indices ends;
} event_index;

// A contact is where its smaller body is. An overlap is at the sensor, which a fast body may have left far behind.
static void build_index(event_index *routing) {
    const body_metadata *metadata = routing->replicator->cache.metadata.items;
    for (uint32_t i = 0; i < routing->replicator->step_events.count; i++) {
        const step_event *item = &routing->replicator->step_events.items[i];
        if (is_end(item->event->type)) {
            tum_table_add(&routing->ends_by_pair, pair_key(item->event->a, item->event->b), i);
            array_push(&routing->ends, i);
        } else if (item->a.id) {
            bool at_b = item->b.id && item->event->type != TUM_SENSOR_ENTER &&
                        metadata[item->b.index].bounds.radius < metadata[item->a.index].bounds.radius;
            const tum_body_state *body = at_b ? &item->b : &item->a;
            float reach = metadata[body->index].bounds.radius;
            if (item->event->type == TUM_CONTACT_BEGIN)
                reach = f_max(reach, v3_length(dv3_relative(item->position, body->position)));
            octree_insert(&routing->tree, i, body->position, octree_radii_of(reach, 0));
        }
    }
}

static void add_ends_of(const event_index *routing, tum_id a, tum_id b, worker_scratch *scratch) {
    FOR_EACH_MATCH(end, &routing->ends_by_pair, pair_key(a, b)) array_push(&scratch->sorted, end);
}

// Leaves in `scratch->sorted` the events that may concern it, in order, some more than once.
static void find_candidates(const event_index *routing, const subscription *sub, worker_scratch *scratch) {
    const step_event *items = routing->replicator->step_events.items;
    scratch->sorted.count = 0;
    visibility_query(&scratch->volume, &routing->tree, &scratch->hits);
    for (uint32_t i = 0; i < scratch->hits.count; i++) {
        const tum_event *event = items[scratch->hits.items[i].item].event;
        array_push(&scratch->sorted, scratch->hits.items[i].item);
        add_ends_of(routing, event->a, event->b, scratch);
    }

    // The ends of its open pairs, wherever they are, found from the shorter list.
    if (sub->open_pairs.list.count < routing->ends.count) {
        for (uint32_t i = 0; i < sub->open_pairs.list.count; i++)
            add_ends_of(routing, sub->open_pairs.list.items[i].a, sub->open_pairs.list.items[i].b, scratch);
    } else {
        for (uint32_t i = 0; i < routing->ends.count; i++)
            if (pair_set_find(&sub->open_pairs, items[routing->ends.items[i]].event) != TUM_NONE)
                array_push(&scratch->sorted, routing->ends.items[i]);
    }
    sort_keys(scratch->sorted.items, scratch->sorted.count);
}

// A body that an area's client still has in view counts, wherever it has got to. view_radius makes no such allowance.
static bool can_see(const state_cache *cache, const subscription *sub, const tum_body_state *body,
                    worker_scratch *scratch, bool *has_marked) {
    if (!body->id) return true;
    uint32_t flags = visibility_test(&scratch->volume, &cache->metadata.items[body->index].bounds, body);
    if (flags & VISIBILITY_ENTERS) return true;
    if (!sub->view || (scratch->volume.view_radius && !(flags & VISIBILITY_STAYS))) return false;
    if (!*has_marked) view_mark(sub->view, cache, scratch_marks(scratch, cache), 1);
    *has_marked = true;
    return scratch->marks.items[body->index];
}

static bool sees_event(const state_cache *cache, const subscription *sub, const step_event *item,
                       worker_scratch *scratch, bool *has_marked) {
    bool sees_a = can_see(cache, sub, &item->a, scratch, has_marked);
    if (sees_a && can_see(cache, sub, &item->b, scratch, has_marked)) return true;

    // A fast body may have left the view since, so the place where it happened counts too.
    if (item->event->type != TUM_CONTACT_BEGIN && !(item->event->type == TUM_SENSOR_ENTER && sees_a)) return false;
    return visibility_test(&scratch->volume, &(body_bounds){.is_sphere = true},
                           &(tum_body_state){.position = item->position}) &
           VISIBILITY_ENTERS;
}

static void route_to(const event_index *routing, subscription *sub, worker_scratch *scratch) {
    const state_cache *cache = &routing->replicator->cache;
    bool has_marked = false;
    visibility_update_volume(&scratch->volume, routing->replicator, sub);
    find_candidates(routing, sub, scratch);
    for (uint32_t i = 0; i < scratch->sorted.count; i++) {
        if (i && scratch->sorted.items[i] == scratch->sorted.items[i - 1]) continue;
        const step_event *item = &routing->replicator->step_events.items[scratch->sorted.items[i]];
        if (is_end(item->event->type)) {
            uint32_t index = pair_set_find(&sub->open_pairs, item->event);
            if (index == TUM_NONE) continue;
            pair_set_remove(&sub->open_pairs, index);
        } else if (!sees_event(cache, sub, item, scratch, &has_marked)) {
            continue;
        } else if (is_begin(item->event->type)) {
            pair_set_add(&sub->open_pairs, pair_of(item, 0));
            sub->check_pairs = true;
        }
        event_queue_push(&sub->events, item->encoded);
    }
    if (has_marked) view_mark(sub->view, cache, scratch->marks.items, 0);
}

static void route_to_some(void *context, uint32_t item, uint32_t worker) {
    const event_index *routing = context;
    tum_replicator *replicator = routing->replicator;
    uint32_t end = u32_min(replicator->recipients.count, (item + 1) * CLIENTS_PER_ITEM);
    for (uint32_t i = item * CLIENTS_PER_ITEM; i < end; i++)
        route_to(routing, replicator->recipients.items[i], &replicator->scratch[worker]);
}

// A stream at a low rate has its frame early if many events wait, so that a client can't make them pile up.
static void flush_early_if_backlogged(const tum_replicator *replicator, snapshot_stream *stream) {
    if (stream->wait_ticks <= tum_world_settings(replicator->world)->tick_rate) return;
    uint32_t longest = stream->events.count;
    for (uint32_t i = 0; i < stream->subscriptions.count; i++)
        longest = u32_max(longest, stream->subscriptions.items[i]->events.count);
    if (longest > EARLY_FLUSH_EVENTS) stream->wait_ticks = 1;
}

void events_route(tum_replicator *replicator) {
    assert(replicator->step_events.count == 0);
    uint32_t count;
    const tum_event *events = tum_world_events(replicator->world, &count);
    if (count && replicator->streams.count && replicator->settings.view_radius) replicator_load_world(replicator);
    for (uint32_t i = 0; i < count; i++) take_event(replicator, &events[i]);
    if (!replicator->step_events.count) return;
    replicator->epoch_has_events = true;

    replicator->recipients.count = 0;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        snapshot_stream *stream = replicator->streams.items[i];
        uint32_t before = replicator->recipients.count;
        for (uint32_t j = 0; j < stream->subscriptions.count; j++)
            if (stream->subscriptions.items[j]->is_filtered)
                array_push(&replicator->recipients, stream->subscriptions.items[j]);
        if (replicator->recipients.count - before == stream->subscriptions.count) continue;
        for (uint32_t j = 0; j < replicator->step_events.count; j++)
            event_queue_push(&stream->events, replicator->step_events.items[j].encoded);
    }

    if (replicator->recipients.count) {
        event_index routing = {.replicator = replicator};
        build_index(&routing);
        tum_parallel_for(replicator->pool, (replicator->recipients.count + CLIENTS_PER_ITEM - 1) / CLIENTS_PER_ITEM,
                         route_to_some, &routing);
        octree_free(&routing.tree);
        tum_table_free(&routing.ends_by_pair);
        array_free(&routing.ends);
    }

    for (uint32_t i = 0; i < replicator->streams.count; i++)
        flush_early_if_backlogged(replicator, replicator->streams.items[i]);
    while (replicator->step_events.count)
        encoded_event_release(replicator->step_events.items[--replicator->step_events.count].encoded);
}

// The index of the first in its stream's queue that it has yet to copy or to pass over.
static uint32_t first_in_stream(const subscription *sub) {
    const snapshot_stream *stream = sub->stream;
    if (!uses_stream(sub)) return stream->events.count;
    if (sub->next_stream_event <= stream->cleared_events) return 0;
    return (uint32_t)(sub->next_stream_event - stream->cleared_events);
}

uint32_t events_waiting(const subscription *sub) {
    const event_queue *shared = &sub->stream->events;
    uint32_t count = sub->events.count;
    for (uint32_t i = first_in_stream(sub); i < shared->count; i++) count += is_for(shared->items[i], sub);
    return count;
}

void events_copy_from_stream(subscription *sub) {
    const event_queue *shared = &sub->stream->events;
    for (uint32_t i = first_in_stream(sub); i < shared->count; i++)
        if (is_for(shared->items[i], sub)) event_queue_push(&sub->events, shared->items[i]);
    sub->next_stream_event = sub->stream->cleared_events + shared->count;
}

void events_queue_for(subscription *sub, encoded_event *item) {
    events_copy_from_stream(sub);
    event_queue_push(&sub->events, item);
}

void events_start_filtering(tum_replicator *replicator, subscription *sub) {
    assert(!sub->is_filtered);
    events_copy_from_stream(sub);
    sub->is_filtered = true;
    sub->check_pairs = true;
    for (uint32_t i = 0; i < replicator->open_pairs.list.count; i++)
        if (replicator->open_pairs.list.items[i].epoch >= sub->epoch)
            pair_set_add(&sub->open_pairs, replicator->open_pairs.list.items[i]);
}

// A body that waits for a later piece has not left the view. A client with `bodies: false` has no view to mark.
static bool is_seen(const stream_frame *frame, const subscription *sub, uint32_t index, const worker_scratch *scratch) {
    if (scratch->marks.items[index]) return true;
    if (sub->view && !sub->more) return false;
    const state_cache *cache = &frame->replicator->cache;
    uint32_t wanted = sub->view ? VISIBILITY_ENTERS : VISIBILITY_STAYS;
    tum_body_state state;
    return tum_body_read(frame->replicator->world, cache->bodies.items[index].state.id, &state) &&
           visibility_test(&scratch->volume, &cache->metadata.items[index].bounds, &state) & wanted;
}

static void end_pairs_out_of_view(const stream_frame *frame, subscription *sub, worker_scratch *scratch) {
    assert(sub->view || !sub->has_bodies);
    const state_cache *cache = &frame->replicator->cache;
    uint8_t *marks = scratch_marks(scratch, cache);
    if (sub->view) view_mark(sub->view, cache, marks, 1);
    if (sub->more || !sub->view) visibility_update_volume(&scratch->volume, frame->replicator, sub);
    for (uint32_t i = sub->open_pairs.list.count; i-- > 0;) {
        open_pair pair = sub->open_pairs.list.items[i];
        // The end of a removed body's pair is on its way, with the next step.
        if (cache->bodies.items[pair.index_a].state.id != pair.a) continue;
        if (cache->bodies.items[pair.index_b].state.id != pair.b) continue;
        if (is_seen(frame, sub, pair.index_a, scratch) && is_seen(frame, sub, pair.index_b, scratch)) continue;

        tum_put_event(&scratch->event, &(tum_event){.type = pair.end, .a = pair.a, .b = pair.b, .tick = frame->tick});
        array_push(&sub->events, encoded_event_create(&scratch->event, sub->epoch, false));
        pair_set_remove(&sub->open_pairs, i);
    }
    if (sub->view) view_mark(sub->view, cache, marks, 0);
}

// While memory is short, the newer ones wait.
static void write_oldest(subscription *sub, message *out) {
    events_copy_from_stream(sub);
    event_queue *queue = &sub->events;
    uint32_t count = 0;
    for (uint64_t bytes = 0; count < queue->count && bytes <= sub->max_update_bytes; count++)
        bytes += queue->items[count]->size;
    tum_put_array(message_key(out, "events"), count);
    for (uint32_t i = 0; i < count; i++) {
        tum_put_raw(out->writer, queue->items[i]->bytes, queue->items[i]->size);
        encoded_event_release(queue->items[i]);
    }
    queue->count -= count;
    memmove(queue->items, queue->items + count, queue->count * sizeof(encoded_event *));
}

void events_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out) {
    if (sub->check_pairs && sub->open_pairs.list.count) end_pairs_out_of_view(frame, sub, scratch);
    sub->check_pairs = sub->is_filtered && (sub->more || !sub->has_bodies);
    uint32_t count = events_waiting(sub);
    if (!count) return;
    if (sub->max_update_bytes != UINT64_MAX) {
        write_oldest(sub, out);
        return;
    }

    tum_put_array(message_key(out, "events"), count);
    for (uint32_t i = 0; i < sub->events.count; i++)
        tum_put_raw(out->writer, sub->events.items[i]->bytes, sub->events.items[i]->size);
    event_queue_clear(&sub->events);
    const event_queue *shared = &sub->stream->events;
    for (uint32_t i = first_in_stream(sub); i < shared->count; i++)
        if (is_for(shared->items[i], sub)) tum_put_raw(out->writer, shared->items[i]->bytes, shared->items[i]->size);
}
