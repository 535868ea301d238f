// Makes the triangles of each shell agree on which side is out.
#include "core/cooking/solid_mesh.h"
#include "core/cooking/union_find.h"
#include "core/shapes/keys.h"

// Spreads one triangle's winding across the edges that exactly two share, then lets the greater area decide.
static void orient_patch(const tum_welded_mesh *mesh, uint32_t seed, int8_t *orientations, tum_indices *patch) {
    patch->count = 0;
    array_push(patch, seed);
    orientations[seed] = 1;
    bool mixed = false;
    for (uint32_t i = 0; i < patch->count; i++) {
        uint32_t t = patch->items[i];
        for (uint32_t half_edge = 3 * t; half_edge < 3 * t + 3; half_edge++) {
            uint32_t other = mesh->radial[half_edge];
            if (mesh->radial[other] != half_edge || orientations[other / 3]) continue;
            orientations[other / 3] =
                (int8_t)(-orientations[t] * tum_welded_direction(mesh, half_edge) * tum_welded_direction(mesh, other));
            mixed |= orientations[other / 3] < 0;
            array_push(patch, other / 3);
        }
    }
    double vote = 0;
    for (uint32_t i = 0; mixed && i < patch->count; i++)
        vote += orientations[patch->items[i]] * dv3_length(tum_welded_normal(mesh, patch->items[i]));
    for (uint32_t i = 0; vote < 0 && i < patch->count; i++)
        orientations[patch->items[i]] = (int8_t)-orientations[patch->items[i]];
}

// By group: whether its winding can't be trusted. Either three or more triangles meet at an edge and don't cancel, as
// at a fin or an inner wall, or every triangle is there twice. NULL if there is no such group.
static bool *find_non_manifold(const tum_welded_mesh *mesh, const bool *duplicates, const int8_t *orientations,
                               uint32_t *groups) {
    uint32_t count = tum_welded_count(mesh);
    bool *non_manifold = tum_alloc(count, sizeof *non_manifold), any = false;
    for (uint32_t last = 0; last < mesh->corners.count; last++) {
        if (!tum_welded_is_last_radial(mesh, last) || mesh->radial[mesh->radial[last]] == last) continue;
        int net = 0;
        uint32_t half_edge = last;
        do {
            half_edge = mesh->radial[half_edge];
            net += orientations[half_edge / 3] * tum_welded_direction(mesh, half_edge);
        } while (half_edge != last);
        if (net) any = non_manifold[tum_union_find_root(groups, last / 3)] = true;
    }
    int32_t *surplus = tum_alloc(count, sizeof *surplus);
    for (uint32_t t = 0; t < count; t++) surplus[tum_union_find_root(groups, t)] += duplicates[t] ? -1 : 1;
    for (uint32_t t = 0; t < count; t++)
        if (groups[t] == t && surplus[t] <= 0) any = non_manifold[t] = true;
    free(surplus);
    if (any) return non_manifold;
    free(non_manifold);
    return NULL;
}

// Rises with the angle of (x, y), from 0 to 4 in a whole turn.
static double pseudo_angle(double x, double y) {
    double cosine = x / (fabs(x) + fabs(y) + 1e-300);
    return y < 0 ? 3 + cosine : 1 - cosine;
}

// Face 2t is the front of triangle t, and 2t + 1 its back. Returns the one that faces toward greater angles about the
// edge.
static uint32_t rising_face(const tum_welded_mesh *mesh, uint32_t half_edge) {
    return 2 * (half_edge / 3) + (tum_welded_direction(mesh, half_edge) < 0);
}

// Sorts the triangles around an edge by angle, and joins each two faces that bound the same wedge of space.
static void join_wedges(const tum_welded_mesh *mesh, const bool *duplicates, uint32_t last, uint32_t *regions) {
    dv3 from = tum_welded_point(mesh, last);
    dv3 axis = dv3_sub(tum_welded_point(mesh, half_edge_next(last)), from);
    dv3 y = dv3_scale(dv3_unit(tum_welded_normal(mesh, last / 3)), tum_welded_direction(mesh, last));
    dv3 x = dv3_scale(dv3_unit(dv3_cross(y, axis)), tum_welded_direction(mesh, last));
    tum_ranking fan = {0};
    uint32_t half_edge = last;
    do {
        half_edge = mesh->radial[half_edge];
        dv3 wing = dv3_sub(tum_welded_point(mesh, half_edge_previous(half_edge)), from);
        if (!duplicates[half_edge / 3]) tum_rank_by(&fan, pseudo_angle(dv3_dot(wing, x), dv3_dot(wing, y)), half_edge);
    } while (half_edge != last);
    tum_sort_ranking(&fan);
    for (uint32_t i = 0; fan.count > 1 && i < fan.count; i++)
        tum_union_find_join(regions, rising_face(mesh, fan.items[i].item),
                            rising_face(mesh, fan.items[(i + 1) % fan.count].item) ^ 1);
    array_free(&fan);
}

