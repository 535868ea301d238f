// The methods that the table leaves to the host.
#include "server/commands/avatar.h"
#include "server/commands/methods.h"
#include "server/commands/scene.h"
#include "server/commands/settings.h"
#include "server/hosting/calls.h"
#include "server/hosting/log.h"
#include "server/hosting/members.h"
#include "server/hosting/seats.h"
#include "server/hosting/storage/ledger.h"
#include "server/hosting/storage/store.h"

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

static bool identify(const tum_call *call, tum_sender *sender) {
    const tum_host_options *options = &call->session->host->options;
    const tum_value *token = &call->values[TUM_HELLO_TOKEN];
    if (!token->object)
        return sender->role > TUM_ROLE_NONE ||
               tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "token: missing, and this server has no guests");
    if (!options->verify_token)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN,
                          "token: this server has no secret to check it with; leave it out");
    *sender = (tum_sender){.id = sender->id};
    return options->verify_token(options->token_context, token->text, sender, call->fault);
}

static bool hello(tum_call *call) {
    tum_session *session = call->session;
    tum_task *task = &session->task;
    tum_sender sender = session->sender;
    if (!identify(call, &sender)) return false;
    if (!is_same_sender(&sender, &session->sender)) {
        if (!tum_change_seat(session->host, &session->sender, &sender, call->fault)) return false;
        task->moves = task->changes_sender = true;
        task->new_sender = sender;
        bool has_home = session->home != session->host->lobby;
        task->destination = tum_host_find_room(session->host, tum_text_of(*sender.world.text ? sender.world.text
                                                                          : has_home         ? session->home->name.text
                                                                                             : TUM_FIRST_WORLD));
    }
    tum_put_uint(tum_key(call->result, "protocol"), TUM_PROTOCOL_VERSION);
    tum_put_string(tum_key(call->result, "server"), "tumble " TUMBLE_VERSION);
    tum_put_string(tum_key(call->result, "role"), tum_role_names[sender.role]);
    tum_put_string(tum_key(call->result, "player"), sender.player.text);
    tum_put_uint(tum_key(call->result, "client"), sender.id);
    tum_put_bool(tum_key(call->result, "heartbeat"), true);
    put_limits(tum_key(call->result, "limits"), &session->host->options.limits, sender.role);
    return true;
}

static bool ping(tum_call *call) {
    const tum_value *heartbeat = &call->values[TUM_PING_HEARTBEAT];
    if (heartbeat->object) atomic_store(&call->session->wants_heartbeat, heartbeat->flag);
    tum_put_uint(tum_key(call->result, "tick"), call->instance ? tum_world_tick(call->instance->world) : 0);
    tum_put_double(tum_key(call->result, "time"),
                   (double)(tum_now_ns() - call->session->host->started_ns) / TUM_SECOND);
    tum_put_double(tum_key(call->result, "step_ms"),
                   call->instance ? call->session->task.room->recent_step_ns / TUM_MILLISECOND : 0);
    return true;
}

static bool batch(tum_call *call) {
    tum_task *task = &call->session->task;
    const tum_value *calls = &call->values[TUM_BATCH_CALLS];
    uint32_t most = call->config->limits.max_commands;
    if (call->sender->role < TUM_ROLE_ADMIN && calls->count > most)
        return tum_refuse(call->fault, TUM_CODE_LIMIT,
                          "calls: got %u; the limit is %u commands a tick (--max-commands)", calls->count, most);
    for (uint32_t i = 0; i < calls->count; i++) {
        const msgpack_object *params;
        if (!tum_read_batched(tum_item(calls, i), TUM_AT_INDEX(TUM_AT_KEY(NULL, "calls"), i), &(tum_text){0}, &params,
                              call->fault))
            return false;
    }
    task->calls = calls->object->via.array.ptr;
    task->call_count = calls->count;
    task->next_call = task->refused_calls = 0;
    task->used_ns = 0;
    task->last_call_stepped = false;
    task->room->batcher = call->session;
    tum_put_array(tum_key(call->result, "results"), calls->count);
    return true;
}

static bool create(tum_call *call) {
    tum_session *session = call->session;
    tum_text name = call->values[TUM_WORLD_NAME].text;
    tum_instance *instance = tum_take_instance(call);
    if (!instance) return false;
    bool has_pushes = tum_world_statistics(instance->world).pushes;
    if (!(session->host->store ? tum_store_add_world(instance, &call->commit, call->fault)
                               : tum_host_add_world(session->host, TUM_NAME(name), instance, call->fault)))
        return false;
    tum_log(TUM_LOG_INFO, "world %s was created", tum_quote(name).text);
    // A saved state may hold this connection's own lasting forces.
    tum_room *room = has_pushes && session->has_lasting_pushes ? tum_host_find_room(session->host, name) : NULL;
    if (room) tum_note_visit(session, room);
    tum_room_release(room);
    return true;
}

