#include "server/hosting/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void tum_log(tum_log_level level, const char *format, ...) {
    static const char *const level_names[] = {"info", "warning", "error"};
    char message[1024], stamp[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    fprintf(stderr, "%s %s: %s\n", stamp, level_names[level], message);
}
