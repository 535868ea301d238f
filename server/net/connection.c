#include "server/net/connection.h"

#include <assert.h>

#include "server/net/tcp.h"

enum {
    LINGER_MS = 2000, // for which it reads on after its last output
    MAX_LINGERING_REFUSALS = 64,
    LARGE_OUTPUT_BYTES = 64 << 10, // past which a heartbeat announces it
};

struct tum_connection {
    tum_loop *loop;
    uint32_t index; // in its `connections`
    const tum_transport *transport;
    void *channel;
    tum_session *session; // NULL if it was refused
    uint64_t deadline_ms; // for its first message, or for the end of its lingering; 0 for none

    // Input.
    tum_writer partial; // bytes that are not yet with the session
    tum_scanner scanner;
    tum_role role;        // which sets the limits on a message
    uint64_t hello_count; // of those passed to the session
    bool awaits_hello;    // a `hello` may change those limits, so what follows it waits for its answer
    bool has_first_message;
    bool is_reading;
    bool session_is_full;

    // The end of the input, in the order that it usually shows.
    bool peer_has_hung_up;  // so what is left to read is bounded
    bool peer_has_ended;    // and all of that has been read
    bool input_has_stopped; // the transport passes on no more, though commands may still wait behind a `hello`
    tum_fault *input_fault; // why it stopped, if that was an error
    bool input_is_over;     // the session takes no more, and whatever is read is dropped

    // Output.
    tum_writer output;
    size_t heartbeat_size;       // at the start of `output`; the session doesn't count it as unsent
    bool is_sending;             // the transport has yet to take all of `output`
    bool has_received, has_sent; // since the last housekeeping
    bool is_finished;            // all output is sent, and it lingers
    bool is_closing;
};

static tum_host *host_of(const tum_connection *connection) { return connection->loop->network->host; }

// With one writer, this needs no locked instruction.
static void count_bytes(_Atomic uint64_t *total, size_t size) {
    atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + size, memory_order_relaxed);
}

static void close_now(tum_connection *connection) {
    if (connection->is_closing) return;
    connection->is_closing = true;
    connection->transport->close(connection->channel);
}

static void update_reading(tum_connection *connection) {
    bool has_room = !connection->awaits_hello && (!connection->session_is_full || connection->peer_has_hung_up);
    bool wanted = !connection->peer_has_ended && (connection->input_is_over || has_room);
    if (wanted == connection->is_reading || connection->is_closing) return;
    connection->is_reading = wanted;
    connection->transport->set_reading(connection->channel, wanted);
}

static void end_input(tum_connection *connection, const tum_fault *fault) {
    if (connection->input_is_over) return;
    connection->input_is_over = true;
    tum_session_end(connection->session, fault);
}

// ---- Input

// Returns how many bytes are whole messages. It stops after a `hello`.
static size_t scan_messages(tum_connection *connection, const uint8_t *data, size_t size, bool *expects_reply,
                            tum_fault *fault) {
    tum_scanner *scanner = &connection->scanner;
    tum_message_limits limits = tum_limits_of_role(connection->role);
    size_t whole = 0;
    while (whole < size && !connection->awaits_hello) {
        const uint8_t *message = data + whole;
        if (tum_scan(scanner, message, size - whole, limits, fault) != TUM_SCAN_DONE) break;

        const tum_envelope *envelope = &scanner->envelope;
        tum_text method = {.data = (const char *)message + envelope->method_at, .size = envelope->method_size};
        if (tum_text_is(method, "hello")) {
            connection->awaits_hello = true;
            connection->hello_count++;
        }
        if (envelope->kind == TUM_REQUEST || connection->awaits_hello) *expects_reply = true;

        whole += scanner->size;
        *scanner = (tum_scanner){0};
    }
    return whole;
}

static void refuse_input(tum_connection *connection, const tum_fault *fault) {
    tum_writer_free(&connection->partial);
    end_input(connection, fault);
}

// Passes the whole messages to the session, and leaves the rest in `partial`. `data` is either all of `partial`, or
// new bytes with nothing before them.
static void take_input(tum_connection *connection, const uint8_t *data, size_t size) {
    bool is_buffered = data == connection->partial.data;
    assert(connection->partial.size == (is_buffered ? size : 0));

    bool expects_reply = false;
    tum_fault fault;
    fault.code = TUM_CODE_OK;
    size_t whole = scan_messages(connection, data, size, &expects_reply, &fault);

    if (whole) {
        // A message may be 256 MiB, so its buffer is handed over and only what follows it is copied.
        tum_writer buffer = {0};
        if (is_buffered) {
            buffer = connection->partial;
            buffer.size = whole;
            connection->partial = (tum_writer){0};
        }
        tum_put_raw(&connection->partial, data + whole, size - whole);
        connection->session_is_full =
            !tum_session_feed(connection->session, data, whole, is_buffered ? &buffer : NULL, expects_reply);
        connection->has_first_message = true;
        free(buffer.data);
    } else if (!is_buffered) {
        tum_put_raw(&connection->partial, data, size);
    }

    if (fault.code != TUM_CODE_OK) refuse_input(connection, &fault);
}

