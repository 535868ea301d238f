// What people write in JSON that it doesn't allow, and that a parser reports only as an unexpected token.
#pragma once
#include <stddef.h>

typedef struct {
    const char *cause; // NULL if there is no such mistake
    int line, column;  // from 1; the column is in characters
} tum_json_mistake;

// Looks for a comment, a trailing comma or a lone backslash, in text whose parser gave up after `parsed` bytes.
tum_json_mistake tum_find_json_mistake(const char *text, size_t size, size_t parsed);
