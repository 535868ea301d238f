// An admin's commands for worlds that it has not joined. On a cluster those may be on any node, so each such world gets
// a client of its own, which follows it.
#include <sys/epoll.h>

#include "clients/c/internal.h"
#include "clients/c/support.h"

enum { MAX_OTHER_WORLDS = 256, EVENTS_PER_POLL = 64 };

static void pass_refusal(void *user, const tum_client_error *error, const char *method, uint64_t seq) {
    tum_client_report_refusal(user, error, method, seq);
}

static bool is_usable(const tum_client *other) { return !other->lost && !other->session.is_in_no_world; }
static bool is_idle(const tum_client *other) { return !other->deferred.first && !other->sent.first; }

// Takes the world's client out of the list, if there is one.
static tum_client *unlink_client(tum_follow *follow, tum_text world) {
    for (tum_client **link = &follow->others; *link; link = &(*link)->next_other) {
        tum_client *other = *link;
        if (!is_usable(other) || !tum_text_is(world, other->session.world)) continue;
        *link = other->next_other;
        return other;
    }
    return NULL;
}

static tum_client *open_client(tum_client *client, tum_data world, tum_client_error *error) {
    tum_client *other = tum_client_new(&(tum_client_options){.user = client, .on_refusal = pass_refusal});
    tum_client_set_origin(other, client->nodes.first.text, client->session.token, client->trust);
    tum_session_set_text(&other->session.world, world);
    tum_nodes_learn(&other->nodes, client->session.token, tum_data_get(client->welcome, "nodes"));
    other->serves_another = true;
    other->silence_timeout_s = client->silence_timeout_s;
    if (!tum_client_dial(other, client->channel.address, &other->error) || !tum_follow_start(other)) {
        *error = other->error;
        tum_client_free(other);
        return NULL;
    }
    epoll_ctl(client->follow->epoll, EPOLL_CTL_ADD, other->follow->epoll,
              &(struct epoll_event){.events = EPOLLIN, .data.ptr = other});
    return other;
}

bool tum_other_worlds_take(tum_client *client, tum_command *command) {
    const tum_session *session = &client->session;
    if (!session->is_admin || client->has_one_world) return false;
    tum_data world = tum_command_world(command);
    if (world.type != TUM_DATA_TEXT || tum_is_cluster_method(command->method)) return false;
    if (tum_command_is(command, "world.join") || tum_command_is(command, "subscribe")) return false;
    tum_text name = {world.text, world.count};
    if (!session->is_in_no_world && tum_text_is(name, session->world ? session->world : "main")) return false;

    tum_client_error error;
    tum_client *other = unlink_client(client->follow, name);
    if (!other) other = open_client(client, world, &error);
    if (!other) {
        tum_follow_refuse_later(client, command, &error);
        return true;
    }

    other->next_other = client->follow->others;
    client->follow->others = other;
    if (command->seq) other->seq = command->seq;
    tum_client_queue(other, command);
    return true;
}

// Frees the clients that have ended, and those that were used longest ago if there are too many.
static void prune(tum_follow *follow) {
    size_t count = 0;
    for (tum_client **link = &follow->others; *link;) {
        tum_client *other = *link;
        if (other->lost || (is_idle(other) && (!is_usable(other) || count >= MAX_OTHER_WORLDS))) {
            *link = other->next_other;
            tum_client_free(other);
        } else {
            count++;
            link = &other->next_other;
        }
    }
}

void tum_other_worlds_poll(tum_client *client) {
    tum_follow *follow = client->follow;
    if (!follow->others) return;
    client->in_handler = true;
    struct epoll_event events[EVENTS_PER_POLL];
    int count = epoll_wait(follow->epoll, events, EVENTS_PER_POLL, 0);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr) tum_client_poll(events[i].data.ptr, 0);

    // Each must also get to notice a node that has gone silent. A handler may reorder the list, which at worst puts
    // that off for some of them.
    if (tum_client_now_s() - follow->others_polled_s >= 0.5) {
        follow->others_polled_s = tum_client_now_s();
        for (tum_client *other = follow->others; other; other = other->next_other) tum_client_poll(other, 0);
    }
    prune(follow);
    client->in_handler = false;
}

void tum_other_worlds_close(tum_client *client, bool waits) {
    bool was_in_handler = client->in_handler;
    client->in_handler = true;
    for (tum_client *other; (other = client->follow->others);) {
        client->follow->others = other->next_other;
        if (waits)
            tum_client_close(other);
        else
            tum_client_free(other);
    }
    client->in_handler = was_in_handler;
}
