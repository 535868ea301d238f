// Which clients get which events.
//
// A client of the whole world gets all that began after it subscribed. A bounded one gets those whose bodies it can
// see when they happen, so that a bullet made and removed between two snapshots still reports its hit, and it keeps
// the pairs whose begin it got, so that each gets exactly one end.
#include "server/replication/state.h"

enum { CLIENTS_PER_ITEM = 64, CROWDED_EVENTS = 16384 };

static bool is_end(tum_event_type type) { return type == TUM_CONTACT_END || type == TUM_SENSOR_EXIT; }
static bool is_begin(tum_event_type type) { return type == TUM_CONTACT_BEGIN || type == TUM_SENSOR_ENTER; }

static bool is_for(const notice *item, const subscription *member) {
    return item->epoch >= member->epoch && (!item->for_admins || member->client->admin);
}

static open_pair pair_of(const step_event *begin, uint32_t epoch) {
    tum_event_type end = begin->event->type == TUM_CONTACT_BEGIN ? TUM_CONTACT_END : TUM_SENSOR_EXIT;
    return (open_pair){begin->event->a, begin->event->b, begin->a.index, begin->b.index, epoch, end};
}

// For an overlap, where on its way through the step the visitor was nearest to the sensor.
static dv3 place_of(const tum_replicator *replicator, const step_event *begin) {
    if (begin->event->type == TUM_CONTACT_BEGIN) return begin->event->point;
    dv3 back = dv3_scale(dv3_from(begin->b.velocity), -1 / tum_world_settings(replicator->world)->tick_rate);
    double along = dv3_dot(dv3_sub(begin->a.position, begin->b.position), back), length2 = dv3_dot(back, back);
    return dv3_add(begin->b.position, dv3_scale(back, along <= 0 ? 0 : fmin(along / length2, 1)));
}

static void record(tum_replicator *replicator, const tum_event *event) {
    step_event item = {.event = event};
    uint32_t epoch = replicator->epoch;
    if (is_end(event->type)) {
        uint32_t place = pairs_find(&replicator->open, event);
        if (place == TUM_NONE) return; // it began before anyone was listening
        epoch = replicator->open.list.items[place].epoch;
        pairs_remove(&replicator->open, place);
    } else {
        tum_body_read(replicator->world, event->a, &item.a);
        tum_body_read(replicator->world, event->b, &item.b);
        if (!census_is_loaded(&replicator->census)) {
            census_load_body(&replicator->census, replicator->world, event->a, replicator->clock);
            census_load_body(&replicator->census, replicator->world, event->b, replicator->clock);
        }
        if (is_begin(event->type)) {
            pairs_add(&replicator->open, pair_of(&item, epoch));
            item.place = place_of(replicator, &item);
        }
    }
    tum_put_event(&replicator->scratch[0].event, event);
    item.notice = notice_create(&replicator->scratch[0].event, epoch, false);
    array_push(&replicator->step_events, item);
}

// One step's events, arranged so that a client finds its own without reading them all.
typedef struct {
    tum_replicator *replicator;
    octree places; // of all but the ends
    tum_table ends_by_pair;
    tum_indices ends;
} routing;

// A contact is where its smaller body is. An overlap is at the sensor, which a fast body may have left far behind.
static void arrange(routing *job) {
    const census_facts *facts = job->replicator->census.facts.items;
    for (uint32_t i = 0; i < job->replicator->step_events.count; i++) {
        const step_event *item = &job->replicator->step_events.items[i];
        if (is_end(item->event->type)) {
            tum_table_add(&job->ends_by_pair, pair_key(item->event->a, item->event->b), i);
            array_push(&job->ends, i);
        } else if (item->a.id) {
            bool at_b = item->b.id && item->event->type != TUM_SENSOR_ENTER &&
                        facts[item->b.index].bounds.reach < facts[item->a.index].bounds.reach;
            const tum_body_state *body = at_b ? &item->b : &item->a;
            float reach = facts[body->index].bounds.reach;
            if (item->event->type == TUM_CONTACT_BEGIN)
                reach = f_max(reach, v3_length(dv3_relative(item->place, body->position)));
            octree_insert(&job->places, i, body->position, octree_radii_of(reach, 0));
        }
    }
}

static void add_ends_of(const routing *job, tum_id a, tum_id b, scratch *work) {
    FOR_EACH_MATCH(end, &job->ends_by_pair, pair_key(a, b)) array_push(&work->sorted, end);
}

// Leaves in `work->sorted` the events that may concern it, in order, some more than once.
static void find_candidates(const routing *job, const subscription *member, scratch *work) {
    const step_event *items = job->replicator->step_events.items;
    work->sorted.count = 0;
    sight_search(&work->sight, &job->places, &work->hits);
    for (uint32_t i = 0; i < work->hits.count; i++) {
        const tum_event *event = items[work->hits.items[i].item].event;
        array_push(&work->sorted, work->hits.items[i].item);
        add_ends_of(job, event->a, event->b, work);
    }
    if (member->open.list.count < job->ends.count) {
        for (uint32_t i = 0; i < member->open.list.count; i++)
            add_ends_of(job, member->open.list.items[i].a, member->open.list.items[i].b, work);
    } else {
        for (uint32_t i = 0; i < job->ends.count; i++)
            if (pairs_find(&member->open, items[job->ends.items[i]].event) != TUM_NONE)
                array_push(&work->sorted, job->ends.items[i]);
    }
    sort_keys(work->sorted.items, work->sorted.count);
}

