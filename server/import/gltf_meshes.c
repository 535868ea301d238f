// A glTF's meshes: their primitives of every mode, with morph targets, skins and Draco compression.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "server/import/draco_module.h"
#include "server/import/gltf.h"
#include "server/import/polygon.h"

enum { TRIANGLES = 4, TRIANGLE_STRIP, TRIANGLE_FAN }; // the modes below these are points and lines

typedef struct {
    tum_gltf_accessor offsets;
    double weight;
} morph_target;

// Four of the joints that move each vertex.
typedef struct {
    tum_gltf_accessor joints, weights;
} influence_set;

typedef struct {
    tum_gltf_object object;
    size_t mode;
    tum_gltf_accessor positions, indices;
    bool is_indexed;
    TUM_ARRAY(morph_target) targets; // those that have weight
    const tum_gltf_skin *skin;
    TUM_ARRAY(influence_set) influences;
    tum_draco_mesh decoded;
} primitive;

// The module lies at the same place from the program in a build and in an installation.
static void *open_draco_module(void) {
    char path[PATH_MAX + sizeof TUMBLE_DRACO_MODULE] = {0};
    const char *slash = readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? strrchr(path, '/') : NULL;
    memcpy(path + (slash ? slash + 1 - path : 0), TUMBLE_DRACO_MODULE, sizeof TUMBLE_DRACO_MODULE);
    return dlopen(path, RTLD_NOW);
}

// Points the primitive's accessors at what it decodes.
static bool decode_draco(tum_gltf *gltf, tum_gltf_object extension, primitive *p) {
    tum_gltf_object attributes;
    tum_bytes bytes;
    size_t id = 0;
    if (!tum_gltf_member(gltf, extension, "attributes", JSON_OBJECT, &attributes) ||
        !tum_gltf_size(gltf, attributes, "POSITION", &id) || !tum_gltf_view(gltf, extension, &bytes, &(size_t){0}))
        return false;
    if (!tum_gltf_has(attributes, "POSITION"))
        return tum_gltf_refuse(gltf, extension, "its Draco data has no POSITION");
    void *module = open_draco_module();
    __typeof__(tum_draco_decode) *decode = NULL;
    if (module) *(void **)&decode = dlsym(module, "tum_draco_decode");
    if (!decode)
        return tum_fail(gltf->error, TUM_NOT_FOUND, "KHR_draco_mesh_compression needs a module: %s", dlerror());
    decode(bytes.data, bytes.size, (uint32_t)id, &p->decoded);
    if (!p->decoded.positions)
        return tum_gltf_refuse(gltf, extension, "its Draco data is damaged: %s", p->decoded.cause);
    p->positions.dense = (tum_gltf_elements){.data = (const char *)p->decoded.positions,
                                             .count = p->decoded.vertex_count,
                                             .stride = 3 * sizeof(double),
                                             .type = TUM_FLOAT64};
    p->indices = (tum_gltf_accessor){.dense = {.data = (const char *)p->decoded.indices,
                                               .count = 3 * (size_t)p->decoded.triangle_count,
                                               .stride = sizeof(uint32_t),
                                               .type = TUM_UINT32},
                                     .width = 1};
    p->is_indexed = true;
    p->mode = TRIANGLES;
    return true;
}

static bool open_targets(tum_gltf *gltf, tum_gltf_object weights, primitive *p) {
    tum_gltf_object targets;
    if (!tum_gltf_member(gltf, p->object, "targets", JSON_ARRAY, &targets)) return false;
    for (size_t i = 0; i < json_array_size(targets.json) && i < json_array_size(weights.json); i++) {
        const json_t *weight = json_array_get(weights.json, i);
        if (!json_is_number(weight)) return tum_gltf_refuse(gltf, weights, "weights is not an array of numbers");
        tum_gltf_object source = p->object;
        source.json = json_array_get(targets.json, i);
        morph_target target = {.weight = json_number_value(weight)};
        if (target.weight == 0 || !tum_gltf_has(source, "POSITION")) continue;
        if (!tum_gltf_open_accessor(gltf, source, "POSITION", 3, &target.offsets)) return false;
        if (target.offsets.dense.count != p->positions.dense.count)
            return tum_gltf_refuse(gltf, source, "a morph target has another count of vertices than its primitive");
        array_push(&p->targets, target);
    }
    return true;
}

