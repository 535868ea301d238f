// Choosing the face of a hull to clip.
#pragma once
#include "core/collision/closest_points.h"

// The normal of an edge's face, or of the face of edge `last` if it is past that.
static inline vec edge_face_normal(const tum_convex *hull, uint32_t edge, uint32_t last) {
    vec normal;
    memcpy(&normal, &hull->planes[hull->edge_faces[u32_min(edge, last)]], sizeof normal);
    return normal;
}

// For the faces of four edges from `first`.
TUM_FORCE_INLINE tum_f4 face_cosines(const tum_convex *hull, uint32_t first, uint32_t last, vec direction) {
    mat normals = vec_to_lanes(edge_face_normal(hull, first, last), edge_face_normal(hull, first + 1, last),
                               edge_face_normal(hull, first + 2, last), edge_face_normal(hull, first + 3, last));
    return mat_apply(normals, direction);
}

// Of the faces at the support vertex, the first that best faces `direction`. `vertex` is that one, or TUM_NO_VERTEX.
// Few vertices have more faces than one pass takes, and a pass has no branches. Spare lanes repeat the last face.
static inline uint32_t tum_supporting_face(const tum_convex *hull, vec direction, uint32_t vertex) {
    if (vertex == TUM_NO_VERTEX) vertex = tum_hull_support(hull, direction, 0);
    assert(vertex < hull->vertex_count);
    uint32_t last = hull->first_edge[vertex + 1] - 1u;
    uint32_t best = 0;
    float best_cosine = -INFINITY;
    for (uint32_t first = hull->first_edge[vertex]; first <= last; first += 8) {
        tum_f4 low = face_cosines(hull, first, last, direction);
        tum_f4 high = face_cosines(hull, first + 4, last, direction);
        tum_f4 largest = f4_largest(f4_max(low, high));
        if (!(largest[0] > best_cosine)) continue;
        best_cosine = largest[0];
        best =
            hull->edge_faces[first + (uint32_t)__builtin_ctz(i4_bits(low == largest) | i4_bits(high == largest) << 4)];
    }
    return best;
}
