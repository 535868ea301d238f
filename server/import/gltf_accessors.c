// A glTF's accessors: of any component type, normalised, strided or sparse. Elements are read where they lie.
#include <string.h>

#include "server/import/gltf.h"

static const struct {
    size_t code; // OpenGL's
    tum_scalar_type type;
    double unit;
} component_types[] = {
    {5120, TUM_INT8, INT8_MAX},     {5121, TUM_UINT8, UINT8_MAX}, {5122, TUM_INT16, INT16_MAX},
    {5123, TUM_UINT16, UINT16_MAX}, {5124, TUM_INT32, INT32_MAX}, {5125, TUM_UINT32, UINT32_MAX},
    {5126, TUM_FLOAT32, 0},
};

static bool read_component_type(const tum_gltf *gltf, tum_gltf_object object, tum_scalar_type *type, double *unit) {
    size_t code = 0;
    if (!tum_gltf_size(gltf, object, "componentType", &code)) return false;
    for (size_t i = 0; i < TUM_COUNT_OF(component_types); i++) {
        if (component_types[i].code != code) continue;
        *type = component_types[i].type;
        *unit = component_types[i].unit;
        return true;
    }
    return tum_gltf_refuse(gltf, object, "its componentType is missing or unknown");
}

// Fills in `data` and `stride`.
static bool locate(tum_gltf *gltf, tum_gltf_object object, size_t width, tum_gltf_elements *elements) {
    size_t size = width * tum_scalar_size(elements->type);
    tum_bytes bytes;
    elements->stride = size;
    if (!tum_gltf_view(gltf, object, &bytes, &elements->stride)) return false;
    if (elements->stride < size) return tum_gltf_refuse(gltf, object, "its view's byteStride is less than one element");
    if (elements->count && (elements->count - 1) * elements->stride + size > bytes.size)
        return tum_gltf_refuse(gltf, object, "its %zu elements run past the end of their buffer view", elements->count);
    elements->data = bytes.data;
    return true;
}

static double component(const tum_gltf_elements *elements, size_t index, size_t k) {
    if (!elements->data) return 0;
    return tum_little_endian(elements->data + index * elements->stride + k * tum_scalar_size(elements->type),
                             elements->type);
}

static bool open_sparse(tum_gltf *gltf, tum_gltf_object sparse, tum_gltf_accessor *accessor) {
    tum_gltf_elements *places = &accessor->sparse_indices;
    tum_gltf_object indices, values;
    if (!tum_gltf_size(gltf, sparse, "count", &places->count) ||
        !tum_gltf_member(gltf, sparse, "indices", JSON_OBJECT, &indices) ||
        !tum_gltf_member(gltf, sparse, "values", JSON_OBJECT, &values) ||
        !read_component_type(gltf, indices, &places->type, &(double){0}) || !locate(gltf, indices, 1, places))
        return false;
    double previous = -1;
    for (size_t i = 0; i < places->count; i++) {
        double place = component(places, i, 0);
        if (!(place > previous && place < (double)accessor->dense.count))
            return tum_gltf_refuse(gltf, sparse, "its sparse indices are out of range, or don't rise");
        previous = place;
    }
    accessor->sparse_values = (tum_gltf_elements){.count = places->count, .type = accessor->dense.type};
    return locate(gltf, values, accessor->width, &accessor->sparse_values);
}

bool tum_gltf_open_accessor(tum_gltf *gltf, tum_gltf_object from, const char *key, size_t width,
                            tum_gltf_accessor *accessor) {
    static const char *const type_names[] = {[1] = "SCALAR", [3] = "VEC3", [4] = "VEC4", [16] = "MAT4"};
    *accessor = (tum_gltf_accessor){.width = width};
    tum_gltf_object object, sparse;
    if (!tum_gltf_follow(gltf, from, key, "accessors", &object) ||
        !read_component_type(gltf, object, &accessor->dense.type, &accessor->unit) ||
        !tum_gltf_size(gltf, object, "count", &accessor->dense.count) ||
        !tum_gltf_member(gltf, object, "sparse", JSON_OBJECT, &sparse))
        return false;
    if (!tum_gltf_has(object, "count")) return tum_gltf_refuse(gltf, object, "count is missing");
    const char *type = json_string_value(json_object_get(object.json, "type"));
    if (!type || strcmp(type, type_names[width]))
        return tum_gltf_refuse(gltf, object, "its type is not %s, as %s must be", type_names[width], key);
    const json_t *normalized = json_object_get(object.json, "normalized");
    if (tum_gltf_has(object, "normalized") && !json_is_boolean(normalized))
        return tum_gltf_refuse(gltf, object, "normalized is not true or false");
    if (!json_is_true(normalized)) accessor->unit = 0;
    if (tum_gltf_has(object, "bufferView") && !locate(gltf, object, width, &accessor->dense)) return false;
    return !sparse.json || open_sparse(gltf, sparse, accessor);
}

void tum_gltf_get(const tum_gltf_accessor *accessor, size_t index, double *components) {
    size_t low = 0;
    size_t high = accessor->sparse_indices.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (component(&accessor->sparse_indices, middle, 0) < (double)index)
            low = middle + 1;
        else
            high = middle;
    }
    bool is_sparse =
        low < accessor->sparse_indices.count && component(&accessor->sparse_indices, low, 0) == (double)index;
    for (size_t k = 0; k < accessor->width; k++) {
        double value = is_sparse ? component(&accessor->sparse_values, low, k) : component(&accessor->dense, index, k);
        components[k] = accessor->unit ? fmax(value / accessor->unit, -1) : value;
    }
}
