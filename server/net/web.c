#include "server/net/web.h"

#include <openssl/ssl.h>

#include "server/net/link.h"
#include "server/net/tls.h"

enum { MIN_VISITORS = 32, DEADLINE_CHECK_MS = 250 };

// ---- Visitors

static void close_overdue(uv_timer_t *timer) {
    tum_web *web = timer->data;
    uint32_t left = 0;
    for (uint32_t i = 0; i < web->listener_count; i++) {
        for (tum_link *link = TAILQ_FIRST(&web->listeners[i].visitors), *next; link; link = next) {
            next = TAILQ_NEXT(link, visit);
            if (link->deadline_ms <= uv_now(timer->loop)) tum_link_close(link);
        }
        left += web->listeners[i].visitor_count;
    }
    if (!left) uv_timer_stop(timer);
}

// Visitors may have the places that connections have left free. Past that the oldest goes, so that sockets which say
// nothing can't keep others out.
static void make_place(tum_web_listener *listener) {
    const tum_network *network = listener->web->network;
    uint32_t free_places = network->host->options.limits.max_connections - network->admitted;
    while (listener->visitor_count >= MIN_VISITORS + (listener->serves == TUM_SERVES_METRICS ? 0 : free_places))
        tum_link_close(TAILQ_FIRST(&listener->visitors));
}

static void begin_visit(tum_link *link) {
    tum_web_listener *listener = link->listener;
    tum_web *web = listener->web;
    make_place(listener);
    link->is_visitor = true;
    TAILQ_INSERT_TAIL(&listener->visitors, link, visit);
    listener->visitor_count++;
    tum_link_set_deadline(link, web->network->host->options.limits.first_message_seconds);
    if (!uv_is_active((uv_handle_t *)&web->deadlines))
        uv_timer_start(&web->deadlines, close_overdue, DEADLINE_CHECK_MS, DEADLINE_CHECK_MS);
}

// ---- Listeners

static void adopt(tum_tcp_listener *tcp, int socket) {
    tum_web_listener *listener = (tum_web_listener *)tcp;
    bool is_direct = listener->serves == TUM_SERVES_STREAM;
    tum_link *link = tum_alloc(1, sizeof *link);
    link->listener = listener;
    if (!tum_stream_open(&link->stream, tcp->network->loop, socket, listener->has_tls ? listener->web->tls : NULL,
                         is_direct ? &tum_direct_handler : &tum_http_handler))
        free(link);
    else if (is_direct && !listener->has_tls)
        tum_open_direct(link);
    else
        begin_visit(link);
}

bool tum_web_listen(tum_web *web, unsigned serves, struct sockaddr_storage *address, tum_fault *fault) {
    tum_web_listener *listener = &web->listeners[web->listener_count++];
    *listener = (tum_web_listener){
        .tcp.adopt = adopt, .web = web, .serves = serves, .has_tls = web->tls && serves != TUM_SERVES_METRICS};
    TAILQ_INIT(&listener->visitors);
    return tum_tcp_listen(&listener->tcp, web->network, address, fault);
}

// ---- Its life

tum_web *tum_web_create(tum_network *network, const tum_web_options *options, tum_fault *fault) {
    SSL_CTX *tls = options->tls_cert ? tum_load_certificate(options->tls_cert, options->tls_key, fault) : NULL;
    if (options->tls_cert && !tls) return NULL;
    tum_web *web = tum_alloc(1, sizeof *web);
    *web = (tum_web){.network = network, .options = options, .tls = tls, .deadlines.data = web};
    uv_timer_init(network->loop, &web->deadlines);
    return web;
}

// A context keeps a certificate for each type of key, so a renewal needs a new one. Each socket holds on to its own.
bool tum_web_reload_certificate(tum_web *web, tum_fault *fault) {
    SSL_CTX *renewed = tum_load_certificate(web->options->tls_cert, web->options->tls_key, fault);
    if (!renewed || !tum_check_certificate_dates(renewed, web->options->tls_cert, fault)) {
        SSL_CTX_free(renewed);
        return false;
    }
    SSL_CTX_free(web->tls);
    web->tls = renewed;
    return true;
}

void tum_web_stop(tum_web *web) {
    for (uint32_t i = 0; i < web->listener_count; i++) {
        tum_web_listener *listener = &web->listeners[i];
        tum_tcp_close(&listener->tcp);
        while (listener->visitor_count) tum_link_close(TAILQ_FIRST(&listener->visitors));
    }
    uv_close((uv_handle_t *)&web->deadlines, NULL);
}

void tum_web_destroy(tum_web *web) {
    uv_run(web->network->loop, UV_RUN_NOWAIT); // handles that are closing still point into it
    SSL_CTX_free(web->tls);
    tum_writer_free(&web->frames);
    free(web);
}
