// Testing a box against all of a node's children at once, for the tree*.c files alone.
#pragma once
#include "core/collision/tree.h"

enum { MAX_DEPTH = 32, STACK_SIZE = LANES * (MAX_DEPTH + 1) };

// A box with each bound repeated in every lane.
typedef struct {
    wf low[3], high[3];
} wide_box;

LANE_INLINE wide_box splat_box(aabb box) {
    return (wide_box){.low = {wf_splat(box.low.x), wf_splat(box.low.y), wf_splat(box.low.z)},
                      .high = {wf_splat(box.high.x), wf_splat(box.high.y), wf_splat(box.high.z)}};
}

// A bit for each child whose box touches `box`.
LANE_INLINE uint32_t overlapping_lanes(const tum_tree_node *node, const wide_box *box) {
    wmask overlap = EVERY_LANE;
    UNROLLED for (int axis = 0; axis < 3; axis++) overlap &=
        wf_at_most(node->low[axis], box->high[axis]) & wf_at_most(box->low[axis], node->high[axis]);
    return wmask_bits(overlap);
}
