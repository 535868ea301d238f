// The protocol over WebSocket (RFC 6455): one message in each binary frame.
#include <assert.h>
#include <wslay/wslay.h>

#include "server/net/channel.h"

enum {
    MAX_FRAME_BYTES = 4 << 20, // a longer message goes in fragments, between which a pong can come
    WRITE_BYTES = 32 << 10,    // of frames gathered for one write
    MAX_CONTROL_BYTES = 125,
    FIN_BIT = 0x80,
};

typedef struct {
    uint8_t data[MAX_CONTROL_BYTES];
    size_t size;
} control_payload;

typedef struct tum_websocket {
    wslay_frame_context_ptr reader;
    const uint8_t *input, *input_end; // what the reader has yet to take
    uint64_t frame_read;              // bytes of the payload that is coming in
    bool is_in_message, message_has_bytes;
    control_payload control; // the one that is coming in
    bool has_stopped;        // after a close frame or a refusal, input is dropped
    uint16_t close_status;   // for the server's close frame; 0 to leave it to `finish`

    size_t message_left, frame_left; // bytes yet to send of the message and the frame under way
    control_payload pong;            // only the latest ping need be answered, which bounds what waits
    bool owes_pong;
} tum_websocket;

// ---- Output. wslay would frame each message, but with a call to send for each; so frames are gathered here.

static size_t min_size(size_t a, size_t b) { return a < b ? a : b; }

static size_t message_size(const uint8_t *data, size_t size) {
    static const tum_message_limits any = {.max_bytes = INT64_MAX, .max_values = INT64_MAX, .from_server = true};
    tum_scanner scanner = {0};
    tum_fault fault;
    return tum_scan(&scanner, data, size, any, &fault) == TUM_SCAN_DONE ? scanner.size : size;
}

// A size takes 7 bits; or those hold 126 or 127, and it follows in 2 or 8 bytes, big-endian (section 5.2).
static void put_header(tum_writer *frames, uint8_t first_byte, size_t size) {
    uint8_t header[10] = {first_byte, (uint8_t)size};
    size_t size_bytes = 0;
    if (size > MAX_CONTROL_BYTES) {
        size_bytes = size <= UINT16_MAX ? 2 : 8;
        header[1] = size <= UINT16_MAX ? 126 : 127;
    }
    for (size_t i = 0; i < size_bytes; i++) header[2 + i] = (uint8_t)(size >> 8 * (size_bytes - 1 - i));
    tum_put_raw(frames, header, 2 + size_bytes);
}

static void begin_frame(tum_writer *frames, tum_channel *channel) {
    tum_websocket *websocket = channel->websocket;
    assert(!websocket->frame_left && channel->unsent < channel->unsent_end);
    uint8_t opcode = websocket->message_left ? WSLAY_CONTINUATION_FRAME : WSLAY_BINARY_FRAME;
    if (!websocket->message_left)
        websocket->message_left = message_size(channel->unsent, (size_t)(channel->unsent_end - channel->unsent));
    websocket->frame_left = min_size(websocket->message_left, MAX_FRAME_BYTES);
    websocket->message_left -= websocket->frame_left;
    put_header(frames, websocket->message_left ? opcode : FIN_BIT | opcode, websocket->frame_left);
}

// A pong can go only between frames.
static void put_next(tum_writer *frames, tum_channel *channel) {
    tum_websocket *websocket = channel->websocket;
    if (websocket->frame_left) {
        size_t size = min_size(websocket->frame_left, WRITE_BYTES);
        tum_put_raw(frames, channel->unsent, size);
        channel->unsent += size;
        websocket->frame_left -= size;
    } else if (websocket->owes_pong) {
        put_header(frames, FIN_BIT | WSLAY_PONG, websocket->pong.size);
        tum_put_raw(frames, websocket->pong.data, websocket->pong.size);
        websocket->owes_pong = false;
    } else {
        begin_frame(frames, channel);
    }
}

static bool has_output(const tum_channel *channel) {
    return channel->unsent != channel->unsent_end || channel->websocket->owes_pong;
}

