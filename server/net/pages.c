#include "server/net/pages.h"

#include <stdarg.h>
#include <stdio.h>

#include "server/hosting/log.h"
#include "server/net/assets.h"

enum { MAX_SCRAPES = 16, WARNING_INTERVAL_MS = 10000, MESSAGE_BYTES = 512, WEBSOCKET_KEY_BYTES = 24 };

#define PLAIN_TEXT "text/plain; charset=utf-8"

__attribute__((format(printf, 2, 3))) static tum_response say(const char *status, const char *format, ...) {
    tum_response response = {.status = status, .type = PLAIN_TEXT};
    char *text = (char *)tum_writer_reserve(&response.text, MESSAGE_BYTES);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    response.body = response.text.data;
    response.size = strlen(text);
    return response;
}

// Empty if it is absent.
static const char *header_of(const tum_request *request, tum_header header) {
    const char *value = tum_request_header(request, header);
    return value ? value : "";
}

// ---- Who may ask

// Browsers always send one. Other clients could send any, so they need none.
static bool has_good_origin(const tum_web_listener *listener, const tum_request *request) {
    const char *origin = header_of(request, TUM_HEADER_ORIGIN);
    return !*origin || tum_origin_is_allowed(origin, header_of(request, TUM_HEADER_HOST), listener->has_tls,
                                             &listener->web->options->origins);
}

// A browser hides the reason from its page, so the log gives it too, though not so often that a client could fill it.
static tum_response refuse(tum_web *web, const tum_request *request, tum_header header) {
    bool is_host = header == TUM_HEADER_HOST;
    ++*(is_host ? &web->counts.refused_hosts : &web->counts.refused_origins);
    if (!tum_request_header(request, header)) return say("403 Forbidden", "This page needs a Host header.\n");
    if (uv_now(web->network->loop) >= web->next_warning_ms) {
        web->next_warning_ms = uv_now(web->network->loop) + WARNING_INTERVAL_MS;
        tum_log(TUM_LOG_WARNING, "refused a request with the %s %s; --allow-%s would admit it",
                is_host ? "Host" : "Origin", tum_quote(tum_text_of(header_of(request, header))).text,
                is_host ? "host" : "origin");
    }
    return say("403 Forbidden", is_host ? "The Host is not an IP address, localhost or named by --allow-host.\n"
                                        : "The Origin is neither this server's own nor named by --allow-origin.\n");
}

// RFC 6750, section 2.1. NULL if there is none.
static const char *bearer_token(const tum_request *request) {
    static const char scheme[] = "Bearer ";
    const char *value = tum_request_header(request, TUM_HEADER_AUTHORIZATION);
    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0) return NULL;
    value += strlen(scheme);
    return value + strspn(value, " ");
}

// ---- What they get

static tum_response scrape(const tum_web_listener *listener) {
    if (listener->scrapes >= MAX_SCRAPES) return say("503 Service Unavailable", "Too many scrapes at once.\n");
    tum_response response = {.status = "200 OK", .type = "text/plain; version=0.0.4; charset=utf-8", .is_scrape = true};
    tum_write_metrics(&response.text, listener->web->network, &listener->web->counts);
    response.body = response.text.data;
    response.size = response.text.size;
    return response;
}

// The metrics name every world, which a guest with a role could list anyway.
static tum_response metrics(const tum_web_listener *listener, const tum_request *request) {
    const tum_host_options *options = &listener->web->network->host->options;
    if (listener->serves == TUM_SERVES_METRICS || options->guest != TUM_ROLE_NONE) return scrape(listener);
    const char *token = bearer_token(request);
    if (!token)
        return say("401 Unauthorized\r\nWWW-Authenticate: Bearer",
                   "Send an admin's token as \"Authorization: Bearer TOKEN\", or give the server --metrics.\n");
    tum_sender sender = {0};
    tum_fault fault;
    if (!options->verify_token(options->token_context, tum_text_of(token), &sender, &fault))
        return say("401 Unauthorized\r\nWWW-Authenticate: Bearer error=\"invalid_token\"", "%s\n", fault.message);
    if (sender.role < TUM_ROLE_ADMIN || sender.world.text[0])
        return say("403 Forbidden\r\nWWW-Authenticate: Bearer error=\"insufficient_scope\"",
                   "The metrics cover every world, so they need an admin's token that names none.\n");
    return scrape(listener);
}

