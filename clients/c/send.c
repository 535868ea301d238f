// What the client sends: calls, requests, notifications, and its own acknowledgements and pings.
#include <inttypes.h>
#include <math.h>

#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "clients/c/params.h"
#include "clients/c/support.h"

enum { MAX_BACKLOG_BYTES = 16 << 20, MAX_PENDING = 1 << 20 };
enum { MAX_UNCONFIRMED = 256 };          // notifications kept on a cluster, before a ping is sent to be rid of them
static const double recent_poll_s = 0.1; // well within the time that a node stays open after `moved`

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
    if (client->channel.write_errno && !client->follow)
        return tum_client_fail(&client->error, "connection", "can't write to %s: %s", client->channel.address,
                               strerror(client->channel.write_errno));
    if (tum_channel_backlog(&client->channel) + client->deferred.bytes > MAX_BACKLOG_BYTES ||
        client->requested - client->answered + client->deferred.count >= MAX_PENDING)
        return tum_client_fail(&client->error, "limit",
                               "%d MiB of commands or %d requests are waiting; poll before sending more",
                               MAX_BACKLOG_BYTES >> 20, MAX_PENDING);
    return true;
}

void tum_client_write(tum_client *client, const tum_command *command, bool is_own) {
    tum_writer *out = &client->channel.out;
    if (command->seq)
        tum_put_notification(out, command->method);
    else
        tum_put_request(out, (uint32_t)(client->requested + 1), command->method);
    tum_put_raw(out, command->params, command->params_size);

    bool subscribes = tum_command_is(command, "subscribe");
    bool unsubscribes = tum_command_is(command, "unsubscribe");
    bool joins = tum_command_is(command, "world.join");
    if (subscribes) note_subscription(client, command->params);
    if (unsubscribes) client->subscribed = false;
    client->resets_due += subscribes;
    if (command->seq) {
        client->written_seq = command->seq;
        return;
    }
    push_pending(client, (tum_pending_request){.reply = command->reply,
                                               .user = command->user,
                                               .seq = client->written_seq,
                                               .resets = client->resets,
                                               .joins = joins,
                                               .ends_view = joins || subscribes || unsubscribes,
                                               .subscribes = subscribes,
                                               .is_own = is_own});
}

// Encodes the command's params into `encoded`, which the caller frees.
static bool encode(tum_client *client, tum_command *command, tum_writer *encoded, const char *params,
                   va_list *arguments) {
    if (!tum_params_write(encoded, params, arguments, command->seq, &client->error)) return false;
    if (client->extension) client->extension->amend(client, command->method, encoded);
    command->params = encoded->data;
    command->params_size = encoded->size;
    return true;
}

void tum_client_request_own(tum_client *client, tum_client_reply *reply, const char *method, const char *params, ...) {
    tum_command command = {.method = method, .reply = reply, .user = client};
    tum_writer encoded = {0};
    va_list arguments;
    va_start(arguments, params);
    if (encode(client, &command, &encoded, params, &arguments)) tum_client_write(client, &command, true);
    va_end(arguments);
    tum_writer_free(&encoded);
}

static bool may_send(const tum_client *client) {
    const tum_follow *follow = client->follow;
    return client->ready && !(follow && (follow->awaits_join || follow->is_behind));
}

void tum_client_send_deferred(tum_client *client) {
    while (client->deferred.first && may_send(client)) tum_follow_send(client, tum_commands_pop(&client->deferred));
}

void tum_client_queue(tum_client *client, tum_command *command) {
    tum_commands_push(&client->deferred, command);
    if (!client->ready) return;

    // The world may have moved since the last poll, and a command sent to a node that has closed is lost.
    if (client->follow && tum_client_now_s() - client->checked_s > recent_poll_s)
        client->follow->is_behind = tum_channel_has_input(&client->channel);
    tum_client_send_deferred(client);
    // An error can be ignored here, since the next poll meets it again.
    tum_channel_flush(&client->channel, &(tum_client_error){0});
    if (client->follow) tum_follow_watch_socket(client);
}

