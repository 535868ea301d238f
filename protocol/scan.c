#include "protocol/scan.h"

#include <assert.h>
#include <inttypes.h>

typedef enum { INVALID, OTHER, UNSIGNED, SIGNED, STRING, BLOB, ARRAY, MAP } family;

// A value is its first byte, a big-endian number of `width` bytes, then `fixed` bytes and whatever the number counts.
typedef struct {
    uint8_t family, width, fixed;
} format;

// From 0xc0, in the order of the MessagePack specification.
static const format formats[32] = {
    {OTHER, 0, 0},    {INVALID, 0, 0},  {OTHER, 0, 0},    {OTHER, 0, 0},                    // nil, unused, booleans
    {BLOB, 1, 0},     {BLOB, 2, 0},     {BLOB, 4, 0},                                       // bin
    {BLOB, 1, 1},     {BLOB, 2, 1},     {BLOB, 4, 1},                                       // ext
    {OTHER, 0, 4},    {OTHER, 0, 8},                                                        // floats
    {UNSIGNED, 1, 0}, {UNSIGNED, 2, 0}, {UNSIGNED, 4, 0}, {UNSIGNED, 8, 0},                 // uint
    {SIGNED, 1, 0},   {SIGNED, 2, 0},   {SIGNED, 4, 0},   {SIGNED, 8, 0},                   // int
    {OTHER, 0, 2},    {OTHER, 0, 3},    {OTHER, 0, 5},    {OTHER, 0, 9},    {OTHER, 0, 17}, // fixext
    {STRING, 1, 0},   {STRING, 2, 0},   {STRING, 4, 0},                                     // str
    {ARRAY, 2, 0},    {ARRAY, 4, 0},    {MAP, 2, 0},      {MAP, 4, 0},
};

typedef struct {
    family family;
    uint64_t number;   // an integer's value, or a length or count
    uint64_t size;     // bytes, without the children
    uint64_t children; // values directly inside it
} header;

// Returns false if the header is not all there.
static inline bool read_header(const uint8_t *at, size_t available, header *out) {
    uint8_t first = at[0];
    header found = {.size = 1};
    if (first < 0x80) { // positive fixint
        found.family = UNSIGNED;
        found.number = first;
    } else if (first < 0xa0) { // fixmap, fixarray
        found.family = first < 0x90 ? MAP : ARRAY;
        found.number = first & 0x0f;
    } else if (first < 0xc0) { // fixstr
        found.family = STRING;
        found.number = first & 0x1f;
    } else if (first < 0xe0) {
        format layout = formats[first - 0xc0];
        if (available <= layout.width) return false;
        for (uint32_t i = 1; i <= layout.width; i++) found.number = found.number << 8 | at[i];
        // Some encoders write a positive number in a signed format.
        found.family = layout.family == SIGNED && at[1] < 0x80 ? UNSIGNED : layout.family;
        found.size += (uint64_t)layout.width + layout.fixed;
    } else { // negative fixint
        found.family = SIGNED;
    }

    if (found.family == STRING || found.family == BLOB) found.size += found.number;
    if (found.family == ARRAY) found.children = found.number;
    if (found.family == MAP) found.children = 2 * found.number;
    *out = found;
    return true;
}

static bool refuse_envelope(tum_fault *fault, const char *cause) {
    return tum_refuse(fault, TUM_CODE_BAD_REQUEST,
                      "not a MessagePack-RPC message: %s; send [0, id, method, [params]] or [2, method, [params]]",
                      cause);
}

// Checks and records the outer array, or one of its items.
static bool read_envelope(tum_scanner *scanner, header value, bool from_server, tum_fault *fault) {
    assert(scanner->depth < 2);
    tum_envelope *envelope = &scanner->envelope;
    if (scanner->depth == 0) {
        scanner->envelope_length = (uint32_t)value.number;
        return (value.family == ARRAY && (value.number == 3 || value.number == 4)) ||
               refuse_envelope(fault, "it is not an array of 3 or 4");
    }

    // After the first, an item is known by its place from the end: 3 is the id, 2 the method and 1 the params.
    uint32_t left = scanner->remaining[0];
    if (left == scanner->envelope_length) {
        if (left == 3)
            envelope->kind = TUM_NOTIFICATION;
        else
            envelope->kind = from_server ? TUM_RESPONSE : TUM_REQUEST;
        return (value.family == UNSIGNED && value.number == envelope->kind) ||
               refuse_envelope(fault, "its first item and its length don't agree");
    }
    if (left == 3) {
        envelope->id = value.number;
        return value.family == UNSIGNED || refuse_envelope(fault, "its id is not an unsigned integer");
    }
    if (envelope->kind == TUM_RESPONSE) {
        if (left == 2) envelope->payload_at = (uint32_t)scanner->size;
        return true;
    }
    if (left == 2) {
        envelope->method_at = (uint32_t)(scanner->size + value.size - value.number);
        envelope->method_size = (uint32_t)value.number;
        return value.family == STRING || refuse_envelope(fault, "its method is not a string");
    }
    envelope->payload_at = (uint32_t)scanner->size;
    return value.family == ARRAY || refuse_envelope(fault, "its params are not in an array");
}

