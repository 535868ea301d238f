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

static bool is_any(const scanner *s, size_t at, const char *characters) {
    return at < s->size && s->text[at] && strchr(characters, s->text[at]);
}

static bool is_escape(const scanner *s) {
    if (!is_any(s, s->at + 1, "u")) return is_any(s, s->at + 1, "\"\\/bfnrt");
    for (size_t i = 2; i < 6; i++)
        if (!is_any(s, s->at + i, "0123456789abcdefABCDEF")) return false;
    return true;
}

// Moves from a string's opening quote to its closing one. Returns false for a backslash that was not meant as an
// escape.
static bool scan_string(scanner *s) {
    bool has_escaped_quote = false;
    for (s->at++; s->at < s->size && !is_any(s, s->at, "\"\r\n"); s->at++) {
        if (s->text[s->at] != '\\') continue;
        if (!is_escape(s)) return false;
        has_escaped_quote |= is_any(s, s->at + 1, "\"");
        s->at++;
    }
    // A path that ends with a backslash runs on, to the end of its line or into the next string.
    bool ends_well = is_any(s, s->at, "\"") && is_any(s, s->at + 1, " \t\r\n,:]}/#");
    return ends_well || !has_escaped_quote;
}

// After the last brace, nothing need follow it. Within braces, that is a file cut short.
static bool is_trailing_comma(const scanner *s, int depth) {
    size_t next = s->at + 1;
    while (is_any(s, next, " \t\r\n")) next++;
    return (next == s->size && !depth) || is_any(s, next, "]}");
}

const char *tum_find_json_mistake(const char *text, size_t size, size_t parsed) {
    int depth = 0;
    for (scanner s = {.text = text, .size = size}; s.at < parsed && s.at < size; s.at++) {
        char c = text[s.at];
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (c == '"' && !scan_string(&s)) return BACKSLASH;
        if (c == '#' || (c == '/' && is_any(&s, s.at + 1, "/*"))) return COMMENT;
        if (c == ',' && is_trailing_comma(&s, depth)) return TRAILING_COMMA;
    }
    return NULL;
}
