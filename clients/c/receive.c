// What the server sends: responses, snapshots and other notifications.
#include <math.h>

#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "clients/c/support.h"

// Room for a snapshot of the largest world. Memory is taken only for bytes that have come.
static const tum_message_limits reply_limits = {.max_bytes = 2u << 30, .max_values = 128u << 20, .from_server = true};

static bool protocol_error(tum_client *client, const char *part, const char *cause) {
    tum_client_error error;
    tum_client_fail(&error, "protocol", "a bad %s came from %s: %s", part, client->channel.address, cause);
    return tum_client_disconnect(client, &error);
}

tum_client_error tum_client_error_of(const tum_data *fault) {
    const char *code = tum_data_text(tum_data_get(fault, "code"));
    const char *message = tum_data_text(tum_data_get(fault, "message"));
    tum_client_error error;
    tum_client_fail(&error, code ? code : "protocol", "%s", message ? message : "the server gave no reason");
    return error;
}

static tum_pending_request pop_pending(tum_client *client) {
    assert(client->answered < client->requested);
    tum_pending_request oldest = *tum_client_oldest_pending(client);
    client->answered++;
    return oldest;
}

void tum_client_close_connection(tum_client *client, const tum_client_error *error) {
    tum_channel_close(&client->channel);
    client->ready = false;
    client->is_greeted = false;
    client->answered_seq = client->written_seq;

    bool was_in_handler = client->in_handler;
    client->in_handler = true;
    while (client->answered < client->requested) {
        tum_pending_request request = pop_pending(client);
        if (request.reply) request.reply(request.user, NULL, error);
    }
    client->in_handler = was_in_handler;
    if (client->lost) return;

    client->scanner = (tum_scanner){0};
    client->channel.in.size = 0;
    client->channel.write_errno = 0;
    client->close_reason.code[0] = 0;
    client->snapshot_number = 0;
    client->acknowledged = 0;
    client->resets_due = 0;
    client->silent_s = 0;
    client->mirror.is_complete = false;
}

bool tum_client_disconnect(tum_client *client, const tum_client_error *error) {
    if (client->lost) return false;
    client->error = *error;
    client->lost = true;

    bool was_in_handler = client->in_handler;
    client->in_handler = true;
    tum_client_close_connection(client, &client->error);
    if (client->follow) tum_follow_stop(client, &client->error);
    // A client that serves another is the only one who can tell it that its notifications were not sent.
    while (client->serves_another && client->deferred.first)
        tum_client_refuse(client, tum_commands_pop(&client->deferred), &client->error);
    tum_commands_fail(&client->deferred, &client->error);
    client->in_handler = was_in_handler;
    return false;
}

static void note_join(tum_client *client, const tum_data *result) {
    double tick_rate = tum_data_number(tum_data_get(tum_data_get(result, "settings"), "tick_rate"));
    if (tick_rate > 0 && isfinite(tick_rate)) client->clock.nominal_rate = tick_rate;
    client->has_joined = true;
    client->avatar = (uint32_t)tum_data_integer(tum_data_get(result, "avatar"));
}

static bool is_moved(const tum_data *fault) { return tum_is_elsewhere(fault) && tum_data_get(fault, "address"); }

static void handle_response(tum_client *client, uint64_t id, const tum_data *fault, const tum_data *result) {
    if (client->answered == client->requested || id != (uint32_t)(client->answered + 1)) {
        protocol_error(client, "response", "it answers no request that is due");
        return;
    }

    tum_pending_request request = pop_pending(client);
    client->answered_seq = request.seq;
    if (is_moved(fault)) tum_follow_start(client);
    if (!client->lost && tum_follow_take_response(client, client->answered, fault, result)) return;
    if (fault->type != TUM_DATA_NIL) {
        if (request.subscribes && client->resets_due) client->resets_due--;
        tum_client_error error = tum_client_error_of(fault);
        if (request.reply) request.reply(request.user, NULL, &error);
        return;
    }

    if (request.joins) note_join(client, result);
    // The old view is now out of date, unless the new one has already begun with a `reset`. It can, because snapshots
    // overtake a response that is waiting for the journal to reach the disk.
    if (request.ends_view && request.resets == client->resets) {
        client->mirror.is_complete = false;
        if (client->extension) client->extension->end_view(client);
    }
    if (request.reply) request.reply(request.user, result, NULL);
}

static void note_new_avatar(tum_client *client, const tum_data *event) {
    const char *type = tum_data_text(tum_data_get(event, "type"));
    if (!type || strcmp(type, "avatar_spawn") != 0) return;
    uint32_t avatar = (uint32_t)tum_data_integer(tum_data_get(event, "avatar"));
    if (client->avatar) tum_session_replace_avatar(&client->session, &client->deferred, client->avatar, avatar);
    client->avatar = avatar;
}

