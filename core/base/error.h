// Why the core refused something. A function that returns false or NULL has filled one in and changed nothing.
#pragma once
#include <stdbool.h>

typedef enum { TUM_OK, TUM_BAD_REQUEST, TUM_NOT_FOUND, TUM_EXISTS, TUM_LIMIT } tum_status;

typedef struct {
    tum_status status;
    char message[256]; // the cause, starting with the key at fault where there is one: "radius: ..."
} tum_error;

// Returns false, so that a refusal reads `return tum_fail(...)`.
bool tum_fail(tum_error *error, tum_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
