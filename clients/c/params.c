#include "clients/c/params.h"

#include <assert.h>
#include <errno.h>
#include <locale.h>

#include "clients/c/data.h"
#include "clients/c/support.h"

typedef struct {
    tum_writer *out;
    const char *template;
    const char *at; // the next character to read
    va_list *arguments;
    tum_client_error *error;
} parser;

static const char word_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

static bool expected(parser *p, const char *what) {
    return tum_client_fail(p->error, "bad_request", "params: expected %s at column %td of %s", what,
                           p->at - p->template + 1, p->template);
}

static bool too_deep(parser *p) {
    return tum_client_fail(p->error, "limit", "params: nested past the limit of %d deep", TUM_MAX_DEPTH);
}

static void skip_space(parser *p) {
    while (*p->at == ' ' || (*p->at >= '\t' && *p->at <= '\r')) p->at++;
}

// Skips white space, and then consumes `text` if that comes next.
static bool match(parser *p, const char *text) {
    skip_space(p);
    size_t size = 0;
    while (text[size] && p->at[size] == text[size]) size++;
    if (text[size]) return false;
    p->at += size;
    return true;
}

// A container's count is known only at its end, so one byte is left at `start`, and widened if it must be.
static size_t begin_container(tum_writer *out) {
    tum_put_nil(out);
    return out->size - 1;
}

static void end_container(tum_writer *out, size_t start, bool map, uint32_t count) {
    assert(start < out->size);
    if (count < 16) {
        out->data[start] = (uint8_t)((map ? 0x80 : 0x90) | count); // fixmap or fixarray
        return;
    }

    tum_writer_reserve(out, 4);
    memmove(out->data + start + 5, out->data + start + 1, out->size - start - 1);
    out->size += 4;
    out->data[start] = map ? 0xdf : 0xdd; // map 32 or array 32
    tum_end_array(out, start + 1, count);
}

static bool write_data(parser *p, const tum_data *value, int depth) {
    switch (value ? value->type : TUM_DATA_NIL) {
    case TUM_DATA_BOOL: tum_put_bool(p->out, value->flag); return true;
    case TUM_DATA_INTEGER: tum_put_int(p->out, value->integer); return true;
    case TUM_DATA_NUMBER: tum_put_double(p->out, value->number); return true;
    case TUM_DATA_TEXT: tum_put_text(p->out, (tum_text){value->text, value->count}); return true;
    case TUM_DATA_BYTES: tum_put_bin(p->out, value->bytes, value->count); return true;
    case TUM_DATA_LIST: tum_put_array(p->out, value->count); break;
    case TUM_DATA_MAP: tum_put_map(p->out, value->count); break;
    default: tum_put_nil(p->out); return true;
    }
    if (depth >= TUM_MAX_DEPTH) return too_deep(p);
    for (size_t i = 0; i < tum_data_children(value); i++)
        if (!write_data(p, &value->items[i], depth + 1)) return false;
    return true;
}

// NOLINTBEGIN(bugprone-branch-clone): the branches differ in the type that they give va_arg
static bool write_placeholder(parser *p, int depth) {
    if (match(p, "f") || match(p, "g") || match(p, "lf"))
        tum_put_double(p->out, va_arg(*p->arguments, double));
    else if (match(p, "u"))
        tum_put_uint(p->out, va_arg(*p->arguments, unsigned));
    else if (match(p, "d"))
        tum_put_int(p->out, va_arg(*p->arguments, int));
    else if (match(p, "s"))
        tum_put_string(p->out, va_arg(*p->arguments, const char *));
    else if (match(p, "ld"))
        tum_put_int(p->out, va_arg(*p->arguments, long));
    else if (match(p, "lu"))
        tum_put_uint(p->out, va_arg(*p->arguments, unsigned long));
    else if (match(p, "lld"))
        tum_put_int(p->out, va_arg(*p->arguments, long long));
    else if (match(p, "llu"))
        tum_put_uint(p->out, va_arg(*p->arguments, unsigned long long));
    else if (match(p, "zu"))
        tum_put_uint(p->out, va_arg(*p->arguments, size_t));
    else if (match(p, "p"))
        return write_data(p, va_arg(*p->arguments, const tum_data *), depth);
    else
        return expected(p, "one of d u ld lu lld llu zu f g s p");
    return true;
}
// NOLINTEND(bugprone-branch-clone)

