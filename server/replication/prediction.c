#include "server/replication/prediction.h"

#include "protocol/delta.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/subscription.h"

enum {
    DEFAULT_RADIUS = 20,
    DEFAULT_BODIES = 64,
    MAX_OWNED = 1024, // of a player's bodies that are looked at
    // States a second: so that a client, which goes a second past one, never runs out; whatever the snapshots' rate;
    // and while the world is behind its tick rate.
    MIN_RATE = 4,
    MAX_RATE = 30,
    MAX_RATE_WHEN_BEHIND = 5,
};

// Of a subscription's `budget`, so that the rest of its snapshots keep coming.
static const double BUDGET_SHARE = 0.5;

struct prediction_feed {
    float radius;
    uint32_t max_bodies;
    uint32_t fitting_bodies; // fewer, while that many make too large a state, or too costly a one

    uint8_t *sent; // the last state, or NULL
    size_t sent_size;
    uint64_t next_tick; // the first at which a state is due

    // The least early of the inputs since that state; a seq of 0 is none.
    int64_t early;
    uint64_t early_seq;
};

enum { RADIUS, BODIES, FIELDS };
static const tum_field fields[] = {
    [RADIUS] = {.name = "radius",
                .type = TUM_FIELD_NUMBER,
                .about = "In metres: dynamic bodies this near to the player's own are predicted with them.",
                .low = TUM_MIN_SIZE,
                .high = TUM_MAX_SIZE,
                .fallback = "20"},
    [BODIES] = {.name = "max_bodies",
                .type = TUM_FIELD_INTEGER,
                .about = "The most dynamic bodies that are predicted. The nearest are chosen.",
                .low = 1,
                .high = TUM_MAX_SUBSET_BODIES,
                .fallback = "64"},
};
const tum_schema prediction_schema = {.name = "Predict", TUM_FIELDS(fields)};

bool prediction_start(subscription *sub, const tum_value *params, double rate, tum_fault *fault) {
    tum_value values[FIELDS];
    if (!tum_read_map(&prediction_schema, params->object, TUM_AT_KEY(NULL, "predict"), values, fault)) return false;
    if (!sub->has_bodies) return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "predict: it needs `bodies`");
    if (rate < MIN_RATE)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "predict: it needs a `rate` of at least %d", MIN_RATE);

    uint32_t bodies = values[BODIES].object ? (uint32_t)values[BODIES].integer : DEFAULT_BODIES;
    sub->prediction = tum_alloc(1, sizeof *sub->prediction);
    *sub->prediction =
        (prediction_feed){.radius = values[RADIUS].object ? (float)values[RADIUS].number : DEFAULT_RADIUS,
                          .max_bodies = bodies,
                          .fitting_bodies = bodies};
    return true;
}

void prediction_free(prediction_feed *feed) {
    if (feed) free(feed->sent);
    free(feed);
}

void prediction_restart(prediction_feed *feed) {
    free(feed->sent);
    *feed =
        (prediction_feed){.radius = feed->radius, .max_bodies = feed->max_bodies, .fitting_bodies = feed->max_bodies};
}

void tum_note_arrival(tum_replicator *replicator, tum_subscriber *client, uint64_t seq, uint64_t predicted_tick) {
    prediction_feed *feed = client->subscription ? client->subscription->prediction : NULL;
    int64_t early = (int64_t)predicted_tick - (int64_t)(tum_world_tick(replicator->world) + 1);
    if (!feed || !seq || (feed->early_seq && early >= feed->early)) return;
    feed->early = early;
    feed->early_seq = seq;
}

bool prediction_is_due(const stream_frame *frame, const subscription *sub) {
    return frame->replicator->settings.paused || frame->tick >= sub->prediction->next_tick;
}

static bool is_within_view_radius(void *context, tum_id id, dv3 from) {
    const tum_replicator *replicator = context;
    return tum_body_touches_ball(replicator->world, id, from, replicator->settings.view_radius);
}

