#include "protocol/scan.h"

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
    uint64_t number, size, children; // `size` leaves the children out
} header;

// Returns false if the header is not all there.
static inline bool read_header(const uint8_t *at, size_t available, header *out) {
    uint8_t first = at[0];
    header found = {.size = 1};
    if (first < 0x80) {
        found.family = UNSIGNED;
        found.number = first;
    } else if (first < 0xc0) {
        found.family = first < 0x90 ? MAP : first < 0xa0 ? ARRAY : STRING;
        found.number = first & (first < 0xa0 ? 0x0f : 0x1f);
    } else if (first < 0xe0) {
        format layout = formats[first - 0xc0];
        if (available <= layout.width) return false;
        for (uint32_t i = 1; i <= layout.width; i++) found.number = found.number << 8 | at[i];
        found.family = layout.family == SIGNED && at[1] < 0x80 ? UNSIGNED : layout.family;
        found.size += (uint64_t)layout.width + layout.fixed;
    } else {
        found.family = SIGNED;
    }
    if (found.family == STRING || found.family == BLOB) found.size += found.number;
    found.children = found.family == ARRAY ? found.number : found.family == MAP ? 2 * found.number : 0;
    *out = found;
    return true;
}

static bool refuse_envelope(tum_fault *fault, const char *cause) {
    return tum_refuse(fault, TUM_CODE_BAD_REQUEST,
                      "not a MessagePack-RPC message: %s; send [0, id, method, [params]] or [2, method, [params]]",
                      cause);
}

static bool read_envelope(tum_scanner *scanner, header value, bool from_server, tum_fault *fault) {
    tum_envelope *envelope = &scanner->envelope;
    if (scanner->depth == 0) {
        scanner->length = (uint32_t)value.number;
        return (value.family == ARRAY && (value.number == 3 || value.number == 4)) ||
               refuse_envelope(fault, "it is not an array of 3 or 4");
    }
    uint32_t left = scanner->left[0];
    if (left == scanner->length) {
        envelope->kind = left == 3 ? TUM_NOTIFICATION : from_server ? TUM_RESPONSE : TUM_REQUEST;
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

static inline bool pass_value(tum_scanner *scanner, header value, tum_message_limits limits, tum_fault *fault) {
    if (value.family == INVALID) return refuse_envelope(fault, "the byte 0xc1 is not MessagePack");
    scanner->size += value.size;
    scanner->values++;
    scanner->owed += value.children - (scanner->depth > 0);
    if (scanner->size + scanner->owed > limits.max_bytes)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "a message of at least %" PRIu64 " bytes is past the limit of %" PRIu64,
                          scanner->size + scanner->owed, limits.max_bytes);
    if (scanner->values + scanner->owed > limits.max_values)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "a message of at least %" PRIu64 " values is past the limit of %" PRIu64
                          "; send long numeric lists as a bin",
                          scanner->values + scanner->owed, limits.max_values);
    if (scanner->depth) scanner->left[scanner->depth - 1]--;
    if (value.family == ARRAY || value.family == MAP) {
        if (scanner->depth == TUM_MAX_DEPTH)
            return tum_refuse(fault, TUM_CODE_LIMIT, "a message is nested past the limit of %d deep", TUM_MAX_DEPTH);
        scanner->left[scanner->depth++] = (uint32_t)value.children;
    }
    while (scanner->depth && !scanner->left[scanner->depth - 1]) scanner->depth--;
    return true;
}

// Columns are long runs of floats of one width. This passes such a run quickly, stopping short of anything that needs
// a decision: the container's last item, or the limit on bytes.
static inline void pass_floats(tum_scanner *scanner, const uint8_t *message, size_t available, uint64_t max_bytes) {
    uint64_t at = scanner->size, end = available < max_bytes - scanner->owed ? available : max_bytes - scanner->owed;
    if (scanner->depth < 2 || at >= end || (message[at] != 0xca && message[at] != 0xcb)) return;
    uint8_t first = message[at];
    uint32_t size = first == 0xca ? 5 : 9, *left = &scanner->left[scanner->depth - 1], count = 0;
    for (; count + 1 < *left && at + size <= end && message[at] == first; count++) at += size;
    scanner->size = at;
    scanner->values += count;
    scanner->owed -= count;
    *left -= count;
}

tum_scan_status tum_scan(tum_scanner *scanner, const uint8_t *message, size_t available, tum_message_limits limits,
                         tum_fault *fault) {
    while (scanner->depth || !scanner->values) {
        pass_floats(scanner, message, available, limits.max_bytes);
        header value;
        if (scanner->size >= available || !read_header(message + scanner->size, available - scanner->size, &value))
            return TUM_SCAN_MORE;
        if (scanner->depth < 2 && !read_envelope(scanner, value, limits.from_server, fault)) return TUM_SCAN_REFUSED;
        if (!pass_value(scanner, value, limits, fault)) return TUM_SCAN_REFUSED;
    }
    return scanner->size <= available ? TUM_SCAN_DONE : TUM_SCAN_MORE;
}

bool tum_scan_value(const uint8_t *data, size_t size) {
    tum_scanner scanner = {0};
    tum_message_limits limits = {.max_bytes = size, .max_values = size};
    tum_fault fault;
    header value;
    do {
        if (scanner.size >= size || !read_header(data + scanner.size, size - scanner.size, &value)) return false;
        if (!pass_value(&scanner, value, limits, &fault)) return false;
    } while (scanner.depth);
    return scanner.size == size;
}
