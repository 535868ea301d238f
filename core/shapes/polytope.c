#include "core/shapes/polytope.h"

#include "core/shapes/keys.h"

void tum_polytope_free(tum_polytope *polytope) {
    array_free(&polytope->vertices);
    array_free(&polytope->corners);
    array_free(&polytope->ends);
}

dv3 tum_polytope_normal(const tum_polytope *polytope, uint32_t face) {
    uint32_t first = tum_polytope_first(polytope, face);
    dv3 sum = {0, 0, 0};
    for (uint32_t k = first + 2; k < polytope->ends.items[face]; k++)
        sum = dv3_add(sum, triangle_normal(tum_polytope_corner(polytope, first), tum_polytope_corner(polytope, k - 1),
                                           tum_polytope_corner(polytope, k)));
    return sum;
}

tum_moments tum_polytope_moments(const tum_polytope *polytope, dv3 origin) {
    tum_moments moments = {0};
    for (uint32_t face = 0; face < polytope->ends.count; face++) {
        uint32_t first = tum_polytope_first(polytope, face);
        for (uint32_t k = first + 2; k < polytope->ends.items[face]; k++)
            tum_moments_add_triangle(&moments, dv3_sub(tum_polytope_corner(polytope, first), origin),
                                     dv3_sub(tum_polytope_corner(polytope, k - 1), origin),
                                     dv3_sub(tum_polytope_corner(polytope, k), origin));
    }
    return moments;
}

uint32_t *tum_polytope_corner_faces(const tum_polytope *polytope) {
    uint32_t *corner_faces = tum_alloc(polytope->corners.count, sizeof *corner_faces);
    for (uint32_t face = 0, corner = 0; face < polytope->ends.count; face++)
        while (corner < polytope->ends.items[face]) corner_faces[corner++] = face;
    return corner_faces;
}

uint32_t *tum_polytope_twins(const tum_polytope *polytope) {
    uint32_t count = polytope->corners.count;
    uint32_t paired = 0;
    uint32_t *twins = tum_alloc(count, sizeof *twins);
    const uint32_t *corners = polytope->corners.items;
    tum_table edges = {0};
    for (uint32_t face = 0, corner = 0; face < polytope->ends.count; face++) {
        for (; corner < polytope->ends.items[face]; corner++) {
            uint32_t from = corners[corner];
            uint32_t to = corners[tum_polytope_next(polytope, face, corner)];
            uint32_t seen = tum_table_find_or_add(&edges, pair_key(u32_min(from, to), u32_max(from, to)), corner);
            twins[corner] = TUM_NONE;
            if (twins[seen] == TUM_NONE && corners[seen] != from) {
                twins[corner] = seen;
                twins[seen] = corner;
                paired += 2;
            }
        }
    }
    tum_table_free(&edges);
    if (paired == count) return twins;
    free(twins);
    return NULL;
}

void tum_polytope_take_vertices(tum_polytope *polytope, const dv3 *points, uint32_t count) {
    uint32_t *places = tum_alloc(count, sizeof *places);
    for (uint32_t k = 0; k < polytope->corners.count; k++) places[polytope->corners.items[k]] = 1;
    polytope->vertices = (tum_points){0};
    for (uint32_t i = 0; i < count; i++) {
        if (!places[i]) continue;
        places[i] = polytope->vertices.count;
        array_push(&polytope->vertices, points[i]);
    }
    for (uint32_t k = 0; k < polytope->corners.count; k++)
        polytope->corners.items[k] = places[polytope->corners.items[k]];
    free(places);
}

void tum_polytope_compact(tum_polytope *polytope) {
    tum_points all = polytope->vertices;
    tum_polytope_take_vertices(polytope, all.items, all.count);
    array_free(&all);
}
