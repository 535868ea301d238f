#include "server/net/link.h"

enum { LINGER_SECONDS = 2 };

static void end_visit(tum_link *link) {
    if (!link->is_visitor) return;
    link->is_visitor = false;
    TAILQ_REMOVE(&link->listener->visitors, link, visit);
    link->listener->visitor_count--;
}

void tum_link_connect(tum_link *link, const tum_transport *transport) {
    end_visit(link);
    link->connection = tum_connection_open(link->listener->web->network, transport, link, link->stream.socket);
    if (link->stream.has_failed) tum_connection_failed(link->connection);
}

void tum_link_set_deadline(tum_link *link, uint32_t seconds) {
    link->deadline_ms = uv_now(link->stream.poll.loop) + 1000ull * seconds;
}

void tum_link_linger(tum_link *link) {
    tum_stream_finish(&link->stream);
    tum_link_set_deadline(link, LINGER_SECONDS);
    if (link->stream.has_ended) tum_link_close(link);
}

bool tum_link_write(tum_link *link) {
    link->unsent += tum_stream_write(&link->stream, link->unsent, (size_t)(link->unsent_end - link->unsent));
    return link->unsent == link->unsent_end && !link->stream.is_blocked;
}

void tum_link_set_reading(void *link, bool on) { tum_stream_set_reading(link, on); }

void tum_link_close(void *link) {
    end_visit(link);
    tum_stream_close(link);
}

bool tum_link_has_hung_up(void *link) { return tum_stream_has_hung_up(link); }

void tum_link_ended(tum_stream *stream) {
    tum_link *link = (tum_link *)stream;
    if (link->connection)
        tum_connection_ended(link->connection);
    else
        tum_link_close(link);
}

// A visitor is read on too: its commands may lie behind the end of its handshake.
void tum_link_failed(tum_stream *stream) {
    tum_link *link = (tum_link *)stream;
    if (link->connection) tum_connection_failed(link->connection);
}

void tum_link_closed(tum_stream *stream) {
    tum_link *link = (tum_link *)stream;
    if (link->connection) tum_connection_closed(link->connection);
    free(link);
}
