#include "server/net/connection.h"

enum {
    HOUSEKEEPING_MS = 500,
    LINGER_MS = 2000,
    MAX_LINGERING_REFUSALS = 64,
    SHUTDOWN_MS = 1000,
    LARGE_OUTPUT_BYTES = 64 << 10, // past which a heartbeat announces it
};

struct tum_connection {
    tum_network *network;
    uint32_t index;
    const tum_transport *transport;
    void *link;
    tum_session *session; // NULL if it was refused
    tum_peer peer;
    tum_fault *input_fault; // why its input stopped, if that was wrong

    tum_writer partial; // bytes that are not yet with the session
    tum_scanner scanner;
    tum_role role;
    uint64_t greetings;   // `hello`s sent on
    uint64_t deadline_ms; // to speak, or to go; 0 for none
    tum_writer output;
    size_t heartbeat_size;       // at the start of `output`; the session doesn't count it as unsent
    bool has_received, has_sent; // since the last housekeeping

    bool awaits_greeting; // a `hello` may change the limits, so what follows it waits
    bool is_full, is_reading, is_sending, has_spoken;
    bool peer_has_hung_up;  // so what is left to read is bounded
    bool input_has_stopped; // though commands may still wait behind a `hello`
    bool peer_has_ended, input_is_over, is_finished, is_closing;
};

static void close_now(tum_connection *connection) {
    if (connection->is_closing) return;
    connection->is_closing = true;
    connection->transport->close(connection->link);
}

static void update_reading(tum_connection *connection) {
    bool has_room = !connection->awaits_greeting && (!connection->is_full || connection->peer_has_hung_up);
    bool wanted = !connection->peer_has_ended && (connection->input_is_over || has_room);
    if (wanted == connection->is_reading || connection->is_closing) return;
    connection->is_reading = wanted;
    connection->transport->set_reading(connection->link, wanted);
}

static void end_input(tum_connection *connection, const tum_fault *fault) {
    if (connection->input_is_over) return;
    connection->input_is_over = true;
    tum_session_end(connection->session, fault);
}

// ---- Input

// Returns how many bytes are whole messages.
static size_t scan_messages(tum_connection *connection, const uint8_t *data, size_t size, bool *expects_reply,
                            tum_fault *fault) {
    tum_scanner *scanner = &connection->scanner;
    size_t whole = 0;
    while (whole < size && !connection->awaits_greeting &&
           tum_scan(scanner, data + whole, size - whole, tum_limits_of_role(connection->role), fault) ==
               TUM_SCAN_DONE) {
        tum_text method = {(const char *)data + whole + scanner->envelope.method_at, scanner->envelope.method_size};
        connection->awaits_greeting = tum_text_is(method, "hello");
        connection->greetings += connection->awaits_greeting;
        *expects_reply |= scanner->envelope.kind == TUM_REQUEST || connection->awaits_greeting;
        whole += scanner->size;
        *scanner = (tum_scanner){0};
    }
    return whole;
}

// `data` is either new, with nothing partial before it, or all of `partial`.
static void take_input(tum_connection *connection, const uint8_t *data, size_t size) {
    bool expects_reply = false, is_partial = data == connection->partial.data;
    tum_fault fault;
    fault.code = TUM_CODE_OK;
    size_t whole = scan_messages(connection, data, size, &expects_reply, &fault);
    if (whole) {
        // A message may be 256 MiB, so its buffer is handed over and only what follows it is copied.
        tum_writer gathered = is_partial ? connection->partial : (tum_writer){0};
        if (is_partial) connection->partial = (tum_writer){0};
        tum_put_raw(&connection->partial, data + whole, size - whole);
        gathered.size = whole;
        connection->is_full =
            !tum_session_feed(connection->session, data, whole, is_partial ? &gathered : NULL, expects_reply);
        connection->has_spoken = true;
        free(gathered.data);
    } else if (!is_partial) {
        tum_put_raw(&connection->partial, data, size);
    }
    if (!fault.code) return;
    tum_writer_free(&connection->partial);
    end_input(connection, &fault);
}

