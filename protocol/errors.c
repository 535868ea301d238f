#include "protocol/errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "protocol/text.h"

#define ROW(constant, name, meaning) [TUM_CODE_##constant] = {name, meaning},
static const struct {
    const char *name, *meaning;
} codes[TUM_CODES] = {[TUM_CODE_OK] = {"ok", "No error."}, TUM_ERROR_CODES(ROW)};

const char *tum_code_name(tum_code code) { return codes[code].name; }
const char *tum_code_meaning(tum_code code) { return codes[code].meaning; }

bool tum_refuse(tum_fault *fault, tum_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    fault->code = code;
    // A message may quote bad bytes or be cut inside a character, and a strict decoder would refuse the whole reply.
    size_t size = strlen(fault->message);
    for (size_t at = 0; (at += tum_utf8_prefix(fault->message + at, size - at)) < size;) fault->message[at] = '?';
    return false;
}