// A body that an area's client still has in view counts, wherever it has got to. view_radius makes no such allowance.
static bool can_see(const census *all, const subscription *member, const tum_body_state *body, scratch *work,
                    bool *marked) {
    if (!body->id) return true;
    uint32_t verdict = sight_judge(&work->sight, &all->facts.items[body->index].bounds, body);
    if (verdict & SIGHT_ENTERS) return true;
    if (!member->view || (work->sight.view_radius && !(verdict & SIGHT_STAYS))) return false;
    if (!*marked) view_mark(member->view, all, scratch_marks(work, all), 1);
    *marked = true;
    return work->marks.items[body->index];
}

static bool sees_event(const census *all, const subscription *member, const step_event *item, scratch *work,
                       bool *marked) {
    bool sees_a = can_see(all, member, &item->a, work, marked);
    if (sees_a && can_see(all, member, &item->b, work, marked)) return true;
    if (item->event->type != TUM_CONTACT_BEGIN && !(item->event->type == TUM_SENSOR_ENTER && sees_a)) return false;
    return sight_judge(&work->sight, &(census_bounds){.round = true}, &(tum_body_state){.position = item->place}) &
           SIGHT_ENTERS;
}

static void route_to(const routing *job, subscription *member, scratch *work) {
    const census *all = &job->replicator->census;
    bool marked = false;
    sight_aim(&work->sight, job->replicator, member);
    find_candidates(job, member, work);
    for (uint32_t i = 0; i < work->sorted.count; i++) {
        if (i && work->sorted.items[i] == work->sorted.items[i - 1]) continue;
        const step_event *item = &job->replicator->step_events.items[work->sorted.items[i]];
        if (is_end(item->event->type)) {
            uint32_t place = pairs_find(&member->open, item->event);
            if (place == TUM_NONE) continue;
            pairs_remove(&member->open, place);
        } else if (!sees_event(all, member, item, work, &marked)) {
            continue;
        } else if (is_begin(item->event->type)) {
            pairs_add(&member->open, pair_of(item, 0));
            member->check_pairs = true;
        }
        notices_push(&member->events, item->notice);
    }
    if (marked) view_mark(member->view, all, work->marks.items, 0);
}

static void route_to_some(void *context, uint32_t item, uint32_t worker) {
    const routing *job = context;
    tum_replicator *replicator = job->replicator;
    for (uint32_t i = item * CLIENTS_PER_ITEM; i < u32_min(replicator->chosen.count, (item + 1) * CLIENTS_PER_ITEM);
         i++)
        route_to(job, replicator->chosen.items[i], &replicator->scratch[worker]);
}

// A slow stream has its frame early, lest it hoard events for as long as a client cares to ask.
static void hasten_if_crowded(const tum_replicator *replicator, stream *feed) {
    if (feed->wait_ticks <= tum_world_settings(replicator->world)->tick_rate) return;
    uint32_t most = feed->events.count;
    for (uint32_t i = 0; i < feed->members.count; i++) most = u32_max(most, feed->members.items[i]->events.count);
    if (most > CROWDED_EVENTS) feed->wait_ticks = 1;
}

void events_route(tum_replicator *replicator) {
    uint32_t count;
    const tum_event *events = tum_world_events(replicator->world, &count);
    if (count && replicator->settings.view_radius) replicator_load_world(replicator);
    for (uint32_t i = 0; i < count; i++) record(replicator, &events[i]);
    if (!replicator->step_events.count) return;
    replicator->epoch_has_events = true;

    replicator->chosen.count = 0;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        stream *feed = replicator->streams.items[i];
        uint32_t before = replicator->chosen.count;
        for (uint32_t j = 0; j < feed->members.count; j++)
            if (feed->members.items[j]->bounded) array_push(&replicator->chosen, feed->members.items[j]);
        if (replicator->chosen.count - before == feed->members.count) continue;
        for (uint32_t j = 0; j < replicator->step_events.count; j++)
            notices_push(&feed->events, replicator->step_events.items[j].notice);
    }
    if (replicator->chosen.count) {
        routing job = {.replicator = replicator};
        arrange(&job);
        tum_parallel_for(replicator->pool, (replicator->chosen.count + CLIENTS_PER_ITEM - 1) / CLIENTS_PER_ITEM,
                         route_to_some, &job);
        octree_free(&job.places);
        tum_table_free(&job.ends_by_pair);
        array_free(&job.ends);
    }
    for (uint32_t i = 0; i < replicator->streams.count; i++)
        hasten_if_crowded(replicator, replicator->streams.items[i]);
    while (replicator->step_events.count)
        notice_release(replicator->step_events.items[--replicator->step_events.count].notice);
}

