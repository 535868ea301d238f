#include "server/hosting/handlers.h"

#include <assert.h>

#include "server/commands/avatar.h"
#include "server/commands/methods.h"
#include "server/commands/scene.h"
#include "server/commands/settings.h"
#include "server/hosting/client_calls.h"
#include "server/hosting/cluster_calls.h"
#include "server/hosting/ensemble_calls.h"
#include "server/hosting/execute.h"
#include "server/hosting/messages.h"
#include "server/hosting/room_clients.h"
#include "server/system/log.h"

// What a first snapshot costs of the rate limit, for each body of the world: a few times what one takes.
enum { FIRST_SNAPSHOT_BODY_NS = 4000 };

// ---- The connection

static void put_limits(tum_writer *writer, const tum_limits *limits, tum_role role) {
    tum_open_map map = tum_begin_map(writer);
    tum_put_uint(tum_key(map, "max_message_bytes"), tum_limits_of_role(role).max_bytes);
    tum_put_uint(tum_key(map, "max_message_values"), tum_limits_of_role(role).max_values);
    tum_put_uint(tum_key(map, "max_message_depth"), TUM_MAX_DEPTH);
#define PUT_LIMIT(key, fallback, least, most, meaning) tum_put_uint(tum_key(map, #key), limits->key);
    TUM_LIMITS(PUT_LIMIT)
}

static bool is_same_sender(const tum_sender *a, const tum_sender *b) {
    return a->role == b->role && !strcmp(a->player.text, b->player.text) && !strcmp(a->world.text, b->world.text);
}

// Without a token, `sender` stays as it is.
static bool authenticate(const tum_call *call, tum_sender *sender) {
    const tum_host_options *options = &call->session->host->options;
    const tum_value *token = &call->values[TUM_HELLO_TOKEN];
    if (!token->object) {
        if (sender->role > TUM_ROLE_NONE) return true;
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "token: missing, and this server has no guests");
    }
    if (!options->verify_token)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN,
                          "token: this server has no secret to check it with; leave it out");

    *sender = (tum_sender){.id = sender->id};
    return options->verify_token(options->token_context, token->text, sender, call->fault);
}

static const char *world_after_hello(const tum_session *session, const tum_sender *new_sender) {
    if (*new_sender->world.text) return new_sender->world.text;
    return session->room != session->host->lobby ? session->room->name.text : TUM_MAIN_WORLD;
}

// The session leaves its world as the old sender, and joins one as the new.
static bool change_sender(tum_session *session, const tum_sender *sender, tum_fault *fault) {
    tum_host *host = session->host;
    if (!tum_player_connections_move(host->player_connections, &session->sender, sender, fault)) return false;

    // A ban from the world that it would start in must not keep it from the others, so it then starts in none.
    const char *world = world_after_hello(session, sender);
    bool may_enter = tum_check_not_banned(host->clients, sender->player.text, world, &(tum_fault){0});

    assert(!session->rpc.move.destination);
    session->rpc.move = (tum_rpc_move){
        .is_requested = true,
        .destination = may_enter ? tum_host_find_room(host, tum_text_of(world)) : NULL,
        .changes_sender = true,
        .new_sender = *sender,
    };
    return true;
}

static bool hello(tum_call *call) {
    tum_session *session = call->session;
    tum_sender sender = session->sender;
    if (!authenticate(call, &sender)) return false;

    tum_cluster *cluster = tum_host_cluster(session->host);
    bool has_ticket = cluster && sender.player.text[0] == '#';
    if (has_ticket) cluster->read_ticket(cluster, call->values[TUM_HELLO_TICKET].text, &sender.player);
    if (!tum_check_not_banned(session->host->clients, sender.player.text, sender.world.text, call->fault)) return false;
    if (!is_same_sender(&sender, &session->sender) && !change_sender(session, &sender, call->fault)) return false;

    tum_put_uint(tum_key(call->result, "protocol"), TUM_PROTOCOL_VERSION);
    tum_put_string(tum_key(call->result, "server"), "tumble " TUMBLE_VERSION);
    tum_put_string(tum_key(call->result, "role"), tum_role_names[sender.role]);
    tum_put_string(tum_key(call->result, "player"), sender.player.text);
    tum_put_uint(tum_key(call->result, "client"), sender.id);
    tum_put_bool(tum_key(call->result, "heartbeat"), true);
    put_limits(tum_key(call->result, "limits"), &session->host->options.limits, sender.role);
    if (has_ticket)
        tum_put_string(tum_key(call->result, "ticket"), cluster->make_ticket(cluster, sender.player.text).text);
    if (cluster) tum_put_live_nodes(tum_key(call->result, "nodes"), cluster);
    return true;
}

