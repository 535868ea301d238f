#include "server/replication/subscription.h"

#include <assert.h>

#include "server/replication/event_queue.h"
#include "server/replication/pair_set.h"
#include "server/replication/partial_snapshot.h"
#include "server/replication/quotas.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/state_cache.h"
#include "server/replication/stream.h"
#include "server/replication/view.h"
#include "server/replication/visibility.h"

enum { MAX_PRECISE = 1024 };

static const tum_field body_field = {.type = TUM_FIELD_ID};

enum { AREA_CENTER, AREA_FOLLOW, AREA_RADIUS, AREA_FIELDS };
static const tum_field area_fields[] = {
    [AREA_CENTER] = {.name = "center",
                     .type = TUM_FIELD_VECTOR,
                     .about = "Where a fixed area is.",
                     .low = -TUM_MAX_COORDINATE,
                     .high = TUM_MAX_COORDINATE},
    [AREA_FOLLOW] = {.name = "follow",
                     .type = TUM_FIELD_ID,
                     .about = "The body that it moves with. If that body is removed, the area stays where it was."},
    [AREA_RADIUS] = {.name = "radius",
                     .type = TUM_FIELD_NUMBER,
                     .about = "In metres. A body leaves the view 10% farther out than it enters.",
                     .low = TUM_MIN_SIZE,
                     .high = 100 * TUM_MAX_COORDINATE,
                     .required = true},
};
static const tum_schema area_schema = {.name = "Area", TUM_FIELDS(area_fields)};

enum { RATE, FORMAT, AREA, BUDGET, WINDOW, PRECISE, BODIES, EVENTS_SINCE, PREDICT };
enum { PLAIN, PACKED };
static const tum_field subscribe_fields[] = {
    [RATE] = {.name = "rate",
              .type = TUM_FIELD_NUMBER,
              .about = "Snapshots a second; at most one comes each tick.",
              .low = 0.01,
              .high = 1000,
              .fallback = "20"},
    [FORMAT] = {.name = "format",
                .type = TUM_FIELD_CHOICE,
                .about = "Exact columns, or compressed poses.",
                .fallback = "\"plain\"",
                .choices = (const char *const[]){[PLAIN] = "plain", [PACKED] = "packed", NULL}},
    [AREA] = {.name = "area",
              .type = TUM_FIELD_MAP,
              .about = "Only the bodies whose bounds touch this sphere.",
              .schema = &area_schema},
    [BUDGET] = {.name = "budget",
                .type = TUM_FIELD_NUMBER,
                .about = "Bytes a second. Near, owned and long-unsent bodies go first.",
                .low = 100,
                .high = 1e12},
    [WINDOW] = {.name = "window",
                .type = TUM_FIELD_INTEGER,
                .about = "The most snapshots that are sent beyond the last `ack`.",
                .low = 1,
                .high = 1e9},
    [PRECISE] = {.name = "precise",
                 .type = TUM_FIELD_LIST,
                 .about = "Bodies that packed snapshots also give at full precision, with velocities.",
                 .high = MAX_PRECISE,
                 .item = &body_field},
    [BODIES] = {.name = "bodies",
                .type = TUM_FIELD_BOOL,
                .about = "If false, snapshots have only events and match state.",
                .fallback = "true"},
    [EVENTS_SINCE] = {.name = "events_since",
                      .type = TUM_FIELD_INTEGER,
                      .about = "For an admin: the first snapshot also has the events after this tick. The last 10 s "
                               "are kept; if any is gone, this is refused with `limit`.",
                      .low = 0,
                      .high = TUM_MAX_INTEGER},
    [PREDICT] = {.name = "predict",
                 .type = TUM_FIELD_MAP,
                 .about = "Adds `prediction` to snapshots: the exact state of the player's bodies and those near them.",
                 .schema = &prediction_schema},
};
const tum_schema tum_subscribe_params = {TUM_FIELDS(subscribe_fields)};

static const tum_field ack_fields[] = {
    {.name = "number",
     .type = TUM_FIELD_INTEGER,
     .about = "Acknowledges every snapshot up to this one.",
     .low = 0,
     .high = TUM_MAX_INTEGER,
     .required = true},
};
const tum_schema tum_ack_params = {TUM_FIELDS(ack_fields)};

// A body that is out of the player's sight is refused just as one that doesn't exist.
static tum_id find_body(const tum_replicator *replicator, const subscription *sub, const tum_value *value,
                        const tum_path *path, tum_fault *fault) {
    tum_id id = value->integer <= UINT32_MAX ? (tum_id)value->integer : 0;
    if (!value->integer && value->text.size <= TUM_MAX_NAME_BYTES) {
        char name[TUM_MAX_NAME_BYTES + 1] = {0};
        if (value->text.size) memcpy(name, value->text.data, value->text.size);
        id = tum_body_named(replicator->world, name);
    }
    if (id && visibility_allows(replicator, sub->client, sub->owner, id)) return id;

    if (value->integer)
        tum_refuse_at(fault, TUM_CODE_NOT_FOUND, path, "there is no body %lld", (long long)value->integer);
    else
        tum_refuse_at(fault, TUM_CODE_NOT_FOUND, path, "there is no body %s", tum_quote(value->text).text);
    return 0;
}