void tum_connection_received(tum_connection *connection, const uint8_t *data, size_t size) {
    connection->network->received_bytes += size;
    connection->has_received = true;
    if (connection->input_is_over || !size) return;
    tum_fault fault;
    if (connection->partial.size &&
        !tum_host_grow_input(connection->network->host, &connection->partial, size, &fault)) {
        tum_writer_free(&connection->partial);
        end_input(connection, &fault);
    } else if (connection->partial.size) {
        tum_put_raw(&connection->partial, data, size);
        take_input(connection, connection->partial.data, connection->partial.size);
    } else {
        take_input(connection, data, size);
    }
    update_reading(connection);
}

bool tum_connection_is_mid_message(const tum_connection *connection) {
    return connection->partial.size && !connection->awaits_greeting;
}

void tum_connection_stop_input(tum_connection *connection, const tum_fault *fault) {
    if (connection->input_has_stopped) return;
    connection->input_has_stopped = true;
    if (fault) connection->input_fault = tum_copy(fault, sizeof *fault);
    if (!connection->awaits_greeting) end_input(connection, fault);
    update_reading(connection);
}

void tum_connection_ended(tum_connection *connection) {
    connection->peer_has_ended = true;
    tum_connection_stop_input(connection, NULL);
    update_reading(connection);
    if (connection->is_finished) close_now(connection);
}

// ---- Output

static void finish(tum_connection *connection) {
    if (connection->is_finished) return;
    connection->is_finished = true;
    connection->deadline_ms = uv_now(connection->network->loop) + LINGER_MS;
    connection->transport->finish(connection->link);
    if (connection->peer_has_ended || connection->network->is_stopping) close_now(connection);
}

static void count_sent(tum_connection *connection) {
    connection->network->sent_bytes += connection->output.size;
    if (connection->session)
        tum_session_sent(connection->session, connection->output.size - connection->heartbeat_size);
    connection->heartbeat_size = 0;
    connection->has_sent = true;
    tum_recycle(&connection->output);
}

static bool wants_heartbeat(const tum_connection *connection) {
    return connection->session && atomic_load(&connection->session->wants_heartbeat);
}

// It gives the size of the output behind it, since a browser shows nothing of a message until all of it has come.
static void prepend_heartbeat(tum_connection *connection) {
    tum_writer notice = {0};
    tum_writer *output = &connection->output;
    tum_put_notification(&notice, "heartbeat");
    tum_put_uint(tum_key(tum_begin_map(&notice), "bytes"), output->size);
    tum_writer_reserve(output, notice.size);
    memmove(output->data + notice.size, output->data, output->size);
    memcpy(output->data, notice.data, notice.size);
    output->size += notice.size;
    connection->heartbeat_size = notice.size;
    tum_writer_free(&notice);
}

static void send_output(tum_connection *connection) {
    if (connection->is_sending || !connection->output.size) return;
    if (connection->output.size > LARGE_OUTPUT_BYTES && wants_heartbeat(connection)) prepend_heartbeat(connection);
    connection->is_sending =
        !connection->transport->send(connection->link, connection->output.data, connection->output.size);
    if (connection->session)
        atomic_store_explicit(&connection->session->is_blocked, connection->is_sending, memory_order_relaxed);
    if (!connection->is_sending) count_sent(connection);
}

static void hear_news(tum_connection *connection, bool was_flagged) {
    tum_session_news news = tum_session_collect(connection->session, &connection->output, was_flagged);
    if (connection->is_closing) return;
    send_output(connection);
    connection->role = news.role;
    connection->is_full = !news.wants_input;
    connection->input_is_over |= news.has_ended;
    if (connection->awaits_greeting && news.greetings == connection->greetings) {
        connection->awaits_greeting = false;
        if (connection->partial.size && !connection->input_is_over)
            take_input(connection, connection->partial.data, connection->partial.size);
        if (connection->input_has_stopped && !connection->awaits_greeting)
            end_input(connection, connection->input_fault);
    }
    update_reading(connection);
    if (news.is_finished && !connection->is_sending) finish(connection);
}