static bool join(tum_call *call) {
    tum_session *session = call->session;
    tum_room *room = session->task.room;
    const char *player = call->sender->player.text;
    bool wants_avatar = call->values[TUM_JOIN_AVATAR].flag;
    if (wants_avatar && call->sender->role < TUM_ROLE_PLAYER)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "avatar: a spectator has none");
    if (wants_avatar && !tum_spawn_avatar(room, player, &call->commit, call->fault)) return false;
    if (room == session->home) {
        tum_unsubscribe(room->replicator, &session->subscriber);
    } else {
        session->task.moves = true;
        session->task.destination = tum_room_retain(room);
    }
    tum_put_uint(tum_key(call->result, "tick"), tum_world_tick(call->instance->world));
    tum_put_settings(tum_key(call->result, "settings"), call->instance);
    tum_id avatar = wants_avatar ? tum_avatar_body(call->instance, player) : 0;
    tum_key(call->result, "avatar");
    if (avatar)
        tum_put_uint(call->reply, avatar);
    else
        tum_put_nil(call->reply);
    return true;
}

static bool list(tum_call *call) {
    tum_host *host = call->session->host;
    const char *only = call->sender->world.text;
    size_t at = tum_begin_array(tum_key(call->result, "worlds"));
    uint32_t count = 0;
    pthread_mutex_lock(&host->directory_lock);
    for (uint32_t i = 0; i < host->rooms.count; i++) {
        const tum_room *room = host->rooms.items[i];
        if (*only && strcmp(only, room->name.text) != 0) continue;
        tum_open_map map = tum_begin_map(call->reply);
        tum_put_string(tum_key(map, "name"), room->name.text);
        tum_put_uint(tum_key(map, "tick"), atomic_load(&room->gauges.tick));
        tum_put_uint(tum_key(map, "bodies"), atomic_load(&room->gauges.bodies));
        tum_put_uint(tum_key(map, "clients"), atomic_load(&room->gauges.clients));
        count++;
    }
    pthread_mutex_unlock(&host->directory_lock);
    tum_end_array(call->reply, at, count);
    return true;
}

static bool destroy(tum_call *call) {
    call->commit = tum_ledger_erase(call->session->task.room);
    tum_room_close(call->session->task.room);
    call->instance = NULL;
    tum_log(TUM_LOG_INFO, "world %s was destroyed", tum_quote(call->values[TUM_WORLD_NAME].text).text);
    return true;
}

static bool step(tum_call *call) {
    if (!call->instance->settings.paused)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST,
                          "world.step is for a paused world: send world.set with paused: true first");
    tum_task *task = &call->session->task;
    task->is_stepping = true;
    task->ticks_left = (uint64_t)tum_number_or(&call->values[TUM_STEP_TICKS], 1);
    task->events = 0;
    task->reloads = task->room->reloads;
    task->events_at = tum_begin_array(tum_key(call->result, "events"));
    return true;
}

static bool is_at_home(const tum_call *call) {
    return call->session->task.room == call->session->home ||
           tum_refuse(call->fault, TUM_CODE_BAD_REQUEST,
                      "world: snapshots are only of the client's own world; use world.join");
}

// A first snapshot may hold the whole world, and is made on the tick's time. So a client that asks for one too soon
// after the last must then rest.
static void charge_for_first_snapshot(tum_session *session) {
    enum { BODY_NS = 4000 }; // a few times what one takes
    uint64_t now = tum_now_ns(), start = session->next_subscribe_ns > now ? session->next_subscribe_ns : now;
    if (start > session->busy_until_ns) session->busy_until_ns = start;
    session->next_subscribe_ns = start + (uint64_t)atomic_load(&session->home->gauges.bodies) * BODY_NS;
}

static bool subscribe(tum_call *call) {
    tum_session *session = call->session;
    if (!is_at_home(call) || !tum_subscribe(session->home->replicator, &session->subscriber, call->values, call->fault))
        return false;
    if (call->sender->role < TUM_ROLE_ADMIN) charge_for_first_snapshot(session);
    return true;
}

static bool unsubscribe(tum_call *call) {
    if (!is_at_home(call)) return false;
    tum_unsubscribe(call->session->home->replicator, &call->session->subscriber);
    return true;
}

static bool acknowledge(tum_call *call) {
    return is_at_home(call) && tum_acknowledge(&call->session->subscriber, call->values, call->fault);
}

tum_handler *const tum_hosted_handlers[TUM_HOSTED_METHODS] = {
    [TUM_HOSTED_HELLO] = hello,         [TUM_HOSTED_PING] = ping,
    [TUM_HOSTED_BATCH] = batch,         [TUM_HOSTED_CREATE] = create,
    [TUM_HOSTED_JOIN] = join,           [TUM_HOSTED_LIST] = list,
    [TUM_HOSTED_DESTROY] = destroy,     [TUM_HOSTED_STEP] = step,
    [TUM_HOSTED_SUBSCRIBE] = subscribe, [TUM_HOSTED_UNSUBSCRIBE] = unsubscribe,
    [TUM_HOSTED_ACK] = acknowledge,
};
