#include "server/hosting/room_clients.h"

#include <assert.h>

#include "server/commands/avatar.h"
#include "server/commands/methods.h"
#include "server/hosting/buffered_inputs.h"
#include "server/hosting/cluster_calls.h"

// For how long a client whose world has moved stays connected.
#define LINGER_NS TUM_SECOND
// How often a suspended world is looked at. Its subscribers are told at the second look, so not of a brief lapse.
#define SUSPENSION_NS (TUM_SECOND / 2)

// ---- The server's own commands

static msgpack_object text_object(const char *text) {
    return (msgpack_object){.type = MSGPACK_OBJECT_STR, .via.str = {.size = (uint32_t)strlen(text), .ptr = text}};
}

// They go through the command table like any other, so that the journal sees them. Each has one param, `value`.
// `commit` may be NULL.
static bool execute_own_command(tum_room *room, const tum_method *method, msgpack_object value, uint64_t *commit,
                                tum_fault *fault) {
    assert(room->instance && method->changes);
    msgpack_object_kv entry = {.key = text_object(method->params->fields[0].name), .val = value};
    msgpack_object params = {.type = MSGPACK_OBJECT_MAP, .via.map = {.size = 1, .ptr = &entry}};
    tum_writer unused_result = {0};
    tum_call call = {
        .method = method,
        .params = &params,
        .sender = &tum_operator,
        .config = &room->host->config,
        .instance = room->instance,
        .fault = fault,
        .reply = &unused_result,
    };

    bool is_applied = tum_execute(&call);
    tum_writer_free(&unused_result);
    tum_room_apply_changes(room);
    if (commit) *commit = call.commit;
    return is_applied;
}

void tum_room_end_forces(tum_room *room, const tum_session *session) {
    if (!room->instance || !session->has_lasting_forces) return;
    msgpack_object sender = {.type = MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = session->sender.id};
    execute_own_command(room, &tum_sender_drop_method, sender, NULL, &(tum_fault){0});
}

// ---- Avatars

bool tum_room_spawn_avatar(tum_room *room, const char *player, uint64_t *commit, tum_fault *fault) {
    if (!tum_needs_avatar(room->instance, player)) return true;
    return execute_own_command(room, &tum_avatar_spawn_method, text_object(player), commit, fault);
}

static void schedule_expiry_if_absent(tum_room *room, tum_avatar *avatar) {
    if (avatar->has_left) return;
    for (uint32_t i = 0; i < room->clients.count; i++)
        if (!strcmp(room->clients.items[i]->sender.player.text, avatar->player)) return;

    avatar->expires_ns = tum_now_ns() + room->host->options.limits.avatar_seconds * TUM_SECOND;
    room->next_avatar_expiry_ns = tum_min_ns(room->next_avatar_expiry_ns, avatar->expires_ns);
}

void tum_room_schedule_avatar_expiries(tum_room *room) {
    for (uint32_t i = 0; i < room->instance->avatars.count; i++)
        schedule_expiry_if_absent(room, &room->instance->avatars.items[i]);
}

// `avatar` may be NULL.
static void set_viewpoint(tum_session *session, const tum_avatar *avatar) {
    session->subscriber.has_viewpoint = avatar && avatar->is_removed;
    if (avatar) session->subscriber.viewpoint = avatar->last_position;
}

void tum_room_update_viewpoints(tum_room *room) {
    for (uint32_t i = 0; i < room->clients.count; i++)
        set_viewpoint(room->clients.items[i],
                      tum_find_avatar(room->instance, room->clients.items[i]->sender.player.text));
}

static void apply_avatar_change(tum_room *room, tum_avatar *avatar) {
    for (uint32_t i = 0; i < room->clients.count; i++)
        if (!strcmp(room->clients.items[i]->sender.player.text, avatar->player))
            set_viewpoint(room->clients.items[i], avatar);
    if (avatar->is_unasked) {
        tum_replicator_replace_avatar(room->replicator, avatar->player, avatar->former_body, avatar->body);
        schedule_expiry_if_absent(room, avatar);
    }
    avatar->is_unasked = false;
    avatar->has_changed = false;
}

void tum_room_apply_avatar_changes(tum_room *room) {
    tum_instance *instance = room->instance;
    for (uint32_t i = 0; i < instance->avatars.count; i++)
        if (instance->avatars.items[i].has_changed) apply_avatar_change(room, &instance->avatars.items[i]);
    instance->avatars_have_changed = false;
}

static bool remove_avatar(tum_room *room, const tum_avatar *avatar) {
    tum_name player; // a copy, since the command frees the avatar's own
    tum_name_copy(&player, tum_text_of(avatar->player));
    return execute_own_command(room, &tum_avatar_remove_method, text_object(player.text), NULL, &(tum_fault){0});
}

void tum_room_expire_avatars(tum_room *room, uint64_t now_ns) {
    room->next_avatar_expiry_ns = TUM_NEVER;

    // From the end, since a removal fills its place with the last.
    for (uint32_t i = room->instance->avatars.count; i-- > 0;) {
        tum_avatar *avatar = &room->instance->avatars.items[i];
        if (!avatar->expires_ns) continue;
        if (avatar->expires_ns <= now_ns) {
            if (remove_avatar(room, avatar)) continue;
            avatar->expires_ns = now_ns + TUM_SECOND; // the journal refused it for now
        }
        room->next_avatar_expiry_ns = tum_min_ns(room->next_avatar_expiry_ns, avatar->expires_ns);
    }
}

