// libuv listens, and libwebsockets adopts each socket. So all listeners bind, tune and fail alike, and what a client
// may reach depends on the listener alone: libwebsockets would pick among virtual hosts by the client's word.
#include <errno.h>
#include <openssl/err.h>

#include "server/net/link.h"

enum {
    // Every read must have room for a whole record. libwebsockets 4.1 loops for ever if a WebSocket's reading is
    // turned off with a record half read.
    TLS_RECORD_BYTES = 16 << 10,
    READ_BYTES = 4 * TLS_RECORD_BYTES,
    HEADER_BYTES = 8 << 10,
    WRITE_BYTES = 8 << 20,
    MIN_VISITORS = 32,
};

// ---- Links

bool tum_link_lacks_tls(const tum_link *link) { return link->listener->has_tls && !lws_get_ssl(link->wsi); }

bool tum_link_connect(tum_link *link, const tum_transport *transport) {
    tum_network *network = link->listener->web->network;
    if (link->is_closing || network->is_stopping || tum_link_lacks_tls(link)) return false;
    lws_dll2_remove(&link->visit);
    lws_set_timeout(link->wsi, NO_PENDING_TIMEOUT, 0);
    link->connection = tum_connection_open(network, transport, link, lws_get_socket_fd(link->wsi));
    return true;
}

// Not by lws_write: while that holds unsent bytes for anything but a WebSocket, it reads nothing, and so any input
// keeps the loop spinning.
bool tum_link_write(tum_link *link) {
    SSL *tls = lws_get_ssl(link->wsi);
    while (link->unsent < link->unsent_end && !link->is_closing) {
        size_t left = (size_t)(link->unsent_end - link->unsent);
        ERR_clear_error();
        ssize_t taken = tls ? SSL_write(tls, link->unsent, left < TLS_RECORD_BYTES ? (int)left : TLS_RECORD_BYTES)
                            : write(lws_get_socket_fd(link->wsi), link->unsent, left);
        if (taken > 0)
            link->unsent += taken;
        else if (tls ? SSL_get_error(tls, (int)taken) == SSL_ERROR_WANT_WRITE : errno == EAGAIN)
            break;
        else
            tum_link_close(link);
    }
    return link->unsent == link->unsent_end;
}

void tum_link_set_reading(void *context, bool on) {
    tum_link *link = context;
    if (!link->is_closing) lws_rx_flow_control(link->wsi, on);
}

void tum_link_finish(void *context) {
    tum_link *link = context;
    link->is_finished = true;
    if (link->is_closing || lws_partial_buffered(link->wsi)) return;
    if (lws_get_ssl(link->wsi)) SSL_shutdown(lws_get_ssl(link->wsi));
    shutdown(lws_get_socket_fd(link->wsi), SHUT_WR);
}

