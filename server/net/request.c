#include "server/net/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

// What http-parser's callbacks return.
enum { GO_ON = 0, STOP = -1, STOP_AFTER_HEAD = 2 };

static const char *const header_names[TUM_HEADERS] = {[TUM_HEADER_HOST] = "host",
                                                      [TUM_HEADER_ORIGIN] = "origin",
                                                      [TUM_HEADER_AUTHORIZATION] = "authorization",
                                                      [TUM_HEADER_UPGRADE] = "upgrade",
                                                      [TUM_HEADER_WEBSOCKET_KEY] = "sec-websocket-key",
                                                      [TUM_HEADER_WEBSOCKET_VERSION] = "sec-websocket-version"};

static void note_overflow(tum_request *request) {
    request->state = request->is_past_target ? TUM_REQUEST_HEADERS_TOO_LONG : TUM_REQUEST_TARGET_TOO_LONG;
}

// Appends to `text`, which stays terminated.
static int keep(tum_request *request, tum_writer *text, const char *data, size_t size) {
    request->kept_bytes += size;
    if (request->kept_bytes > TUM_MAX_KEPT_HEAD_BYTES) {
        note_overflow(request);
        return STOP;
    }
    tum_put_raw(text, data, size);
    *tum_writer_reserve(text, 1) = 0;
    return GO_ON;
}

// ---- Each of these may come in pieces

static int on_target(http_parser *parser, const char *data, size_t size) {
    tum_request *request = parser->data;
    if (request->is_in_query) return GO_ON;
    const char *query = memchr(data, '?', size);
    request->is_in_query = query;
    return keep(request, &request->target, data, query ? (size_t)(query - data) : size);
}

static int on_name(http_parser *parser, const char *data, size_t size) {
    tum_request *request = parser->data;
    if (request->is_in_value) request->name_size = 0;
    request->is_in_value = false;
    request->is_past_target = true;
    for (size_t i = 0; i < size && request->name_size < sizeof request->name - 1; i++)
        request->name[request->name_size++] = data[i];
    request->name[request->name_size] = 0;
    return GO_ON;
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    tum_request *request = parser->data;
    bool is_first_piece = !request->is_in_value;
    request->is_in_value = true;
    if (is_first_piece) {
        request->current = 0;
        while (request->current < TUM_HEADERS && strcasecmp(header_names[request->current], request->name) != 0)
            request->current++;
    }
    if (request->current == TUM_HEADERS) return GO_ON;
    tum_writer *value = &request->values[request->current];
    if (is_first_piece && value->data && keep(request, value, ", ", 2) == STOP) return STOP;
    return keep(request, value, data, size);
}

// ---- The whole head

// In place. %00 stays as it is, and a run of slashes becomes one.
static void decode_path(char *path) {
    char *out = path;
    for (const char *next = path; *next; next++) {
        bool is_escape = next[0] == '%' && isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2]);
        long decoded = is_escape ? strtol((char[]){next[1], next[2], 0}, NULL, 16) : 0;
        if (decoded) {
            *out++ = (char)decoded;
            next += 2;
        } else if (next[0] != '/' || next[1] != '/') {
            *out++ = *next;
        }
    }
    *out = 0;
}

// The target may be a whole URL, as proxies send.
static const char *path_of(tum_writer *target) {
    struct http_parser_url url = {0};
    char *text = (char *)target->data;
    if (!text || http_parser_parse_url(text, target->size, false, &url) != 0) return "";
    if (!(url.field_set & 1 << UF_PATH)) return "/";
    char *path = text + url.field_data[UF_PATH].off;
    path[url.field_data[UF_PATH].len] = 0;
    decode_path(path);
    return path;
}

static int on_head(http_parser *parser) {
    tum_request *request = parser->data;
    request->state = TUM_REQUEST_WHOLE;
    request->method = parser->method;
    request->path = path_of(&request->target);
    request->asks_to_upgrade = parser->upgrade;
    for (tum_writer *value = request->values; value != request->values + TUM_HEADERS; value++)
        while (value->size && isblank(value->data[value->size - 1])) value->data[--value->size] = 0;
    return STOP_AFTER_HEAD;
}

void tum_request_init(tum_request *request) {
    *request = (tum_request){.parser.data = request};
    http_parser_init(&request->parser, HTTP_REQUEST);
    http_parser_set_max_header_size(UINT32_MAX); // bytes are counted below, which can tell a 414 from a 431
}

size_t tum_request_read(tum_request *request, const uint8_t *data, size_t size) {
    static const http_parser_settings callbacks = {
        .on_url = on_target, .on_header_field = on_name, .on_header_value = on_value, .on_headers_complete = on_head};
    size_t room = TUM_MAX_HEAD_BYTES - request->head_bytes;
    size_t taken = http_parser_execute(&request->parser, &callbacks, (const char *)data, size < room ? size : room);
    request->head_bytes += taken;
    bool is_stopped = request->state != TUM_REQUEST_PARTIAL && request->state != TUM_REQUEST_WHOLE;
    if (request->parser.http_errno != HPE_OK && !is_stopped) request->state = TUM_REQUEST_MALFORMED;
    if (request->state == TUM_REQUEST_PARTIAL && request->head_bytes == TUM_MAX_HEAD_BYTES) note_overflow(request);
    return taken;
}

const char *tum_request_header(const tum_request *request, tum_header header) {
    return (const char *)request->values[header].data;
}

const char *tum_request_flaw(const tum_request *request) {
    return http_errno_description(HTTP_PARSER_ERRNO(&request->parser));
}

void tum_request_free(tum_request *request) {
    tum_writer_free(&request->target);
    for (tum_header header = 0; header < TUM_HEADERS; header++) tum_writer_free(&request->values[header]);
}
