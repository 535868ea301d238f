// A client's side of replication: `subscribe`, `unsubscribe`, `ack` and `seq`.
#include "server/replication/state.h"

enum { MOST_PRECISE = 1024 };

static const tum_field body_field = {.type = TUM_FIELD_ID};

enum { AREA_CENTER, AREA_FOLLOW, AREA_RADIUS, AREA_FIELDS };
static const tum_field area_fields[] = {
    [AREA_CENTER] = {"center", TUM_FIELD_VECTOR, "Where a fixed area is.", .low = -TUM_MAX_COORDINATE,
                     .high = TUM_MAX_COORDINATE},
    [AREA_FOLLOW] = {"follow", TUM_FIELD_ID,
                     .about = "The body that it moves with. If that goes, it stays where it was."},
    [AREA_RADIUS] = {"radius", TUM_FIELD_NUMBER, "In metres. A body leaves a tenth farther out than it enters.",
                     TUM_MIN_SIZE, 100 * TUM_MAX_COORDINATE, .required = true},
};
static const tum_schema area_schema = {.name = "Area", TUM_FIELDS(area_fields)};

enum { RATE, FORMAT, AREA, BUDGET, WINDOW, PRECISE };
enum { PLAIN, PACKED };
static const tum_field subscribe_fields[] = {
    [RATE] = {"rate", TUM_FIELD_NUMBER, "Snapshots a second; at most one comes each tick.", 0.01, 1000,
              .fallback = "20"},
    [FORMAT] = {"format", TUM_FIELD_CHOICE, "Exact columns, or compressed poses.", .fallback = "\"plain\"",
                .choices = (const char *const[]){[PLAIN] = "plain", [PACKED] = "packed", NULL}},
    [AREA] = {"area", TUM_FIELD_MAP, "Only the bodies whose bounds touch this ball.", .schema = &area_schema},
    [BUDGET] = {"budget", TUM_FIELD_NUMBER, "Bytes a second. Near, owned and long-unsent bodies go first.", .low = 100,
                .high = 1e12},
    [WINDOW] = {"window", TUM_FIELD_INTEGER, "The most snapshots that are sent beyond the last `ack`.", .low = 1,
                .high = 1e9},
    [PRECISE] = {"precise", TUM_FIELD_LIST, "Bodies that come in the exact columns of packed snapshots too.",
                 .high = MOST_PRECISE, .item = &body_field},
};
const tum_schema tum_subscribe_params = {TUM_FIELDS(subscribe_fields)};

static const tum_field ack_fields[] = {
    {"number", TUM_FIELD_INTEGER, "Acknowledges every snapshot up to this one.", 0, TUM_MAX_INTEGER, .required = true},
};
const tum_schema tum_ack_params = {TUM_FIELDS(ack_fields)};

// A body that is out of the player's sight is refused just as one that doesn't exist.
static tum_id find_body(const tum_replicator *replicator, const subscription *member, const tum_value *value,
                        const tum_path *path, tum_fault *fault) {
    tum_id id = value->integer <= UINT32_MAX ? (tum_id)value->integer : 0;
    if (!value->integer && value->text.size <= TUM_MAX_NAME_BYTES) {
        char name[TUM_MAX_NAME_BYTES + 1] = {0};
        if (value->text.size) memcpy(name, value->text.data, value->text.size);
        id = tum_body_named(replicator->world, name);
    }
    if (id && sight_allows(replicator, member->client, member->owner, id)) return id;
    if (value->integer)
        tum_refuse_at(fault, TUM_CODE_NOT_FOUND, path, "there is no body %lld", (long long)value->integer);
    else
        tum_refuse_at(fault, TUM_CODE_NOT_FOUND, path, "there is no body %s", tum_quote(value->text).text);
    return 0;
}

static bool read_area(const tum_replicator *replicator, subscription *member, const tum_value *area, tum_fault *fault) {
    const tum_path *path = TUM_AT_KEY(NULL, "area");
    tum_value values[AREA_FIELDS];
    if (!tum_read_map(&area_schema, area->object, path, values, fault)) return false;
    if (!values[AREA_CENTER].object == !values[AREA_FOLLOW].object)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "give either center or follow");
    const double *center = values[AREA_CENTER].vector;
    member->center = (dv3){center[0], center[1], center[2]};
    member->radius = values[AREA_RADIUS].number;
    if (!values[AREA_FOLLOW].object) return true;
    member->follow = find_body(replicator, member, &values[AREA_FOLLOW], TUM_AT_KEY(path, "follow"), fault);
    tum_body_state state;
    if (!member->follow || !tum_body_read(replicator->world, member->follow, &state)) return false;
    member->center = state.position;
    return true;
}

