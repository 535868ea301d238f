#include "server/cli/json_mistakes.h"

#include <stdbool.h>
#include <string.h>

static const char COMMENT[] = "a comment, which JSON doesn't allow; remove it";
static const char TRAILING_COMMA[] = "a trailing comma, which JSON doesn't allow; remove the one after the last item";
static const char BACKSLASH[] = "a backslash starts an escape in JSON; in a path, write / between folders";

typedef struct {
    const char *text;
    size_t size, at;
} scanner;

static bool is_any(const scanner *scan, size_t at, const char *characters) {
    return at < scan->size && scan->text[at] && strchr(characters, scan->text[at]);
}

static bool is_escape(const scanner *scan) {
    if (!is_any(scan, scan->at + 1, "u")) return is_any(scan, scan->at + 1, "\"\\/bfnrt");
    for (size_t i = 2; i < 6; i++)
        if (!is_any(scan, scan->at + i, "0123456789abcdefABCDEF")) return false;
    return true;
}

// Moves from a string's opening quote to its closing one. Returns false for a backslash that was not meant as an
// escape.
static bool scan_string(scanner *scan) {
    bool has_escaped_quote = false;
    for (scan->at++; scan->at < scan->size && !is_any(scan, scan->at, "\"\r\n"); scan->at++) {
        if (scan->text[scan->at] != '\\') continue;
        if (!is_escape(scan)) return false;
        has_escaped_quote |= is_any(scan, scan->at + 1, "\"");
        scan->at++;
    }
    // A path that ends with a backslash runs on, to the end of its line or into the next string.
    bool ends_well = is_any(scan, scan->at, "\"") && is_any(scan, scan->at + 1, " \t\r\n,:]}/#");
    return ends_well || !has_escaped_quote;
}

// A comma at the end of the text is one too, unless a bracket is still open: then the file was cut short.
static bool is_trailing_comma(const scanner *scan, int depth) {
    size_t next = scan->at + 1;
    while (is_any(scan, next, " \t\r\n")) next++;
    return (next == scan->size && !depth) || is_any(scan, next, "]}");
}

const char *tum_find_json_mistake(const char *text, size_t size, size_t parsed) {
    int depth = 0;
    for (scanner scan = {.text = text, .size = size}; scan.at < parsed && scan.at < size; scan.at++) {
        char c = text[scan.at];
        if (c == '{' || c == '[') depth++;
        if (c == '}' || c == ']') depth--;

        if (c == '"' && !scan_string(&scan)) return BACKSLASH;
        if (c == '#' || (c == '/' && is_any(&scan, scan.at + 1, "/*"))) return COMMENT;
        if (c == ',' && is_trailing_comma(&scan, depth)) return TRAILING_COMMA;
    }
    return NULL;
}
