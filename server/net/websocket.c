// The protocol over WebSocket (RFC 6455): one message in each binary frame.
#include <wslay/wslay.h>

#include "server/net/link.h"

enum {
    FRAME_BYTES = 4 << 20, // a longer message goes in fragments, between which a pong can come
    WRITE_BYTES = 32 << 10,
    CONTROL_BYTES = 125,
    FINAL = 0x80,
};

typedef struct {
    uint8_t data[CONTROL_BYTES];
    size_t size;
} control_payload;

typedef struct tum_websocket {
    wslay_frame_context_ptr reader;
    const uint8_t *input, *input_end; // what the reader has yet to take
    uint64_t frame_read;              // bytes of the payload that is coming in
    bool is_in_message, message_has_bytes;
    control_payload control; // the one that is coming in
    bool has_stopped;        // after a close frame or a refusal, input is dropped
    uint16_t close_status;   // what that calls for, or 0

    size_t message_left, frame_left; // of those that `unsent` is inside
    control_payload pong;            // only the latest ping need be answered, which bounds what waits
    bool owes_pong;
} tum_websocket;

// ---- Output. wslay would frame each message, but with a call to send for each; so frames are gathered here.

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t message_size(const uint8_t *data, size_t size) {
    static const tum_message_limits any = {.max_bytes = INT64_MAX, .max_values = INT64_MAX, .from_server = true};
    tum_scanner scanner = {0};
    tum_fault fault;
    return tum_scan(&scanner, data, size, any, &fault) == TUM_SCAN_DONE ? scanner.size : size;
}

static void put_header(tum_writer *frames, uint8_t first_byte, size_t size) {
    uint8_t header[10] = {first_byte, (uint8_t)size};
    size_t extra = 0;
    if (size > CONTROL_BYTES) {
        extra = size <= UINT16_MAX ? 2 : 8;
        header[1] = size <= UINT16_MAX ? 126 : 127;
    }
    for (size_t i = 0; i < extra; i++) header[2 + i] = (uint8_t)(size >> 8 * (extra - 1 - i));
    tum_put_raw(frames, header, 2 + extra);
}

static void begin_frame(tum_writer *frames, tum_link *link) {
    tum_websocket *socket = link->websocket;
    uint8_t opcode = socket->message_left ? WSLAY_CONTINUATION_FRAME : WSLAY_BINARY_FRAME;
    if (!socket->message_left)
        socket->message_left = message_size(link->unsent, (size_t)(link->unsent_end - link->unsent));
    socket->frame_left = smaller(socket->message_left, FRAME_BYTES);
    socket->message_left -= socket->frame_left;
    put_header(frames, socket->message_left ? opcode : FINAL | opcode, socket->frame_left);
}

static void put_next(tum_writer *frames, tum_link *link) {
    tum_websocket *socket = link->websocket;
    if (socket->frame_left) {
        size_t size = smaller(socket->frame_left, WRITE_BYTES);
        tum_put_raw(frames, link->unsent, size);
        link->unsent += size;
        socket->frame_left -= size;
    } else if (socket->owes_pong) {
        put_header(frames, FINAL | WSLAY_PONG, socket->pong.size);
        tum_put_raw(frames, socket->pong.data, socket->pong.size);
        socket->owes_pong = false;
    } else {
        begin_frame(frames, link);
    }
}

static bool has_output(const tum_link *link) { return link->unsent != link->unsent_end || link->websocket->owes_pong; }

// Returns whether the socket has it all.
static bool flush(tum_link *link) {
    tum_writer *frames = &link->listener->web->frames;
    while (has_output(link) && !link->stream.is_blocked) {
        frames->size = 0;
        while (has_output(link) && frames->size < WRITE_BYTES) put_next(frames, link);
        tum_stream_put(&link->stream, frames->data, frames->size);
    }
    return !link->stream.is_blocked;
}

static bool send_messages(void *context, const uint8_t *data, size_t size) {
    tum_link *link = context;
    link->unsent = data;
    link->unsent_end = data + size;
    link->is_sending = !flush(link);
    return !link->is_sending;
}

static void on_drained(tum_stream *stream) {
    tum_link *link = (tum_link *)stream;
    if (!flush(link) || !link->is_sending) return;
    link->is_sending = false;
    tum_connection_sent(link->connection);
}

// Unless the client ended it, the server ends a connection only to shut down, or after an error that says why.
static void finish(void *context) {
    tum_link *link = context;
    uint16_t status = link->websocket->close_status;
    if (!status)
        status = link->listener->web->network->is_stopping ? WSLAY_CODE_GOING_AWAY : WSLAY_CODE_POLICY_VIOLATION;
    uint8_t frame[] = {FINAL | WSLAY_CONNECTION_CLOSE, 2, status >> 8, status & 0xff};
    link->websocket->owes_pong = false;
    tum_stream_put(&link->stream, frame, sizeof frame);
    tum_stream_finish(&link->stream);
}

// ---- Input

static void stop_input(tum_link *link, uint16_t status, const tum_fault *fault) {
    link->websocket->has_stopped = true;
    link->websocket->close_status = status;
    tum_connection_stop_input(link->connection, fault);
}

static void refuse_message(tum_link *link, const char *got) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "got %s; want one whole MessagePack message in each binary frame", got);
    stop_input(link, WSLAY_CODE_POLICY_VIOLATION, &fault);
}

