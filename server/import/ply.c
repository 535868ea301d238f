// PLY, as text or binary of either byte order: its vertices, faces and triangle strips.
#include <inttypes.h>

#include "server/import/formats.h"
#include "server/import/ply_header.h"
#include "server/import/polygon.h"

// A face or a strip. They may come before the vertices, so they wait for the end of the file.
typedef struct {
    uint32_t count;
    bool is_strip;
} primitive;

typedef struct {
    tum_lexer lexer; // in binary data too, `at` is the next byte
    tum_ply_header header;
    // Writers give each record of text a line, though the format doesn't ask it. Where they have, a record with too few
    // or too many values is caught at its line, and can't shift the rest.
    bool has_line_per_record;
    const tum_ply_element *element; // being read
    uint64_t record;                // likewise, from 0
    uint64_t vertex_count, triangle_count;
    tum_model_mesh *mesh;
    TUM_ARRAY(primitive) primitives;
    tum_indices indices; // of each primitive in turn
} ply_reader;

static bool refuse_record(const ply_reader *ply, const char *cause) {
    return tum_fail(ply->lexer.error, TUM_BAD_REQUEST, "%s, at %.*s %" PRIu64 " of %" PRIu64, cause,
                    (int)ply->element->name.size, ply->element->name.data, ply->record + 1, ply->element->count);
}

static bool read_value(ply_reader *ply, tum_scalar_type type, double *value) {
    tum_lexer *lexer = &ply->lexer;
    if (ply->header.encoding == TUM_PLY_TEXT) {
        tum_bytes word = ply->has_line_per_record ? tum_next_word(lexer) : tum_next_word_across_lines(lexer);
        if (!word.size && tum_lexer_is_done(*lexer)) return refuse_record(ply, "it is cut short");
        return tum_word_to_number(word, value) ||
               tum_refuse_word(lexer, word, "a number for each property in the header");
    }
    if ((size_t)(lexer->end - lexer->at) < tum_scalar_size(type)) return refuse_record(ply, "it is cut short");
    *value = (ply->header.encoding == TUM_PLY_BIG_ENDIAN ? tum_big_endian : tum_little_endian)(lexer->at, type);
    lexer->at += tum_scalar_size(type);
    return true;
}

static bool is_whole_below(double value, double end) { return value >= 0 && value < end && value == floor(value); }

static void end_primitive(ply_reader *ply, primitive *read) {
    array_push(&ply->primitives, *read);
    if (read->count > 2) ply->triangle_count += read->count - 2;
    read->count = 0;
}

static bool read_list(ply_reader *ply, const tum_ply_property *property) {
    double length = 0;
    double value = 0;
    if (!read_value(ply, property->length_type, &length)) return false;
    if (!is_whole_below(length, UINT32_MAX)) return refuse_record(ply, "a list's length is negative or not whole");
    primitive read = {.is_strip = property->role == TUM_PLY_STRIPS};
    for (uint32_t i = 0; i < (uint32_t)length; i++) {
        if (!read_value(ply, property->type, &value)) return false;
        if (property->role == TUM_PLY_IGNORED) continue;
        if (read.is_strip && (value == -1 || value == UINT32_MAX)) {
            end_primitive(ply, &read);
            continue;
        }
        if (!is_whole_below(value, (double)ply->vertex_count)) return refuse_record(ply, "an index is out of range");
        array_push(&ply->indices, (uint32_t)value);
        read.count++;
    }
    if (property->role != TUM_PLY_IGNORED) end_primitive(ply, &read);
    return true;
}

// Moves to the line of the next word, and leaves that word to be read.
static void skip_blank_lines(tum_lexer *lexer) { lexer->at = tum_next_word_across_lines(lexer).data; }

