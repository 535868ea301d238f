// Text that came from a client: checking it, quoting it, and guessing what was meant.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// A string view, with no NUL at its end.
typedef struct {
    const char *data;
    uint32_t size;
} tum_text;

static inline tum_text tum_text_of(const char *string) { return (tum_text){string, (uint32_t)strlen(string)}; }

static inline bool tum_text_is(tum_text text, const char *string) {
    for (uint32_t i = 0; i < text.size; i++)
        if (!string[i] || string[i] != text.data[i]) return false;
    return !string[text.size];
}

// How many of the first bytes are well-formed UTF-8.
size_t tum_utf8_prefix(const char *data, size_t size);

// In double quotes, shortened, with control characters escaped: safe in a message or a line of a log.
typedef struct {
    char text[96];
} tum_quoted;
tum_quoted tum_quote(tum_text text);

// Finds the word nearest to a misspelt one: set `typed`, consider each candidate, then read `best`.
typedef struct {
    tum_text typed;
    const char *best;  // NULL until one has been considered
    uint32_t distance; // the edit distance from `typed` to `best`
} tum_suggestion;
void tum_suggestion_consider(tum_suggestion *suggestion, const char *candidate);