// ---- Joining and leaving

static void announce(tum_room *room, const tum_sender *sender, bool has_joined) {
    atomic_store(&room->gauges.clients, room->clients.count);
    tum_replicator_announce(room->replicator, has_joined, sender->id, sender->player.text, tum_role_names[sender->role],
                            tum_avatar_body(room->instance, sender->player.text));
}

static void send_world_notice(const tum_room *room, tum_session *session, const char *method) {
    tum_writer notice = {0};
    tum_put_notification(&notice, method);
    tum_open_map params = tum_begin_map(&notice);
    tum_put_string(tum_key(params, "world"), room->name.text);
    if (room->new_node) tum_put_node_address(params, room->new_node);
    tum_session_reply(session, &notice, TUM_NO_COMMIT);
    tum_writer_free(&notice);
}

static void begin_lingering(tum_room *room, tum_session *session) {
    send_world_notice(room, session, "moved");
    atomic_fetch_add(&room->host->lingering_sessions, 1);
    room->linger_until_ns = tum_now_ns() + LINGER_NS;
}

void tum_room_end_lingering(tum_room *room) {
    for (uint32_t i = 0; i < room->clients.count; i++) tum_session_end(room->clients.items[i], NULL);
    room->linger_until_ns = TUM_NEVER;
}

void tum_room_join(tum_room *room, tum_session *session) {
    assert(!session->is_in_world && session->room == room->host->lobby);
    if (!room->instance && !room->new_node) {
        send_world_notice(room, session, "left");
        return;
    }

    tum_session_set_room(session, tum_room_retain(room));
    session->client_index = room->clients.count;
    array_push(&room->clients, session);
    if (room->new_node) {
        begin_lingering(room, session);
        return;
    }

    session->is_in_world = true;
    const tum_sender *sender = &session->sender;
    session->subscriber.sender = sender->id;
    session->subscriber.player = sender->player.text;
    session->subscriber.admin = sender->role == TUM_ROLE_ADMIN;
    session->subscriber.confined = sender->role == TUM_ROLE_PLAYER;

    tum_avatar *avatar = tum_find_avatar(room->instance, sender->player.text);
    if (avatar) avatar->expires_ns = 0;
    set_viewpoint(session, avatar);
    announce(room, sender, true);
}

static void take_out_of_world(tum_room *room, tum_session *session) {
    assert(session->is_in_world);
    tum_subscriber_leave(room->replicator, &session->subscriber);
    session->is_in_world = false;
}

static void remove_client(tum_room *room, tum_session *session) {
    assert(room->clients.items[session->client_index] == session);
    if (session->is_in_world) take_out_of_world(room, session);

    tum_session *last = room->clients.items[--room->clients.count];
    last->client_index = session->client_index;
    room->clients.items[last->client_index] = last;
}

void tum_room_leave(tum_room *room, tum_session *session) {
    assert(session->room == room);
    if (session->is_in_world) {
        tum_room_release_inputs_of(room, session);
        remove_client(room, session);
        tum_room_end_forces(room, session);
        tum_avatar *avatar = tum_find_avatar(room->instance, session->sender.player.text);
        if (avatar) schedule_expiry_if_absent(room, avatar);
        announce(room, &session->sender, false);
    } else if (room->new_node) {
        remove_client(room, session);
        atomic_fetch_sub(&room->host->lingering_sessions, 1);
        if (!room->clients.count) room->linger_until_ns = TUM_NEVER;
    }
    tum_session_set_room(session, tum_room_retain(room->host->lobby));
}

void tum_room_evict_clients(tum_room *room) {
    tum_room_drop_inputs(room);
    if (room->new_node) {
        for (uint32_t i = 0; i < room->clients.count; i++) {
            take_out_of_world(room, room->clients.items[i]);
            begin_lingering(room, room->clients.items[i]);
        }
        return;
    }

    while (room->clients.count) {
        tum_session *session = room->clients.items[0];
        remove_client(room, session);
        send_world_notice(room, session, "left");
    }
}

// ---- Suspension

// A subscriber may send nothing, and so would never learn that what it sees has stopped.
static void tell_of_suspension(tum_room *room) {
    for (uint32_t i = 0; i < room->clients.count; i++) {
        tum_session *session = room->clients.items[i];
        if (tum_is_subscribed(&session->subscriber)) send_world_notice(room, session, "suspended");
    }
    room->has_told_of_suspension = true;
}

// No player can come back to a suspended world, so its avatars' time starts again when it resumes.
uint64_t tum_room_watch_suspension(tum_room *room, uint64_t now_ns) {
    if (tum_room_availability(room) != TUM_WORLD_SUSPENDED) {
        if (room->suspended_ns && room->instance) tum_room_schedule_avatar_expiries(room);
        room->suspended_ns = 0;
        room->has_told_of_suspension = false;
        return TUM_NEVER;
    }

    if (!room->suspended_ns) room->suspended_ns = now_ns;
    if (!room->has_told_of_suspension && now_ns >= room->suspended_ns + SUSPENSION_NS) tell_of_suspension(room);
    room->next_avatar_expiry_ns = TUM_NEVER;
    return now_ns + SUSPENSION_NS;
}
