#include "server/import/mesh_file.h"

#define NO_SURFACE "it has no surface: "

bool tum_read_whole_model(const char *path, tum_model_use use, const tum_affine *map, tum_model_mesh *whole,
                          tum_error *error) {
    tum_model model;
    *whole = (tum_model_mesh){0};
    if (!tum_model_read(path, use, &model, error)) return false;
    array_reserve(&whole->vertices, model.vertex_count);
    array_reserve(&whole->corners, 3 * model.triangle_count);
    bool good = true;
    for (uint32_t i = 0; good && i < model.instances.count; i++) {
        const tum_model_instance *instance = &model.instances.items[i];
        tum_affine placed = map ? tum_affine_compose(map, &instance->transform) : instance->transform;
        good = tum_model_mesh_append(whole, &model.meshes.items[instance->mesh], &placed, error);
    }
    array_free(&whole->materials);
    tum_model_free(&model);
    good = good && (whole->vertices.count || tum_fail(error, TUM_BAD_REQUEST, NO_SURFACE "no geometry at all"));
    if (!good) tum_model_mesh_free(whole);
    return good;
}

bool tum_mesh_file_read(const char *path, bool need_surface, tum_mesh_file *mesh, tum_error *error) {
    tum_model_mesh whole;
    if (!tum_read_whole_model(path, TUM_AS_SHAPE, NULL, &whole, error)) return false;
    if (need_surface && !whole.corners.count) {
        tum_model_mesh_free(&whole);
        return tum_fail(error, TUM_BAD_REQUEST, NO_SURFACE "only points or lines");
    }
    if (need_surface) tum_model_mesh_share_vertices(&whole);
    *mesh = (tum_mesh_file){.vertices = whole.vertices.items,
                            .vertex_count = whole.vertices.count,
                            .triangles = whole.corners.items,
                            .triangle_count = whole.corners.count / 3};
    return true;
}

void tum_mesh_file_free(tum_mesh_file *mesh) {
    free(mesh->vertices);
    free(mesh->triangles);
    *mesh = (tum_mesh_file){0};
}
