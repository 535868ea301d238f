// STL, as text or binary. Its normals are ignored: the order of the vertices gives the winding.
#include "server/import/formats.h"
#include "server/import/lexer.h"
#include "server/import/polygon.h"

enum { COUNT_AT = 80, FACETS_AT = 84, FACET_BYTES = 50, VECTOR_BYTES = 12 };

static uint64_t promised_facets(tum_bytes bytes) {
    return (uint64_t)tum_little_endian(bytes.data + COUNT_AT, TUM_UINT32);
}

bool tum_is_whole_binary_stl(tum_bytes bytes) {
    return bytes.size >= FACETS_AT && bytes.size == FACETS_AT + FACET_BYTES * promised_facets(bytes);
}

// Writers that pad a file do so with NULs, blanks or DOS's end of file.
static bool is_padding(const char *from, const char *to) {
    while (from < to && (unsigned char)*from <= ' ') from++;
    return from == to;
}

bool tum_read_binary_stl(tum_bytes bytes, tum_model_mesh *mesh, tum_error *error) {
    if (bytes.size < FACETS_AT)
        return tum_fail(error, TUM_BAD_REQUEST, "it is cut short: a binary STL's header alone has %d bytes", FACETS_AT);
    size_t count = promised_facets(bytes);
    size_t present = (bytes.size - FACETS_AT) / FACET_BYTES;
    if (count > present)
        return tum_fail(error, TUM_BAD_REQUEST,
                        "it is cut short: its STL header promises %zu triangles, and %zu follow", count, present);
    if (count < present && !is_padding(bytes.data + FACETS_AT + count * FACET_BYTES, bytes.data + bytes.size))
        return tum_fail(error, TUM_BAD_REQUEST, "its STL header counts %zu triangles, but there is data for %zu", count,
                        present);
    if (!tum_model_check_size(3 * count, count, error)) return false;
    array_resize(&mesh->vertices, 3 * count);
    array_resize(&mesh->corners, 3 * count);
    for (uint32_t i = 0; i < 3 * count; i++) {
        const char *at = bytes.data + FACETS_AT + (size_t)(i / 3) * FACET_BYTES + (1 + i % 3) * VECTOR_BYTES;
        mesh->vertices.items[i] = (dv3){tum_little_endian(at, TUM_FLOAT32), tum_little_endian(at + 4, TUM_FLOAT32),
                                        tum_little_endian(at + 8, TUM_FLOAT32)};
        mesh->corners.items[i] = i;
    }
    return true;
}

// Some writers put a space after `end`.
static bool take_end(tum_lexer *lexer, tum_bytes word, const char *block) {
    if (word.size < 3 || !tum_word_is((tum_bytes){.data = word.data, .size = 3}, "end")) return false;
    if (word.size > 3) return tum_word_is((tum_bytes){.data = word.data + 3, .size = word.size - 3}, block);
    tum_lexer ahead = *lexer;
    if (!tum_word_is(tum_next_word(&ahead), block)) return false;
    *lexer = ahead;
    return true;
}

// A solid's name is any words, up to the end of the line or, in a file that is all one line, the first facet.
static void skip_name(tum_lexer *lexer) {
    for (;;) {
        tum_lexer ahead = *lexer;
        tum_bytes word = tum_next_word(&ahead);
        if (!word.size) return;
        tum_lexer after_word = ahead;
        if (tum_word_is(word, "facet") && tum_word_is(tum_next_word(&ahead), "normal")) return;
        *lexer = after_word;
    }
}

static bool read_facet(tum_lexer *lexer, tum_model_mesh *mesh, tum_indices *face) {
    uint32_t line = lexer->line;
    face->count = 0;
    for (;;) {
        tum_bytes word = tum_next_word_across_lines(lexer);
        if (take_end(lexer, word, "facet")) break;
        if (!word.size || tum_word_is(word, "facet")) return tum_refuse_word(lexer, word, "endfacet");
        if (!tum_word_is(word, "vertex")) continue;
        array_push(face, mesh->vertices.count);
        if (!tum_read_point(lexer, array_add(&mesh->vertices))) return false;
    }
    if (face->count < 3)
        return tum_fail(lexer->error, TUM_BAD_REQUEST, "line %u: the facet has %u vertices; want 3", line, face->count);
    if (!tum_triangulate(mesh, face->items, face->count))
        return tum_fail(lexer->error, TUM_BAD_REQUEST, "line %u: the facet " TUM_CROSSES_ITSELF, line);
    return tum_model_check_size(mesh->vertices.count, mesh->corners.count / 3, lexer->error);
}

static bool read_solids(tum_lexer *lexer, tum_model_mesh *mesh, tum_indices *face) {
    bool is_open = false;
    for (tum_bytes word = tum_next_word_across_lines(lexer); word.size; word = tum_next_word_across_lines(lexer)) {
        if (tum_word_is(word, "facet")) {
            is_open = true;
            if (!read_facet(lexer, mesh, face)) return false;
        } else if (take_end(lexer, word, "solid")) {
            is_open = false;
            skip_name(lexer);
        } else if (tum_word_is(word, "vertex")) {
            return tum_refuse_word(lexer, word, "facet before it");
        } else if (tum_word_is(word, "solid")) {
            is_open = true;
            skip_name(lexer);
        }
    }
    // Text has no count of facets, so the last line alone shows that none is missing.
    return !is_open || tum_fail(lexer->error, TUM_BAD_REQUEST, "it is cut short: it ends with no endsolid line");
}

bool tum_read_text_stl(tum_bytes text, tum_model_mesh *mesh, tum_error *error) {
    tum_lexer lexer = tum_lexer_of(text, error);
    tum_indices face = {0};
    bool good = read_solids(&lexer, mesh, &face);
    array_free(&face);
    return good;
}
