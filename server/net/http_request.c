#include "server/net/http_request.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

// What http-parser's callbacks return.
enum { CONTINUE = 0, STOP = -1, STOP_AFTER_HEAD = 2 };

static const char *const header_names[TUM_HEADERS] = {
    [TUM_HEADER_HOST] = "host",
    [TUM_HEADER_ORIGIN] = "origin",
    [TUM_HEADER_AUTHORIZATION] = "authorization",
    [TUM_HEADER_UPGRADE] = "upgrade",
    [TUM_HEADER_WEBSOCKET_KEY] = "sec-websocket-key",
    [TUM_HEADER_WEBSOCKET_VERSION] = "sec-websocket-version",
};

static void note_overflow(tum_http_request *request) {
    request->state = request->is_past_target ? TUM_HTTP_HEADERS_TOO_LONG : TUM_HTTP_TARGET_TOO_LONG;
}

// Appends to `text`, which stays terminated.
static int keep(tum_http_request *request, tum_writer *text, const char *data, size_t size) {
    request->kept_bytes += size;
    if (request->kept_bytes > TUM_MAX_KEPT_HEAD_BYTES) {
        note_overflow(request);
        return STOP;
    }
    tum_put_raw(text, data, size);
    *tum_writer_reserve(text, 1) = 0;
    return CONTINUE;
}

// ---- http-parser's callbacks. A target, a name or a value may come in many pieces.

static int on_target(http_parser *parser, const char *data, size_t size) {
    tum_http_request *request = parser->data;
    if (request->is_in_query) return CONTINUE;
    const char *query = memchr(data, '?', size);
    request->is_in_query = query != NULL;
    return keep(request, &request->target, data, query ? (size_t)(query - data) : size);
}

static int on_name(http_parser *parser, const char *data, size_t size) {
    tum_http_request *request = parser->data;
    if (request->is_in_value) request->name_size = 0;
    request->is_in_value = false;
    request->is_past_target = true;

    for (size_t i = 0; i < size && request->name_size < sizeof request->name - 1; i++)
        request->name[request->name_size++] = data[i];
    request->name[request->name_size] = 0;
    return CONTINUE;
}

// TUM_HEADERS if the server has no use for it.
static tum_header find_header(const char *name) {
    tum_header header = 0;
    while (header < TUM_HEADERS && strcasecmp(header_names[header], name) != 0) header++;
    return header;
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    tum_http_request *request = parser->data;
    bool is_first_piece = !request->is_in_value;
    request->is_in_value = true;
    if (is_first_piece) request->current = find_header(request->name);
    if (request->current == TUM_HEADERS) return CONTINUE;

    tum_writer *value = &request->values[request->current];
    bool is_repeated = is_first_piece && value->data;
    if (is_repeated && keep(request, value, ", ", 2) == STOP) return STOP;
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

static void trim_end(tum_writer *text) {
    while (text->size && isblank(text->data[text->size - 1])) {
        text->size--;
        text->data[text->size] = 0;
    }
}

static int on_head(http_parser *parser) {
    tum_http_request *request = parser->data;
    request->state = TUM_HTTP_WHOLE;
    request->method = parser->method;
    request->path = path_of(&request->target);
    request->asks_to_upgrade = parser->upgrade;
    for (tum_header header = 0; header < TUM_HEADERS; header++) trim_end(&request->values[header]);
    return STOP_AFTER_HEAD;
}

void tum_http_request_init(tum_http_request *request) {
    *request = (tum_http_request){.parser.data = request};
    http_parser_init(&request->parser, HTTP_REQUEST);
    http_parser_set_max_header_size(UINT32_MAX); // bytes are counted below, which can tell a 414 from a 431
}

size_t tum_http_request_read(tum_http_request *request, const uint8_t *data, size_t size) {
    static const http_parser_settings callbacks = {
        .on_url = on_target, .on_header_field = on_name, .on_header_value = on_value, .on_headers_complete = on_head};
    assert(request->state == TUM_HTTP_PARTIAL);

    size_t room = TUM_MAX_HEAD_BYTES - request->head_bytes;
    size_t taken = http_parser_execute(&request->parser, &callbacks, (const char *)data, size < room ? size : room);
    request->head_bytes += taken;

    bool is_stopped = request->state != TUM_HTTP_PARTIAL && request->state != TUM_HTTP_WHOLE;
    if (request->parser.http_errno != HPE_OK && !is_stopped) request->state = TUM_HTTP_MALFORMED;
    if (request->state == TUM_HTTP_PARTIAL && request->head_bytes == TUM_MAX_HEAD_BYTES) note_overflow(request);
    return taken;
}

const char *tum_http_request_header(const tum_http_request *request, tum_header header) {
    return (const char *)request->values[header].data;
}

const char *tum_http_request_error(const tum_http_request *request) {
    return http_errno_description(HTTP_PARSER_ERRNO(&request->parser));
}

void tum_http_request_free(tum_http_request *request) {
    tum_writer_free(&request->target);
    for (tum_header header = 0; header < TUM_HEADERS; header++) tum_writer_free(&request->values[header]);
}
