#include "protocol/errors.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "protocol/text.h"

#define ROW(constant, name, meaning) [TUM_CODE_##constant] = {name, meaning},
static const struct {
    const char *name, *meaning;
} codes[TUM_CODES] = {[TUM_CODE_OK] = {"ok", "No error."}, TUM_ERROR_CODES(ROW)};

const char *tum_code_name(tum_code code) {
    assert(code < TUM_CODES);
    return codes[code].name;
}

const char *tum_code_meaning(tum_code code) {
    assert(code < TUM_CODES);
    return codes[code].meaning;
}

bool tum_refuse(tum_fault *fault, tum_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    fault->code = code;

    // A message may quote bad bytes or be cut inside a character, and a strict decoder would refuse the whole reply.
    size_t size = strlen(fault->message);
    size_t valid = tum_utf8_prefix(fault->message, size);
    while (valid < size) {
        fault->message[valid] = '?';
        valid += tum_utf8_prefix(fault->message + valid, size - valid);
    }
    return false;
}