void tum_replicator_announce(tum_replicator *replicator, bool joined, uint64_t client, const char *player,
                             const char *role, tum_id avatar) {
    if (!replicator->streams.count) return;
    tum_open_map map = tum_begin_map(&replicator->scratch[0].event);
    tum_put_uint(tum_key(map, "tick"), tum_world_tick(replicator->world));
    tum_put_string(tum_key(map, "type"), joined ? "client_join" : "client_leave");
    tum_put_uint(tum_key(map, "client"), client);
    tum_put_string(tum_key(map, "role"), role);
    if (player) tum_put_string(tum_key(map, "player"), player);
    if (avatar) tum_put_uint(tum_key(map, "avatar"), avatar);
    notice *item = notice_create(map.writer, replicator->epoch, true);
    replicator->epoch_has_events = true;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        stream *feed = replicator->streams.items[i];
        notices_push(&feed->events, item);
        for (uint32_t j = 0; j < feed->members.count; j++) {
            subscription *member = feed->members.items[j];
            if (member->bounded && member->client->admin) notices_push(&member->events, item);
        }
    }
    notice_release(item);
}

uint32_t events_waiting(const subscription *member) {
    const notice_queue *shared = &member->stream->events;
    uint32_t count = member->events.count;
    for (uint32_t i = 0; !member->bounded && i < shared->count; i++) count += is_for(shared->items[i], member);
    return count;
}

void events_hold(subscription *member) {
    const notice_queue *shared = &member->stream->events;
    for (uint32_t i = 0; !member->bounded && i < shared->count; i++)
        if (is_for(shared->items[i], member)) notices_push(&member->events, shared->items[i]);
}

void events_bound(tum_replicator *replicator, subscription *member) {
    events_hold(member);
    member->bounded = member->check_pairs = true;
    for (uint32_t i = 0; i < replicator->open.list.count; i++)
        if (replicator->open.list.items[i].epoch >= member->epoch)
            pairs_add(&member->open, replicator->open.list.items[i]);
}

// A body that waits for a later piece has not left the view.
static bool is_marked_or_waiting(const frame *now, const subscription *member, uint32_t index, const scratch *work) {
    if (work->marks.items[index]) return true;
    const census *all = &now->replicator->census;
    tum_body_state state;
    return member->more && tum_body_read(now->replicator->world, all->bodies.items[index].state.id, &state) &&
           sight_judge(&work->sight, &all->facts.items[index].bounds, &state) & SIGHT_ENTERS;
}

static void end_pairs_out_of_view(const frame *now, subscription *member, scratch *work) {
    const census *all = &now->replicator->census;
    uint8_t *marks = scratch_marks(work, all);
    view_mark(member->view, all, marks, 1);
    if (member->more) sight_aim(&work->sight, now->replicator, member);
    for (uint32_t i = member->open.list.count; i-- > 0;) {
        open_pair pair = member->open.list.items[i];
        // The end of a removed body's pair is on its way, with the next step.
        if (all->bodies.items[pair.index_a].state.id != pair.a || all->bodies.items[pair.index_b].state.id != pair.b ||
            (is_marked_or_waiting(now, member, pair.index_a, work) &&
             is_marked_or_waiting(now, member, pair.index_b, work)))
            continue;
        tum_put_event(&work->event, &(tum_event){.type = pair.end, .a = pair.a, .b = pair.b, .tick = now->tick});
        array_push(&member->events, notice_create(&work->event, member->epoch, false));
        pairs_remove(&member->open, i);
    }
    view_mark(member->view, all, marks, 0);
}

// While memory is short, the newer ones wait.
static void write_oldest(subscription *member, message *out) {
    events_hold(member);
    notice_queue *queue = &member->events;
    uint32_t count = 0;
    for (uint64_t bytes = 0; count < queue->count && bytes <= member->most_update_bytes; count++)
        bytes += queue->items[count]->size;
    tum_put_array(message_key(out, "events"), count);
    for (uint32_t i = 0; i < count; i++) {
        tum_put_raw(out->writer, queue->items[i]->bytes, queue->items[i]->size);
        notice_release(queue->items[i]);
    }
    queue->count -= count;
    memmove(queue->items, queue->items + count, queue->count * sizeof(notice *));
}

void events_write(const frame *now, subscription *member, scratch *work, message *out) {
    if (member->check_pairs && member->open.list.count) end_pairs_out_of_view(now, member, work);
    member->check_pairs = member->bounded && member->more;
    uint32_t count = events_waiting(member);
    if (!count) return;
    if (member->most_update_bytes != UINT64_MAX) {
        write_oldest(member, out);
        return;
    }
    tum_put_array(message_key(out, "events"), count);
    for (uint32_t i = 0; i < member->events.count; i++)
        tum_put_raw(out->writer, member->events.items[i]->bytes, member->events.items[i]->size);
    notices_clear(&member->events);
    const notice_queue *shared = &member->stream->events;
    for (uint32_t i = 0; !member->bounded && i < shared->count; i++)
        if (is_for(shared->items[i], member)) tum_put_raw(out->writer, shared->items[i]->bytes, shared->items[i]->size);
}
