// The protocol's error codes, and the error that a failed call reports.
#pragma once
#include <stdbool.h>
#include <stddef.h>

// X(constant, name on the wire, meaning)
#define TUM_ERROR_CODES(X)                                                                                             \
    X(BAD_REQUEST, "bad_request", "A wrong type, an unknown or repeated key, or a value outside its range.")           \
    X(UNKNOWN_METHOD, "unknown_method", "There is no such method.")                                                    \
    X(NOT_FOUND, "not_found", "There is no such world, shape, body or joint.")                                         \
    X(EXISTS, "exists", "The name is taken.")                                                                          \
    X(FORBIDDEN, "forbidden", "The client's role or token doesn't allow it.")                                          \
    X(LIMIT, "limit", "Too many of something.")                                                                        \
    X(TOO_SLOW, "too_slow", "The client fell too far behind, and is closed.")                                          \
    X(UNAVAILABLE, "unavailable", "The server can't do it now.")                                                       \
    X(MOVED, "moved", "The world is on another node of the cluster, at `address` and `http`. Nothing was applied.")

typedef enum {
    TUM_CODE_OK,
#define TUM_CODE_CONSTANT(constant, name, meaning) TUM_CODE_##constant,
    TUM_ERROR_CODES(TUM_CODE_CONSTANT)
#undef TUM_CODE_CONSTANT
        TUM_CODES
} tum_code;

const char *tum_code_name(tum_code code);
const char *tum_code_meaning(tum_code code);

// Why a call failed. It goes to the client as `{code, message}`.
typedef struct {
    tum_code code;
    char message[512]; // always valid UTF-8
} tum_fault;

// Fills in `fault`. Returns false, so that a failure reads `return tum_refuse(...)`.
bool tum_refuse(tum_fault *fault, tum_code code, const char *format, ...) __attribute__((format(printf, 3, 4)));
