// Turning an exact hull into a polyhedron of floats with clean faces.
#include "core/cooking/quickhull.h"

static tum_convex *merge_and_assemble(const tum_polytope *polytope, double tolerance) {
    tum_polytope merged;
    tum_convex *convex = tum_polytope_merge_faces(polytope, tolerance, &merged) ? tum_convex_assemble(&merged) : NULL;
    tum_polytope_free(&merged);
    return convex;
}

// Rounding can turn a sliver face over. The hull of the rounded vertices has no such face.
static tum_convex *assemble_rounded_hull(const tum_polytope *polytope, double tolerance) {
    dv3 *points = tum_alloc(polytope->vertices.count, sizeof *points);
    for (uint32_t i = 0; i < polytope->vertices.count; i++) points[i] = dv3_rounded(polytope->vertices.items[i]);
    tum_polytope hull;
    tum_convex *convex = NULL;
    if (tum_quickhull(points, polytope->vertices.count, tolerance, 0, &hull)) {
        convex = merge_and_assemble(&hull, tolerance);
        if (!convex) convex = tum_convex_assemble(&hull);
    }
    tum_polytope_free(&hull);
    free(points);
    return convex;
}

tum_convex *tum_convex_create(const tum_polytope *polytope) {
    dbox box = dbox_of(polytope->vertices.items, polytope->vertices.count);
    double width = tum_rough_width(polytope->vertices.items, polytope->vertices.count);
    double tolerance = d_min(d_max(1e-4 * width, 2 * dbox_float_step(box)), 0.02 * width);
    tum_convex *convex = merge_and_assemble(polytope, tolerance);
    return convex ? convex : assemble_rounded_hull(polytope, tolerance);
}