static bool read_precise(const tum_replicator *replicator, subscription *member, const tum_value *list,
                         tum_fault *fault) {
    uint64_t ids[MOST_PRECISE];
    for (uint32_t i = 0; i < list->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "precise"), i);
        tum_value value;
        if (!tum_read_value(&body_field, tum_item(list, i), path, &value, fault)) return false;
        ids[i] = find_body(replicator, member, &value, path, fault);
        if (!ids[i]) return false;
    }
    sort_keys(ids, list->count);
    for (uint32_t i = 0; i < list->count; i++)
        if (!i || ids[i] != ids[i - 1]) array_push(&member->precise, (tum_id)ids[i]);
    return true;
}

static void free_subscription(tum_replicator *replicator, subscription *member) {
    if (member->owner != TUM_NONE) census_release_owner(&replicator->census, member->owner);
    notices_clear(&member->events);
    array_free(&member->events);
    array_free(&member->precise);
    free(member);
}

bool tum_subscribe(tum_replicator *replicator, tum_subscriber *client, const tum_value *params, tum_fault *fault) {
    enum { DEFAULT_RATE = 20 };
    subscription *member = tum_alloc(1, sizeof *member);
    member->client = client;
    member->packed = params[FORMAT].integer == PACKED;
    member->window = (uint64_t)params[WINDOW].integer;
    member->budget = (budget){.bytes_per_second = params[BUDGET].number, .delta_bytes = DELTA_RECORD_BYTES};
    member->owner = client->player ? census_hold_owner(&replicator->census, client->player) : TUM_NONE;
    // What a player may name depends on what it owns, and its avatar may be newer than the last step.
    if (is_confined(replicator, member)) replicator_load_world(replicator);
    if ((params[AREA].object && !read_area(replicator, member, &params[AREA], fault)) ||
        !read_precise(replicator, member, &params[PRECISE], fault)) {
        free_subscription(replicator, member);
        return false;
    }
    tum_unsubscribe(replicator, client);
    member->bounded = member->radius || is_confined(replicator, member);
    replicator->epoch += replicator->epoch_has_events;
    replicator->epoch_has_events = false;
    member->epoch = replicator->epoch;
    client->subscription = member;
    client->acknowledged = client->number;
    stream_join(replicator, member, params[RATE].object ? params[RATE].number : DEFAULT_RATE);
    return true;
}

void subscription_restart(tum_replicator *replicator, subscription *member) {
    view_destroy(member);
    partial_free(member);
    quotas_release(replicator, &member->quota);
    quotas_set_stalled(replicator, member, false);
    member->more = member->held_back = false;
    member->known_blocks = member->next_update = 0;
    array_free(&member->removed);
    pairs_free(&member->open);
    notices_keep_announcements(&member->events);
    stream_set_overdraft(replicator, member, 0);
    replicator->lagging_slots -= member->lagging_slots;
    member->synced = member->view_size = member->lagging_slots = member->misses = 0;
}

void tum_unsubscribe(tum_replicator *replicator, tum_subscriber *client) {
    subscription *member = client->subscription;
    if (!member) return;
    subscription_restart(replicator, member);
    stream_leave(replicator, member);
    free_subscription(replicator, member);
    client->subscription = NULL;
    if (replicator->streams.count) return;
    pairs_free(&replicator->open); // nobody will watch for their ends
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

uint64_t subscriber_seq(const tum_replicator *replicator, tum_subscriber *client) {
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
    uint64_t done = subscriber_seq(replicator, client), tick = tum_world_tick(replicator->world);
    uint64_t step = replicator->steps + (refused ? 0 : at_tick > tick ? at_tick - tick : 1);
    struct tum_pending_seq *pending = client->pending.items;
    uint32_t count = client->pending.count;
    // Commands may share a seq, which is then done when the last of them is.
    for (uint32_t i = count; seq > done && i-- > 0 && pending[i].seq == seq && pending[i].step < step;)
        pending[i].seq--;
    uint64_t highest = count ? pending[count - 1].seq : done;
    if (seq > highest) highest = seq;
    if (count && step <= pending[count - 1].step)
        pending[count - 1].seq = highest;
    else
        array_push(&client->pending, (struct tum_pending_seq){step, highest});
}

void tum_subscriber_leave(tum_replicator *replicator, tum_subscriber *client) {
    tum_unsubscribe(replicator, client);
    if (client->pending.count) client->seq = client->pending.items[client->pending.count - 1].seq;
    array_free(&client->pending);
}
