// Starting a connection: dialling, `hello` and `world.join`.
#include <stdio.h>

#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "clients/c/support.h"

void tum_client_set_origin(tum_client *client, const char *address, const char *token, SSL_CTX *trust) {
    snprintf(client->nodes.first.text, sizeof client->nodes.first.text, "%s", address);
    tum_session_set_text(&client->session.token, tum_data_of_text(token));
    client->trust = tum_tls_share_trust(trust);
}

static void finish_handshake(tum_client *client, const tum_client_error *error, bool is_hello) {
    if (client->lost) return;
    if (client->follow && error) {
        tum_follow_join_refused(client, error, is_hello);
    } else if (client->follow) {
        tum_follow_joined(client, client->avatar_before_join);
    } else if (error) {
        tum_client_disconnect(client, error);
    } else {
        client->ready = true;
        tum_client_send_deferred(client);
    }
}

static void on_joined(void *user, const tum_data *result, const tum_client_error *error) {
    (void)result;
    finish_handshake(user, error, false);
}

static void send_join(tum_client *client) {
    const tum_command *asked = client->follow ? client->follow->join : NULL;
    client->avatar_before_join = client->avatar;
    if (!asked) {
        tum_client_request_own(client, on_joined, "world.join", "{name: %s, avatar: %p}", client->session.world,
                               TUM_BOOL(client->session.wants_avatar));
        return;
    }
    tum_command join = {.method = asked->method,
                        .params = asked->params,
                        .params_size = asked->params_size,
                        .reply = on_joined,
                        .user = client};
    tum_client_write(client, &join, true);
}

// On a cluster even the default world must be joined, since that is how a client finds its node.
static bool needs_join(const tum_client *client) {
    const tum_session *session = &client->session;
    if (client->follow) return client->follow->join || !session->is_in_no_world;
    return session->world || session->wants_avatar;
}

// Not by tum_client_send, which would use up a `seq`.
static void ask_for_heartbeat(tum_client *client) {
    tum_put_notification(&client->channel.out, "ping");
    tum_put_bool(tum_key(tum_begin_map(&client->channel.out), "heartbeat"), true);
}

static void on_welcome(void *user, const tum_data *result, const tum_client_error *error) {
    tum_client *client = user;
    if (error) {
        finish_handshake(client, error, true);
        return;
    }

    // The user may hold the first for as long as the client lasts.
    if (!client->welcome) client->welcome = tum_data_copy(result);
    const char *role = tum_data_text(tum_data_get(result, "role"));
    client->session.is_admin = role && !strcmp(role, "admin");
    client->is_greeted = true;
    const tum_data *ticket = tum_data_get(result, "ticket");
    if (ticket) tum_session_set_text(&client->session.ticket, *ticket);
    client->has_heartbeat = tum_data_bool(tum_data_get(result, "heartbeat"));
    if (client->has_heartbeat) ask_for_heartbeat(client);

    const tum_data *nodes = tum_data_get(result, "nodes");
    if (nodes && tum_follow_start(client)) tum_nodes_learn(&client->nodes, client->session.token, nodes);
    if (client->lost || tum_client_oldest_pending(client)) return; // the join was sent with the hello
    if (needs_join(client))
        send_join(client);
    else
        finish_handshake(client, NULL, false);
}

bool tum_client_dial(tum_client *client, const char *address, tum_client_error *error) {
    if (!tum_channel_open(&client->channel, address, client->trust, error)) return false;
    const tum_session *session = &client->session;
    if (session->ticket && tum_may_carry_token(client->nodes.first.text, address))
        tum_client_request_own(client, on_welcome, "hello", "{protocol: %d, token: %s, ticket: %s}",
                               TUM_PROTOCOL_VERSION, session->token, session->ticket);
    else
        tum_client_request_own(client, on_welcome, "hello", "{protocol: %d, token: %s}", TUM_PROTOCOL_VERSION,
                               session->token);
    if (needs_join(client)) send_join(client);
    return true;
}