static bool read_record(ply_reader *ply, bool is_vertex) {
    double values[TUM_PLY_IGNORED + 1] = {0};
    if (ply->has_line_per_record) skip_blank_lines(&ply->lexer);
    for (uint32_t i = 0; i < ply->element->properties.count; i++) {
        const tum_ply_property *property = &ply->element->properties.items[i];
        // Some writers declare a list that no record has.
        bool is_absent = ply->has_line_per_record && property->is_list && property->role == TUM_PLY_IGNORED &&
                         !tum_next_word((tum_lexer[]){ply->lexer}).size;
        if (is_absent) continue;
        if (!(property->is_list ? read_list(ply, property) : read_value(ply, property->type, &values[property->role])))
            return false;
    }
    if (ply->has_line_per_record && tum_next_word(&ply->lexer).size)
        return tum_fail(ply->lexer.error, TUM_BAD_REQUEST, "line %u has more values than the PLY header gives its %.*s",
                        ply->lexer.line, (int)ply->element->name.size, ply->element->name.data);
    if (is_vertex) array_push(&ply->mesh->vertices, (dv3){values[TUM_PLY_X], values[TUM_PLY_Y], values[TUM_PLY_Z]});
    return tum_model_check_size(ply->mesh->vertices.count, ply->triangle_count, ply->lexer.error);
}

static uint64_t count_lines(tum_lexer lexer) {
    uint64_t count = 0;
    for (; tum_next_word_across_lines(&lexer).size; tum_next_line(&lexer)) count++;
    return count;
}

static bool read_records(ply_reader *ply) {
    const tum_ply_element *elements = ply->header.elements.items;
    uint64_t record_count = 0;
    for (uint32_t i = 0; i < ply->header.elements.count; i++) {
        if (elements[i].properties.count) record_count += elements[i].count;
        if (tum_word_is(elements[i].name, "vertex")) ply->vertex_count += elements[i].count;
    }
    if (!tum_model_check_size(ply->vertex_count, 0, ply->lexer.error)) return false;
    ply->has_line_per_record = ply->header.encoding == TUM_PLY_TEXT && count_lines(ply->lexer) == record_count;
    for (uint32_t i = 0; i < ply->header.elements.count; i++) {
        if (!elements[i].properties.count) continue;
        ply->element = &elements[i];
        bool is_vertex = tum_word_is(elements[i].name, "vertex");
        for (ply->record = 0; ply->record < elements[i].count; ply->record++)
            if (!read_record(ply, is_vertex)) return false;
    }
    return tum_lexer_is_done(ply->lexer) ||
           tum_fail(ply->lexer.error, TUM_BAD_REQUEST, "it has more data than its PLY header counts");
}

static bool add_primitives(ply_reader *ply) {
    // Only now, since bytes lost from the middle of a file also show as NaN.
    for (uint32_t i = 0; i < ply->mesh->vertices.count; i++)
        if (!isfinite(dv3_length(ply->mesh->vertices.items[i])))
            return tum_fail(ply->lexer.error, TUM_BAD_REQUEST, "vertex %u is NaN or infinite", i + 1);
    const uint32_t *indices = ply->indices.items;
    for (uint32_t i = 0; i < ply->primitives.count; i++) {
        primitive p = ply->primitives.items[i];
        if (!p.count) continue;
        if (p.is_strip)
            tum_add_strip(ply->mesh, indices, p.count);
        else if (!tum_triangulate(ply->mesh, indices, p.count))
            return tum_fail(ply->lexer.error, TUM_BAD_REQUEST, "face %u " TUM_CROSSES_ITSELF, i + 1);
        indices += p.count;
    }
    return true;
}

bool tum_read_ply(tum_bytes bytes, tum_model_mesh *mesh, tum_error *error) {
    ply_reader ply = {.lexer = tum_lexer_of(bytes, error), .mesh = mesh};
    bool good = tum_read_ply_header(&ply.lexer, &ply.header) && read_records(&ply) && add_primitives(&ply);
    tum_ply_header_free(&ply.header);
    array_free(&ply.primitives);
    array_free(&ply.indices);
    return good;
}
