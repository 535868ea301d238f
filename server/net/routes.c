#include "server/net/routes.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#include "server/hosting/cluster_calls.h"
#include "server/net/assets.h"
#include "server/system/log.h"

enum { MAX_SCRAPES = 16, WARNING_INTERVAL_MS = 10000, MESSAGE_BYTES = 512, WEBSOCKET_KEY_BYTES = 24 };

#define PLAIN_TEXT "text/plain; charset=utf-8"

__attribute__((format(printf, 2, 3))) static tum_http_response text_response(const char *status, const char *format,
                                                                             ...) {
    tum_http_response response = {.status = status, .type = PLAIN_TEXT};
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
static const char *header_of(const tum_http_request *request, tum_header header) {
    const char *value = tum_http_request_header(request, header);
    return value ? value : "";
}

// ---- Who may ask

static bool is_host_of_node(const tum_node_address *node, const void *host) {
    const char *authority = strstr(node->http, "//");
    const char *names[] = {node->address, authority ? authority + 2 : node->address};
    return tum_host_is_allowed(host, &(tum_allow_list){.items = names, .count = TUM_COUNT_OF(names)});
}

static bool is_origin_of_node(const tum_node_address *node, const void *origin) {
    const char *url = node->http;
    return *url && tum_origin_is_allowed(origin, "", true, &(tum_allow_list){.items = &url, .count = 1});
}

// A page that one node served follows its world to the others.
static bool is_of_any_node(const tum_frontend *frontend, bool (*test)(const tum_node_address *, const void *),
                           const char *header) {
    tum_cluster *cluster = tum_host_cluster(frontend->network->host);
    return cluster && cluster->has_known_node(cluster, test, header);
}

static bool is_allowed_host(const tum_frontend *frontend, const char *host) {
    return tum_host_is_allowed(host, &frontend->options->hosts) || is_of_any_node(frontend, is_host_of_node, host);
}

// Browsers always send one. Other clients could send any, so they need none.
static bool has_allowed_origin(const tum_listener *listener, const tum_http_request *request) {
    const char *origin = header_of(request, TUM_HEADER_ORIGIN);
    return !*origin ||
           tum_origin_is_allowed(origin, header_of(request, TUM_HEADER_HOST), listener->has_tls,
                                 &listener->frontend->options->origins) ||
           is_of_any_node(listener->frontend, is_origin_of_node, origin);
}

// A browser hides the reason from its page, so the log gives it too, though not so often that a client could fill it.
static void log_refusal(tum_frontend *frontend, const char *header, const char *value, const char *flag) {
    uint64_t now_ms = tum_now_ns() / TUM_MILLISECOND;
    uint64_t due_ms = frontend->next_warning_ms;
    if (now_ms < due_ms) return;
    if (!atomic_compare_exchange_strong(&frontend->next_warning_ms, &due_ms, now_ms + WARNING_INTERVAL_MS)) return;
    tum_log(TUM_LOG_WARNING, "refused a request with the %s %s; %s would admit it", header,
            tum_quote(tum_text_of(value)).text, flag);
}

static tum_http_response refuse_host(tum_frontend *frontend, const tum_http_request *request) {
    frontend->counters.refused_hosts++;
    const char *host = tum_http_request_header(request, TUM_HEADER_HOST);
    if (!host) return text_response("403 Forbidden", "This page needs a Host header.\n");

    log_refusal(frontend, "Host", host, "--allow-host");
    return text_response("403 Forbidden", "The Host is not an IP address, localhost or named by --allow-host.\n");
}

static tum_http_response refuse_origin(tum_frontend *frontend, const tum_http_request *request) {
    frontend->counters.refused_origins++;
    log_refusal(frontend, "Origin", header_of(request, TUM_HEADER_ORIGIN), "--allow-origin");
    return text_response("403 Forbidden", "The Origin is neither this server's own nor named by --allow-origin.\n");
}

// RFC 6750, section 2.1. NULL if there is none.
static const char *bearer_token(const tum_http_request *request) {
    static const char scheme[] = "Bearer ";
    const char *value = tum_http_request_header(request, TUM_HEADER_AUTHORIZATION);
    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0) return NULL;
    value += strlen(scheme);
    return value + strspn(value, " ");
}

// ---- What they get

static tum_http_response scrape_response(tum_listener *listener) {
    if (atomic_fetch_add(&listener->scrapes, 1) >= MAX_SCRAPES) {
        listener->scrapes--;
        return text_response("503 Service Unavailable", "Too many scrapes at once.\n");
    }
    tum_http_response response = {
        .status = "200 OK", .type = "text/plain; version=0.0.4; charset=utf-8", .is_scrape = true};
    tum_write_metrics(&response.text, listener->frontend->network, &listener->frontend->counters);
    response.body = response.text.data;
    response.size = response.text.size;
    return response;
}

// The metrics name every world, which a guest with a role could list anyway.
static tum_http_response serve_metrics(tum_listener *listener, const tum_http_request *request) {
    const tum_host_options *options = &listener->frontend->network->host->options;
    if (listener->serves == TUM_SERVES_METRICS || options->guest != TUM_ROLE_NONE) return scrape_response(listener);

    const char *token = bearer_token(request);
    if (!token)
        return text_response(
            "401 Unauthorized\r\nWWW-Authenticate: Bearer",
            "Send an admin's token as \"Authorization: Bearer TOKEN\", or give the server --metrics.\n");

    tum_sender sender = {0};
    tum_fault fault;
    if (!options->verify_token(options->token_context, tum_text_of(token), &sender, &fault))
        return text_response("401 Unauthorized\r\nWWW-Authenticate: Bearer error=\"invalid_token\"", "%s\n",
                             fault.message);
    if (sender.role < TUM_ROLE_ADMIN || sender.world.text[0])
        return text_response("403 Forbidden\r\nWWW-Authenticate: Bearer error=\"insufficient_scope\"",
                             "The metrics cover every world, so they need an admin's token that names none.\n");
    return scrape_response(listener);
}

