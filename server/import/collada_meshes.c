// A Collada geometry: its positions, and its primitives of every kind.
#include <string.h>

#include "server/import/collada.h"
#include "server/import/polygon.h"

typedef enum { TRIANGLES, POLYLIST, POLYGONS, STRIPS, FANS, LINES, LINE_STRIPS, KINDS } primitive_kind;
static const char *const kind_names[KINDS] = {"triangles", "polylist", "polygons",  "tristrips",
                                              "trifans",   "lines",    "linestrips"};

typedef struct {
    tum_collada *file;
    tum_model_mesh *mesh;
    tum_collada_numbers coordinates;
    uint32_t vertex_count, stride, offset; // of the vertices among the coordinates
    uint32_t *places;                      // by vertex: its place in the mesh from 1, or 0 until it is used
    tum_collada_numbers numbers;           // of the list being read
    tum_indices corners;                   // the same, as places in the mesh
} mesh_reader;

// An absent attribute leaves `size` as it is.
static bool read_size(const mesh_reader *reader, const tum_xml *element, const char *attribute, uint32_t *size) {
    const char *text = tum_xml_get(element, attribute);
    if (!text) return true;
    char *end;
    long long number = strtoll(text, &end, 10);
    *size = (uint32_t)number;
    return (end != text && !end[strspn(end, " ")] && number >= 0 && number < INT32_MAX) ||
           tum_xml_refuse(element, reader->file->error, "%s: got \"%.40s\"; want a whole number from 0", attribute,
                          text);
}

static const tum_xml *find_input(const tum_xml *parent, const char *semantic) {
    FOR_EACH_CHILD(input, parent, "input") {
        const char *found = tum_xml_get(input, "semantic");
        if (found && !strcmp(found, semantic)) return input;
    }
    return NULL;
}

static bool read_positions(mesh_reader *reader, const tum_xml *mesh) {
    tum_collada *file = reader->file;
    const tum_xml *input = find_input(tum_xml_child(mesh, "vertices"), "POSITION");
    if (!input) return tum_xml_refuse(mesh, file->error, "it has no <vertices> with a POSITION");
    // Exporters repeat an id from mesh to mesh, so the mesh's own sources come first.
    const char *url = tum_xml_get(input, "source");
    const tum_xml *source = NULL;
    FOR_EACH_CHILD(own, mesh, "source") {
        const char *id = tum_xml_get(own, "id");
        if (url && id && !strcmp(id, url + (url[0] == '#'))) source = own;
    }
    if (!source) {
        const tum_collada_target *target = tum_collada_follow(file, input, "source", "source");
        if (!target) return false;
        source = target->element;
    }

    const tum_xml *accessor = tum_xml_child(tum_xml_child(source, "technique_common"), "accessor");
    if (!tum_collada_read_numbers(file, tum_xml_child(source, "float_array"), &reader->coordinates)) return false;
    reader->stride = 3;
    reader->vertex_count = reader->coordinates.count / 3;
    if (!read_size(reader, accessor, "stride", &reader->stride) ||
        !read_size(reader, accessor, "offset", &reader->offset) ||
        !read_size(reader, accessor, "count", &reader->vertex_count))
        return false;
    if (reader->stride < 3 ||
        reader->offset + (uint64_t)reader->stride * reader->vertex_count > reader->coordinates.count)
        return tum_xml_refuse(source, file->error, "its %u numbers don't make %u positions", reader->coordinates.count,
                              reader->vertex_count);
    reader->places = tum_alloc(reader->vertex_count, sizeof *reader->places);
    return tum_model_check_size(reader->vertex_count, 0, file->error);
}

// A list has `width` indices for each corner, and the position's is at `offset` among them.
static bool read_corners(mesh_reader *reader, const tum_xml *list, uint32_t width, uint32_t offset) {
    tum_error *error = reader->file->error;
    if (!tum_collada_read_numbers(reader->file, list, &reader->numbers)) return false;
    if (reader->numbers.count % width)
        return tum_xml_refuse(list, error, "got %u indices; want %u for each corner", reader->numbers.count, width);
    reader->corners.count = 0;
    for (uint32_t i = offset; i < reader->numbers.count; i += width) {
        double index = reader->numbers.items[i];
        if (!(index >= 0 && index < reader->vertex_count && index == floor(index)))
            return tum_xml_refuse(list, error, "the index %.10g is out of range; there are %u vertices", index,
                                  reader->vertex_count);
        uint32_t *place = &reader->places[(size_t)index];
        if (!*place) {
            const double *xyz = &reader->coordinates.items[reader->offset + (size_t)index * reader->stride];
            if (!isfinite(xyz[0] + xyz[1] + xyz[2])) return tum_xml_refuse(list, error, "a vertex is NaN or infinite");
            array_push(&reader->mesh->vertices, (dv3){xyz[0], xyz[1], xyz[2]});
            *place = reader->mesh->vertices.count;
        }
        array_push(&reader->corners, *place - 1);
    }
    return true;
}