static bool read_area(const tum_replicator *replicator, subscription *sub, const tum_value *area, tum_fault *fault) {
    const tum_path *path = TUM_AT_KEY(NULL, "area");
    tum_value values[AREA_FIELDS];
    if (!tum_read_map(&area_schema, area->object, path, values, fault)) return false;
    if (!values[AREA_CENTER].object == !values[AREA_FOLLOW].object)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "give either center or follow");

    const double *center = values[AREA_CENTER].vector;
    sub->center = (dv3){center[0], center[1], center[2]};
    sub->radius = values[AREA_RADIUS].number;
    if (!values[AREA_FOLLOW].object) return true;
    sub->follow = find_body(replicator, sub, &values[AREA_FOLLOW], TUM_AT_KEY(path, "follow"), fault);
    tum_body_state state;
    if (!sub->follow || !tum_body_read(replicator->world, sub->follow, &state)) return false;
    sub->center = state.position;
    return true;
}

static bool read_precise(const tum_replicator *replicator, subscription *sub, const tum_value *list, tum_fault *fault) {
    assert(list->count <= MAX_PRECISE);
    uint64_t ids[MAX_PRECISE];
    for (uint32_t i = 0; i < list->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "precise"), i);
        tum_value value;
        if (!tum_read_value(&body_field, tum_item(list, i), path, &value, fault)) return false;
        ids[i] = find_body(replicator, sub, &value, path, fault);
        if (!ids[i]) return false;
    }

    sort_keys(ids, list->count);
    for (uint32_t i = 0; i < list->count; i++)
        if (!i || ids[i] != ids[i - 1]) array_push(&sub->precise, (tum_id)ids[i]);
    return true;
}

static bool queue_missed_events(const tum_replicator *replicator, subscription *sub, uint64_t since, tum_fault *fault) {
    if (!sub->client->admin) return tum_refuse(fault, TUM_CODE_FORBIDDEN, "events_since: only an admin may ask for it");
    if (sub->radius)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "events_since: it gives the whole world's, so leave out area");

    sub->gets_every_event = true;
    sub->sent_messages = message_limits_settled(&replicator->messages);
    if (!event_history_replay(&replicator->history, since, tum_world_tick(replicator->world), &sub->events, fault))
        return false;
    if (sub->events.count) subscription_excuse_delay(sub);
    return true;
}

// A client that only changes its subscription loses no message.
static void inherit_events(subscription *sub, subscription *old) {
    assert(!sub->events.items);
    event_queue_drop_step_events(&old->events);
    sub->events = old->events;
    old->events = (event_queue){0};
    sub->sent_messages = old->sent_messages;
    sub->excused_snapshots = old->excused_snapshots;
}

static void free_subscription(tum_replicator *replicator, subscription *sub) {
    assert(!sub->view && !sub->is_partial);
    if (sub->owner != TUM_NONE) state_cache_release_owner(&replicator->cache, sub->owner);
    event_queue_clear(&sub->events);
    array_free(&sub->events);
    array_free(&sub->precise);
    prediction_free(sub->prediction);
    free(sub);
}

bool tum_subscribe(tum_replicator *replicator, tum_subscriber *client, const tum_value *params, tum_fault *fault) {
    enum { DEFAULT_RATE = 20 };
    subscription *sub = tum_alloc(1, sizeof *sub);
    double rate = params[RATE].object ? params[RATE].number : DEFAULT_RATE;
    sub->client = client;
    sub->has_bodies = !params[BODIES].object || params[BODIES].flag;
    sub->packed = sub->has_bodies && params[FORMAT].integer == PACKED;
    sub->sent_messages = replicator->messages.accepted;
    sub->window = (uint64_t)params[WINDOW].integer;
    sub->budget = (bandwidth_budget){.bytes_per_second = params[BUDGET].number, .delta_bytes = DELTA_RECORD_BYTES};
    sub->owner = client->player ? state_cache_retain_owner(&replicator->cache, client->player) : TUM_NONE;

    // What a player may name depends on what it owns, and its avatar may be newer than the last step.
    if (subscription_is_confined(&replicator->settings, sub)) replicator_load_world(replicator);
    if ((params[AREA].object && !read_area(replicator, sub, &params[AREA], fault)) ||
        !read_precise(replicator, sub, &params[PRECISE], fault) ||
        (params[PREDICT].object && !prediction_start(sub, &params[PREDICT], rate, fault)) ||
        (params[EVENTS_SINCE].object &&
         !queue_missed_events(replicator, sub, (uint64_t)params[EVENTS_SINCE].integer, fault))) {
        free_subscription(replicator, sub);
        return false;
    }

    if (client->subscription && !sub->gets_every_event) inherit_events(sub, client->subscription);
    tum_unsubscribe(replicator, client);
    sub->is_filtered = sub->radius || subscription_is_confined(&replicator->settings, sub);
    if (replicator->epoch_has_events) replicator->epoch++;
    replicator->epoch_has_events = false;
    sub->epoch = replicator->epoch;
    client->subscription = sub;
    client->acknowledged = client->number;
    stream_join(replicator, sub, rate);
    address_book_add(&replicator->addresses, sub);
    return true;
}

