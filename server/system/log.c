#include "server/system/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "protocol/text.h"

enum { MESSAGE_BYTES = 1024, LONGEST_ESCAPE = sizeof "\\u0000" - 1 };

static tum_log_format chosen_format;

void tum_set_log_format(tum_log_format format) { chosen_format = format; }

tum_log_format tum_current_log_format(void) { return chosen_format; }

static size_t utf8_sequence_size(uint8_t first_byte) {
    if (first_byte < 0x80) return 1;
    if (first_byte < 0xe0) return 2;
    return first_byte < 0xf0 ? 3 : 4;
}

// The code point of one well-formed sequence.
static uint32_t decode_utf8(const uint8_t *bytes, size_t size) {
    uint32_t point = size == 1 ? bytes[0] : bytes[0] & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) point = point << 6 | (bytes[i] & 0x3fu);
    return point;
}

// Controls, the separators of lines and paragraphs, and the marks that reorder text.
static bool is_unsafe(uint32_t point) {
    return point < ' ' || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

static void replace_invalid_utf8(char *message) {
    size_t size = strlen(message);
    size_t at = tum_utf8_prefix(message, size);
    while (at < size) {
        message[at] = '?';
        at += tum_utf8_prefix(message + at, size - at);
    }
}

// `message` is valid UTF-8, and `out` has room for LONGEST_ESCAPE bytes for each of its bytes.
static void escape(char *out, const char *message) {
    while (*message) {
        size_t size = utf8_sequence_size((uint8_t)*message);
        uint32_t point = decode_utf8((const uint8_t *)message, size);
        if (chosen_format == TUM_LOG_JSON && (point == '"' || point == '\\')) *out++ = '\\';
        if (is_unsafe(point))
            out += snprintf(out, LONGEST_ESCAPE + 1, "\\u%04x", point & 0xffff);
        else
            out = mempcpy(out, message, size);
        message += size;
    }
    *out = 0;
}

void tum_log(tum_log_level level, const char *format, ...) {
    static const char *const level_names[] = {"info", "warning", "error"};

    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char escaped[MESSAGE_BYTES * LONGEST_ESCAPE];
    replace_invalid_utf8(message);
    escape(escaped, message);

    char timestamp[32];
    time_t now = time(NULL);
    strftime(timestamp, sizeof timestamp, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));

    if (chosen_format == TUM_LOG_JSON)
        fprintf(stderr, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":\"%s\"}\n", timestamp, level_names[level],
                escaped);
    else
        fprintf(stderr, "%s %s: %s\n", timestamp, level_names[level], escaped);
}