static bool add_face(mesh_reader *reader, const tum_xml *list, uint32_t first, uint32_t count) {
    return count < 3 || tum_triangulate(reader->mesh, reader->corners.items + first, count) ||
           tum_xml_refuse(list, reader->file->error, "a face " TUM_CROSSES_ITSELF);
}

static bool add_polylist(mesh_reader *reader, const tum_xml *list) {
    if (!tum_collada_read_numbers(reader->file, tum_xml_child(list->parent, "vcount"), &reader->numbers)) return false;
    uint32_t first = 0;
    uint32_t face = 0;
    for (; face < reader->numbers.count; face++) {
        double count = reader->numbers.items[face];
        if (!(count >= 0 && count <= reader->corners.count - first)) break;
        if (!add_face(reader, list, first, (uint32_t)count)) return false;
        first += (uint32_t)count;
    }
    return (face == reader->numbers.count && first == reader->corners.count) ||
           tum_xml_refuse(list, reader->file->error, "its %u corners are not what <vcount> adds up to",
                          reader->corners.count);
}

static bool add_list(mesh_reader *reader, const tum_xml *list, primitive_kind kind) {
    const uint32_t *corners = reader->corners.items;
    uint32_t count = reader->corners.count;
    switch (kind) {
    case TRIANGLES:
        if (count % 3)
            return tum_xml_refuse(list, reader->file->error, "its %u corners make no whole number of triangles", count);
        for (uint32_t i = 0; i < count; i++) array_push(&reader->mesh->corners, corners[i]);
        return true;
    case POLYLIST: return add_polylist(reader, list);
    case POLYGONS: return add_face(reader, list, 0, count);
    case STRIPS: tum_add_strip(reader->mesh, corners, count); return true;
    case FANS:
        for (uint32_t i = 1; i + 1 < count; i++) tum_add_triangle(reader->mesh, corners[0], corners[i], corners[i + 1]);
        return true;
    default: return true;
    }
}

static bool read_primitive(mesh_reader *reader, const tum_xml *primitive, primitive_kind kind) {
    tum_error *error = reader->file->error;
    if (tum_xml_child(primitive, "ph"))
        return tum_xml_refuse(primitive, error,
                              "faces with holes (<ph>) can't be read; triangulate them before exporting");
    uint32_t width = 1;
    FOR_EACH_CHILD(input, primitive, "input") {
        uint32_t offset = 0;
        if (!read_size(reader, input, "offset", &offset)) return false;
        if (offset >= width) width = offset + 1;
    }
    const tum_xml *input = find_input(primitive, "VERTEX");
    uint32_t offset = 0;
    if (!read_size(reader, input, "offset", &offset)) return false;
    FOR_EACH_CHILD(list, primitive, "p") {
        if (!input) return tum_xml_refuse(primitive, error, "it has no VERTEX input");
        if (!read_corners(reader, list, width, offset) || !add_list(reader, list, kind) ||
            !tum_model_check_size(0, reader->mesh->corners.count / 3, error))
            return false;
    }
    return true;
}

bool tum_collada_read_mesh(tum_collada *file, const tum_xml *geometry, tum_model_mesh *mesh) {
    const tum_xml *source = tum_xml_child(geometry, "mesh");
    if (!source)
        return tum_xml_child(geometry, "spline") ||
               tum_xml_refuse(geometry, file->error, "it has no <mesh>; export polygons");
    mesh_reader reader = {.file = file, .mesh = mesh};
    bool good = !source->first_child || read_positions(&reader, source);
    for (const tum_xml *child = source->first_child; good && child; child = child->next)
        for (primitive_kind kind = 0; good && kind < KINDS; kind++)
            if (tum_xml_is(child, kind_names[kind])) good = read_primitive(&reader, child, kind);
    array_free(&reader.coordinates);
    array_free(&reader.numbers);
    array_free(&reader.corners);
    free(reader.places);
    return good;
}
