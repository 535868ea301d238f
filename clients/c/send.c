// What the client sends: calls, requests, notifications, and its own acknowledgements and pings.
#include <inttypes.h>
#include <math.h>

#include "clients/c/data.h"
#include "clients/c/params.h"
#include "clients/c/session.h"
#include "clients/c/support.h"

enum { MAX_BACKLOG_BYTES = 16 << 20, MAX_AWAITED = 1 << 20 };

static void note_subscription(tum_client *client, const uint8_t *params) {
    tum_data rate = tum_data_peek(params, "rate"), window = tum_data_peek(params, "window");
    client->snapshot_rate = tum_data_number(&rate) > 0 ? tum_data_number(&rate) : TUM_DEFAULT_SNAPSHOT_RATE;
    // It stays set: if this one is refused, the one before goes on.
    client->acknowledges |= window.type != TUM_DATA_NIL;
    client->subscribed = true;
}

static void await_response(tum_client *client, tum_awaited request) {
    uint64_t old = client->awaited_capacity;
    if (client->requested - client->answered == old) {
        client->awaited_capacity = old ? 2 * old : 8;
        client->awaited = tum_client_realloc(client->awaited, client->awaited_capacity, sizeof request);
        // Doubling the ring keeps every entry at its id's index.
        memcpy(client->awaited + old, client->awaited, old * sizeof request);
    }
    client->awaited[client->requested++ % client->awaited_capacity] = request;
}

static bool has_room(tum_client *client) {
    if (client->lost) return false;
    if (client->link.write_errno)
        return tum_client_fail(&client->error, "connection", "can't write to %s: %s", client->link.address,
                               strerror(client->link.write_errno));
    if (tum_link_backlog(&client->link) + client->held.size > MAX_BACKLOG_BYTES ||
        client->requested - client->answered >= MAX_AWAITED)
        return tum_client_fail(&client->error, "limit",
                               "%d MiB of commands or %d requests are waiting; poll before sending more",
                               MAX_BACKLOG_BYTES >> 20, MAX_AWAITED);
    return true;
}

static tum_client_reply take_pong;

// Queues a request, or with no `request` a notification, and writes what it can.
static bool submit(tum_client *client, const tum_awaited *request, const char *method, const char *params,
                   va_list *arguments) {
    if (!has_room(client)) return false;
    tum_writer *out = client->ready ? &client->link.out : &client->held;
    size_t start = out->size;
    if (request)
        tum_put_request(out, (uint32_t)(client->requested + 1), method);
    else
        tum_put_notification(out, method);
    size_t params_at = out->size;
    if (!tum_params_write(out, params, arguments, request ? 0 : client->seq + 1, &client->error)) {
        out->size = start;
        return false;
    }
    if (!strcmp(method, "subscribe")) note_subscription(client, out->data + params_at);
    if (!strcmp(method, "unsubscribe")) client->subscribed = false;
    bool joins = !strcmp(method, "world.join");
    bool ends_view = joins || !strcmp(method, "subscribe") || !strcmp(method, "unsubscribe");
    if (request)
        await_response(client, (tum_awaited){.reply = request->reply,
                                             .user = request->user,
                                             .seq = client->seq,
                                             .resets = client->resets,
                                             .joins = joins,
                                             .ends_view = ends_view,
                                             .is_own_ping = request->reply == take_pong});
    else
        client->seq++;
    // Any fault recurs at the next poll.
    if (client->ready) tum_link_flush(&client->link, &(tum_client_error){0});
    return true;
}

bool tum_client_request(tum_client *client, tum_client_reply *reply, void *user, const char *method, const char *params,
                        ...) {
    va_list arguments;
    va_start(arguments, params);
    bool queued = submit(client, &(tum_awaited){.reply = reply, .user = user}, method, params, &arguments);
    va_end(arguments);
    return queued;
}

uint64_t tum_client_send(tum_client *client, const char *method, const char *params, ...) {
    va_list arguments;
    va_start(arguments, params);
    bool queued = submit(client, NULL, method, params, &arguments);
    va_end(arguments);
    return queued ? client->seq : 0;
}

typedef struct {
    tum_data *result;
    tum_client_error error;
} outcome;

static void keep_outcome(void *user, const tum_data *result, const tum_client_error *error) {
    outcome *call = user;
    call->result = tum_data_copy(result);
    if (error) call->error = *error;
}

const tum_data *tum_client_call(tum_client *client, const char *method, const char *params, ...) {
    if (client->in_handler) {
        if (!client->lost)
            tum_client_fail(&client->error, "bad_request", "a handler can't call; use tum_client_request");
        return NULL;
    }
    outcome call = {0};
    va_list arguments;
    va_start(arguments, params);
    bool queued = submit(client, &(tum_awaited){.reply = keep_outcome, .user = &call}, method, params, &arguments);
    va_end(arguments);
    if (!queued) return NULL;
    uint64_t id = client->requested;
    double timeout_s = client->options.timeout_s > 0 ? client->options.timeout_s : INFINITY;
    double deadline_s = tum_client_now_s() + timeout_s;
    do tum_client_poll(client, deadline_s - tum_client_now_s());
    while (client->answered < id && tum_client_now_s() < deadline_s);
    if (client->answered < id) {
        client->awaited[(id - 1) % client->awaited_capacity].reply = NULL;
        tum_client_fail(&call.error, "timeout", "no response to %s within %g s; it may yet be applied", method,
                        timeout_s);
    }
    if (!call.result) client->error = call.error;
    free(client->result);
    client->result = call.result;
    return call.result;
}

static void take_pong(void *user, const tum_data *result, const tum_client_error *error) {
    tum_client *client = user;
    client->pinging = false;
    if (error) return;
    double now_s = tum_client_now_s();
    tum_clock_add_trip(&client->clock, now_s - client->pinged_s);
    // A paused world sends no snapshots, so this is how the clock learns that it has stopped.
    double tick = (double)tum_data_integer(tum_data_get(result, "tick"));
    if (tick == (double)client->mirror.tick) tum_clock_hear(&client->clock, now_s, tick);
}

void tum_session_keep_up(tum_client *client) {
    if (client->acknowledges && client->acknowledged != client->number &&
        tum_client_request(client, NULL, NULL, "ack", "{number: %" PRIu64 "}", client->number))
        client->acknowledged = client->number;
    bool needs_sample = client->subscribed && client->number && tum_client_now_s() - client->pinged_s >= 1;
    bool needs_sign_of_life = client->ready && client->answered == client->requested &&
                              client->silent_s >= client->silence_timeout_s / TUM_SILENCE_PARTS;
    if (!client->pinging && (needs_sample || needs_sign_of_life)) {
        client->pinged_s = tum_client_now_s();
        client->pinging = tum_client_request(client, take_pong, client, "ping", NULL);
    }
}
