// Finds where a MessagePack-RPC message ends, without allocating, and refuses a bad one at the first header that
// shows it. Only a message that has passed is safe to give to msgpack_unpack, which allocates from claimed counts.
#pragma once
#include <stdint.h>

#include "protocol/errors.h"

enum { TUM_PROTOCOL_VERSION = 1, TUM_MAX_DEPTH = 32 };

typedef enum { TUM_REQUEST, TUM_RESPONSE, TUM_NOTIFICATION } tum_message_kind;

typedef struct {
    uint64_t max_bytes, max_values;
    bool from_server; // expect responses in place of requests
} tum_message_limits;

#define TUM_ADMIN_LIMITS ((tum_message_limits){.max_bytes = 256u << 20, .max_values = 4u << 20})
#define TUM_GUEST_LIMITS ((tum_message_limits){.max_bytes = 64u << 10, .max_values = 64u << 10})

// The outer array of a message: [0, id, method, params], [1, id, error, result] or [2, method, params].
// Offsets count from its first byte.
typedef struct {
    tum_message_kind kind;
    uint64_t id;                     // of a request or response
    uint32_t method_at, method_size; // of a request or notification
    uint32_t payload_at;             // its array of params; a response's error, which its result follows
} tum_envelope;

// Zero it before each message.
typedef struct {
    uint64_t size;    // bytes consumed, which may run ahead of those available; at the end, the message's length
    uint64_t values;  // values consumed
    uint64_t pending; // values that the open containers have yet to give
    uint32_t depth;   // how many containers are open
    uint32_t envelope_length;          // items in the outer array
    uint32_t remaining[TUM_MAX_DEPTH]; // values to come in each open container
    tum_envelope envelope;
} tum_scanner;

typedef enum { TUM_SCAN_MORE, TUM_SCAN_DONE, TUM_SCAN_REFUSED } tum_scan_status;

// `message` is the message's first byte, and may move between calls. After MORE, call again when `available` has
// grown; the work done is kept.
tum_scan_status tum_scan(tum_scanner *scanner, const uint8_t *message, size_t available, tum_message_limits limits,
                         tum_fault *fault);

// Whether these bytes are exactly one value of any kind, no deeper than a message may be.
bool tum_scan_value(const uint8_t *data, size_t size);
