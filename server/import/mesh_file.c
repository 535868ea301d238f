#include "server/import/mesh_file.h"

#include "server/import/model_file.h"

bool tum_mesh_file_read(const char *path, bool need_surface, tum_mesh_file *mesh, tum_error *error) {
    tum_model model;
    if (!tum_model_read(path, TUM_AS_SHAPE, &model, error)) return false;
    tum_model_mesh whole = {0};
    array_reserve(&whole.vertices, model.vertex_count);
    array_reserve(&whole.corners, 3 * model.triangle_count);
    bool good = true;
    for (uint32_t i = 0; good && i < model.instances.count; i++) {
        const tum_model_instance *instance = &model.instances.items[i];
        good = tum_model_mesh_append(&whole, &model.meshes.items[instance->mesh], &instance->transform, error);
    }
    array_free(&whole.materials);
    tum_model_free(&model);
    if (good && !(need_surface ? whole.corners.count : whole.vertices.count))
        good = tum_fail(error, TUM_BAD_REQUEST, "it has no surface: %s",
                        whole.vertices.count ? "only points or lines" : "no geometry at all");
    if (good && need_surface) tum_model_mesh_share_vertices(&whole);
    *mesh = (tum_mesh_file){.vertices = whole.vertices.items,
                            .vertex_count = whole.vertices.count,
                            .triangles = whole.corners.items,
                            .triangle_count = whole.corners.count / 3};
    if (!good) tum_mesh_file_free(mesh);
    return good;
}

void tum_mesh_file_free(tum_mesh_file *mesh) {
    free(mesh->vertices);
    free(mesh->triangles);
    *mesh = (tum_mesh_file){0};
}
