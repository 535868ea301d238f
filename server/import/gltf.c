// A glTF 2 document, alone or in a GLB container: its version, and the extensions that it requires.
#include "server/import/gltf.h"

#include <fnmatch.h>
#include <string.h>

#include "server/import/formats.h"

enum { GLB_HEADER_BYTES = 12, CHUNK_HEADER_BYTES = 8 };

// A file may require these. Any other extension could move, hide or encode geometry.
static const char *const accepted_extensions[] = {
    // Supported.
    "KHR_draco_mesh_compression",
    "KHR_mesh_quantization",
    "EXT_mesh_gpu_instancing",
    // These don't affect the geometry. A name is a vendor, a scope and a feature.
    "*_materials_*",
    "*_material_*",
    "*_texture_*",
    "*_textures_*",
    "*_image_*",
    "*_lights_*",
    "*_light_*",
    "*_audio*",
    "*_animation_*",
    "KHR_technique*_webgl",
    "KHR_blend",
    "KHR_xmp*",
    "MSFT_packing_*",
};

static bool check_extensions(tum_gltf *gltf) {
    tum_gltf_object root = {.json = gltf->root};
    tum_gltf_object required;
    if (!tum_gltf_member(gltf, root, "extensionsRequired", JSON_ARRAY, &required)) return false;
    for (size_t i = 0; i < json_array_size(required.json); i++) {
        const char *name = json_string_value(json_array_get(required.json, i));
        if (!name) return tum_gltf_refuse(gltf, root, "extensionsRequired is not an array of names");
        gltf->is_quantized |= !strcmp(name, "KHR_mesh_quantization");
        bool is_accepted = false;
        for (size_t k = 0; k < TUM_COUNT_OF(accepted_extensions); k++)
            is_accepted |= !fnmatch(accepted_extensions[k], name, 0);
        if (!is_accepted)
            return tum_gltf_refuse(gltf, root,
                                   "it requires the glTF extension %s, which can't be read; export without it", name);
    }
    return true;
}

static bool check_version(const tum_gltf *gltf) {
    const json_t *version = json_object_get(json_object_get(gltf->root, "asset"), "version");
    if (!version) return tum_fail(gltf->error, TUM_BAD_REQUEST, "it is JSON, but not glTF 2: it has no asset.version");
    double number = json_is_string(version) ? strtod(json_string_value(version), NULL) : json_number_value(version);
    return floor(number) == 2 || tum_fail(gltf->error, TUM_BAD_REQUEST, "it is glTF %g; export glTF 2", number);
}

static bool read_document(tum_gltf *gltf, tum_bytes text, tum_model *model) {
    // Some writers pad a GLB's JSON with NULs, where spaces are called for.
    while (text.size && !text.data[text.size - 1]) text.size--;
    json_error_t syntax;
    gltf->root = json_loadb(text.data, text.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &syntax);
    if (!gltf->root) {
        bool is_cut = json_error_code(&syntax) == json_error_premature_end_of_input;
        return tum_fail(gltf->error, TUM_BAD_REQUEST, "its JSON is %s at line %d, column %d: %s",
                        is_cut ? "cut short" : "wrong", syntax.line, syntax.column, syntax.text);
    }
    size_t buffer_count = json_array_size(json_object_get(gltf->root, "buffers"));
    gltf->buffers = tum_alloc(buffer_count, sizeof *gltf->buffers);
    bool good = check_version(gltf) && check_extensions(gltf) && tum_gltf_read_scene(gltf, model);
    for (size_t i = 0; i < buffer_count; i++) free(gltf->buffers[i].owned);
    free(gltf->buffers);
    json_decref(gltf->root);
    return good;
}

bool tum_read_gltf(const char *path, tum_bytes text, tum_model *model, tum_error *error) {
    return read_document(&(tum_gltf){.path = path, .error = error}, text, model);
}

static size_t size_at(const char *at) { return (size_t)tum_little_endian(at, TUM_UINT32); }

bool tum_read_glb(const char *path, tum_bytes bytes, tum_model *model, tum_error *error) {
    if (bytes.size < GLB_HEADER_BYTES) return tum_fail(error, TUM_BAD_REQUEST, "it is cut short in its GLB header");
    size_t version = size_at(bytes.data + 4);
    size_t size = size_at(bytes.data + 8);
    if (version != 2) return tum_fail(error, TUM_BAD_REQUEST, "it is glTF %zu; export glTF 2", version);
    if (size > bytes.size)
        return tum_fail(error, TUM_BAD_REQUEST, "it is cut short: its GLB header promises %zu bytes, and it has %zu",
                        size, bytes.size);
    tum_gltf gltf = {.path = path, .error = error};
    tum_bytes text = {0};
    for (size_t at = GLB_HEADER_BYTES; at + CHUNK_HEADER_BYTES <= size;) {
        tum_bytes type = {.data = bytes.data + at + 4, .size = 4};
        tum_bytes chunk = {.data = bytes.data + at + CHUNK_HEADER_BYTES, .size = size_at(bytes.data + at)};
        at += CHUNK_HEADER_BYTES + chunk.size;
        if (at > bytes.size) return tum_fail(error, TUM_BAD_REQUEST, "it is cut short: a GLB chunk runs past its end");
        if (!text.data && tum_bytes_start_with(type, "JSON")) text = chunk;
        if (!gltf.binary.data && tum_bytes_start_with(type, "BIN")) gltf.binary = chunk;
        // Chunks start at multiples of four, but some writers leave the padding out of the length before, or omit it.
        bool is_unpadded = at + CHUNK_HEADER_BYTES <= size &&
                           tum_bytes_start_with((tum_bytes){.data = bytes.data + at + 4, .size = 4}, "BIN");
        if (!is_unpadded) at += -at % 4;
    }
    if (!text.data) return tum_fail(error, TUM_BAD_REQUEST, "it is GLB, but has no JSON chunk");
    return read_document(&gltf, text, model);
}
