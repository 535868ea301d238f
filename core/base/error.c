#include "core/base/error.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

bool tum_fail(tum_error *error, tum_status status, const char *format, ...) {
    assert(status != TUM_OK);
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}