void tum_connection_received(tum_connection *connection, const uint8_t *data, size_t size) {
    count_bytes(&connection->loop->received_bytes, size);
    connection->has_received = true;
    if (connection->input_is_over || !size) return;

    tum_fault fault;
    if (!connection->partial.size) {
        take_input(connection, data, size);
    } else if (tum_host_grow_input(host_of(connection), &connection->partial, size, &fault)) {
        tum_put_raw(&connection->partial, data, size);
        take_input(connection, connection->partial.data, connection->partial.size);
    } else {
        refuse_input(connection, &fault);
    }
    update_reading(connection);
}

void tum_connection_prefetch(const tum_connection *connection) {
    tum_prefetch(connection, sizeof *connection);
    if (connection->session) tum_session_prefetch(connection->session);
}

bool tum_connection_is_mid_message(const tum_connection *connection) {
    return connection->partial.size && !connection->awaits_hello;
}

void tum_connection_stop_input(tum_connection *connection, const tum_fault *fault) {
    if (connection->input_has_stopped) return;
    connection->input_has_stopped = true;
    if (fault) connection->input_fault = tum_copy(fault, sizeof *fault);
    if (!connection->awaits_hello) end_input(connection, fault);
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
    connection->deadline_ms = uv_now(connection->loop->uv) + LINGER_MS;
    connection->transport->finish(connection->channel);
    if (connection->peer_has_ended || connection->loop->is_stopping) close_now(connection);
}

static void count_sent(tum_connection *connection) {
    if (connection->session)
        tum_session_sent(connection->session, connection->output.size - connection->heartbeat_size);
    connection->heartbeat_size = 0;
    connection->has_sent = true;
    tum_writer_free(&connection->output); // so that the next connection gets the same memory, still in the cache
}

static bool wants_heartbeat(const tum_connection *connection) {
    return connection->session && atomic_load(&connection->session->wants_heartbeat);
}

// It gives the size of the output behind it, since a browser shows nothing of a message until all of it has come.
static void prepend_heartbeat(tum_connection *connection) {
    assert(!connection->is_sending && !connection->heartbeat_size);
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

    // Counted first, so that a scrape on another loop covers all that a client has seen.
    count_bytes(&connection->loop->sent_bytes, connection->output.size);
    connection->is_sending =
        !connection->transport->send(connection->channel, connection->output.data, connection->output.size);
    if (connection->session)
        atomic_store_explicit(&connection->session->socket_is_full, connection->is_sending, memory_order_relaxed);
    if (!connection->is_sending) count_sent(connection);
}

static void resume_after_hello(tum_connection *connection) {
    connection->awaits_hello = false;
    if (connection->partial.size && !connection->input_is_over)
        take_input(connection, connection->partial.data, connection->partial.size);

    // That may have come to another `hello`.
    if (connection->input_has_stopped && !connection->awaits_hello) end_input(connection, connection->input_fault);
}

static void collect_from_session(tum_connection *connection, bool was_dirty) {
    tum_session_status status = tum_session_collect(connection->session, &connection->output, was_dirty);
    if (connection->is_closing) return;
    send_output(connection);

    connection->role = status.role;
    connection->session_is_full = !status.wants_input;
    connection->input_is_over |= status.input_has_ended;
    if (connection->awaits_hello && status.hello_count == connection->hello_count) resume_after_hello(connection);
    update_reading(connection);
    if (status.is_finished && !connection->is_sending) finish(connection);
}

void tum_connection_sent(tum_connection *connection) {
    assert(connection->is_sending);
    connection->is_sending = false;
    count_sent(connection);
    if (!connection->session) {
        finish(connection);
        return;
    }
    atomic_store_explicit(&connection->session->socket_is_full, false, memory_order_relaxed);
    collect_from_session(connection, false);
}

// Each write is long enough to fetch one more link of the chain from a later session to its socket.
PREFETCHER prefetch_ahead(tum_session *next) {
    if (!next) return;
    tum_session_prefetch_output(next);
    const tum_connection *connection = next->connection;
    if (connection) tum_prefetch(connection->channel, connection->transport->channel_bytes);

    const tum_session *second = next->next_dirty;
    if (!second) return;
    if (second->connection) tum_prefetch(second->connection, sizeof *connection);
    if (second->next_dirty) tum_session_prefetch(second->next_dirty);
}

void tum_connections_collect(tum_loop *loop) {
    tum_session *session = tum_dirty_list_take(loop->dirty);
    while (session) {
        tum_session *next = session->next_dirty;
        prefetch_ahead(next);
        if (session->connection) collect_from_session(session->connection, true);
        tum_session_release(session);
        session = next;
    }
}

