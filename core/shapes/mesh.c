#include "core/shapes/cook.h"
#include "core/shapes/weld.h"

bool tum_cook_mesh(tum_shape *shape, tum_error *error) {
    tum_welded mesh = tum_weld(&shape->source->def, &shape->repairs);
    bool *repeats = tum_welded_repeats(&mesh);
    shape->surface = tum_surface_create(&mesh, repeats);
    shape->source->triangles = shape->source->def.triangle_count;
    shape->bounds = dbox_round(mesh.bounds);
    shape->outer_radius = v3_length(v3_max(v3_abs(shape->bounds.low), v3_abs(shape->bounds.high)));
    free(repeats);
    tum_welded_free(&mesh);
    return shape->surface || tum_fail(error, TUM_BAD_REQUEST, "triangles: none has any area");
}

void tum_mesh_adopt_solid(tum_shape *shape, tum_convex **convexes, uint32_t count) {
    tum_shape *hulls = shape->source->solid_hulls = tum_alloc(count, sizeof *hulls);
    tum_piece *items = tum_alloc(count, sizeof *items);
    for (uint32_t i = 0; i < count; i++) {
        hulls[i].type = TUM_HULL;
        hulls[i].mass = (tum_mass){.center = dv3_from(convexes[i]->center), .axes = QUAT_IDENTITY};
        tum_hull_adopt(&hulls[i], convexes[i]);
        items[i] = (tum_piece){.shape = &hulls[i], .pose = POSE_IDENTITY};
    }
    shape->solid = tum_pieces_create(items, count);
    free(items);
}

bool tum_cook_mesh_solid(tum_shape *shape, tum_error *error) {
    (void)shape;
    return tum_fail(error, TUM_BAD_REQUEST, "shape: meshes can't be dynamic yet");
}
