// A large tetrahedron among points, found greedily: it starts a hull, and tells how flat the points are.
#include "core/cooking/quickhull.h"

// The point farthest from the span of the first `known` axes through `origin`, and its offset from that span.
static uint32_t farthest_point(const dv3 *points, uint32_t count, dv3 origin, const dv3 *axes, int known,
                               dv3 *best_offset) {
    uint32_t best = 0;
    double best_length2 = -1;
    for (uint32_t i = 0; i < count; i++) {
        dv3 offset = dv3_sub(points[i], origin);
        for (int k = 0; k < known; k++) offset = dv3_add_scaled(offset, axes[k], -dv3_dot(offset, axes[k]));
        if (dv3_dot(offset, offset) <= best_length2) continue;
        best = i;
        best_length2 = dv3_dot(offset, offset);
        *best_offset = offset;
    }
    return best;
}

double tum_find_simplex(const dv3 *points, uint32_t count, uint32_t simplex[4]) {
    if (count < 4) return 0;
    dv3 axes[3] = {0};
    dv3 offset = {0, 0, 0};
    simplex[0] = farthest_point(points, count, points[0], axes, 0, &offset);
    for (int k = 0; k < 3; k++) {
        simplex[k + 1] = farthest_point(points, count, points[simplex[0]], axes, k, &offset);
        axes[k] = dv3_unit(offset);
    }
    return dv3_length(offset);
}

double tum_rough_width(const dv3 *points, uint32_t count) {
    uint32_t simplex[4];
    return tum_find_simplex(points, count, simplex);
}