void tum_connection_sent(tum_connection *connection) {
    connection->is_sending = false;
    count_sent(connection);
    if (!connection->session) {
        finish(connection);
        return;
    }
    atomic_store_explicit(&connection->session->is_blocked, false, memory_order_relaxed);
    hear_news(connection, false);
}

static void on_news(uv_async_t *handle) {
    tum_network *network = handle->data;
    for (tum_session *session = tum_host_take_flagged(network->host), *next; session; session = next) {
        next = session->next_flagged;
        if (session->connection) hear_news(session->connection, true);
        tum_session_release(session);
    }
}

// ---- Opening and closing

static uint32_t seconds_to_speak(const tum_host_options *options) {
    const tum_limits *limits = &options->limits;
    return u32_min(limits->first_message_seconds, options->guest == TUM_ROLE_NONE ? limits->hello_seconds : UINT32_MAX);
}

static bool admit(tum_connection *connection, int socket, tum_fault *fault) {
    tum_network *network = connection->network;
    const tum_limits *limits = &network->host->options.limits;
    if (network->admitted >= limits->max_connections)
        return tum_refuse(fault, TUM_CODE_LIMIT, "the server has its limit of %u connections (--max-connections)",
                          limits->max_connections);
    struct sockaddr_storage address = {0}; // and so it stays if the peer has gone already
    getpeername(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    connection->peer = tum_peer_at(&network->peers, &address);
    if (!tum_peers_admit(&network->peers, connection->peer, limits->max_address_connections))
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "this client's address has its limit of %u connections (--max-address-connections)",
                          limits->max_address_connections);
    network->admitted++;
    return true;
}

static void refuse(tum_connection *connection, const tum_fault *fault) {
    tum_network *network = connection->network;
    atomic_fetch_add(&network->host->refusals[fault->code], 1);
    tum_put_fault_notice(&connection->output, "error", fault);
    connection->input_is_over = true;
    send_output(connection);
    if (!connection->is_sending) finish(connection);
    if (network->connections.count - network->admitted > MAX_LINGERING_REFUSALS) close_now(connection);
}

tum_connection *tum_connection_open(tum_network *network, const tum_transport *transport, void *link, int socket) {
    const tum_host_options *options = &network->host->options;
    tum_connection *connection = tum_alloc(1, sizeof *connection);
    *connection = (tum_connection){.network = network,
                                   .index = network->connections.count,
                                   .transport = transport,
                                   .link = link,
                                   .role = options->guest,
                                   .deadline_ms = uv_now(network->loop) + 1000ull * seconds_to_speak(options)};
    array_push(&network->connections, connection);
    tum_fault fault;
    if (admit(connection, socket, &fault))
        connection->session = tum_session_open(network->host, connection);
    else
        refuse(connection, &fault);
    update_reading(connection);
    return connection;
}

// It keeps its place until its commands are done, so that resetting connections can't pile up work without bound.
void tum_connection_failed(tum_connection *connection) {
    connection->peer_has_hung_up = true;
    if (connection->session) atomic_store(&connection->session->is_deaf, true);
    update_reading(connection);
}

void tum_connection_closed(tum_connection *connection) {
    tum_network *network = connection->network;
    tum_connection *last = network->connections.items[--network->connections.count];
    last->index = connection->index;
    network->connections.items[last->index] = last;
    if (connection->session) {
        network->admitted--;
        tum_peers_release(&network->peers, connection->peer);
        connection->session->connection = NULL;
        tum_session_abandon(connection->session);
        tum_session_release(connection->session);
    }
    tum_writer_free(&connection->partial);
    tum_writer_free(&connection->output);
    free(connection->input_fault);
    free(connection);
}