static inline bool consume_value(tum_scanner *scanner, header value, tum_message_limits limits, tum_fault *fault) {
    if (value.family == INVALID) return refuse_envelope(fault, "the byte 0xc1 is not MessagePack");
    assert(scanner->depth == 0 || (scanner->pending > 0 && scanner->remaining[scanner->depth - 1] > 0));
    scanner->size += value.size;
    scanner->values++;
    scanner->pending += value.children - (scanner->depth > 0);

    // Each pending value takes at least a byte, so a count that is too large is refused at its header.
    if (scanner->size + scanner->pending > limits.max_bytes)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "a message of at least %" PRIu64 " bytes is past the limit of %" PRIu64,
                          scanner->size + scanner->pending, limits.max_bytes);
    if (scanner->values + scanner->pending > limits.max_values)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "a message of at least %" PRIu64 " values is past the limit of %" PRIu64
                          "; send long numeric lists as a bin",
                          scanner->values + scanner->pending, limits.max_values);

    if (scanner->depth) scanner->remaining[scanner->depth - 1]--;
    if (value.family == ARRAY || value.family == MAP) {
        if (scanner->depth == TUM_MAX_DEPTH)
            return tum_refuse(fault, TUM_CODE_LIMIT, "a message is nested past the limit of %d deep", TUM_MAX_DEPTH);
        scanner->remaining[scanner->depth++] = (uint32_t)value.children;
    }
    while (scanner->depth && !scanner->remaining[scanner->depth - 1]) scanner->depth--;
    return true;
}

// A fast path for columns, which are long runs of floats of one width. It stops short of anything that needs
// consume_value: the container's last item, or the limit on bytes.
static inline void skip_floats(tum_scanner *scanner, const uint8_t *message, size_t available, uint64_t max_bytes) {
    enum { FLOAT32 = 0xca, FLOAT64 = 0xcb };
    uint64_t at = scanner->size;
    uint64_t end = available < max_bytes - scanner->pending ? available : max_bytes - scanner->pending;
    if (scanner->depth < 2 || at >= end || (message[at] != FLOAT32 && message[at] != FLOAT64)) return;

    uint8_t first = message[at];
    uint32_t size = first == FLOAT32 ? 5 : 9;
    uint32_t *remaining = &scanner->remaining[scanner->depth - 1];
    uint32_t count = 0;
    for (; count + 1 < *remaining && at + size <= end && message[at] == first; count++) at += size;

    scanner->size = at;
    scanner->values += count;
    scanner->pending -= count;
    *remaining -= count;
}

tum_scan_status tum_scan(tum_scanner *scanner, const uint8_t *message, size_t available, tum_message_limits limits,
                         tum_fault *fault) {
    while (scanner->depth || !scanner->values) {
        skip_floats(scanner, message, available, limits.max_bytes);
        header value;
        if (scanner->size >= available || !read_header(message + scanner->size, available - scanner->size, &value))
            return TUM_SCAN_MORE;
        if (scanner->depth < 2 && !read_envelope(scanner, value, limits.from_server, fault)) return TUM_SCAN_REFUSED;
        if (!consume_value(scanner, value, limits, fault)) return TUM_SCAN_REFUSED;
    }
    assert(scanner->pending == 0);
    return scanner->size <= available ? TUM_SCAN_DONE : TUM_SCAN_MORE;
}

bool tum_scan_value(const uint8_t *data, size_t size) {
    tum_scanner scanner = {0};
    tum_message_limits limits = {.max_bytes = size, .max_values = size};
    tum_fault fault;
    header value;
    do {
        if (scanner.size >= size || !read_header(data + scanner.size, size - scanner.size, &value)) return false;
        if (!consume_value(&scanner, value, limits, &fault)) return false;
    } while (scanner.depth);
    return scanner.size == size;
}
