#include "server/import/model.h"

#include <ctype.h>

#include "core/cooking/weld.h"
#include "core/shapes/shape.h"

// Rodrigues's formula.
static dv3 turned(dv3 vector, dv3 axis, double sine, double cosine) {
    dv3 across = dv3_add(dv3_scale(vector, cosine), dv3_scale(dv3_cross(axis, vector), sine));
    return dv3_add(across, dv3_scale(axis, (1 - cosine) * dv3_dot(axis, vector)));
}

tum_affine tum_affine_rotation(dv3 axis, double angle) {
    double sine, cosine;
    tum_sincos(angle, &sine, &cosine);
    return (tum_affine){.x = turned((dv3){1, 0, 0}, axis, sine, cosine),
                        .y = turned((dv3){0, 1, 0}, axis, sine, cosine),
                        .z = turned((dv3){0, 0, 1}, axis, sine, cosine)};
}

bool tum_model_check_size(uint64_t vertex_count, uint64_t triangle_count, tum_error *error) {
    if (triangle_count > TUM_MAX_TRIANGLES)
        return tum_fail(error, TUM_LIMIT, "it has more than the limit of %d triangles", TUM_MAX_TRIANGLES);
    if (vertex_count > TUM_MAX_MESH_VERTICES)
        return tum_fail(error, TUM_LIMIT, "it has more than the limit of %d vertices", TUM_MAX_MESH_VERTICES);
    return true;
}

uint32_t tum_model_add_mesh(tum_model *model) {
    array_push(&model->meshes, (tum_model_mesh){0});
    return model->meshes.count - 1;
}

bool tum_model_add_instance(tum_model *model, tum_model_instance instance, tum_error *error) {
    const tum_model_mesh *mesh = &model->meshes.items[instance.mesh];
    model->vertex_count += mesh->vertices.count;
    model->triangle_count += mesh->corners.count / 3;
    array_push(&model->instances, instance);
    if (!model->is_level) return tum_model_check_size(model->vertex_count, model->triangle_count, error);
    return model->instances.count <= TUM_MAX_LEVEL_INSTANCES ||
           tum_fail(error, TUM_LIMIT, "it has more than the limit of %d instances", TUM_MAX_LEVEL_INSTANCES);
}

bool tum_model_add_object(tum_model *model, uint32_t mesh, json_t *name, tum_error *error) {
    uint32_t node = model->nodes.count;
    array_push(
        &model->nodes,
        (tum_model_node){.label.name = name, .parent = TUM_NONE, .number = node, .transform = TUM_AFFINE_IDENTITY});
    return tum_model_add_instance(
        model, (tum_model_instance){.mesh = mesh, .node = node, .transform = TUM_AFFINE_IDENTITY}, error);
}

json_t *tum_model_name(const char *bytes, size_t size) {
    json_t *name = json_stringn(bytes, size);
    if (name) return name;
    char *ascii = tum_copy(bytes, size);
    for (size_t i = 0; i < size; i++)
        if (!isascii(ascii[i])) ascii[i] = '_';
    name = json_stringn(ascii, size);
    free(ascii);
    return name;
}

bool tum_model_mesh_append(tum_model_mesh *whole, const tum_model_mesh *mesh, const tum_affine *map, tum_error *error) {
    uint32_t base = whole->vertices.count;
    for (uint32_t i = 0; i < mesh->vertices.count; i++) {
        dv3 placed = tum_affine_point(map, mesh->vertices.items[i]);
        if (!isfinite(dv3_length(placed))) return tum_fail(error, TUM_BAD_REQUEST, "a vertex is NaN or infinite");
        array_push(&whole->vertices, placed);
    }
    bool mirrored = dv3_dot(map->x, dv3_cross(map->y, map->z)) < 0;
    for (uint32_t i = 0; i < mesh->corners.count; i += 3)
        for (uint32_t k = 0; k < 3; k++)
            array_push(&whole->corners, base + mesh->corners.items[i + (mirrored ? 2 - k : k)]);
    if (!mesh->materials.count && !whole->materials.count) return true;

    uint32_t first = (whole->corners.count - mesh->corners.count) / 3;
    for (uint32_t i = whole->materials.count; i < whole->corners.count / 3; i++)
        array_push(&whole->materials,
                   i >= first && mesh->materials.count ? mesh->materials.items[i - first] : TUM_NONE);
    return true;
}

void tum_model_mesh_share_vertices(tum_model_mesh *mesh) {
    tum_shape_def def = {.points = mesh->vertices.items,
                         .point_count = mesh->vertices.count,
                         .triangles = mesh->corners.items,
                         .triangle_count = mesh->corners.count / 3};
    tum_points distinct = {0};
    uint32_t *places = tum_join_equal_vertices(&def, &distinct, &(tum_repairs){0});
    for (uint32_t k = 0; k < mesh->corners.count; k++) mesh->corners.items[k] = places[mesh->corners.items[k]];
    free(places);
    array_free(&mesh->vertices);
    mesh->vertices = distinct;
}

void tum_model_mesh_find_bounds(tum_model_mesh *mesh) {
    mesh->low = mesh->high = mesh->vertices.count ? mesh->vertices.items[0] : (dv3){0};
    for (uint32_t i = 1; i < mesh->vertices.count; i++) {
        dv3 vertex = mesh->vertices.items[i];
        mesh->low = (dv3){fmin(mesh->low.x, vertex.x), fmin(mesh->low.y, vertex.y), fmin(mesh->low.z, vertex.z)};
        mesh->high = (dv3){fmax(mesh->high.x, vertex.x), fmax(mesh->high.y, vertex.y), fmax(mesh->high.z, vertex.z)};
    }
}

static void free_label(tum_model_label label) {
    json_decref(label.name);
    json_decref(label.extras);
}

void tum_model_mesh_free(tum_model_mesh *mesh) {
    free_label(mesh->label);
    array_free(&mesh->vertices);
    array_free(&mesh->corners);
    array_free(&mesh->materials);
    *mesh = (tum_model_mesh){0};
}

void tum_model_free(tum_model *model) {
    for (uint32_t i = 0; i < model->meshes.count; i++) tum_model_mesh_free(&model->meshes.items[i]);
    for (uint32_t i = 0; i < model->nodes.count; i++) free_label(model->nodes.items[i].label);
    for (uint32_t i = 0; i < model->materials.count; i++) free_label(model->materials.items[i]);
    json_decref(model->extras);
    array_free(&model->materials);
    array_free(&model->nodes);
    array_free(&model->meshes);
    array_free(&model->instances);
    *model = (tum_model){0};
}