// Sums for the volume that a region's faces bound, as seen from its own centre.
typedef struct {
    dv3 center, normal;
    double area, volume;
} region_sums;

static bool looks_outward(const region_sums *region) {
    return region->volume - dv3_dot(region->center, region->normal) / region->area >
           1e-9 * region->area * sqrt(region->area);
}

// By face: whether its region is the outside, and not an enclosed space.
static bool *find_outer_faces(const tum_welded_mesh *mesh, const bool *duplicates, const bool *non_manifold,
                              uint32_t *groups, uint32_t *regions) {
    uint32_t faces = 2 * tum_welded_count(mesh);
    uint32_t *places = tum_alloc(faces, sizeof *places);
    TUM_ARRAY(region_sums) sums = {0};
    array_push(&sums, (region_sums){.area = 1}); // for the faces that take no part
    for (uint32_t face = 0; face < faces; face++) {
        uint32_t t = face / 2;
        uint32_t group = tum_union_find_root(groups, t);
        uint32_t region = tum_union_find_root(regions, face);
        if (!non_manifold[group] || duplicates[t]) continue;
        if (region == face) array_push(&sums, (region_sums){.area = 0});
        places[face] = region == face ? sums.count - 1 : places[region];
        region_sums *sum = &sums.items[places[face]];
        dv3 normal = dv3_scale(tum_welded_normal(mesh, t), face % 2 ? -1 : 1);
        dv3 center = triangle_center(tum_welded_point(mesh, 3 * t), tum_welded_point(mesh, 3 * t + 1),
                                     tum_welded_point(mesh, 3 * t + 2));
        center = dv3_sub(center, tum_welded_point(mesh, 3 * group));
        sum->area += dv3_length(normal);
        sum->center = dv3_add_scaled(sum->center, center, dv3_length(normal));
        sum->normal = dv3_add(sum->normal, normal);
        sum->volume += dv3_dot(center, normal);
    }
    bool *outer = tum_alloc(faces, sizeof *outer);
    for (uint32_t face = 0; face < faces; face++) outer[face] = looks_outward(&sums.items[places[face]]);
    array_free(&sums);
    free(places);
    return outer;
}

// A non-manifold shell divides space into regions: the outside, and enclosed ones. This groups its faces by the region
// that they bound, and keeps the triangles that have the outside on just one side.
static void keep_outer_surface(const tum_welded_mesh *mesh, const bool *duplicates, const bool *non_manifold,
                               uint32_t *groups, int8_t *orientations) {
    uint32_t count = tum_welded_count(mesh);
    uint32_t *regions = tum_union_find_create(2 * count);
    for (uint32_t half_edge = 0; half_edge < mesh->corners.count; half_edge++)
        if (tum_welded_is_last_radial(mesh, half_edge) && non_manifold[tum_union_find_root(groups, half_edge / 3)])
            join_wedges(mesh, duplicates, half_edge, regions);
    bool *outer = find_outer_faces(mesh, duplicates, non_manifold, groups, regions);
    // Where a shell crosses itself at an edge, its inside and outside become one region. That shows as over a
    // fifth of its area having the same region on both sides. Its patches then stay as they are wound.
    double *leaks = tum_alloc(count, sizeof *leaks);
    for (uint32_t t = 0; t < count; t++) {
        bool leaking = tum_union_find_root(regions, 2 * t) == tum_union_find_root(regions, 2 * t + 1);
        leaks[tum_union_find_root(groups, t)] += (leaking - 0.2) * dv3_length(tum_welded_normal(mesh, t));
    }
    for (size_t t = 0; t < count; t++) {
        uint32_t group = tum_union_find_root(groups, (uint32_t)t);
        if (non_manifold[group] && (duplicates[t] || leaks[group] <= 0))
            orientations[t] = (int8_t)(outer[2 * t] - outer[2 * t + 1]);
    }
    free(leaks);
    free(outer);
    free(regions);
}

int8_t *tum_orient_shells(const tum_welded_mesh *mesh, const bool *duplicates, uint32_t *groups) {
    int8_t *orientations = tum_alloc(tum_welded_count(mesh), sizeof *orientations);
    tum_indices patch = {0};
    for (uint32_t t = 0; t < tum_welded_count(mesh); t++)
        if (!orientations[t]) orient_patch(mesh, t, orientations, &patch);
    array_free(&patch);
    for (uint32_t half_edge = 0; half_edge < mesh->corners.count; half_edge++)
        if (!tum_welded_is_last_radial(mesh, half_edge))
            tum_union_find_join(groups, half_edge / 3, mesh->radial[half_edge] / 3);
    bool *non_manifold = find_non_manifold(mesh, duplicates, orientations, groups);
    if (non_manifold) keep_outer_surface(mesh, duplicates, non_manifold, groups, orientations);
    free(non_manifold);
    return orientations;
}
