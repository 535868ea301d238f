#include "server/net/frontend.h"

#include <assert.h>
#include <openssl/ssl.h>

#include "server/net/channel.h"
#include "server/net/tls.h"

enum { MIN_PENDING = 32, DEADLINE_CHECK_MS = 250 };

// ---- Pending channels

static void close_overdue(uv_timer_t *timer) {
    tum_frontend *frontend = timer->data;
    uint32_t still_pending = 0;
    for (uint32_t i = 0; i < frontend->listener_count; i++) {
        tum_channel *channel = TAILQ_FIRST(&frontend->listeners[i].pending);
        while (channel) {
            tum_channel *next = TAILQ_NEXT(channel, pending_entry);
            if (channel->deadline_ms <= uv_now(timer->loop)) tum_channel_close(channel);
            channel = next;
        }
        still_pending += frontend->listeners[i].pending_count;
    }
    if (!still_pending) uv_timer_stop(timer);
}

// Pending channels may have the places that connections have left free. Past that the oldest is closed, so that sockets
// which send nothing can't keep others out.
static void evict_oldest_pending(tum_listener *listener) {
    const tum_network *network = listener->frontend->network;
    uint32_t max_pending = MIN_PENDING;
    if (listener->serves != TUM_SERVES_METRICS)
        max_pending += network->host->options.limits.max_connections - network->admitted;
    while (listener->pending_count >= max_pending) tum_channel_close(TAILQ_FIRST(&listener->pending));
}

static void add_to_pending(tum_channel *channel) {
    tum_listener *listener = channel->listener;
    tum_frontend *frontend = listener->frontend;
    evict_oldest_pending(listener);

    channel->is_pending = true;
    TAILQ_INSERT_TAIL(&listener->pending, channel, pending_entry);
    listener->pending_count++;

    tum_channel_set_deadline(channel, frontend->network->host->options.limits.first_message_seconds);
    if (!uv_is_active((uv_handle_t *)&frontend->deadlines))
        uv_timer_start(&frontend->deadlines, close_overdue, DEADLINE_CHECK_MS, DEADLINE_CHECK_MS);
}

// ---- Listeners

static void on_accept(tum_tcp_listener *tcp, int socket) {
    tum_listener *listener = (tum_listener *)tcp;
    bool is_raw = listener->serves == TUM_SERVES_RAW;
    tum_channel *channel = tum_alloc(1, sizeof *channel);
    channel->listener = listener;

    SSL_CTX *tls = listener->has_tls ? listener->frontend->tls : NULL;
    const tum_stream_handler *handler = is_raw ? &tum_raw_handler : &tum_http_handler;
    if (!tum_stream_open(&channel->stream, tcp->network->loop, socket, tls, handler))
        free(channel);
    else if (is_raw && !tls)
        tum_open_raw(channel);
    else
        add_to_pending(channel);
}

bool tum_frontend_listen(tum_frontend *frontend, unsigned serves, struct sockaddr_storage *address, tum_fault *fault) {
    assert(frontend->listener_count < TUM_MAX_LISTENERS);
    tum_listener *listener = &frontend->listeners[frontend->listener_count++];
    *listener = (tum_listener){
        .tcp.on_accept = on_accept,
        .frontend = frontend,
        .serves = serves,
        .has_tls = frontend->tls && serves != TUM_SERVES_METRICS,
    };
    TAILQ_INIT(&listener->pending);
    return tum_tcp_listen(&listener->tcp, frontend->network, address, fault);
}

// ---- Creating and destroying

tum_frontend *tum_frontend_create(tum_network *network, const tum_frontend_options *options, tum_fault *fault) {
    SSL_CTX *tls = options->tls_cert ? tum_load_certificate(options->tls_cert, options->tls_key, fault) : NULL;
    if (options->tls_cert && !tls) return NULL;

    tum_frontend *frontend = tum_alloc(1, sizeof *frontend);
    *frontend = (tum_frontend){.network = network, .options = options, .tls = tls, .deadlines.data = frontend};
    uv_timer_init(network->loop, &frontend->deadlines);
    return frontend;
}

// A context keeps a certificate for each type of key, so a renewal needs a new one. Each socket holds on to its own.
bool tum_frontend_reload_certificate(tum_frontend *frontend, tum_fault *fault) {
    SSL_CTX *renewed = tum_load_certificate(frontend->options->tls_cert, frontend->options->tls_key, fault);
    if (!renewed || !tum_check_certificate_dates(renewed, frontend->options->tls_cert, fault)) {
        SSL_CTX_free(renewed);
        return false;
    }

    SSL_CTX_free(frontend->tls);
    frontend->tls = renewed;
    return true;
}

void tum_frontend_stop(tum_frontend *frontend) {
    for (uint32_t i = 0; i < frontend->listener_count; i++) {
        tum_listener *listener = &frontend->listeners[i];
        tum_tcp_close(&listener->tcp);
        while (listener->pending_count) tum_channel_close(TAILQ_FIRST(&listener->pending));
    }
    uv_close((uv_handle_t *)&frontend->deadlines, NULL);
}

void tum_frontend_destroy(tum_frontend *frontend) {
    uv_run(frontend->network->loop, UV_RUN_NOWAIT); // handles that are closing still point into it
    SSL_CTX_free(frontend->tls);
    tum_writer_free(&frontend->frames);
    free(frontend);
}
