#include "server/import/mesh_file.h"

#include "core/cooking/weld.h"
#include "server/import/model_file.h"

static bool append_instance(const tum_model *model, const tum_model_instance *instance, tum_model_mesh *whole,
                            tum_error *error) {
    const tum_model_mesh *mesh = &model->meshes.items[instance->mesh];
    const tum_affine *map = &instance->transform;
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
    return true;
}

// Formats repeat a vertex for each face or normal. That is no flaw of the model, and shouldn't show as a repair.
static void share_vertices(tum_model_mesh *mesh) {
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

bool tum_mesh_file_read(const char *path, bool need_surface, tum_mesh_file *mesh, tum_error *error) {
    tum_model model;
    if (!tum_model_read(path, &model, error)) return false;
    tum_model_mesh whole = {0};
    array_reserve(&whole.vertices, model.vertex_count);
    array_reserve(&whole.corners, 3 * model.triangle_count);
    bool good = true;
    for (uint32_t i = 0; good && i < model.instances.count; i++)
        good = append_instance(&model, &model.instances.items[i], &whole, error);
    tum_model_free(&model);
    if (good && !(need_surface ? whole.corners.count : whole.vertices.count))
        good = tum_fail(error, TUM_BAD_REQUEST, "it has no surface: %s",
                        whole.vertices.count ? "only points or lines" : "no geometry at all");
    if (good && need_surface) share_vertices(&whole);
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
