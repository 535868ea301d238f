#include "core/cooking/decompose.h"
#include "core/cooking/internal.h"

bool tum_cook_mesh(tum_shape *shape, tum_error *error) {
    tum_welded_mesh mesh = tum_weld(&shape->source->def, &shape->repairs);
    bool *duplicates = tum_welded_duplicates(&mesh);
    shape->source->triangles = shape->source->def.triangle_count;
    shape->surface = tum_surface_create(&mesh, duplicates, &shape->source->triangle_materials);
    shape->material_of = shape->source->triangle_materials;
    array_free(&mesh.materials);
    if (shape->surface) {
        for (uint32_t t = 0; t < tum_welded_count(&mesh); t++) shape->repairs.duplicate_triangles += duplicates[t];
        shape->bounds = dbox_round(mesh.bounds);
        tum_solid_mesh solid = tum_solid_mesh_create(&mesh, duplicates, &shape->repairs);
        shape->mass = tum_solid_mesh_mass(&solid, &shape->repairs);
        shape->thickness = (float)tum_mean_thickness(&solid, shape->mass.volume);
        bool may_be_dynamic = shape->mass.volume > 0 && shape->source->triangles <= TUM_MAX_DYNAMIC_TRIANGLES;
        if (may_be_dynamic && tum_find_open_shells(&solid)) shape->thickness = (float)solid.wall;
        tum_solid_mesh_free(&solid);
        for (uint32_t i = 0; i < shape->surface->vertex_count; i++) {
            double reach = dv3_distance(dv3_from(shape->surface->vertices[i]), shape->mass.center);
            shape->outer_radius = f_max(shape->outer_radius, (float)reach);
        }
    }
    free(duplicates);
    tum_welded_free(&mesh);
    return shape->surface || tum_fail(error, TUM_BAD_REQUEST, "triangles: none has any area, so there is no surface");
}

void tum_mesh_set_solid(tum_shape *shape, const tum_placed_convex *placed, uint32_t count) {
    assert(shape->type == TUM_MESH && !shape->solid);
    assert(count >= 1 && count <= TUM_MAX_MESH_PIECES);
    tum_shape *hulls = tum_alloc(count, sizeof *hulls);
    shape->source->solid_hulls = hulls;
    tum_piece *items = tum_alloc(count, sizeof *items);
    for (uint32_t i = 0; i < count; i++) {
        hulls[i].type = TUM_HULL;
        hulls[i].mass = (tum_mass){.center = dv3_from(placed[i].convex->center), .axes = QUAT_IDENTITY};
        tum_hull_set_convex(&hulls[i], placed[i].convex);
        items[i] = (tum_piece){.shape = &hulls[i], .pose = placed[i].pose};
    }
    shape->solid = tum_pieces_create(items, count);
    free(items);
}

bool tum_cook_mesh_solid(tum_shape *shape, tum_error *error) {
    if (shape->source->original) return tum_map_mesh_solid(shape, error);
    tum_solid_mesh solid = tum_solid_mesh_from_definition(&shape->source->def);
    tum_placed_convex pieces[TUM_MAX_MESH_PIECES];
    uint32_t count = 0;
    if (tum_find_open_shells(&solid)) {
        tum_thicken_open_shells(&solid);
        count = tum_decompose(&solid, solid.wall, pieces, &(tum_error){0});
        tum_solid_mesh_free(&solid);
        // Walls can be too intricate, or too far from the origin to be so thin, where the capped solid is not.
        solid = count ? (tum_solid_mesh){0} : tum_solid_mesh_from_definition(&shape->source->def);
    }
    if (!count) count = tum_decompose(&solid, (float)tum_mean_thickness(&solid, shape->mass.volume), pieces, error);
    tum_solid_mesh_free(&solid);
    if (!count) return false;
    tum_mesh_set_solid(shape, pieces, count);
    return true;
}
