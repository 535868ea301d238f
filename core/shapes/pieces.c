#include "core/shapes/pieces.h"

#include <assert.h>

#include "core/base/memory.h"
#include "core/shapes/shape.h"

static aabb placed_bounds(const tum_piece *piece) {
    const tum_shape *shape = piece->shape;
    if (shape->type == TUM_SPHERE) return aabb_around(piece->pose.position, v3_splat(shape->radius));
    if (!shape->convex || shape->convex->vertex_count > 256) return aabb_transform(shape->bounds, piece->pose);
    aabb box = AABB_EMPTY;
    for (uint32_t i = 0; i < shape->convex->vertex_count; i++)
        box = aabb_include(box, pose_apply(piece->pose, shape->convex->vertices[i]));
    return box;
}

static tum_f4 lanes_of(v3 a) { return (tum_f4){a.x, a.y, a.z, 0}; }

// Sets the piece's oriented bounding box, padded for rounding.
static void fit_box(tum_piece *piece) {
    static const v3 AXES[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    for (int k = 0; k < 3; k++) piece->rows[k] = lanes_of(quat_rotate(quat_conjugate(piece->pose.rotation), AXES[k]));
    v3 half = aabb_half(piece->shape->bounds);
    piece->center = lanes_of(pose_apply(piece->pose, aabb_center(piece->shape->bounds)));
    piece->half = lanes_of(half) + 2e-6f * v3_largest(half);
}

tum_pieces *tum_pieces_create(const tum_piece *items, uint32_t count) {
    assert(count > 0);
    tum_pieces *pieces = tum_alloc(1, sizeof *pieces);
    *pieces = (tum_pieces){.count = count, .items = tum_alloc(count, sizeof *items), .thickness = INFINITY};
    aabb *boxes = tum_alloc(count, sizeof *boxes);
    uint32_t *order = tum_alloc(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++) boxes[i] = placed_bounds(&items[i]);
    pieces->bvh = tum_bvh_build(boxes, count, 1, order);
    for (uint32_t i = 0; i < count; i++) {
        assert(items[i].shape->type != TUM_COMPOUND);
        pieces->items[i] = (tum_piece){.shape = items[order[i]].shape,
                                       .pose = items[order[i]].pose,
                                       .bounds = boxes[order[i]],
                                       .number = order[i]};
        fit_box(&pieces->items[i]);
        pieces->thickness = f_min(pieces->thickness, items[i].shape->thickness);
    }
    free(boxes);
    free(order);
    return pieces;
}

void tum_pieces_destroy(tum_pieces *pieces) {
    if (!pieces) return;
    free(pieces->items);
    free(pieces->bvh.nodes);
    free(pieces);
}
