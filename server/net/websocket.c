// The protocol over WebSocket (RFC 6455): one message in each binary frame.
#include "server/net/link.h"

enum {
    FRAME_BYTES = 4 << 20, // a longer message goes in fragments, which bounds the copy that libwebsockets keeps
    WRITE_BYTES = 32 << 10,
    CONTINUATION = 0,
    BINARY = 2,
    CLOSE = 8,
    FINAL = 0x80,
};

static size_t message_size(const uint8_t *data, size_t size) {
    static const tum_message_limits any = {.max_bytes = INT64_MAX, .max_values = INT64_MAX, .from_server = true};
    tum_scanner scanner = {0};
    tum_fault fault;
    return tum_scan(&scanner, data, size, any, &fault) == TUM_SCAN_DONE ? scanner.size : size;
}

// libwebsockets would frame each message, but with a system call for each; so frames are gathered here.
static void put_frame(tum_writer *frames, tum_link *link) {
    bool is_first = !link->message_left;
    if (is_first) link->message_left = message_size(link->unsent, (size_t)(link->unsent_end - link->unsent));
    size_t size = link->message_left < FRAME_BYTES ? link->message_left : FRAME_BYTES;
    link->message_left -= size;
    size_t extra = size < 126 ? 0 : size <= UINT16_MAX ? 2 : 8;
    uint8_t header[10] = {(link->message_left ? 0 : FINAL) | (is_first ? BINARY : CONTINUATION), extra == 0   ? size
                                                                                                 : extra == 2 ? 126
                                                                                                              : 127};
    for (size_t i = 0; i < extra; i++) header[2 + i] = (uint8_t)(size >> 8 * (extra - 1 - i));
    tum_put_raw(frames, header, 2 + extra);
    tum_put_raw(frames, link->unsent, size);
    link->unsent += size;
}

// Each write is whole frames, so that a pong may come between any two.
static bool flush(tum_link *link) {
    tum_writer *frames = &link->listener->web->frames;
    while (link->unsent < link->unsent_end && !link->is_closing && !lws_partial_buffered(link->wsi)) {
        tum_writer_reserve(frames, LWS_PRE);
        frames->size = LWS_PRE;
        while (link->unsent < link->unsent_end && frames->size < WRITE_BYTES) put_frame(frames, link);
        if (lws_write(link->wsi, frames->data + LWS_PRE, frames->size - LWS_PRE, LWS_WRITE_HTTP) < 0)
            tum_link_close(link);
        frames->size = 0;
    }
    link->is_sending = link->is_closing || lws_partial_buffered(link->wsi);
    if (link->is_sending && !link->is_closing) lws_callback_on_writable(link->wsi);
    return !link->is_sending;
}

static bool send_messages(void *context, const uint8_t *data, size_t size) {
    tum_link *link = context;
    link->unsent = data;
    link->unsent_end = data + size;
    return flush(link);
}

// The server ends a connection only to shut down, or after an error that says why.
static void finish(void *context) {
    tum_link *link = context;
    unsigned status =
        link->listener->web->network->is_stopping ? LWS_CLOSE_STATUS_GOINGAWAY : LWS_CLOSE_STATUS_POLICY_VIOLATION;
    uint8_t frame[LWS_PRE + 4] = {[LWS_PRE] = FINAL | CLOSE, 2, status >> 8, status & 0xff};
    if (!link->is_closing && lws_write(link->wsi, frame + LWS_PRE, 4, LWS_WRITE_HTTP) < 0) tum_link_close(link);
    tum_link_finish(link);
}

static void receive(tum_link *link, const uint8_t *data, size_t size) {
    bool is_binary = lws_frame_is_binary(link->wsi), is_last = lws_is_final_fragment(link->wsi);
    if (is_binary) tum_connection_received(link->connection, data, size);
    bool is_empty = !size && is_last && lws_is_first_fragment(link->wsi);
    if (is_binary && !is_empty && !(is_last && tum_connection_is_mid_message(link->connection))) return;
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "got %s; want one whole MessagePack message in each binary frame",
               !is_binary ? "a text frame"
               : is_empty ? "an empty frame"
                          : "a frame that ends inside a message");
    tum_connection_refuse_input(link->connection, &fault);
}

int tum_on_websocket(tum_link *link, enum lws_callback_reasons reason, void *data, size_t size) {
    static const tum_transport transport = {.send = send_messages,
                                            .set_reading = tum_link_set_reading,
                                            .finish = finish,
                                            .close = tum_link_close,
                                            .has_hung_up = tum_link_has_hung_up};
    if (reason == LWS_CALLBACK_ESTABLISHED) return tum_link_connect(link, &transport) ? 0 : -1;
    if (!link->connection) return 0;
    if (reason == LWS_CALLBACK_RECEIVE) receive(link, data, size);
    if (reason == LWS_CALLBACK_SERVER_WRITEABLE && link->is_sending && flush(link))
        tum_connection_sent(link->connection);
    return reason == LWS_CALLBACK_WS_PEER_INITIATED_CLOSE && link->is_finished; // it answers ours, and needs no echo
}