static tum_response health(tum_host *host) {
    if (tum_stalled_worlds(host)) return say("503 Service Unavailable", "A running world has stalled.\n");
    return say("200 OK", "ok\n");
}

static tum_response websocket(const tum_web_listener *listener, const tum_request *request) {
    if (!has_good_origin(listener, request)) return refuse(listener->web, request, TUM_HEADER_ORIGIN);
    if (request->method != HTTP_GET || !request->asks_to_upgrade ||
        strcasecmp(header_of(request, TUM_HEADER_UPGRADE), "websocket") != 0)
        return say("426 Upgrade Required\r\nUpgrade: websocket", "Connect here with a WebSocket.\n");
    if (strcmp(header_of(request, TUM_HEADER_WEBSOCKET_VERSION), "13") != 0)
        return say("426 Upgrade Required\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13",
                   "The Sec-WebSocket-Version must be 13.\n");
    if (strlen(header_of(request, TUM_HEADER_WEBSOCKET_KEY)) != WEBSOCKET_KEY_BYTES)
        return say("400 Bad Request", "The Sec-WebSocket-Key must be 16 bytes in base64.\n");
    return (tum_response){.is_upgrade = true};
}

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

static tum_response route(const tum_web_listener *listener, const tum_request *request) {
    tum_web *web = listener->web;
    const char *path = request->path;
    bool has_viewer = listener->serves & TUM_SERVES_VIEWER;
    bool has_metrics = listener->serves & TUM_SERVES_METRICS;
    bool is_websocket = has_viewer && !strcmp(path, "/ws");
    bool is_metrics = has_metrics && !strcmp(path, "/metrics");
    // A load balancer's check may have no Host, where a browser's request always has one.
    const char *host = header_of(request, TUM_HEADER_HOST);
    if ((*host || is_websocket || is_metrics) && !tum_host_is_allowed(host, &web->options->hosts))
        return refuse(web, request, TUM_HEADER_HOST);
    if (request->method != HTTP_GET && request->method != HTTP_HEAD && request->method != HTTP_OPTIONS)
        return say("405 Method Not Allowed", "Only GET, HEAD and OPTIONS are served.\n");

    if (is_websocket) return websocket(listener, request);
    if (is_metrics) return metrics(listener, request);
    if (has_metrics && !strcmp(path, "/healthz")) return health(web->network->host);
    if (request->method == HTTP_OPTIONS && (!strcmp(path, "/") || !strcmp(path, "*"))) return say("200 OK", "ok\n");
    for (const tum_asset *asset = tum_assets; has_viewer && asset->path; asset++)
        if (!strcmp(asset->path, strcmp(path, "/") != 0 ? path : "/index.html"))
            return (tum_response){.status = "200 OK",
                                  .type = media_type(asset->path),
                                  .body = asset->start,
                                  .size = (size_t)(asset->end - asset->start)};
    return say("404 Not Found", "There is no such page.\n");
}

tum_response tum_answer_request(const tum_link *link, const tum_request *request) {
    if (link->stream.lacks_tls) return say("400 Bad Request", "This port speaks only TLS: use https or wss.\n");
    if (request->state == TUM_REQUEST_WHOLE) return route(link->listener, request);
    if (request->state == TUM_REQUEST_MALFORMED)
        return say("400 Bad Request", "This is not an HTTP/1 request: %s.\n", tum_request_flaw(request));
    return say(request->state == TUM_REQUEST_TARGET_TOO_LONG ? "414 URI Too Long"
                                                             : "431 Request Header Fields Too Large",
               "A request's URL and headers may take %d KiB, of which its path and the headers that the server reads "
               "may take %d KiB.\n",
               TUM_MAX_HEAD_BYTES >> 10, TUM_MAX_KEPT_HEAD_BYTES >> 10);
}
