#include "server/hosting/client_registry.h"

#include <assert.h>

#include "server/hosting/room.h"

typedef struct {
    tum_session *session;
    int socket;
    tum_socket_describer *describe;
} registered_client;

// Its locks are taken in this order, and before a session's.
struct tum_client_registry {
    pthread_mutex_t change_lock; // held from copying the bans until the changed copy is in force

    pthread_mutex_t clients_lock;
    TUM_ARRAY(registered_client) clients;

    pthread_mutex_t bans_lock; // never held for long, since worlds' threads take it
    tum_bans bans;
};

tum_client_registry *tum_client_registry_create(void) {
    tum_client_registry *registry = tum_alloc(1, sizeof *registry);
    pthread_mutex_init(&registry->change_lock, NULL);
    pthread_mutex_init(&registry->clients_lock, NULL);
    pthread_mutex_init(&registry->bans_lock, NULL);
    return registry;
}

void tum_client_registry_destroy(tum_client_registry *registry) {
    array_free(&registry->clients);
    tum_bans_free(&registry->bans);
    pthread_mutex_destroy(&registry->change_lock);
    pthread_mutex_destroy(&registry->clients_lock);
    pthread_mutex_destroy(&registry->bans_lock);
    free(registry);
}

// ---- Connections

void tum_register_client(tum_session *session, int socket, tum_socket_describer *describe) {
    tum_client_registry *registry = session->host->clients;
    pthread_mutex_lock(&registry->clients_lock);
    session->registry_index = registry->clients.count;
    array_push(&registry->clients, (registered_client){.session = session, .socket = socket, .describe = describe});
    pthread_mutex_unlock(&registry->clients_lock);
}

void tum_unregister_client(tum_session *session) {
    tum_client_registry *registry = session->host->clients;
    pthread_mutex_lock(&registry->clients_lock);
    assert(registry->clients.items[session->registry_index].session == session);
    registered_client last = registry->clients.items[--registry->clients.count];
    last.session->registry_index = session->registry_index;
    registry->clients.items[session->registry_index] = last;
    pthread_mutex_unlock(&registry->clients_lock);
}

typedef struct {
    tum_sender sender;
    tum_name world; // that it is in, or empty
} client_identity;

// Returns false if it is closing.
static bool identify(tum_session *session, client_identity *identity) {
    pthread_mutex_lock(&session->lock);
    bool is_open = !session->is_finished && !atomic_load(&session->is_disconnecting);
    identity->sender = session->shown_sender;
    identity->world = is_open && !atomic_load(&session->room->gauges.is_closed) ? session->room->name : (tum_name){""};
    pthread_mutex_unlock(&session->lock);
    return is_open;
}

// A client belongs to its token's world even while that is on another node, or has yet to be made.
static const char *home_world(const client_identity *identity) {
    return *identity->world.text ? identity->world.text : identity->sender.world.text;
}

static bool matches(const tum_client_order *order, const client_identity *identity) {
    return (!order->client || order->client == identity->sender.id) &&
           (!*order->player.text || !strcmp(order->player.text, identity->sender.player.text)) &&
           (!*order->world.text || !strcmp(order->world.text, home_world(identity)));
}

static void kick(tum_session *session, const tum_reason *reason) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_FORBIDDEN, "%s", *reason->text ? reason->text : "kicked by an admin");
    tum_session_disconnect(session, "closing", &fault);
}

void tum_carry_out_client_order(tum_client_registry *registry, const tum_client_order *order,
                                tum_client_list *clients) {
    pthread_mutex_lock(&registry->clients_lock);
    for (uint32_t i = 0; i < registry->clients.count; i++) {
        const registered_client *entry = &registry->clients.items[i];
        client_identity identity;
        if (!identify(entry->session, &identity) || !matches(order, &identity)) continue;

        const tum_sender *sender = &identity.sender;
        tum_client_summary client = {
            .client = sender->id, .role = sender->role, .player = sender->player, .world = identity.world};
        if (entry->describe(entry->socket, &client)) array_push(clients, client);
        if (order->kicks) kick(entry->session, &order->reason);
    }
    pthread_mutex_unlock(&registry->clients_lock);
}

// ---- Bans

static bool find_ban(tum_client_registry *registry, const char *player, const char *world, tum_ban *ban) {
    pthread_mutex_lock(&registry->bans_lock);
    const tum_ban *found = tum_bans_find(&registry->bans, player, world);
    if (found) *ban = *found;
    pthread_mutex_unlock(&registry->bans_lock);
    return found;
}

bool tum_check_not_banned(tum_client_registry *registry, const char *player, const char *world, tum_fault *fault) {
    tum_ban ban;
    if (!find_ban(registry, player, world, &ban)) return true;
    return tum_refuse(fault, TUM_CODE_FORBIDDEN, "%s is banned%s for another %.0f s%s%s",
                      tum_quote(tum_text_of(player)).text, *ban.world.text ? " from this world" : "",
                      fmax(ceil(ban.until - tum_ban_clock()), 1), *ban.reason.text ? ": " : "", ban.reason.text);
}

void tum_enforce_bans_on(tum_session *session) {
    client_identity identity;
    tum_ban ban;
    if (identify(session, &identity) &&
        find_ban(session->host->clients, identity.sender.player.text, home_world(&identity), &ban))
        kick(session, &ban.reason);
}

void tum_replace_bans(tum_client_registry *registry, tum_bans *bans) {
    pthread_mutex_lock(&registry->bans_lock);
    tum_bans old = registry->bans;
    registry->bans = *bans;
    pthread_mutex_unlock(&registry->bans_lock);
    *bans = (tum_bans){0};
    tum_bans_free(&old);

    pthread_mutex_lock(&registry->clients_lock);
    for (uint32_t i = 0; i < registry->clients.count; i++) tum_enforce_bans_on(registry->clients.items[i].session);
    pthread_mutex_unlock(&registry->clients_lock);
}

bool tum_add_ban(tum_client_registry *registry, tum_storage *storage, const tum_ban *ban, tum_fault *fault) {
    assert(!storage || !storage->cluster);
    pthread_mutex_lock(&registry->change_lock); // nothing else replaces the bans, so they can be read
    tum_bans changed = {0};
    bool is_added = tum_bans_with(&registry->bans, ban, &changed, fault) &&
                    (!storage || storage->store_bans(storage, &changed, fault));
    if (is_added) tum_replace_bans(registry, &changed);
    tum_bans_free(&changed);
    pthread_mutex_unlock(&registry->change_lock);
    return is_added;
}