static bool ping(tum_call *call) {
    tum_session *session = call->session;
    const tum_value *heartbeat = &call->values[TUM_PING_HEARTBEAT];
    if (heartbeat->object) atomic_store(&session->wants_heartbeat, heartbeat->flag);

    uint64_t tick = call->instance ? tum_world_tick(call->instance->world) : 0;
    double step_ns = call->instance ? session->rpc.target->recent_step_ns : 0;
    tum_put_uint(tum_key(call->result, "tick"), tick);
    tum_put_double(tum_key(call->result, "time"), (double)(tum_now_ns() - session->host->started_ns) / TUM_SECOND);
    tum_put_double(tum_key(call->result, "step_ms"), step_ns / TUM_MILLISECOND);
    return true;
}

// ---- Calls that take many turns. These only set the work up, and execute.c does it.

static bool begin_batch(tum_call *call) {
    const tum_value *calls = &call->values[TUM_BATCH_CALLS];
    uint32_t max_commands = call->config->limits.max_commands;
    if (call->sender->role < TUM_ROLE_ADMIN && calls->count > max_commands)
        return tum_refuse(call->fault, TUM_CODE_LIMIT,
                          "calls: got %u; the limit is %u commands a tick (--max-commands)", calls->count,
                          max_commands);

    for (uint32_t i = 0; i < calls->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "calls"), i);
        const msgpack_object *params;
        if (!tum_read_batched(tum_item(calls, i), path, &(tum_text){0}, &params, call->fault)) return false;
    }

    tum_rpc *rpc = &call->session->rpc;
    assert(!rpc->target->batch_session);
    rpc->target->batch_session = call->session;
    rpc->batch = (tum_rpc_batch){.calls = calls->object->via.array.ptr, .count = calls->count};
    tum_put_array(tum_key(call->result, "results"), calls->count);
    return true;
}

static bool begin_step(tum_call *call) {
    if (!call->instance->settings.paused)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST,
                          "world.step is for a paused world: send world.set with paused: true first");

    // Any deadline stays, so that a client that has hung up gets one grace period for all of its steps.
    tum_rpc_step *step = &call->session->rpc.step;
    step->is_running = true;
    step->ticks_left = (uint64_t)tum_number_or(&call->values[TUM_STEP_TICKS], 1);
    step->event_count = 0;
    step->reloads = call->session->rpc.target->reloads;
    step->events_offset = tum_begin_array(tum_key(call->result, "events"));
    return true;
}

// ---- Worlds

static bool create_world(tum_call *call) {
    tum_session *session = call->session;
    tum_host *host = session->host;
    if (tum_host_cluster(host)) return tum_create_in_cluster(call);

    tum_text name = call->values[TUM_WORLD_NAME].text;
    tum_instance *instance = tum_take_instance(call);
    if (!instance) return false;

    bool has_forces = tum_world_statistics(instance->world).pushes;
    bool is_added = host->storage ? host->storage->add_world(host->storage, instance, &call->commit, call->fault)
                                  : tum_host_add_world(host, TUM_NAME(name), instance, call->fault);
    if (!is_added) return false;
    tum_log(TUM_LOG_INFO, "world %s was created", tum_quote(name).text);

    // A saved state may hold this connection's own lasting forces.
    tum_room *room = has_forces && session->has_lasting_forces ? tum_host_find_room(host, name) : NULL;
    if (room) tum_remember_other_room(session, room);
    tum_room_release(room);
    return true;
}

static bool join_world(tum_call *call) {
    tum_session *session = call->session;
    tum_room *room = session->rpc.target;
    const char *player = call->sender->player.text;
    bool wants_avatar = call->values[TUM_JOIN_AVATAR].flag;
    if (!tum_check_not_banned(session->host->clients, player, room->name.text, call->fault)) return false;
    if (wants_avatar && call->sender->role < TUM_ROLE_PLAYER)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "avatar: a spectator has none");
    if (wants_avatar && !tum_room_spawn_avatar(room, player, &call->commit, call->fault)) return false;

    if (room == session->room) {
        tum_unsubscribe(room->replicator, &session->subscriber);
    } else {
        session->rpc.move.is_requested = true;
        session->rpc.move.destination = tum_room_retain(room);
    }

    tum_put_uint(tum_key(call->result, "tick"), tum_world_tick(call->instance->world));
    tum_put_settings(tum_key(call->result, "settings"), call->instance);
    tum_id avatar = wants_avatar ? tum_avatar_body(call->instance, player) : 0;
    if (avatar)
        tum_put_uint(tum_key(call->result, "avatar"), avatar);
    else
        tum_put_nil(tum_key(call->result, "avatar"));
    return true;
}

static tum_open_map put_world_summary(tum_writer *writer, const char *name, uint64_t tick, uint32_t bodies,
                                      uint32_t clients) {
    tum_open_map map = tum_begin_map(writer);
    tum_put_string(tum_key(map, "name"), name);
    tum_put_uint(tum_key(map, "tick"), tick);
    tum_put_uint(tum_key(map, "bodies"), bodies);
    tum_put_uint(tum_key(map, "clients"), clients);
    return map;
}