// printf would read a % inside quotes as a placeholder, so allowing one would put the arguments out of step.
static bool write_quoted(parser *p) {
    char quote = *p->at++;
    const char *start = p->at;
    p->at += strcspn(start, (char[]){quote, '\\', '%', 0});
    if (*p->at != quote) return expected(p, "a closing quote (pass text with \\ or % by a bare %s)");
    tum_put_text(p->out, (tum_text){start, (uint32_t)(p->at - start)});
    p->at++;
    return true;
}

static bool write_number(parser *p) {
    if (*p->at != '-' && (*p->at < '0' || *p->at > '9')) return expected(p, "a value");
    char *end;
    errno = 0;
    long long whole = strtoll(p->at, &end, 10);
    if (errno || *end == '.' || *end == 'e' || *end == 'E') {
        // The program's own locale may write 0,5.
        locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
        tum_put_double(p->out, strtod_l(p->at, &end, plain));
        freelocale(plain);
    } else {
        tum_put_int(p->out, whole);
    }
    if (end == p->at) return expected(p, "a number");
    p->at = end;
    return true;
}

static bool write_key(parser *p) {
    if (match(p, "%s")) {
        tum_put_string(p->out, va_arg(*p->arguments, const char *));
    } else if (*p->at == '"' || *p->at == '\'') {
        if (!write_quoted(p)) return false;
    } else {
        size_t size = strspn(p->at, word_characters);
        if (!size) return expected(p, "a key");
        tum_put_text(p->out, (tum_text){p->at, (uint32_t)size});
        p->at += size;
    }
    return match(p, ":") || expected(p, "a colon");
}

static bool write_value(parser *p, int depth);

// What follows an opening bracket, up to and including the closing one.
static bool write_items(parser *p, bool map, int depth, uint32_t *count) {
    if (depth >= TUM_MAX_DEPTH) return too_deep(p);
    while (!match(p, map ? "}" : "]")) {
        if (*count && !match(p, ",")) return expected(p, map ? "a comma or }" : "a comma or ]");
        if ((map && !write_key(p)) || !write_value(p, depth + 1)) return false;
        ++*count;
    }
    return true;
}

static bool write_value(parser *p, int depth) {
    if (match(p, "%")) return write_placeholder(p, depth);
    if (*p->at == '"' || *p->at == '\'') return write_quoted(p);
    if (*p->at == '{' || *p->at == '[') {
        bool map = *p->at++ == '{';
        size_t start = begin_container(p->out);
        uint32_t count = 0;
        if (!write_items(p, map, depth, &count)) return false;
        end_container(p->out, start, map, count);
    } else if (match(p, "true")) {
        tum_put_bool(p->out, true);
    } else if (match(p, "false")) {
        tum_put_bool(p->out, false);
    } else if (match(p, "null")) {
        tum_put_nil(p->out);
    } else {
        return write_number(p);
    }
    return true;
}

// The envelope puts two arrays around the params.
enum { PARAMS_DEPTH = 2 };

// The entries of the outermost map, which is written out, given by %p, or left empty.
static bool write_pairs(parser *p, uint32_t *count) {
    if (match(p, "{")) return write_items(p, true, PARAMS_DEPTH, count);
    if (!match(p, "%p")) return !*p->at || expected(p, "a map");
    const tum_data *map = va_arg(*p->arguments, const tum_data *);
    if (!map) return true;
    if (map->type != TUM_DATA_MAP) return tum_client_fail(p->error, "bad_request", "params: they must be a map");
    *count = map->count;
    for (size_t i = 0; i < tum_data_children(map); i++)
        if (!write_data(p, &map->items[i], PARAMS_DEPTH + 1)) return false;
    return true;
}

bool tum_params_write(tum_writer *out, const char *template, va_list *arguments, uint64_t seq,
                      tum_client_error *error) {
    parser p = {
        .out = out, .template = template, .at = template ? template : "", .arguments = arguments, .error = error};
    size_t start = begin_container(out);
    uint32_t count = 0;
    if (!write_pairs(&p, &count)) return false;
    skip_space(&p);
    if (*p.at) return expected(&p, "the end");

    if (seq) {
        tum_put_string(out, "seq");
        tum_put_uint(out, seq);
        count++;
    }
    end_container(out, start, true, count);
    return true;
}
