// HTTP: one request on each socket, which is answered or becomes a WebSocket.
#include <assert.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "server/net/routes.h"

#define COMMON_HEADERS                                                                                                 \
    "Allow: GET, HEAD, OPTIONS\r\n"                                                                                    \
    "Connection: close\r\n"                                                                                            \
    "Cache-Control: no-cache\r\n"                                                                                      \
    "Content-Security-Policy: default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; "                              \
    "img-src 'self' data: blob:; connect-src 'self' ws: wss:; "                                                        \
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'\r\n"                               \
    "X-Content-Type-Options: nosniff\r\n"                                                                              \
    "Referrer-Policy: no-referrer\r\n"                                                                                 \
    "Cross-Origin-Opener-Policy: same-origin\r\n"                                                                      \
    "Cross-Origin-Resource-Policy: same-origin\r\n"

// A request and its response.
typedef struct tum_http_exchange {
    tum_http_request request;
    tum_http_response response;
} tum_http_exchange;

static void release_response(tum_channel *channel) {
    tum_http_response *response = &channel->exchange->response;
    if (response->is_scrape) channel->listener->scrapes--;
    tum_writer_free(&response->text);
    *response = (tum_http_response){0};
}

static void end_exchange(tum_channel *channel) {
    if (!channel->exchange) return;
    release_response(channel);
    tum_http_request_free(&channel->exchange->request);
    free(channel->exchange);
    channel->exchange = NULL;
}

static bool is_responding(const tum_channel *channel) {
    return channel->exchange && channel->exchange->response.status;
}

static void continue_response(tum_stream *stream) {
    tum_channel *channel = (tum_channel *)stream;
    if (!is_responding(channel) || !tum_channel_write(channel)) return;
    release_response(channel);
    tum_channel_linger(channel);
}

static void begin_response(tum_channel *channel, tum_http_response response) {
    enum http_method method = channel->exchange->request.method;
    channel->exchange->response = response;
    if (method == HTTP_OPTIONS) response.size = 0;

    char head[1024];
    int size = snprintf(head, sizeof head, "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s\r\n",
                        response.status, response.type, response.size, COMMON_HEADERS);
    assert(size < (int)sizeof head);
    tum_stream_put(&channel->stream, head, (size_t)size);

    channel->unsent = response.body;
    channel->unsent_end = response.body + (method == HTTP_HEAD ? 0 : response.size);
    tum_channel_set_deadline(channel, channel->listener->frontend->network->host->options.limits.dead_peer_seconds);
    continue_response(&channel->stream);
}

// RFC 6455, section 4.2.2.
static void accept_websocket(tum_channel *channel) {
    char salted_key[64];
    snprintf(salted_key, sizeof salted_key, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
             tum_http_request_header(&channel->exchange->request, TUM_HEADER_WEBSOCKET_KEY));
    uint8_t digest[SHA_DIGEST_LENGTH];
    uint8_t accept_key[2 * SHA_DIGEST_LENGTH];
    SHA1((const uint8_t *)salted_key, strlen(salted_key), digest);
    EVP_EncodeBlock(accept_key, digest, sizeof digest);

    char head[256];
    int size = snprintf(head, sizeof head,
                        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                        "Sec-WebSocket-Accept: %s\r\n\r\n",
                        accept_key);
    assert(size < (int)sizeof head);
    tum_stream_put(&channel->stream, head, (size_t)size);

    end_exchange(channel);
    tum_open_websocket(channel);
}

// What follows a request's head is dropped, unless it is a WebSocket's: no page takes a body.
static void on_received(tum_stream *stream, const uint8_t *data, size_t size) {
    tum_channel *channel = (tum_channel *)stream;
    if (!channel->exchange) {
        channel->exchange = tum_alloc(1, sizeof *channel->exchange);
        tum_http_request_init(&channel->exchange->request);
    }

    tum_http_request *request = &channel->exchange->request;
    if (request->state != TUM_HTTP_PARTIAL) return;
    size_t taken = tum_http_request_read(request, data, size);
    if (request->state == TUM_HTTP_PARTIAL) return;

    tum_http_response response = tum_route_request(channel, request);
    if (!response.is_upgrade) {
        begin_response(channel, response);
        return;
    }
    accept_websocket(channel);
    if (!stream->is_closing) stream->handler->received(stream, data + taken, size - taken);
}

// A client may shut its sending side and wait for the response.
static void on_ended(tum_stream *stream) {
    if (!is_responding((tum_channel *)stream)) tum_channel_close(stream);
}

static void on_closed(tum_stream *stream) {
    end_exchange((tum_channel *)stream);
    tum_channel_closed(stream);
}

const tum_stream_handler tum_http_handler = {
    .received = on_received,
    .ended = on_ended,
    .drained = continue_response,
    .failed = tum_channel_failed,
    .closed = on_closed,
};