static void refuse_frame(tum_link *link, const char *flaw) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "got a WebSocket frame %s; see RFC 6455, section 5", flaw);
    stop_input(link, WSLAY_CODE_PROTOCOL_ERROR, &fault);
}

// A close frame's own status, if it is one that may be sent (section 7.4).
static uint16_t answer_to_close(const control_payload *payload) {
    if (!payload->size) return WSLAY_CODE_NORMAL_CLOSURE;
    uint16_t status = payload->size >= 2 ? (uint16_t)(payload->data[0] << 8 | payload->data[1]) : 0;
    bool is_sendable =
        (status >= 1000 && status <= 1003) || (status >= 1007 && status <= 1014) || (status >= 3000 && status <= 4999);
    return is_sendable ? status : WSLAY_CODE_PROTOCOL_ERROR;
}

// wslay has checked that it is no longer than CONTROL_BYTES.
static void take_control(tum_link *link, const struct wslay_frame_iocb *piece, bool ends_frame) {
    tum_websocket *socket = link->websocket;
    memcpy(socket->control.data + socket->frame_read, piece->data, piece->data_length);
    socket->control.size = socket->frame_read + piece->data_length;
    if (!ends_frame) return;
    if (piece->opcode == WSLAY_CONNECTION_CLOSE) stop_input(link, answer_to_close(&socket->control), NULL);
    if (piece->opcode != WSLAY_PING || link->stream.is_finished) return;
    socket->pong = socket->control;
    socket->owes_pong = true;
    flush(link);
}

static void take_data(tum_link *link, const struct wslay_frame_iocb *piece, bool ends_frame) {
    tum_websocket *socket = link->websocket;
    tum_connection_received(link->connection, piece->data, piece->data_length);
    socket->message_has_bytes |= piece->data_length > 0;
    if (ends_frame) socket->is_in_message = !piece->fin;
    if (!ends_frame || !piece->fin) return;
    if (!socket->message_has_bytes)
        refuse_message(link, "an empty frame");
    else if (tum_connection_is_mid_message(link->connection))
        refuse_message(link, "a frame that ends inside a message");
    socket->message_has_bytes = false;
}

// NULL if it has none.
static const char *flaw_of(const tum_websocket *socket, const struct wslay_frame_iocb *piece) {
    if (!piece->mask) return "with no mask";
    if (piece->rsv) return "with a reserved bit set";
    switch (piece->opcode) {
    case WSLAY_CONTINUATION_FRAME: return socket->is_in_message ? NULL : "that continues no message";
    case WSLAY_TEXT_FRAME:
    case WSLAY_BINARY_FRAME: return socket->is_in_message ? "that begins a message inside another" : NULL;
    case WSLAY_CONNECTION_CLOSE:
    case WSLAY_PING:
    case WSLAY_PONG: return NULL;
    default: return "with an unknown opcode";
    }
}

static void take_piece(tum_link *link, const struct wslay_frame_iocb *piece) {
    tum_websocket *socket = link->websocket;
    bool ends_frame = socket->frame_read + piece->data_length == piece->payload_length;
    const char *flaw = flaw_of(socket, piece);
    if (flaw)
        refuse_frame(link, flaw);
    else if (piece->opcode == WSLAY_TEXT_FRAME)
        refuse_message(link, "a text frame");
    else if (wslay_is_ctrl_frame(piece->opcode))
        take_control(link, piece, ends_frame);
    else
        take_data(link, piece, ends_frame);
    socket->frame_read = ends_frame ? 0 : socket->frame_read + piece->data_length;
}

static ssize_t give_input(uint8_t *buffer, size_t capacity, int flags, void *context) {
    (void)flags;
    tum_websocket *socket = context;
    size_t size = smaller((size_t)(socket->input_end - socket->input), capacity);
    memcpy(buffer, socket->input, size);
    socket->input += size;
    return (ssize_t)size;
}

static void on_received(tum_stream *stream, const uint8_t *data, size_t size) {
    tum_link *link = (tum_link *)stream;
    tum_websocket *socket = link->websocket;
    socket->input = data;
    socket->input_end = data + size;
    while (!socket->has_stopped) {
        struct wslay_frame_iocb piece = {0};
        ssize_t status = wslay_frame_recv(socket->reader, &piece);
        if (status == WSLAY_ERR_WANT_READ) return;
        if (status < 0)
            refuse_frame(link, "with a bad length, or a control frame in fragments");
        else
            take_piece(link, &piece);
    }
}

// ---- Opening and closing

static void on_closed(tum_stream *stream) {
    tum_websocket *socket = ((tum_link *)stream)->websocket;
    wslay_frame_context_free(socket->reader);
    free(socket);
    tum_link_closed(stream);
}

void tum_open_websocket(tum_link *link) {
    static const tum_stream_handler handler = {.received = on_received,
                                               .ended = tum_link_ended,
                                               .drained = on_drained,
                                               .failed = tum_link_failed,
                                               .closed = on_closed};
    static const tum_transport transport = {.send = send_messages,
                                            .set_reading = tum_link_set_reading,
                                            .finish = finish,
                                            .close = tum_link_close,
                                            .has_hung_up = tum_link_has_hung_up};
    tum_websocket *socket = tum_alloc(1, sizeof *socket);
    wslay_frame_context_init(&socket->reader, &(struct wslay_frame_callbacks){.recv_callback = give_input}, socket);
    tum_checked(socket->reader);
    link->websocket = socket;
    link->stream.handler = &handler;
    tum_link_connect(link, &transport);
}
