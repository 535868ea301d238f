#include "server/net/channel.h"

#include <assert.h>

enum { LINGER_SECONDS = 2 };

static bool remove_from_pending(tum_channel *channel) {
    return tum_pending_remove(&channel->listener->pending, &channel->pending);
}

void tum_channel_connect(tum_channel *channel, const tum_transport *transport) {
    assert(!channel->connection);
    if (!remove_from_pending(channel)) {
        tum_stream_close(&channel->stream);
        return;
    }

    if (channel->place.verdict == TUM_UNDECIDED)
        channel->place = tum_admission_ask(&channel->loop->network->admission, channel->socket);
    channel->connection = tum_connection_open(channel->loop, transport, channel, channel->socket, channel->place);
    if (channel->stream.has_failed) tum_connection_failed(channel->connection);
}

void tum_channel_set_deadline(tum_channel *channel, uint32_t seconds) {
    channel->pending.deadline_ms = uv_now(channel->loop->uv) + 1000ull * seconds;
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

void tum_channel_prefetch(tum_stream *stream) {
    const tum_channel *channel = (tum_channel *)stream;
    if (channel->connection) tum_connection_prefetch(channel->connection);
}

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

void tum_channel_free(tum_channel *channel) {
    tum_admission_release(&channel->loop->network->admission, channel->place);
    channel->loop->sockets--;
    free(channel);
}

void tum_channel_closed(tum_stream *stream) {
    tum_channel *channel = (tum_channel *)stream;
    if (channel->connection) tum_connection_closed(channel->connection);
    tum_channel_free(channel);
}