// The list was fetched before the call began.
static bool list_worlds_of_cluster(tum_call *call) {
    const tum_cluster_request *request = &call->session->rpc.cluster_call->request;
    assert(request->action == TUM_CLUSTER_LIST_WORLDS);
    if (request->outcome != TUM_CLUSTER_DONE) {
        *call->fault = request->fault;
        return false;
    }

    tum_put_array(tum_key(call->result, "worlds"), request->worlds.count);
    for (uint32_t i = 0; i < request->worlds.count; i++) {
        const tum_world_summary *world = &request->worlds.items[i];
        tum_open_map map = put_world_summary(call->reply, world->name.text, world->tick, world->bodies, world->clients);
        if (*world->node)
            tum_put_string(tum_key(map, "node"), world->node);
        else
            tum_put_nil(tum_key(map, "node"));
    }
    return true;
}

static bool list_worlds(tum_call *call) {
    tum_host *host = call->session->host;
    if (tum_host_cluster(host)) return list_worlds_of_cluster(call);

    const char *token_world = call->sender->world.text;
    size_t list_offset = tum_begin_array(tum_key(call->result, "worlds"));
    uint32_t count = 0;

    pthread_mutex_lock(&host->rooms_lock);
    for (uint32_t i = 0; i < host->rooms.count; i++) {
        const tum_room *room = host->rooms.items[i];
        if (*token_world && strcmp(token_world, room->name.text) != 0) continue;

        const tum_room_gauges *gauges = &room->gauges;
        put_world_summary(call->reply, room->name.text, atomic_load(&gauges->tick), atomic_load(&gauges->bodies),
                          atomic_load(&gauges->clients));
        count++;
    }
    pthread_mutex_unlock(&host->rooms_lock);

    tum_end_array(call->reply, list_offset, count);
    return true;
}

static bool destroy_world(tum_call *call) {
    if (tum_host_cluster(call->session->host)) return tum_destroy_in_cluster(call);

    tum_room *room = call->session->rpc.target;
    tum_world_journal *journal = tum_room_journal(room);
    call->commit = journal ? journal->delete_world(journal) : TUM_NO_COMMIT;
    tum_room_close(room);
    call->instance = NULL;
    tum_log(TUM_LOG_INFO, "world %s was destroyed", tum_quote(call->values[TUM_WORLD_NAME].text).text);
    return true;
}

// ---- Snapshots

static bool check_own_world(const tum_call *call) {
    if (call->session->rpc.target == call->session->room) return true;
    return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST,
                      "world: snapshots are only of the client's own world; use world.join");
}

// A first snapshot may hold the whole world, and is made on the tick's time. So a client that asks for one too soon
// after the last is then throttled.
static void charge_for_first_snapshot(tum_session *session) {
    uint64_t start_ns = tum_max_ns(session->next_subscribe_ns, tum_now_ns());
    uint64_t bodies = atomic_load(&session->room->gauges.bodies);
    session->quota_spent_until_ns = tum_max_ns(session->quota_spent_until_ns, start_ns);
    session->next_subscribe_ns = start_ns + bodies * FIRST_SNAPSHOT_BODY_NS;
}

static bool subscribe(tum_call *call) {
    tum_session *session = call->session;
    if (!check_own_world(call)) return false;
    if (!tum_subscribe(session->room->replicator, &session->subscriber, call->values, call->fault)) return false;
    if (call->sender->role < TUM_ROLE_ADMIN) charge_for_first_snapshot(session);
    return true;
}

static bool unsubscribe(tum_call *call) {
    if (!check_own_world(call)) return false;
    tum_unsubscribe(call->session->room->replicator, &call->session->subscriber);
    return true;
}

static bool acknowledge(tum_call *call) {
    return check_own_world(call) && tum_acknowledge(&call->session->subscriber, call->values, call->fault);
}

tum_handler *const tum_hosted_handlers[TUM_HOSTED_METHODS] = {
    [TUM_HOSTED_HELLO] = hello,
    [TUM_HOSTED_PING] = ping,
    [TUM_HOSTED_BATCH] = begin_batch,
    [TUM_HOSTED_STEP] = begin_step,
    [TUM_HOSTED_CREATE] = create_world,
    [TUM_HOSTED_JOIN] = join_world,
    [TUM_HOSTED_LIST] = list_worlds,
    [TUM_HOSTED_DESTROY] = destroy_world,
    [TUM_HOSTED_SUBSCRIBE] = subscribe,
    [TUM_HOSTED_UNSUBSCRIBE] = unsubscribe,
    [TUM_HOSTED_ACK] = acknowledge,
    [TUM_HOSTED_MOVE] = tum_move_world,
    [TUM_HOSTED_LIST_NODES] = tum_list_nodes,
    [TUM_HOSTED_CREATE_ENSEMBLE] = tum_create_ensemble,
    [TUM_HOSTED_STEP_ENSEMBLE] = tum_step_ensemble,
    [TUM_HOSTED_DESTROY_ENSEMBLE] = tum_destroy_ensemble,
    [TUM_HOSTED_DRAIN] = tum_drain_node,
    [TUM_HOSTED_MESSAGE] = tum_send_message,
    [TUM_HOSTED_LIST_CLIENTS] = tum_list_clients,
    [TUM_HOSTED_KICK] = tum_kick_clients,
};