static bool submit(tum_client *client, tum_command command, const char *params, va_list *arguments) {
    tum_writer encoded = {0};
    bool is_valid = has_room(client) && encode(client, &command, &encoded, params, arguments);
    tum_command *copy = is_valid ? tum_command_copy(&command) : NULL;
    tum_writer_free(&encoded);
    if (!copy) return false;
    if (command.seq) client->seq = command.seq;
    tum_client_queue(client, copy);
    return true;
}

bool tum_client_request(tum_client *client, tum_client_reply *reply, void *user, const char *method, const char *params,
                        ...) {
    va_list arguments;
    va_start(arguments, params);
    bool queued = submit(client, (tum_command){.method = method, .reply = reply, .user = user}, params, &arguments);
    va_end(arguments);
    return queued;
}

uint64_t tum_client_send(tum_client *client, const char *method, const char *params, ...) {
    va_list arguments;
    va_start(arguments, params);
    bool queued = submit(client, (tum_command){.method = method, .seq = client->seq + 1}, params, &arguments);
    va_end(arguments);
    return queued ? client->seq : 0;
}

typedef struct {
    tum_data *result;
    tum_client_error error;
    bool is_done;
    bool is_abandoned; // the call has timed out, and left this for the reply to free
} outcome;

static void keep_outcome(void *user, const tum_data *result, const tum_client_error *error) {
    outcome *call = user;
    if (call->is_abandoned) {
        free(call);
        return;
    }
    call->is_done = true;
    call->result = tum_data_copy(result);
    if (error) call->error = *error;
}

const tum_data *tum_client_call(tum_client *client, const char *method, const char *params, ...) {
    if (client->in_handler) {
        if (!client->lost)
            tum_client_fail(&client->error, "bad_request", "a handler can't call; use tum_client_request");
        return NULL;
    }

    outcome *call = tum_client_alloc(1, sizeof *call);
    va_list arguments;
    va_start(arguments, params);
    bool queued =
        submit(client, (tum_command){.method = method, .reply = keep_outcome, .user = call}, params, &arguments);
    va_end(arguments);
    if (!queued) {
        free(call);
        return NULL;
    }

    double timeout_s = client->options.timeout_s > 0 ? client->options.timeout_s : INFINITY;
    double deadline_s = tum_client_now_s() + timeout_s;
    do tum_client_poll(client, deadline_s - tum_client_now_s());
    while (!call->is_done && tum_client_now_s() < deadline_s);

    free(client->result);
    client->result = call->result;
    if (call->is_done) {
        if (!call->result) client->error = call->error;
        free(call);
    } else {
        call->is_abandoned = true;
        tum_client_fail(&client->error, "timeout", "no response to %s within %g s; it may yet be applied", method,
                        timeout_s);
    }
    return client->result;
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

void tum_client_ping(tum_client *client) { tum_client_request_own(client, NULL, "ping", NULL); }

void tum_client_send_acks_and_pings(tum_client *client) {
    if (!client->ready || tum_channel_backlog(&client->channel) > MAX_BACKLOG_BYTES) return;
    if (client->acknowledges && client->acknowledged != client->snapshot_number) {
        tum_client_request_own(client, NULL, "ack", "{number: %" PRIu64 "}", client->snapshot_number);
        client->acknowledged = client->snapshot_number;
    }

    // A ping gives the clock a sample once a second, and tests a server that has gone quiet.
    bool needs_sample = client->subscribed && client->snapshot_number && tum_client_now_s() - client->pinged_s >= 1;
    bool is_idle = client->answered == client->requested;
    bool needs_sign_of_life = is_idle && client->silent_s >= client->silence_timeout_s / TUM_SILENCE_INTERVALS;
    bool needs_confirming = is_idle && client->follow && client->sent.count >= MAX_UNCONFIRMED;
    if (!client->pinging && (needs_sample || needs_sign_of_life || needs_confirming)) {
        client->pinged_s = tum_client_now_s();
        client->pinging = true;
        tum_client_request_own(client, on_pong, "ping", NULL);
    }
}
