// The protocol with no frames around it: over TCP, or inside TLS.
#include "server/net/link.h"

static bool send_bytes(void *context, const uint8_t *data, size_t size) {
    tum_link *link = context;
    link->unsent = data;
    link->unsent_end = data + size;
    link->is_sending = !tum_link_write(link);
    return !link->is_sending;
}

static void on_drained(tum_stream *stream) {
    tum_link *link = (tum_link *)stream;
    if (!link->is_sending || !tum_link_write(link)) return;
    link->is_sending = false;
    tum_connection_sent(link->connection);
}

static void finish(void *link) { tum_stream_finish(link); }

void tum_open_direct(tum_link *link) {
    static const tum_transport transport = {.send = send_bytes,
                                            .set_reading = tum_link_set_reading,
                                            .finish = finish,
                                            .close = tum_link_close,
                                            .has_hung_up = tum_link_has_hung_up};
    tum_link_connect(link, &transport);
}

static void on_secured(tum_stream *stream) { tum_open_direct((tum_link *)stream); }

static void refuse_plain_text(tum_link *link) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "this port speaks only TLS: connect to tls://HOST:PORT");
    tum_writer notice = {0};
    tum_put_fault_notice(&notice, "error", &fault);
    tum_stream_put(&link->stream, notice.data, notice.size);
    tum_writer_free(&notice);
    tum_link_linger(link);
}

static void on_received(tum_stream *stream, const uint8_t *data, size_t size) {
    tum_link *link = (tum_link *)stream;
    if (!stream->lacks_tls)
        tum_connection_received(link->connection, data, size);
    else if (!stream->is_finished)
        refuse_plain_text(link);
}

const tum_stream_handler tum_direct_handler = {.secured = on_secured,
                                               .received = on_received,
                                               .ended = tum_link_ended,
                                               .drained = on_drained,
                                               .failed = tum_link_failed,
                                               .closed = tum_link_closed};
