#include "protocol/text.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>

// The length of the character that starts at `bytes`, or 0 if it is ill-formed (Unicode 15, table 3-7).
static size_t character_size(const uint8_t *bytes, size_t size) {
    assert(size > 0);
    uint8_t lead = bytes[0];
    if (lead < 0x80) return 1;
    size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
    if (lead < 0xc2 || lead > 0xf4 || length > size) return 0;

    uint8_t low = 0x80;
    uint8_t high = 0xbf;
    if (lead == 0xe0) low = 0xa0; // no overlong forms
    if (lead == 0xf0) low = 0x90;
    if (lead == 0xed) high = 0x9f; // no surrogates
    if (lead == 0xf4) high = 0x8f; // nothing past U+10FFFF
    if (bytes[1] < low || bytes[1] > high) return 0;

    for (size_t i = 2; i < length; i++)
        if ((bytes[i] & 0xc0) != 0x80) return 0;
    return length;
}

size_t tum_utf8_prefix(const char *data, size_t size) {
    size_t at = 0;
    while (at < size) {
        size_t length = character_size((const uint8_t *)data + at, size - at);
        if (!length) break;
        at += length;
    }
    return at;
}

tum_quoted tum_quote(tum_text text) {
    tum_quoted quoted = {"\""};
    size_t used = 1;
    size_t at = 0;
    // Leave room for the longest character or escape, an ellipsis and the closing quote.
    while (at < text.size && used + sizeof "\\x00...\"" < sizeof quoted.text) {
        const uint8_t *next = (const uint8_t *)text.data + at;
        size_t length = character_size(next, text.size - at);
        if (!length || *next < ' ' || *next == 0x7f || *next == '"') {
            used += (size_t)snprintf(quoted.text + used, 5, "\\x%02x", *next);
            at++;
        } else {
            memcpy(quoted.text + used, next, length);
            used += length;
            at += length;
        }
    }
    snprintf(quoted.text + used, sizeof quoted.text - used, "%s\"", at < text.size ? "..." : "");
    return quoted;
}

enum { MAX_WORD_BYTES = 32 };

static uint32_t min_u32(uint32_t a, uint32_t b) { return a < b ? a : b; }

// Edits that turn one word into the other, ignoring case; swapping two neighbours is one (Damerau, 1964).
static uint32_t edit_distance(tum_text a, tum_text b) {
    uint32_t rows = min_u32(a.size, MAX_WORD_BYTES);
    uint32_t columns = min_u32(b.size, MAX_WORD_BYTES);
    uint32_t cost[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1];
    for (uint32_t i = 0; i <= rows; i++)
        for (uint32_t j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (!i || !j) continue;
            bool differ = tolower((uint8_t)a.data[i - 1]) != tolower((uint8_t)b.data[j - 1]);
            cost[i][j] = min_u32(min_u32(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                cost[i][j] = min_u32(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

void tum_suggestion_consider(tum_suggestion *suggestion, const char *candidate) {
    tum_text typed = suggestion->typed;
    tum_text word = tum_text_of(candidate);
    uint32_t distance = edit_distance(typed, word);
    uint32_t shared = min_u32(typed.size, word.size);
    if (shared >= 3 && !memcmp(typed.data, word.data, shared)) distance = min_u32(distance, 2); // an abbreviation
    if (suggestion->best && distance >= suggestion->distance) return;

    suggestion->best = candidate;
    suggestion->distance = distance;
}
