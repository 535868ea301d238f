// The raw transport: the protocol with no frames around it, over TCP, or inside TLS.
#include <assert.h>

#include "server/net/channel.h"

static bool send_bytes(void *context, const uint8_t *data, size_t size) {
    tum_channel *channel = context;
    assert(!channel->is_sending);
    channel->unsent = data;
    channel->unsent_end = data + size;
    channel->is_sending = !tum_channel_write(channel);
    return !channel->is_sending;
}

static void on_drained(tum_stream *stream) {
    tum_channel *channel = (tum_channel *)stream;
    if (!channel->is_sending || !tum_channel_write(channel)) return;
    channel->is_sending = false;
    tum_connection_sent(channel->connection);
}

static void finish(void *channel) { tum_stream_finish(channel); }

void tum_open_raw(tum_channel *channel) {
    static const tum_transport transport = {
        .send = send_bytes,
        .set_reading = tum_channel_set_reading,
        .finish = finish,
        .close = tum_channel_close,
        .has_hung_up = tum_channel_has_hung_up,
        .channel_bytes = sizeof *channel,
    };
    tum_channel_connect(channel, &transport);
}

static void on_secured(tum_stream *stream) { tum_open_raw((tum_channel *)stream); }

static void refuse_plain_text(tum_channel *channel) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "this port speaks only TLS: connect to tls://HOST:PORT");
    tum_writer notice = {0};
    tum_put_fault_notice(&notice, "error", &fault);
    tum_stream_put(&channel->stream, notice.data, notice.size);
    tum_writer_free(&notice);
    tum_channel_linger(channel);
}

static void on_received(tum_stream *stream, const uint8_t *data, size_t size) {
    tum_channel *channel = (tum_channel *)stream;
    if (!stream->lacks_tls)
        tum_connection_received(channel->connection, data, size);
    else if (!stream->is_finished)
        refuse_plain_text(channel);
}

const tum_stream_handler tum_raw_handler = {
    .secured = on_secured,
    .prefetch = tum_channel_prefetch,
    .received = on_received,
    .ended = tum_channel_ended,
    .drained = on_drained,
    .failed = tum_channel_failed,
    .closed = tum_channel_closed,
};
