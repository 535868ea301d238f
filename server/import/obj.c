// Wavefront OBJ: its vertices, faces, lines and points, and the objects that they make up.
#include <ctype.h>

#include "server/import/formats.h"
#include "server/import/lexer.h"
#include "server/import/polygon.h"

// A face, a line or some points. They may come before their vertices, so they wait for the end of the file.
typedef struct {
    uint32_t count, line;
    uint32_t first_corner; // in the mesh, once its triangles have been added
    bool is_face;
} element;

// An `o` or a `g` line, which names the elements up to the next.
typedef struct {
    tum_bytes name;
    uint32_t first_element;
} heading;
typedef TUM_ARRAY(heading) headings;

typedef struct {
    tum_lexer lexer;
    tum_model_mesh *mesh;
    TUM_ARRAY(element) elements;
    tum_indices indices; // of each element in turn, from 0
    uint64_t triangle_count;
    headings objects, groups;
} obj_reader;

// What follows x, y and z is a colour, or a weight that only free-form curves use.
static bool read_vertex(obj_reader *obj) {
    if (!tum_read_point(&obj->lexer, array_add(&obj->mesh->vertices))) return false;
    for (tum_bytes word = tum_next_word(&obj->lexer); word.size; word = tum_next_word(&obj->lexer))
        if (tum_word_is(word, "v") || tum_word_is(word, "f")) return tum_refuse_word(&obj->lexer, word, "a line end");
    return true;
}

// A word is `v`, `v/vt`, `v//vn` or `v/vt/vn`. A negative index counts back from the latest vertex.
static bool read_index(obj_reader *obj, tum_bytes word) {
    char *end;
    long long written = strtoll(word.data, &end, 10);
    if (end == word.data || (end != word.data + word.size && *end != '/'))
        return tum_refuse_word(&obj->lexer, word, "a vertex's index");
    long long index = written < 0 ? obj->mesh->vertices.count + written : written - 1;
    if (index < 0 || index >= UINT32_MAX)
        return tum_fail(obj->lexer.error, TUM_BAD_REQUEST, "line %u: the index %lld is out of range%s", obj->lexer.line,
                        written, written ? "" : "; OBJ counts from 1");
    array_push(&obj->indices, (uint32_t)index);
    return true;
}

static bool read_element(obj_reader *obj, bool is_face) {
    element read = {.line = obj->lexer.line};
    tum_bytes word = tum_next_word(&obj->lexer);
    for (; word.size; word = tum_next_word(&obj->lexer)) {
        if (!read_index(obj, word)) return false;
        read.count++;
    }
    // Exporters write a loose edge as a face of two vertices. With no line end after it, it is half of a face.
    if (is_face && read.count < 3 && word.data == obj->lexer.end)
        return tum_refuse_word(&obj->lexer, word, "a face's three vertices");
    read.is_face = is_face && read.count >= 3;
    if (read.is_face) obj->triangle_count += read.count - 2;
    if (read.count) array_push(&obj->elements, read);
    return true;
}

// A `v` or an `f` that is joined to something else, such as a no-break space. To skip it would change the shape.
static bool is_damaged_keyword(tum_bytes word) {
    size_t at = 0;
    while (at < word.size && !isascii(word.data[at])) at++;
    tum_bytes letter = {.data = word.data + at, .size = at < word.size};
    return (tum_word_is(letter, "v") || tum_word_is(letter, "f")) && !isalpha((unsigned char)word.data[at + 1]);
}

// A name may have spaces.
static void read_heading(obj_reader *obj, headings *list) {
    tum_bytes name = tum_next_word(&obj->lexer);
    for (tum_bytes word = tum_next_word(&obj->lexer); word.size; word = tum_next_word(&obj->lexer))
        name.size = (size_t)(word.data + word.size - name.data);
    array_push(list, (heading){.name = name, .first_element = obj->elements.count});
}

static bool read_statement(obj_reader *obj) {
    tum_bytes keyword = tum_next_word(&obj->lexer);
    if (tum_word_is(keyword, "v")) return read_vertex(obj);
    if (tum_word_is(keyword, "f") || tum_word_is(keyword, "fo")) return read_element(obj, true);
    if (tum_word_is(keyword, "l") || tum_word_is(keyword, "p")) return read_element(obj, false);
    if (tum_word_is(keyword, "o")) read_heading(obj, &obj->objects);
    if (tum_word_is(keyword, "g")) read_heading(obj, &obj->groups);
    if (tum_word_is(keyword, "surf"))
        return tum_fail(obj->lexer.error, TUM_BAD_REQUEST,
                        "line %u: free-form surfaces (surf) can't be read; export polygons", obj->lexer.line);
    if (tum_word_is(keyword, "call"))
        return tum_fail(obj->lexer.error, TUM_BAD_REQUEST, "line %u: other files (call) can't be included",
                        obj->lexer.line);
    return !is_damaged_keyword(keyword) || tum_refuse_word(&obj->lexer, keyword, "v or f, and then a space");
}

