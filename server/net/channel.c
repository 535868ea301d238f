#include "server/net/channel.h"

#include <assert.h>

enum { LINGER_SECONDS = 2 };

static void remove_from_pending(tum_channel *channel) {
    if (!channel->is_pending) return;
    assert(channel->listener->pending_count > 0);
    channel->is_pending = false;
    TAILQ_REMOVE(&channel->listener->pending, channel, pending_entry);
    channel->listener->pending_count--;
}

void tum_channel_connect(tum_channel *channel, const tum_transport *transport) {
    assert(!channel->connection);
    remove_from_pending(channel);
    channel->connection =
        tum_connection_open(channel->listener->frontend->network, transport, channel, channel->stream.socket);
    if (channel->stream.has_failed) tum_connection_failed(channel->connection);
}

void tum_channel_set_deadline(tum_channel *channel, uint32_t seconds) {
    channel->deadline_ms = uv_now(channel->stream.poll.loop) + 1000ull * seconds;
}

void tum_channel_linger(tum_channel *channel) {
    tum_stream_finish(&channel->stream);
    tum_channel_set_deadline(channel, LINGER_SECONDS);
    if (channel->stream.has_ended) tum_channel_close(channel);
}

bool tum_channel_write(tum_channel *channel) {
    assert(channel->unsent <= channel->unsent_end);
    channel->unsent +=
        tum_stream_write(&channel->stream, channel->unsent, (size_t)(channel->unsent_end - channel->unsent));
    return channel->unsent == channel->unsent_end && !channel->stream.is_blocked;
}

void tum_channel_set_reading(void *channel, bool on) { tum_stream_set_reading(channel, on); }

void tum_channel_close(void *channel) {
    remove_from_pending(channel);
    tum_stream_close(channel);
}

bool tum_channel_has_hung_up(void *channel) { return tum_stream_has_hung_up(channel); }

void tum_channel_ended(tum_stream *stream) {
    tum_channel *channel = (tum_channel *)stream;
    if (channel->connection)
        tum_connection_ended(channel->connection);
    else
        tum_channel_close(channel);
}

// A pending channel is still read: its commands may lie behind the end of its handshake.
void tum_channel_failed(tum_stream *stream) {
    tum_channel *channel = (tum_channel *)stream;
    if (channel->connection) tum_connection_failed(channel->connection);
}

void tum_channel_closed(tum_stream *stream) {
    tum_channel *channel = (tum_channel *)stream;
    assert(!channel->is_pending);
    if (channel->connection) tum_connection_closed(channel->connection);
    free(channel);
}
