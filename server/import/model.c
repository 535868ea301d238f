#include "server/import/model.h"

#include "core/shapes/shape.h"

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
    return tum_model_check_size(model->vertex_count, model->triangle_count, error);
}

void tum_model_free(tum_model *model) {
    for (uint32_t i = 0; i < model->meshes.count; i++) {
        array_free(&model->meshes.items[i].vertices);
        array_free(&model->meshes.items[i].corners);
    }
    array_free(&model->meshes);
    array_free(&model->instances);
    *model = (tum_model){0};
}
