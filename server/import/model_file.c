// Tells a file's format by its content, and by its extension where the content leaves doubt.
#include "server/import/model_file.h"

#include <string.h>
#include <strings.h>

#include "server/import/formats.h"
#include "server/import/lexer.h"
#include "server/import/xml.h"

// A binary STL's header may say anything, but there is a NUL at the top of the count that follows it.
enum { STL_HEADER_BYTES = 84 };

typedef enum { REFUSED, OBJ, PLY, TEXT_STL, BINARY_STL, GLTF, GLB, COLLADA } format;

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, extension);
}

static bool has_line(tum_bytes text, const char *keyword) {
    tum_lexer lexer = tum_lexer_of(text, NULL);
    do {
        if (tum_word_is(tum_next_word(&lexer), keyword)) return true;
    } while (tum_next_line(&lexer));
    return false;
}

// What people may have in place of a model, by how it starts.
static const char *known_mistake(tum_bytes bytes) {
    static const struct {
        const char *start, *cause;
    } mistakes[] = {
        {"\xff\xfe", "it is UTF-16 text; save it as UTF-8"},
        {"\xfe\xff", "it is UTF-16 text; save it as UTF-8"},
        {"\x1f\x8b", "it is compressed with gzip; unpack it"},
        {"PK\x03\x04", "it is a ZIP archive; unpack it, or export OBJ, STL, PLY, glTF or GLB"},
        {"version https://git-lfs", "it is a Git LFS pointer; fetch the model with git lfs pull"},
    };
    for (size_t i = 0; i < TUM_COUNT_OF(mistakes); i++)
        if (tum_bytes_start_with(bytes, mistakes[i].start)) return mistakes[i].cause;
    if (bytes.size >= 4 && bytes.data[0] && !bytes.data[1] && bytes.data[2] && !bytes.data[3]) return mistakes[0].cause;
    return NULL;
}

static format refuse(tum_error *error, const char *cause) {
    tum_fail(error, TUM_BAD_REQUEST, "%s", cause);
    return REFUSED;
}

// `text` is the same bytes, less any byte-order mark.
static format find_format(const char *path, tum_bytes bytes, tum_bytes text, tum_error *error) {
    if (tum_is_whole_binary_stl(bytes)) return BINARY_STL;
    if (!has_extension(path, ".stl") && tum_looks_like_xml(bytes)) return COLLADA;
    const char *mistake = known_mistake(bytes);
    if (mistake) return refuse(error, mistake);
    const char *nul = memchr(bytes.data, 0, bytes.size);
    // Some writers of text pad a solid's name with NULs.
    bool starts_as_text = !nul || nul >= bytes.data + STL_HEADER_BYTES || has_line(text, "endfacet");
    if (has_extension(path, ".stl") && !starts_as_text) return BINARY_STL;
    if (tum_bytes_start_with(bytes, "glTF")) return GLB;

    tum_lexer lexer = tum_lexer_of(text, NULL);
    tum_bytes first = tum_next_word_across_lines(&lexer);
    if (!first.size) return refuse(error, "it has no surface: there is nothing in it");
    if (tum_word_is(first, "ply")) return PLY;
    if (first.data[0] == '{' || has_extension(path, ".gltf")) return GLTF;
    if (tum_word_is(first, "solid")) return starts_as_text ? TEXT_STL : BINARY_STL;
    if (has_extension(path, ".stl") && has_line(text, "facet")) return TEXT_STL;
    // OBJ has no mark of its start or its end. NULs after it are harmless, but those within it stand for lost text.
    bool is_text =
        !nul || (nul > text.data && (nul[-1] == '\n' || nul[-1] == '\r') &&
                 tum_lexer_is_done(tum_lexer_of((tum_bytes){nul, (size_t)(text.data + text.size - nul)}, NULL)));
    if (is_text && has_line(text, "v")) return OBJ;
    if (has_extension(path, ".obj"))
        return refuse(error,
                      is_text ? "it has no surface: no line is an OBJ vertex" : "it has NUL bytes, and OBJ is text");
    return refuse(error, "it is not an OBJ, STL, PLY, glTF, GLB or Collada file");
}

static bool read_format(const char *path, tum_bytes bytes, tum_model *model, tum_error *error) {
    size_t mark = tum_bytes_start_with(bytes, "\xef\xbb\xbf") ? 3 : 0;
    tum_bytes text = {.data = bytes.data + mark, .size = bytes.size - mark};
    format found = find_format(path, bytes, text, error);
    if (found == REFUSED) return false;
    if (found == GLTF) return tum_read_gltf(path, text, model, error);
    if (found == GLB) return tum_read_glb(path, bytes, model, error);
    if (found == COLLADA) return tum_read_collada(bytes, model, error);
    if (found == OBJ) return tum_read_obj(text, model, error);

    uint32_t only = tum_model_add_mesh(model);
    tum_model_mesh *mesh = &model->meshes.items[only];
    bool good;
    switch (found) {
    case PLY: good = tum_read_ply(text, mesh, error); break;
    case TEXT_STL: good = tum_read_text_stl(text, mesh, error); break;
    default: good = tum_read_binary_stl(bytes, mesh, error);
    }
    return good && tum_model_add_object(model, only, NULL, error);
}

bool tum_model_read(const char *path, tum_model_use use, tum_model *model, tum_error *error) {
    *model = (tum_model){.is_level = use == TUM_AS_LEVEL, .keeps_axes = use == TUM_AS_LINK};
    size_t size;
    char *data = tum_read_whole_file(path, &size, error);
    bool good = data && read_format(path, (tum_bytes){.data = data, .size = size}, model, error);
    free(data);
    if (!good) tum_model_free(model);
    return good;
}
