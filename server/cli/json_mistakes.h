// What people write in JSON that it doesn't allow, and that a parser reports only as an unexpected token.
#pragma once
#include <stddef.h>

// Describes a comment, a trailing comma or a lone backslash, in text whose parser gave up after `parsed` bytes.
// Returns NULL if it has none up to there.
const char *tum_find_json_mistake(const char *text, size_t size, size_t parsed);