static tum_http_response serve_health(tum_host *host) {
    if (tum_stalled_worlds(host)) return text_response("503 Service Unavailable", "A running world has stalled.\n");
    return text_response("200 OK", "ok\n");
}

// Whether it should be sent new clients. A server that is no node is ready whenever it answers.
static tum_http_response serve_readiness(const tum_host *host) {
    const tum_cluster *cluster = tum_host_cluster(host);
    if (cluster && atomic_load(&cluster->gauges.is_draining))
        return text_response("503 Service Unavailable", "This node is draining.\n");
    if (cluster &&
        (!atomic_load(&cluster->gauges.has_database) || tum_now_ns() >= atomic_load(&cluster->gauges.lease_until_ns)))
        return text_response("503 Service Unavailable", "This node can't reach the cluster's database.\n");
    return text_response("200 OK", "ok\n");
}

static tum_http_response serve_websocket(const tum_listener *listener, const tum_http_request *request) {
    if (!has_allowed_origin(listener, request)) return refuse_origin(listener->frontend, request);
    if (request->method != HTTP_GET || !request->asks_to_upgrade ||
        strcasecmp(header_of(request, TUM_HEADER_UPGRADE), "websocket") != 0)
        return text_response("426 Upgrade Required\r\nUpgrade: websocket", "Connect here with a WebSocket.\n");
    if (strcmp(header_of(request, TUM_HEADER_WEBSOCKET_VERSION), "13") != 0)
        return text_response("426 Upgrade Required\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13",
                             "The Sec-WebSocket-Version must be 13.\n");
    if (strlen(header_of(request, TUM_HEADER_WEBSOCKET_KEY)) != WEBSOCKET_KEY_BYTES)
        return text_response("400 Bad Request", "The Sec-WebSocket-Key must be 16 bytes in base64.\n");
    return (tum_http_response){.is_upgrade = true};
}

static const char *media_type(const char *path) {
    static const struct {
        const char *extension, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".json", "application/json"},
        {".wasm", "application/wasm"},
        {".svg", "image/svg+xml"},
        {".png", "image/png"},
        {".txt", PLAIN_TEXT},
    };

    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < TUM_COUNT_OF(types); i++)
        if (!strcmp(extension, types[i].extension)) return types[i].type;
    return "application/octet-stream";
}

// NULL if there is none.
static const tum_asset *find_asset(const char *path) {
    if (!strcmp(path, "/")) path = "/index.html";
    for (const tum_asset *asset = tum_assets; asset->path; asset++)
        if (!strcmp(asset->path, path)) return asset;
    return NULL;
}

static tum_http_response route(tum_listener *listener, const tum_http_request *request) {
    tum_frontend *frontend = listener->frontend;
    const char *path = request->path;
    bool has_viewer = listener->serves & TUM_SERVES_VIEWER;
    bool has_metrics = listener->serves & TUM_SERVES_METRICS;
    bool is_websocket = has_viewer && !strcmp(path, "/ws");
    bool is_metrics = has_metrics && !strcmp(path, "/metrics");

    // A load balancer's check may have no Host, where a browser's request always has one.
    const char *host = header_of(request, TUM_HEADER_HOST);
    if ((*host || is_websocket || is_metrics) && !is_allowed_host(frontend, host))
        return refuse_host(frontend, request);
    if (request->method != HTTP_GET && request->method != HTTP_HEAD && request->method != HTTP_OPTIONS)
        return text_response("405 Method Not Allowed", "Only GET, HEAD and OPTIONS are served.\n");

    if (is_websocket) return serve_websocket(listener, request);
    if (is_metrics) return serve_metrics(listener, request);
    if (has_metrics && !strcmp(path, "/healthz")) return serve_health(frontend->network->host);
    if (has_metrics && !strcmp(path, "/readyz")) return serve_readiness(frontend->network->host);
    if (request->method == HTTP_OPTIONS && (!strcmp(path, "/") || !strcmp(path, "*")))
        return text_response("200 OK", "ok\n");

    const tum_asset *asset = has_viewer ? find_asset(path) : NULL;
    if (!asset) return text_response("404 Not Found", "There is no such page.\n");
    return (tum_http_response){
        .status = "200 OK",
        .type = media_type(asset->path),
        .body = asset->start,
        .size = (size_t)(asset->end - asset->start),
    };
}

tum_http_response tum_route_request(const tum_channel *channel, const tum_http_request *request) {
    assert(request->state != TUM_HTTP_PARTIAL);
    if (channel->stream.lacks_tls)
        return text_response("400 Bad Request", "This port speaks only TLS: use https or wss.\n");
    if (request->state == TUM_HTTP_WHOLE) return route(channel->listener, request);
    if (request->state == TUM_HTTP_MALFORMED)
        return text_response("400 Bad Request", "This is not an HTTP/1 request: %s.\n",
                             tum_http_request_error(request));
    return text_response(
        request->state == TUM_HTTP_TARGET_TOO_LONG ? "414 URI Too Long" : "431 Request Header Fields Too Large",
        "A request's URL and headers may take %d KiB, of which its path and the headers that the server reads "
        "may take %d KiB.\n",
        TUM_MAX_HEAD_BYTES >> 10, TUM_MAX_KEPT_HEAD_BYTES >> 10);
}
