// What web.c shares with the handlers of its sockets: http.c, websocket.c and tls.c.
#pragma once
#include <libwebsockets.h>

#include "server/net/metrics.h"
#include "server/net/web.h"

enum { TUM_MAX_WEB_LISTENERS = 3 };

typedef struct {
    tum_tcp_listener tcp;
    tum_web *web;
    unsigned serves;
    bool has_tls;
    lws_dll2_owner_t visitors; // its links that have no connection, oldest first
    uint32_t scrapes;          // /metrics responses on their way
} tum_web_listener;

struct tum_web {
    tum_network *network;
    const tum_web_options *options;
    struct lws_context *context;
    struct lws_vhost *vhost;
    SSL_CTX *tls;
    tum_web_listener listeners[TUM_MAX_WEB_LISTENERS];
    uint32_t listener_count;
    tum_writer frames; // scratch
    tum_web_counts counts;
    uint64_t next_warning_ms;
};

// One socket. It is a visitor until it has shaken hands and has a connection; an HTTP request never gets further.
typedef struct {
    lws_dll2_t visit;
    tum_web_listener *listener;
    struct lws *wsi;
    tum_connection *connection;
    const uint8_t *unsent, *unsent_end; // of a response, or of the connection's output
    size_t message_left;                // of the WebSocket message that `unsent` is inside
    tum_writer metrics;
    uint32_t retry_ms; // of a response that the socket has not taken
    bool may_upgrade, is_sending, is_finished, is_closing;
} tum_link;

// Each takes libwebsockets' calls for one kind of link, and returns nonzero to close it.
int tum_on_http(tum_link *link, enum lws_callback_reasons reason, void *data, size_t size);
int tum_on_websocket(tum_link *link, enum lws_callback_reasons reason, void *data, size_t size);
int tum_on_tls(tum_link *link, enum lws_callback_reasons reason, void *data, size_t size);

bool tum_link_lacks_tls(const tum_link *link);
// Gives a visitor its connection. Returns false if it is too late, or lacks TLS.
bool tum_link_connect(tum_link *link, const tum_transport *transport);
// Writes as much of `unsent` as the socket takes, and returns whether that was all. A failure closes the link.
bool tum_link_write(tum_link *link);
// Parts of a tum_transport.
void tum_link_set_reading(void *link, bool on);
void tum_link_finish(void *link);
void tum_link_close(void *link);
bool tum_link_has_hung_up(void *link);

// Leaves `tls` as it was after a refusal.
bool tum_load_certificate(SSL_CTX *tls, const tum_web_options *options, tum_fault *fault);