// Returns whether the socket has it all.
static bool flush(tum_channel *channel) {
    tum_writer *frames = &channel->loop->frames;
    while (has_output(channel) && !channel->stream.is_blocked) {
        frames->size = 0;
        while (has_output(channel) && frames->size < WRITE_BYTES) put_next(frames, channel);
        tum_stream_put(&channel->stream, frames->data, frames->size);
    }
    return !channel->stream.is_blocked;
}

static bool send_messages(void *context, const uint8_t *data, size_t size) {
    tum_channel *channel = context;
    assert(!channel->is_sending);
    channel->unsent = data;
    channel->unsent_end = data + size;
    channel->is_sending = !flush(channel);
    return !channel->is_sending;
}

static void on_drained(tum_stream *stream) {
    tum_channel *channel = (tum_channel *)stream;
    if (!flush(channel) || !channel->is_sending) return;
    channel->is_sending = false;
    tum_connection_sent(channel->connection);
}

// Unless the client ended it, the server ends a connection only to shut down, or after an error that says why.
static void finish(void *context) {
    tum_channel *channel = context;
    uint16_t status = channel->websocket->close_status;
    if (!status) status = channel->loop->is_stopping ? WSLAY_CODE_GOING_AWAY : WSLAY_CODE_POLICY_VIOLATION;

    uint8_t frame[] = {FIN_BIT | WSLAY_CONNECTION_CLOSE, 2, status >> 8, status & 0xff};
    channel->websocket->owes_pong = false;
    tum_stream_put(&channel->stream, frame, sizeof frame);
    tum_stream_finish(&channel->stream);
}

// ---- Input

static void stop_input(tum_channel *channel, uint16_t status, const tum_fault *fault) {
    channel->websocket->has_stopped = true;
    channel->websocket->close_status = status;
    tum_connection_stop_input(channel->connection, fault);
}

static void refuse_message(tum_channel *channel, const char *got) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "got %s; want one whole MessagePack message in each binary frame", got);
    stop_input(channel, WSLAY_CODE_POLICY_VIOLATION, &fault);
}

static void refuse_frame(tum_channel *channel, const char *error) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "got a WebSocket frame %s; see RFC 6455, section 5", error);
    stop_input(channel, WSLAY_CODE_PROTOCOL_ERROR, &fault);
}

// A close frame's own status, if it is one that may be sent (section 7.4).
static uint16_t answer_to_close(const control_payload *payload) {
    if (!payload->size) return WSLAY_CODE_NORMAL_CLOSURE;
    uint16_t status = payload->size >= 2 ? (uint16_t)(payload->data[0] << 8 | payload->data[1]) : 0;
    bool is_sendable =
        (status >= 1000 && status <= 1003) || (status >= 1007 && status <= 1014) || (status >= 3000 && status <= 4999);
    return is_sendable ? status : WSLAY_CODE_PROTOCOL_ERROR;
}

static void take_control(tum_channel *channel, const struct wslay_frame_iocb *piece, bool ends_frame) {
    tum_websocket *websocket = channel->websocket;
    assert(websocket->frame_read + piece->data_length <= MAX_CONTROL_BYTES); // wslay checks the length
    memcpy(websocket->control.data + websocket->frame_read, piece->data, piece->data_length);
    websocket->control.size = websocket->frame_read + piece->data_length;
    if (!ends_frame) return;

    if (piece->opcode == WSLAY_CONNECTION_CLOSE) stop_input(channel, answer_to_close(&websocket->control), NULL);
    if (piece->opcode != WSLAY_PING || channel->stream.is_finished) return;
    websocket->pong = websocket->control;
    websocket->owes_pong = true;
    flush(channel);
}

