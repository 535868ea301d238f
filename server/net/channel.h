// A channel is one accepted socket, with the state of whatever it speaks: the raw protocol (raw.c), HTTP (http.c) or
// WebSocket (websocket.c). From the socket up, the layers are stream, channel, connection and session.
//
// A channel is *pending* until it has finished its TLS or WebSocket handshake and has a connection. A plain HTTP
// request never gets further.
//
// The main thread makes a channel, and hands it to a loop. Listeners and the frontend are shared by all loops.
#pragma once
#include "server/net/frontend.h"
#include "server/net/metrics.h"
#include "server/net/pending.h"
#include "server/net/stream.h"

enum { TUM_MAX_LISTENERS = 3 };

typedef struct tum_channel tum_channel;

typedef struct {
    tum_tcp_listener tcp;
    tum_frontend *frontend;
    unsigned serves; // TUM_SERVES_ bits
    bool has_tls;
    tum_pending_list pending;
    atomic_uint scrapes; // /metrics responses on their way
} tum_listener;

struct tum_frontend {
    tum_network *network;
    const tum_frontend_options *options;
    SSL_CTX *tls; // for new sockets; only for the main thread
    tum_listener listeners[TUM_MAX_LISTENERS];
    uint32_t listener_count;
    uv_timer_t deadlines; // on the main loop; runs while any channel is pending
    tum_http_counters counters;
    _Atomic uint64_t next_warning_ms; // of a refused Host or Origin
};

struct tum_channel {
    tum_stream stream; // first, so that a handler can cast it
    tum_listener *listener;
    tum_loop *loop;
    tum_job opening; // by which it comes to that loop
    SSL_CTX *tls;    // with a reference, until then; or NULL
    int socket;
    tum_pending_socket pending;
    tum_place place;
    tum_connection *connection;         // or NULL
    struct tum_http_exchange *exchange; // http.c's
    struct tum_websocket *websocket;    // websocket.c's
    const uint8_t *unsent, *unsent_end; // of a response, or of the connection's output
    bool is_sending;                    // the connection waits to hear that its output is sent
};

extern const tum_stream_handler tum_raw_handler, tum_http_handler;
// Makes a connection of a channel that speaks the protocol with no frames.
void tum_open_raw(tum_channel *channel);
// The same, for one that has been sent the answer to its WebSocket handshake.
void tum_open_websocket(tum_channel *channel);

// Gives it a connection, so that it is no longer pending; or closes it, if it has been evicted.
void tum_channel_connect(tum_channel *channel, const tum_transport *transport);
void tum_channel_set_deadline(tum_channel *channel, uint32_t seconds);
// Ends a pending channel's output, and lets the peer go on sending for a moment, since a close with unread input could
// destroy the answer on its way.
void tum_channel_linger(tum_channel *channel);
// Writes as much of `unsent` as the stream takes, and returns whether the socket has it all.
bool tum_channel_write(tum_channel *channel);

// For one that has no stream, or whose stream has closed.
void tum_channel_free(tum_channel *channel);

// Parts of a tum_transport.
void tum_channel_set_reading(void *channel, bool on);
void tum_channel_close(void *channel);
bool tum_channel_has_hung_up(void *channel);

// Parts of a tum_stream_handler.
void tum_channel_prefetch(tum_stream *stream);
void tum_channel_ended(tum_stream *stream);
void tum_channel_failed(tum_stream *stream);
void tum_channel_closed(tum_stream *stream);
