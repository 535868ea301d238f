// What web.c shares with the handlers of its sockets: direct.c, http.c and websocket.c.
#pragma once
#include <sys/queue.h>

#include "server/net/metrics.h"
#include "server/net/stream.h"
#include "server/net/web.h"

enum { TUM_MAX_WEB_LISTENERS = 3 };

typedef struct tum_link tum_link;

typedef struct {
    tum_tcp_listener tcp;
    tum_web *web;
    unsigned serves;
    bool has_tls;
    TAILQ_HEAD(, tum_link) visitors; // oldest first
    uint32_t visitor_count;
    uint32_t scrapes; // /metrics responses on their way
} tum_web_listener;

struct tum_web {
    tum_network *network;
    const tum_web_options *options;
    SSL_CTX *tls; // for new sockets
    tum_web_listener listeners[TUM_MAX_WEB_LISTENERS];
    uint32_t listener_count;
    uv_timer_t deadlines; // runs while there are visitors
    tum_writer frames;    // scratch
    tum_web_counts counts;
    uint64_t next_warning_ms;
};

// One socket. It is a visitor until it has shaken hands and has a connection; an HTTP request never gets further.
struct tum_link {
    tum_stream stream; // first, so that a handler can cast it
    tum_web_listener *listener;
    TAILQ_ENTRY(tum_link) visit;
    uint64_t deadline_ms; // when a visitor is closed
    tum_connection *connection;
    struct tum_exchange *exchange;      // http.c's
    struct tum_websocket *websocket;    // websocket.c's
    const uint8_t *unsent, *unsent_end; // of a response, or of the connection's output
    bool is_visitor;
    bool is_sending; // the connection waits to hear that its output is sent
};

extern const tum_stream_handler tum_direct_handler, tum_http_handler;
// Makes a connection of a link that speaks the protocol with no frames.
void tum_open_direct(tum_link *link);
// The same, for one that has been sent the answer to its WebSocket handshake.
void tum_open_websocket(tum_link *link);

// Gives a visitor its connection.
void tum_link_connect(tum_link *link, const tum_transport *transport);
void tum_link_set_deadline(tum_link *link, uint32_t seconds);
// Ends a visitor's output and lets it go on sending for a moment, since a close with unread input could destroy the
// answer on its way.
void tum_link_linger(tum_link *link);
// Writes as much of `unsent` as the stream takes, and returns whether the socket has it all.
bool tum_link_write(tum_link *link);
// Parts of a tum_transport.
void tum_link_set_reading(void *link, bool on);
void tum_link_close(void *link);
bool tum_link_has_hung_up(void *link);
// Parts of a tum_stream_handler.
void tum_link_ended(tum_stream *stream);
void tum_link_failed(tum_stream *stream);
void tum_link_closed(tum_stream *stream);
