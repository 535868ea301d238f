// HTTP routes: the response that each request gets, and who may ask.
#pragma once
#include "server/net/channel.h"
#include "server/net/http_request.h"

// Release `text` with tum_writer_free.
typedef struct {
    const char *status; // and any header lines that go with it
    const char *type;
    const uint8_t *body;
    size_t size;
    tum_writer text; // holds a body that was made for this request
    bool is_scrape;  // so it counts among the listener's
    bool is_upgrade; // the request is a valid WebSocket handshake, and nothing else is set
} tum_http_response;

// For a request that is no longer partial.
tum_http_response tum_route_request(const tum_channel *channel, const tum_http_request *request);
