#include "core/shapes/cook.h"

static aabb placed_bounds(const tum_piece *piece) {
    const tum_shape *shape = piece->shape;
    if (shape->type == TUM_SPHERE) return aabb_around(piece->pose.position, v3_splat(shape->radius));
    if (!shape->convex || shape->convex->vertex_count > 256) return aabb_transform(shape->bounds, piece->pose);
    aabb box = AABB_EMPTY;
    for (uint32_t i = 0; i < shape->convex->vertex_count; i++)
        box = aabb_include(box, pose_apply(piece->pose, shape->convex->vertices[i]));
    return box;
}

tum_pieces *tum_pieces_create(const tum_piece *items, uint32_t count) {
    tum_pieces *pieces = tum_alloc(1, sizeof *pieces);
    *pieces = (tum_pieces){.count = count, .items = tum_alloc(count, sizeof *items), .thickness = INFINITY};
    aabb *boxes = tum_alloc(count, sizeof *boxes);
    uint32_t *order = tum_alloc(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++) boxes[i] = placed_bounds(&items[i]);
    pieces->bvh = tum_bvh_build(boxes, count, 1, order);
    for (uint32_t i = 0; i < count; i++) {
        pieces->items[i] = (tum_piece){items[order[i]].shape, items[order[i]].pose, boxes[order[i]]};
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