// Of a player with more than MAX_OWNED, the vehicles and characters must not be among those that are passed over.
static void list_owned(const tum_replicator *replicator, const subscription *sub, tum_indices *ids) {
    const state_cache *cache = &replicator->cache;
    ids->count = 0;
    if (sub->owner == TUM_NONE) return;
    const tum_indices *owned = &cache->owners.items[sub->owner].bodies;
    for (uint32_t i = 0; i < owned->count && ids->count < 2 * MAX_OWNED; i++)
        if (i < MAX_OWNED || cache->metadata.items[owned->items[i]].is_vehicle ||
            cache->metadata.items[owned->items[i]].is_character)
            array_push(ids, cache->bodies.items[owned->items[i]].state.id);
}

static tum_archive save_state(const stream_frame *frame, const subscription *sub, worker_scratch *scratch) {
    const prediction_feed *feed = sub->prediction;
    list_owned(frame->replicator, sub, &scratch->selected);
    tum_subset_query query = {.owned = scratch->selected.items,
                              .owned_count = scratch->selected.count,
                              .player = sub->client->player,
                              .sender = sub->client->sender,
                              .radius = feed->radius,
                              .max_bodies = feed->fitting_bodies,
                              .context = frame->replicator};
    if (subscription_is_confined(&frame->replicator->settings, sub)) {
        query.is_visible = is_within_view_radius;
        query.radius = fminf(query.radius, (float)frame->replicator->settings.view_radius);
    }

    tum_archive archive = {0};
    tum_archive_reserve(&archive, feed->sent_size);
    tum_save_subset(&archive, frame->subsets, &query);
    return archive;
}

// Sets when the next state is due, and how many bodies it may have. Those change by an eighth at a time, since each
// that enters costs its whole definition.
static void plan_next_state(const stream_frame *frame, const subscription *sub, size_t state_size, size_t delta_size) {
    prediction_feed *feed = sub->prediction;
    double budget = BUDGET_SHARE * sub->budget.bytes_per_second;
    double affordable_s = budget && feed->sent ? (double)delta_size / budget : 0;
    double least_s = 1.0 / (frame->replicator->is_short_of_time ? MAX_RATE_WHEN_BEHIND : MAX_RATE);
    double wait_s = fmin(fmax(affordable_s, least_s), 1.0 / MIN_RATE);
    feed->next_tick = frame->tick + (uint64_t)(wait_s * tum_world_settings(frame->replicator->world)->tick_rate + 1e-6);

    uint32_t change = feed->fitting_bodies / 8 + 1;
    if (affordable_s > wait_s && feed->fitting_bodies > change)
        feed->fitting_bodies -= change;
    else if (affordable_s < 0.5 / MIN_RATE && state_size < TUM_MAX_SUBSET_BYTES / 2)
        feed->fitting_bodies = u32_min(feed->fitting_bodies + change, feed->max_bodies);
}

void prediction_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out) {
    if (!prediction_is_due(frame, sub)) return;
    prediction_feed *feed = sub->prediction;
    tum_archive state = save_state(frame, sub, scratch);
    // With no bodies it is tiny, so this ends.
    while (state.size > TUM_MAX_SUBSET_BYTES) {
        feed->fitting_bodies /= 2;
        free(state.data);
        state = save_state(frame, sub, scratch);
    }

    scratch->delta.size = 0;
    tum_delta_encode(&scratch->delta, (tum_bytes){feed->sent, feed->sent_size}, (tum_bytes){state.data, state.size});
    plan_next_state(frame, sub, state.size, scratch->delta.size);
    free(feed->sent);
    feed->sent = state.data;
    feed->sent_size = state.size;

    tum_open_map map = tum_begin_map(message_key(out, "prediction"));
    tum_put_bin(tum_key(map, "state"), scratch->delta.data, scratch->delta.size);
    uint64_t waiting = sub->client->first_buffered_seq;
    tum_put_uint(tum_key(map, "applied"), waiting ? waiting - 1 : sub->client->received_seq);
    if (!sub->client->admin) tum_put_bool(tum_key(map, "capped"), true);
    if (frame->replicator->settings.paused) tum_put_bool(tum_key(map, "paused"), true);
    if (!feed->early_seq) return;
    tum_put_int(tum_key(map, "early"), feed->early);
    tum_put_uint(tum_key(map, "early_seq"), feed->early_seq);
    feed->early_seq = 0;
}
