#include "clients/c/support.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "clients/c/internal.h"

bool tum_client_fail(tum_client_error *error, const char *code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    snprintf(error->code, sizeof error->code, "%s", code);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    // Programs print these, and part of the text comes from the server, so replace any control characters.
    for (char *at = error->message; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f) *at = ' ';
    for (char *at = error->code; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == 0x7f) *at = '_';
    return false;
}

static void *or_abort(void *memory) {
    if (memory) return memory;
    fputs("tumble: out of memory\n", stderr);
    abort();
}

void *tum_client_alloc(size_t count, size_t size) { return or_abort(calloc(count ? count : 1, size)); }

void *tum_client_realloc(void *items, size_t count, size_t size) {
    return or_abort(reallocarray(items, count ? count : 1, size));
}

double tum_client_now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void tum_client_report_refusal(tum_client *client, const tum_client_error *error, const char *method, uint64_t seq) {
    if (client->options.on_refusal)
        client->options.on_refusal(client->options.user, error, method, seq);
    else
        fprintf(stderr, "tumble: the server refused %s (seq %" PRIu64 "): %s: %s\n",
                tum_quote(tum_text_of(method)).text, seq, error->code, error->message);
}