void subscription_restart(tum_replicator *replicator, subscription *sub) {
    view_destroy(sub);
    if (sub->prediction) prediction_restart(sub->prediction);
    partial_snapshot_free(sub);
    quotas_release(replicator, &sub->quota);
    quotas_set_stalled(replicator, sub, false);
    sub->more = false;
    sub->deferred = false;
    sub->known_blocks = 0;
    sub->next_update = 0;
    array_free(&sub->removed);
    pair_set_free(&sub->open_pairs);
    event_queue_drop_step_events(&sub->events);
    subscription_set_excess_event_bytes(replicator, sub, 0);
    replicator->lagging_slots -= sub->lagging_slots;
    sub->synced = 0;
    sub->view_size = 0;
    sub->lagging_slots = 0;
    sub->gap_score = 0;
}

void tum_unsubscribe(tum_replicator *replicator, tum_subscriber *client) {
    subscription *sub = client->subscription;
    if (!sub) return;
    subscription_restart(replicator, sub);
    stream_leave(replicator, sub);
    address_book_remove(&replicator->addresses, sub);
    free_subscription(replicator, sub);
    client->subscription = NULL;

    if (replicator->streams.count) return;
    pair_set_free(&replicator->open_pairs); // nobody will watch for their ends
    replicator->epoch = 0;
}

bool tum_acknowledge(tum_subscriber *client, const tum_value *params, tum_fault *fault) {
    uint64_t number = (uint64_t)params[0].integer;
    if (number > client->number)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "number: got %llu; want at most %llu, the last snapshot sent",
                          (unsigned long long)number, (unsigned long long)client->number);
    if (number > client->acknowledged) client->acknowledged = number;
    return true;
}

// Once `step` is done, so is every command up to `seq`. Both rise along the list, so it has at most an entry for
// each tick that a command can be scheduled ahead.
struct tum_pending_seq {
    uint64_t step, seq;
};

uint64_t subscriber_done_seq(const tum_replicator *replicator, tum_subscriber *client) {
    uint32_t done = 0;
    while (done < client->pending.count && client->pending.items[done].step <= replicator->steps)
        client->seq = client->pending.items[done++].seq;
    if (!done) return client->seq;
    client->pending.count -= done;
    memmove(client->pending.items, client->pending.items + done, client->pending.count * sizeof *client->pending.items);
    return client->seq;
}

void tum_note_command(tum_replicator *replicator, tum_subscriber *client, uint64_t seq, uint64_t at_tick,
                      bool refused) {
    uint64_t done = subscriber_done_seq(replicator, client);
    uint64_t tick = tum_world_tick(replicator->world);
    uint64_t step = replicator->steps; // after which the command has acted
    if (!refused) step += at_tick > tick ? at_tick - tick : 1;

    if (seq > client->received_seq) client->received_seq = seq;

    // Commands may share a seq, which is then done only when the last of them is.
    struct tum_pending_seq *pending = client->pending.items;
    uint32_t count = client->pending.count;
    for (uint32_t i = count; seq > done && i > 0; i--) {
        if (pending[i - 1].seq != seq || pending[i - 1].step >= step) break;
        pending[i - 1].seq--;
    }

    uint64_t highest = count ? pending[count - 1].seq : done;
    if (seq > highest) highest = seq;
    if (count && step <= pending[count - 1].step)
        pending[count - 1].seq = highest;
    else
        array_push(&client->pending, (struct tum_pending_seq){.step = step, .seq = highest});
}

void tum_subscriber_leave(tum_replicator *replicator, tum_subscriber *client) {
    tum_unsubscribe(replicator, client);
    if (client->pending.count) client->seq = client->pending.items[client->pending.count - 1].seq;
    array_free(&client->pending);
}

void subscription_set_excess_event_bytes(tum_replicator *replicator, subscription *sub, uint64_t bytes) {
    replicator->excess_event_bytes += bytes - sub->excess_event_bytes;
    sub->excess_event_bytes = bytes;
}

static int compare_ids(const void *a, const void *b) {
    return (*(const tum_id *)a > *(const tum_id *)b) - (*(const tum_id *)a < *(const tum_id *)b);
}

bool subscription_is_precise(const state_cache *cache, const subscription *sub, uint32_t index) {
    if (subscription_owns(cache, sub, index)) return true;
    const tum_indices *ids = &sub->precise;
    return ids->count &&
           bsearch(&cache->bodies.items[index].state.id, ids->items, ids->count, sizeof(tum_id), compare_ids);
}
