#include "server/replication/addressed_events.h"

#include <assert.h>

#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"

// An admin at a low rate has its frame early once the backlog is this large, so that players aren't refused for it.
enum { EARLY_FLUSH_BYTES = 1 << 20 };

#define ABANDONED_NS UINT64_C(60000000000)

// ---- The address book

void address_book_add(address_book *book, subscription *sub) {
    if (sub->client->admin) array_push(&book->admins, sub);
    if (sub->owner == TUM_NONE) return;
    while (book->first_of_player.count <= sub->owner) array_push(&book->first_of_player, NULL);
    sub->next_of_player = book->first_of_player.items[sub->owner];
    book->first_of_player.items[sub->owner] = sub;
}

void address_book_remove(address_book *book, subscription *sub) {
    for (uint32_t i = 0; sub->client->admin && i < book->admins.count; i++)
        if (book->admins.items[i] == sub) book->admins.items[i] = book->admins.items[--book->admins.count];
    if (sub->owner == TUM_NONE) return;
    subscription **link = &book->first_of_player.items[sub->owner];
    while (*link != sub) link = &(*link)->next_of_player;
    *link = sub->next_of_player;
}

void address_book_free(address_book *book) {
    assert(!book->admins.count);
    array_free(&book->admins);
    array_free(&book->first_of_player);
}

// ---- Sending

static uint64_t next_tick(const tum_replicator *replicator) { return tum_world_tick(replicator->world) + 1; }

static tum_open_map begin_event(tum_replicator *replicator, const char *type) {
    assert(!replicator->scratch[0].event.size);
    tum_open_map map = tum_begin_map(&replicator->scratch[0].event);
    tum_put_uint(tum_key(map, "tick"), next_tick(replicator));
    tum_put_string(tum_key(map, "type"), type);
    return map;
}

// Returns how many there are.
static uint32_t send_to_admins(tum_replicator *replicator, tum_writer *encoded) {
    event_history_add(&replicator->history, next_tick(replicator), encoded, true);
    encoded_event *item = encoded_event_create(encoded, 0, true);
    const address_book *book = &replicator->addresses;
    for (uint32_t i = 0; i < book->admins.count; i++) events_queue_for(book->admins.items[i], item);
    encoded_event_release(item);
    return book->admins.count;
}

void tum_replicator_announce(tum_replicator *replicator, bool joined, uint64_t client, const char *player,
                             const char *role, tum_id avatar) {
    tum_open_map map = begin_event(replicator, joined ? "client_join" : "client_leave");
    tum_put_uint(tum_key(map, "client"), client);
    tum_put_string(tum_key(map, "role"), role);
    if (player) tum_put_string(tum_key(map, "player"), player);
    if (avatar) tum_put_uint(tum_key(map, "avatar"), avatar);
    send_to_admins(replicator, map.writer);
}

static tum_open_map begin_message(tum_replicator *replicator, const char *player, const msgpack_object *data) {
    tum_open_map map = begin_event(replicator, "message");
    tum_put_string(tum_key(map, "player"), player);
    msgpack_pack_object(TUM_PACKER(tum_key(map, "data")), *data);
    return map;
}

static void settle_backlog(tum_replicator *replicator) {
    const address_book *book = &replicator->addresses;
    if (!book->admins.count) {
        message_limits_settle(&replicator->messages, 0, replicator->history.seconds - HISTORY_SECONDS);
        return;
    }
    uint64_t delivered = UINT64_MAX;
    for (uint32_t i = 0; i < book->admins.count; i++)
        if (book->admins.items[i]->sent_messages < delivered) delivered = book->admins.items[i]->sent_messages;
    message_limits_settle(&replicator->messages, delivered, 0);
}

