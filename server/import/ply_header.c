#include "server/import/ply_header.h"

#include <string.h>

static const char *const type_names[TUM_SCALAR_TYPES][2] = {
    [TUM_INT8] = {"int8", "char"},         [TUM_UINT8] = {"uint8", "uchar"},    [TUM_INT16] = {"int16", "short"},
    [TUM_UINT16] = {"uint16", "ushort"},   [TUM_INT32] = {"int32", "int"},      [TUM_UINT32] = {"uint32", "uint"},
    [TUM_INT64] = {"int64", "int64"},      [TUM_UINT64] = {"uint64", "uint64"}, [TUM_FLOAT32] = {"float32", "float"},
    [TUM_FLOAT64] = {"float64", "double"},
};

// The elements that hold geometry must have each of their roles, under its name or its alias.
static const struct {
    const char *element, *name, *alias;
    bool is_list;
} roles[TUM_PLY_IGNORED] = {
    [TUM_PLY_X] = {"vertex", "x", "x", false},
    [TUM_PLY_Y] = {"vertex", "y", "y", false},
    [TUM_PLY_Z] = {"vertex", "z", "z", false},
    [TUM_PLY_FACE] = {"face", "vertex_indices", "vertex_index", true},
    [TUM_PLY_STRIPS] = {"tristrips", "vertex_indices", "vertex_index", true},
};

static bool read_type(const tum_lexer *lexer, tum_bytes word, tum_scalar_type *type) {
    for (*type = 0; *type < TUM_SCALAR_TYPES; ++*type)
        if (tum_word_is(word, type_names[*type][0]) || tum_word_is(word, type_names[*type][1])) return true;
    return tum_refuse_word(lexer, word, "a PLY type, such as float or int");
}

static bool read_format(tum_lexer *lexer, tum_ply_header *header) {
    static const char *const names[] = {[TUM_PLY_TEXT] = "ascii",
                                        [TUM_PLY_LITTLE_ENDIAN] = "binary_little_endian",
                                        [TUM_PLY_BIG_ENDIAN] = "binary_big_endian"};
    tum_bytes word = tum_next_word(lexer);
    for (header->encoding = 0; header->encoding < TUM_COUNT_OF(names); header->encoding++)
        if (tum_word_is(word, names[header->encoding])) return true;
    return tum_refuse_word(lexer, word, "ascii, binary_little_endian or binary_big_endian");
}

static bool read_element(tum_lexer *lexer, tum_ply_header *header) {
    tum_bytes name = tum_next_word(lexer);
    tum_bytes word = tum_next_word(lexer);
    double count;
    if (!tum_word_to_number(word, &count) || count < 0 || count > 0x1p53 || count != floor(count))
        return tum_refuse_word(lexer, word, "an element's count");
    array_push(&header->elements, (tum_ply_element){.name = name, .count = (uint64_t)count});
    return true;
}

static bool read_property(tum_lexer *lexer, tum_ply_element *element) {
    tum_bytes word = tum_next_word(lexer);
    tum_ply_property property = {.role = TUM_PLY_IGNORED, .is_list = tum_word_is(word, "list")};
    if (property.is_list) {
        if (!read_type(lexer, tum_next_word(lexer), &property.length_type)) return false;
        word = tum_next_word(lexer);
    }
    if (!read_type(lexer, word, &property.type)) return false;
    tum_bytes name = tum_next_word(lexer);
    for (tum_ply_role role = 0; role < TUM_PLY_IGNORED; role++)
        if (tum_word_is(element->name, roles[role].element) && property.is_list == roles[role].is_list &&
            (tum_word_is(name, roles[role].name) || tum_word_is(name, roles[role].alias)))
            property.role = role;
    array_push(&element->properties, property);
    return true;
}

static bool check_roles(const tum_ply_element *element, tum_error *error) {
    for (tum_ply_role role = 0; role < TUM_PLY_IGNORED; role++) {
        if (!element->count || !tum_word_is(element->name, roles[role].element)) continue;
        uint32_t found = 0;
        for (uint32_t i = 0; i < element->properties.count; i++) found += element->properties.items[i].role == role;
        if (found != 1)
            return tum_fail(error, TUM_BAD_REQUEST, "its PLY element %s has %s property %s", roles[role].element,
                            found ? "more than one" : "no", roles[role].name);
    }
    return true;
}

bool tum_read_ply_header(tum_lexer *lexer, tum_ply_header *header) {
    if (!memmem(lexer->at, (size_t)(lexer->end - lexer->at), "end_header", strlen("end_header")))
        return tum_fail(lexer->error, TUM_BAD_REQUEST, "it is cut short: its PLY header has no end_header line");
    tum_next_word_across_lines(lexer);
    tum_next_line(lexer);
    bool ends_lines_with_cr = lexer->at[-1] == '\r';
    bool has_format = false;
    bool good = true;
    for (tum_bytes word = tum_next_word(lexer); !tum_word_is(word, "end_header"); word = tum_next_word(lexer)) {
        // Any other line is a comment, which some writers don't mark as one.
        if (tum_word_is(word, "format")) {
            has_format = true;
            good = read_format(lexer, header);
        } else if (tum_word_is(word, "element")) {
            good = read_element(lexer, header);
        } else if (tum_word_is(word, "property")) {
            good = header->elements.count ? read_property(lexer, &header->elements.items[header->elements.count - 1])
                                          : tum_refuse_word(lexer, word, "an element before it");
        }
        if (!good) return false;
        if (!tum_next_line(lexer))
            return tum_fail(lexer->error, TUM_BAD_REQUEST, "its PLY header has no end_header line");
    }
    if (!has_format) return tum_fail(lexer->error, TUM_BAD_REQUEST, "its PLY header has no format line");
    tum_next_line(lexer);
    // After a CR that ends the line by itself, a byte of 10 is binary data.
    if (header->encoding != TUM_PLY_TEXT && ends_lines_with_cr && !memcmp(lexer->at - 2, "\r\n", 2)) lexer->at--;
    for (uint32_t i = 0; i < header->elements.count; i++)
        if (!check_roles(&header->elements.items[i], lexer->error)) return false;
    return true;
}

void tum_ply_header_free(tum_ply_header *header) {
    for (uint32_t i = 0; i < header->elements.count; i++) array_free(&header->elements.items[i].properties);
    array_free(&header->elements);
}
