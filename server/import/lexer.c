#include "server/import/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DOS_END_OF_FILE = 0x1a, LONGEST_QUOTE = 40, LONGEST_NUMBER = 400 };

static bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v' || c == DOS_END_OF_FILE || !c; }
static bool is_line_end(const tum_lexer *lexer, const char *at) {
    return at == lexer->end || *at == '\n' || *at == '\r';
}

static bool is_continuation(const tum_lexer *lexer, const char *at) {
    if (*at != '\\' || !lexer->joins_lines) return false;
    at++;
    while (at < lexer->end && is_blank(*at)) at++;
    return is_line_end(lexer, at);
}

tum_lexer tum_lexer_of(tum_bytes text, tum_error *error) {
    return (tum_lexer){.at = text.data, .end = text.data + text.size, .line = 1, .error = error};
}

bool tum_next_line(tum_lexer *lexer) {
    while (!is_line_end(lexer, lexer->at)) lexer->at++;
    if (lexer->at == lexer->end) return false;
    lexer->at += lexer->at[0] == '\r' && lexer->at[1] == '\n' ? 2 : 1;
    lexer->line++;
    return lexer->at < lexer->end;
}

tum_bytes tum_next_word(tum_lexer *lexer) {
    while (lexer->at < lexer->end) {
        if (is_blank(*lexer->at))
            lexer->at++;
        else if (is_continuation(lexer, lexer->at))
            tum_next_line(lexer);
        else
            break;
    }
    const char *start = lexer->at;
    const char *at = start;
    for (; !is_line_end(lexer, at) && !is_blank(*at) && !is_continuation(lexer, at); at++) {
        // Microsoft's C library prints infinity as 1.#INF, which is not 1 and a comment.
        if (*at == '#' && (at == start || at[-1] != '.')) break;
    }
    lexer->at = at;
    return (tum_bytes){.data = start, .size = (size_t)(at - start)};
}

tum_bytes tum_next_word_across_lines(tum_lexer *lexer) {
    tum_bytes word = tum_next_word(lexer);
    while (!word.size && tum_next_line(lexer)) word = tum_next_word(lexer);
    return word;
}

bool tum_lexer_is_done(tum_lexer lexer) { return !tum_next_word_across_lines(&lexer).size; }

bool tum_word_is(tum_bytes word, const char *keyword) {
    return word.size == strlen(keyword) && !strncasecmp(word.data, keyword, word.size);
}

bool tum_word_to_number(tum_bytes word, double *number) {
    char text[LONGEST_NUMBER + 1], *end;
    if (!word.size || word.size > LONGEST_NUMBER) return false;
    memcpy(text, word.data, word.size);
    text[word.size] = 0;
    char *comma = strchr(text, ',');
    if (comma && isdigit((unsigned char)comma[1])) *comma = '.';
    *number = strtod(text, &end);
    return !*end;
}

bool tum_read_point(tum_lexer *lexer, dv3 *point) {
    double xyz[3];
    for (int axis = 0; axis < 3; axis++) {
        tum_bytes word = tum_next_word(lexer);
        if (!tum_word_to_number(word, &xyz[axis]))
            return tum_refuse_word(lexer, word, "a vertex's x, y and z as numbers");
        if (!isfinite(xyz[axis]))
            return tum_fail(lexer->error, TUM_BAD_REQUEST, "line %u: a vertex is NaN or infinite", lexer->line);
    }
    *point = (dv3){xyz[0], xyz[1], xyz[2]};
    return true;
}

bool tum_refuse_word(const tum_lexer *lexer, tum_bytes word, const char *wanted) {
    // A file that stops in the middle of a word has no line end after it.
    bool is_cut = word.size ? word.data + word.size == lexer->end : tum_lexer_is_done(*lexer);
    if (is_cut)
        return tum_fail(lexer->error, TUM_BAD_REQUEST, "it is cut short at line %u; want %s", lexer->line, wanted);
    if (!word.size) return tum_fail(lexer->error, TUM_BAD_REQUEST, "line %u ends early; want %s", lexer->line, wanted);
    char quote[LONGEST_QUOTE + 1] = {0};
    for (size_t i = 0; i < word.size && i < LONGEST_QUOTE; i++)
        quote[i] = isprint((unsigned char)word.data[i]) ? word.data[i] : '?';
    return tum_fail(lexer->error, TUM_BAD_REQUEST, "line %u: got \"%s\"; want %s", lexer->line, quote, wanted);
}
