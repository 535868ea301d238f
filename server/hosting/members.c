#include "server/hosting/members.h"

#include "server/commands/avatar.h"
#include "server/commands/methods.h"

static msgpack_object text_object(const char *text) {
    return (msgpack_object){.type = MSGPACK_OBJECT_STR, .via.str = {(uint32_t)strlen(text), text}};
}

// The server's own changes go through the table like any other, so that a journal sees them.
static bool command(tum_room *room, const tum_method *method, msgpack_object value, uint64_t *commit,
                    tum_fault *fault) {
    msgpack_object_kv entry = {text_object(method->params->fields[0].name), value};
    tum_writer unread = {0};
    tum_call call = {.method = method,
                     .params = &(msgpack_object){.type = MSGPACK_OBJECT_MAP, .via.map = {1, &entry}},
                     .sender = &tum_operator,
                     .config = &room->host->instances,
                     .instance = room->instance,
                     .fault = fault,
                     .reply = &unread};
    bool applied = tum_execute(&call);
    tum_writer_free(&unread);
    tum_room_notice_changes(room);
    if (commit) *commit = call.commit;
    return applied;
}

void tum_drop_pushes(tum_room *room, const tum_session *session) {
    msgpack_object sender = {.type = MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = session->sender.id};
    if (room->instance && session->has_lasting_pushes)
        command(room, &tum_sender_drop_method, sender, NULL, &(tum_fault){0});
}

bool tum_spawn_avatar(tum_room *room, const char *player, uint64_t *commit, tum_fault *fault) {
    if (!room->instance->settings.avatar || tum_avatar_body(room->instance, player)) return true;
    return command(room, &tum_avatar_spawn_method, text_object(player), commit, fault);
}

static void start_clock_if_absent(tum_room *room, tum_avatar *avatar) {
    for (uint32_t i = 0; i < room->members.count; i++)
        if (!strcmp(room->members.items[i]->sender.player.text, avatar->player)) return;
    avatar->expires_ns = tum_now_ns() + room->host->options.limits.avatar_seconds * TUM_SECOND;
    if (avatar->expires_ns < room->next_expiry_ns) room->next_expiry_ns = avatar->expires_ns;
}

void tum_review_avatars(tum_room *room) {
    for (uint32_t i = 0; i < room->instance->avatars.count; i++)
        start_clock_if_absent(room, &room->instance->avatars.items[i]);
}

void tum_expire_avatars(tum_room *room, uint64_t now_ns) {
    room->next_expiry_ns = TUM_NEVER;
    // From the end, since a removal fills its place with the last.
    for (uint32_t i = room->instance->avatars.count; i-- > 0;) {
        tum_avatar *avatar = &room->instance->avatars.items[i];
        if (!avatar->expires_ns) continue;
        if (avatar->expires_ns <= now_ns) {
            if (command(room, &tum_avatar_remove_method, text_object(TUM_NAME(tum_text_of(avatar->player))), NULL,
                        &(tum_fault){0}))
                continue;
            avatar->expires_ns = now_ns + TUM_SECOND; // the journal refused it for now
        }
        if (avatar->expires_ns < room->next_expiry_ns) room->next_expiry_ns = avatar->expires_ns;
    }
}

static void announce(tum_room *room, const tum_sender *sender, bool joined) {
    atomic_store(&room->gauges.clients, room->members.count);
    tum_replicator_announce(room->replicator, joined, sender->id, sender->player.text, tum_role_names[sender->role],
                            tum_avatar_body(room->instance, sender->player.text));
}

static void tell_of_eviction(const tum_room *room, tum_session *session) {
    tum_writer notice = {0};
    tum_put_notification(&notice, "left");
    tum_put_string(tum_key(tum_begin_map(&notice), "world"), room->name.text);
    tum_session_reply(session, &notice, 0);
    tum_writer_free(&notice);
}

void tum_arrive(tum_room *room, tum_session *session) {
    const tum_sender *sender = &session->sender;
    if (!room->instance) {
        tell_of_eviction(room, session);
        return;
    }
    tum_session_set_home(session, tum_room_retain(room));
    session->is_member = true;
    session->member_index = room->members.count;
    array_push(&room->members, session);
    session->subscriber.player = sender->player.text;
    session->subscriber.admin = sender->role == TUM_ROLE_ADMIN;
    session->subscriber.confined = sender->role == TUM_ROLE_PLAYER;
    tum_avatar *avatar = tum_find_avatar(room->instance, sender->player.text);
    if (avatar) avatar->expires_ns = 0;
    announce(room, sender, true);
}

static void unlist(tum_room *room, tum_session *session) {
    tum_subscriber_leave(room->replicator, &session->subscriber);
    tum_session *last = room->members.items[--room->members.count];
    last->member_index = session->member_index;
    room->members.items[last->member_index] = last;
    session->is_member = false;
}

void tum_depart(tum_room *room, tum_session *session) {
    if (session->is_member) {
        unlist(room, session);
        tum_drop_pushes(room, session);
        tum_avatar *avatar = tum_find_avatar(room->instance, session->sender.player.text);
        if (avatar) start_clock_if_absent(room, avatar);
        announce(room, &session->sender, false);
    }
    tum_session_set_home(session, tum_room_retain(room->host->lobby));
}

void tum_evict_members(tum_room *room) {
    while (room->members.count) {
        tum_session *session = room->members.items[0];
        unlist(room, session);
        tell_of_eviction(room, session);
    }
}
