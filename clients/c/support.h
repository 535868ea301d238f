// Errors, memory and time for the client library and the tools.
#pragma once
#include <tumble/client.h>

// Returns false, so that a failure reads `return tum_client_fail(...)`.
bool tum_client_fail(tum_client_error *error, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Zeroed. Running out of memory ends the process.
void *tum_client_alloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *tum_client_realloc(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

// From a monotonic clock.
double tum_client_now_s(void);
