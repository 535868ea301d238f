// The work of a query, counted so that it can be stopped at a limit. The unit is about 10 ns on a desktop processor;
// counting rather than timing makes a refusal the same however busy the machine is.
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum {
    TUM_NODE_WORK = 4,      // a node of a shape's tree, or a block of a height field
    TUM_WIDE_NODE_WORK = 8, // a node of a tree of bodies
    TUM_CELL_WORK = 2,      // a height field's cell that a ray may cross
    TUM_TRIANGLE_WORK = 4,  // fetching a triangle, and ruling it in or out
    TUM_PIECE_WORK = 8,     // placing a part of a compound or a solid mesh
    TUM_TRAVERSAL_WORK = 8, // entering a mesh, a height field or a compound
    TUM_RAY_WORK = 5,       // a ray against one subshape, a hull's faces aside
    TUM_DISTANCE_WORK = 12, // the closest points of two subshapes, the iterations aside
    TUM_ITERATION_WORK = 6, // one step of GJK, a hull's vertices aside
    TUM_BODY_WORK = 8,      // reading a body
    TUM_FACES_PER_WORK = 2,
    TUM_VERTICES_PER_WORK = 16,
};

// Counts `*left` down, unless it is NULL, and returns whether any is left. Once it is 0, a search ends and its answer
// is void.
static inline bool tum_count_work(uint64_t *left, uint64_t work) {
    if (!left) return true;
    *left = *left > work ? *left - work : 0;
    return *left > 0;
}
