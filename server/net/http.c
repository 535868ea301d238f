// HTTP: one request on each socket, which is answered or becomes a WebSocket.
#include "server/hosting/log.h"
#include "server/net/assets.h"
#include "server/net/link.h"

enum { FIRST_RETRY_MS = 2, LAST_RETRY_MS = 500, MAX_SCRAPES = 16, WARNING_INTERVAL_MS = 10000 };

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define COMMON_HEADERS                                                                                                 \
    "Connection: close\r\n"                                                                                            \
    "Cache-Control: no-cache\r\n"                                                                                      \
    "Content-Security-Policy: default-src 'self'; img-src 'self' data: blob:; connect-src 'self' ws: wss:; "           \
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'\r\n"                               \
    "X-Content-Type-Options: nosniff\r\n"                                                                              \
    "Referrer-Policy: no-referrer\r\n"                                                                                 \
    "Cross-Origin-Opener-Policy: same-origin\r\n"                                                                      \
    "Cross-Origin-Resource-Policy: same-origin\r\n"

typedef struct {
    const char *status, *type;
    const uint8_t *body;
    size_t size;
} response;

typedef struct {
    char text[512];
} header;

// Empty if it is absent or too long.
static header header_of(const tum_link *link, enum lws_token_indexes name) {
    header copy;
    if (lws_hdr_copy(link->wsi, copy.text, sizeof copy.text, name) <= 0) copy.text[0] = 0;
    return copy;
}

static bool has_header(const tum_link *link, enum lws_token_indexes name) {
    return lws_hdr_total_length(link->wsi, name) > 0;
}

static response say(const char *status, const char *text) {
    return (response){status, PLAIN_TEXT, (const uint8_t *)text, strlen(text)};
}

// ---- Who may ask

static bool has_good_host(const tum_link *link) {
    return tum_host_is_allowed(header_of(link, WSI_TOKEN_HOST).text, &link->listener->web->options->hosts);
}

// Browsers always send one. Other clients could send any, so they need none.
static bool has_good_origin(const tum_link *link) {
    return !has_header(link, WSI_TOKEN_ORIGIN) ||
           tum_origin_is_allowed(header_of(link, WSI_TOKEN_ORIGIN).text, header_of(link, WSI_TOKEN_HOST).text,
                                 link->listener->has_tls, &link->listener->web->options->origins);
}

static bool asks_for_websocket(const tum_link *link) {
    return link->listener->serves & TUM_SERVES_VIEWER && !strcmp(header_of(link, WSI_TOKEN_GET_URI).text, "/ws");
}

// A browser hides the reason from its page, so the log gives it too, though not so often that a client could fill it.
static response refuse(const tum_link *link, bool is_host) {
    tum_web *web = link->listener->web;
    ++*(is_host ? &web->counts.refused_hosts : &web->counts.refused_origins);
    if (uv_now(web->network->loop) >= web->next_warning_ms) {
        web->next_warning_ms = uv_now(web->network->loop) + WARNING_INTERVAL_MS;
        tum_log(TUM_LOG_WARNING, "refused a request with the %s %s; --allow-%s would admit it",
                is_host ? "Host" : "Origin",
                tum_quote(tum_text_of(header_of(link, is_host ? WSI_TOKEN_HOST : WSI_TOKEN_ORIGIN).text)).text,
                is_host ? "host" : "origin");
    }
    return say("403 Forbidden", is_host ? "The Host is not an IP address, localhost or named by --allow-host.\n"
                                        : "The Origin is neither this server's own nor named by --allow-origin.\n");
}

// ---- What they get

static const char *media_type(const char *path) {
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".json", "application/json"},
                                           {".svg", "image/svg+xml"},
                                           {".png", "image/png"},
                                           {".txt", PLAIN_TEXT}};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < TUM_COUNT_OF(types); i++)
        if (!strcmp(extension, types[i][0])) return types[i][1];
    return "application/octet-stream";
}

static response scrape(tum_link *link) {
    tum_web_listener *listener = link->listener;
    if (listener->scrapes >= MAX_SCRAPES) return say("503 Service Unavailable", "Too many scrapes at once.\n");
    listener->scrapes++;
    tum_write_metrics(&link->metrics, listener->web->network, &listener->web->counts);
    return (response){"200 OK", "text/plain; version=0.0.4; charset=utf-8", link->metrics.data, link->metrics.size};
}