bool blocks_other_admins(const tum_replicator *replicator, const subscription *sub, uint64_t now_ns) {
    const message_limits *messages = &replicator->messages;
    if (!sub->client->admin || !sub->stalled_since_ns || now_ns - sub->stalled_since_ns < ABANDONED_NS) return false;
    if (messages->backlog_bytes < CROWDED_BACKLOG_BYTES / 2 || sub->sent_messages > message_limits_settled(messages))
        return false;

    for (uint32_t i = 0; i < replicator->addresses.admins.count; i++) {
        const subscription *other = replicator->addresses.admins.items[i];
        if (!other->stalled_since_ns && other->sent_messages > sub->sent_messages) return true;
    }
    return false;
}

bool tum_message_admins(tum_replicator *replicator, const char *player, const msgpack_object *data, uint64_t now_ns,
                        uint32_t *recipients, tum_fault *fault) {
    settle_backlog(replicator);
    tum_writer *encoded = begin_message(replicator, player, data).writer;
    if (!message_limits_accept(&replicator->messages, player, encoded->size, now_ns, replicator->history.seconds,
                               fault)) {
        encoded->size = 0;
        return false;
    }

    *recipients = send_to_admins(replicator, encoded);
    for (uint32_t i = 0; i < replicator->addresses.admins.count; i++) {
        subscription *sub = replicator->addresses.admins.items[i];
        subscription_excuse_delay(sub);
        if (replicator->messages.backlog_bytes > EARLY_FLUSH_BYTES)
            sub->stream->wait_ticks = fmin(sub->stream->wait_ticks, 1);
    }
    return true;
}

static subscription *first_subscription_of(tum_replicator *replicator, const char *player) {
    const address_book *book = &replicator->addresses;
    uint32_t owner = state_cache_retain_owner(&replicator->cache, player);
    subscription *sub = owner < book->first_of_player.count ? book->first_of_player.items[owner] : NULL;
    state_cache_release_owner(&replicator->cache, owner);
    return sub;
}

static uint32_t send_to_player(tum_replicator *replicator, const char *player, encoded_event *item) {
    uint32_t count = 0;
    for (subscription *sub = first_subscription_of(replicator, player); sub; sub = sub->next_of_player, count++)
        events_queue_for(sub, item);
    return count;
}

// The new id is the greatest, so `precise` stays in order.
static void replace_body(subscription *sub, tum_id former, tum_id body) {
    if (sub->follow == former) sub->follow = body;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < sub->precise.count; i++)
        if (sub->precise.items[i] != former) sub->precise.items[kept++] = sub->precise.items[i];
    if (kept < sub->precise.count) sub->precise.items[kept] = body;
}

void tum_replicator_replace_avatar(tum_replicator *replicator, const char *player, tum_id former, tum_id avatar) {
    for (subscription *sub = first_subscription_of(replicator, player); sub && former; sub = sub->next_of_player)
        replace_body(sub, former, avatar);

    tum_open_map map = begin_event(replicator, "avatar_spawn");
    tum_put_string(tum_key(map, "player"), player);
    tum_put_uint(tum_key(map, "avatar"), avatar);
    encoded_event *item = encoded_event_create(map.writer, 0, false);
    send_to_player(replicator, player, item);
    encoded_event_release(item);
}

static uint32_t send_to_all_but(tum_replicator *replicator, const tum_subscriber *sender, encoded_event *item) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        const snapshot_stream *stream = replicator->streams.items[i];
        for (uint32_t j = 0; j < stream->subscriptions.count; j++) {
            if (stream->subscriptions.items[j]->client == sender) continue;
            events_queue_for(stream->subscriptions.items[j], item);
            count++;
        }
    }
    return count;
}

uint32_t tum_message_players(tum_replicator *replicator, const tum_subscriber *sender, const char *admin,
                             const char *to, const msgpack_object *data) {
    tum_open_map map = begin_message(replicator, admin, data);
    tum_put_string(tum_key(map, "role"), "admin");
    encoded_event *item = encoded_event_create(map.writer, 0, true);
    uint32_t count = to ? send_to_player(replicator, to, item) : send_to_all_but(replicator, sender, item);
    encoded_event_release(item);
    return count;
}
