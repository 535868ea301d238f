#include "server/net/frontend.h"

#include <assert.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include "server/net/channel.h"
#include "server/net/tls.h"

enum { MIN_PENDING = 32, DEADLINE_CHECK_MS = 250 };

// ---- Pending channels

static void evict_overdue(uv_timer_t *timer) {
    tum_frontend *frontend = timer->data;
    uint32_t still_pending = 0;
    for (uint32_t i = 0; i < frontend->listener_count; i++)
        still_pending += tum_pending_evict_overdue(&frontend->listeners[i].pending, uv_now(timer->loop));
    if (!still_pending) uv_timer_stop(timer);
}

// Pending channels may have the places that connections have left free. Past that the oldest is evicted, so that
// sockets which send nothing can't keep others out.
static void add_to_pending(tum_channel *channel) {
    tum_listener *listener = channel->listener;
    tum_frontend *frontend = listener->frontend;
    const tum_network *network = frontend->network;
    const tum_limits *limits = &network->host->options.limits;
    uint32_t max_pending = MIN_PENDING;
    if (listener->serves != TUM_SERVES_METRICS) max_pending += limits->max_connections - network->admission.admitted;

    channel->pending.socket = channel->socket;
    channel->pending.deadline_ms = uv_now(network->main_loop) + 1000ull * limits->first_message_seconds;
    tum_pending_add(&listener->pending, &channel->pending, max_pending);
    if (!uv_is_active((uv_handle_t *)&frontend->deadlines))
        uv_timer_start(&frontend->deadlines, evict_overdue, DEADLINE_CHECK_MS, DEADLINE_CHECK_MS);
}

// ---- Listeners

static bool has_handshake(const tum_listener *listener) {
    return listener->has_tls || listener->serves != TUM_SERVES_RAW;
}

// On the channel's own loop.
static void open_channel(tum_job *job) {
    tum_channel *channel = (tum_channel *)((char *)job - offsetof(tum_channel, opening));
    tum_listener *listener = channel->listener;
    const tum_stream_handler *handler = listener->serves == TUM_SERVES_RAW ? &tum_raw_handler : &tum_http_handler;
    bool is_open = tum_stream_open(&channel->stream, channel->loop->uv, &channel->loop->pacer, channel->socket,
                                   channel->tls, handler);
    SSL_CTX_free(channel->tls);
    channel->tls = NULL;

    if (!is_open) {
        tum_pending_remove(&listener->pending, &channel->pending);
        close(channel->socket);
        tum_channel_free(channel);
    } else if (!has_handshake(listener)) {
        tum_open_raw(channel);
    }
}

static void on_accept(tum_tcp_listener *tcp, int socket) {
    tum_listener *listener = (tum_listener *)tcp;
    tum_channel *channel = tum_alloc(1, sizeof *channel);
    channel->listener = listener;
    channel->loop = tum_network_choose_loop(tcp->network);
    channel->opening.run = open_channel;
    channel->socket = socket;
    if (listener->has_tls) {
        channel->tls = listener->frontend->tls;
        SSL_CTX_up_ref(channel->tls);
    }

    // Asking here gives the last places to those that came first, whichever loop is quicker.
    if (has_handshake(listener))
        add_to_pending(channel);
    else
        channel->place = tum_admission_ask(&tcp->network->admission, socket);
    tum_loop_post(channel->loop, &channel->opening);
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
    tum_pending_init(&listener->pending);
    return tum_tcp_listen(&listener->tcp, frontend->network, address, fault);
}

// ---- Creating and destroying

tum_frontend *tum_frontend_create(tum_network *network, const tum_frontend_options *options, tum_fault *fault) {
    SSL_CTX *tls = options->tls_cert ? tum_load_certificate(options->tls_cert, options->tls_key, fault) : NULL;
    if (options->tls_cert && !tls) return NULL;

    tum_frontend *frontend = tum_alloc(1, sizeof *frontend);
    *frontend = (tum_frontend){.network = network, .options = options, .tls = tls, .deadlines.data = frontend};
    uv_timer_init(network->main_loop, &frontend->deadlines);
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
        tum_pending_evict_overdue(&listener->pending, UINT64_MAX);
    }
    uv_close((uv_handle_t *)&frontend->deadlines, NULL);
}

void tum_frontend_destroy(tum_frontend *frontend) {
    uv_run(frontend->network->main_loop, UV_RUN_NOWAIT); // handles that are closing still point into it
    SSL_CTX_free(frontend->tls);
    for (uint32_t i = 0; i < frontend->listener_count; i++) tum_pending_free(&frontend->listeners[i].pending);
    free(frontend);
}
