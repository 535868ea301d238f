#include "core/cooking/weld.h"

#include <string.h>
#include <xxhash.h>

#include "core/shapes/keys.h"

static uint32_t low_end(const uint32_t *corners, uint32_t half_edge) {
    return u32_min(corners[half_edge], corners[half_edge_next(half_edge)]);
}

// Sorts the half-edges by their lower vertex, and then each vertex's few by their higher one.
void tum_welded_link(tum_welded_mesh *mesh) {
    const uint32_t *corners = mesh->corners.items;
    uint32_t half_edges = mesh->corners.count;
    uint32_t vertices = mesh->vertices.count;
    free(mesh->radial);
    assert(half_edges % 3 == 0);
    uint32_t *radial = tum_alloc(half_edges, sizeof *radial);
    mesh->radial = radial;
    uint32_t *firsts = tum_alloc(vertices, sizeof *firsts); // of each vertex's list, plus 1; `radial` holds the links
    for (uint32_t half_edge = half_edges; half_edge-- > 0;) {
        uint32_t *head = &firsts[low_end(corners, half_edge)];
        radial[half_edge] = *head;
        *head = half_edge + 1;
    }
    tum_ranking keys = {0};
    for (uint32_t vertex = 0; vertex < vertices; vertex++) {
        keys.count = 0;
        for (uint32_t link = firsts[vertex]; link; link = radial[link - 1])
            array_push(&keys, (tum_ranked){.rank = u32_max(corners[link - 1], corners[half_edge_next(link - 1)]),
                                           .item = link - 1});
        tum_sort_ranking(&keys);
        for (uint32_t i = 0, first = 0; i < keys.count; i++) {
            bool more = i + 1 < keys.count && keys.items[i + 1].rank == keys.items[i].rank;
            radial[keys.items[i].item] = keys.items[more ? i + 1 : first].item;
            if (!more) first = i + 1;
        }
    }
    array_free(&keys);
    free(firsts);
}

bool *tum_welded_duplicates(const tum_welded_mesh *mesh) {
    bool *duplicates = tum_alloc(tum_welded_count(mesh), sizeof *duplicates);
    tum_ranking keys = {0};
    for (uint32_t last = 0; last < mesh->corners.count; last++) {
        if (mesh->radial[last] >= last) continue;
        keys.count = 0;
        uint32_t half_edge = last;
        do {
            half_edge = mesh->radial[half_edge];
            array_push(&keys,
                       (tum_ranked){.rank = mesh->corners.items[half_edge_previous(half_edge)], .item = half_edge / 3});
        } while (half_edge != last);
        tum_sort_ranking(&keys);
        for (uint32_t i = 1; i < keys.count; i++)
            if (keys.items[i].rank == keys.items[i - 1].rank) duplicates[keys.items[i].item] = true;
    }
    array_free(&keys);
    return duplicates;
}

static bool has_area(dv3 a, dv3 b, dv3 c) {
    dv3 normal = triangle_normal(a, b, c);
    dv3 ab = dv3_sub(b, a);
    dv3 ac = dv3_sub(c, a);
    double length2 = d_max(dv3_dot(ab, ab), dv3_dot(ac, ac));
    return dv3_dot(normal, normal) > 1e-22 * length2 * length2;
}

uint32_t *tum_join_equal_vertices(const tum_shape_def *def, tum_points *distinct, tum_repairs *repairs) {
    uint32_t *places = tum_alloc(def->point_count, sizeof *places);
    uint32_t slots = 16;
    for (uint32_t i = 0; i < 3 * def->triangle_count; i++) places[def->triangles[i]] = 1;
    while (slots < def->point_count + def->point_count / 2) slots *= 2;
    uint32_t *table = tum_alloc(slots, sizeof *table); // places, plus 1
    array_reserve(distinct, def->point_count);
    for (uint32_t i = 0; i < def->point_count; i++) {
        if (!places[i]) continue;
        dv3 point = def->points[i];
        uint32_t slot = (uint32_t)XXH3_64bits(&point, sizeof point) & (slots - 1);
        while (table[slot] && dv3_largest_abs(dv3_sub(distinct->items[table[slot] - 1], point)) > 0)
            slot = (slot + 1) & (slots - 1);
        if (table[slot]) {
            repairs->welded_vertices++;
        } else {
            array_push(distinct, point);
            table[slot] = distinct->count;
        }
        places[i] = table[slot] - 1;
    }
    free(table);
    return places;
}

tum_welded_mesh tum_weld(const tum_shape_def *def, tum_repairs *repairs) {
    tum_welded_mesh mesh = {.bounds = DBOX_EMPTY};
    uint32_t *places = tum_join_equal_vertices(def, &mesh.vertices, repairs);
    array_reserve(&mesh.corners, 3 * def->triangle_count);
    for (const uint32_t *t = def->triangles; t < def->triangles + (size_t)3 * def->triangle_count; t += 3) {
        if (!has_area(def->points[t[0]], def->points[t[1]], def->points[t[2]])) {
            repairs->degenerate_triangles++;
            continue;
        }
        for (int k = 0; k < 3; k++) {
            array_push(&mesh.corners, places[t[k]]);
            mesh.bounds = dbox_include(mesh.bounds, def->points[t[k]]);
        }
        if (def->material_of_count) array_push(&mesh.materials, def->material_of[(t - def->triangles) / 3]);
    }
    free(places);
    tum_welded_link(&mesh);
    if (mesh.corners.count)
        tum_stitch(&mesh, 1e-5 * dbox_extent(mesh.bounds) + 2 * dbox_float_step(mesh.bounds), 0.02, repairs);
    return mesh;
}

void tum_welded_free(tum_welded_mesh *mesh) {
    array_free(&mesh->vertices);
    array_free(&mesh->corners);
    array_free(&mesh->materials);
    free(mesh->radial);
    mesh->radial = NULL;
}