// A vertex that no element uses is no part of the model, and must not widen its hull.
static void drop_unused_vertices(obj_reader *obj) {
    tum_points *vertices = &obj->mesh->vertices;
    uint32_t *places = tum_alloc(vertices->count, sizeof *places);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < obj->indices.count; i++) places[obj->indices.items[i]] = 1;
    for (uint32_t i = 0; i < vertices->count; i++) {
        if (!places[i]) continue;
        vertices->items[kept] = vertices->items[i];
        places[i] = kept++;
    }
    vertices->count = kept;
    tum_indices *corners = &obj->mesh->corners;
    for (uint32_t i = 0; i < corners->count; i++) corners->items[i] = places[corners->items[i]];
    free(places);
}

static bool add_elements(obj_reader *obj) {
    const uint32_t *indices = obj->indices.items;
    for (uint32_t i = 0; i < obj->elements.count; i++) {
        element *e = &obj->elements.items[i];
        e->first_corner = obj->mesh->corners.count;
        for (uint32_t k = 0; k < e->count; k++)
            if (indices[k] >= obj->mesh->vertices.count)
                return tum_fail(obj->lexer.error, TUM_BAD_REQUEST,
                                "line %u: the index %u is out of range; there are %u vertices", e->line, indices[k] + 1,
                                obj->mesh->vertices.count);
        if (e->is_face && !tum_triangulate(obj->mesh, indices, e->count))
            return tum_fail(obj->lexer.error, TUM_BAD_REQUEST, "line %u: the face " TUM_CROSSES_ITSELF, e->line);
        indices += e->count;
    }
    if (obj->elements.count) drop_unused_vertices(obj);
    return true;
}

static uint32_t first_corner_of(const obj_reader *obj, uint32_t index) {
    return index < obj->elements.count ? obj->elements.items[index].first_corner : obj->mesh->corners.count;
}

// Copies a run of the file's triangles. `places` is by the file's vertex: zeros, before and after.
static void copy_triangles(const tum_model_mesh *whole, uint32_t from, uint32_t to, uint32_t *places,
                           tum_model_mesh *part) {
    for (uint32_t i = from; i < to; i++) {
        uint32_t vertex = whole->corners.items[i];
        if (!places[vertex]) {
            array_push(&part->vertices, whole->vertices.items[vertex]);
            places[vertex] = part->vertices.count;
        }
        array_push(&part->corners, places[vertex] - 1);
    }
    for (uint32_t i = from; i < to; i++) places[whole->corners.items[i]] = 0;
}

// Exporters that write no objects write a group for each.
static bool add_objects(const obj_reader *obj, tum_model *model) {
    const headings *list = obj->objects.count ? &obj->objects : &obj->groups;
    uint32_t *places = tum_alloc(obj->mesh->vertices.count, sizeof *places);
    bool good = true;
    for (uint32_t i = 0; good && i <= list->count; i++) {
        heading start = i ? list->items[i - 1] : (heading){0};
        uint32_t from = first_corner_of(obj, start.first_element);
        uint32_t to = first_corner_of(obj, i < list->count ? list->items[i].first_element : obj->elements.count);
        if (from == to) continue;
        uint32_t mesh = tum_model_add_mesh(model);
        copy_triangles(obj->mesh, from, to, places, &model->meshes.items[mesh]);
        json_t *name = start.name.size ? tum_model_name(start.name.data, start.name.size) : NULL;
        good = tum_model_add_object(model, mesh, name, obj->lexer.error);
    }
    free(places);
    return good;
}

bool tum_read_obj(tum_bytes text, tum_model *model, tum_error *error) {
    tum_model_mesh whole = {0};
    obj_reader obj = {.lexer = tum_lexer_of(text, error), .mesh = &whole};
    obj.lexer.joins_lines = true;
    bool good;
    do good = read_statement(&obj) && tum_model_check_size(whole.vertices.count, obj.triangle_count, error);
    while (good && tum_next_line(&obj.lexer));
    good = good && add_elements(&obj);

    if (good && !model->is_level) {
        array_push(&model->meshes, whole);
        good = tum_model_add_object(model, 0, NULL, error);
    } else {
        good = good && add_objects(&obj, model);
        tum_model_mesh_free(&whole);
    }
    array_free(&obj.elements);
    array_free(&obj.indices);
    array_free(&obj.objects);
    array_free(&obj.groups);
    return good;
}