static void meet_deadline(tum_connection *connection) {
    connection->deadline_ms = 0;
    if (connection->is_finished || !connection->session) {
        close_now(connection);
    } else if (!connection->has_spoken || connection->role == TUM_ROLE_NONE) {
        tum_fault fault;
        const tum_host_options *options = &connection->network->host->options;
        uint32_t seconds = seconds_to_speak(options);
        tum_refuse(&fault, TUM_CODE_LIMIT, "no %s came within %u s (--%s-seconds)",
                   connection->role == TUM_ROLE_NONE ? "hello with a valid token" : "message", seconds,
                   seconds == options->limits.first_message_seconds ? "first-message" : "hello");
        tum_session_dismiss(connection->session, "error", &fault);
        connection->has_spoken = true;
    }
}

// The end of a stream lies behind its unread bytes, and a long command must not outlive its client.
static void look_for_hang_up(tum_connection *connection) {
    if (connection->is_reading || connection->is_closing) return;
    connection->peer_has_hung_up |= connection->transport->has_hung_up(connection->link);
    update_reading(connection);
}

// Responses come in order, so no ping can tell a long command from a dead server. This runs on the network loop, which
// no command holds up. An idle client gets none, so one that stops reading for hours has no backlog.
static void send_heartbeat_if_due(tum_connection *connection) {
    bool is_quiet = !connection->has_sent && !connection->output.size;
    bool is_open = !connection->is_finished && !connection->is_closing;
    bool is_uploading = connection->has_received && connection->partial.size;
    if (is_quiet && is_open && wants_heartbeat(connection) &&
        (is_uploading || tum_session_is_busy(connection->session))) {
        prepend_heartbeat(connection);
        send_output(connection);
    }
    connection->has_received = false;
    connection->has_sent = false;
}

static void keep_house(uv_timer_t *timer) {
    tum_network *network = timer->data;
    uint64_t now = uv_now(network->loop);
    for (uint32_t i = 0; i < network->connections.count; i++) {
        tum_connection *connection = network->connections.items[i];
        if (connection->deadline_ms && connection->deadline_ms <= now) meet_deadline(connection);
        look_for_hang_up(connection);
        send_heartbeat_if_due(connection);
    }
    tum_shape_cache_sweep(network->host->instances.shapes);
}

static void wake_loop(void *news) { uv_async_send(news); }

void tum_network_start(tum_network *network, uv_loop_t *loop, tum_host *host) {
    *network = (tum_network){.loop = loop, .host = host, .news.data = network, .housekeeping.data = network};
    uv_async_init(loop, &network->news, on_news);
    uv_timer_init(loop, &network->housekeeping);
    uv_timer_start(&network->housekeeping, keep_house, HOUSEKEEPING_MS, HOUSEKEEPING_MS);
    host->notify = wake_loop;
    host->notify_context = &network->news;
}

static void run_until_gone(tum_network *network) {
    uint64_t deadline = uv_now(network->loop) + SHUTDOWN_MS;
    while ((network->connections.count || atomic_load(&network->host->sessions)) && uv_now(network->loop) < deadline)
        uv_run(network->loop, UV_RUN_ONCE);
}

void tum_network_stop(tum_network *network) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_UNAVAILABLE, "the server is shutting down");
    network->is_stopping = true;
    uv_timer_start(&network->housekeeping, keep_house, 10, 10); // so that the loop never waits long
    for (uint32_t i = 0; i < network->connections.count; i++) {
        tum_connection *connection = network->connections.items[i];
        if (connection->session && !connection->is_finished)
            tum_session_dismiss(connection->session, "closing", &fault);
        else
            close_now(connection);
    }
    run_until_gone(network);
    for (uint32_t i = 0; i < network->connections.count; i++) close_now(network->connections.items[i]);
    run_until_gone(network);
}

void tum_network_close(tum_network *network) {
    uv_close((uv_handle_t *)&network->news, NULL);
    uv_close((uv_handle_t *)&network->housekeeping, NULL);
    array_free(&network->connections);
    tum_peers_free(&network->peers);
}
