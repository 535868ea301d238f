#include "core/collision/surface_clearance.h"

#include "core/collision/vec.h"

// The square of the distance from a point to each child's box. It is huge for an unused child.
static inline tum_f4 distances2(const tum_bvh_node *node, vec point) {
    tum_f4 sum = f4_splat(0);
#pragma GCC unroll 3
    for (int axis = 0; axis < 3; axis++) {
        tum_f4 outside = f4_max(f4_max(node->low[axis] - point[axis], point[axis] - node->high[axis]), f4_splat(0));
        sum += outside * outside;
    }
    return sum;
}

// A box's distance stands for all that is in it, unless that is less than half of the best bound still to be had. So
// only the few nodes that are much the nearest are opened, and the result is within half of the nearest leaf's.
static float mesh_clearance(const tum_bvh *bvh, vec point, float least, float most) {
    uint32_t stack[3 * TUM_BVH_MAX_DEPTH + 4];
    uint32_t pending = 1;
    stack[0] = 0;
    float bound2 = most * most;
    float enough2 = f_max(0.25f * bound2, least * least);
    while (pending) {
        const tum_bvh_node *node = &bvh->nodes[stack[--pending] >> TUM_BVH_COUNT_BITS];
        tum_f4 distance2 = distances2(node, point);
        tum_i4 is_leaf = ((tum_i4)f4_load((const float *)node->children) & TUM_BVH_COUNT_MASK) != 0;
        tum_i4 is_opened = ~is_leaf & (distance2 <= enough2);
        bound2 = f_min(bound2, -f4_largest(-tum_f4_select(is_opened, f4_splat(INFINITY), distance2))[0]);
        if (!(bound2 > least * least)) return 0;
        enough2 = f_max(f_min(enough2, 0.25f * bound2), least * least);

        assert(pending + 4 <= sizeof stack / sizeof *stack);
        uint32_t opened = i4_bits(is_opened);
#pragma GCC unroll 4
        for (uint32_t k = 0; k < 4; k++) {
            stack[pending] = node->children[k];
            pending += opened >> k & 1;
        }
    }
    return sqrtf(bound2);
}

// A cube around the point is halved until it is clear of the cells' heights.
static float field_clearance(const tum_heightfield *field, vec point, float least, float most) {
    for (float half = most; half > least;) {
        tum_cells cells;
        if (!tum_heightfield_cells(field, aabb_around(vec_to_v3(point), v3_splat(half)), &cells)) return half;
        half *= 0.5f;
    }
    return 0;
}

float tum_surface_clearance(const tum_collider *surface, v3 point, float least, float most) {
    const tum_shape *shape = surface->shape;
    assert((shape->surface || shape->heightfield) && least > 0);
    v3 apart = v3_sub(point, surface->pose.position);
    vec local = vec_from(quat_unrotate(surface->pose.rotation, apart));
    float rounding = 2e-6f * v3_norm1(apart);
    least += rounding;
    if (!(most > least && most < 1e9f)) return 0;

    float clearance = shape->surface ? mesh_clearance(&shape->surface->bvh, local, least, most)
                                     : field_clearance(shape->heightfield, local, least, most);
    return f_max(clearance - rounding, 0);
}