static bool has_data(const tum_gltf_accessor *accessor) {
    return accessor->dense.data || accessor->sparse_values.data || !accessor->dense.count;
}

static bool open_influences(tum_gltf *gltf, tum_gltf_object attributes, primitive *p) {
    for (uint32_t n = 0; p->skin->count; n++) {
        char joints[24], weights[24];
        snprintf(joints, sizeof joints, "JOINTS_%u", n);
        snprintf(weights, sizeof weights, "WEIGHTS_%u", n);
        if (n && !tum_gltf_has(attributes, joints)) break;
        influence_set *set = array_add(&p->influences);
        if (!tum_gltf_open_accessor(gltf, attributes, joints, 4, &set->joints) ||
            !tum_gltf_open_accessor(gltf, attributes, weights, 4, &set->weights))
            return false;
        if (!has_data(&set->joints) || !has_data(&set->weights))
            return tum_gltf_refuse(gltf, p->object, "a quantized mesh's skin can't be read from compressed data");
        if (set->joints.dense.count != p->positions.dense.count || set->weights.dense.count != p->positions.dense.count)
            return tum_gltf_refuse(gltf, p->object, "%s or %s has another count than POSITION", joints, weights);
    }
    return true;
}

static bool open_primitive(tum_gltf *gltf, tum_gltf_object attributes, primitive *p) {
    tum_gltf_object draco;
    p->is_indexed = tum_gltf_has(p->object, "indices");
    if (!tum_gltf_size(gltf, p->object, "mode", &p->mode) ||
        !tum_gltf_open_accessor(gltf, attributes, "POSITION", 3, &p->positions) ||
        (p->is_indexed && !tum_gltf_open_accessor(gltf, p->object, "indices", 1, &p->indices)) ||
        !tum_gltf_extension(gltf, p->object, "KHR_draco_mesh_compression", &draco) ||
        (draco.json && !decode_draco(gltf, draco, p)))
        return false;
    if (p->mode > TRIANGLE_FAN)
        return tum_gltf_refuse(gltf, p->object, "a primitive has the unknown mode %zu", p->mode);
    return (has_data(&p->positions) && has_data(&p->indices)) ||
           tum_gltf_refuse(gltf, p->object, "a primitive's positions or indices have no bufferView");
}

static dv3 vertex_of(const primitive *p, size_t index) {
    double xyz[3];
    tum_gltf_get(&p->positions, index, xyz);
    dv3 vertex = {xyz[0], xyz[1], xyz[2]};
    for (uint32_t i = 0; i < p->targets.count; i++) {
        tum_gltf_get(&p->targets.items[i].offsets, index, xyz);
        vertex = dv3_add(vertex, dv3_scale((dv3){xyz[0], xyz[1], xyz[2]}, p->targets.items[i].weight));
    }
    return vertex;
}

// Linear blend skinning. Dividing by the weights' sum undoes their rounding.
static bool apply_skin(const tum_gltf *gltf, const primitive *p, size_t index, dv3 *vertex) {
    dv3 sum = {0};
    double total = 0;
    for (uint32_t n = 0; n < p->influences.count; n++) {
        double joints[4], weights[4];
        tum_gltf_get(&p->influences.items[n].joints, index, joints);
        tum_gltf_get(&p->influences.items[n].weights, index, weights);
        for (int k = 0; k < 4; k++) {
            if (weights[k] == 0) continue;
            if (!(joints[k] >= 0 && joints[k] < p->skin->count))
                return tum_gltf_refuse(gltf, p->object, "a vertex's joint is out of range");
            sum = dv3_add(sum, dv3_scale(tum_affine_point(&p->skin->items[(size_t)joints[k]], *vertex), weights[k]));
            total += weights[k];
        }
    }
    if (total == 0) return tum_gltf_refuse(gltf, p->object, "a skinned vertex has no weights");
    *vertex = dv3_scale(sum, 1 / total);
    return true;
}

