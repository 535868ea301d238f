#include "server/hosting/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "protocol/text.h"

enum { MESSAGE_BYTES = 1024, LONGEST_ESCAPE = sizeof "\\u0000" - 1 };

static tum_log_format chosen_format;

void tum_set_log_format(tum_log_format format) { chosen_format = format; }

// The code point at the start of well-formed UTF-8.
static uint32_t decode(const uint8_t *bytes, size_t *size) {
    *size = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t point = *size == 1 ? bytes[0] : bytes[0] & (0x7fu >> *size);
    for (size_t i = 1; i < *size; i++) point = point << 6 | (bytes[i] & 0x3fu);
    return point;
}

// Controls, the separators of lines and paragraphs, and the marks that reorder text.
static bool is_unsafe(uint32_t point) {
    return point < ' ' || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

static void escape(char *out, char *message) {
    size_t end = strlen(message);
    for (size_t at = 0; (at += tum_utf8_prefix(message + at, end - at)) < end;) message[at] = '?';
    for (size_t at = 0, size; at < end; at += size) {
        uint32_t point = decode((const uint8_t *)message + at, &size);
        if (chosen_format == TUM_LOG_JSON && (point == '"' || point == '\\')) *out++ = '\\';
        if (is_unsafe(point))
            out += snprintf(out, LONGEST_ESCAPE + 1, "\\u%04x", point & 0xffff);
        else
            out = mempcpy(out, message + at, size);
    }
    *out = 0;
}

void tum_log(tum_log_level level, const char *format, ...) {
    static const char *const level_names[] = {"info", "warning", "error"};
    char message[MESSAGE_BYTES], escaped[MESSAGE_BYTES * LONGEST_ESCAPE], stamp[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    escape(escaped, message);
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    fprintf(stderr,
            chosen_format == TUM_LOG_JSON ? "{\"time\":\"%s\",\"level\":\"%s\",\"message\":\"%s\"}\n" : "%s %s: %s\n",
            stamp, level_names[level], escaped);
}
