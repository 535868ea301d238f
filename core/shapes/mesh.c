#include "core/shapes/cook.h"
#include "core/shapes/decompose.h"

bool tum_cook_mesh(tum_shape *shape, tum_error *error) {
    tum_welded mesh = tum_weld(&shape->source->def, &shape->repairs);
    bool *repeats = tum_welded_repeats(&mesh);
    shape->source->triangles = shape->source->def.triangle_count;
    shape->surface = tum_surface_create(&mesh, repeats);
    if (shape->surface) {
        for (uint32_t t = 0; t < tum_welded_count(&mesh); t++) shape->repairs.duplicate_triangles += repeats[t];
        shape->bounds = dbox_round(mesh.bounds);
        tum_enclosure solid = tum_enclose(&mesh, repeats, &shape->repairs);
        shape->mass = tum_enclosure_mass(&solid, &shape->repairs);
        shape->thickness = (float)tum_mean_thickness(&solid, shape->mass.volume);
        tum_enclosure_free(&solid);
        for (uint32_t i = 0; i < shape->surface->vertex_count; i++) {
            double reach = dv3_distance(dv3_from(shape->surface->vertices[i]), shape->mass.center);
            shape->outer_radius = f_max(shape->outer_radius, (float)reach);
        }
    }
    free(repeats);
    tum_welded_free(&mesh);
    return shape->surface || tum_fail(error, TUM_BAD_REQUEST, "triangles: none has any area, so there is no surface");
}

void tum_mesh_adopt_solid(tum_shape *shape, const tum_placed_convex *placed, uint32_t count) {
    tum_shape *hulls = shape->source->solid_hulls = tum_alloc(count, sizeof *hulls);
    tum_piece *items = tum_alloc(count, sizeof *items);
    for (uint32_t i = 0; i < count; i++) {
        hulls[i].type = TUM_HULL;
        hulls[i].mass = (tum_mass){.center = dv3_from(placed[i].convex->center), .axes = QUAT_IDENTITY};
        tum_hull_adopt(&hulls[i], placed[i].convex);
        items[i] = (tum_piece){.shape = &hulls[i], .pose = placed[i].pose};
    }
    shape->solid = tum_pieces_create(items, count);
    free(items);
}

bool tum_cook_mesh_solid(tum_shape *shape, tum_error *error) {
    tum_enclosure solid = tum_enclose_definition(&shape->source->def);
    tum_placed_convex pieces[TUM_MAX_MESH_PIECES];
    uint32_t count = tum_decompose(&solid, shape->thickness, pieces, error);
    tum_enclosure_free(&solid);
    if (!count) return false;
    tum_mesh_adopt_solid(shape, pieces, count);
    return true;
}
