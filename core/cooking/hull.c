#include "core/base/limits.h"
#include "core/cooking/internal.h"

// A hull with more vertices than this drops the ones that matter least to contacts.
enum { WHOLE_VERTICES = 256 };

void tum_hull_set_convex(tum_shape *shape, tum_convex *convex) {
    assert(shape->type == TUM_HULL && !shape->convex);
    shape->convex = convex;
    shape->thickness = tum_convex_width(convex);
    shape->bounds = AABB_EMPTY;
    for (uint32_t i = 0; i < convex->vertex_count; i++) {
        shape->bounds = aabb_include(shape->bounds, convex->vertices[i]);
        double reach = dv3_distance(dv3_from(convex->vertices[i]), shape->mass.center);
        shape->outer_radius = f_max(shape->outer_radius, (float)reach);
    }
    tum_shape_describe_core(shape);
}

static tum_convex *contact_hull(const tum_polytope *whole, double width) {
    if (whole->vertices.count <= WHOLE_VERTICES) return tum_convex_create(whole);
    tum_polytope fewer;
    bool built =
        tum_quickhull(whole->vertices.items, whole->vertices.count, 2e-4 * width, TUM_MAX_CONVEX_VERTICES, &fewer);
    tum_convex *convex = built ? tum_convex_create(&fewer) : NULL;
    tum_polytope_free(&fewer);
    return convex;
}

static bool refuse_flat(double width, tum_error *error) {
    return tum_fail(error, TUM_BAD_REQUEST, "points: the hull is flat: %.3g m thick, and the least is %g m", width,
                    TUM_MIN_SIZE);
}

bool tum_cook_hull(tum_shape *shape, tum_error *error) {
    const tum_shape_def *def = &shape->source->def;
    dbox box = dbox_of(def->points, def->point_count);
    double width = tum_rough_width(def->points, def->point_count);
    if (width < TUM_MIN_SIZE / 2) return refuse_flat(width, error);
    // Among very many points, those that add next to nothing would still cost much time and memory.
    double tolerance = def->point_count > 1024 ? d_clamp(4e-10 * def->point_count, 1e-5, 2e-4) * width : 0;
    tum_polytope whole;
    tum_convex *convex = NULL;
    if (width > 4 * dbox_float_step(box) && tum_quickhull(def->points, def->point_count, tolerance, 0, &whole)) {
        tum_moments moments = tum_polytope_moments(&whole, dbox_center(box));
        shape->mass = tum_moments_to_mass(&moments, dbox_center(box));
        convex = contact_hull(&whole, width);
        tum_polytope_free(&whole);
    }
    if (!convex)
        return tum_fail(error, TUM_BAD_REQUEST,
                        "points: the hull is too flat to hold in single precision: %.3g m thick, and reaching %.3g m "
                        "from its origin",
                        width, dbox_float_step(box) * 0x1p23);
    tum_hull_set_convex(shape, convex);
    return shape->thickness >= 0.99 * TUM_MIN_SIZE || refuse_flat(shape->thickness, error);
}