// Primitives may share an accessor, so each adds only the vertices that it uses. `order` gets their places in the mesh.
static bool add_vertices(const tum_gltf *gltf, const primitive *p, size_t count, tum_model_mesh *mesh,
                         uint32_t *order) {
    uint32_t *places = tum_alloc(p->positions.dense.count, sizeof *places); // from 1
    bool good = true;
    for (size_t i = 0; good && i < count; i++) {
        double index = (double)i;
        if (p->is_indexed) tum_gltf_get(&p->indices, i, &index);
        if (!(index >= 0 && index < (double)p->positions.dense.count && index == floor(index))) {
            good = tum_gltf_refuse(gltf, p->object, "the index %.10g is out of range; there are %zu vertices", index,
                                   p->positions.dense.count);
            break;
        }
        uint32_t *place = &places[(size_t)index];
        if (!*place) {
            dv3 vertex = vertex_of(p, (size_t)index);
            if (p->skin->count) good = apply_skin(gltf, p, (size_t)index, &vertex);
            array_push(&mesh->vertices, vertex);
            *place = mesh->vertices.count;
        }
        order[i] = *place - 1;
    }
    free(places);
    return good;
}

static bool add_primitive(const tum_gltf *gltf, const primitive *p, tum_model_mesh *mesh) {
    size_t count = (p->is_indexed ? &p->indices : &p->positions)->dense.count;
    size_t triangle_count = 0;
    if (p->mode == TRIANGLES && count % 3)
        return tum_gltf_refuse(gltf, p->object, "a primitive's %zu corners make no whole number of triangles", count);
    if (p->mode >= TRIANGLES && count >= 3) triangle_count = p->mode == TRIANGLES ? count / 3 : count - 2;
    if (!tum_model_check_size(p->positions.dense.count, mesh->corners.count / 3 + triangle_count, gltf->error) ||
        !tum_model_check_size(mesh->vertices.count + (triangle_count ? 0 : count), 0, gltf->error))
        return false;
    uint32_t *order = tum_alloc(count, sizeof *order);
    bool good = add_vertices(gltf, p, count, mesh, order);
    if (good && p->mode == TRIANGLES)
        for (size_t i = 0; i < count; i++) array_push(&mesh->corners, order[i]);
    if (good && p->mode == TRIANGLE_STRIP) tum_add_strip(mesh, order, (uint32_t)count);
    if (good && p->mode == TRIANGLE_FAN)
        for (size_t i = 1; i + 1 < count; i++) tum_add_triangle(mesh, order[0], order[i], order[i + 1]);
    free(order);
    return good;
}

static bool read_primitive(tum_gltf *gltf, tum_gltf_object object, tum_gltf_object weights, const tum_gltf_skin *skin,
                           tum_model_mesh *mesh) {
    tum_gltf_object attributes;
    if (!tum_gltf_member(gltf, object, "attributes", JSON_OBJECT, &attributes)) return false;
    if (!attributes.json) return tum_gltf_refuse(gltf, object, "a primitive has no attributes");
    // The standard has renderers skip such a primitive.
    if (!tum_gltf_has(attributes, "POSITION")) return true;
    primitive p = {.object = object, .mode = TRIANGLES, .skin = skin};
    bool good = open_primitive(gltf, attributes, &p) && open_targets(gltf, weights, &p) &&
                open_influences(gltf, attributes, &p) && add_primitive(gltf, &p, mesh);
    array_free(&p.targets);
    array_free(&p.influences);
    free(p.decoded.positions);
    free(p.decoded.indices);
    return good;
}

// The material of the triangles just added. An index that names none is as good as no index.
static void note_material(const tum_gltf *gltf, const json_t *source, tum_model_mesh *mesh) {
    const json_t *index = json_object_get(source, "material");
    double number = json_is_number(index) ? json_number_value(index) : -1;
    bool exists = number >= 0 && number < (double)json_array_size(json_object_get(gltf->root, "materials"));
    while (mesh->materials.count < mesh->corners.count / 3)
        array_push(&mesh->materials, exists ? (uint32_t)number : TUM_NONE);
}

bool tum_gltf_read_mesh(tum_gltf *gltf, tum_gltf_object node, tum_gltf_object source, const tum_gltf_skin *skin,
                        tum_model_mesh *mesh) {
    tum_gltf_object primitives, weights;
    if (!tum_gltf_member(gltf, source, "primitives", JSON_ARRAY, &primitives) ||
        !tum_gltf_member(gltf, tum_gltf_has(node, "weights") ? node : source, "weights", JSON_ARRAY, &weights))
        return false;
    for (size_t i = 0; i < json_array_size(primitives.json); i++) {
        tum_gltf_object object = source;
        object.json = json_array_get(primitives.json, i);
        if (!read_primitive(gltf, object, weights, skin, mesh)) return false;
        note_material(gltf, object.json, mesh);
    }
    return true;
}