static void handle_snapshot(tum_client *client, const tum_data *snapshot, const uint8_t *undecoded) {
    uint64_t number = (uint64_t)tum_data_integer(tum_data_get(snapshot, "number"));
    // Each is a change from the one before, so a gap would leave the mirror wrong for good.
    const char *problem = "its number is not the next";
    if (number == client->snapshot_number + 1) problem = tum_mirror_apply(&client->mirror, snapshot);
    if (problem) {
        protocol_error(client, "snapshot", problem);
        return;
    }

    client->snapshot_number = number;
    if (tum_data_bool(tum_data_get(snapshot, "reset"))) {
        if (client->resets_due)
            client->resets_due--;
        else
            tum_session_drop_held_inputs(&client->session);
        client->resets++;
        tum_clock_restart(&client->clock);
    }
    tum_clock_add_sample(&client->clock, tum_client_now_s(), (double)client->mirror.tick);
    if (client->extension) client->extension->take_snapshot(client, undecoded);

    const tum_data *events = tum_data_get(snapshot, "events");
    for (size_t i = 0; i < tum_data_count(events); i++) note_new_avatar(client, &events->items[i]);

    const tum_client_options *handlers = &client->options;
    if (handlers->on_snapshot) handlers->on_snapshot(handlers->user, snapshot);
    for (size_t i = 0; handlers->on_event && i < tum_data_count(events); i++)
        handlers->on_event(handlers->user, &events->items[i]);
}

void tum_client_refuse(tum_client *client, tum_command *command, const tum_client_error *error) {
    bool was_in_handler = client->in_handler;
    client->in_handler = true;
    if (command->seq)
        tum_client_report_refusal(client, error, command->method, command->seq);
    else if (command->reply)
        command->reply(command->user, NULL, error);
    client->in_handler = was_in_handler;
    free(command);
}

static void handle_refusal(tum_client *client, const char *method, const tum_data *params) {
    tum_client_error error = tum_client_error_of(params);
    uint64_t seq = (uint64_t)tum_data_integer(tum_data_get(params, "seq"));
    if (tum_follow_take_refusal(client, seq, params)) return;
    tum_client_report_refusal(client, &error, method, seq);
}

static void handle_notice(tum_client *client, const char *method, const tum_data *params) {
    if (!strcmp(method, "heartbeat")) return;
    bool is_error = !strcmp(method, "error");
    const char *refused = is_error ? tum_data_text(tum_data_get(params, "method")) : NULL;
    if (refused) {
        handle_refusal(client, refused, params);
        return;
    }

    // An error that names no method is about the connection, which is about to close.
    if (is_error || !strcmp(method, "closing")) client->close_reason = tum_client_error_of(params);
    if (!strcmp(method, "left")) {
        tum_mirror_clear(&client->mirror);
        if (client->extension) client->extension->end_view(client);
        client->subscribed = false;
        client->avatar = 0;
        client->has_joined = false;
        tum_session_leave_world(&client->session);
    }
    bool is_elsewhere = !strcmp(method, "moved") || !strcmp(method, "suspended");
    if (is_elsewhere && tum_follow_start(client)) tum_follow_leave(client, params);
    if (client->options.on_notice) client->options.on_notice(client->options.user, method, params);

    bool is_kick = !strcmp(method, "closing") && !strcmp(client->close_reason.code, "forbidden");
    if (is_kick) tum_client_disconnect(client, &client->close_reason);
}

void tum_client_announce_left(tum_client *client) {
    const char *world = client->session.world ? client->session.world : "main";
    const tum_data pair[] = {tum_data_of_text("world"), tum_data_of_text(world)};
    handle_notice(client, "left", &(tum_data){.type = TUM_DATA_MAP, .count = 1, .items = pair});
}

static void handle_message(tum_client *client, const uint8_t *message) {
    const tum_envelope *envelope = &client->scanner.envelope;
    tum_text method = {(const char *)message + envelope->method_at, envelope->method_size};
    bool is_snapshot = envelope->kind == TUM_NOTIFICATION && tum_text_is(method, "snapshot");

    tum_data params;
    const uint8_t *first = tum_data_read_head(message + envelope->payload_at, &params);
    if (is_snapshot && client->on_raw_snapshot && params.count) {
        client->on_raw_snapshot(client->options.user, first);
        return;
    }

    // The scanner has checked the envelope, so `parts` has the items that its kind calls for.
    const tum_data *parts = tum_data_decode(message, &client->scanner, &client->decoded)->items;
    if (envelope->kind == TUM_RESPONSE)
        handle_response(client, envelope->id, &parts[2], &parts[3]);
    else if (is_snapshot)
        handle_snapshot(client, tum_data_at(&parts[2], 0), first);
    else
        handle_notice(client, parts[1].text, tum_data_at(&parts[2], 0));
}

bool tum_client_process_input(tum_client *client) {
    assert(!client->in_handler);
    tum_writer *in = &client->channel.in;
    size_t used = 0;
    client->in_handler = true;
    while (!client->lost && used < in->size) {
        tum_fault fault;
        tum_scan_status status = tum_scan(&client->scanner, in->data + used, in->size - used, reply_limits, &fault);
        if (status == TUM_SCAN_REFUSED) protocol_error(client, "message", fault.message);
        if (status != TUM_SCAN_DONE) break;
        handle_message(client, in->data + used);
        tum_client_send_deferred(client);
        used += client->scanner.size;
        client->scanner = (tum_scanner){0};
    }
    client->in_handler = false;

    assert(used <= in->size);
    if (used) memmove(in->data, in->data + used, in->size - used);
    in->size -= used;
    return !client->lost;
}
