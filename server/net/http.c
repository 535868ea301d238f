// HTTP: one request on each socket, which is answered or becomes a WebSocket.
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "server/net/pages.h"

#define COMMON_HEADERS                                                                                                 \
    "Allow: GET, HEAD, OPTIONS\r\n"                                                                                    \
    "Connection: close\r\n"                                                                                            \
    "Cache-Control: no-cache\r\n"                                                                                      \
    "Content-Security-Policy: default-src 'self'; img-src 'self' data: blob:; connect-src 'self' ws: wss:; "           \
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'\r\n"                               \
    "X-Content-Type-Options: nosniff\r\n"                                                                              \
    "Referrer-Policy: no-referrer\r\n"                                                                                 \
    "Cross-Origin-Opener-Policy: same-origin\r\n"                                                                      \
    "Cross-Origin-Resource-Policy: same-origin\r\n"

typedef struct tum_exchange {
    tum_request request;
    tum_response response;
} tum_exchange;

static void release_response(tum_link *link) {
    tum_response *response = &link->exchange->response;
    link->listener->scrapes -= response->is_scrape;
    tum_writer_free(&response->text);
    *response = (tum_response){0};
}

static void end_exchange(tum_link *link) {
    if (!link->exchange) return;
    release_response(link);
    tum_request_free(&link->exchange->request);
    free(link->exchange);
    link->exchange = NULL;
}

static bool is_responding(const tum_link *link) { return link->exchange && link->exchange->response.status; }

static void continue_response(tum_stream *stream) {
    tum_link *link = (tum_link *)stream;
    if (!is_responding(link) || !tum_link_write(link)) return;
    release_response(link);
    tum_link_linger(link);
}

static void begin_response(tum_link *link, tum_response response) {
    enum http_method method = link->exchange->request.method;
    link->exchange->response = response;
    link->listener->scrapes += response.is_scrape;
    if (method == HTTP_OPTIONS) response.size = 0;
    char head[1024];
    int size = snprintf(head, sizeof head, "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s\r\n",
                        response.status, response.type, response.size, COMMON_HEADERS);
    tum_stream_put(&link->stream, head, (size_t)size);
    link->unsent = response.body;
    link->unsent_end = response.body + (method == HTTP_HEAD ? 0 : response.size);
    tum_link_set_deadline(link, link->listener->web->network->host->options.limits.dead_peer_seconds);
    continue_response(&link->stream);
}

// RFC 6455, section 4.2.2.
static void accept_websocket(tum_link *link) {
    char salted_key[64];
    snprintf(salted_key, sizeof salted_key, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
             tum_request_header(&link->exchange->request, TUM_HEADER_WEBSOCKET_KEY));
    uint8_t digest[SHA_DIGEST_LENGTH];
    uint8_t proof[2 * SHA_DIGEST_LENGTH];
    SHA1((const uint8_t *)salted_key, strlen(salted_key), digest);
    EVP_EncodeBlock(proof, digest, sizeof digest);
    char head[256];
    int size = snprintf(head, sizeof head,
                        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                        "Sec-WebSocket-Accept: %s\r\n\r\n",
                        proof);
    tum_stream_put(&link->stream, head, (size_t)size);
    end_exchange(link);
    tum_open_websocket(link);
}

// What follows a request's head is dropped, unless it is a WebSocket's: no page takes a body.
static void on_received(tum_stream *stream, const uint8_t *data, size_t size) {
    tum_link *link = (tum_link *)stream;
    if (!link->exchange) {
        link->exchange = tum_alloc(1, sizeof *link->exchange);
        tum_request_init(&link->exchange->request);
    }
    tum_request *request = &link->exchange->request;
    if (request->state != TUM_REQUEST_PARTIAL) return;
    size_t taken = tum_request_read(request, data, size);
    if (request->state == TUM_REQUEST_PARTIAL) return;
    tum_response response = tum_answer_request(link, request);
    if (!response.is_upgrade) {
        begin_response(link, response);
        return;
    }
    accept_websocket(link);
    if (!stream->is_closing) stream->handler->received(stream, data + taken, size - taken);
}

// A client may shut its sending side and wait for the response.
static void on_ended(tum_stream *stream) {
    if (!is_responding((tum_link *)stream)) tum_link_close(stream);
}

static void on_closed(tum_stream *stream) {
    end_exchange((tum_link *)stream);
    tum_link_closed(stream);
}

const tum_stream_handler tum_http_handler = {.received = on_received,
                                             .ended = on_ended,
                                             .drained = continue_response,
                                             .failed = tum_link_failed,
                                             .closed = on_closed};