void tum_link_close(void *context) {
    tum_link *link = context;
    if (link->is_closing) return;
    link->is_closing = true;
    lws_dll2_remove(&link->visit);
    lws_set_timeout(link->wsi, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
    lws_cancel_service(link->listener->web->context); // it looks at its timeouts only when it wakes
}

bool tum_link_has_hung_up(void *context) {
    tum_link *link = context;
    return poll(&(struct pollfd){.fd = lws_get_socket_fd(link->wsi), .events = POLLRDHUP}, 1, 0) > 0;
}

static void end_link(tum_link *link) {
    link->is_closing = true;
    lws_dll2_remove(&link->visit);
    if (link->connection) tum_connection_closed(link->connection);
    link->connection = NULL;
    if (link->metrics.data) link->listener->scrapes--;
    tum_writer_free(&link->metrics);
}

static int on_call(struct lws *wsi, enum lws_callback_reasons reason, void *user, void *data, size_t size) {
    if (reason == LWS_CALLBACK_OPENSSL_LOAD_EXTRA_SERVER_VERIFY_CERTS) {
        ((tum_web *)lws_get_vhost_user(data))->tls = user;
        return 0;
    }
    tum_link *link = wsi ? lws_get_opaque_user_data(wsi) : NULL;
    if (!link) return 0;
    link->wsi = wsi;
    switch (reason) {
    case LWS_CALLBACK_CLOSED:
    case LWS_CALLBACK_CLOSED_HTTP:
    case LWS_CALLBACK_RAW_CLOSE: end_link(link); return 0;
    case LWS_CALLBACK_WSI_DESTROY:
        end_link(link);
        free(link);
        return 0;
    default:
        if (link->listener->serves == TUM_SERVES_STREAM) return tum_on_tls(link, reason, data, size);
        return (link->may_upgrade ? tum_on_websocket : tum_on_http)(link, reason, data, size);
    }
}

// ---- Listeners

// Visitors may have the places that connections have left free. Past that the oldest goes, so that sockets which say
// nothing can't keep others out.
static void make_place(tum_web_listener *listener) {
    const tum_network *network = listener->web->network;
    uint32_t free_places = network->host->options.limits.max_connections - network->admitted;
    while (listener->visitors.count >= MIN_VISITORS + (listener->serves == TUM_SERVES_METRICS ? 0 : free_places))
        tum_link_close(lws_container_of(listener->visitors.head, tum_link, visit));
}

static void adopt(tum_tcp_listener *tcp, int socket) {
    tum_web_listener *listener = (tum_web_listener *)tcp;
    make_place(listener);
    tum_link *link = tum_alloc(1, sizeof *link);
    link->listener = listener;
    // If this fails it closes the socket, and either has made no use of the link or destroys it later.
    struct lws *wsi = lws_adopt_descriptor_vhost_via_info(&(lws_adopt_desc_t){
        .vh = listener->web->vhost,
        .type = LWS_ADOPT_SOCKET | (listener->serves == TUM_SERVES_STREAM ? 0 : LWS_ADOPT_HTTP) |
                (listener->has_tls ? LWS_ADOPT_ALLOW_SSL : 0),
        .fd.sockfd = socket,
        .opaque = link,
    });
    if (!wsi) {
        if (!link->wsi) free(link);
        return;
    }
    link->wsi = wsi;
    if (!link->connection && !link->is_closing) lws_dll2_add_tail(&link->visit, &listener->visitors);
}

bool tum_web_listen(tum_web *web, unsigned serves, struct sockaddr_storage *address, tum_fault *fault) {
    tum_web_listener *listener = &web->listeners[web->listener_count++];
    *listener = (tum_web_listener){
        .web = web, .serves = serves, .has_tls = web->options->tls_cert && serves != TUM_SERVES_METRICS};
    listener->tcp.adopt = adopt;
    return tum_tcp_listen(&listener->tcp, web->network, address, fault);
}

// ---- Its life

tum_web *tum_web_create(tum_network *network, const tum_web_options *options, tum_fault *fault) {
    static const struct lws_protocols protocols[] = {
        {.name = "tumble", .callback = on_call, .rx_buffer_size = TLS_RECORD_BYTES, .tx_packet_size = WRITE_BYTES},
        {0}};
    // TCP notices dead peers. A ping's answer would wait behind commands that are held back, and look like one.
    static const lws_retry_bo_t no_pings = {0};
    tum_web *web = tum_alloc(1, sizeof *web);
    web->network = network;
    web->options = options;
    int first_message_seconds = (int)network->host->options.limits.first_message_seconds;
    // A client that speaks plain text to a TLS port is let through only to be told so.
    uint64_t tls_options = LWS_SERVER_OPTION_CREATE_VHOST_SSL_CTX | LWS_SERVER_OPTION_ALLOW_NON_SSL_ON_SSL_PORT |
                           LWS_SERVER_OPTION_ALLOW_HTTP_ON_HTTPS_LISTENER | LWS_SERVER_OPTION_DISABLE_OS_CA_CERTS;
    struct lws_context_creation_info info = {
        .options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_EXPLICIT_VHOSTS | (options->tls_cert ? tls_options : 0),
        .foreign_loops = (void *[]){network->loop},
        .pcontext = &web->context,
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = protocols,
        .user = web,
        .alpn = "http/1.1",
        .ssl_info_event_mask = SSL_CB_HANDSHAKE_DONE,
        .pt_serv_buf_size = READ_BYTES,
        .max_http_header_data = HEADER_BYTES,
        .timeout_secs = first_message_seconds,
        .timeout_secs_ah_idle = first_message_seconds,
        .retry_and_idle_policy = &no_pings,
        .gid = -1,
        .uid = -1,
    };
    lws_set_log_level(0, NULL); // it would log what clients send
    web->context = lws_create_context(&info);
    web->vhost = web->context ? lws_create_vhost(web->context, &info) : NULL;
    if (!web->vhost)
        tum_refuse(fault, TUM_CODE_UNAVAILABLE, "libwebsockets didn't start; is its plug-in for libuv installed?");
    else if (!options->tls_cert || tum_web_reload_certificate(web, fault))
        return web;
    tum_web_destroy(web);
    return NULL;
}

bool tum_web_reload_certificate(tum_web *web, tum_fault *fault) {
    return tum_load_certificate(web->tls, web->options, fault);
}

void tum_web_stop(tum_web *web) {
    for (uint32_t i = 0; i < web->listener_count; i++) tum_tcp_close(&web->listeners[i].tcp);
}

// On a loop that is not its own, libwebsockets closes its handles in steps, and clears `context` after the last.
void tum_web_destroy(tum_web *web) {
    for (int step = 0; step < 3 && web->context; step++) {
        lws_context_destroy(web->context);
        uv_run(web->network->loop, UV_RUN_NOWAIT);
        uv_run(web->network->loop, UV_RUN_NOWAIT);
    }
    tum_writer_free(&web->frames);
    free(web);
}
