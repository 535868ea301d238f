// The head of an HTTP request, read as it comes. What the server has no use for, such as cookies and the query, is
// passed over and takes no memory.
#pragma once
#include <http_parser.h>

#include "protocol/writer.h"

enum {
    TUM_MAX_HEAD_BYTES = 256 << 10,
    TUM_MAX_KEPT_HEAD_BYTES = 16 << 10, // the path and the headers below, together
};

typedef enum {
    TUM_HEADER_HOST,
    TUM_HEADER_ORIGIN,
    TUM_HEADER_AUTHORIZATION,
    TUM_HEADER_UPGRADE,
    TUM_HEADER_WEBSOCKET_KEY,
    TUM_HEADER_WEBSOCKET_VERSION,
    TUM_HEADERS,
} tum_header;

typedef enum {
    TUM_HTTP_PARTIAL,
    TUM_HTTP_WHOLE,
    TUM_HTTP_MALFORMED,
    TUM_HTTP_TARGET_TOO_LONG,
    TUM_HTTP_HEADERS_TOO_LONG,
} tum_http_request_state;

typedef struct {
    tum_http_request_state state;
    // Once it is whole.
    enum http_method method;
    const char *path; // decoded; "*" for the server itself
    bool asks_to_upgrade;

    // The parser's own.
    http_parser parser;
    tum_writer target, values[TUM_HEADERS];
    size_t head_bytes; // read so far
    size_t kept_bytes; // of those, in `target` and `values`
    char name[24];     // as much of the current header's name as tells the known ones apart
    size_t name_size;
    tum_header current; // TUM_HEADERS for one that is passed over
    bool is_in_query, is_past_target, is_in_value;
} tum_http_request;

// It must not move afterwards.
void tum_http_request_init(tum_http_request *request);
// Call while it is partial. If that makes it whole, returns how many of the bytes were the head's.
size_t tum_http_request_read(tum_http_request *request, const uint8_t *data, size_t size);
// Of a whole request. NULL if it is absent; one that is repeated has its values joined by commas.
const char *tum_http_request_header(const tum_http_request *request, tum_header header);
// Why it is malformed.
const char *tum_http_request_error(const tum_http_request *request);
void tum_http_request_free(tum_http_request *request);