static response route(tum_link *link, const char *path) {
    unsigned serves = link->listener->serves;
    if (tum_link_lacks_tls(link)) return say("400 Bad Request", "This port speaks only TLS: use https or wss.\n");
    if (!has_good_host(link)) return refuse(link, true);
    if (!has_header(link, WSI_TOKEN_GET_URI) && !has_header(link, WSI_TOKEN_HEAD_URI))
        return say("405 Method Not Allowed\r\nAllow: GET, HEAD", "Only GET and HEAD are served.\n");
    if (asks_for_websocket(link))
        return has_good_origin(link)
                   ? say("426 Upgrade Required\r\nUpgrade: websocket", "Connect here with a WebSocket.\n")
                   : refuse(link, false);
    if (serves & TUM_SERVES_METRICS && !strcmp(path, "/metrics")) return scrape(link);
    if (serves & TUM_SERVES_METRICS && !strcmp(path, "/healthz"))
        return tum_stalled_worlds(link->listener->web->network->host)
                   ? say("503 Service Unavailable", "A running world has stalled.\n")
                   : say("200 OK", "ok\n");
    for (const tum_asset *asset = tum_assets; serves & TUM_SERVES_VIEWER && asset->path; asset++)
        if (!strcmp(asset->path, strcmp(path, "/") != 0 ? path : "/index.html"))
            return (response){"200 OK", media_type(asset->path), asset->start, (size_t)(asset->end - asset->start)};
    return say("404 Not Found", "There is no such page.\n");
}

// ---- Answering

// With reading turned off, libwebsockets doesn't say when an HTTP socket has room, so a timer tries again.
static int continue_response(tum_link *link) {
    const uint8_t *before = link->unsent;
    if (tum_link_write(link) || link->is_closing) return -1;
    link->retry_ms = link->unsent > before ? FIRST_RETRY_MS : u32_min(2 * link->retry_ms + 1, LAST_RETRY_MS);
    lws_set_timer_usecs(link->wsi, link->retry_ms * LWS_US_PER_MS);
    return 0;
}

static int begin_response(tum_link *link, const char *path) {
    response answer = route(link, path);
    char head[1024];
    int size = snprintf(head, sizeof head, "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s\r\n",
                        answer.status, answer.type, answer.size, COMMON_HEADERS);
    link->unsent = (const uint8_t *)head;
    link->unsent_end = link->unsent + size;
    bool has_head = tum_link_write(link); // a socket that has sent nothing has room for it
    link->unsent = answer.body;
    link->unsent_end = answer.body + (has_header(link, WSI_TOKEN_HEAD_URI) ? 0 : answer.size);
    if (!has_head) return -1;
    lws_rx_flow_control(link->wsi, false);
    lws_set_timeout(link->wsi, PENDING_TIMEOUT_HTTP_CONTENT,
                    (int)link->listener->web->network->host->options.limits.dead_peer_seconds);
    return continue_response(link);
}

int tum_on_http(tum_link *link, enum lws_callback_reasons reason, void *data, size_t size) {
    (void)size;
    switch (reason) {
    case LWS_CALLBACK_HTTP: return begin_response(link, data);
    case LWS_CALLBACK_TIMER: return continue_response(link);
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        link->may_upgrade = !tum_link_lacks_tls(link) && !strcasecmp(data, "websocket") && asks_for_websocket(link) &&
                            has_good_host(link) && has_good_origin(link);
        // With the header blank it goes on as a plain request: a refusal says why, and an offer of HTTP/2 is declined.
        if (!link->may_upgrade) *(char *)data = 0;
        return 0;
    case LWS_CALLBACK_FILTER_PROTOCOL_CONNECTION: // an upgrade that was not allowed above
    case LWS_CALLBACK_HTTP_BODY:                  // no page takes one
    case LWS_CALLBACK_RAW_ADOPT:                  // CONNECT, or not HTTP at all
    case LWS_CALLBACK_RAW_RX: return -1;
    default: return 0;
    }
}
