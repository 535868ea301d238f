// What the client sends: calls, requests, notifications, and its own acknowledgements and pings.
#include <inttypes.h>
#include <math.h>

#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "clients/c/params.h"
#include "clients/c/support.h"

enum { MAX_BACKLOG_BYTES = 16 << 20, MAX_PENDING = 1 << 20 };

static void note_subscription(tum_client *client, const uint8_t *params) {
    tum_data rate = tum_data_peek(params, "rate");
    tum_data window = tum_data_peek(params, "window");
    client->snapshot_rate = tum_data_number(&rate) > 0 ? tum_data_number(&rate) : TUM_DEFAULT_SNAPSHOT_RATE;
    // Never cleared: if the server refuses this subscription, the previous one continues and may still need acks.
    client->acknowledges |= window.type != TUM_DATA_NIL;
    client->subscribed = true;
}

static void push_pending(tum_client *client, tum_pending_request request) {
    uint64_t capacity = client->pending_capacity;
    assert(client->requested - client->answered <= capacity);
    if (client->requested - client->answered == capacity) {
        client->pending_capacity = capacity ? 2 * capacity : 8;
        client->pending = tum_client_realloc(client->pending, client->pending_capacity, sizeof request);
        // n % (2 * capacity) is n % capacity, or that plus `capacity`. So a copy in each half serves every id.
        memcpy(client->pending + capacity, client->pending, capacity * sizeof request);
    }
    client->pending[client->requested++ % client->pending_capacity] = request;
}

static bool has_room(tum_client *client) {
    if (client->lost) return false;
    if (client->channel.write_errno)
        return tum_client_fail(&client->error, "connection", "can't write to %s: %s", client->channel.address,
                               strerror(client->channel.write_errno));
    if (tum_channel_backlog(&client->channel) + client->deferred.size > MAX_BACKLOG_BYTES ||
        client->requested - client->answered >= MAX_PENDING)
        return tum_client_fail(&client->error, "limit",
                               "%d MiB of commands or %d requests are waiting; poll before sending more",
                               MAX_BACKLOG_BYTES >> 20, MAX_PENDING);
    return true;
}

static tum_client_reply on_pong;

// Queues a request, or with no `request` a notification, and writes what it can.
static bool submit(tum_client *client, const tum_pending_request *request, const char *method, const char *params,
                   va_list *arguments) {
    if (!has_room(client)) return false;

    tum_writer *out = client->ready ? &client->channel.out : &client->deferred;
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
        push_pending(client, (tum_pending_request){.reply = request->reply,
                                                   .user = request->user,
                                                   .seq = client->seq,
                                                   .resets = client->resets,
                                                   .joins = joins,
                                                   .ends_view = ends_view,
                                                   .is_own_ping = request->reply == on_pong});
    else
        client->seq++;

    // An error can be ignored here, since the next poll meets it again.
    if (client->ready) tum_channel_flush(&client->channel, &(tum_client_error){0});
    return true;
}

bool tum_client_request(tum_client *client, tum_client_reply *reply, void *user, const char *method, const char *params,
                        ...) {
    va_list arguments;
    va_start(arguments, params);
    bool queued = submit(client, &(tum_pending_request){.reply = reply, .user = user}, method, params, &arguments);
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
    bool queued =
        submit(client, &(tum_pending_request){.reply = keep_outcome, .user = &call}, method, params, &arguments);
    va_end(arguments);
    if (!queued) return NULL;

    uint64_t id = client->requested;
    double timeout_s = client->options.timeout_s > 0 ? client->options.timeout_s : INFINITY;
    double deadline_s = tum_client_now_s() + timeout_s;
    do tum_client_poll(client, deadline_s - tum_client_now_s());
    while (client->answered < id && tum_client_now_s() < deadline_s);
    if (client->answered < id) {
        // `call` is on this stack, so a late response must not write to it.
        client->pending[(id - 1) % client->pending_capacity].reply = NULL;
        tum_client_fail(&call.error, "timeout", "no response to %s within %g s; it may yet be applied", method,
                        timeout_s);
    }

    if (!call.result) client->error = call.error;
    free(client->result);
    client->result = call.result;
    return call.result;
}

static void on_pong(void *user, const tum_data *result, const tum_client_error *error) {
    tum_client *client = user;
    client->pinging = false;
    if (error) return;
    double now_s = tum_client_now_s();
    tum_clock_add_round_trip(&client->clock, now_s - client->pinged_s);
    // A paused world sends no snapshots, so this is how the clock learns that it has stopped.
    double tick = (double)tum_data_integer(tum_data_get(result, "tick"));
    if (tick == (double)client->mirror.tick) tum_clock_add_sample(&client->clock, now_s, tick);
}

void tum_client_send_acks_and_pings(tum_client *client) {
    if (client->acknowledges && client->acknowledged != client->snapshot_number &&
        tum_client_request(client, NULL, NULL, "ack", "{number: %" PRIu64 "}", client->snapshot_number))
        client->acknowledged = client->snapshot_number;

    // A ping gives the clock a sample once a second, and tests a server that has gone quiet.
    bool needs_sample = client->subscribed && client->snapshot_number && tum_client_now_s() - client->pinged_s >= 1;
    bool needs_sign_of_life = client->ready && client->answered == client->requested &&
                              client->silent_s >= client->silence_timeout_s / TUM_SILENCE_INTERVALS;
    if (!client->pinging && (needs_sample || needs_sign_of_life)) {
        client->pinged_s = tum_client_now_s();
        client->pinging = tum_client_request(client, on_pong, client, "ping", NULL);
    }
}