// ---- Opening and closing

// In seconds. Where there are no guests, the first message must be a `hello`, which has a limit of its own.
static uint32_t first_message_timeout(const tum_host_options *options) {
    const tum_limits *limits = &options->limits;
    if (options->guest != TUM_ROLE_NONE) return limits->first_message_seconds;
    return u32_min(limits->first_message_seconds, limits->hello_seconds);
}

static void refuse(tum_connection *connection, const tum_fault *fault) {
    tum_count_refusal(&host_of(connection)->counters, fault);
    tum_put_fault_notice(&connection->output, "error", fault);
    connection->input_is_over = true;
    send_output(connection);
    if (!connection->is_sending) finish(connection);
    if (connection->loop->network->admission.refused > MAX_LINGERING_REFUSALS) close_now(connection);
}

tum_connection *tum_connection_open(tum_loop *loop, const tum_transport *transport, void *channel, int socket,
                                    tum_place place) {
    tum_network *network = loop->network;
    const tum_host_options *options = &network->host->options;
    tum_connection *connection = tum_alloc(1, sizeof *connection);
    *connection = (tum_connection){
        .loop = loop,
        .index = loop->connections.count,
        .transport = transport,
        .channel = channel,
        .role = options->guest,
        .deadline_ms = uv_now(loop->uv) + 1000ull * first_message_timeout(options),
    };
    array_push(&loop->connections, connection);

    tum_fault fault;
    if (tum_admission_check(&network->admission, place, &fault)) {
        connection->session = tum_session_open(network->host, loop->dirty, connection);
        tum_register_client(connection->session, socket, tum_tcp_describe);
    } else {
        refuse(connection, &fault);
    }
    update_reading(connection);
    return connection;
}

// It keeps its place until its commands are done, so that resetting connections can't pile up work without bound.
void tum_connection_failed(tum_connection *connection) {
    connection->peer_has_hung_up = true;
    if (connection->session) atomic_store(&connection->session->discards_output, true);
    update_reading(connection);
}

void tum_connection_closed(tum_connection *connection) {
    tum_loop *loop = connection->loop;
    assert(loop->connections.items[connection->index] == connection);
    tum_connection *last = loop->connections.items[--loop->connections.count];
    last->index = connection->index;
    loop->connections.items[last->index] = last;

    if (connection->session) {
        tum_unregister_client(connection->session);
        connection->session->connection = NULL;
        tum_session_abandon(connection->session);
        tum_session_release(connection->session);
    }

    tum_writer_free(&connection->partial);
    tum_writer_free(&connection->output);
    free(connection->input_fault);
    free(connection);
}

// ---- Housekeeping

static void on_deadline(tum_connection *connection) {
    connection->deadline_ms = 0;
    if (connection->is_finished || !connection->session) {
        close_now(connection);
    } else if (!connection->has_first_message || connection->role == TUM_ROLE_NONE) {
        tum_fault fault;
        const tum_host_options *options = &host_of(connection)->options;
        uint32_t seconds = first_message_timeout(options);
        tum_refuse(&fault, TUM_CODE_LIMIT, "no %s came within %u s (--%s-seconds)",
                   connection->role == TUM_ROLE_NONE ? "hello with a valid token" : "message", seconds,
                   seconds == options->limits.first_message_seconds ? "first-message" : "hello");
        tum_session_disconnect(connection->session, "error", &fault);
        connection->has_first_message = true;
    }
}

// While reading is off, the end of the stream can't be seen behind its unread bytes. But a long command must not
// outlive its client, so the socket is asked.
static void look_for_hang_up(tum_connection *connection) {
    if (connection->is_reading || connection->is_closing) return;
    connection->peer_has_hung_up |= connection->transport->has_hung_up(connection->channel);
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

void tum_connections_check(tum_loop *loop) {
    uint64_t now = uv_now(loop->uv);
    for (uint32_t i = 0; i < loop->connections.count; i++) {
        tum_connection *connection = loop->connections.items[i];
        if (connection->deadline_ms && connection->deadline_ms <= now) on_deadline(connection);
        look_for_hang_up(connection);
        send_heartbeat_if_due(connection);
    }
}

// ---- Shutting down

void tum_connections_dismiss(tum_loop *loop) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_UNAVAILABLE, "the server is shutting down");
    for (uint32_t i = 0; i < loop->connections.count; i++) {
        tum_connection *connection = loop->connections.items[i];
        if (connection->session && !connection->is_finished)
            tum_session_disconnect(connection->session, "closing", &fault);
        else
            close_now(connection);
    }
}

void tum_connections_close(tum_loop *loop) {
    for (uint32_t i = 0; i < loop->connections.count; i++) close_now(loop->connections.items[i]);
}
