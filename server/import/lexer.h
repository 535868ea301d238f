// The words and lines of OBJ, PLY and STL text. A line ends with LF, CRLF or CR, and # begins a comment.
#pragma once
#include "core/base/maths.h"
#include "server/import/bytes.h"

typedef struct {
    const char *at, *end; // there is a NUL at `end`
    uint32_t line;        // from 1
    bool joins_lines;     // whether a backslash at the end of a line continues it
    tum_error *error;
} tum_lexer;

tum_lexer tum_lexer_of(tum_bytes text, tum_error *error);
// The next word of this line, or an empty one at its end.
tum_bytes tum_next_word(tum_lexer *lexer);
// The next word of this line or a later one, or an empty one at the end of the text.
tum_bytes tum_next_word_across_lines(tum_lexer *lexer);
// Skips the rest of this line. Returns whether there is more text.
bool tum_next_line(tum_lexer *lexer);
// Whether no word is left in the text.
bool tum_lexer_is_done(tum_lexer lexer);

// Ignores case.
bool tum_word_is(tum_bytes word, const char *keyword);
// Takes a comma for a decimal point, as exporters write it under some locales.
bool tum_word_to_number(tum_bytes word, double *number);
// Reads three finite numbers from this line.
bool tum_read_point(tum_lexer *lexer, dv3 *point);

// Refuses with the line's number, the word, and what was wanted in its place. Returns false.
bool tum_refuse_word(const tum_lexer *lexer, tum_bytes word, const char *wanted);