static void take_data(tum_channel *channel, const struct wslay_frame_iocb *piece, bool ends_frame) {
    tum_websocket *websocket = channel->websocket;
    tum_connection_received(channel->connection, piece->data, piece->data_length);
    websocket->message_has_bytes |= piece->data_length > 0;
    if (ends_frame) websocket->is_in_message = !piece->fin;
    if (!ends_frame || !piece->fin) return;

    if (!websocket->message_has_bytes)
        refuse_message(channel, "an empty frame");
    else if (tum_connection_is_mid_message(channel->connection))
        refuse_message(channel, "a frame that ends inside a message");
    websocket->message_has_bytes = false;
}

// What is wrong with a frame, or NULL.
static const char *frame_error(const tum_websocket *websocket, const struct wslay_frame_iocb *piece) {
    if (!piece->mask) return "with no mask";
    if (piece->rsv) return "with a reserved bit set";
    switch (piece->opcode) {
    case WSLAY_CONTINUATION_FRAME: return websocket->is_in_message ? NULL : "that continues no message";
    case WSLAY_TEXT_FRAME:
    case WSLAY_BINARY_FRAME: return websocket->is_in_message ? "that begins a message inside another" : NULL;
    case WSLAY_CONNECTION_CLOSE:
    case WSLAY_PING:
    case WSLAY_PONG: return NULL;
    default: return "with an unknown opcode";
    }
}

static void take_piece(tum_channel *channel, const struct wslay_frame_iocb *piece) {
    tum_websocket *websocket = channel->websocket;
    bool ends_frame = websocket->frame_read + piece->data_length == piece->payload_length;
    const char *error = frame_error(websocket, piece);
    if (error)
        refuse_frame(channel, error);
    else if (piece->opcode == WSLAY_TEXT_FRAME)
        refuse_message(channel, "a text frame");
    else if (wslay_is_ctrl_frame(piece->opcode))
        take_control(channel, piece, ends_frame);
    else
        take_data(channel, piece, ends_frame);
    websocket->frame_read = ends_frame ? 0 : websocket->frame_read + piece->data_length;
}

static ssize_t read_for_wslay(uint8_t *buffer, size_t capacity, int flags, void *context) {
    (void)flags;
    tum_websocket *websocket = context;
    size_t size = min_size((size_t)(websocket->input_end - websocket->input), capacity);
    memcpy(buffer, websocket->input, size);
    websocket->input += size;
    return (ssize_t)size;
}

static void on_received(tum_stream *stream, const uint8_t *data, size_t size) {
    tum_channel *channel = (tum_channel *)stream;
    tum_websocket *websocket = channel->websocket;
    websocket->input = data;
    websocket->input_end = data + size;

    while (!websocket->has_stopped) {
        struct wslay_frame_iocb piece = {0};
        ssize_t status = wslay_frame_recv(websocket->reader, &piece);
        if (status == WSLAY_ERR_WANT_READ) return;
        if (status < 0)
            refuse_frame(channel, "with a bad length, or a control frame in fragments");
        else
            take_piece(channel, &piece);
    }
}

// ---- Opening and closing

static void on_closed(tum_stream *stream) {
    tum_websocket *websocket = ((tum_channel *)stream)->websocket;
    wslay_frame_context_free(websocket->reader);
    free(websocket);
    tum_channel_closed(stream);
}

void tum_open_websocket(tum_channel *channel) {
    static const tum_stream_handler handler = {
        .prefetch = tum_channel_prefetch,
        .received = on_received,
        .ended = tum_channel_ended,
        .drained = on_drained,
        .failed = tum_channel_failed,
        .closed = on_closed,
    };
    static const tum_transport transport = {
        .send = send_messages,
        .set_reading = tum_channel_set_reading,
        .finish = finish,
        .close = tum_channel_close,
        .has_hung_up = tum_channel_has_hung_up,
        .channel_bytes = sizeof *channel,
    };

    tum_websocket *websocket = tum_alloc(1, sizeof *websocket);
    wslay_frame_context_init(&websocket->reader, &(struct wslay_frame_callbacks){.recv_callback = read_for_wslay},
                             websocket);
    tum_checked(websocket->reader);
    channel->websocket = websocket;
    channel->stream.handler = &handler;
    tum_channel_connect(channel, &transport);
}
